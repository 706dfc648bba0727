//! Comparing current trees: equal roots, groups and leaves cancel, and the rows of the leaves that
//! are left are matched by key. Nodes that order keys differently are slower, never wrong.

use std::collections::HashMap;
use std::ops::ControlFlow;

use super::layout::{GROUPS, Layout};
use crate::catalog::Table;
use crate::cdc::CaughtUp;
use crate::context::{Context, Unit};
use crate::digest::{Digest, all_equal};
use crate::error::{Error, Result};
use crate::node::{Columns, Session};
use crate::sql;
use crate::sql::{ArrayText, Ident, Sql};
use crate::suspect::{self, Coverage, KeyOf, Keys, Matcher, Suspects};
use crate::verdict::Evidence;

/// Leaves compared at a time.
const LEAVES_AT_ONCE: u64 = 40_000;

/// Past these, a scan does the job in less memory.
const MOST_LEFTOVER_LEAVES: usize = 2_000_000;
const MATCHER_BUDGET: usize = 72 << 20;

/// Hashing so many rows costs as much as reading one whole from every node.
const FEW_OF_THE_ROWS: u64 = 16;

/// Made only when trees that had caught up with their nodes were compared to the end.
struct Compared(());

impl Evidence for Compared {}

/// One node's current tree, as its session's snapshot sees it.
pub struct Side<'a> {
    pub layout: &'a Layout,
    pub root: Digest,
}

/// A leaf that some other node lacks.
struct Leftover {
    id: (u32, u16),
    rows: u64,
}

