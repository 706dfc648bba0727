//! Opening the SQLite file, which commands and services share.

use std::fs::{DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use tempfile::NamedTempFile;

pub type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

const FORMAT_VERSION: i32 = 1;

const SCHEMA: &str = "
    pragma journal_mode = wal;
    begin immediate;
    create table if not exists tasks (
        number integer primary key,
        id text not null unique,
        source text not null,
        caller text not null,
        job text not null,
        series text not null,   -- the group of tasks whose number is limited
        queued_at integer not null,
        process text,           -- null once the task has ended
        directory text,         -- the task's own, if it has one
        task text not null);
    create index if not exists tasks_by_series on tasks (series);
    create index if not exists tasks_unfinished on tasks (process) where process is not null;
    create table if not exists standings (
        source text not null,
        caller text not null,
        job text not null,
        finished_at integer not null,
        standing text not null,
        announced text,         -- what the webhook last delivered
        primary key (source, caller, job));
    pragma user_version = 1;
    commit";

/// The size of the log at which opening folds it into the main file. That is the only time that
/// a one-off command waits for the disk.
const MAX_LOG_BYTES: u64 = 1 << 20;

pub fn private_directory(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn open(path: &Path) -> Fallible<(Connection, Presence)> {
    let presence = Presence::announce(beside(path, "-running"))?;
    // SQLite would let others read the file. It reports whatever else is wrong with the path.
    _ = (OpenOptions::new().write(true).create_new(true).mode(0o600)).open(path);
    let db = Connection::open(path)?;
    db.busy_timeout(Duration::from_secs(5))?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let version = || db.pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0));
    match version()? {
        FORMAT_VERSION => {}
        0 => {
            // SQLite does not wait for another process that is changing the journal mode.
            let creating = File::open(&presence.directory)?;
            creating.lock()?;
            db.pragma_update(None, "synchronous", "off")?;
            db.execute_batch(SCHEMA)?;
        }
        other => {
            let ours = format!("this pgparity reads version {FORMAT_VERSION}");
            return Err(format!("it has format version {other}, and {ours}").into());
        }
    }
    db.pragma_update(None, "synchronous", "normal")?;
    if beside(path, "-wal")
        .metadata()
        .is_ok_and(|log| log.len() > MAX_LOG_BYTES)
    {
        db.execute_batch("pragma wal_checkpoint(truncate)")?;
    }
    Ok((db, presence))
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// A file that is locked for as long as this process lives. Unlike a process id, it cannot come
/// to stand for another process after a restart.
pub struct Presence {
    directory: PathBuf,
    pub name: String,
    file: NamedTempFile,
}

impl Presence {
    fn announce(directory: PathBuf) -> Fallible<Self> {
        private_directory(&directory)?;
        let name = uuid::Uuid::new_v4().to_string();
        let file =
            (tempfile::Builder::new().prefix(&name).rand_bytes(0)).tempfile_in(&directory)?;
        file.as_file().lock()?;
        Ok(Self {
            directory,
            name,
            file,
        })
    }

    pub fn withdraw(&self) {
        _ = std::fs::remove_file(self.file.path());
    }

    /// Whether another process has ended. If so, its file is removed.
    pub fn has_gone(&self, name: &str) -> bool {
        let path = self.directory.join(name);
        match File::open(&path) {
            Ok(file) => file.try_lock().is_ok() && std::fs::remove_file(&path).is_ok(),
            Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        }
    }
}
