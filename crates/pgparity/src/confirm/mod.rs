//! Reading suspects whole, and comparing them by value. Hashes only nominate: every row that is
//! reported has been through here.

mod differences;
mod found;
mod keyed;
mod ledger;
mod read;
mod settle;
mod sight;

use std::ops::ControlFlow;

use jiff::Timestamp;

pub use differences::Differences;
pub use found::{Found, Version, changed_columns, same_values};
pub use keyed::{Lookup, PASS_BYTES, pass_is_quicker};
pub use read::read;
pub use settle::Settling;
pub use sight::{still_differing, unequal};

use self::read::{Stamps, read_with};
use crate::catalog::Table;
use crate::context::{Context, Unit};
use crate::error::Result;
use crate::node::Session;
use crate::suspect::Keys;

/// The suspects that do differ.
pub struct Confirmed {
    pub differences: Differences,
    /// The rows that were still in question when the time ran out.
    pub unsettled: Differences,
    /// Whether more rows differ than the limit let in.
    pub cut: bool,
    /// The nodes whose key index hides rows that the heap holds, or has let a key in twice.
    pub damaged_indexes: Vec<usize>,
}

/// Where the suspects came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nominator {
    /// A pass over the heap in the sessions' present snapshots, which an index must agree with.
    Heap,
    /// Something that hashed the rows at another time, so that a suspect may well be equal.
    Other,
}

/// Compares the rows of the keys, in the sessions' open transactions.
pub fn by_value(
    cx: &Context,
    sessions: &mut [Session],
    table: &Table,
    keys: &Keys,
    nominator: Nominator,
    limit: u64,
) -> Result<Confirmed> {
    examine(cx, sessions, table, keys, nominator, Some(limit)).map(|pass| pass.confirmed)
}

/// The keys that have a row which was committed by `until`, or so long ago that its time is lost.
pub fn committed_by(
    sessions: &mut [Session],
    table: &Table,
    keys: &Keys,
    until: Timestamp,
) -> Result<Keys> {
    let mut early = Vec::new();
    read_with(
        sessions,
        table,
        keys,
        (Lookup::Index, Stamps::Read),
        |at, found| {
            let time = |row: Version| row.stamp()?.time.parse::<Timestamp>().ok();
            let mut rows = (0..table.nodes.len()).flat_map(|node| found.versions(node));
            early.extend(
                rows.any(|row| time(row).is_none_or(|time| time <= until))
                    .then_some(at),
            );
            Ok(ControlFlow::Continue(()))
        },
    )?;
    Ok(subset(table, keys, &early))
}

fn subset(table: &Table, keys: &Keys, positions: &[usize]) -> Keys {
    let mut subset = Keys::new(keys.of.clone(), table.nodes.len());
    for &at in positions {
        subset.push_seen(keys.get(at), |node| keys.seen(at, node));
    }
    subset
}

/// Reads by index and, if that contradicts the heap, again without.
fn examine(
    cx: &Context,
    sessions: &mut [Session],
    table: &Table,
    keys: &Keys,
    nominator: Nominator,
    limit: Option<u64>,
) -> Result<Pass> {
    let mut pass = |lookup| Pass::run(cx, sessions, table, keys, lookup, limit);
    let indexed = pass(Lookup::Index)?;
    let contradicted = indexed.misread || (indexed.cleared_one && nominator == Nominator::Heap);
    if !contradicted || !Lookup::Index.uses_an_index(table, keys) {
        return Ok(indexed);
    }
    let mut heap = pass(Lookup::Heap)?;
    // Only keys that both passes reached say anything about an index.
    let reached = indexed.held.len().min(heap.held.len());
    let nodes = table.nodes.len();
    let hides = |node: usize| {
        (node..reached)
            .step_by(nodes)
            .any(|at| indexed.held[at] < heap.held[at])
    };
    let damaged = &mut heap.confirmed.damaged_indexes;
    *damaged = (0..nodes)
        .filter(|&node| damaged.contains(&node) || hides(node))
        .collect();
    Ok(heap)
}

/// One reading of the suspects.
struct Pass {
    confirmed: Confirmed,
    /// The positions of the keys whose rows differ, if the rows were not kept.
    differing: Vec<usize>,
    /// Per key and node, the number of rows read, up to 255.
    held: Vec<u8>,
    /// Whether a suspect read as doubled, or as absent where the search saw it.
    misread: bool,
    /// Whether a suspect read as equal everywhere.
    cleared_one: bool,
}

impl Pass {
    /// Keeps up to `limit` differing rows or, without one, only notes which keys differ.
    fn run(
        cx: &Context,
        sessions: &mut [Session],
        table: &Table,
        keys: &Keys,
        lookup: Lookup,
        limit: Option<u64>,
    ) -> Result<Self> {
        let label = format!("reading suspects of {}", table.name);
        let total = limit.unwrap_or(u64::MAX).min(keys.len() as u64);
        let step = cx.progress.start(label, Unit::Rows, total);
        let mut differences = Differences::new(table, limit.unwrap_or(0));
        let (mut held, mut differing) = (Vec::new(), Vec::new());
        let (mut misread, mut cleared_one, mut cut) = (false, false, false);
        let mut doubled = vec![false; table.nodes.len()];
        let stamps = limit.map_or(Stamps::Skip, |_| Stamps::Read);
        read_with(sessions, table, keys, (lookup, stamps), |at, found| {
            step.add(1);
            for (node, doubled) in doubled.iter_mut().enumerate() {
                let copies = found.copies(node);
                held.push(copies.try_into().unwrap_or(u8::MAX));
                misread |= copies > 1 || (copies == 0 && keys.seen(at, node));
                *doubled |= copies > 1;
            }
            match (found.differs(), limit) {
                (false, _) => cleared_one = true,
                (true, None) => differing.push(at),
                (true, Some(_)) if table.masked.is_empty() => cut = !differences.push(found)?,
                (true, Some(_)) => cut = !differences.push(&found.masked(table))?,
            }
            Ok(if cut {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        })?;
        let is_damaged = |&node: &usize| doubled[node] && table.key_index(node).is_some();
        let confirmed = Confirmed {
            differences,
            unsettled: Differences::new(table, 0),
            cut,
            damaged_indexes: (0..doubled.len()).filter(is_damaged).collect(),
        };
        Ok(Self {
            confirmed,
            differing,
            held,
            misread,
            cleared_one,
        })
    }
}
