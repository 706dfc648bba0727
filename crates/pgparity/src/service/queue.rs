//! The tasks under way, which take turns in the order that they came.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::locked;
use crate::context::{Context, Progress};

#[derive(Default)]
pub struct Queue {
    entries: Mutex<Vec<Entry>>,
    changed: Condvar,
}

struct Entry {
    id: String,
    cancel: pq::Cancel,
    progress: Progress,
    /// False for a listener, which never ends, and for a task that is only being recorded.
    has_place: bool,
}

/// A task's entry in the queue, which it leaves when this is dropped.
pub struct Ticket {
    queue: Arc<Queue>,
    id: String,
}

impl Queue {
    /// Adds a task, unless `capacity` tasks already have a place.
    pub fn join(self: &Arc<Self>, id: &str, cx: &Context, capacity: usize) -> Option<Ticket> {
        let mut entries = locked(&self.entries);
        if entries.iter().filter(|entry| entry.has_place).count() >= capacity {
            return None;
        }
        entries.push(Entry {
            id: id.to_owned(),
            cancel: cx.cancel.clone(),
            progress: cx.progress.clone(),
            has_place: true,
        });
        let (queue, id) = (self.clone(), id.to_owned());
        Some(Ticket { queue, id })
    }

    /// Returns whether the task was there to cancel.
    pub fn cancel(&self, id: &str) -> bool {
        let entries = locked(&self.entries);
        let entry = entries.iter().find(|entry| entry.id == id);
        entry.inspect(|entry| entry.cancel.cancel());
        self.changed.notify_all();
        entry.is_some()
    }

    pub fn progress(&self, id: &str) -> Option<Progress> {
        let entries = locked(&self.entries);
        (entries.iter().find(|entry| entry.id == id)).map(|entry| entry.progress.clone())
    }

    /// How many tasks are running or waiting to.
    pub fn places(&self) -> usize {
        locked(&self.entries)
            .iter()
            .filter(|entry| entry.has_place)
            .count()
    }

    /// Waits until every task has left.
    pub fn drain(&self) {
        self.changed.notify_all();
        self.wait_until(<[Entry]>::is_empty);
    }

    fn wait_until(&self, done: impl Fn(&[Entry]) -> bool) {
        let waited = (self.changed).wait_while(locked(&self.entries), |entries| !done(entries));
        drop(waited.unwrap_or_else(PoisonError::into_inner));
    }
}

impl Ticket {
    /// Waits until fewer than `at_once` tasks are ahead, or the task is cancelled.
    pub fn wait_for_turn(&self, at_once: usize) {
        self.queue.wait_until(|entries| {
            let mut places = entries.iter().filter(|entry| entry.has_place).enumerate();
            let own = places.find(|(_, entry)| entry.id == self.id);
            own.is_none_or(|(ahead, entry)| ahead < at_once || entry.cancel.is_cancelled())
        });
    }

    /// Lets the next task start.
    pub fn give_up_place(&self) {
        let mut entries = locked(&self.queue.entries);
        (entries.iter_mut().filter(|entry| entry.id == self.id))
            .for_each(|own| own.has_place = false);
        self.queue.changed.notify_all();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        locked(&self.queue.entries).retain(|entry| entry.id != self.id);
        self.queue.changed.notify_all();
    }
}
