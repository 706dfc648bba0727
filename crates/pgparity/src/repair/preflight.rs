//! All that is settled before any transaction begins: which nodes may be written, and how.

use super::change::{Change, NodeSet, Operation, ReasonKind, Status};
use super::decide::Allowed;
use super::follower::Follower;
use super::links::Links;
use super::spool::{Cursor, Held};
use super::target::Target;
use super::target::checks::Setting;
use super::target::facts::Facts;
use super::target::statements::{Disguise, Origin};
use super::view::View;
use super::{Options, Series, Work};
use crate::error::{Error, Result};
use crate::node::Session;
use crate::parallel;

/// Waits for the links, skips what cannot be done safely, and refuses what would do harm.
pub fn run(
    work: &mut Work,
    options: &Options,
    series: &mut Series,
) -> Result<(Vec<Target>, Vec<Follower>)> {
    spare_standbys(work)?;
    if work.changes.pending().next().is_none() {
        return Ok(Default::default());
    }
    check_indexes(work)?;
    let links = Links::settle(work, options.settle_timeout(), &mut series.stalled)?;
    refresh_forced(work, options.allowed)?;
    links.skip_queued(work, options.recovering);
    skip_partial_rows(work);
    let followers = links.check_forwarding(work)?;
    let nodes = work.changes.targets();
    let Work {
        cx,
        table,
        sessions,
        changes,
        ..
    } = &*work;
    let writers = &mut series.writers;
    let address = |&node: &usize| {
        let known = &sessions[node];
        let kept = writers.iter().position(|w| w.name() == known.name());
        let kept = kept.map(|at| writers.swap_remove(at));
        (node, known.node.clone(), known.server.clone(), kept)
    };
    let targets = parallel::each(
        nodes.iter().map(address),
        |(node, address, server, kept)| {
            let (name, relation) = (&address.name, &table.relations[node]);
            if !matches!(relation.kind, 'r' | 'p') {
                return Err(
                    Error::input(format!("{} on {name} is not a table", relation.name))
                        .help("repair the tables that it reads; refresh a materialized view"),
                );
            }
            if !relation.heap && server.has_extension("citus") {
                return Err(Error::input(format!(
                    "{} on {name} is a Citus table, whose rows a repair cannot guard",
                    relation.name
                ))
                .help("it can be the source of a repair, but not a target"));
            }
            let describe =
                |mut session: Session| Ok((Facts::read(&mut session, relation)?, session));
            // The server may have closed a session that was kept idle.
            let (facts, session) = match kept.map(describe) {
                Some(Ok(described)) => described,
                _ => Session::join(&address, &server, &cx.cancel).and_then(describe)?,
            };
            if let Some(index) = facts.outdated_indexes.first() {
                return Err(Error::database(format!(
                "the index {index} on {name} was built under another version of its collation, so it may be damaged"
            ))
            .help("REINDEX the indexes that use the collation, refresh its version, and compare again"));
            }
            let triggers = facts.runs_triggers(options.fire_triggers);
            if triggers {
                address.admit_sql("a trigger")?;
            }
            let is_whole = relation
                .columns
                .iter()
                .all(|c| table.columns.iter().any(|s| s.name == c.name));
            if table.key.is_empty() && !is_whole {
                return Err(Error::input(format!(
                    "{} has no key, and not all of its columns on {name} were compared",
                    table.name
                ))
                .help("compare it by --key, or on all of its columns"));
            }
            let reaches = links.reach_at_all(node).len();
            let has_children = facts.foreign_keys.iter().any(|key| key.parent.ours);
            let spock = server.has_extension("spock");
            let hides =
                links.heed_an_origin(node) || (facts.is_decoded && facts.may_set_origin && !spock);
            Ok(Target {
                node,
                setting: Setting {
                    fire_triggers: options.fire_triggers,
                    may_move: !(options.fire_triggers && has_children)
                        && links.carry_rows_whole(table, node, facts.slots)
                        && !(reaches > 0 && facts.identity_is_full),
                },
                disguise: Disguise {
                    spock,
                    origin: if hides { Origin::Passing } else { Origin::None },
                },
                is_plain: is_whole
                    && !triggers
                    && !changes.composed
                    && table.mismatches.is_empty()
                    && relation.columns.iter().all(|column| !column.generated),
                reaches,
                facts,
                session,
            })
        },
    )?;
    Ok((targets, followers))
}

