//! `table-repair`: repair the rows of a diff file, or take a repair back.

use std::path::PathBuf;

use super::options::{exclusive, file, required};
use super::repair_options::RepairOptions;
use super::{Target, Task};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::outcome::Outcome;
use crate::repair::{self, DiffFile, Mode, UndoFile, Work};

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
