//! Scans, and what is done with their diff files.

use std::time::Duration;

use anyhow::{Result, ensure};
use sandbox::Proxy;

use crate::measure::Sample;
use crate::trial::Trial;

const SCAN: &[&str] = &["table-diff"];
const A_TENTH: u64 = 200_000;

pub fn identical(trial: &Trial) -> Result<Sample> {
    Sample::median(trial.runs, |_| trial.diff(SCAN, 0))
}

/// Equal rows on unequal pages, as on a logical replica that has lived a while.
pub fn moved(trial: &Trial) -> Result<Sample> {
    let undo = trial
        .table
        .update(trial.table.scaled(1000), 0)
        .replace("qty + 1", "qty - 1");
    trial.database.session(1).try_sql(&undo)?;
    trial.settled_drift(1000)?;
    identical(trial)
}

pub fn differing<const ROWS: u64>(trial: &Trial) -> Result<Sample> {
    let expected = trial.settled_drift(ROWS)?;
    Sample::median(trial.runs, |_| trial.diff(SCAN, expected))
}

pub fn html(trial: &Trial) -> Result<Sample> {
    let expected = trial.settled_drift(A_TENTH)?;
    Sample::median(trial.runs, |_| {
        trial.diff(&["table-diff", "--output", "html"], expected)
    })
}

pub fn far<const ROWS: u64>(trial: &Trial) -> Result<Sample> {
    let mut proxies = Vec::new();
    for server in &trial.database.lab.servers {
        let proxy = Proxy::start(server.port())?;
        proxy.set_round_trip(Duration::from_millis(50));
        proxies.push(proxy);
    }
    trial.route(proxies.iter().map(Proxy::port))?;
    differing::<ROWS>(trial)
}

/// Lets a tenth of the rows drift, and returns their diff file and their number.
fn diffed(trial: &Trial) -> Result<(String, u64)> {
    let expected = trial.settled_drift(A_TENTH)?;
    trial.diff(SCAN, expected)?;
    Ok((trial.file("diffs-")?, expected))
}

fn repair_from(trial: &Trial, diff_file: &str) -> Result<Sample> {
    let truth = trial.database.checksums()?.remove(0);
    let sample = trial.time_on_table(&["table-repair", "-f", diff_file, "-r", "n1"])?;
    let after = trial.database.checksums()?;
    ensure!(
        after.iter().all(|sum| *sum == truth),
        "the repair left the nodes unequal"
    );
    Ok(sample)
}

pub fn repair(trial: &Trial) -> Result<Sample> {
    Sample::median(trial.runs, |_| repair_from(trial, &diffed(trial)?.0))
}

pub fn undo(trial: &Trial) -> Result<Sample> {
    Sample::median(trial.runs, |_| {
        let (diff_file, _) = diffed(trial)?;
        let before = trial.database.checksums()?;
        repair_from(trial, &diff_file)?;
        let sample = trial.time_on_table(&["table-repair", "--undo", &trial.file("undo")?])?;
        ensure!(
            trial.database.checksums()? == before,
            "the undo did not restore the rows"
        );
        Ok(sample)
    })
}

pub fn rerun(trial: &Trial) -> Result<Sample> {
    let (diff_file, expected) = diffed(trial)?;
    Sample::median(trial.runs, |_| {
        let ran = trial.time(&["table-rerun", "-f", &diff_file, "bench"])?;
        ensure!(
            trial.file("diffs-")? != diff_file,
            "the rerun wrote no file: {}",
            ran.stderr
        );
        let found = trial.tool.differing(trial.dir(), "", "")?;
        ensure!(
            found == expected,
            "reported {found} rows, where {expected} differ"
        );
        Ok(ran.sample)
    })
}
