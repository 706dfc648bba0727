//! The rows to scan, cut into ranges of pages.

use super::Filter;
use crate::catalog::{Table, user_search_path};
use crate::digest::Recipe;
use crate::node::Session;
use crate::sql;
use crate::sql::Sql;

/// A range is large enough to outweigh its round trip and its digests, and small enough to show
/// progress.
const SMALLEST_RANGE: u64 = 8 << 20;
const LARGEST_RANGE: u64 = 256 << 20;

pub struct Source<'a> {
    pub table: &'a Table,
    pub row_hash: Sql,
    pub key_hash: Sql,
    filter: Option<&'a Filter>,
    /// The same on every node; range `i` is the same fraction of each node's pages.
    pub ranges: u64,
}

impl<'a> Source<'a> {
    pub fn new(
        table: &'a Table,
        recipe: &Recipe,
        filter: Option<&'a Filter>,
        connections: usize,
    ) -> Self {
        let bytes = table.relations.iter().map(|r| r.bytes).max().unwrap_or(0);
        let connections = connections as u64;
        let even_share = bytes.div_ceil(LARGEST_RANGE).next_multiple_of(connections);
        let ranges = match table.relations.iter().all(|r| r.heap) {
            true => even_share
                .max(2 * connections)
                .min(bytes / SMALLEST_RANGE)
                .max(1),
            false => 1,
        };
        Self {
            table,
            row_hash: recipe.row_hash(),
            key_hash: recipe.key_hash(),
            filter,
            ranges,
        }
    }

    /// The settings for a transaction that scans.
    pub fn settings(&self, session: &Session) -> Sql {
        let mut settings = vec![sql!(
            "set local enable_sort = off; set local enable_hashagg = on; set local work_mem = '32MB'"
        )];
        if self.table.relations.iter().all(|r| r.heap) {
            // The ranges are the parallelism, and the cap on connections bounds the load.
            settings.push(sql!(
                "set local max_parallel_workers_per_gather = 0; set local enable_tidscan = on"
            ));
        }
        settings.push(match self.filter {
            Some(_) => user_search_path(session),
            // A damaged index must not hide rows.
            None => sql!("set local enable_indexonlyscan = off; set local enable_indexscan = off"),
        });
        Sql::join(settings, "; ")
    }

    /// One range of one node's rows, as the relation `t`, for a `FROM` clause. A range of a
    /// partitioned table is those pages of each partition.
    pub fn range(&self, node: usize, range: u64) -> Sql {
        let relation = &self.table.relations[node];
        let start_of = |range| format!("({},0)", relation.pages * range / self.ranges);
        let lower =
            (range > 0).then(|| sql!("ctid >= {tid}::pg_catalog.tid", tid = start_of(range)));
        let upper = (range + 1 < self.ranges)
            .then(|| sql!("ctid < {tid}::pg_catalog.tid", tid = start_of(range + 1)));
        let within = Sql::all(lower.into_iter().chain(upper));
        match self.filter {
            Some(filter) => sql!("{rows} t", rows = filter.rows(relation, &within)),
            None => sql!(
                "(select * from {source} where {within}) t",
                source = relation.source(),
                within
            ),
        }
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
}
