//! The service's main loop: it starts jobs as they fall due, and answers signals.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use super::history::Origin;
use super::schedule::{Due, Scheduled, When};
use super::{Service, complain};

pub enum Event {
    Reload,
    Stop,
    Ended(String),
}

/// Where each job stands, by name. It outlives a reload, so that a job cannot overlap itself and
/// a reload does not run the nightly check at noon.
#[derive(Default)]
struct Timetable(HashMap<String, State>);

enum State {
    Waiting(Due),
    Running {
        task_id: String,
        started: Instant,
        after: Due,
    },
}

/// Tells the loop that a job has ended, however it did.
struct Ended(Sender<Event>, String);

impl Drop for Ended {
    fn drop(&mut self) {
        _ = self.0.send(Event::Ended(std::mem::take(&mut self.1)));
    }
}

/// Returns when the service is to stop.
pub fn run(service: &Arc<Service>, sender: &Sender<Event>, events: &Receiver<Event>) {
    let mut timetable = Timetable::default();
    while !service.stop.is_cancelled() {
        let current = service.current();
        // The clock can be set, so cron's wait is worked out again at least this often.
        let mut wait = Duration::from_secs(1);
        for job in &current.schedule {
            let state = timetable
                .0
                .entry(job.name.clone())
                .or_insert(State::Waiting(Due::now()));
            if let State::Waiting(due) = *state {
                match due.remaining() {
                    Duration::ZERO => *state = start(service, job, due, sender),
                    remaining => wait = wait.min(remaining),
                }
            }
        }
        match events.recv_timeout(wait) {
            Ok(Event::Stop) => break,
            Ok(Event::Ended(name)) => timetable.ended(name, &current.schedule),
            Ok(Event::Reload) => match service.reload() {
                Ok(()) => {
                    timetable.follow(service, &current.schedule);
                    log::info!("reloaded the configuration");
                }
                Err(error) => log::error!("keeping the old configuration: {error}"),
            },
            Err(_) => {}
        }
    }
}

fn start(service: &Arc<Service>, job: &Scheduled, due: Due, sender: &Sender<Event>) -> State {
    let mut run = service.prepare(job.kind, job.job.clone(), Origin::Schedule);
    run.task.job = job.name.clone();
    let task_id = run.task.task_id.clone();
    // A check that cannot be recorded is still worth running.
    complain(service.save(&run));
    let ticket = (service.queue.join(&task_id, &run.cx, usize::MAX)).expect("there is no limit");
    service.launch(run, ticket, Ended(sender.clone(), job.name.clone()));
    State::Running {
        task_id,
        started: Instant::now(),
        after: due,
    }
}

impl Timetable {
    fn ended(&mut self, name: String, schedule: &[Scheduled]) {
        let state = self.0.remove(&name);
        if let (Some(State::Running { started, after, .. }), Some(job)) =
            (state, find(schedule, &name))
        {
            let pause = match after {
                Due::After(_, pause) => pause,
                Due::At(_) => Duration::ZERO,
            };
            self.0
                .insert(name, State::Waiting(job.when.next(started, pause)));
        }
    }

    /// Takes up the service's new schedule. A job whose timing changed runs at once, like a new one.
    fn follow(&mut self, service: &Service, old: &[Scheduled]) {
        let new = service.current();
        self.0.retain(|name, state| {
            let when = |schedule| find(schedule, name).map(|job| &job.when);
            let listens = when(old) == Some(&When::Always);
            match state {
                State::Waiting(_) => !listens && when(old) == when(&new.schedule),
                State::Running { task_id, after, .. } => {
                    // A listener would never finish, and so never see the new settings.
                    if listens {
                        service.queue.cancel(task_id);
                        *after = Due::now();
                    }
                    true
                }
            }
        });
    }
}

fn find<'a>(schedule: &'a [Scheduled], name: &str) -> Option<&'a Scheduled> {
    schedule.iter().find(|job| job.name == name)
}
