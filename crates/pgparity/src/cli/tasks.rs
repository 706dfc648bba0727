//! `pgparity tasks`.

use serde_json::json;

use super::args::Tasks;
use super::done;
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::outcome::Outcome;
use crate::report::terminal::grid;
use crate::service::history::{History, Query, Task};
use crate::text;

pub fn run(args: Tasks, settings: &Settings) -> Result<Outcome> {
    let history = History::open(settings)?;
    if let Some(id) = &args.id {
        let task = history.task(id)?.ok_or_else(|| {
            Error::input(format!("there is no task {id}")).help("`pgparity tasks` lists them")
        })?;
        let text = serde_saphyr::to_string(&task).map_err(|e| Error::input(e.to_string()))?;
        return Ok(done(text).with_summary(json!({"task": task})));
    }
    let tasks = history.tasks(&Query {
        job: args.job,
        limit: args.limit,
        ..Query::default()
    })?;
    let head = ["task", "queued", "by", "job", "verdict", "rows", "seconds"].map(String::from);
    let text = match tasks.is_empty() {
        true => "No tasks.".into(),
        false => grid(head.into(), tasks.iter().map(row).collect()),
    };
    Ok(done(text).with_summary(json!({"tasks": tasks})))
}

fn row(task: &Task) -> Vec<String> {
    let by = Some(task.origin.caller()).filter(|caller| !caller.is_empty());
    vec![
        task.task_id.clone(),
        text::local_time(task.queued_at),
        by.unwrap_or(task.origin.source()).into(),
        task.job.clone(),
        task.word().into(),
        text::count(task.differing_rows),
        task.time_taken
            .map(|time| format!("{time:.2}"))
            .unwrap_or_default(),
    ]
}
