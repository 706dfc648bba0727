//! The wall time and peak memory of a whole process.
//!
//! The kernel reports one peak for all of a process's children, so each command runs as the only
//! child of a copy of this program, the stopwatch.

use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result};
use nix::sys::resource::{UsageWho, getrusage};

const STOPWATCH: &str = "--stopwatch";
const READING: &str = ".stopwatch";

#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Sample {
    pub seconds: f64,
    /// 0 where it was not measured.
    pub peak_bytes: u64,
}

impl Sample {
    /// Times work done in this process.
    pub fn of(work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let started = Instant::now();
        work()?;
        Ok(Self {
            seconds: started.elapsed().as_secs_f64(),
            peak_bytes: 0,
        })
    }

    /// The median time and the highest peak of several runs, which are numbered from 0.
    pub fn median(runs: u64, run: impl FnMut(u64) -> Result<Self>) -> Result<Self> {
        let mut samples = (0..runs).map(run).collect::<Result<Vec<_>>>()?;
        samples.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Ok(Self {
            seconds: samples[samples.len() / 2].seconds,
            peak_bytes: samples.iter().map(|s| s.peak_bytes).max().unwrap_or(0),
        })
    }
}

/// A command that runs `program` under the stopwatch, in `dir`.
pub fn command(program: &Path, dir: &Path) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(STOPWATCH).arg(program).current_dir(dir);
    Ok(command)
}

/// What the stopwatch read for the command that last ended in `dir`.
pub fn reading(dir: &Path) -> Result<Sample> {
    let path = dir.join(READING);
    let sample = serde_json::from_slice(&fs::read(&path).context("the command did not run")?)?;
    fs::remove_file(path)?;
    Ok(sample)
}

/// Acts as the stopwatch, if this process was started as one.
pub fn run_if_stopwatch() -> Result<Option<ExitCode>> {
    let mut args = env::args_os().skip(1);
    if args.next().is_none_or(|first| first != STOPWATCH) {
        return Ok(None);
    }
    let program = args.next().context("no program to time")?;
    let started = Instant::now();
    let status = Command::new(program).args(args).status()?;
    let seconds = started.elapsed().as_secs_f64();
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    let peak_bytes = getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as u64 * unit;
    fs::write(
        READING,
        serde_json::to_vec(&Sample {
            seconds,
            peak_bytes,
        })?,
    )?;
    Ok(Some(ExitCode::from(status.code().unwrap_or(255) as u8)))
}
