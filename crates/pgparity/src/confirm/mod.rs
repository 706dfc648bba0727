//! Reading suspects whole, and comparing them by value. Hashes only nominate: every row that is
//! reported has been through here.

mod differences;
mod found;
mod read;

use std::ops::ControlFlow;

pub use differences::Differences;
pub use found::{Found, Stamp, Version};
pub use read::{Lookup, read};

use crate::catalog::Table;
use crate::context::{Context, Unit};
use crate::error::Result;
use crate::node::Session;
use crate::suspect::Keys;

/// The suspects that do differ.
pub struct Confirmed {
    pub differences: Differences,
    /// Whether more rows differ than the limit let in.
    pub cut: bool,
    /// The nodes whose key index hides rows that the heap holds.
    pub damaged_indexes: Vec<usize>,
}

/// Where the suspects came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nominator {
    /// A pass over the heap in the sessions' present snapshots, which an index must agree with.
    Heap,
    /// Something that trusts the index, or saw the rows at another time.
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
    let mut pass = |lookup| Pass::run(cx, sessions, table, keys, lookup, limit);
    let indexed = pass(Lookup::Index)?;
    if nominator == Nominator::Other || !indexed.contradicts_heap {
        return Ok(indexed.confirmed);
    }
    let mut heap = pass(Lookup::Heap)?;
    // Only keys that both passes reached say anything about an index.
    let reached = indexed.held.len().min(heap.held.len());
    let nodes = table.nodes.len();
    let hides = |node: &usize| {
        (*node..reached)
            .step_by(nodes)
            .any(|at| indexed.held[at] < heap.held[at])
    };
    heap.confirmed.damaged_indexes = (0..nodes).filter(hides).collect();
    Ok(heap.confirmed)
}

/// One reading of the suspects.
struct Pass {
    confirmed: Confirmed,
    /// Per key and node, the number of rows read, up to 255.
    held: Vec<u8>,
    /// Whether a suspect read as equal everywhere, or as absent where the search saw it.
    contradicts_heap: bool,
}

impl Pass {
    fn run(
        cx: &Context,
        sessions: &mut [Session],
        table: &Table,
        keys: &Keys,
        lookup: Lookup,
        limit: u64,
    ) -> Result<Self> {
        let label = format!("reading suspects of {}", table.name);
        let step = cx
            .progress
            .start(label, Unit::Rows, limit.min(keys.len() as u64));
        let mut differences = Differences::new(table, limit);
        let (mut held, mut contradicts_heap, mut cut) = (Vec::new(), false, false);
        read(sessions, table, keys, lookup, |at, found| {
            step.add(1);
            for node in 0..table.nodes.len() {
                let copies = found.copies(node);
                held.push(copies.try_into().unwrap_or(u8::MAX));
                contradicts_heap |= copies == 0 && keys.seen(at, node);
            }
            contradicts_heap |= !found.differs();
            cut |= found.differs() && !differences.push(found)?;
            Ok(if cut {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        })?;
        let confirmed = Confirmed {
            differences,
            cut,
            damaged_indexes: Vec::new(),
        };
        let used_an_index = lookup.uses_an_index(table, keys);
        Ok(Self {
            confirmed,
            held,
            contradicts_heap: contradicts_heap && used_an_index,
        })
    }
}
