//! The SQL for the rows to scan.

use super::Scan;
use super::cut::Cut;
use crate::catalog::Table;
use crate::digest::{HEAP_PLANNER, Recipe};
use crate::name::user_search_path;
use crate::node::Session;
use crate::sql;
use crate::sql::Sql;

const MANY_PARTITIONS: u64 = 64;

/// A sample is chosen by the top bits of the key's hash. Buckets take the bottom ones.
const SAMPLE_BITS: u32 = 30;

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
        if let Cut::Keys { .. } = self.cut {
            // In key order, equal rows arrive together.
            settings.push(sql!(
"set local enable_indexscan = on; set local enable_seqscan = off; set local enable_bitmapscan = off"
));
        } else if relation.heap && filter.is_none_or(|filter| filter.reads_text(relation)) {
            settings.push(Sql::trusted(HEAP_PLANNER));
        }
        settings.push(relation.pruning());
        settings.extend(filter.map(|_| user_search_path(session)));
        Sql::join(settings, "; ")
    }

    /// One range of one node's rows, as the relation `t`, for a `FROM` clause.
    pub fn range(&self, node: usize, range: u64) -> Sql {
        let relation = &self.table.relations[node];
        let conditions = self.scan.conditions[node].iter().cloned();
        let within = Sql::all(
            self.cut
                .conditions(self.table, node, range)
                .chain(conditions),
        );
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
        self.table
            .relations
            .iter()
            .map(|r| r.rows)
            .max()
            .unwrap_or(0)
    }

    pub fn rows_in_range(&self) -> u64 {
        self.rows() / self.cut.ranges()
    }
}
