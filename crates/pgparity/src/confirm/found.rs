//! What the nodes hold for one key.

use std::io::{self, Read, Write};

use crate::catalog::Table;
use crate::node::copy;

const MASK: &str = "(masked)";

/// The rows that each node holds for a key. A sound key has at most one on each.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// The key, then each row's line.
    text: String,
    key_length: usize,
    rows: Vec<Held>,
    /// Per node, the first node that holds the same rows.
    sides: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
struct Held {
    node: usize,
    copies: usize,
    start: usize,
    /// Where the values start, after the commit stamp.
    values: usize,
    end: usize,
}

/// A row on one node.
#[derive(Clone, Copy, Debug)]
pub struct Version<'a> {
    /// How many times the node holds these very values.
    pub copies: usize,
    /// The compared columns, as a COPY line.
    pub values: &'a str,
    header: &'a str,
}

/// When and where a row was committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp<'a> {
    /// PostgreSQL's text for the time, in UTC.
    pub time: &'a str,
    /// The replication origin's number on that node; "0" for a local write.
    pub origin: &'a str,
}

impl<'a> Version<'a> {
    /// `None` where the server does not track commits, or has forgotten this one.
    pub fn stamp(&self) -> Option<Stamp<'a>> {
        let record = copy::fields(self.header).next()?;
        let (time, origin) = record
            .strip_prefix("(\"")?
            .strip_suffix(')')?
            .split_once("\",")?;
        Some(Stamp { time, origin })
    }
}

impl Found {
    /// The key, as a COPY line.
    pub fn key(&self) -> &str {
        &self.text[..self.key_length]
    }