/// A standby gets what its primary gets. It is never written.
fn spare_standbys(work: &mut Work) -> Result<()> {
    let Work {
        changes,
        sessions,
        table,
        ..
    } = work;
    let servers: Vec<_> = sessions[..table.nodes.len()]
        .iter()
        .map(|s| &s.server)
        .collect();
    for node in changes
        .targets()
        .into_iter()
        .filter(|&node| servers[node].in_recovery)
    {
        let primary = servers
            .iter()
            .position(|s| !s.in_recovery && s.identity == servers[node].identity);
        let follows =
            |change: &Change| primary.is_some_and(|p| changes.find(change.row, p).is_some());
        if !changes
            .pending()
            .filter(|change| change.node() == node)
            .all(follows)
        {
            return Err(Error::input(format!(
                "{} is a standby, which is never written",
                table.nodes[node]
            ))
            .help(
                "repair its primary; a standby that differs from its primary must be rebuilt. \
                 To repair the other nodes, leave it out with --nodes",
            ));
        }
        changes.list.retain(|change| change.node() != node);
    }
    Ok(())
}

/// An index that hides a row would have it inserted twice on a target, or deleted on a source's word.
fn check_indexes(work: &mut Work) -> Result<()> {
    let Work {
        changes,
        sessions,
        table,
        rows,
        ..
    } = work;
    let (changes, table, rows) = (&*changes, &*table, &*rows);
    let nodes = sessions.iter_mut().take(table.nodes.len()).enumerate();
    let check = |(node, session)| {
        let concerns = |change: &&Change| change.node() == node || change.witnesses.has(node);
        let mut wanted: Vec<_> = changes.pending().filter(concerns).map(|c| c.row).collect();
        wanted.dedup();
        match wanted.is_empty() {
            true => Ok(()),
            false => View::new(table, node).check_index(session, rows, &wanted),
        }
    };
    parallel::each(nodes, check).map(drop)
}

/// A forced change starts from what its node holds now, and asks no other node. From there on it
/// is guarded like any other.
fn refresh_forced(work: &mut Work, allowed: Allowed) -> Result<()> {
    let Work {
        changes,
        sessions,
        table,
        rows,
        may_omit_rows,
        ..
    } = work;
    for node in changes.targets() {
        let is_forced = |c: &Change| c.forced && c.is_pending() && c.node() == node;
        let forced: Vec<_> = (0..changes.list.len())
            .filter(|&at| is_forced(&changes.list[at]))
            .collect();
        let wanted: Vec<_> = forced.iter().map(|&at| changes.list[at].row).collect();
        if wanted.is_empty() {
            continue;
        }
        let (mut fresh, mut cursor) = (Vec::new(), Cursor::default());
        let mut spool = super::spool::Spool::default();
        View::new(table, node).read(&mut sessions[node], rows, &wanted, None, |at, now| {
            let change = &mut changes.list[forced[at]];
            // A row that the diff left out is not one that its source lacks, or may send.
            let is_doubtful =
                table.scope.filter.is_some() || (*may_omit_rows && !change.new.exists());
            if !is_doubtful {
                change.witnesses = NodeSet::default();
            }
            if now.is(table, rows, &mut cursor, change.new)? {
                change.status = Status::Already;
            } else if !now.is(table, rows, &mut cursor, change.old)? {
                let held = now
                    .line
                    .map_or(Ok(Held::default()), |line| spool.push(line))?;
                fresh.push((forced[at], held.times(now.copies)));
            }
            Ok(())
        })?;
        let mut cursor = Cursor::default();
        for (at, held) in fresh {
            let change = &mut changes.list[at];
            change.old = match cursor.line(&spool, held)? {
                Some(line) => rows.spool.push(&line)?.times(held.copies),
                None => Held::default(),
            };
            if let Some(why) = allowed.forbids(change.operation()) {
                change.skip(&ReasonKind::LeftByRequest.because(why));
            }
        }
    }
    Ok(())
}

/// Where the user compared only some columns, a missing row would be made up with defaults in the
/// others. Columns that a link withholds, or that only the target has, are meant to get theirs.
fn skip_partial_rows(work: &mut Work) {
    let Work { changes, table, .. } = work;
    let is_sent = |name: &String| {
        table
            .scope
            .columns
            .as_ref()
            .is_none_or(|sent| sent.contains(name))
    };
    let mut columns = table.relations[0]
        .columns
        .iter()
        .filter(|c| !c.generated && is_sent(&c.name));
    let Some(left_out) = columns.find(|column| {
        table
            .columns
            .iter()
            .all(|compared| compared.name != column.name)
            && table
                .relations
                .iter()
                .all(|relation| relation.column(&column.name).is_some())
    }) else {
        return;
    };
    let reason = ReasonKind::NotWritable.because(format!(
        "the diff lacks the column {}, so the row cannot be inserted; compare all columns",
        left_out.name
    ));
    let inserts = changes
        .list
        .iter_mut()
        .filter(|c| c.operation() == Operation::Insert);
    inserts.for_each(|change| change.skip(&reason));
}
