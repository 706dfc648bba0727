//! Removing old tasks, and the files that the service wrote for them.

use std::path::PathBuf;

use jiff::Timestamp;
use rusqlite::{Params, params};

use super::{History, Origin, Task, series};
use crate::config;
use crate::error::Result;

impl History {
    /// Removes what is past the limits among the tasks of the same series as `newest`. So a
    /// command, whose settings may be others, never removes a service's tasks.
    pub fn prune(&self, newest: &Task, limits: &config::History) -> Result<()> {
        let sql = "delete from tasks
                   where series = ?1 and process is null and number < max(
                       coalesce((select number from tasks where series = ?1 and ?2 > 0
                                 order by number desc limit 1 offset ?2 - 1), 0),
                       (select min(number) from tasks where series = ?1 and queued_at >= ?3))
                   returning json_array(json(task), directory)";
        self.remove(
            sql,
            params![series(newest), limits.max_tasks, oldest(limits)],
        )
    }

    /// Removes the old tasks of jobs and callers that have gone quiet.
    pub fn sweep(&self, limits: &config::History) -> Result<()> {
        let sql =
            "delete from tasks where source <> 'command' and process is null and queued_at < ?
                   returning json_array(json(task), directory)";
        self.remove(sql, [oldest(limits)])
    }

    fn remove(&self, deletion: &str, params: impl Params) -> Result<()> {
        for (task, directory) in self.select::<(Task, Option<PathBuf>)>(deletion, params)? {
            // The files of a command are its user's.
            if task.origin != Origin::Command {
                task.files
                    .iter()
                    .for_each(|file| _ = std::fs::remove_file(file));
                directory
                    .iter()
                    .for_each(|own| _ = std::fs::remove_dir_all(own));
            }
            // A caller can make up any number of jobs, so their standings go too.
            if let Origin::Api(caller) = &task.origin {
                let sql = "delete from standings
                           where (source, caller, job) = ('api', ?, ?) and standing ->> 'task_id' = ?";
                self.with(|db| Ok(db.execute(sql, [caller, &task.job, &task.task_id])?))?;
            }
        }
        Ok(())
    }
}

/// The time, in seconds since 1970, before which tasks are too old.
fn oldest(limits: &config::History) -> i64 {
    match limits.max_days {
        0 => 0,
        days => Timestamp::now().as_second() - i64::from(days) * 86_400,
    }
}
