//! The first pass: one digest per bucket of keys.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::blocks::{self, Savings};
use super::cut::Cut;
use super::{Lanes, Source};
use crate::catalog::Table;
use crate::context::{Context, Unit};
use crate::digest::{Digest, all_equal};
use crate::error::Result;
use crate::node::Columns;
use crate::sql;
use crate::sql::Sql;

/// More groups than this no longer fit a server's processor cache.
const MOST_BUCKETS: u64 = 1 << 14;
const ROWS_PER_BUCKET: u64 = 1024;
const FEWEST_BUCKETS: u64 = 1024;

/// With more rows than this in the buckets that differ, digesting those again in finer buckets
/// is cheaper than listing them.
const REFINE_ABOVE: u64 = 1_000_000;

/// Not a bucket of keys, but the blocks that were equal as wholes. It never differs.
const EQUAL_BLOCKS: u32 = u32::MAX;

/// A grouping of rows by the low bits of their key's hash.
#[derive(Clone, Serialize, Deserialize)]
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

    pub fn count(&self) -> u64 {
        self.mask + 1
    }

    /// Every bucket, of nodes that hold so many rows.
    pub fn assumed_to_differ(&self, rows: &[u64]) -> Differing {
        let (least, most) = (
            rows.iter().min().unwrap_or(&0),
            rows.iter().max().unwrap_or(&0),
        );
        let bucket = |number| Bucket {
            number,
            rows: most / self.count(),
            certain: ((most - least) / self.count()).max(1),
        };
        Differing {
            mask: self.mask,
            dense: true,
            buckets: (0..=self.mask as u32).map(bucket).collect(),
            left: Left::default(),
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
    #[serde(default)]
    left: Left,
}

/// The parts of the table that can still hold a difference.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Left(BTreeMap<u64, Vec<u32>>);

impl Left {
    /// The blocks of a range that can; `None` stands for all of it.
    pub fn of(&self, range: u64) -> Option<&[u32]> {
        self.0.get(&range).map(Vec::as_slice)
    }

    pub fn ranges(&self, source: &Source) -> Vec<u64> {
        let is_left = |range: &u64| self.of(*range).is_none_or(|blocks| !blocks.is_empty());
        (0..source.cut.ranges()).filter(is_left).collect()
    }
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
    let earlier = totals.left.clone();
    let mut todo = earlier.ranges(source);
    todo.retain(|range| !totals.done.contains(range));
    let label = format!("scanning {}", source.table.name);
    let step = cx.progress.start(label, Unit::Rows, source.rows());
    step.set(source.rows_in_range() * (source.cut.ranges() - todo.len() as u64));
    let (is_first, savings) = (totals.grouping.within.is_none(), Savings::default());
    let totals = Mutex::new(totals);
    lanes.each_range(&todo, |sessions, range| {
        let tries = is_first && source.cut.blocks_in(range) > 0 && savings.justify_trying();
        let cancelled = tries.then(|| blocks::cancel(sessions, source, range, &savings));
        let cancelled = cancelled.transpose()?;
        let left = cancelled.as_ref().map(|c| &*c.left).or(earlier.of(range));
        let mut answers = Vec::new();
        if left.is_none_or(|blocks| !blocks.is_empty()) {
            for (node, session) in sessions.iter_mut().enumerate() {
                let rows = source.rows_of(node, range, left);
                let rows = sql!("{rows} where {condition}", rows, condition);
                let is_heap = source.table.relations[node].heap;
                session.send(&grouped(&bucket, &source.row_hash, &rows, is_heap), &[])?;
            }
            for session in sessions.iter_mut() {
                answers.push(read_buckets(&session.receive()?)?);
            }
        }
        let agree = all_equal(&answers);
        if agree && !tries {
            savings.count(1, 0);
        }
        let rows = answers.iter().map(|all| all.iter().map(|b| b.1.rows).sum());
        let most_rows = (rows.chain(cancelled.as_ref().map(|c| c.most_rows))).max();

        let mut totals = totals.lock().expect("no panic holds the lock");
        let left = if agree { Some(&[][..]) } else { left };
        totals.record(range, left, cancelled.as_ref().map(|c| c.equal), &answers);
        added(&totals);
        step.add(source.rows_in_range());
        Ok(most_rows.unwrap_or(0))
    })
}

/// Each bucket's number and digest, in order.
fn read_buckets(answer: &pq::Rows) -> Result<Vec<(u32, Digest)>> {
    let bucket = |row: pq::Row| Ok((row.parse(0)?, Digest::read(&row, 1)?));
    let mut buckets: Vec<_> = answer.iter().map(bucket).collect::<Result<_>>()?;
    buckets.sort_unstable_by_key(|bucket| bucket.0);
    Ok(buckets)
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
    pub fn new(grouping: Buckets, nodes: usize, left: Left) -> Self {
        Self {
            grouping,
            nodes,
            done: BTreeSet::new(),
            buckets: HashMap::new(),
            left,
        }
    }

    /// Counts a range: the blocks that are `left` of it, the digest of those that were `equal`,
    /// and each node's buckets of the rest.
    fn record(
        &mut self,
        range: u64,
        left: Option<&[u32]>,
        equal: Option<Digest>,
        grouped: &[Vec<(u32, Digest)>],
    ) {
        self.done.insert(range);
        self.left.0.extend(left.map(|left| (range, left.to_vec())));
        for node in 0..self.nodes {
            let buckets = grouped.get(node).into_iter().flatten().copied();
            for (number, digest) in buckets.chain(equal.map(|equal| (EQUAL_BLOCKS, equal))) {
                let digests = self.buckets.entry(number);
                digests.or_insert_with(|| vec![Digest::default(); self.nodes])[node] += digest;
            }
        }
    }

    pub fn ranges_done(&self) -> u64 {
        self.done.len() as u64
    }

    /// Whether a first pass over so many nodes could have made it, as may not hold for one from a file.
    pub fn fits(&self, nodes: usize, cut: &Cut) -> bool {
        let Buckets { mask, within } = &self.grouping;
        let is_bucket = |(&number, digests): (&u32, &Vec<Digest>)| {
            (u64::from(number) <= *mask || number == EQUAL_BLOCKS)
                && digests.len() == nodes
                && digests.iter().all(|digest| digest.rows < 1 << 48)
        };
        let is_left = |(range, blocks): (&u64, &Vec<u32>)| {
            self.done.contains(range) && blocks.iter().all(|&at| at < cut.blocks_in(*range))
        };
        self.nodes == nodes
            && within.is_none()
            && *mask < EQUAL_BLOCKS.into()
            && (mask + 1).is_power_of_two()
            && self.buckets.iter().all(is_bucket)
            && self.done.last().is_none_or(|&last| last < cut.ranges())
            && self.left.0.iter().all(is_left)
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
            left: self.left.clone(),
        }
    }
}

/// The buckets whose digests differ and whose rows are still to be matched, in order.
pub struct Differing {
    pub mask: u64,
    /// Whether most buckets differ, so that the number of differing rows may be any.
    pub dense: bool,
    pub buckets: Vec<Bucket>,
    /// Where their rows are.
    pub left: Left,
}

pub struct Bucket {
    pub number: u32,
    /// On the node that has most.
    pub rows: u64,
    /// About this many rows differ, at least.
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
