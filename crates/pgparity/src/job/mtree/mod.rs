//! `mtree`: the commands that keep and compare trees of digests.

mod build;
mod diff;
mod inspect;
mod maintain;
mod teardown;

use std::time::Duration;

pub use build::{Build, Init};
pub use diff::TreeDiff;
pub use inspect::{Status, Verify};
pub use maintain::{Listen, Update};
pub use teardown::{Teardown, TeardownTable};

use super::Task;
use super::options::Seconds;
use crate::context::Context;
use crate::error::{Error, Kind, Result};
use crate::name::{self, TableName};
use crate::node::Session;
use crate::tree;

#[derive(Clone, Debug, clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "a run has one job")]
pub enum Mtree {
    /// Create the schema, the publication and the replication slot on each node
    Init(Init),
    /// Build the trees of a table, a pattern or a schema, running init first if needed
    Build(Build),
    /// Read the changes since the last run into the trees
    Update(Update),
    /// Update the trees, compare them, and report every row that differs
    TableDiff(TreeDiff),
    /// Keep all trees current until stopped
    Listen(Listen),
    /// Show each tree's size, age and state, and the WAL that each slot retains
    Status(Status),
    /// Read each table again and check its tree against it
    Verify(Verify),
    /// Remove every tree, the publication and the replication slot
    Teardown(Teardown),
    /// Remove the trees of one table
    TeardownTable(TeardownTable),
}

impl Mtree {
    pub fn task(&mut self) -> &mut dyn Task {
        match self {
            Self::Init(job) => job,
            Self::Build(job) => job,
            Self::Update(job) => job,
            Self::TableDiff(job) => job,
            Self::Listen(job) => job,
            Self::Status(job) => job,
            Self::Verify(job) => job,
            Self::Teardown(job) => job,
            Self::TeardownTable(job) => job,
        }
    }
}

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct Patience {
    /// Give up on a node after waiting this long for it; 0 is the setting cdc_processing_timeout
    #[arg(long, value_name = "SECONDS")]
    pub cdc_timeout: Option<Seconds>,
}

impl Patience {
    pub fn limit(&self, cx: &Context) -> Duration {
        let given = self.cdc_timeout.map(Duration::from);
        (given.filter(|limit| !limit.is_zero()))
            .unwrap_or_else(|| tree::default_timeout(&cx.settings))
    }
}

/// One table that has trees, or all of them.
#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct Tracked {
    /// The table, as table or schema.table [default: every table that has a tree]
    pub table: Option<String>,
    /// Every table that has a tree; a lone operand is then the cluster
    #[arg(long)]
    pub all: bool,
}

impl Tracked {
    fn subject(&mut self) -> Option<&mut Option<String>> {
        (!self.all).then_some(&mut self.table)
    }

    /// The tables, each with the reason why it cannot be worked on if a node lacks its tree. For a
    /// named table, that reason is the job's error.
    fn resolve(
        &self,
        cx: &Context,
        sessions: &mut [Session],
    ) -> Result<Vec<(TableName, Result<()>)>> {
        let tracked = tree::tracked(cx, sessions)?;
        let mut names = match (&self.table, self.all) {
            (Some(_), true) => return Err(Error::input("give a table or --all, not both")),
            (Some(typed), false) => vec![name::resolve(sessions, typed)?],
            (None, _) => tracked.concat(),
        };
        names.sort();
        names.dedup();
        let on_every_node = |name: &TableName| match tracked
            .iter()
            .position(|names| names.binary_search(name).is_err())
        {
            None => Ok(()),
            Some(node) => {
                Err(
                    Error::input(format!("{name} has no tree on {}", sessions[node].name())).help(
                        format!("run mtree build {name}, or compare it with table-diff"),
                    ),
                )
            }
        };
        match names.as_slice() {
            [] => Err(Error::input("no table has a tree").help("run mtree build first")),
            [only] => on_every_node(only).map(|()| vec![(only.clone(), Ok(()))]),
            _ => Ok(names
                .iter()
                .map(|name| (name.clone(), on_every_node(name)))
                .collect()),
        }
    }
}

/// The results of the tables that worked, and one error for those that did not.
type PerTable<T> = (Vec<(TableName, T)>, Option<Error>);

/// Does the work for each table. One table's failure stops no other, unless it is the only one or
/// no more work can be done.
fn each_table<T>(
    tables: Vec<(TableName, Result<()>)>,
    mut work: impl FnMut(&TableName) -> Result<T>,
) -> Result<PerTable<T>> {
    let (mut done, mut failures, alone) = (Vec::new(), Vec::new(), tables.len() == 1);
    for (name, possible) in tables {
        match possible.and_then(|()| work(&name)) {
            Ok(result) => done.push((name, result)),
            Err(error) if alone || matches!(error.kind, Kind::Cancelled | Kind::Connection) => {
                return Err(error);
            }
            Err(error) if error.message.contains(&name.to_string()) => failures.push(error),
            Err(error) => failures.push(error.context(&name)),
        }
    }
    Ok((done, tree::preflight::all_at_once(failures).err()))
}
