//! What is kept of one run of a job. It is also the API's answer, so it has ACE's fields.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::context::Context;
use crate::job::Job;
use crate::outcome::Outcome;
use crate::service::kind::Kind;
use crate::verdict::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    Queued,
    Running,
    /// The job has an answer, which can be that nodes differ.
    Completed,
    /// The verdict is unknown.
    Failed,
}

/// Who asked for a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "source", content = "caller", rename_all = "snake_case")]
pub enum Origin {
    Command,
    Schedule,
    /// The name in the caller's certificate.
    Api(String),
}

impl Origin {
    pub fn source(&self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Schedule => "schedule",
            Self::Api(_) => "api",
        }
    }

    pub fn caller(&self) -> &str {
        match self {
            Self::Api(name) => name,
            _ => "",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Task {
    pub task_id: String,
    /// As ACE names it, such as `TABLE_DIFF`.
    pub task_type: String,
    pub status: Status,
    /// `identical`, `different`, `unknown` or `done`, once the task has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<String>,
    /// The scheduled job's name, or else the command with its operands.
    pub job: String,
    #[serde(flatten)]
    #[schema(ignore)]
    #[schema(value_type = Object)]
    pub origin: Origin,
    pub cluster: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repset: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub queued_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    /// Seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_taken: Option<f64>,
    pub differing_tables: u64,
    pub differing_rows: u64,
    /// What `--json` prints for the command, with `error` and `help` if it failed.
    #[schema(value_type = Object)]
    pub task_context: Map<String, Value>,
    /// The files that the task wrote.
    #[schema(value_type = Vec<String>)]
    pub files: Vec<PathBuf>,
}

impl Task {
    /// A task that has not started.
    pub fn new(kind: &Kind, job: &mut Job, origin: Origin, cx: &Context) -> Self {
        let (target, subject) = job.task().operands();
        let cluster = target.cluster_name(cx).unwrap_or_default().to_owned();
        let subject = subject.and_then(|subject| subject.clone());
        let (schema, table, repset) = match (kind.command, subject) {
            ("schema-diff", schema) => (schema, None, None),
            ("repset-diff", repset) => (None, None, repset),
            (_, Some(name)) => match name.split_once('.').filter(|_| !name.contains('"')) {
                Some((schema, table)) => (Some(schema.into()), Some(table.into()), None),
                None => (None, Some(name), None),
            },
            (_, None) => (None, None, None),
        };
        Self {
            task_id: uuid::Uuid::new_v4().to_string(),
            task_type: kind.task_type(),
            status: Status::Queued,
            verdict: None,
            job: kind.job_name(job, cx),
            origin,
            cluster,
            schema,
            table,
            repset,
            queued_at: Timestamp::now(),
            started_at: None,
            finished_at: None,
            time_taken: None,
            differing_tables: 0,
            differing_rows: 0,
            task_context: Map::new(),
            files: Vec::new(),
        }
    }

    pub fn start(&mut self) {
        self.status = Status::Running;
        self.started_at = Some(Timestamp::now());
    }

    pub fn finish(&mut self, outcome: &Outcome) {
        let now = Timestamp::now();
        self.status = match outcome.verdict {
            Verdict::Unknown(_) => Status::Failed,
            _ => Status::Completed,
        };
        self.verdict = Some(outcome.verdict.word().into());
        self.finished_at = Some(now);
        self.time_taken = (self.started_at).map(|start| now.duration_since(start).as_secs_f64());
        let differing = (outcome.tables.iter()).filter(|t| matches!(t.verdict, Verdict::Different));
        self.differing_tables = differing.count() as u64;
        self.differing_rows = outcome.tables.iter().map(|t| t.differing_rows).sum();
        self.task_context = outcome.for_programs();
        // The history is read from other directories, and JSON holds only Unicode.
        let files = (outcome.files.iter()).filter_map(|path| std::path::absolute(path).ok());
        self.files = files.filter(|path| path.to_str().is_some()).collect();
    }

    pub fn error(&self) -> Option<&str> {
        self.task_context.get("error")?.as_str()
    }

    /// The verdict, or the status until there is one.
    pub fn word(&self) -> &str {
        match (&self.verdict, self.status) {
            (Some(verdict), _) => verdict,
            (None, Status::Queued) => "queued",
            (None, _) => "running",
        }
    }
}
