//! How time grows with rows and connections.

use anyhow::Result;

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
