//! The first pass: one digest per bucket of keys.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use super::{Lanes, Source};
use crate::catalog::Table;
use crate::context::{Context, Unit};
use crate::digest::{Digest, all_equal};
use crate::error::Result;
use crate::node::{Columns, Session};
use crate::sql;
use crate::sql::Sql;

/// More groups than this no longer fit a server's processor cache.
const MOST_BUCKETS: u64 = 1 << 14;
const ROWS_PER_BUCKET: u64 = 1024;
const FEWEST_BUCKETS: u64 = 1024;

/// With more rows than this in the buckets that differ, digesting those again in finer buckets
/// is cheaper than listing them.
const REFINE_ABOVE: u64 = 1_000_000;

/// Not a bucket of keys, but the ranges that were equal as wholes. It never differs.
const EQUAL_RANGES: u32 = u32::MAX;

/// A grouping of rows by the low bits of their key's hash.
#[derive(Serialize, Deserialize)]
pub struct Buckets {
    mask: u64,
    /// Only the rows in these buckets of a coarser grouping.
    within: Option<(u64, Vec<u32>)>,
}

impl Buckets {
    pub fn for_table(table: &Table) -> Self {
        let rows = table
            .relations
            .iter()
            .map(|r| if r.heap { r.rows } else { 1 << 21 })
            .max();
        let count = (rows.unwrap_or(0) / ROWS_PER_BUCKET).next_power_of_two();
        Self {
            mask: count.clamp(FEWEST_BUCKETS, MOST_BUCKETS) - 1,
            within: None,
        }
    }
}

/// The bucket of a row of `t`.
pub fn bucket_of(source: &Source, mask: u64) -> Sql {
    sql!(
        "(({hash}) & {mask})",
        hash = source.key_hash,
        mask = mask as i64
    )
}

/// Whether a row of `t` is in one of the buckets. The server looks a constant list up by hash.
pub fn is_in(source: &Source, mask: u64, buckets: &[u32]) -> Sql {
    if buckets.len() as u64 > mask {
        return sql!("true");
    }
    let (bucket, list) = (bucket_of(source, mask), Sql::list(buckets));
    sql!(
        "{bucket} = any('{{{list}}}'::pg_catalog.int8[])",
        bucket,
        list
    )
}

/// Every node's digest of each bucket that any has rows in, over the ranges read so far.
#[derive(Serialize, Deserialize)]
pub struct Digests {
    grouping: Buckets,
    nodes: usize,
    done: BTreeSet<u64>,
    buckets: HashMap<u32, Vec<Digest>>,
}

/// Adds the ranges that `totals` lacks. A range counts on all nodes or on none, so that a pass that
/// failed can go on. `added` sees the totals after each.
pub fn digest(
    cx: &Context,
    lanes: &mut Lanes,
    source: &Source,
    totals: &mut Digests,
    added: &(dyn Fn(&Digests) + Sync),
) -> Result<()> {
    let condition = match &totals.grouping.within {
        Some((mask, list)) => is_in(source, *mask, list),
        None => sql!("true"),
    };
    let bucket = bucket_of(source, totals.grouping.mask);
    let todo: Vec<_> = (0..source.cut.ranges())
        .filter(|range| !totals.done.contains(range))
        .collect();
    let label = format!("scanning {}", source.table.name);
    let step = cx.progress.start(label, Unit::Rows, source.rows());
    step.set(source.rows_in_range() * totals.done.len() as u64);
    let lined_up = AtomicBool::new(totals.grouping.within.is_none() && source.cut.may_line_up());
    let totals = Mutex::new(totals);
    lanes.each_range(&todo, |sessions, range| {
        let mut ask = |query: &dyn Fn(usize, &Sql) -> Sql| {
            for (node, session) in sessions.iter_mut().enumerate() {
                let rows = sql!(
                    "{rows} where {condition}",
                    rows = source.range(node, range),
                    condition
                );
                session.send(&query(node, &rows), &[])?;
            }
            sessions
                .iter_mut()
                .map(Session::receive)
                .collect::<Result<Vec<_>>>()
        };
        // Grouping is a sixth of the time, and a range that is the same everywhere needs none.
        let mut answers = Vec::new();
        if lined_up.load(Ordering::Relaxed) {
            answers = ask(&|_, rows| ungrouped(&source.row_hash, rows))?;
            let digests = answers.iter().map(|answer| Digest::read(answer, 1));
            if !all_equal(&digests.collect::<Result<Vec<_>>>()?) {
                lined_up.store(false, Ordering::Relaxed);
                answers.clear();
            }
        }
        if answers.is_empty() {
            let relations = &source.table.relations;
            answers =
                ask(&|node, rows| grouped(&bucket, &source.row_hash, rows, relations[node].heap))?;
        }
        let mut totals = totals.lock().expect("no panic holds the lock");
        let most = totals.add(range, &answers)?;
        added(&totals);
        step.add(source.rows_in_range());
        Ok(most)
    })
}

