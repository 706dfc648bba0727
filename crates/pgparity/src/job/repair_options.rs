//! The options that repairs of one table and of many share.

use std::path::PathBuf;

use serde_json::json;

use super::Target;
use super::options::{Seconds, exclusive, file, given};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::repair::{Allowed, Choice, DiffFile, Mode, Options, Plan, Style};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    clap::ValueEnum,
    serde::Serialize,
    serde::Deserialize,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Winner {
    /// The row that was committed last
    Latest,
    /// The row that more than half of the nodes hold
    Majority,
}

/// The options of a repair, of one table or of many.
#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct RepairOptions {
    /// Make every other node hold what this node holds
    #[arg(short = 'r', long, value_name = "NODE")]
    pub source_of_truth: Option<String>,
    /// Choose each row's winner by this policy
    #[arg(long, value_name = "POLICY")]
    pub winner: Option<Winner>,
    /// Choose each row's action by this plan, in YAML or JSON
    #[arg(short = 'p', long, value_name = "FILE")]
    #[schema(value_type = Option<String>)]
    pub repair_plan: Option<PathBuf>,
    /// Give each node the rows that it lacks, and change no other
    #[arg(short = 'Z', long)]
    pub bidirectional: bool,
    /// Fill each NULL with the value that another node has there
    #[arg(short = 'X', long)]
    pub fix_nulls: bool,
    /// Insert missing rows; neither update nor delete
    #[arg(short, long)]
    pub insert_only: bool,
    /// Insert and update; do not delete
    #[arg(short = 'P', long)]
    pub upsert_only: bool,
    /// Run every check and say what would be done; change nothing
    #[arg(short = 'y', long)]
    pub dry_run: bool,
    /// Write a report of every changed row, under reports/
    #[arg(short, long)]
    pub generate_report: bool,
    /// Let the table's triggers run
    #[arg(short = 't', long)]
    pub fire_triggers: bool,
    /// Keep each row's origin and commit time, at the price of a transaction for each
    #[arg(long)]
    pub preserve_origin: bool,
    /// A node is lost for good; without a source, take the survivor that got furthest with its changes
    #[arg(long)]
    pub recovery_mode: bool,
    /// Wait at most this long for replication to catch up [default: 60]
    #[arg(long, value_name = "SECONDS")]
    pub settle_timeout: Option<Seconds>,
}

impl RepairOptions {
    /// The flags that say whose rows win.
    pub fn choices(&self) -> [(bool, &'static str); 5] {
        [
            (file(&self.repair_plan).is_some(), "--repair-plan"),
            (self.bidirectional, "--bidirectional"),
            (self.fix_nulls, "--fix-nulls"),
            (self.winner.is_some(), "--winner"),
            (given(&self.source_of_truth).is_some(), "--source-of-truth"),
        ]
    }

    pub fn validate(&self) -> Result<()> {
        let [plan, both, nulls, winner, source] = self.choices();
        let (inserts, upserts) = (
            (self.insert_only, "--insert-only"),
            (self.upsert_only, "--upsert-only"),
        );
        // As in ACE, a source may stand beside a plan, --bidirectional or --fix-nulls, and is not used.
        exclusive(&[plan, both, nulls, winner])?;
        exclusive(&[winner, source])?;
        exclusive(&[inserts, upserts, nulls])?;
        exclusive(&[both, upserts])?;
        if !self.recovery_mode && self.choices().iter().all(|(is_set, _)| !is_set) {
            return Err(Error::input("nothing says whose rows win")
                .help("give --source-of-truth NODE, --winner latest, --winner majority, --repair-plan FILE, --bidirectional or --fix-nulls"));
        }
        Ok(())
    }

    pub fn plan(&self) -> Result<Option<Plan>> {
        file(&self.repair_plan)
            .map(|path| Plan::read(path))
            .transpose()
    }

    /// Whose rows win in a diff.
    pub fn choice<'a>(&'a self, plan: Option<&'a Plan>, diff: &DiffFile) -> Result<Choice<'a>> {
        if diff.says("against_origin") && !self.recovery_mode {
            return Err(Error::input(
                "the diff was made with --against-origin, and so covers one node's changes only",
            )
            .help("add --recovery-mode"));
        }
        let source = given(&self.source_of_truth);
        let choice = match (plan, self.winner) {
            (Some(plan), _) => Choice::Plan(plan),
            (_, Some(Winner::Latest)) => Choice::Latest,
            (_, Some(Winner::Majority)) => Choice::Majority,
            _ if self.bidirectional => Choice::Bidirectional,
            _ if self.fix_nulls => Choice::FixNulls,
            _ => return Ok(source.map_or(Choice::Furthest, Choice::Truth)),
        };
        if source.is_some() {
            log::warn!(
                "--source-of-truth is not used with --repair-plan, --bidirectional or --fix-nulls"
            );
        }
        Ok(choice)
    }

    /// The table and its diff file are for the report.
    pub fn resolve(
        &self,
        cx: &Context,
        target: &Target,
        table: &str,
        diff_file: Option<&PathBuf>,
    ) -> Options {
        let arguments = json!({
            "cluster_name": target.cluster_name(cx).unwrap_or_default(),
            "diff_file_path": diff_file.map(|path| path.to_string_lossy()).unwrap_or_default(),
            "repair_plan_path": file(&self.repair_plan).map(|path| path.to_string_lossy()).unwrap_or_default(),
            "source_of_truth": given(&self.source_of_truth).unwrap_or_default(),
            "table_name": table,
            "dbname": given(&target.dbname).unwrap_or_default(),
            "dry_run": self.dry_run,
            "quiet": !log::log_enabled!(log::Level::Info),
            "insert_only": self.insert_only,
            "upsert_only": self.upsert_only,
            "fire_triggers": self.fire_triggers,
            "generate_report": self.generate_report,
            "bidirectional": self.bidirectional,
            "recovery_mode": self.recovery_mode,
            "fix_nulls": self.fix_nulls,
            "preserve_origin": self.preserve_origin,
            "winner": self.winner,
        });
        Options {
            mode: if self.dry_run {
                Mode::DryRun
            } else {
                Mode::Write
            },
            allowed: match (self.insert_only || self.bidirectional, self.upsert_only) {
                (true, _) => Allowed::Inserts,
                (_, true) => Allowed::Upserts,
                _ => Allowed::All,
            },
            fire_triggers: self.fire_triggers,
            preserve_origin: self.preserve_origin,
            recovering: self.recovery_mode,
            undoes: false,
            settle_timeout: self.settle_timeout.map(Into::into),
            report: self.generate_report.then_some(arguments),
            style: match self {
                Self {
                    bidirectional: true,
                    ..
                } => Style::Bidirectional,
                Self {
                    fix_nulls: true, ..
                } => Style::FixNulls,
                Self {
                    insert_only: true, ..
                } => Style::InsertOnly,
                _ => Style::Plain,
            },
        }
    }
}
