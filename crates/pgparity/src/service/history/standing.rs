//! The latest word on a comparison that is run again and again, for metrics and alerts.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Origin, Task};
use crate::outcome::Outcome;
use crate::verdict::Verdict;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standing {
    pub origin: Origin,
    pub job: String,
    pub task_id: String,
    pub finished_at: Timestamp,
    pub overall: Reading,
    pub tables: BTreeMap<String, Reading>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    pub verdict: String,
    pub differing_rows: u64,
    pub seconds: f64,
    /// The start of the last run that proved the nodes identical, which is what a proof covers.
    pub proved_at: Option<Timestamp>,
}

impl Standing {
    /// The standing once a task has finished with this outcome.
    pub fn after(before: Option<Self>, task: &Task, outcome: &Outcome) -> Self {
        let reading = |verdict: &Verdict, differing_rows, seconds, old: Option<&Reading>| Reading {
            verdict: verdict.word().into(),
            differing_rows,
            seconds,
            proved_at: match verdict {
                Verdict::Identical(_) => task.started_at,
                _ => old.and_then(|old| old.proved_at),
            },
        };
        let (old, old_tables) = before.map(|old| (old.overall, old.tables)).unzip();
        let old_tables = old_tables.unwrap_or_default();
        let mut tables = BTreeMap::new();
        // A run that failed says nothing of the tables that it did not reach.
        if let unknown @ Verdict::Unknown(_) = &outcome.verdict {
            for (name, old) in &old_tables {
                tables.insert(name.clone(), reading(unknown, 0, 0.0, Some(old)));
            }
        }
        for table in &outcome.tables {
            let (seconds, old) = (table.duration.as_secs_f64(), old_tables.get(&table.table));
            let new = reading(&table.verdict, table.differing_rows, seconds, old);
            tables.insert(table.table.clone(), new);
        }
        let seconds = task.time_taken.unwrap_or_default();
        Self {
            origin: task.origin.clone(),
            job: task.job.clone(),
            task_id: task.task_id.clone(),
            finished_at: task.finished_at.unwrap_or(task.queued_at),
            overall: reading(&outcome.verdict, task.differing_rows, seconds, old.as_ref()),
            tables,
        }
    }
}

impl Reading {
    pub fn is_trouble(&self) -> bool {
        matches!(self.verdict.as_str(), "different" | "unknown")
    }
}
