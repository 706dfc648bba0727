//! The sentences that qualify a verdict.

use crate::compare::Comparison;
use crate::link::Route;
use crate::text;

/// What the differences say about the nodes.
pub fn findings(comparison: &Comparison) -> Vec<String> {
    let Comparison {
        table, differences, ..
    } = comparison;
    let mut notes = Vec::new();
    for (name, &rows) in table
        .nodes
        .iter()
        .zip(differences.alone())
        .filter(|(_, rows)| **rows > 0)
    {
        notes.push(format!(
            "{name} is the odd one out in {}: the other nodes agree.",
            text::plural(rows, "row")
        ));
    }
    let split = differences.rows() - differences.alone().iter().sum::<u64>();
    if table.nodes.len() > 2 && split > 0 {
        notes.push(format!(
            "In {}, more than one node disagrees.",
            text::plural(split, "row")
        ));
    }
    if comparison.limit_reached {
        notes.push(format!(
            "Stopped at the limit of {} (max_diff_rows); more may differ. Raise --max-diff-rows, or give 0 for no limit.",
            text::plural(comparison.request.max_diff_rows, "row"),
        ));
    }
    if table.children() > 0 {
        let children = text::plural(table.children(), "table");
        notes.push(format!(
            "The rows of {children} inheriting from {} were not compared.",
            table.name
        ));
    }
    for &node in &comparison.damaged_indexes {
        let index = table.key_index(node).map_or("", |index| &index.index);
        notes.push(format!(
            "The index {index} on {} is damaged: it misses rows that the table holds, or has let a key in twice. Remove any duplicates, then run REINDEX INDEX {index}.",
            table.nodes[node],
        ));
    }
    notes
}

/// What was left out of the comparison, and what time it covers.
pub fn scope(comparison: &Comparison) -> Vec<String> {
    let Comparison { table, request, .. } = comparison;
    let chose = !(request.selection.columns.is_empty() && request.selection.exclude.is_empty());
    let columns = (chose && !request.selection.exact) || table.scope.columns.is_some();
    let end = comparison.started + comparison.elapsed;
    let notes = [
        request.sample.map(|percent| {
            format!("A random {percent}% of the keys was compared. That proves nothing about the rest.")
        }),
        columns.then(|| {
            let names: Vec<_> = table.columns.iter().map(|c| c.name.as_str()).collect();
            let why = if table.scope.columns.is_some() { ", since replication has a column list" } else { "" };
            format!("Only these columns were compared{why}: {}.", names.join(", "))
        }),
        table.scope.filter.as_ref().map(|filter| {
            format!("Only the rows that replication sends were compared: {}.", filter.as_str())
        }),
        request.until.map(|time| format!("Only rows committed by {time} were compared.")),
        request.origin(table).ok().flatten().map(|origin| {
            format!("Only rows that came from {origin} were compared.")
        }),
        comparison.sliced_since.map(|since| {
            format!("Read in slices from {since:.0} to {end:.0}. The verdict covers the rows that did not change in that period.")
        }),
    ];
    notes.into_iter().flatten().collect()
}

/// A line for each link that carries the table, and what it may have to do with the differences.
pub fn links(comparison: &Comparison) -> Vec<String> {
    let mut lines = Vec::new();
    for route in &comparison.table.replication.routes {
        lines.push(format!("Replication {}", route.link));
        if !comparison.differences.is_empty() {
            lines.extend(excuses(route).map(|excuse| format!("  {excuse}")));
        }
    }
    lines
}

fn excuses(route: &Route) -> impl Iterator<Item = String> {
    let link = &route.link;
    let actions = [
        ("inserts", route.inserts),
        ("updates", route.updates),
        ("deletes", route.deletes),
    ];
    let unsent: Vec<_> = actions
        .iter()
        .filter(|(_, sent)| !sent)
        .map(|(what, _)| *what)
        .collect();
    let excuses = [
        link.stalled.then(|| {
            "It is stopped with a backlog and was not waited for: the rows that differ may be still queued.".into()
        }),
        link.source.is_none().then(|| {
            "Its source is not among the nodes: the rows that differ may be still queued. Add that node to be sure.".into()
        }),
        (!link.is_readable()).then(|| {
            "The role may not read its row filters and column lists, so none was applied; `pgparity check` names the grant.".into()
        }),
        (!unsent.is_empty()).then(|| format!("It does not send {}.", unsent.join(" or "))),
    ];
    excuses.into_iter().flatten()
}
