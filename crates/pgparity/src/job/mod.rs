//! What can be asked for. The command line, the scheduler and the REST API each build a [`Job`]
//! and show its [`Outcome`]; one struct per job defines its flags, its arguments and its body.

pub mod check;
pub mod database_diff;
pub mod database_repair;
pub mod mtree;
pub mod options;
pub mod repair_options;
pub mod spock_diff;
pub mod table_diff;
pub mod table_repair;
mod table_report;
pub mod table_rerun;
mod target;

pub use target::Target;

use crate::context::Context;
use crate::error::Result;
use crate::outcome::Outcome;

#[derive(Clone, Debug, clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "a run has one job")]
pub enum Job {
    /// Compare a table on two or more nodes, and report every row that differs
    TableDiff(table_diff::TableDiff),
    /// Check the rows of a diff file again
    TableRerun(table_rerun::TableRerun),
    /// Repair the rows of a diff file
    TableRepair(table_repair::TableRepair),
    /// Compare every table of a schema
    SchemaDiff(database_diff::SchemaDiff),
    /// Compare every table of a replication set or a publication
    RepsetDiff(database_diff::RepsetDiff),
    /// Compare a whole database: rows, definitions, sequences and large objects
    DatabaseDiff(database_diff::DatabaseDiff),
    /// Repair all that one schema-diff, repset-diff or database-diff found
    DatabaseRepair(database_repair::DatabaseRepair),
    /// Compare how the nodes are set up to replicate
    SpockDiff(spock_diff::SpockDiff),
    /// Show the nodes, their replication links, and what each feature still needs
    Check(check::Check),
    /// Keep trees of digests on the nodes, to compare large tables in milliseconds
    #[command(subcommand)]
    Mtree(mtree::Mtree),
}

/// What every job has.
pub trait Task {
    /// The job's nodes and, if it takes one, its table, schema or set. The command line needs
    /// both, because a lone operand is the subject and not the cluster.
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>);

    /// Refuses a request that is wrong whatever the nodes hold. It connects to nothing.
    fn validate(&self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Does the work of a job that passed [`validate`](Self::validate). An error means unknown.
    fn run(&self, cx: &Context) -> Result<Outcome>;
}

impl Job {
    pub fn task(&mut self) -> &mut dyn Task {
        match self {
            Self::TableDiff(job) => job,
            Self::TableRerun(job) => job,
            Self::TableRepair(job) => job,
            Self::SchemaDiff(job) => job,
            Self::RepsetDiff(job) => job,
            Self::DatabaseDiff(job) => job,
            Self::DatabaseRepair(job) => job,
            Self::SpockDiff(job) => job,
            Self::Check(job) => job,
            Self::Mtree(job) => job.task(),
        }
    }

    pub fn run(&mut self, cx: &Context) -> Result<Outcome> {
        let task = self.task();
        task.validate(cx)?;
        task.run(cx)
    }
}
