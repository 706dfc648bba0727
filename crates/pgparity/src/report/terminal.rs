//! A comparison for people: the answer first, then only what differs.

use std::ops::ControlFlow;

use super::notes;
use super::summary::pair_name;
use crate::catalog::Table;
use crate::compare::{Comparison, Method};
use crate::confirm::{Differences, Found};
use crate::digest::all_equal;
use crate::error::Result;
use crate::node::copy;
use crate::text;
use crate::verdict::Verdict;

const SHOWN_ROWS: usize = 10;
const SHOWN_COLUMNS: usize = 5;
const CELL_WIDTH: usize = 40;

/// The first line.
pub fn headline(comparison: &Comparison) -> String {
    let name = &comparison.table.name;
    let total = comparison.rows.iter().copied().max().unwrap_or(0);
    let time = text::seconds(comparison.elapsed);
    let differing = comparison.differences.rows();
    let scope = match &comparison.request.filter {
        Some(filter) => format!(" where {}", filter.text()),
        None => String::new(),
    };
    let noun = match comparison.request.sample {
        Some(_) => "sampled row",
        None => "row",
    };
    let rows = text::plural(total, noun);
    let nodes = comparison.table.nodes.join(", ");
    match &comparison.verdict {
        Verdict::Done if comparison.request.sample.is_some() => {
            format!("✔ ONLY A SAMPLE MATCHED  {name}  {rows}{scope} on {nodes}  ({time})")
        }
        Verdict::Identical(_) => {
            let how = match comparison.method {
                Method::Scan | Method::Keys => "",
                Method::Trees => "  Merkle trees are identical",
            };
            format!("✔ TABLES MATCH  {name}  {rows}{scope} on {nodes}{how}  ({time})")
        }
        Verdict::Different if differing == 0 => {
            format!("✘ TABLES DO NOT MATCH  {name}  the columns differ  ({time})")
        }
        Verdict::Different => {
            let share = differing_share(comparison, noun, &scope);
            format!("✘ TABLES DO NOT MATCH  {name}  {share}  ({time})")
        }
        Verdict::Unknown(_) | Verdict::Done => format!("? UNKNOWN  {name}  ({time})"),
    }
}

/// `3 of 2,000 rows differ`, with `scope` before the verb.
pub fn differing_share(comparison: &Comparison, noun: &str, scope: &str) -> String {
    let differing = comparison.differences.rows();
    let total = comparison.rows.iter().copied().fold(differing, u64::max);
    let least = if comparison.limit_reached {
        "at least "
    } else {
        ""
    };
    let verb = if differing == 1 { "differs" } else { "differ" };
    let (count, total) = (text::count(differing), text::plural(total, noun));
    format!("{least}{count} of {total}{scope} {verb}")
}

/// A line for each pair of nodes that differ, in ACE's words.
pub fn pair_lines(comparison: &Comparison) -> Vec<String> {
    let line = |(a, b, rows)| {
        format!(
            "Found {rows} differences between {}",
            pair_name(comparison, a, b)
        )
    };
    comparison.differences.pairs().map(line).collect()
}

/// The paragraphs that follow the headline.
pub fn details(comparison: &Comparison) -> Result<Vec<String>> {
    let table = &comparison.table;
    let mut paragraphs = Vec::new();
    if !table.mismatches.is_empty() {
        let header = ["column".to_owned()]
            .into_iter()
            .chain(table.nodes.iter().cloned());
        let lines = table.mismatches.iter().map(|mismatch| {
            let types = mismatch
                .types
                .iter()
                .map(|t| t.clone().unwrap_or("missing".into()));
            [mismatch.column.clone()].into_iter().chain(types).collect()
        });
        paragraphs.push(grid(header.collect(), lines.collect()));
    }
    if !comparison.differences.is_empty() {
        paragraphs.push(first_rows(table, &comparison.differences)?);
    }
    if !comparison.unsettled.is_empty() {
        let rows = text::plural(comparison.unsettled.rows(), "row");
        paragraphs.push(format!(
            "{rows} did not settle in time, and may be only in flight:"
        ));
        paragraphs.push(first_rows(table, &comparison.unsettled)?);
    }
    for lines in [
        notes::findings(comparison),
        notes::scope(comparison),
        notes::links(comparison),
    ] {
        paragraphs.extend((!lines.is_empty()).then(|| lines.join("\n")));
    }
    Ok(paragraphs)
}

