//! An open transaction on a target: it locks the rows, checks them and writes them.

use std::collections::HashSet;
use std::sync::Arc;

use super::checks::{Checks, SKIPPED};
use super::stage::{Stage, own};
use super::{Target, staged_lines, statements};
use crate::catalog::{SharedColumn, Table};
use crate::error::{Error, Result};
use crate::name::user_search_path;
use crate::node::{Access, Columns, Session, copy};
use crate::repair::change::{Change, Reason};
use crate::repair::input::duplicate_key;
use crate::repair::rows::Rows;
use crate::repair::spool::{Held, Spool};
use crate::sql;
use crate::sql::{ArrayText, Ident, Sql};

/// Shorter than the server's `deadlock_timeout`, so that the repair gives way and not the
/// application.
const ROW_LOCK_MS: u64 = 250;

/// Whole rows, as a transaction read them: one for each of its changes.
#[derive(Default)]
pub struct Images {
    pub spool: Spool,
    pub rows: Vec<Held>,
}

/// An open transaction on a target. Its changes are numbered by their place in `changes`.
pub struct Transaction<'a> {
    pub target: &'a mut Target,
    pub stage: Stage<'a>,
    /// Positions in the repair's list.
    pub changes: Vec<usize>,
    pub before: Images,
    /// Read only where it cannot be worked out.
    pub after: Option<Images>,
    /// Per foreign key, the changes whose rows broke it before they were written.
    orphans: Vec<HashSet<usize>>,
    locks: bool,
}

