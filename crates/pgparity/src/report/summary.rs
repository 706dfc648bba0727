//! The summary of a comparison, which heads its diff file and is what programs read. It holds no
//! rows.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::compare::Comparison;
use crate::sql::Sql;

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
    let Value::Object(mut summary) = summary else {
        unreachable!("the summary is an object");
    };
    let is_set = |value: &Value| match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
        other => *other != 0,
    };
    let optional = optional(comparison)
        .into_iter()
        .filter(|(_, value)| is_set(value));
    summary.extend(optional.map(|(key, value)| (key.to_owned(), value)));
    summary
}

/// The keys that are there only when they are set.
fn optional(comparison: &Comparison) -> Vec<(&'static str, Value)> {
    let Comparison { table, request, .. } = comparison;
    let links: Vec<_> = table
        .replication
        .routes
        .iter()
        .map(|route| &route.link)
        .collect();
    let queued = !comparison.differences.is_empty() && links.iter().any(|l| l.may_hold_changes());
    let damaged = |&node: &usize| json!({ "node": table.nodes[node], "index": table.key_index(node).map(|key| &key.index) });
    let mut names = request.table_names.clone();
    names.retain(|node, name| *name != table.name && table.nodes.contains(node));
    vec![
        ("until", json!(request.until)),
        ("against_origin", json!(request.against_origin)),
        ("against_origin_resolved", json!(request.origin(table).ok())),
        ("origin_only", json!(request.against_origin.is_some())),
        ("sample_percent", json!(request.sample)),
        (
            "key_chosen",
            json!(!request.selection.exact && !request.selection.key.is_empty()),
        ),
        (
            "masked_columns",
            table
                .masked
                .iter()
                .map(|&at| json!(table.columns[at].name))
                .collect(),
        ),
        ("table_names", json!(names)),
        ("links", json!(links)),
        (
            "link_filter",
            json!(table.scope.filter.as_ref().map(Sql::as_str)),
        ),
        ("possibly_queued", json!(queued)),
        ("unsettled_rows", json!(comparison.unsettled.rows())),
        (
            "sliced_since",
            json!(comparison.sliced_since.map(|time| format!("{time:.0}"))),
        ),
        (
            "damaged_indexes",
            comparison.damaged_indexes.iter().map(damaged).collect(),
        ),
    ]
}

/// A form that Go's `time.ParseDuration` reads.
fn go_duration(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{:.1}ms", time.as_secs_f64() * 1000.0),
        _ => format!("{:.3}s", time.as_secs_f64()),
    }
}
