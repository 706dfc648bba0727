//! What is said of one table's comparison, by a diff and by a rerun alike.

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use crate::compare::Comparison;
use crate::error::Result;
use crate::outcome::{Outcome, TableVerdict};
use crate::report::terminal;

pub struct TableReport<'a> {
    comparison: &'a Comparison,
    summary: Map<String, Value>,
    diff_file: Option<PathBuf>,
    pub page: Option<PathBuf>,
    pub headline: String,
    pub details: Vec<String>,
    /// The last lines, which scripts written for ACE look for.
    pub closing: Vec<String>,
}

impl<'a> TableReport<'a> {
    pub fn new(
        comparison: &'a Comparison,
        summary: Map<String, Value>,
        diff_file: Option<PathBuf>,
    ) -> Result<Self> {
        let written = |path: &PathBuf| format!("Diff report written to {}", path.display());
        let mut closing = terminal::pair_lines(comparison);
        closing.extend(diff_file.iter().map(written));
        Ok(Self {
            comparison,
            summary,
            diff_file,
            page: None,
            headline: terminal::headline(comparison),
            details: terminal::details(comparison)?,
            closing,
        })
    }

    pub fn outcome(mut self) -> Outcome {
        let written = |path: &PathBuf| format!("Wrote report to {}", path.display());
        self.closing.extend(self.page.iter().map(written));
        let mut paragraphs = [vec![self.headline.clone()], self.details].concat();
        paragraphs.extend((!self.closing.is_empty()).then(|| self.closing.join("\n")));
        let table = TableVerdict {
            table: self.comparison.table.name.to_string(),
            verdict: self.comparison.verdict.clone(),
            differing_rows: self.comparison.differences.rows(),
            duration: self.comparison.elapsed,
        };
        let summary = json!({
            "table": table.table,
            "differing_rows": table.differing_rows,
            "diff_pairs": self.comparison.differences.pairs().count(),
            "diff_file": self.diff_file,
            "diff_summary": self.summary,
        });
        let said = Outcome::new(table.verdict.clone(), paragraphs.join("\n\n"));
        Outcome {
            phrases: [vec![self.headline], self.closing].concat(),
            files: self.diff_file.into_iter().chain(self.page).collect(),
            tables: vec![table],
            ..said.with_summary(summary)
        }
    }
}
