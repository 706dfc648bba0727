//! One differing row, cut down to what the page shows of it.

use serde::Serialize;

use crate::catalog::Table;
use crate::confirm::Found;
use crate::node::copy;
use crate::report::terminal::shorten;

/// The characters shown of a value, and how many of them come before its first change.
const WIDTH: usize = 600;
const LEAD: usize = 60;

/// The characters shown of a row that some node lacks.
const PREVIEW: usize = 160;

#[derive(Serialize)]
pub struct Row {
    /// Whole, since a plan names the row by it.
    key: Vec<Option<String>>,
    /// How many rows each node holds for the key.
    copies: Vec<usize>,
    /// The start of the row, if the nodes differ in whether they hold it.
    preview: Option<String>,
    /// Each changed column's position, and its value on each node; null too where the row is absent.
    cells: Vec<(usize, Vec<Option<String>>)>,
    /// Each node's commit time.
    times: Vec<Option<String>>,
}

impl Row {
    pub fn of(table: &Table, found: &Found, changed: &[usize]) -> Self {
        let nodes = || 0..table.nodes.len();
        let held: Vec<_> = nodes().map(|node| found.versions(node).next()).collect();
        let fields: Vec<Vec<_>> = (held.iter())
            .map(|row| {
                row.iter()
                    .flat_map(|row| copy::fields(row.values))
                    .collect()
            })
            .collect();
        let cell = |&at: &usize| {
            let values: Vec<_> = fields.iter().map(|row| copy::value(row.get(at)?)).collect();
            (at, around_change(&values))
        };
        let copies: Vec<_> = nodes().map(|node| found.copies(node)).collect();
        let preview = fields
            .iter()
            .find(|row| !row.is_empty())
            .filter(|_| copies.iter().any(|&n| n != 1));
        let key = copy::fields(found.key()).take(table.key.len());
        Self {
            key: key
                .map(|field| copy::value(field).map(String::from))
                .collect(),
            preview: preview.map(|row| Self::preview(table, row)),
            copies,
            cells: changed.iter().map(cell).collect(),
            times: held
                .iter()
                .map(|row| Some(row.as_ref()?.stamp()?.time.to_owned()))
                .collect(),
        }
    }

    fn preview(table: &Table, fields: &[&str]) -> String {
        let columns = table.columns.iter().zip(fields).enumerate();
        let shown = columns
            .filter(|(at, _)| !table.key.contains(at))
            .take(PREVIEW / 4)
            .map(|(_, (column, field))| {
                let value =
                    copy::value(field).map_or("NULL".into(), |value| shorten(&value, PREVIEW / 3));
                format!("{}: {value}", column.name)
            });
        shorten(&Vec::from_iter(shown).join(", "), PREVIEW)
    }

    /// About how much of the page the row takes.
    pub fn bytes(&self) -> usize {
        let values = self.cells.iter().flat_map(|(_, values)| values);
        let texts = values
            .chain(&self.key)
            .chain(&self.times)
            .chain([&self.preview]);
        64 + texts
            .map(|text| 8 + text.as_ref().map_or(0, String::len))
            .sum::<usize>()
    }
}

/// The same stretch of each value: all of it, or for long ones the part in which they first differ.
fn around_change(values: &[Option<impl AsRef<str>>]) -> Vec<Option<String>> {
    let texts = || values.iter().flatten().map(AsRef::as_ref);
    let first = texts().next().unwrap_or_default();
    let shared = |other: &str| {
        first
            .chars()
            .zip(other.chars())
            .take_while(|(a, b)| a == b)
            .count()
    };
    let change = texts()
        .filter(|&other| other != first)
        .map(shared)
        .min()
        .unwrap_or(0);
    let skip = if change + LEAD < WIDTH {
        0
    } else {
        change - LEAD
    };
    let cut = |text: &str| match text.char_indices().nth(skip) {
        Some((start, _)) if skip > 0 => format!("…{}", shorten(&text[start..], WIDTH)),
        _ => shorten(text, WIDTH),
    };
    values
        .iter()
        .map(|value| value.as_ref().map(|text| cut(text.as_ref())))
        .collect()
}
