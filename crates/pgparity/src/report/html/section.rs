//! What the page shows of each differing table: counts over all of its rows, and its first rows.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use serde::Serialize;

use super::histogram::{Axis, Extent, Histogram};
use super::row::Row;
use crate::compare::Comparison;
use crate::confirm::Found;
use crate::error::Result;
use crate::node::copy;

/// These keep the page quick to open, however much differs.
const MOST_TABLES: usize = 500;
const MOST_ROWS: usize = 2000;
const ROW_BYTES: usize = 8 << 20;

/// The sections of a page, by table name.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Sections {
    by_table: BTreeMap<String, Section>,
    #[serde(skip)]
    spent: usize,
}

#[derive(Serialize)]
struct Section {
    columns: Vec<String>,
    key: Vec<String>,
    /// The number of keys that differ, of which `rows` are the first.
    total: u64,
    rows: Vec<Row>,
    /// In how many rows each column differs.
    changed: Vec<u64>,
    /// How many rows each node lacks.
    missing: Vec<u64>,
    by_key: Option<Histogram>,
    by_time: Option<Histogram>,
}

impl Sections {
    pub fn add(&mut self, comparison: &Comparison) -> Result<()> {
        if comparison.differences.is_empty() || self.by_table.len() == MOST_TABLES {
            return Ok(());
        }
        let table = &comparison.table;
        let nodes = table.nodes.len();
        let mut section = Section {
            columns: table.columns.iter().map(|c| c.name.clone()).collect(),
            key: table.key_names(),
            total: 0,
            rows: Vec::new(),
            changed: vec![0; table.columns.len()],
            missing: vec![0; nodes],
            by_key: None,
            by_time: None,
        };
        let mut keys = table
            .key_columns()
            .next()
            .map(|column| Extent::new(Axis::of(column.kind)));
        let mut times = Extent::new(Axis::Time);
        // A share of what is left, so that later tables have rows too.
        let allowed = self.spent + ROW_BYTES.saturating_sub(self.spent) / 8;
        comparison.differences.each(|found| {
            section.total += 1;
            let changed = found.changed_columns(table);
            changed.iter().for_each(|&at| section.changed[at] += 1);
            let most = (0..nodes).map(|node| found.copies(node)).max().unwrap_or(0);
            for (node, missing) in section.missing.iter_mut().enumerate() {
                *missing += (most - found.copies(node)) as u64;
            }
            if section.rows.is_empty() || (section.rows.len() < MOST_ROWS && self.spent < allowed) {
                let row = Row::of(table, found, &changed);
                self.spent += row.bytes();
                section.rows.push(row);
            }
            if let Some((keys, key)) = keys.as_mut().zip(first_key_value(found)) {
                keys.see(&key);
            }
            last_commit(found, nodes).inspect(|time| times.see(time));
            Ok(ControlFlow::Continue(()))
        })?;

        (section.by_key, section.by_time) = (keys.and_then(Extent::histogram), times.histogram());
        comparison.differences.each(|found| {
            if let Some(by_key) = &mut section.by_key {
                by_key.add(first_key_value(found).as_deref());
            }
            if let Some(by_time) = &mut section.by_time {
                by_time.add(last_commit(found, nodes));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        self.by_table.insert(table.name.to_string(), section);
        Ok(())
    }
}

fn first_key_value(found: &Found) -> Option<Cow<'_, str>> {
    copy::value(copy::fields(found.key()).next()?)
}

/// The times are in UTC and of one layout, so the latest is the greatest text.
fn last_commit(found: &Found, nodes: usize) -> Option<&str> {
    let versions = (0..nodes).flat_map(|node| found.versions(node));
    versions
        .filter_map(|version| Some(version.stamp()?.time))
        .max()
}
