//! Running a one-off command as a task, with its record and its metrics file.

use std::path::Path;

use super::history::{History, Origin, Standing, Task};
use super::kind::Kind;
use super::{metrics, slots};
use crate::context::Context;
use crate::job::Job;
use crate::outcome::Outcome;
use crate::verdict::Verdict;

/// The history is opened meanwhile, and its faults cost only a warning.
pub fn run(kind: &Kind, job: &mut Job, cx: &Context, metrics_file: Option<&Path>) -> Outcome {
    if !cx.settings.history.record_commands && metrics_file.is_none() {
        return Outcome::of(|| job.run(cx));
    }
    let mut task = Task::new(kind, job, Origin::Command, cx);
    if let Some(stem) = metrics_file.and_then(Path::file_stem) {
        task.job = stem.to_string_lossy().into_owned();
    }
    task.start();
    let (history, mut outcome) = std::thread::scope(|scope| {
        let opening = scope.spawn(|| {
            let history = History::open(&cx.settings)?;
            history.save(&task, None)?;
            history.prune(&task, &cx.settings.history)?;
            Ok(history)
        });
        let outcome = Outcome::of(|| job.run(cx));
        (opening.join().expect("the history does not panic"), outcome)
    });
    task.finish(&outcome);
    let history = history.and_then(|history| history.save(&task, None).map(|()| history));
    let history = history.inspect_err(|error| log::warn!("{error}")).ok();
    if let Some(path) = metrics_file {
        let stored = history.and_then(|history| history.update_standing(&task, &outcome).ok());
        let standing = stored.unwrap_or_else(|| Standing::after(None, &task, &outcome));
        let targets = kind.uses_trees().then(|| job.task().operands().0.clone());
        let text = metrics::render(&[standing], &slots::read(targets.as_slice(), cx), None);
        // Whoever asks for the file relies on it to learn the verdict.
        if let Err(error) = metrics::write(path, &text) {
            outcome.verdict = Verdict::overall([outcome.verdict, Verdict::Unknown(error)]);
        }
    }
    outcome
}
