//! Building trees, and diffing through them.

use anyhow::Result;

use super::Bench;
use crate::measure::Sample;
use crate::report::Line;
use crate::trial::Trial;

const DIFF: &[&str] = &["mtree", "table-diff"];
/// The default of `max_diff_rows`.
const MOST_REPORTED: u64 = 1_000_000;

fn built(trial: &Trial) -> Result<Sample> {
    trial.run(&["mtree", "init", "bench"])?;
    let sample = trial.time_on_table(&["mtree", "build"])?;
    trial.diff(DIFF, 0)?;
    Ok(sample)
}

pub fn build(trial: &Trial) -> Result<Sample> {
    Sample::median(trial.runs, |_| {
        let sample = built(trial)?;
        trial.run(&["mtree", "teardown", "bench"])?;
        Ok(sample)
    })
}

pub fn updated<const ROWS: u64>(trial: &Trial) -> Result<Sample> {
    built(trial)?;
    Sample::median(trial.runs, |run| {
        if ROWS > 0 {
            trial
                .database
                .on_all(&trial.table.update(trial.table.scaled(ROWS), run))?;
        }
        trial.diff(DIFF, 0)
    })
}

pub fn differing(trial: &Trial) -> Result<Sample> {
    built(trial)?;
    Sample::median(trial.runs, |_| trial.diff(DIFF, trial.drift(100)?))
}

/// Runs once, whatever the number of repeats: it writes gigabytes.
pub fn backlog(trial: &Trial) -> Result<Sample> {
    built(trial)?;
    let (rows, added) = (trial.table.rows, trial.table.scaled(9_900_000));
    let insert = trial.table.insert(rows + 1, rows + added);
    trial.database.session(0).try_sql(&insert)?;
    trial.diff(DIFF, added.min(MOST_REPORTED))
}

/// With the shortcuts off, every change is decoded, marked and hashed again.
pub fn drain(bench: &Bench) -> Result<Vec<Line>> {
    let trial = bench.trial(bench.ours(), bench.table, true)?;
    trial.configure(&serde_json::json!({"mtree": {"cdc": {"adaptive_drain_fraction": -1}}}))?;
    let sample = updated::<250_000>(&trial)?;
    let rate = bench.table.scaled(250_000) as f64 / sample.seconds;
    let label = format!("`mtree table-diff` without shortcuts: {rate:.0} changes a second a node");
    Ok(vec![bench.line(label, sample)])
}
