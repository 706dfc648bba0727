//! What a scan costs the application.

use std::thread;

use anyhow::{Context, Result};

use super::Bench;
use crate::measure::Sample;
use crate::report::Line;
use crate::trial::Trial;

const SECONDS: &str = "8";

/// `pgbench` runs on `n1`, beside the table, while scans of the table run one after another.
pub fn throughput(bench: &Bench) -> Result<Vec<Line>> {
    let trial = bench.trial(bench.ours(), bench.table, true)?;
    pgbench(&trial, &["--initialize", "--scale", "10", "--quiet"])?;
    trial.database.session(0).try_sql("checkpoint")?;
    // The first run pays for writing whole pages after the checkpoint.
    transactions_per_second(&trial)?;
    let alone = transactions_per_second(&trial)?;

    let rate = (bench.table.rows / 8).to_string();
    let scans = [&["table-diff"][..], &["table-diff", "--max-rate", &rate]];
    let line = |scan: &[&str]| {
        thread::scope(|scope| {
            let load = scope.spawn(|| transactions_per_second(&trial));
            let mut samples = Vec::new();
            while !load.is_finished() {
                samples.push(trial.diff(scan, 0)?);
            }
            let during = load.join().expect("pgbench's thread does not panic")?;
            let command = scan.join(" ");
            Ok(Line {
                label: format!("`{command}` beside `pgbench`: {during:.0} of {alone:.0} tps"),
                sample: Sample::median(samples.len() as u64, |run| Ok(samples[run as usize]))?,
                ratio: during / alone,
                unit: "of the throughput",
                ..Line::default()
            })
        })
    };
    scans.into_iter().map(line).collect()
}

fn pgbench(trial: &Trial, args: &[&str]) -> Result<String> {
    Ok(trial.database.lab.servers[0].run("pgbench", &trial.database.name, args)?)
}

fn transactions_per_second(trial: &Trial) -> Result<f64> {
    let printed = pgbench(trial, &["--no-vacuum", "--client", "4", "--time", SECONDS])?;
    let line = printed.lines().find_map(|line| line.strip_prefix("tps = "));
    let number = line.and_then(|line| line.split(' ').next());
    Ok(number.context("pgbench printed no throughput")?.parse()?)
}
