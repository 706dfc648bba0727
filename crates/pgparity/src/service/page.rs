//! The status page.

use askama::Template;
use jiff::Timestamp;

use super::history::{Origin, Query, Standing, Task};
use super::{Service, Viewer, api};
use crate::error::{Error, Kind, Result};
use crate::text::{self, local_time};

/// Runs in each plot.
const RUNS: u32 = 40;

/// The most jobs of API callers that the page shows.
const API_JOBS: usize = 50;

/// The height of a plot's tallest bar, and of one for a run that found nothing.
const TALLEST: f64 = 32.0;
const SHORTEST: f64 = 8.0;

#[derive(Template)]
#[template(path = "status.html")]
struct Page {
    now: String,
    headline: String,
    jobs: Vec<JobView>,
}

struct JobView {
    name: String,
    when: String,
    verdict: String,
    busy: bool,
    finding: String,
    last_run: String,
    last_proof: String,
    bars: Vec<Bar>,
    /// The name and address of each file of the newest run that wrote any.
    reports: Vec<(String, String)>,
    reported: String,
}

struct Bar {
    x: usize,
    height: u32,
    verdict: String,
    title: String,
}

pub fn render(service: &Service, viewer: &Viewer) -> Result<String> {
    let (current, mut standings) = (service.current(), service.standings(viewer)?);
    standings.sort_by_key(|standing| std::cmp::Reverse(standing.finished_at));
    let scheduled = (current.schedule.iter())
        .filter(|_| viewer.sees(&Origin::Schedule))
        .map(|job| (Origin::Schedule, &job.name, job.when.to_string()));
    let called = (standings
        .iter()
        .filter(|standing| standing.origin != Origin::Schedule))
    .map(|s| {
        (
            s.origin.clone(),
            &s.job,
            format!("called by {}", s.origin.caller()),
        )
    });
    let mut jobs = Vec::new();
    for (origin, name, when) in scheduled.chain(called.take(API_JOBS)) {
        let standing = standings
            .iter()
            .find(|s| s.origin == origin && s.job == *name);
        let tasks = service.history.tasks(&Query {
            origins: Some(vec![origin]),
            job: Some(name.clone()),
            limit: RUNS,
            ..Query::default()
        })?;
        jobs.push(view(name, when, standing, &tasks, viewer));
    }
    let troubled = |job: &JobView| matches!(job.verdict.as_str(), "different" | "unknown");
    jobs.sort_by_key(|job| !troubled(job));
    let count = |word| jobs.iter().filter(|job| job.verdict == word).count();
    let counts = ["different", "unknown", "identical"].map(|word| (count(word), word));
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let headline = Vec::from_iter(counts.map(|(count, word)| format!("{count} {word}"))).join(", ");
    let page = Page {
        now: local_time(Timestamp::now()),
        headline,
        jobs,
    };
    page.render()
        .map_err(|e| Error::new(Kind::Io, e.to_string()))
}

/// `tasks` are the job's, newest first.
fn view(
    name: &str,
    when: String,
    standing: Option<&Standing>,
    tasks: &[Task],
    viewer: &Viewer,
) -> JobView {
    let ended = Vec::from_iter(tasks.iter().filter(|task| task.verdict.is_some()));
    // A job that compares nothing, such as a listener, has no standing.
    let last = match standing {
        Some(standing) => tasks.iter().find(|task| task.task_id == standing.task_id),
        None => tasks.first(),
    };
    let has_files = matches!(viewer, Viewer::Caller { .. });
    let reported = tasks
        .iter()
        .find(|task| has_files && !task.files.is_empty());
    let most = ended
        .iter()
        .map(|task| task.differing_rows)
        .max()
        .unwrap_or_default();
    let bar = |(age, task): (usize, &&Task)| {
        let share = (task.differing_rows as f64).ln_1p() / (most.max(1) as f64).ln_1p();
        Bar {
            x: (RUNS as usize - 1 - age) * 6,
            height: (SHORTEST + share * (TALLEST - SHORTEST)) as u32,
            verdict: task.word().into(),
            title: format!(
                "{}: {} {}",
                local_time(task.queued_at),
                task.word(),
                rows(task)
            ),
        }
    };
    let verdict =
        (standing.map(|standing| standing.overall.verdict.as_str())).or(last.map(Task::word));
    let cause = |task: &Task| task.error().filter(|_| has_files).map(str::to_owned);
    JobView {
        name: name.into(),
        when,
        verdict: verdict.unwrap_or("queued").into(),
        busy: standing.is_some() && ended.len() < tasks.len(),
        finding: last
            .map(|task| cause(task).unwrap_or_else(|| rows(task)))
            .unwrap_or_default(),
        last_run: last
            .map(|task| local_time(task.queued_at))
            .unwrap_or_default(),
        last_proof: standing.map_or(String::new(), |s| {
            s.overall.proved_at.map_or("never".into(), local_time)
        }),
        bars: ended.iter().enumerate().map(bar).collect(),
        reports: reported.map(api::links).unwrap_or_default(),
        reported: reported
            .map(|task| local_time(task.queued_at))
            .unwrap_or_default(),
    }
}

fn rows(task: &Task) -> String {
    match task.differing_rows {
        0 => String::new(),
        rows => format!(
            "{} in {}",
            text::plural(rows, "row"),
            text::plural(task.differing_tables, "table")
        ),
    }
}
