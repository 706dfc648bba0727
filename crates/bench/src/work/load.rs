//! pgparity beside a busy application.

use std::thread;

use anyhow::{Context, Result, ensure};

use super::Bench;
use crate::measure::Sample;
use crate::report::Line;
use crate::trial::Trial;

const INITIALIZE: &[&str] = &["--initialize", "--scale", "10", "--quiet"];
const SECONDS: &str = "8";

/// `pgbench` runs on `n1`, beside the table, while scans of the table run one after another.
pub fn throughput(bench: &Bench) -> Result<Vec<Line>> {
    let trial = bench.trial(bench.ours(), bench.table, true)?;
    pgbench(&trial, INITIALIZE)?;
    trial.database.session(0).try_sql("checkpoint")?;
    // The first run pays for writing whole pages after the checkpoint.
    transactions_per_second(&trial)?;
    let alone = transactions_per_second(&trial)?;

    let rate = (bench.table.rows / 8).to_string();
    let scans = [&["table-diff"][..], &["table-diff", "--max-rate", &rate]];
    let line = |scan: &[&str]| {
        let (sample, during) = under_load(&trial, || trial.diff(scan, 0))?;
        let command = scan.join(" ");
        Ok(Line {
            label: format!("`{command}` beside `pgbench`: {during:.0} of {alone:.0} tps"),
            sample,
            ratio: during / alone,
            unit: "of the throughput",
            ..Line::default()
        })
    };
    scans.into_iter().map(line).collect()
}

/// While a listener holds the slot, `mtree update` takes as long as the listener lags.
pub fn listener(bench: &Bench) -> Result<Vec<Line>> {
    let trial = bench.trial(bench.ours(), bench.table, true)?;
    for server in &bench.lab.servers {
        server.run("pgbench", &trial.database.name, INITIALIZE)?;
    }
    let on_accounts = |command| ["mtree", command, "bench", "public.pgbench_accounts"];
    trial.run(&on_accounts("build"))?;
    let _listener = trial.background(&["mtree", "listen", "bench"])?;
    let mut session = trial.database.session(0);
    session.wait_for("select active from pg_replication_slots");

    let (sample, rate) = under_load(&trial, || Ok(trial.run(&on_accounts("update"))?.sample))?;
    let ran = trial.time(&on_accounts("table-diff"))?.exits(1)?;
    let found = trial
        .tool
        .differing(trial.dir(), &ran.stdout, &ran.stderr)?;
    let changed = session.value("select count(*) from pgbench_accounts where abalance <> 0");
    ensure!(
        found.to_string() == changed,
        "reported {found} rows, where {changed} differ"
    );
    let label = format!("`mtree update` behind a listener, at {rate:.0} tps");
    Ok(vec![bench.line(label, sample)])
}

/// Repeats `work` while `pgbench` runs on `n1`. Returns its median, and the throughput.
fn under_load(trial: &Trial, work: impl Fn() -> Result<Sample>) -> Result<(Sample, f64)> {
    thread::scope(|scope| {
        let load = scope.spawn(|| transactions_per_second(trial));
        let mut samples = vec![work()?];
        while !load.is_finished() {
            samples.push(work()?);
        }
        let median = Sample::median(samples.len() as u64, |run| Ok(samples[run as usize]))?;
        Ok((
            median,
            load.join().expect("pgbench's thread does not panic")?,
        ))
    })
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