fn first_rows(table: &Table, rows: &Differences) -> Result<String> {
    let key = if table.key.is_empty() {
        "row".to_owned()
    } else {
        table.key_names().join(", ")
    };
    let header = [key, "column".to_owned()]
        .into_iter()
        .chain(table.nodes.iter().cloned());
    let (mut lines, mut shown, mut more) = (Vec::new(), 0, false);
    rows.each(|found| {
        more = shown == SHOWN_ROWS;
        if more {
            return Ok(ControlFlow::Break(()));
        }
        lines.extend(lines_for(table, found));
        shown += 1;
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(grid(header.collect(), lines) + if more { "\n  …" } else { "" })
}

/// A line for which nodes hold the key, if they differ in that, and one for each changed column.
fn lines_for(table: &Table, found: &Found) -> Vec<Vec<String>> {
    let nodes = 0..table.nodes.len();
    let rows: Vec<Option<Vec<&str>>> = (nodes.clone())
        .map(|node| {
            found
                .versions(node)
                .next()
                .map(|row| copy::fields(row.values).collect())
        })
        .collect();
    let copies: Vec<_> = nodes.map(|node| found.copies(node)).collect();
    let mut lines = Vec::new();
    if !all_equal(&copies) || copies[0] > 1 {
        let held = copies.iter().map(|copies| match copies {
            0 => "missing".to_owned(),
            1 => "present".to_owned(),
            n => format!("{n} copies"),
        });
        lines.push((String::new(), held.collect::<Vec<_>>()));
    }
    let changed = table.columns.iter().enumerate().filter(|(at, column)| {
        let values: Vec<_> = rows
            .iter()
            .flatten()
            .map(|row| column.kind.significant(row[*at]))
            .collect();
        !all_equal(&values)
    });
    let changed: Vec<_> = changed.collect();
    for (at, column) in changed.iter().take(SHOWN_COLUMNS) {
        let fields: Vec<_> = rows
            .iter()
            .map(|row| row.as_ref().map(|row| row[*at]))
            .collect();
        let skip = shared_prefix(&fields);
        let cells = fields
            .iter()
            .map(|field| field.map_or(String::new(), |field| cell(field, skip)));
        lines.push((column.name.clone(), cells.collect()));
    }
    if changed.len() > SHOWN_COLUMNS {
        lines.push((
            format!("and {} more", changed.len() - SHOWN_COLUMNS),
            Vec::new(),
        ));
    }
    let key: Vec<_> = match table.key.is_empty() {
        true => rows.iter().flatten().next().cloned().unwrap_or_default(),
        false => copy::fields(found.key()).collect(),
    };
    let key: Vec<_> = key.into_iter().map(|field| cell(field, 0)).collect();
    let mut key = shorten(&key.join(", "), 2 * CELL_WIDTH);
    let line = |(column, cells)| [vec![std::mem::take(&mut key), column], cells].concat();
    lines.into_iter().map(line).collect()
}

/// How many characters to skip so that the place where long values part is in view.
fn shared_prefix(fields: &[Option<&str>]) -> usize {
    let mut fields = fields.iter().flatten();
    let first = fields.next().unwrap_or(&"");
    let shared = |other: &&str| {
        first
            .chars()
            .zip(other.chars())
            .take_while(|(a, b)| a == b)
            .count()
    };
    match fields.filter(|other| *other != first).map(shared).min() {
        Some(shared) if shared > CELL_WIDTH - 5 => shared - 10,
        _ => 0,
    }
}

/// A field with COPY's escapes kept, and in quotes where it could be misread without them.
fn cell(field: &str, skip: usize) -> String {
    if field == copy::NULL {
        return "NULL".to_owned();
    }
    let shown = match field.char_indices().nth(skip) {
        Some((start, _)) if skip > 0 => format!("…{}", shorten(&field[start..], CELL_WIDTH)),
        _ => shorten(field, CELL_WIDTH),
    };
    match ["", "NULL", "missing", "present"].contains(&field) || field.trim() != field {
        true => format!("'{shown}'"),
        false => shown,
    }
}

pub fn shorten(text: &str, width: usize) -> String {
    match text.char_indices().nth(width) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Aligned columns under a header, indented by two spaces.
pub fn grid(header: Vec<String>, lines: Vec<Vec<String>>) -> String {
    let mut grid = comfy_table::Table::new();
    grid.load_style(comfy_table::presets::NOTHING);
    for line in [header].into_iter().chain(lines) {
        grid.add_row(
            line.iter()
                .map(|cell| text::printable(cell).replace('\n', "\\n")),
        );
    }
    grid.column_iter_mut()
        .for_each(|column| _ = column.set_padding((2, 1)));
    grid.trim_fmt()
}
