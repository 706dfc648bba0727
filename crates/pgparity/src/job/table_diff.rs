//! `table-diff`: compare one table by scanning it.

use serde_json::json;

use super::options::{DiffOptions, required};
use super::{Outcome, TableVerdict, Target, Task};
use crate::catalog;
use crate::compare::{self, Comparison, Request};
use crate::context::Context;
use crate::error::Result;
use crate::report::{diff_file, summary, terminal};
use crate::scan::Filter;
use crate::verdict::Verdict;

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct TableDiff {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    /// The table, as table or schema.table
    pub table: Option<String>,
    /// Compare only the rows that meet this SQL condition
    #[arg(short = 'F', long, value_name = "SQL", allow_hyphen_values = true)]
    pub table_filter: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub options: DiffOptions,
}

impl Task for TableDiff {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, Some(&mut self.table))
    }

    fn validate(&self, _cx: &Context) -> Result<()> {
        required(&self.table, "a table").map(drop)
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let request = Request {
            filter: self.table_filter.as_deref().and_then(Filter::new),
            ..self
                .options
                .request(cx, cx.settings.table_diff.max_diff_rows)
        };
        let mut sessions = self.target.connect_to_compare(cx)?;
        let name = catalog::resolve(&mut sessions, required(&self.table, "a table")?)?;
        let comparison = compare::table(cx, &mut sessions, &name, &request)?;
        drop(sessions);
        outcome(cx, &comparison, &self.options)
    }
}

/// Writes a comparison's files, and puts its result into words.
pub fn outcome(cx: &Context, comparison: &Comparison, _options: &DiffOptions) -> Result<Outcome> {
    let summary = summary::of(comparison);
    let file = match comparison.verdict {
        Verdict::Different => Some(diff_file::write(cx, comparison, &summary, "diffs")?),
        _ => None,
    };
    let headline = terminal::headline(comparison);
    let mut closing = terminal::pair_lines(comparison);
    closing.extend(
        file.iter()
            .map(|path| format!("Diff report written to {}", path.display())),
    );
    let mut paragraphs = [vec![headline.clone()], terminal::details(comparison)?].concat();
    paragraphs.extend((!closing.is_empty()).then(|| closing.join("\n")));

    let pairs = comparison.differences.pairs().count();
    let mut outcome = Outcome::new(comparison.verdict.clone(), paragraphs.join("\n\n"))
        .with_summary(json!({
            "table": comparison.table.name.to_string(),
            "differing_rows": comparison.differences.rows(),
            "diff_pairs": pairs,
            "diff_file": file,
            "diff_summary": summary,
        }));
    outcome.phrases = [vec![headline], closing].concat();
    outcome.files.extend(file);
    outcome.tables.push(TableVerdict {
        table: comparison.table.name.to_string(),
        verdict: comparison.verdict.clone(),
        differing_rows: comparison.differences.rows(),
        duration: comparison.elapsed,
    });
    Ok(outcome)
}
