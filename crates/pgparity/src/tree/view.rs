//! A table and its trees as of one snapshot on each node, and how each node is to hash it.

use std::cmp::Reverse;

use super::layout::Layout;
use super::record::{Built, Tree};
use super::survey::{Need, Survey};
use crate::catalog::Table;
use crate::compare::Request;
use crate::digest::{Digest, Recipe};
use crate::error::{Error, Result};
use crate::node::{self, Columns, Session};
use crate::scan::Manners;
use crate::sql;

/// A leaf holds about so many bytes of rows. Larger ones make a change dearer, smaller ones a build.
const LEAF_BYTES: f64 = 12_000.0;
const MOST_LEAF_ROWS: u64 = 64;

/// Why trees are being brought up to date.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Hash every row, in the way that suits all these nodes.
    Build,
    /// The nodes must hash alike.
    Compare,
    /// Each node goes on as it was built, since the nodes that it was built with may be absent.
    Keep,
}

pub struct View {
    pub table: Table,
    pub nodes: Vec<(Layout, Survey)>,
}

/// The choice that most nodes were built with, so that the fewest are rebuilt; of equals, the least.
fn most_common(surveys: &[Survey], choice: fn(&Built) -> u64) -> Option<u64> {
    let all = Vec::from_iter(surveys.iter().filter_map(Survey::built).map(choice));
    let popularity = |one: &u64| {
        (
            all.iter().filter(|other| *other == one).count(),
            Reverse(*one),
        )
    };
    all.iter().copied().max_by_key(popularity)
}

/// The size of leaf that suits a table's rows. Its size and statistics suggest one; bloat can make
/// rows look large, so a small leaf needs a sample that agrees.
fn leaf_rows_for(sessions: &mut [Session], table: &Table) -> Result<u64> {
    let leaf_rows = |row_bytes: f64| {
        let rows = (LEAF_BYTES / row_bytes.max(1.0)).log2().round().exp2();
        (rows as u64).clamp(2, MOST_LEAF_ROWS)
    };
    let relations = &table.relations;
    let by_size = relations
        .iter()
        .map(|r| leaf_rows((r.bytes + r.toast_bytes) as f64 / r.rows as f64));
    let mut most = by_size.max().unwrap_or(MOST_LEAF_ROWS);
    if most < MOST_LEAF_ROWS {
        let samples = node::script_on_all(sessions, |node, _| {
            sql!(
                "select coalesce(avg(pg_column_size(t.*)), 0) from (select * from {source} limit 100) t",
                source = relations[node].source()
            )
        })?;
        for sample in samples {
            most = most.max(leaf_rows(sample.parse(0)?));
        }
    }
    Ok(most)
}

impl View {
    pub fn new(
        sessions: &mut [Session],
        table: Table,
        tree: &Tree,
        surveys: Vec<Survey>,
        purpose: Purpose,
    ) -> Result<Self> {
        let seed = most_common(&surveys, |built| built.recipe.seed);
        let recipe = Recipe::new(&table, seed.unwrap_or_else(|| fastrand::u64(..)));
        let leaf_rows = match most_common(&surveys, |built| built.leaf_rows) {
            Some(rows) if purpose != Purpose::Build => rows,
            _ => leaf_rows_for(sessions, &table)?,
        };
        let mut nodes = Vec::new();
        for (relation, survey) in table.relations.iter().zip(surveys) {
            let layout = |key: &[String], recipe: &Recipe, leaf_rows| {
                Layout::new(tree.clone(), relation, key, recipe.clone(), leaf_rows)
            };
            let own = (survey.record.as_ref().zip(survey.built()))
                .filter(|_| purpose == Purpose::Keep && survey.distrust().is_none())
                .and_then(|(record, built)| {
                    layout(&record.tracked.key, &built.recipe, built.leaf_rows)
                });
            let layout = own.or_else(|| layout(&table.key_names(), &recipe, leaf_rows));
            let layout = layout.ok_or_else(|| {
                Error::input(format!(
                    "{} no longer has a key that every node shares, so it cannot have a tree",
                    table.name
                ))
                .help("compare it with table-diff, and remove its tree with mtree teardown-table")
            })?;
            nodes.push((layout, survey));
        }
        Ok(Self { table, nodes })
    }

    pub fn reason_to_scan(&self, request: &Request) -> Option<&'static str> {
        let is_stale = |(layout, survey): &(Layout, Survey)| {
            matches!(survey.need(layout), Need::Rebuild(_) | Need::SetUp(_))
        };
        if self.table.is_narrowed() {
            Some("replication leaves out part of it")
        } else if self.table.relations.iter().any(|relation| !relation.heap) {
            Some("its rows are no longer in the server's own heap")
        } else if request.manners != Manners::default() && self.nodes.iter().any(is_stale) {
            Some("its tree needs a rebuild, which cannot be throttled; mtree update does that")
        } else {
            None
        }
    }

    pub fn root(&self, node: usize) -> Digest {
        self.nodes[node]
            .1
            .root
            .expect("a tree that needs nothing has a root")
    }

    pub fn only_as_of(&self) -> Error {
        let as_of = self
            .nodes
            .iter()
            .filter_map(|(_, survey)| survey.as_of())
            .min()
            .unwrap_or_default();
        Error::database(format!(
            "the trees of {} agreed as of {as_of}, but --skip-cdc left later changes unread",
            self.table.name
        ))
        .help("run without --skip-cdc to learn whether the tables are identical now")
    }
}
