//! The task history. It holds verdicts and counts, and never rows or passwords.

mod retention;
mod standing;
mod store;
mod task;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::de::DeserializeOwned;
use serde_json::{json, to_string};

pub use standing::{Reading, Standing};
pub use store::private_directory;
use store::{Fallible, Presence};
pub use task::{Origin, Status, Task};

use super::locked;
use crate::config::Settings;
use crate::error::{Error, Kind, Result};
use crate::outcome::Outcome;
use crate::verdict::Verdict;

pub struct History {
    path: PathBuf,
    db: Mutex<Connection>,
    presence: Presence,
}

/// Which tasks to list, newest first.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// `None` is every origin.
    pub origins: Option<Vec<Origin>>,
    pub job: Option<String>,
    pub status: Option<Status>,
    /// Only tasks older than this one.
    pub before: Option<String>,
    pub limit: u32,
}

impl History {
    /// Opens the history, and marks as failed the tasks of processes that have died.
    pub fn open(settings: &Settings) -> Result<Self> {
        let path = settings.history_path()?;
        let (db, presence) = store::open(&path).map_err(|e| unusable(&path, e))?;
        let db = Mutex::new(db);
        let history = Self { path, db, presence };
        history.fail_orphans()?;
        Ok(history)
    }

    /// Adds a task, or replaces what was known of it. `directory` is removed with the task.
    pub fn save(&self, task: &Task, directory: Option<&Path>) -> Result<()> {
        let sql = "insert into tasks (id, source, caller, job, series, queued_at, process, directory, task)
                   values (?, ?, ?, ?, ?, ?, ?, ?, ?)
                   on conflict (id) do update set process = excluded.process, task = excluded.task";
        self.with(|db| {
            let row = params![
                task.task_id,
                task.origin.source(),
                task.origin.caller(),
                task.job,
                series(task),
                task.queued_at.as_second(),
                task.verdict.is_none().then_some(&self.presence.name),
                directory.and_then(Path::to_str),
                to_string(task)?,
            ];
            Ok(db.execute(sql, row).map(drop)?)
        })
    }

    pub fn task(&self, id: &str) -> Result<Option<Task>> {
        Ok(self
            .select("select task from tasks where id = ?", [id])?
            .pop())
    }

    pub fn tasks(&self, query: &Query) -> Result<Vec<Task>> {
        let sql = "select task from tasks
                   where (?1 is null or (source, caller) in (select value ->> 0, value ->> 1 from json_each(?1)))
                     and (?2 is null or job = ?2)
                     and (?3 is null or task -> 'status' = ?3)
                     and (?4 is null or number < (select number from tasks where id = ?4))
                   order by number desc limit ?5";
        let origins = query.origins.as_ref().map(|origins| {
            json!(Vec::from_iter(
                origins.iter().map(|o| [o.source(), o.caller()])
            ))
            .to_string()
        });
        let status = query.status.map(|status| json!(status).to_string());
        self.select(
            sql,
            params![origins, query.job, status, query.before, query.limit],
        )
    }

    /// Brings the standing of a finished task's job up to date.
    pub fn update_standing(&self, task: &Task, outcome: &Outcome) -> Result<Standing> {
        let (source, caller, job) = (task.origin.source(), task.origin.caller(), &task.job);
        let sql = "select standing from standings where (source, caller, job) = (?, ?, ?)";
        let before = self.select(sql, params![source, caller, job])?.pop();
        let standing = Standing::after(before, task, outcome);
        let sql = "insert into standings (source, caller, job, finished_at, standing) values (?, ?, ?, ?, ?)
                   on conflict do update set finished_at = excluded.finished_at, standing = excluded.standing";
        let at = standing.finished_at.as_second();
        self.with(|db| {
            Ok(db.execute(sql, params![source, caller, job, at, to_string(&standing)?])?)
        })?;
        Ok(standing)
    }

    pub fn standings(&self) -> Result<Vec<Standing>> {
        self.select(
            "select standing from standings order by source desc, caller, job",
            [],
        )
    }

    /// What the webhook last delivered about a job.
    pub fn announced<T: DeserializeOwned>(&self, of: &Standing) -> Result<Option<T>> {
        let sql = "select announced from standings
                   where (source, caller, job) = (?, ?, ?) and announced is not null";
        Ok(self
            .select(sql, params![of.origin.source(), of.origin.caller(), of.job])?
            .pop())
    }

    pub fn set_announced(&self, of: &Standing, news: &impl serde::Serialize) -> Result<()> {
        let sql = "update standings set announced = ? where (source, caller, job) = (?, ?, ?)";
        let (source, caller) = (of.origin.source(), of.origin.caller());
        self.with(|db| {
            Ok(db
                .execute(sql, params![to_string(news)?, source, caller, of.job])
                .map(drop)?)
        })
    }

    /// Fails unless the history can be read.
    pub fn probe(&self) -> Result<()> {
        self.with(|db| {
            Ok(db
                .query_row("select 1 from tasks limit 1", [], |_| Ok(()))
                .optional()?)
        })
        .map(drop)
    }

    /// Tidies up after a process that ends while its threads still hold the history.
    pub fn close(&self) {
        self.presence.withdraw();
    }

    fn fail_orphans(&self) -> Result<()> {
        let sql = "select distinct json_quote(process) from tasks where process is not null";
        let processes: Vec<String> = self.select(sql, [])?;
        let cause = Error::new(Kind::Io, "pgparity stopped before the task ended");
        let outcome = Outcome::new(Verdict::Unknown(cause.help("run the job again")), "");
        for process in processes.iter().filter(|name| self.presence.has_gone(name)) {
            for mut task in
                self.select::<Task>("select task from tasks where process = ?", [process])?
            {
                task.finish(&outcome);
                task.time_taken = None;
                self.save(&task, None)?;
            }
        }
        Ok(())
    }

    /// The rows of a statement whose one column is JSON.
    fn select<T: DeserializeOwned>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.with(|db| {
            let mut statement = db.prepare(sql)?;
            let rows = statement.query_map(params, |row| row.get::<_, String>(0))?;
            rows.map(|row| Ok(serde_json::from_str(&row?)?)).collect()
        })
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> Fallible<T>) -> Result<T> {
        work(&locked(&self.db)).map_err(|e| unusable(&self.path, e))
    }
}

/// The tasks that count towards one limit, so that a busy job does not push out a quiet one's.
fn series(task: &Task) -> String {
    match &task.origin {
        Origin::Command => "command".into(),
        Origin::Schedule => format!("schedule {}", task.job),
        Origin::Api(caller) => format!("api {caller}"),
    }
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::io("use the task history", path, cause)
        .help("move that file away, or set server.taskstore_path to another")
}
