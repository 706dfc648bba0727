//! What the API and the scheduler add to a job, on a tiny table and on the usual one.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::Bench;
use crate::measure::Sample;
use crate::report::Line;
use crate::shape::Table;
use crate::trial::Trial;

const RUNS: u64 = 7;
const MOST_EXTRA_MS: f64 = 50.0;

pub fn overhead(bench: &Bench) -> Result<Vec<Line>> {
    let mut lines = on_rows(bench, 100)?;
    lines.extend(on_rows(bench, bench.table.rows)?);
    Ok(lines)
}

fn on_rows(bench: &Bench, rows: u64) -> Result<Vec<Line>> {
    let table = Table {
        rows,
        ..bench.table
    };
    let trial = bench.trial(bench.ours(), table, false)?;
    let command = Sample::median(RUNS, |_| trial.diff(&["table-diff"], 0))?;
    // Longer than a job, so that nothing else runs beside it.
    let pause = Duration::from_secs_f64(0.3 + 1.2 * command.seconds);
    let extra = |how, sample: Sample| Line {
        label: format!("the same {how}"),
        sample,
        ratio: (sample.seconds - command.seconds) * 1000.0,
        unit: "ms more",
        target: Some(MOST_EXTRA_MS),
        ..Line::default()
    };
    Ok(vec![
        bench.line(format!("`table-diff` of {rows} rows"), command),
        extra(
            "through the API, from starting `curl`",
            through_api(&trial, pause)?,
        ),
        extra("through the scheduler", through_scheduler(&trial, pause)?),
    ])
}

fn through_api(trial: &Trial, pause: Duration) -> Result<Sample> {
    write_certificates(trial)?;
    trial.configure(&json!({
        "cert_auth": {"ca_cert_file": "ca.pem"},
        "server": {"listen_port": 0, "tls_cert_file": "own.pem", "tls_key_file": "own.key"},
    }))?;
    let service = trial.background(&["start"])?;
    let address = service.wait_for("the API listens at ", 1)?;
    let call = |route: &str, args: &[&str]| -> Result<Value> {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--show-error", "--noproxy", "*"]);
        curl.args([
            "--cacert", "ca.pem", "--cert", "own.pem", "--key", "own.key",
        ]);
        curl.arg(format!("{address}/api/v1/{route}")).args(args);
        let output = curl.current_dir(trial.dir()).output()?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    };
    Sample::median(RUNS, |_| {
        let started = Timestamp::now();
        let body = json!({"cluster": "bench", "table": "public.orders"}).to_string();
        let accepted = call("table-diff", &["--data", &body])?;
        let id = accepted["task_id"]
            .as_str()
            .with_context(|| accepted.to_string())?;
        loop {
            std::thread::sleep(pause);
            let task = call(&format!("tasks/{id}"), &[])?;
            if task["verdict"].is_string() {
                return until_the_end_of(&task, started);
            }
        }
    })
}

fn through_scheduler(trial: &Trial, pause: Duration) -> Result<Sample> {
    let every = format!("{}s", pause.as_secs() + 1);
    trial.configure(&json!({
        "schedule_jobs": [{"name": "orders", "cluster_name": "bench", "table_name": "public.orders"}],
        "schedule_config": [{"job_name": "orders", "enabled": true, "run_frequency": every}],
    }))?;
    let service = trial.background(&["start"])?;
    service.wait_for("identical", RUNS as usize + 1)?;
    let listed = trial.run(&["tasks", "--json", "--job", "orders"])?;
    let listed: Value = serde_json::from_str(&listed.stdout)?;
    let mut tasks = listed["tasks"]
        .as_array()
        .context("no list of tasks")?
        .iter()
        .rev();
    Sample::median(RUNS, |_| {
        let task = tasks.next().context("too few scheduled tasks")?;
        until_the_end_of(task, time_of(task, "queued_at")?)
    })
}

fn time_of(task: &Value, field: &str) -> Result<Timestamp> {
    Ok(task[field]
        .as_str()
        .with_context(|| format!("no {field} in {task}"))?
        .parse()?)
}

fn until_the_end_of(task: &Value, started: Timestamp) -> Result<Sample> {
    ensure!(task["verdict"] == "identical", "the task ended as {task}");
    Ok(Sample {
        seconds: time_of(task, "finished_at")?
            .duration_since(started)
            .as_secs_f64(),
        peak_bytes: 0,
    })
}

/// An authority, and one certificate that serves both the service and its caller.
fn write_certificates(trial: &Trial) -> Result<()> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
    let (mut params, key) = (
        CertificateParams::new(["127.0.0.1".into()])?,
        KeyPair::generate()?,
    );
    params
        .distinguished_name
        .push(DnType::CommonName, sandbox::SUPERUSER);
    for (name, pem) in [
        ("ca.pem", authority.pem()),
        ("own.pem", params.signed_by(&key, &authority)?.pem()),
        ("own.key", key.serialize_pem()),
    ] {
        fs::write(trial.dir().join(name), pem)?;
    }
    Ok(())
}
