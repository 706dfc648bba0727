//! Locating suspects by reading the whole table.
//!
//! Each node groups its rows by a hash of the key and returns one digest per bucket. For the
//! buckets that differ, a second pass in the same snapshot returns each row's key and hash. Neither
//! pass sorts, uses an index or depends on a collation.

mod buckets;
mod filter;
mod lanes;
mod rows;
mod source;

pub use filter::Filter;

use crate::catalog::Table;
use crate::context::Context;
use crate::digest::Recipe;
use crate::error::Result;
use crate::node::Session;
use crate::suspect::{Coverage, KeyOf, Keys, Suspects};
use buckets::Buckets;
use lanes::Lanes;
use source::Source;

/// Made only when every row of every node has been digested, and every bucket that differed has
/// been matched row by row.
pub struct Scanned(());

/// What to scan, and how far.
#[derive(Clone, Copy)]
pub struct Scan<'a> {
    pub table: &'a Table,
    pub filter: Option<&'a Filter>,
    /// Stop once more suspects than this are known.
    pub limit: u64,
    pub max_connections: Option<usize>,
}

/// Scans under the snapshots that the sessions hold, and leaves their transactions open.
pub fn locate(cx: &Context, sessions: &mut [Session], scan: Scan) -> Result<Suspects> {
    let allowed = sessions
        .iter()
        .map(|s| s.server.parallelism)
        .min()
        .unwrap_or(1);
    let connections = scan.max_connections.unwrap_or(allowed).max(1);
    let recipe = Recipe::random(scan.table);
    let source = Source::new(scan.table, &recipe, scan.filter, connections);
    let mut lanes = Lanes::new(cx, sessions, &source, connections)?;

    let digests = buckets::digest(cx, &mut lanes, &source, &Buckets::for_table(scan.table))?;
    let rows = digests.rows();
    let mut differing = digests.differing();
    while let Some(finer) = differing.worth_refining() {
        differing = buckets::digest(cx, &mut lanes, &source, &finer)?.differing();
    }

    let mut keys = Keys::new(KeyOf::table(scan.table, &recipe), scan.table.nodes.len());
    while !differing.is_empty() && keys.len() as u64 <= scan.limit {
        let wanted = (scan.limit - keys.len() as u64).saturating_add(1);
        rows::match_some(cx, &mut lanes, &source, &mut differing, wanted, &mut keys)?;
    }
    let coverage = match differing.is_empty() {
        true => Coverage::Proven(Scanned(()).into()),
        false => Coverage::Cut,
    };
    Ok(Suspects {
        keys: keys.sorted(scan.table),
        coverage,
        rows,
    })
}
