//! Metrics in Prometheus's text format.

use std::path::Path;

use jiff::Timestamp;

use super::history::{Reading, Standing};
use super::slots::Slot;
use crate::error::Result;
use crate::files;

/// A sample's labels, already written out, and its value.
type Sample = (String, f64);

pub fn render(standings: &[Standing], slots: &[Slot], tasks: Option<usize>) -> String {
    let (mut checks, mut tables, mut finished) = (Vec::new(), Vec::new(), Vec::new());
    for standing in standings {
        let origin = &standing.origin;
        // Prometheus keeps the label `job` for itself.
        let check = labels(&[
            ("check", &standing.job),
            ("source", origin.source()),
            ("caller", origin.caller()),
        ]);
        for (table, reading) in &standing.tables {
            tables.push((format!("{check},{}", labels(&[("table", table)])), reading));
        }
        finished.push((check.clone(), seconds(standing.finished_at)));
        checks.push((check, &standing.overall));
    }
    let slot_gauge = |name, help, value: fn(&Slot) -> Option<f64>| {
        let sample = |slot: &Slot| {
            let names = [
                ("cluster", &*slot.cluster),
                ("node", &slot.node),
                ("database", &slot.database),
            ];
            Some((labels(&names), value(slot)?))
        };
        gauge(name, help, slots.iter().filter_map(sample))
    };
    [
        readings("check", &checks),
        gauge(
            "check_last_run_timestamp_seconds",
            "When the last run ended.",
            finished,
        ),
        readings("table", &tables),
        slot_gauge(
            "slot_readable",
            "Whether the node answered when asked for the trees' slot.",
            |slot| Some(slot.status.is_ok().into()),
        ),
        slot_gauge(
            "slot_retained_wal_bytes",
            "WAL that the trees' slot keeps on the node.",
            |slot| Some(slot.found()?.retained_bytes as f64),
        ),
        slot_gauge(
            "listener_lag_bytes",
            "WAL that the trees have yet to take in.",
            |slot| Some(slot.found()?.lag_bytes as f64),
        ),
        slot_gauge(
            "listener_connected",
            "Whether the slot is being read.",
            |slot| Some(slot.found()?.active.into()),
        ),
        gauge(
            "tasks",
            "Tasks that are running or queued.",
            tasks.map(|n| (String::new(), n as f64)),
        ),
    ]
    .concat()
}

/// Writes the file for a collector, which runs as another user.
pub fn write(path: &Path, text: &str) -> Result<()> {
    files::replace(path, text.as_bytes(), 0o644)
}

fn readings(of: &str, readings: &[(String, &Reading)]) -> String {
    let verdicts = readings.iter().flat_map(|(labels, reading)| {
        ["identical", "different", "unknown"].map(|word| {
            (
                format!("{labels},verdict=\"{word}\""),
                (reading.verdict == word).into(),
            )
        })
    });
    let each = |name, help, value: fn(&Reading) -> f64| {
        let samples = readings
            .iter()
            .map(|(labels, reading)| (labels.clone(), value(reading)));
        gauge(&format!("{of}_{name}"), help, samples)
    };
    [
        gauge(
            &format!("{of}_verdict"),
            "1 for the last run's verdict, 0 for the others.",
            verdicts,
        ),
        each(
            "differing_rows",
            "Rows that the last run found to differ.",
            |r| r.differing_rows as f64,
        ),
        each("duration_seconds", "How long the last run took.", |r| {
            r.seconds
        }),
        each(
            "last_proof_timestamp_seconds",
            "When the nodes were last proved identical; 0 is never.",
            |r| r.proved_at.map_or(0.0, seconds),
        ),
    ]
    .concat()
}

fn gauge(name: &str, help: &str, samples: impl IntoIterator<Item = Sample>) -> String {
    let line = |(labels, value): Sample| match labels.is_empty() {
        true => format!("pgparity_{name} {value}\n"),
        false => format!("pgparity_{name}{{{labels}}} {value}\n"),
    };
    match samples.into_iter().map(line).collect::<String>() {
        lines if lines.is_empty() => lines,
        lines => format!("# HELP pgparity_{name} {help}\n# TYPE pgparity_{name} gauge\n{lines}"),
    }
}

/// Prometheus takes a label with no value for one that is absent.
fn labels(pairs: &[(&str, &str)]) -> String {
    let label = |(name, value): &(&str, &str)| {
        let value = value
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n");
        format!("{name}=\"{value}\"")
    };
    Vec::from_iter(
        pairs
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(label),
    )
    .join(",")
}

fn seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1000.0
}
