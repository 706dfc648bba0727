//! Databases of many small tables.

use anyhow::{Result, ensure};

use super::{Bench, relative};
use crate::lab::Database;
use crate::measure::Sample;
use crate::report::Line;
use crate::trial::Trial;

/// The baseline is one `psql` session a node that counts the rows of each table.
pub fn identical(bench: &Bench) -> Result<Vec<Line>> {
    [2000, 20_000]
        .into_iter()
        .map(|count| small_tables(bench, count))
        .collect()
}

fn filled<'a>(bench: &Bench<'a>, count: u64) -> Result<Database<'a>> {
    let create = |n| {
        format!(
            "set synchronous_commit = off;
             create table t{n} (id int primary key, qty int, note varchar(40));
             insert into t{n} select g, g * {n}, 'note ' || g from generate_series(1, 20) g"
        )
    };
    let scripts = |_| (0..count).map(create).collect();
    bench.lab.filled(&format!("tables_{count}"), scripts)
}

fn small_tables(bench: &Bench, count: u64) -> Result<Line> {
    let database = filled(bench, count)?;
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

/// One row differs in each table.
pub fn differing(bench: &Bench) -> Result<Vec<Line>> {
    const COUNT: u64 = 2000;
    let database = filled(bench, COUNT)?.scratch_copy()?;
    let trial = Trial::new(bench.args, bench.ours(), bench.table, database)?;
    let drift = (0..COUNT).map(|n| format!("update t{n} set qty = -1 where id = 7;"));
    trial
        .database
        .session(1)
        .try_sql(&String::from_iter(drift))?;

    let diff = trial.time(&["schema-diff", "bench", "public"])?.exits(1)?;
    let manifest = trial.file("manifest")?;
    let repair = ["database-repair", "bench", "-f", &manifest, "-r", "n1"];
    let repair = trial.time(&repair)?.exits(0)?;
    let left = (0..COUNT).map(|n| format!("select qty from t{n} where qty <> id * {n}"));
    let mut session = trial.database.session(1);
    let left = Vec::from_iter(left);
    ensure!(
        left.chunks(100)
            .all(|some| session.column(&some.join(" union all ")).is_empty()),
        "the repair left rows unequal"
    );
    Ok(vec![
        bench.line(
            format!("`schema-diff`, {COUNT} small tables that all differ"),
            diff.sample,
        ),
        bench.line("`database-repair` of those", repair.sample),
    ])
}