    pub fn versions(&self, node: usize) -> impl Iterator<Item = Version<'_>> {
        self.rows
            .iter()
            .filter(move |row| row.node == node)
            .map(|row| Version {
                copies: row.copies,
                values: &self.text[row.values..row.end],
                header: &self.text[row.start..row.values],
            })
    }

    /// How many rows the node holds for the key.
    pub fn copies(&self, node: usize) -> usize {
        self.versions(node).map(|version| version.copies).sum()
    }

    /// Per node, the first node that holds the same rows: equal numbers are nodes that agree.
    pub fn sides(&self) -> &[usize] {
        &self.sides
    }

    pub fn differs(&self) -> bool {
        self.sides.iter().any(|&side| side != 0)
    }

    /// The positions of the columns that differ among the nodes that hold the row.
    pub fn changed_columns(&self, table: &Table) -> Vec<usize> {
        let mut lines = self.rows.iter().map(|row| &self.text[row.values..row.end]);
        let first = lines.next().unwrap_or_default();
        let mut changed =
            Vec::from_iter(lines.flat_map(|line| changed_columns(table, first, line)));
        changed.sort_unstable();
        changed.dedup();
        changed
    }

    pub(super) fn start(&mut self, key: &str) {
        self.text.clear();
        self.text.push_str(key);
        self.key_length = key.len();
        self.rows.clear();
    }

    /// Adds a line of commit stamp and values; `values` is where the values start.
    pub(super) fn push(&mut self, table: &Table, node: usize, line: &str, values: usize) {
        let twin = self.rows.iter_mut().find(|row| {
            row.node == node && same_values(table, &self.text[row.values..row.end], &line[values..])
        });
        if let Some(twin) = twin {
            twin.copies += 1;
            return;
        }
        let start = self.text.len();
        self.text.push_str(line);
        self.rows.push(Held {
            node,
            copies: 1,
            start,
            values: start + values,
            end: self.text.len(),
        });
    }

    /// Works out which nodes agree, once all rows are in.
    pub(super) fn compare(&mut self, table: &Table) {
        self.sides.clear();
        for node in 0..table.nodes.len() {
            let agrees =
                |&other: &usize| self.sides[other] == other && self.agree(table, node, other);
            self.sides.push((0..node).find(agrees).unwrap_or(node));
        }
    }

    fn agree(&self, table: &Table, a: usize, b: usize) -> bool {
        let is_on_b = |x: Version| {
            self.versions(b)
                .any(|y| x.copies == y.copies && same_values(table, x.values, y.values))
        };
        self.copies(a) == self.copies(b) && self.versions(a).all(is_on_b)
    }

    /// A copy in which the values of masked columns show only which of them are equal.
    pub(super) fn masked(&self, table: &Table) -> Self {
        let values = |row: &Held| copy::fields(&self.text[row.values..row.end]);
        let mut rows: Vec<Vec<String>> = self
            .rows
            .iter()
            .map(|row| values(row).map(Into::into).collect())
            .collect();
        for &at in &table.masked {
            let kind = table.columns[at].kind;
            let mut distinct: Vec<String> = Vec::new();
            let mut number = |row: &Vec<String>| {
                let value = kind.significant(&row[at]);
                distinct
                    .iter()
                    .position(|known| known == value)
                    .unwrap_or_else(|| {
                        distinct.push(value.to_owned());
                        distinct.len() - 1
                    })
            };
            let numbers: Vec<_> = rows.iter().map(&mut number).collect();
            for (row, number) in rows.iter_mut().zip(numbers) {
                row[at] = match distinct.len() {
                    1 => MASK.to_owned(),
                    _ => format!("(masked {})", number + 1),
                };
            }
        }
        let shown = |(field, at)| {
            if table.masked.contains(at) {
                MASK
            } else {
                field
            }
        };
        let key: Vec<_> = copy::fields(self.key())
            .zip(&table.key)
            .map(shown)
            .collect();
        let mut masked = self.clone();
        masked.start(&key.join("\t"));
        for (row, fields) in self.rows.iter().zip(rows) {
            let start = masked.text.len();
            masked.text += &self.text[row.start..row.values];
            masked.text += &fields.join("\t");
            let (values, end) = (start + row.values - row.start, masked.text.len());
            masked.rows.push(Held {
                start,
                values,
                end,
                ..*row
            });
        }
        masked
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let rows = self
            .rows
            .iter()
            .flat_map(|r| [r.node, r.copies, r.start, r.values, r.end]);
        let head = [self.text.len(), self.key_length, self.rows.len()];
        for number in head
            .into_iter()
            .chain(self.sides.iter().copied())
            .chain(rows)
        {
            out.write_all(
                &u32::try_from(number)
                    .map_err(io::Error::other)?
                    .to_ne_bytes(),
            )?;
        }
        out.write_all(self.text.as_bytes())
    }

    pub(super) fn read(&mut self, input: &mut impl Read, nodes: usize) -> io::Result<()> {
        fn numbers<const N: usize>(input: &mut impl Read) -> io::Result<[usize; N]> {
            let mut bytes = [[0; 4]; N];
            input.read_exact(bytes.as_flattened_mut())?;
            Ok(bytes.map(|b| u32::from_ne_bytes(b) as usize))
        }
        let [length, key_length, rows] = numbers(input)?;
        self.key_length = key_length;
        self.sides.clear();
        for _ in 0..nodes {
            self.sides.extend(numbers::<1>(input)?);
        }
        self.rows.clear();
        for _ in 0..rows {
            let [node, copies, start, values, end] = numbers(input)?;
            self.rows.push(Held {
                node,
                copies,
                start,
                values,
                end,
            });
        }
        let mut bytes = std::mem::take(&mut self.text).into_bytes();
        bytes.resize(length, 0);
        input.read_exact(&mut bytes)?;
        self.text = String::from_utf8(bytes).map_err(io::Error::other)?;
        Ok(())
    }
}

/// The positions of the table's columns in which two lines hold different values.
pub fn changed_columns(table: &Table, a: &str, b: &str) -> impl Iterator<Item = usize> {
    let fields = copy::fields(a).zip(copy::fields(b)).zip(&table.columns);
    (fields.enumerate())
        .filter(|(_, ((a, b), c))| a != b && c.kind.significant(a) != c.kind.significant(b))
        .map(|(at, _)| at)
}

/// Whether two lines of the table's columns hold equal values.
pub fn same_values(table: &Table, a: &str, b: &str) -> bool {
    a == b || changed_columns(table, a, b).next().is_none()
}
