//! Cutting a table into ranges that together hold every row.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use super::Scan;
use crate::catalog::{Order, Relation, Table, ValueKind};
use crate::digest::all_equal;
use crate::error::Result;
use crate::node::{Columns, Session};
use crate::sql::{Ident, Sql};
use crate::{parallel, sql};

/// A range is large enough to outweigh its round trip and its digests, and small enough to show
/// progress.
const SMALLEST_RANGE: u64 = 8 << 20;
const LARGEST_RANGE: u64 = 256 << 20;

/// Each range opens and plans every partition, which must be outweighed by so many bytes to read.
const COST_OF_A_PARTITION: u64 = 256 << 10;

/// A table has about so many blocks. Smaller ones cost more to start on, above all where they must be
/// read in, and larger ones more to hash again.
const BLOCKS: u64 = 10_000;
const PAGES_A_BLOCK: (u64, u64) = (4, 128);

/// Under a limit on the rate, about so many ranges are read each second, up to a number.
const RANGES_A_SECOND: u64 = 10;
const MOST_PACED_RANGES: u64 = 20_000;

/// Enough for 4 PB.
const MOST_SAVED_RANGES: u64 = 1 << 24;

/// The sample from which the bounds of key ranges are picked.
const SAMPLED_BYTES_A_RANGE: u64 = 32 << 10;
const LEAST_SAMPLED_BYTES: u64 = 8 << 20;
const MOST_SAMPLED_ROWS: f64 = 200_000.0;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cut {
    /// Range `i` is the same fraction of each node's pages, and of each partition's. The last range
    /// has no end.
    Pages {
        ranges: u64,
        pages: Vec<u64>,
        /// The pages in a block, if the nodes' pages line up.
        #[serde(default)]
        block: Option<NonZeroU64>,
    },
    /// The key that starts each range but the first. All nodes then read a row at the same moment, so
    /// however long the scan takes, only rows in flight differ.
    Keys {
        columns: Vec<String>,
        bounds: Vec<Vec<String>>,
    },
}

impl Cut {
    /// It may ask a node, within the session's open transaction.
    pub fn new(sessions: &mut [Session], scan: &Scan, connections: usize) -> Result<Self> {
        let relations = &scan.table.relations;
        let most = |size: fn(&Relation) -> u64| relations.iter().map(size).max().unwrap_or(0);
        let (bytes, connections) = (most(|r| r.bytes + r.toast_bytes), connections as u64);
        let even_share = bytes.div_ceil(LARGEST_RANGE).next_multiple_of(connections);
        let smallest = SMALLEST_RANGE.max(most(|r| r.partitions) * COST_OF_A_PARTITION);
        let for_speed = even_share.max(2 * connections).min(bytes / smallest);
        let paced = |rate| (most(|r| r.rows) * RANGES_A_SECOND).div_ceil(rate);
        let for_rate = scan
            .manners
            .max_rate
            .map_or(0, paced)
            .min(MOST_PACED_RANGES);
        if let Some(columns) = walkable_key(scan)
            && is_quick_to_walk(sessions, relations, &columns[0])?
        {
            let largest = (0..relations.len()).max_by_key(|&node| relations[node].bytes);
            let node = largest.unwrap_or(0);
            let ranges = for_speed.max(for_rate).max(1);
            let bounds = bounds(&mut sessions[node], &relations[node], &columns, ranges)?;
            return Ok(Self::Keys { columns, bounds });
        }
        let ranges = match scan.is_of_heaps() {
            true => for_speed.max(for_rate).min(most(|r| r.pages)).max(1),
            false => 1,
        };
        let pages = relations.iter().map(|r| r.pages).collect();
        Ok(Self::Pages {
            ranges,
            pages,
            block: None,
        })
    }

    /// The same cut for nodes whose pages line up, if blocks could pay. With a condition on the rows,
    /// the planner might read an index for each block.
    pub fn in_blocks(&self, scan: &Scan) -> Option<Self> {
        let Self::Pages { ranges, pages, .. } = self else {
            return None;
        };
        let suits = |r: &Relation| !r.has_many_partitions() && r.toast_bytes < r.bytes;
        let most = pages.iter().copied().max()?;
        let block = (most / BLOCKS).clamp(PAGES_A_BLOCK.0, PAGES_A_BLOCK.1);
        (*ranges > 1 && scan.is_whole() && scan.table.relations.iter().all(suits))
            .then(|| self.on_equal_pages(NonZeroU64::new(block)))
    }

    /// The same cut, with each range on the same pages of every node.
    pub fn on_equal_pages(&self, block: Option<NonZeroU64>) -> Self {
        match self {
            Self::Pages { ranges, pages, .. } => Self::Pages {
                ranges: *ranges,
                pages: vec![pages.iter().copied().max().unwrap_or(0); pages.len()],
                block,
            },
            Self::Keys { .. } => self.clone(),
        }
    }

    pub fn ranges(&self) -> u64 {
        match self {
            Self::Pages { ranges, .. } => *ranges,
            Self::Keys { bounds, .. } => bounds.len() as u64 + 1,
        }
    }

    /// The number of blocks in a range; none where ranges do not line up.
    pub fn blocks_in(&self, range: u64) -> u32 {
        match self {
            Self::Pages { block: None, .. } => 0,
            Self::Pages {
                block: Some(block), ..
            } => {
                let pages = self.first_page(0, range + 1) - self.first_page(0, range);
                pages.div_ceil(block.get()).max(1) as u32
            }
            Self::Keys { .. } => 1,
        }
    }

