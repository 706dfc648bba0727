//! The first pass: one digest per bucket of keys.

use std::sync::Mutex;

use hashbrown::HashMap;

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
const ROWS_PER_BUCKET: u64 = 512;

/// With more rows than this in the buckets that differ, digesting those again in finer buckets
/// is cheaper than listing them.
const REFINE_ABOVE: u64 = 1_000_000;

/// A grouping of rows by the low bits of their key's hash.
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
            mask: count.clamp(16, MOST_BUCKETS) - 1,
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

/// Every node's digest of each bucket that any has rows in.
pub struct Digests {
    mask: u64,
    /// How many buckets were digested.
    searched: u64,
    nodes: usize,
    buckets: HashMap<u32, Vec<Digest>>,
}

pub fn digest(
    cx: &Context,
    lanes: &mut Lanes,
    source: &Source,
    buckets: &Buckets,
) -> Result<Digests> {
    let nodes = source.table.nodes.len();
    let (condition, searched) = match &buckets.within {
        Some((mask, list)) => (
            is_in(source, *mask, list),
            (buckets.mask + 1) / (mask + 1) * list.len() as u64,
        ),
        None => (sql!("true"), buckets.mask + 1),
    };
    let totals = Mutex::new(HashMap::<u32, Vec<Digest>>::new());
    let step = cx.progress.start(
        format!("scanning {}", source.table.name),
        Unit::Rows,
        source.rows(),
    );
    lanes.each_range(|sessions, range| {
        for (node, session) in sessions.iter_mut().enumerate() {
            let query = sql!(
                "select {bucket}, pg_catalog.count(*), pg_catalog.sum({hash})
                 from {rows} where {condition} group by 1",
                bucket = bucket_of(source, buckets.mask),
                hash = source.row_hash,
                rows = source.range(node, range),
                condition,
            );
            session.send(&query, &[])?;
        }
        for (node, session) in sessions.iter_mut().enumerate() {
            let rows = session.receive()?;
            let mut totals = totals.lock().expect("no panic holds the lock");
            for row in rows.iter() {
                let digests = totals
                    .entry(row.parse(0)?)
                    .or_insert_with(|| vec![Digest::default(); nodes]);
                digests[node] += Digest::read(&row, 1)?;
            }
        }
        step.add(source.rows() / source.ranges);
        Ok(())
    })?;
    let totals = totals.into_inner().expect("no panic holds the lock");
    Ok(Digests {
        mask: buckets.mask,
        searched,
        nodes,
        buckets: totals,
    })
}

impl Digests {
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

    pub fn differing(self) -> Differing {
        let differing = self
            .buckets
            .into_iter()
            .filter(|(_, digests)| !all_equal(digests));
        let mut buckets: Vec<_> = differing
            .map(|(number, digests)| {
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
        let dense = buckets.len() as u64 * 2 > self.searched;
        Differing {
            mask: self.mask,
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
