//! Locating suspects by reading the whole table.
//!
//! Each node groups its rows by a hash of the key and returns one digest per bucket. For the
//! buckets that differ, a second pass returns each row's key and hash. Neither pass sorts or depends
//! on a collation. Blocks of rows that are equal on all nodes are left out of both.
//!
//! Both passes read ranges of pages under one snapshot or, where that would last too long, slices
//! with a transaction each: ranges of keys if the index is sound and quick to follow, and else of
//! pages. A row that nobody writes stays in its slice, so it is met exactly once; a row that is
//! written can be missed or met twice, and at worst becomes a suspect.

mod blocks;
mod buckets;
mod cut;
mod dense;
mod filter;
mod lanes;
mod pace;
mod resume;
mod rows;
mod source;

use jiff::Timestamp;

pub use filter::Filter;
pub use pace::Manners;

use crate::catalog::Table;
use crate::confirm;
use crate::context::Context;
use crate::digest::Recipe;
use crate::error::Result;
use crate::node::Session;
use crate::sql::Sql;
use crate::suspect::{Coverage, KeyOf, Keys, Suspects};
use crate::verdict::Evidence;
use buckets::{Buckets, Differing, Digests, Left};
use cut::Cut;
use lanes::Lanes;
use resume::{Bookmark, Plan};
use source::Source;

/// A larger table takes so long that one snapshot would hold vacuum back.
const SLICE_ABOVE: u64 = 8 << 30;

/// Made only when every row of every node has been in a digest that all nodes share, or has been
/// matched by its key.
struct Scanned(());

impl Evidence for Scanned {}

/// What to scan, how far and how gently.
#[derive(Clone, Copy)]
pub struct Scan<'a> {
    pub table: &'a Table,
    pub filter: Option<&'a Filter>,
    /// For each node, what else a row must meet.
    pub conditions: &'a [Vec<Sql>],
    /// The percentage of keys to scan.
    pub sample: Option<f64>,
    /// Stop once more suspects than this are known.
    pub limit: u64,
    pub max_connections: Option<usize>,
    pub manners: Manners,
}

impl Scan<'_> {
    fn is_of_heaps(&self) -> bool {
        self.table.relations.iter().all(|r| r.heap)
    }

    /// Whether no condition leaves rows out.
    fn is_whole(&self) -> bool {
        self.filter.is_none() && self.conditions.iter().all(Vec::is_empty)
    }

    fn starts_in_slices(&self) -> bool {
        let is_large = self.table.relations.iter().any(|r| r.bytes > SLICE_ABOVE);
        self.is_of_heaps() && (is_large || self.manners != Manners::default())
    }

    fn connections(&self, sessions: &[Session]) -> usize {
        let allowed = sessions.iter().map(|s| s.server.parallelism).min();
        match self.manners.max_rate {
            Some(_) => 1,
            None => self.max_connections.or(allowed).unwrap_or(1).max(1),
        }
    }
}

