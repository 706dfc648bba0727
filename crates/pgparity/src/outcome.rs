//! What a job found, in the forms that the interfaces show.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::error::{Error, Kind, Result};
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

    /// The outcome of work in which an error, or a panic, is an unknown verdict.
    pub fn of(work: impl FnOnce() -> Result<Self>) -> Self {
        let bug = |_| Err(Error::new(Kind::Io, "pgparity stopped on a bug of its own"));
        (catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(bug))
            .unwrap_or_else(|error| Self::new(Verdict::Unknown(error), ""))
    }

    /// What `--json` prints, and what a task keeps.
    pub fn for_programs(&self) -> Map<String, Value> {
        let mut whole = Map::from_iter([("verdict".into(), json!(self.verdict))]);
        whole.extend(self.summary.clone());
        let files = self.files.iter().map(|path| path.to_string_lossy());
        whole.insert("files".into(), files.collect());
        if let Verdict::Unknown(error) = &self.verdict {
            whole.insert("error".into(), json!(error.message));
            whole.insert("help".into(), json!(error.help));
        }
        whole
    }

    /// Adds the keys of a JSON object to the summary.
    pub fn with_summary(mut self, summary: Value) -> Self {
        if let Value::Object(entries) = summary {
            self.summary.extend(entries);
        }
        self
    }
}