/// The suspects, or `None` if so much differs that a scan is the better way; the sessions may then
/// be busy. Without every node's [`CaughtUp`], the error says why equal trees prove nothing.
pub fn locate(
    cx: &Context,
    sessions: &mut [Session],
    table: &Table,
    sides: &[Side],
    drained: Result<&[CaughtUp], Error>,
    limit: u64,
) -> Result<Option<Suspects>> {
    let roots: Vec<_> = sides.iter().map(|side| side.root).collect();
    let mut keys = Keys::new(KeyOf::Columns(table.key.clone()), sides.len());
    let mut cut = false;
    if !all_equal(&roots) {
        let groups = differing_groups(sessions, sides)?;
        let Some(mut leftovers) = leftover_leaves(sessions, sides, &groups)? else {
            return Ok(None);
        };
        let rows: Vec<u64> = leftovers
            .iter()
            .map(|leaves| leaves.iter().map(|leaf| leaf.rows).sum())
            .collect();
        let largest = (0..rows.len()).max_by_key(|&node| rows[node]).unwrap_or(0);
        let others: u64 = rows.iter().sum::<u64>() - rows[largest];
        let other = others / (rows.len() as u64 - 1);
        if other > (roots[largest].rows / 2).max(100_000) {
            return Ok(None);
        }
        // The other nodes can match only so many rows, so these hold more suspects than the limit.
        let (enough, mut taken) = (limit.saturating_add(others), 0);
        leftovers[largest].retain(|leaf| {
            cut = taken > enough;
            taken += if cut { 0 } else { leaf.rows };
            !cut
        });
        let mut matcher = Matcher::new(sides.len(), keys.of.kinds(table));
        // Of another node's rows, only those in the leaves that are read can find a match.
        let matched = other as f64 * taken as f64 / rows[largest].max(1) as f64;
        let unmatched = (taken + other) as f64 - 2.0 * matched;
        if unmatched * matcher.bytes_a_key() as f64 > MATCHER_BUDGET as f64 {
            return Ok(None);
        }
        let step = cx.progress.start(
            format!("matching rows of {}", table.name),
            Unit::Rows,
            taken + others,
        );
        for (node, (session, side)) in sessions.iter_mut().zip(sides).enumerate() {
            // Where hashes could clear so few rows, it is cheaper to suspect them all.
            let hash = match others < taken / FEW_OF_THE_ROWS {
                true => sql!("{node}", node),
                false => side.layout.recipe.row_hash(),
            };
            session.send_script(&rows_of(table, side.layout, hash, &leftovers[node]))?;
        }
        let read = suspect::read_in_step(sessions, |batch| {
            step.add(batch.each(|node, row| matcher.add(node, row))?);
            Ok(if matcher.bytes() > MATCHER_BUDGET {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        })?;
        if read.is_break() {
            return Ok(None);
        }
        // A row that only the others showed may be in a leaf that was not read.
        matcher.finish(&mut keys, |counts| !cut || counts[largest] > 0);
    }
    let coverage = match drained {
        _ if cut => Coverage::Cut,
        Ok(caught_up) => {
            assert_eq!(caught_up.len(), sides.len(), "every node is drained");
            Coverage::Proven(Compared(()).into())
        }
        Err(cause) => Coverage::Unproven(cause),
    };
    Ok(Some(Suspects {
        keys: keys.sorted(table),
        coverage,
        rows: roots.iter().map(|root| root.rows).collect(),
    }))
}

/// The groups that differ, each with the most rows that a node has in it.
fn differing_groups(sessions: &mut [Session], sides: &[Side]) -> Result<Vec<(usize, u64)>> {
    for (session, side) in sessions.iter_mut().zip(sides) {
        session.send_script(&sql!(
            "select grp, rows, sum from {groups}",
            groups = side.layout.tree.groups
        ))?;
    }
    let mut digests = vec![Digest::default(); GROUPS as usize * sides.len()];
    for (node, session) in sessions.iter_mut().enumerate() {
        for row in session.receive()?.iter() {
            digests[row.parse::<usize>(0)? % GROUPS as usize * sides.len() + node] +=
                Digest::read(&row, 1)?;
        }
    }
    let groups = digests
        .chunks(sides.len())
        .enumerate()
        .filter(|(_, digests)| !all_equal(digests));
    Ok(groups
        .map(|(group, digests)| (group, digests.iter().map(|d| d.rows).max().unwrap_or(0)))
        .collect())
}

/// Per node, the leaves of those groups that not every node has, in the order they are stored.
fn leftover_leaves(
    sessions: &mut [Session],
    sides: &[Side],
    groups: &[(usize, u64)],
) -> Result<Option<Vec<Vec<Leftover>>>> {
    let mut leftovers: Vec<Vec<Leftover>> = sides.iter().map(|_| Vec::new()).collect();
    let rows_per_group = groups.iter().map(|(_, rows)| rows).max().unwrap_or(&0);
    let at_once = (LEAVES_AT_ONCE * sides[0].layout.leaf_rows / (rows_per_group + 1)).max(1);
    for chunk in groups.chunks(at_once as usize) {
        for (session, side) in sessions.iter_mut().zip(sides) {
            session.send_script(&sql!(
                "set local enable_seqscan = off;
                 select tag, rows, sum, ctid from {leaves} where grp = any('{{{groups}}}'::int2[])",
                leaves = side.layout.tree.leaves,
                groups = Sql::list(chunk.iter().map(|(group, _)| group)),
            ))?;
        }
        let answers = sessions
            .iter_mut()
            .map(Session::receive)
            .collect::<Result<Vec<_>>>()?;
        let leaf = |row: &pq::Row| Ok((row.parse::<i64>(0)?, Digest::read(row, 1)?));
        // Counted only in node order, so that no node's repeat can stand in for another's leaf.
        let mut holders: HashMap<_, usize> = HashMap::new();
        for (node, rows) in answers.iter().enumerate() {
            for row in rows.iter() {
                let count = holders.entry(leaf(&row)?).or_default();
                *count += usize::from(*count == node);
            }
        }
        for (rows, leftovers) in answers.iter().zip(&mut leftovers) {
            for row in rows.iter() {
                let key = leaf(&row)?;
                if holders[&key] < sides.len() {
                    leftovers.push(Leftover {
                        id: tid(&row)?,
                        rows: key.1.rows,
                    });
                }
            }
        }
        if leftovers.iter().map(Vec::len).sum::<usize>() > MOST_LEFTOVER_LEAVES {
            return Ok(None);
        }
    }
    leftovers
        .iter_mut()
        .for_each(|leaves| leaves.sort_unstable_by_key(|leaf| leaf.id));
    Ok(Some(leftovers))
}

fn tid(row: &pq::Row) -> Result<(u32, u16)> {
    let parse = || {
        let (page, item) = row.text(3)?.trim_matches(['(', ')']).split_once(',')?;
        Some((page.parse().ok()?, item.parse().ok()?))
    };
    parse().ok_or_else(|| Error::database("the server sent a leaf without a position"))
}

/// The statement that streams the hash and key of each row of the leaves, in key order.
fn rows_of(table: &Table, layout: &Layout, hash: Sql, leaves: &[Leftover]) -> Sql {
    let ids = ArrayText::of(
        leaves
            .iter()
            .map(|leaf| format!("({},{})", leaf.id.0, leaf.id.1)),
    );
    let key = table
        .key_columns()
        .map(|column| sql!("t.{name}", name = Ident(&column.name)));
    sql!(
        "{planner};
         copy (select found.* from ({ranges} order by {order} offset 0) b, lateral {rows} found) to stdout",
        planner = layout.planner(),
        ranges = layout.ranges_of(&sql!("{ids}::tid[]", ids)),
        order = layout.list(|i| sql!("own.k{i} nulls first", i)),
        rows = layout.over_range(&Sql::list([hash, sql!("0")].into_iter().chain(key))),
    )
}
