//! Running one of the service's jobs as a task, from its place in the queue to its record, metrics and alert.

use std::path::PathBuf;
use std::sync::Arc;

use super::history::{Origin, Query, Standing, Task};
use super::kind::Kind;
use super::queue::Ticket;
use super::{Service, Viewer, caller, complain, metrics};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::outcome::Outcome;
use crate::text;
use crate::verdict::Verdict;

/// A job and the task that it runs as.
pub struct Run {
    pub kind: &'static Kind,
    pub job: Job,
    pub task: Task,
    pub cx: Context,
    /// The directory that only this task writes to.
    directory: Option<PathBuf>,
}

impl Service {
    /// What a job runs within, under the settings of this moment.
    pub(super) fn context(&self) -> Context {
        self.current().context(self.stop.child())
    }

    pub(super) fn prepare(&self, kind: &'static Kind, mut job: Job, origin: Origin) -> Run {
        let mut cx = self.context();
        if let Origin::Api(caller) = &origin {
            cx.role = Some(caller.clone());
        }
        let task = Task::new(kind, &mut job, origin, &cx);
        // A command that repeats itself writes where it would if it ran once.
        let directory =
            (self.start.repeat.is_none()).then(|| cx.out_dir.join("tasks").join(&task.task_id));
        cx.out_dir = directory.clone().unwrap_or(cx.out_dir);
        Run {
            kind,
            job,
            task,
            cx,
            directory,
        }
    }

    pub(super) fn save(&self, run: &Run) -> Result<()> {
        self.history.save(&run.task, run.directory.as_deref())
    }

    /// Runs a task in its turn, on a thread of its own. `ended` is dropped when it has.
    pub(super) fn launch(self: &Arc<Self>, run: Run, ticket: Ticket, ended: impl Send + 'static) {
        let service = self.clone();
        std::thread::spawn(move || {
            service.execute(run, &ticket);
            drop((ticket, ended));
        });
    }

    fn execute(&self, mut run: Run, ticket: &Ticket) {
        if run.kind.listens() {
            ticket.give_up_place();
        }
        ticket.wait_for_turn(run.cx.settings.server.max_concurrent_jobs.get());
        let outcome = Outcome::of(|| {
            run.cx.check_cancel()?;
            run.task.start();
            complain(self.save(&run));
            complain(self.inherit_bookmarks(&run));
            caller::vet(run.job.task().operands().0, run.kind, &run.cx)?;
            run.job.run(&run.cx)
        });
        ticket.give_up_place();
        run.task.finish(&outcome);
        // Stopping the service, or a task, is no news about the data.
        let cut_short =
            run.cx.cancel.is_cancelled() && matches!(outcome.verdict, Verdict::Unknown(_));
        if run.kind.compares() && !cut_short {
            complain(self.publish(&run, &outcome));
        }
        complain(self.save(&run));
        // It fails, as it should, where the task wrote a file.
        run.directory
            .iter()
            .for_each(|own| _ = std::fs::remove_dir(own));
        complain(self.history.prune(&run.task, &run.cx.settings.history));
        log_outcome(&run.task, &outcome);
    }

    /// Gives a task the files from which `resume` goes on, which the same job's last run left in
    /// a directory of its own.
    fn inherit_bookmarks(&self, run: &Run) -> Result<()> {
        let Some(own) = &run.directory else {
            return Ok(());
        };
        let earlier = self.history.tasks(&Query {
            origins: Some(vec![run.task.origin.clone()]),
            job: Some(run.task.job.clone()),
            before: Some(run.task.task_id.clone()),
            limit: 1,
            ..Query::default()
        })?;
        let ended = earlier.iter().filter(|task| task.verdict.is_some());
        let left = ended.flat_map(|task| own.with_file_name(&task.task_id).read_dir());
        for file in left.flatten().flatten() {
            if file.file_name().to_string_lossy().ends_with("_resume.json") {
                std::fs::create_dir_all(own)
                    .and_then(|()| std::fs::rename(file.path(), own.join(file.file_name())))
                    .map_err(|e| Error::io("write to", own, e))?;
            }
        }
        Ok(())
    }

    fn publish(&self, run: &Run, outcome: &Outcome) -> Result<()> {
        let stored = self.history.update_standing(&run.task, outcome);
        if run.task.origin == Origin::Schedule || run.cx.settings.webhook.api_tasks {
            // A full disk must not silence the alert.
            let unstored = |_| Standing::after(None, &run.task, outcome);
            self.webhook
                .consider(stored.clone().unwrap_or_else(unstored));
        }
        stored?;
        match &self.start.metrics_file {
            Some(path) => metrics::write(path, &self.metrics(&Viewer::Monitor)?),
            None => Ok(()),
        }
    }
}

/// Logs the result without its text, which can hold rows.
fn log_outcome(task: &Task, outcome: &Outcome) {
    let (job, id) = (&task.job, &task.task_id);
    for phrase in &outcome.phrases {
        log::info!("{job}: {phrase}");
    }
    let time = std::time::Duration::try_from_secs_f64(task.time_taken.unwrap_or_default());
    let time = text::seconds(time.unwrap_or_default());
    match &outcome.verdict {
        Verdict::Unknown(error) => log::error!("{job}: unknown after {time}, task {id}: {error}"),
        Verdict::Different => log::warn!("{job}: different after {time}, task {id}"),
        verdict => log::info!("{job}: {} after {time}, task {id}", verdict.word()),
    }
}
