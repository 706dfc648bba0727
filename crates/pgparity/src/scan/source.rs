//! The SQL for the rows to scan.

use super::Scan;
use super::cut::Cut;
use crate::catalog::Table;
use crate::digest::{HEAP_PLANNER, Recipe};
use crate::name::user_search_path;
use crate::node::Session;
use crate::sql;
use crate::sql::{ArrayText, Sql};

/// A sample is chosen by the top bits of the key's hash. Buckets take the bottom ones.
const SAMPLE_BITS: u32 = 30;

pub struct Source<'a> {
    pub table: &'a Table,
    /// The hashes of a row of [`rows_of`](Self::rows_of).
    pub row_hash: Sql,
    pub key_hash: Sql,
    pub cut: Cut,
    scan: Scan<'a>,
    recipe: Recipe,
}

/// Whether [`Source::rows_of`] gives only each row's hash. Without a key it serves as the key's hash
/// too, and the server would compute it for each use.
fn is_hashed_once(scan: &Scan) -> bool {
    scan.table.key.is_empty() && scan.is_of_heaps()
}

impl<'a> Source<'a> {
    pub fn new(scan: Scan<'a>, recipe: &Recipe, cut: Cut) -> Self {
        let (row_hash, key_hash) = match is_hashed_once(&scan) {
            true => (sql!("t.hash"), sql!("t.hash")),
            false => (recipe.row_hash(), recipe.key_hash()),
        };
        Self {
            table: scan.table,
            row_hash,
            key_hash,
            cut,
            scan,
            recipe: recipe.clone(),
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
                "set local enable_indexscan = on; set local enable_seqscan = off;
                 set local enable_bitmapscan = off"
            ));
        } else if relation.heap && filter.is_none_or(|filter| filter.reads_text(relation)) {
            settings.push(Sql::trusted(HEAP_PLANNER));
        }
        settings.push(relation.pruning());
        settings.extend(filter.map(|_| user_search_path(session)));
        Sql::join(settings, "; ")
    }

    /// One node's rows in a range, or in some of its blocks, as the relation `t` for a `FROM` clause.
    pub fn rows_of(&self, node: usize, range: u64, blocks: Option<&[u32]>) -> Sql {
        let listed = blocks.and_then(|all| self.each_block(all.iter().map(|&at| (range, at))));
        let rows = match listed {
            Some(blocks) => sql!(
                "{blocks}, lateral (select * from {rows} offset 0) t",
                blocks,
                rows = self.in_block(node)
            ),
            None => self.in_range(node, range),
        };
        match is_hashed_once(&self.scan) {
            true => sql!(
                "(select {hash} from {rows} offset 0) t(hash)",
                hash = self.recipe.row_hash(),
                rows
            ),
            false => rows,
        }
    }

    /// The query for the count and sum of each block, given by its range and its position there.
    /// Ranges of keys are asked for one at a time.
    pub fn digests_of(&self, node: usize, blocks: &[(u64, u32)]) -> Sql {
        let digest = |rows: Sql| {
            sql!(
                "select pg_catalog.count(*), pg_catalog.sum({hash}) from {rows}",
                hash = self.recipe.row_hash(),
                rows
            )
        };
        match self.each_block(blocks.iter().copied()) {
            Some(blocks) => sql!(
                "select digest.* from {blocks}, lateral ({digest}) digest order by position",
                blocks,
                digest = digest(self.in_block(node)),
            ),
            None => digest(self.in_range(node, blocks[0].0)),
        }
    }

    /// A relation of the blocks' bounds, if they are blocks of pages.
    fn each_block(&self, blocks: impl Iterator<Item = (u64, u32)>) -> Option<Sql> {
        let pages = blocks.map(|(range, at)| self.cut.pages_of(range, at));
        let (firsts, ends): (Vec<_>, Vec<_>) = pages.collect::<Option<_>>()?;
        let tids = |pages: Vec<u64>| ArrayText::of(pages.iter().map(|page| format!("({page},0)")));
        Some(sql!(
            "rows from (pg_catalog.unnest({firsts}::pg_catalog.tid[]), pg_catalog.unnest({ends}::pg_catalog.tid[]))
             with ordinality pgparity_block(first, next, position)",
            firsts = tids(firsts),
            ends = tids(ends),
        ))
    }

    fn in_range(&self, node: usize, range: u64) -> Sql {
        self.within(node, self.cut.conditions(self.table, node, range))
    }

    fn in_block(&self, node: usize) -> Sql {
        let bounds = sql!("ctid >= pgparity_block.first and ctid < pgparity_block.next");
        self.within(node, [bounds].into_iter())
    }

    fn within(&self, node: usize, bounds: impl Iterator<Item = Sql>) -> Sql {
        let relation = &self.table.relations[node];
        let within = Sql::all(bounds.chain(self.scan.conditions[node].iter().cloned()));
        let rows = match self.scan.filter {
            Some(filter) => filter.rows(relation, &within),
            None => sql!(
                "(select * from {source} where {within})",
                source = relation.source(),
                within
            ),
        };
        let rows = relation.fenced(rows);
        let Some(percent) = self.scan.sample else {
            return sql!("{rows} t", rows);
        };
        sql!(
            "(select * from {rows} t where ((({hash}) >> {shift}) & {mask}) < {share}) t",
            rows,
            hash = self.recipe.key_hash(),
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
