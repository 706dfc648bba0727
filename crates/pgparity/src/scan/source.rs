//! The rows to scan, cut into ranges of pages.

use serde::{Deserialize, Serialize};

use super::Scan;
use crate::catalog::{Table, user_search_path};
use crate::digest::Recipe;
use crate::node::Session;
use crate::sql;
use crate::sql::Sql;

/// A range is large enough to outweigh its round trip and its digests, and small enough to show
/// progress.
const SMALLEST_RANGE: u64 = 8 << 20;
const LARGEST_RANGE: u64 = 256 << 20;

/// Each range opens and plans every partition, which must be outweighed by so many bytes to read.
const COST_OF_A_PARTITION: u64 = 256 << 10;
const MANY_PARTITIONS: u64 = 64;

/// Under a limit on the rate, about so many ranges are read each second.
const RANGES_A_SECOND: u64 = 10;

/// A sample is chosen by the top bits of the key's hash. Buckets take the bottom ones.
const SAMPLE_BITS: u32 = 30;

/// How a table is cut. Range `i` is the same fraction of each node's pages, and the last range has
/// no end.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cut {
    pub ranges: u64,
    pub pages: Vec<u64>,
}

impl Cut {
    pub fn new(scan: &Scan, connections: usize) -> Self {
        let relations = &scan.table.relations;
        let pages: Vec<_> = relations.iter().map(|r| r.pages).collect();
        let bytes = relations.iter().map(|r| r.bytes).max().unwrap_or(0);
        let connections = connections as u64;
        let even_share = bytes.div_ceil(LARGEST_RANGE).next_multiple_of(connections);
        let partitions = relations.iter().map(|r| r.partitions).max().unwrap_or(0);
        let smallest = SMALLEST_RANGE.max(partitions * COST_OF_A_PARTITION);
        let for_speed = even_share.max(2 * connections).min(bytes / smallest);
        let for_rate = scan.manners.max_rate.map_or(0, |rate| {
            let ranges = (most_rows(scan.table) * RANGES_A_SECOND).div_ceil(rate);
            ranges.min(pages.iter().copied().max().unwrap_or(0))
        });
        let ranges = match scan.is_of_heaps() {
            true => for_speed.max(for_rate).max(1),
            false => 1,
        };
        Self { ranges, pages }
    }
}

pub struct Source<'a> {
    pub table: &'a Table,
    pub row_hash: Sql,
    pub key_hash: Sql,
    pub cut: Cut,
    scan: Scan<'a>,
}

impl<'a> Source<'a> {
    pub fn new(scan: Scan<'a>, recipe: &Recipe, cut: Cut) -> Self {
        Self {
            table: scan.table,
            row_hash: recipe.row_hash(),
            key_hash: recipe.key_hash(),
            cut,
            scan,
        }
    }

    /// The settings for a transaction that scans a node.
    pub fn settings(&self, node: usize, session: &Session) -> Sql {
        let (relation, filter) = (&self.table.relations[node], self.scan.filter);
        let mut settings = vec![sql!(
            "set local enable_sort = off; set local enable_hashagg = on; set local work_mem = '32MB'"
        )];
        if self.scan.is_of_heaps() {
            // The ranges are the parallelism, and the cap on connections bounds the load.
            settings.push(sql!(
                "set local max_parallel_workers_per_gather = 0; set local enable_tidscan = on"
            ));
        }
        if relation.heap && filter.is_none_or(|filter| filter.reads_text(relation)) {
            // A damaged index must not hide rows.
            settings.push(sql!(
                "set local enable_indexonlyscan = off; set local enable_indexscan = off;
                 set local enable_bitmapscan = off"
            ));
        }
        settings.extend(filter.map(|_| user_search_path(session)));
        Sql::join(settings, "; ")
    }

    /// One range of one node's rows, as the relation `t`, for a `FROM` clause. A range of a
    /// partitioned table is those pages of each partition.
    pub fn range(&self, node: usize, range: u64) -> Sql {
        let (relation, Cut { ranges, pages }) = (&self.table.relations[node], &self.cut);
        let start_of = |range| format!("({},0)", pages[node] * range / ranges);
        let lower =
            (range > 0).then(|| sql!("ctid >= {tid}::pg_catalog.tid", tid = start_of(range)));
        let upper = (range + 1 < *ranges)
            .then(|| sql!("ctid < {tid}::pg_catalog.tid", tid = start_of(range + 1)));
        let conditions = self.scan.conditions[node].iter().cloned();
        let within = Sql::all(lower.into_iter().chain(upper).chain(conditions));
        let rows = match self.scan.filter {
            Some(filter) => filter.rows(relation, &within),
            None => sql!(
                "(select * from {source} where {within})",
                source = relation.source(),
                within
            ),
        };
        // The fence keeps the planner from copying the hashes into every partition's plan.
        let rows = match relation.partitions > MANY_PARTITIONS {
            true => sql!("(select * from {rows} t offset 0)", rows),
            false => rows,
        };
        let Some(percent) = self.scan.sample else {
            return sql!("{rows} t", rows);
        };
        sql!(
            "(select * from {rows} t where ((({hash}) >> {shift}) & {mask}) < {share}) t",
            rows,
            hash = self.key_hash,
            shift = u64::BITS - SAMPLE_BITS,
            mask = (1u32 << SAMPLE_BITS) - 1,
            share = (percent / 100.0 * f64::from(1u32 << SAMPLE_BITS)).ceil() as u32,
        )
    }

    /// A guess at the number of rows on the largest node.
    pub fn rows(&self) -> u64 {
        most_rows(self.table)
    }

    pub fn rows_in_range(&self) -> u64 {
        self.rows() / self.cut.ranges
    }
}

fn most_rows(table: &Table) -> u64 {
    table.relations.iter().map(|r| r.rows).max().unwrap_or(0)
}
