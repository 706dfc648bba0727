//! Which tables' rows a run reads, so that each row is read once.

use std::collections::{BTreeMap, HashSet};

use super::findings::{Finding, Findings, absent, agreed};
use super::inventory::{Entry, Inventory, kind_of};
use super::run::{Check, Plan};
use crate::name::TableName;

/// A table whose rows are to be compared.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    pub name: &'a TableName,
    pub bytes: u64,
    pub partitions: usize,
}

/// The tables whose rows are to be read. Those that cannot or need not be get their finding here.
pub fn of<'a>(inventory: &'a Inventory, plan: &Plan, findings: &mut Findings) -> Vec<Unit<'a>> {
    let nodes = || 0..inventory.nodes.len();
    let above = |name| nodes().flat_map(move |node| inventory.ancestors(name, node));
    let has_rows = |entry: &Entry| {
        entry.is("rpm") || entry.listed().any(|l| l.kind == 'f' && l.parent.is_some())
    };
    let tables = || {
        inventory
            .relations
            .iter()
            .filter(|(_, entry)| has_rows(entry))
    };
    // A table with a skipped partition is compared through its other partitions.
    let skipped = tables().filter(|(_, entry)| entry.skipped.is_some());
    let split: HashSet<_> = skipped.flat_map(|(name, _)| above(name)).collect();
    let is_whole = |name: &TableName| {
        inventory
            .relations
            .get(name)
            .is_some_and(|e| e.skipped.is_none())
            && !split.contains(name)
    };

    let mut units = BTreeMap::new();
    let mut parts = Vec::new();
    for (name, entry) in tables().filter(|(name, _)| is_whole(name)) {
        let mut holders = nodes().filter(|&node| entry.on_nodes[node].is_some());
        let bytes = entry.listed().map(|listed| listed.bytes).max().unwrap_or(0);
        let check = if entry.is("m") {
            Check::MaterializedViews
        } else {
            Check::Tables
        };
        let mut found = |finding| _ = findings.add(&name.into(), kind_of(entry), finding);
        if !plan.has(check) {
            if plan.skip.contains(&check) {
                found(Finding::Skipped("rows left out by --skip".into()));
            }
        } else if holders.all(|node| inventory.ancestors(name, node).any(is_whole)) {
            parts.push((name, bytes));
        } else if let Some(finding) = without_rows(&inventory.nodes, entry) {
            found(finding);
        } else {
            units.insert(
                name,
                Unit {
                    name,
                    bytes,
                    partitions: 0,
                },
            );
        }
    }
    for (name, bytes) in parts {
        for table in above(name).collect::<HashSet<_>>() {
            if let Some(unit) = units.get_mut(table) {
                (unit.bytes, unit.partitions) = (unit.bytes + bytes, unit.partitions + 1);
            }
        }
    }
    units.into_values().collect()
}

/// The finding for a relation that has no rows to read on some node.
fn without_rows(nodes: &[String], entry: &Entry) -> Option<Finding> {
    if let Some(missing) = absent(nodes, entry.present()) {
        return Some(missing);
    }
    let populated: Vec<_> = entry.listed().map(|listed| listed.populated).collect();
    let Some(Finding::Missing(empty)) = absent(nodes, populated.iter().copied()) else {
        return None;
    };
    Some(match agreed(&populated) {
        Some(same) => Finding::Same(same.into()),
        None => Finding::Different(format!(
            "not populated on {}: refresh it there",
            empty.join(", ")
        )),
    })
}