fn ungrouped(hash: &Sql, rows: &Sql) -> Sql {
    sql!(
        "select {bucket}, pg_catalog.count(*), pg_catalog.sum({hash}) from {rows}",
        bucket = EQUAL_RANGES,
        hash,
        rows
    )
}

/// The query for each bucket's number, count and sum.
///
/// On a heap, two savings are worth a twentieth of the time: the fence makes the scan pass on two
/// columns rather than all, and `sum` and `avg` share one state, so the count costs nothing per
/// row. Other engines push down only the plain form.
fn grouped(bucket: &Sql, hash: &Sql, rows: &Sql, is_heap: bool) -> Sql {
    match is_heap {
        true => sql!(
            "select bucket, pg_catalog.round(pg_catalog.sum(hash) / nullif(pg_catalog.avg(hash), 0)), pg_catalog.sum(hash)
             from (select {bucket}, {hash} from {rows} offset 0) hashed(bucket, hash) group by 1",
            bucket,
            hash,
            rows,
        ),
        false => sql!("select {bucket}, pg_catalog.count(*), pg_catalog.sum({hash}) from {rows} group by 1", bucket, hash, rows),
    }
}

impl Digests {
    pub fn new(grouping: Buckets, nodes: usize) -> Self {
        Self {
            grouping,
            nodes,
            done: BTreeSet::new(),
            buckets: HashMap::new(),
        }
    }

    /// Adds each node's digests of a range, and returns the most rows that any had there.
    fn add(&mut self, range: u64, answers: &[pq::Rows]) -> Result<u64> {
        let mut most = 0;
        for (node, answer) in answers.iter().enumerate() {
            let mut rows = 0;
            for row in answer.iter() {
                let digests = self.buckets.entry(row.parse(0)?);
                let digest = Digest::read(&row, 1)?;
                digests.or_insert_with(|| vec![Digest::default(); self.nodes])[node] += digest;
                rows += digest.rows;
            }
            most = most.max(rows);
        }
        self.done.insert(range);
        Ok(most)
    }

    pub fn ranges_done(&self) -> u64 {
        self.done.len() as u64
    }

    /// Whether it has a digest for each of so many nodes, as one from a file may not.
    pub fn is_for(&self, nodes: usize) -> bool {
        self.nodes == nodes && self.buckets.values().all(|digests| digests.len() == nodes)
    }

    /// The number of rows on each node.
    pub fn rows(&self) -> Vec<u64> {
        let on = |node: usize| {
            self.buckets
                .values()
                .map(|digests| digests[node].rows)
                .sum()
        };
        (0..self.nodes).map(on).collect()
    }

    pub fn differing(&self) -> Differing {
        let differing = self
            .buckets
            .iter()
            .filter(|(_, digests)| !all_equal(digests));
        let mut buckets: Vec<_> = differing
            .map(|(&number, digests)| {
                let counts = digests.iter().map(|d| d.rows);
                let (least, most) = (counts.clone().min().unwrap_or(0), counts.max().unwrap_or(0));
                Bucket {
                    number,
                    rows: most,
                    certain: (most - least).max(1),
                }
            })
            .collect();
        buckets.sort_unstable_by_key(|bucket| bucket.number);
        let Buckets { mask, within } = &self.grouping;
        let searched = match within {
            Some((coarser, list)) => (mask + 1) / (coarser + 1) * list.len() as u64,
            None => mask + 1,
        };
        let dense = buckets.len() as u64 * 4 > searched * 3;
        Differing {
            mask: *mask,
            dense,
            buckets,
        }
    }
}

/// The buckets whose digests differ and whose rows are still to be matched, in order.
pub struct Differing {
    pub mask: u64,
    /// Whether most buckets differ, so that the number of differing rows may be any.
    pub dense: bool,
    pub buckets: Vec<Bucket>,
}

pub struct Bucket {
    pub number: u32,
    /// On the node that has most.
    pub rows: u64,
    /// At least this many rows differ.
    pub certain: u64,
}

impl Differing {
    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty()
    }

    /// A finer grouping of these buckets' rows, if digesting it pays.
    pub fn worth_refining(&self) -> Option<Buckets> {
        let rows: u64 = self.buckets.iter().map(|b| b.rows).sum();
        let certain: u64 = self.buckets.iter().map(|b| b.certain).sum();
        if self.dense || rows < REFINE_ABOVE || certain > rows / 8 {
            return None;
        }
        let split = 1
            << (8 * MOST_BUCKETS / self.buckets.len() as u64)
                .min(1024)
                .ilog2();
        let mask = (self.mask + 1) * split - 1;
        let list = self.buckets.iter().map(|b| b.number).collect();
        (mask <= u32::MAX.into()).then_some(Buckets {
            mask,
            within: Some((self.mask, list)),
        })
    }
}