impl<'a> Transaction<'a> {
    /// Stages the changes and reads their rows; with `locks`, so that no one else changes them.
    pub fn begin(
        target: &'a mut Target,
        (table, whole): (&'a Table, &[SharedColumn]),
        rows: &Rows,
        (list, changes): (&[Change], Vec<usize>),
        locks: bool,
    ) -> Result<Self> {
        let stage = target.stage(table, rows, changes.iter().map(|&at| &list[at]))?;
        let begin = match locks {
            true => target.begin_sql(table),
            false => target.session.begin_sql(Access::Write),
        };
        target.session.script(&sql!(
            "{begin}; {prepare}",
            begin,
            prepare = statements::prepare(&stage)
        ))?;
        let (before, after) = (Images::default(), None);
        let mut transaction = Self {
            target,
            stage,
            changes,
            before,
            after,
            orphans: Vec::new(),
            locks,
        };
        transaction.fill(rows, list)?;
        transaction.before = transaction.read(whole, locks)?;
        Ok(transaction)
    }

    fn fill(&mut self, rows: &Rows, list: &[Change]) -> Result<()> {
        let changes = self.changes.iter().map(|&at| &list[at]).enumerate();
        let session = &mut self.target.session;
        session.script(&sql!(
            "copy {stage} from stdin",
            stage = self.stage.filled()
        ))?;
        let send = |lines: &str| session.call(|c| c.copy_write(lines.as_bytes()));
        staged_lines(&self.stage, rows, changes, send)?;
        session.call(|c| c.copy_end())?;
        session.receive()?;
        session.script(&self.stage.analyze()).map(drop)
    }

    /// The rows that the changes are about, in the columns `whole`.
    pub fn read(&mut self, whole: &[SharedColumn], lock: bool) -> Result<Images> {
        let (stage, session) = (&self.stage, &mut self.target.session);
        let names: HashSet<_> = stage.relation.columns.iter().map(|c| &c.name).collect();
        let column = |c: &SharedColumn| {
            if names.contains(&c.name) {
                own(&c.name)
            } else {
                sql!("null")
            }
        };
        let wait = match session.node.lock_timeout_ms {
            0 => ROW_LOCK_MS,
            limit => limit.min(ROW_LOCK_MS),
        };
        let lock = lock.then(|| statements::row_lock(stage, &self.target.facts));
        let columns: Vec<_> = whole.iter().map(column).collect();
        session.script(&sql!(
            "set local lock_timeout = {wait}; {planner}; copy ({find}) to stdout",
            wait,
            planner = stage.prefer_index(!stage.is_keyless()),
            find = statements::find(stage, &columns, &lock.unwrap_or_default()),
        ))?;
        let mut images = Images {
            rows: vec![Held::default(); self.changes.len()],
            ..Images::default()
        };
        let mut has_duplicates = false;
        while let Some(data) = session.copy_row()? {
            let (n, line) = copy::line(&data)?.split_once('\t').unwrap_or_default();
            let held = (n.parse().ok().and_then(|n: usize| images.rows.get_mut(n)))
                .ok_or_else(|| Error::database("the server sent a row that was not asked for"))?;
            has_duplicates |= held.exists() && !stage.is_keyless();
            *held = match held.copies {
                0 => images.spool.push(line)?,
                copies => held.times(copies + 1),
            };
        }
        session.script(&stage.prefer_index(false))?;
        match has_duplicates {
            true => Err(duplicate_key(stage.table, stage.node)),
            false => Ok(images),
        }
    }

    fn unstage(&self, list: &[Change], goes: impl Fn(&Change) -> bool) -> Option<Sql> {
        let dropped = (0..self.changes.len()).filter(|&n| goes(&list[self.changes[n]]));
        let dropped = ArrayText::of(dropped.map(|n| n.to_string()));
        (dropped != "{}").then(|| {
            sql!(
                "delete from {name} where pgparity_n in (select unnest({dropped}::int4[]))",
                name = self.stage.name,
                dropped
            )
        })
    }

    /// Takes the changes that replication will bring out of the stage, once they are checked.
    pub fn leave_carried(&mut self, list: &[Change]) -> Result<()> {
        match self.unstage(list, |change| change.carried) {
            Some(statement) => self.target.session.script(&statement).map(drop),
            None => Ok(()),
        }
    }

    /// Takes the changes that are no longer pending out of the stage, and returns those of the
    /// rest that would break a constraint, which are taken out too.
    pub fn check(&mut self, list: &[Change]) -> Result<Vec<(usize, Arc<Reason>)>> {
        let checks = Checks::new(&self.stage, &self.target.facts, self.target.setting);
        // An earlier round leaves the user's search path behind.
        let mut script = vec![sql!("set local search_path = pg_catalog, pg_temp")];
        script.extend(self.unstage(list, |change| !change.is_pending()));
        script.extend(checks.locks.iter().filter(|_| self.locks).cloned());
        script.push(user_search_path(&self.target.session));
        script.push(checks.script());
        script.push(sql!(
            "select n, min(reason) from {skipped} group by n",
            skipped = Sql::trusted(SKIPPED)
        ));
        let skipped = self.target.session.script(&Sql::join(script, "; "))?;
        let reason = |row: pq::Row| {
            Ok((
                self.changes[row.parse::<usize>(0)?],
                checks.reasons[row.parse::<usize>(1)?].clone(),
            ))
        };
        skipped.iter().map(reason).collect()
    }

    /// Sends the writes, and does not wait for them.
    pub fn start_writing(&mut self) -> Result<()> {
        let Target {
            facts,
            setting,
            session,
            is_plain,
            ..
        } = &mut *self.target;
        let checks = Checks::new(&self.stage, facts, *setting);
        if !*is_plain {
            let found = checks
                .orphans
                .iter()
                .map(|(_, query)| numbers(session, query));
            self.orphans = found.collect::<Result<_>>()?;
        }
        let moves = checks.has_movers();
        let writes = statements::writes(&self.stage, self.target, moves);
        self.target.session.send_script(&writes)
    }

    /// Waits for the writes. Where triggers, defaults or casts had a say, reads what they made of
    /// the rows, and checks the foreign keys once more.
    pub fn finish_writing(&mut self, whole: &[SharedColumn]) -> Result<()> {
        self.target.session.receive()?;
        if self.target.is_plain {
            return Ok(());
        }
        self.after = Some(self.read(whole, false)?);
        let Target {
            facts,
            setting,
            session,
            ..
        } = &mut *self.target;
        let checks = Checks::new(&self.stage, facts, *setting);
        for ((name, query), earlier) in checks.orphans.iter().zip(&self.orphans) {
            if !numbers(session, query)?.is_subset(earlier) {
                let node = session.name();
                return Err(Error::database(format!(
                    "{node}: a default, a generated column or a trigger would make a row break {name}"
                ))
                .help("repair the table that it refers to first"));
            }
        }
        Ok(())
    }

    /// Takes back some of the writes, within the transaction. False if a constraint forbids it.
    pub fn take_back(&mut self, rows: &Rows, list: &[Change], stale: &[usize]) -> Result<bool> {
        let invert =
            |&at: &usize| Change::new(list[at].row(), self.target.node, list[at].new, list[at].old);
        let inverse: Vec<_> = stale.iter().map(invert).collect();
        let drop = sql!(
            "drop table {name}, {skipped}",
            name = self.stage.name,
            skipped = Sql::trusted(SKIPPED)
        );
        self.stage = self.target.stage(self.stage.table, rows, inverse.iter())?;
        self.target.session.script(&sql!(
            "{drop}; {prepare}",
            drop,
            prepare = statements::prepare(&self.stage)
        ))?;
        self.changes = (0..inverse.len()).collect();
        self.fill(rows, &inverse)?;
        let address = statements::find(&self.stage, &[], &Sql::default());
        self.target.session.script(&address)?;
        if !self.check(&inverse)?.is_empty() {
            return Ok(false);
        }
        self.start_writing()?;
        self.target.session.receive().map(|_| true)
    }

    /// Notes on the sequences that would next give a value that a staged row has.
    pub fn sequences_behind(&mut self) -> Result<Vec<String>> {
        let (stage, Target { facts, session, .. }) = (&self.stage, &mut *self.target);
        let mut notes = Vec::new();
        for sequence in facts
            .sequences
            .iter()
            .filter(|s| stage.sets_any(std::slice::from_ref(&s.column)))
        {
            let Some(value) = stage.value(&sequence.column) else {
                continue;
            };
            let (furthest, past) = if sequence.ascending {
                ("max", ">")
            } else {
                ("min", "<")
            };
            let (furthest, past) = (Sql::trusted(furthest), Sql::trusted(past));
            let query = sql!(
                "select furthest from {sequence}, (select {furthest}({value}) from {name} s where s.pgparity_op <> 'd') f(furthest)
                 where furthest {past} last_value or furthest = last_value and not is_called",
                sequence = Sql::trusted(&sequence.name),
                name = stage.name,
                furthest,
                value,
                past,
            );
            if !session.script(&query)?.is_empty() {
                let setval = sql!(
                    "select setval('{sequence}', {furthest}({column})) from {table};",
                    sequence = Sql::trusted(sequence.name.replace('\'', "''")),
                    column = Ident(&sequence.column),
                    table = stage.relation.name,
                    furthest,
                );
                let (name, node, column) = (&sequence.name, session.name(), &sequence.column);
                notes.push(format!(
                    "The sequence {name} on {node} is behind the column {column}. Before {node} takes inserts, run there: {}",
                    setval.as_str()
                ));
            }
        }
        Ok(notes)
    }
}

fn numbers(session: &mut Session, query: &Sql) -> Result<HashSet<usize>> {
    session
        .script(query)?
        .iter()
        .map(|row| row.parse(0))
        .collect()
}
