//! The summary of a comparison, which heads its diff file and is what programs read. It holds no
//! rows.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::compare::Comparison;

/// Two nodes' names in order, as ACE keys a pair.
pub fn pair_name(comparison: &Comparison, a: usize, b: usize) -> String {
    let (a, b) = (&comparison.table.nodes[a], &comparison.table.nodes[b]);
    format!("{}/{}", a.min(b), a.max(b))
}

/// ACE's keys, then ours.
pub fn of(comparison: &Comparison) -> Map<String, Value> {
    let Comparison {
        table,
        differences,
        request,
        ..
    } = comparison;
    let per_node = |value: &dyn Fn(usize) -> Value| -> Map<_, _> {
        table
            .nodes
            .iter()
            .enumerate()
            .map(|(node, name)| (name.clone(), value(node)))
            .collect()
    };
    let pairs: Map<_, _> = differences
        .pairs()
        .map(|(a, b, rows)| (pair_name(comparison, a, b), rows.into()))
        .collect();
    let mismatches: Vec<_> = (table.mismatches.iter())
        .map(|m| json!({ "column": m.column, "types": per_node(&|node| json!(m.types[node])) }))
        .collect();
    let types = |node: usize| {
        let columns = table.relations[node].columns.iter();
        Value::Object(
            columns
                .map(|c| (c.name.clone(), json!(c.type_name)))
                .collect(),
        )
    };
    let end = comparison.started + comparison.elapsed;
    let mut summary = json!({
        "schema": table.name.schema,
        "table": table.name.table,
        "nodes": table.nodes,
        "block_size": 0,
        "compare_unit_size": 0,
        "concurrency_factor": 0,
        "max_diff_rows": request.max_diff_rows,
        "start_time": format!("{:.0}", comparison.started),
        "end_time": format!("{end:.0}"),
        "time_taken": go_duration(comparison.elapsed),
        "diff_rows_count": pairs,
        "diff_row_limit_reached": comparison.limit_reached,
        "total_rows_checked": comparison.rows.iter().max(),
        "initial_ranges_count": 0,
        "mismatched_ranges_count": 0,
        "primary_key": table.key_names(),
        "method": comparison.method,
        "differing_rows": differences.rows(),
        "rows": per_node(&|node| json!(comparison.rows.get(node))),
        "databases": per_node(&|node| json!(comparison.databases[node])),
        "columns": table.columns,
        "column_types": per_node(&types),
        "column_mismatches": mismatches,
    });
    if table.nodes.len() > 2 {
        summary["odd_one_out"] = per_node(&|node| differences.alone()[node].into()).into();
    }
    if let Some(filter) = &request.filter {
        summary["table_filter"] = filter.text().into();
        summary["effective_filter"] = filter.text().into();
    }
    if !comparison.damaged_indexes.is_empty() {
        summary["damaged_indexes"] = comparison
            .damaged_indexes
            .iter()
            .map(|&n| table.nodes[n].clone())
            .collect();
    }
    match summary {
        Value::Object(entries) => entries,
        _ => unreachable!("the summary is an object"),
    }
}

/// A form that Go's `time.ParseDuration` reads.
fn go_duration(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{:.1}ms", time.as_secs_f64() * 1000.0),
        _ => format!("{:.3}s", time.as_secs_f64()),
    }
}
