//! How time grows with rows, tables and connections.

use anyhow::{Result, ensure};

use super::{Bench, FEW_ROWS, relative, scan, tree};
use crate::measure::Sample;
use crate::report::Line;
use crate::shape::Table;
use crate::trial::Trial;

/// Where the nodes have no more cores than one each, connections cannot help. So the scans are also
/// timed against an empty table, which leaves all cores to one node.
pub fn connections(bench: &Bench) -> Result<Vec<Line>> {
    let trial = bench.trial(bench.ours(), bench.table, true)?;
    let mut lines = Vec::new();
    for (expected, whom) in [(0, "identical"), (1, "against an empty table")] {
        if expected > 0 {
            trial.database.session(1).try_sql("truncate orders")?;
        }
        for count in ["1", "2", "4"] {
            let command = [
                "table-diff",
                "--max-connections",
                count,
                "--max-diff-rows",
                "1",
            ];
            let label = format!("`table-diff --max-connections {count}`, {whom}");
            let sample = Sample::median(trial.runs, |_| trial.diff(&command, expected))?;
            lines.push(bench.line(label, sample));
        }
    }
    Ok(lines)
}

pub fn growth(bench: &Bench) -> Result<Vec<Line>> {
    let rows = bench.table.rows * 10;
    let large = Table {
        rows,
        ..bench.table
    };
    let line = |what, work: fn(&Trial) -> Result<Sample>, writes, target| -> Result<Line> {
        let usual = work(&bench.trial(bench.ours(), bench.table, writes)?)?;
        let grown = work(&bench.trial(bench.ours(), large, writes)?)?;
        Ok(Line {
            target: Some(target),
            memory_limit_mb: Some(FEW_ROWS),
            ..relative(
                format!("{what}, {rows} rows"),
                grown,
                usual.seconds,
                "× a tenth of them",
            )
        })
    };
    Ok(vec![
        line("`table-diff`, identical", scan::identical, false, 11.0)?,
        line(
            "`mtree table-diff`, 1,000 updates",
            tree::updated::<1000>,
            true,
            1.5,
        )?,
    ])
}

/// The baseline is one `psql` session a node that counts the rows of each table.
pub fn tables(bench: &Bench) -> Result<Vec<Line>> {
    [2000, 20_000]
        .into_iter()
        .map(|count| small_tables(bench, count))
        .collect()
}

fn small_tables(bench: &Bench, count: u64) -> Result<Line> {
    let create = |n| {
        format!(
            "set synchronous_commit = off;
             create table t{n} (id int primary key, qty int, note varchar(40));
             insert into t{n} select g, g * {n}, 'note ' || g from generate_series(1, 20) g"
        )
    };
    let scripts = |_| (0..count).map(create).collect();
    let database = bench.lab.filled(&format!("tables_{count}"), scripts)?;
    let trial = Trial::new(bench.args, bench.ours(), bench.table, database)?;

    let script = trial.dir().join("count.sql");
    let counts = (0..count).map(|n| format!("select count(*) from t{n};\n"));
    std::fs::write(&script, String::from_iter(counts))?;
    let psql = |node: usize, _: &mut _| {
        let args = ["-XAtq", "-f", &script.to_string_lossy()];
        let printed = bench.lab.servers[node].run("psql", &trial.database.name, &args)?;
        ensure!(
            printed == "20\n".repeat(count as usize),
            "psql counted wrongly"
        );
        Ok(())
    };
    let baseline = Sample::median(trial.runs, |_| {
        Sample::of(|| trial.database.on_each(psql).map(drop))
    })?;

    let sample = Sample::median(trial.runs, |_| {
        let ran = trial
            .time(&["schema-diff", "bench", "public", "--json"])?
            .exits(0)?;
        let summary: serde_json::Value = serde_json::from_str(&ran.stdout)?;
        let compared = &summary["tables_diffed"];
        ensure!(*compared == count, "compared {compared} tables of {count}");
        Ok(ran.sample)
    })?;
    let label = format!("`schema-diff`, {count} tables of 20 rows");
    Ok(Line {
        target: Some(3.0),
        ..relative(label, sample, baseline.seconds, "× psql")
    })
}
