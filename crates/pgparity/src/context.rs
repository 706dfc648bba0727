//! What a job runs within: settings, cancellation, progress and a place for files.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::config::Settings;
use crate::error::{Error, Result};

/// Supplied by whichever interface started the job.
#[derive(Clone, Debug)]
pub struct Context {
    pub settings: Arc<Settings>,
    pub cancel: pq::Cancel,
    pub progress: Progress,
    /// Where the job's files go.
    pub out_dir: PathBuf,
    /// The database role of the API caller, as which all of the job's work is done.
    pub role: Option<String>,
}

impl Context {
    /// The context of a job that has the privileges of its own login.
    pub fn new(settings: Arc<Settings>, cancel: pq::Cancel, out_dir: PathBuf) -> Self {
        Self {
            settings,
            cancel,
            progress: Progress::default(),
            out_dir,
            role: None,
        }
    }

    pub fn check_cancel(&self) -> Result<()> {
        match self.cancel.is_cancelled() {
            true => Err(Error::cancelled()),
            false => Ok(()),
        }
    }

    /// Waits, unless the job is cancelled first.
    pub fn sleep(&self, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.check_cancel()?;
            std::thread::sleep(left.min(Duration::from_millis(20)));
        }
        self.check_cancel()
    }
}

/// The steps that a job is working on. The job counts; an interface looks when it wants to.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Mutex<Vec<Weak<Step>>>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Rows,
    WalBytes,
    Tables,
}

/// One stretch of work. It ends when the last handle to it is dropped.
#[derive(Debug)]
pub struct Step {
    pub label: String,
    pub unit: Unit,
    /// An estimate, which `done` may pass.
    pub total: u64,
    done: AtomicU64,
}

impl Progress {
    pub fn start(&self, label: impl Into<String>, unit: Unit, total: u64) -> Arc<Step> {
        let (label, done) = (label.into(), AtomicU64::new(0));
        let step = Arc::new(Step {
            label,
            unit,
            total,
            done,
        });
        let mut steps = self.0.lock().expect("no panic holds the lock");
        steps.retain(|step| step.strong_count() > 0);
        steps.push(Arc::downgrade(&step));
        step
    }

    /// The steps under way, oldest first. Holding one keeps it from ending.
    pub fn steps(&self) -> Vec<Arc<Step>> {
        let steps = self.0.lock().expect("no panic holds the lock");
        steps.iter().filter_map(Weak::upgrade).collect()
    }
}

impl Step {
    pub fn add(&self, amount: u64) {
        self.done.fetch_add(amount, Ordering::Relaxed);
    }

    pub fn set(&self, done: u64) {
        self.done.store(done, Ordering::Relaxed);
    }

    pub fn done(&self) -> u64 {
        self.done.load(Ordering::Relaxed)
    }
}
