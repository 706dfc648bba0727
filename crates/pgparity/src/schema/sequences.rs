//! Comparing how far sequences have got.

use std::cmp::Reverse;

use super::findings::{Finding, Findings, absent, agreed};
use super::inventory::Inventory;
use crate::error::{Error, Kind, Result};
use crate::name::TableName;
use crate::node::{Access, Columns, Session};
use crate::report::manifest::Behind;
use crate::sql::Sql;
use crate::{parallel, sql};

/// The sequences read, and so locked, in one transaction.
const BATCH: usize = 200;

/// How many values a server logs ahead of those it has handed out, besides the cached ones.
const LOGGED_AHEAD: i64 = 32;

#[derive(Clone, Copy, Debug)]
struct Position {
    last_value: i64,
    is_called: bool,
    increment: i64,
    /// How many steps this may be past what was really handed out: a standby shows what is logged.
    slack: i64,
}

/// A sequence's position on every node.
type Reading = Result<Vec<Position>>;

impl Position {
    /// The last value used, negated for a descending sequence, so that more is further.
    fn reached(&self) -> i128 {
        let unused = if self.is_called { 0 } else { self.increment };
        (i128::from(self.last_value) - i128::from(unused)) * i128::from(self.increment.signum())
    }

    fn next(&self) -> i128 {
        i128::from(self.last_value) + i128::from(self.increment) * i128::from(self.is_called)
    }

    fn surely_reached(&self) -> i128 {
        self.reached() - i128::from(self.slack) * i128::from(self.increment).abs()
    }
}

/// The node that was furthest ahead in one reading, and the nodes that are short of it in another.
fn laggards(before: &[Position], after: &[Position]) -> (usize, Vec<usize>) {
    let nodes = || 0..before.len();
    let ahead = nodes().min_by_key(|&node| Reverse(before[node].surely_reached()));
    let ahead = ahead.unwrap_or_default();
    let mark = before[ahead]
        .surely_reached()
        .min(after[ahead].surely_reached());
    let is_short = |&node: &usize| after[node].reached() < mark;
    (ahead, nodes().filter(is_short).collect())
}

/// Compares the inventory's sequences. `settle` waits for replication, and is called only if one
/// seems to be behind.
pub fn compare(
    sessions: &mut [Session],
    inventory: &Inventory,
    findings: &mut Findings,
    settle: impl FnOnce(&mut [Session]) -> Result<bool>,
) -> Result<()> {
    let mut names = Vec::new();
    for (name, entry) in &inventory.relations {
        if entry.is("S") && entry.skipped.is_none() {
            let is_sequence = entry
                .on_nodes
                .iter()
                .map(|n| n.as_ref().is_some_and(|l| l.kind == 'S'));
            match absent(&inventory.nodes, is_sequence) {
                Some(missing) => _ = findings.add(&name.into(), "sequence", missing),
                None => names.push(name),
            }
        }
    }
    let mut suspects = Vec::new();
    for (&name, reading) in names.iter().zip(read(sessions, &names)?) {
        match reading {
            Ok(first) if !laggards(&first, &first).1.is_empty() => suspects.push((name, first)),
            Ok(first) => judge(name, &first, &first, &inventory.nodes, findings),
            Err(error) => _ = findings.add(&name.into(), "sequence", Finding::Unknown(error)),
        }
    }
    if suspects.is_empty() {
        return Ok(());
    }
    settle(sessions)?;
    let names: Vec<_> = suspects.iter().map(|&(name, _)| name).collect();
    for ((name, first), reading) in suspects.iter().zip(read(sessions, &names)?) {
        match reading {
            Ok(second) => judge(name, first, &second, &inventory.nodes, findings),
            Err(error) => _ = findings.add(&(*name).into(), "sequence", Finding::Unknown(error)),
        }
    }
    Ok(())
}

fn judge(
    name: &TableName,
    before: &[Position],
    after: &[Position],
    nodes: &[String],
    findings: &mut Findings,
) {
    let (ahead, short) = laggards(before, after);
    let level: Vec<_> = (0..nodes.len())
        .map(|node| !short.contains(&node))
        .collect();
    if let Some(same) = agreed(&level) {
        findings.add(&name.into(), "sequence", Finding::Same(same.into()));
    }
    let Position {
        last_value,
        is_called,
        ..
    } = after[ahead];
    let literal = sql!("{name}", name).as_str().replace('\'', "''");
    for node in short {
        let shown = |at: usize| format!("{} on {}", after[at].next(), nodes[at]);
        let note = format!(
            "behind: the next value is {}, and {}",
            shown(node),
            shown(ahead)
        );
        let object = findings.add(&name.into(), "sequence", Finding::Different(note));
        object.behind.push(Behind {
            node: nodes[node].clone(),
            ahead: nodes[ahead].clone(),
            last_value,
            is_called,
            setval: format!("SELECT setval('{literal}', {last_value}, {is_called});"),
        });
    }
}

fn read(sessions: &mut [Session], names: &[&TableName]) -> Result<Vec<Reading>> {
    let by_node = parallel::each(sessions.iter_mut(), |session| {
        let mut positions = Vec::new();
        for batch in names.chunks(BATCH) {
            read_batch(session, batch, &mut positions)?;
        }
        Ok(positions)
    })?;
    let reading = |at: usize| {
        by_node
            .iter()
            .map(|positions| positions[at].clone())
            .collect()
    };
    Ok((0..names.len()).map(reading).collect())
}

/// If the server refuses the batch, the sequences are read one by one, to find which it refuses.
fn read_batch(
    session: &mut Session,
    names: &[&TableName],
    into: &mut Vec<Result<Position>>,
) -> Result<()> {
    let select = |(at, name): (usize, &&TableName)| {
        sql!(
            "select {at}, tableoid, last_value, is_called from {name}",
            at,
            name
        )
    };
    let query = sql!(
        "select last_value, is_called, seqincrement, seqcache
         from ({selects}) s(at, oid), lateral (select * from pg_sequence where seqrelid = s.oid offset 0) p
         order by at",
        selects = Sql::join(names.iter().enumerate().map(select), " union all "),
    );
    match session.transact(Access::Read, &query) {
        Ok(rows) if rows.len() != names.len() => {
            return Err(Error::database(format!(
                "{}: a sequence was replaced while it was read",
                session.name()
            ))
            .help("run the command again"));
        }
        Ok(rows) => {
            for row in rows.iter() {
                let cache: i64 = row.parse(3)?;
                into.push(Ok(Position {
                    last_value: row.parse(0)?,
                    is_called: row.flag(1),
                    increment: row.parse(2)?,
                    slack: match session.server.in_recovery {
                        true => cache.saturating_add(LOGGED_AHEAD),
                        false => 0,
                    },
                }));
            }
        }
        Err(error) if error.kind != Kind::Database => return Err(error),
        Err(error) if names.len() == 1 => into.push(Err(error)),
        Err(_) => {
            for one in names.chunks(1) {
                read_batch(session, one, into)?;
            }
        }
    }
    Ok(())
}
