//! A table's comparison, as an object of a run.

use std::path::Path;

use super::findings::{Finding, Findings};
use super::inventory::kind_name;
use crate::catalog::ColumnMismatch;
use crate::compare::{Comparison, Method};
use crate::report::manifest::{Difference, Object, Rows};
use crate::report::{notes, terminal};
use crate::text::plural;
use crate::verdict::Verdict;

pub fn record(findings: &mut Findings, kind: &str, comparison: &Comparison, file: Option<&Path>) {
    let table = &comparison.table;
    let rows = Rows {
        checked: comparison.rows.iter().copied().max().unwrap_or(0),
        differing: comparison.differences.rows(),
        limit_reached: comparison.limit_reached,
        by_trees: comparison.method == Method::Trees,
        diff_file: file
            .and_then(Path::file_name)
            .map(|name| name.to_string_lossy().into_owned()),
    };
    let mismatch = |mismatch: &ColumnMismatch| Difference {
        part: "column".into(),
        name: mismatch.column.clone(),
        definitions: table
            .nodes
            .iter()
            .cloned()
            .zip(mismatch.types.clone())
            .collect(),
    };
    let mismatches: Vec<_> = table.mismatches.iter().map(mismatch).collect();
    let finding = match &comparison.verdict {
        Verdict::Identical(proof) => Finding::Same(proof.clone()),
        Verdict::Different if rows.differing == 0 => {
            Finding::Different(Difference::summary(&mismatches))
        }
        Verdict::Different => Finding::Different(terminal::differing_share(comparison, "row", "")),
        Verdict::Unknown(error) => Finding::Unknown(error.clone()),
        Verdict::Done => Finding::Skipped("the rows that were compared are equal".into()),
    };
    let object = findings.add(&(&table.name).into(), kind, finding);
    if rows.differing > 0 && !comparison.unsettled.is_empty() {
        let unsettled = plural(comparison.unsettled.rows(), "more row");
        object
            .notes
            .push(format!("{unsettled} did not settle in time"));
    }
    object.notes.extend(notes::findings(comparison));
    object.notes.extend(notes::scope(comparison));
    // The links themselves are listed once for the run; what is indented under them is about this table.
    let links = notes::links(comparison);
    object.notes.extend(
        links
            .iter()
            .filter_map(|line| Some(line.strip_prefix("  ")?.to_owned())),
    );
    if kind == "materialized view" && rows.differing > 0 {
        object.help = Some("run REFRESH MATERIALIZED VIEW where it is out of date".into());
    }
    object.rows = Some(rows);
    // Where definitions are compared, they have said this already.
    if object.differences.is_empty() {
        object.differences = mismatches;
    }
}

/// A single comparison, as a run would list it.
pub fn object_of(comparison: &Comparison, file: Option<&Path>) -> Vec<Object> {
    let mut findings = Findings::default();
    let kind = kind_name(comparison.table.relations[0].kind);
    record(&mut findings, kind, comparison, file);
    findings.into_objects()
}
