//! What a job found, in the forms that the interfaces show.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::verdict::Verdict;

#[derive(Clone, Debug)]
pub struct Outcome {
    /// If unknown, the interface shows the cause and the remedy after `text`.
    pub verdict: Verdict,
    /// The result for people, verdict first. It can hold rows, and control characters.
    pub text: String,
    /// The lines of `text` that scripts written for ACE look for on standard error.
    pub phrases: Vec<String>,
    /// The result for programs, with the keys of ACE's `task_context` among its own. It never
    /// holds rows or passwords, because task history keeps it.
    pub summary: Map<String, Value>,
    /// Each table that was compared, for metrics and alerts.
    pub tables: Vec<TableVerdict>,
    /// Every file that the job wrote.
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct TableVerdict {
    pub table: String,
    pub verdict: Verdict,
    pub differing_rows: u64,
    pub duration: Duration,
}

impl Outcome {
    pub fn new(verdict: Verdict, text: impl Into<String>) -> Self {
        Self {
            verdict,
            text: text.into(),
            phrases: Vec::new(),
            summary: Map::new(),
            tables: Vec::new(),
            files: Vec::new(),
        }
    }

    /// Adds the keys of a JSON object to the summary.
    pub fn with_summary(mut self, summary: Value) -> Self {
        if let Value::Object(entries) = summary {
            self.summary.extend(entries);
        }
        self
    }
}