    /// The first page of a block and the page after its last, unless the ranges are of keys.
    pub fn pages_of(&self, range: u64, at: u32) -> Option<(u64, u64)> {
        let Self::Pages {
            block: Some(block),
            ranges,
            ..
        } = self
        else {
            return None;
        };
        let first = self.first_page(0, range) + u64::from(at) * block.get();
        let end = match (at + 1 < self.blocks_in(range), range + 1 < *ranges) {
            (true, _) => first + block.get(),
            (false, true) => self.first_page(0, range + 1),
            (false, false) => u32::MAX.into(),
        };
        Some((first, end))
    }

    fn first_page(&self, node: usize, range: u64) -> u64 {
        match self {
            Self::Pages { ranges, pages, .. } => pages[node] * range / ranges,
            Self::Keys { .. } => 0,
        }
    }

    /// Whether it can cut the table, as one from a file may not.
    pub fn fits(&self, scan: &Scan) -> bool {
        match self {
            Self::Pages {
                ranges,
                pages,
                block,
            } => {
                (1..=MOST_SAVED_RANGES).contains(ranges)
                    && pages.iter().all(|&pages| pages < 1 << 40)
                    && pages.len() == scan.table.nodes.len()
                    && (block.is_none() || all_equal(pages))
            }
            Self::Keys { columns, bounds } => {
                walkable_key(scan).as_ref() == Some(columns)
                    && bounds.iter().all(|bound| bound.len() == columns.len())
            }
        }
    }

    /// The conditions that a node's rows in a range meet.
    pub fn conditions(&self, table: &Table, node: usize, range: u64) -> impl Iterator<Item = Sql> {
        let edge = |operator: &'static str, range: u64| {
            let operator = Sql::trusted(operator);
            let (place, start) = match self {
                Self::Pages { .. } => {
                    let tid = format!("({},0)", self.first_page(node, range));
                    (sql!("ctid"), sql!("{tid}::pg_catalog.tid", tid))
                }
                Self::Keys { columns, bounds } => {
                    let declared = columns
                        .iter()
                        .filter_map(|c| table.relations[node].column(c));
                    let values = declared.zip(&bounds[range as usize - 1]);
                    let values = values.map(|(column, text)| column.parse(&sql!("{text}", text)));
                    (names(columns), Sql::list(values))
                }
            };
            sql!("({place}) {operator} ({start})", place, operator, start)
        };
        let lower = (range > 0).then(|| edge(">=", range));
        let upper = (range + 1 < self.ranges()).then(|| edge("<", range + 1));
        lower.into_iter().chain(upper)
    }
}

fn names(columns: &[String]) -> Sql {
    Sql::list(columns.iter().map(|name| Ident(name)))
}

/// The key's columns in the order of its index, if a scan in slices may follow that. It may not
/// where a change of collation could have damaged an index that it would use, nor where the bounds
/// would put masked values in a file.
fn walkable_key(scan: &Scan) -> Option<Vec<String>> {
    use ValueKind::*;
    let table = scan.table;
    let is_plain = |&at: &usize| {
        !matches!(table.columns[at].kind, Text | Jsonb | Other | Mixed)
            && !table.masked.contains(&at)
    };
    let reads_text = |relation| {
        scan.filter
            .is_some_and(|filter| filter.reads_text(relation))
    };
    let order = &table.key_index(0)?.columns;
    let is_shared = |node| {
        table
            .key_index(node)
            .is_some_and(|index| index.columns == *order)
    };
    let walkable = scan.starts_in_slices()
        && table.key.iter().all(is_plain)
        && (0..table.nodes.len()).all(is_shared)
        && !table.relations.iter().any(reads_text);
    walkable.then(|| order.iter().map(|column| column.name.clone()).collect())
}

/// Whether no node would read a page for each row, which takes hours where pages take minutes.
fn is_quick_to_walk(sessions: &mut [Session], relations: &[Relation], first: &str) -> Result<bool> {
    let nodes = sessions.iter_mut().zip(relations);
    let orders = parallel::each(nodes, |(session, relation)| {
        Order::of(session, relation, first)
    })?;
    Ok(!orders.contains(&Order::ShuffledAndLarge))
}

/// Keys that part a sample of the rows into about so many equal ranges, in order.
fn bounds(
    session: &mut Session,
    relation: &Relation,
    columns: &[String],
    ranges: u64,
) -> Result<Vec<Vec<String>>> {
    let bytes = (ranges * SAMPLED_BYTES_A_RANGE).max(LEAST_SAMPLED_BYTES);
    let of_pages = (bytes as f64 / relation.bytes as f64).min(1.0);
    let of_rows = (MOST_SAMPLED_ROWS / (relation.rows as f64 * of_pages)).min(1.0);
    let query = sql!(
        "select {key} from {source} tablesample pg_catalog.system ({percent}::pg_catalog.float4)
         where pg_catalog.random() < {of_rows}::pg_catalog.float8 order by {key}",
        key = names(columns),
        source = relation.source(),
        percent = (100.0 * of_pages).to_string(),
        of_rows = of_rows.to_string(),
    );
    let sample = session.query(&query, &[])?;
    let step = sample.len().div_ceil(ranges as usize).max(1);
    let key = |row: pq::Row| (0..columns.len()).map(|at| row.parse(at)).collect();
    sample.iter().step_by(step).skip(1).map(key).collect()
}