/// Scans, starting in the snapshots that the sessions hold, and hands the suspects to `conclude`.
/// A scan in slices ends those transactions, and tells `conclude` when its first slice was read. If
/// either fails, such a scan leaves a file to resume from.
pub fn locate<T>(
    cx: &Context,
    sessions: &mut [Session],
    scan: Scan,
    conclude: impl FnOnce(&mut [Session], Suspects, Option<Timestamp>) -> Result<T>,
) -> Result<T> {
    let (table, nodes) = (scan.table, sessions.len());
    if scan.manners != Manners::default() && !scan.is_of_heaps() {
        log::warn!(
            "{} is not an ordinary table on every node, so it is read in one statement, at full speed",
            table.name
        );
    }
    let connections = scan.connections(sessions);
    let files = lanes::files(sessions, &scan)?;
    let bookmark = scan
        .starts_in_slices()
        .then(|| Bookmark::new(cx, sessions, &scan, &files));
    let saved = bookmark.as_ref().filter(|_| scan.manners.resume);
    let buckets = Buckets::for_table(table);
    let (plan, mut digests, is_dense) = match saved.map_or(Ok(None), |b| b.load(&scan))? {
        Some((plan, digests)) => (plan, digests, false),
        None => {
            let (plan, is_dense) = plan(sessions, scan, connections, &buckets)?;
            let digests = Digests::new(buckets.clone(), nodes, Left::default());
            (plan, digests, is_dense)
        }
    };
    let recipe = Recipe::new(table, plan.seed);
    let source = Source::new(scan, &recipe, plan.cut.clone());
    let counted = is_dense
        .then(|| dense::count(sessions, &source))
        .transpose()?;

    let mut lanes = Lanes::new(cx, sessions, &scan, &source, connections, files);
    let save = |digests: &Digests| bookmark.iter().for_each(|b| b.save_if_due(&plan, digests));
    let first_pass = match counted {
        Some(rows) => Ok((buckets.assumed_to_differ(&rows), rows)),
        None => lanes
            .retrying(|lanes| buckets::digest(cx, lanes, &source, &mut digests, &save))
            .map(|()| (digests.differing(), digests.rows())),
    };
    let suspects = first_pass.and_then(|(differing, rows)| {
        let (keys, coverage) = narrow(cx, &mut lanes, &source, &recipe, differing, scan.limit)?;
        Ok(Suspects {
            keys,
            coverage,
            rows,
        })
    });
    let sliced_since = lanes.finish().then_some(plan.started);
    let mut result = suspects.and_then(|suspects| conclude(sessions, suspects, sliced_since));
    match (&bookmark, &mut result) {
        (Some(bookmark), Ok(_)) => bookmark.remove(),
        (Some(bookmark), Err(error))
            if digests.ranges_done() > 0 && bookmark.save(&plan, &digests) =>
        {
            let advice = error
                .help
                .take()
                .map(|help| help + "; then ")
                .unwrap_or_default();
            error.help = Some(advice + "run the same command with --resume to go on from here");
        }
        _ => {}
    }
    result
}

/// The plan that samples of the table suggest, and whether so many rows differ that the first pass
/// is not worth making.
fn plan(
    sessions: &mut [Session],
    scan: Scan,
    connections: usize,
    buckets: &Buckets,
) -> Result<(Plan, bool)> {
    let (started, seed) = (Timestamp::now(), fastrand::u64(..));
    let mut cut = Cut::new(sessions, &scan, connections)?;
    if let Some(in_blocks) = cut.in_blocks(&scan) {
        let source = Source::new(scan, &Recipe::new(scan.table, seed), in_blocks);
        if blocks::line_up(sessions, &source)? {
            let cut = source.cut;
            return Ok((Plan { started, seed, cut }, false));
        }
    }
    // A low limit needs only a few buckets, and the first pass says which.
    let may_skip = !scan.starts_in_slices() && cut.ranges() > 1 && scan.limit >= buckets.count();
    let is_dense = may_skip && dense::is_dense(sessions, &scan)?;
    if is_dense {
        // Writes in bulk leave the other rows on their pages.
        cut = cut.on_equal_pages(None);
    }
    Ok((Plan { started, seed, cut }, is_dense))
}

/// From the buckets that differ to the keys that do.
fn narrow(
    cx: &Context,
    lanes: &mut Lanes,
    source: &Source,
    recipe: &Recipe,
    mut differing: Differing,
    limit: u64,
) -> Result<(Keys, Coverage)> {
    let (table, nodes) = (source.table, source.table.nodes.len());
    while let Some(finer) = differing.worth_refining() {
        let mut finer = Digests::new(finer, nodes, differing.left);
        lanes.retrying(|lanes| buckets::digest(cx, lanes, source, &mut finer, &|_| ()))?;
        differing = finer.differing();
    }
    let mut keys = Keys::new(KeyOf::table(table, recipe), nodes);
    while !differing.is_empty() && keys.len() as u64 <= limit {
        let wanted = (limit - keys.len() as u64).saturating_add(1);
        lanes.retrying(|lanes| {
            rows::match_some(cx, lanes, source, &mut differing, wanted, &mut keys)
        })?;
        if lanes.is_sliced() && keys.len() as u64 > limit {
            // Rows that were written between slices must not use the limit up.
            keys =
                lanes.retrying(|lanes| confirm::still_differing(lanes.leader(), table, &keys))?;
        }
    }
    let coverage = match differing.is_empty() {
        true => Coverage::Proven(Scanned(()).into()),
        false => Coverage::Cut,
    };
    Ok((keys.sorted(table), coverage))
}
