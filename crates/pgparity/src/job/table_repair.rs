//! `table-repair`: repair the rows of a diff file, or take a repair back.

use std::path::PathBuf;

use serde_json::json;

use super::options::{Seconds, given, required};
use super::{Target, Task};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::outcome::Outcome;
use crate::repair::{self, Allowed, Choice, DiffFile, Mode, Options, Plan, Style, UndoFile, Work};

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct TableRepair {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    /// The table, as table or schema.table
    pub table: Option<String>,
    /// The diff file whose rows to repair, from pgparity or ACE
    #[arg(short = 'f', long, value_name = "FILE")]
    #[schema(value_type = Option<String>)]
    pub diff_file: Option<PathBuf>,
    /// Restore the rows that an earlier repair changed, from its undo file
    #[arg(long, value_name = "FILE")]
    #[schema(value_type = Option<String>)]
    pub undo: Option<PathBuf>,
    #[command(flatten)]
    #[serde(flatten)]
    pub options: RepairOptions,
    /// Write the repair to this file as a script for psql, and change nothing
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub emit_sql: Option<PathBuf>,
}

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

/// A file option, unless it is blank, as ACE's API clients send one that is not set.
pub fn file(option: &Option<PathBuf>) -> Option<&PathBuf> {
    option.as_ref().filter(|path| !path.as_os_str().is_empty())
}

/// Refuses two flags of which both are set.
fn exclusive(flags: &[(bool, &str)]) -> Result<()> {
    let mut set = flags.iter().filter(|(is_set, _)| *is_set);
    match (set.next(), set.next()) {
        (Some((_, a)), Some((_, b))) => {
            Err(Error::input(format!("{a} and {b} cannot be used together")))
        }
        _ => Ok(()),
    }
}

impl RepairOptions {
    /// The flags that say whose rows win.
    fn choices(&self) -> [(bool, &'static str); 5] {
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

impl Task for TableRepair {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, Some(&mut self.table))
    }

    fn validate(&self, _cx: &Context) -> Result<()> {
        required(&self.table, "a table")?;
        let options = &self.options;
        let (script, preserves) = (
            (self.emit_sql.is_some(), "--emit-sql"),
            (options.preserve_origin, "--preserve-origin"),
        );
        exclusive(&[script, preserves])?;
        self.emit_sql
            .as_deref()
            .map_or(Ok(()), repair::check_script_name)?;
        if file(&self.undo).is_some() {
            let others = [
                (file(&self.diff_file).is_some(), "--diff-file"),
                (options.insert_only, "--insert-only"),
                (options.upsert_only, "--upsert-only"),
                preserves,
            ];
            let mut others = others.into_iter().chain(options.choices());
            return others.try_for_each(|other| exclusive(&[(true, "--undo"), other]));
        }
        if file(&self.diff_file).is_none() {
            return Err(Error::input("--diff-file is required")
                .help("give the file that table-diff wrote, or --undo FILE"));
        }
        options.validate()
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let table = required(&self.table, "a table")?;
        let mut options = self
            .options
            .resolve(cx, &self.target, table, file(&self.diff_file));
        if let Some(path) = &self.emit_sql {
            options.mode = Mode::Script(path.clone());
        }
        if let Some(path) = file(&self.undo) {
            let undo = UndoFile::open(path)?;
            let (mut sessions, own) = self.target.connect_for_file(cx, &undo.subject.nodes)?;
            undo.subject.check_table(&mut sessions[..own], table)?;
            options.undoes = true;
            return Work::from_undo(cx, (&mut sessions, own), &undo)?.run(&options);
        }
        let diff = DiffFile::open(file(&self.diff_file).expect("the job was validated"))?;
        let plan = self.options.plan()?;
        let choice = self.options.choice(plan.as_ref(), &diff)?;
        let (mut sessions, own) = self.target.connect_for_file(cx, &diff.subject.nodes)?;
        diff.subject.check_table(&mut sessions[..own], table)?;
        Work::from_diff(cx, (&mut sessions, own), &diff, choice, options.allowed)?.run(&options)
    }
}
