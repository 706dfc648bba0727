//! `table-rerun`: compare only the rows of a diff file again.

use std::path::PathBuf;

use serde_json::json;

use super::options::{Seconds, file};
use super::table_report::TableReport;
use super::{Target, Task};
use crate::compare::Comparison;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::outcome::Outcome;
use crate::repair::{self, DiffFile};
use crate::report::{diff_file, summary};
use crate::text;
use crate::verdict::Verdict;

const RESOLVED: &str = "All previously reported differences have been resolved.";

/// What narrowed the first diff, and so holds for what remains of it.
const INHERITED: [&str; 8] = [
    "table_filter",
    "effective_filter",
    "until",
    "against_origin",
    "against_origin_resolved",
    "origin_only",
    "sample_percent",
    "diff_row_limit_reached",
];

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct TableRerun {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    /// The diff file whose rows to compare, from pgparity or ACE
    #[arg(short = 'f', long, value_name = "FILE")]
    #[schema(value_type = Option<String>)]
    pub diff_file: Option<PathBuf>,
    /// Wait at most this long for rows that are still being replicated [default: 60]
    #[arg(long, value_name = "SECONDS")]
    pub settle_timeout: Option<Seconds>,
}

impl TableRerun {
    fn path(&self) -> Result<&PathBuf> {
        file(&self.diff_file).ok_or_else(|| Error::input("--diff-file is required"))
    }
}

impl Task for TableRerun {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, None)
    }

    fn validate(&self, _cx: &Context) -> Result<()> {
        self.path().map(drop)
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let diff = DiffFile::open(self.path()?)?;
        let nodes = diff.subject.nodes.clone();
        let mut sessions = Target {
            nodes,
            ..self.target.clone()
        }
        .connect_to_compare(cx)?;
        let (table, rows) = diff.load_with_unsettled(cx, &mut sessions)?;
        let timeout = self.settle_timeout.map(Into::into);
        let comparison = repair::recheck(cx, &mut sessions, &diff, &table, &rows, timeout)?;
        outcome(cx, &diff, &comparison, rows.count() as u64)
    }
}

fn outcome(
    cx: &Context,
    diff: &DiffFile,
    comparison: &Comparison,
    checked: u64,
) -> Result<Outcome> {
    let mut summary = summary::of(comparison);
    for key in INHERITED.into_iter().filter(|key| diff.says(key)) {
        summary.insert(key.to_owned(), diff.summary[key].clone());
    }
    let has_rows = !comparison.differences.is_empty() || !comparison.unsettled.is_empty();
    let file = has_rows
        .then(|| diff_file::write(cx, comparison, &summary, "rerun-diffs"))
        .transpose()?;
    let mut report = TableReport::new(comparison, summary, file)?;
    if let Verdict::Done = comparison.verdict {
        let (name, time) = (&comparison.table.name, text::seconds(comparison.elapsed));
        let rows = text::plural(checked, "row");
        report.headline = format!("✔ RESOLVED  {name}  {rows} compared again  ({time})");
        report.closing.push(RESOLVED.to_owned());
    }
    if diff.is_partial() {
        report.details.push(repair::MORE_REMAINS.to_owned());
    }
    Ok(report
        .outcome()
        .with_summary(json!({"rows_rechecked": checked})))
}
