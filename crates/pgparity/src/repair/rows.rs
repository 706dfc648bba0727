//! The rows under repair: for each key, what each node was seen to hold.

use std::hash::{BuildHasher, RandomState};

use hashbrown::{DefaultHashBuilder, HashTable};
use jiff::Timestamp;

use super::spool::{Cursor, Held, Spool};
use crate::catalog::Table;
use crate::confirm::same_values;
use crate::error::Result;
use crate::node::{Session, copy};
use crate::suspect::{KeyOf, Keys};

/// What a file says that one node held.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    pub held: Held,
    /// A diff that was cut short can be silent about a node.
    pub known: bool,
    pub stamp: Stamp,
}

/// When and where a row was committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed(4))]
pub struct Stamp {
    micros: Option<std::num::NonZeroI64>,
    /// A position in [`Rows::origins`], plus one.
    origin: u32,
}

impl Stamp {
    pub fn time(self) -> Option<Timestamp> {
        Timestamp::from_microsecond(self.micros?.get()).ok()
    }
}

/// A row without a key, as one node held it.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub node: u8,
    pub held: Held,
}

/// Rows are numbered in the order in which the file first lists them. Lines hold the fields of
/// [`Table::columns`].
pub struct Rows {
    /// Without a key, each row's hash once the rows are [complete](Self::complete).
    pub keys: Keys,
    /// One for each row of a table without a key.
    pub samples: Vec<Sample>,
    pub spool: Spool,
    /// The pairs of nodes that the file lists, each as its left and its right.
    pub pairs: Vec<(usize, usize)>,
    /// A node that is listed with different rows for one key.
    pub duplicates_on: Option<usize>,
    nodes: usize,
    seen: Vec<Seen>,
    origins: Vec<String>,
    index: HashTable<u32>,
    hasher: DefaultHashBuilder,
    /// Without a key, 128 bits of these stand for a row while the file is read.
    digests: [RandomState; 2],
    key: String,
}

impl Rows {
    pub fn new(table: &Table) -> Self {
        Self {
            keys: Keys::new(KeyOf::Columns(identity(table)), table.nodes.len()),
            samples: Vec::new(),
            spool: Spool::default(),
            pairs: Vec::new(),
            duplicates_on: None,
            nodes: table.nodes.len(),
            seen: Vec::new(),
            origins: Vec::new(),
            index: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            digests: Default::default(),
            key: String::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    /// The number of the row that has this line's key. A new one is added, and the caller must then
    /// [`keep`](Self::keep) a line for it.
    pub fn number(&mut self, table: &Table, line: &str) -> usize {
        key_of(table, line, &mut self.key);
        if table.key.is_empty() {
            let [a, b] = self.digests.each_ref().map(|d| d.hash_one(&self.key));
            self.key = format!("{a:016x}{b:016x}");
        }
        let key = self.key.as_str();
        let hash = self.hasher.hash_one(key);
        let keys = &mut self.keys;
        if let Some(&row) = self.index.find(hash, |&row| keys.get(row as usize) == key) {
            return row as usize;
        }
        let row = keys.len();
        keys.push(key);
        let rehash = |&row: &u32| self.hasher.hash_one(keys.get(row as usize));
        self.index.insert_unique(hash, row as u32, rehash);
        self.seen.resize((row + 1) * self.nodes, Seen::default());
        row
    }

    /// Puts a line that a node held for a row on the spool.
    pub fn keep(&mut self, table: &Table, (row, node): (usize, usize), line: &str) -> Result<Held> {
        let held = self.spool.push(line)?;
        if table.key.is_empty() && row == self.samples.len() {
            self.samples.push(Sample {
                node: node as u8,
                held,
            });
        }
        Ok(held)
    }

    /// Ends the reading of the file.
    pub fn complete(mut self, sessions: &mut [Session], table: &Table) -> Result<Self> {
        self.index = HashTable::new();
        if table.key.is_empty() {
            self.keys = super::keyless::hashes(sessions, table, &self)?;
        }
        Ok(self)
    }

    /// The values of a row's [`identity`], as [`Keys`] spells them.
    pub fn identity(&self, table: &Table, cursor: &mut Cursor, row: usize) -> Result<String> {
        let Some(sample) = self.samples.get(row) else {
            return Ok(self.keys.get(row).to_owned());
        };
        let (line, mut key) = (cursor.line(&self.spool, sample.held)?, String::new());
        key_of(table, &line.unwrap_or_default(), &mut key);
        Ok(key)
    }

    /// What each node held.
    pub fn seen(&self, row: usize) -> &[Seen] {
        &self.seen[row * self.nodes..][..self.nodes]
    }

    pub fn seen_mut(&mut self, row: usize) -> &mut [Seen] {
        &mut self.seen[row * self.nodes..][..self.nodes]
    }

    pub fn stamp(&mut self, time: Option<Timestamp>, origin: Option<&str>) -> Stamp {
        let place = |name: &str| {
            let known = self.origins.iter().position(|known| known == name);
            known.unwrap_or_else(|| {
                self.origins.push(name.to_owned());
                self.origins.len() - 1
            })
        };
        Stamp {
            micros: time.and_then(|time| time.as_microsecond().try_into().ok()),
            origin: origin.map(place).map_or(0, |at| at as u32 + 1),
        }
    }

    pub fn origin(&self, stamp: Stamp) -> Option<&str> {
        Some(&self.origins[stamp.origin.checked_sub(1)? as usize])
    }
}

/// The columns that tell rows apart: the key or, without one, all of them.
pub fn identity(table: &Table) -> Vec<usize> {
    match table.key.is_empty() {
        true => (0..table.columns.len()).collect(),
        false => table.key.clone(),
    }
}

/// Replaces `key` with the key of a line, as [`Keys`] spells it.
pub fn key_of(table: &Table, line: &str, key: &mut String) {
    key.clear();
    let mut push = |at: usize, field: &str| {
        key.push_str(table.columns[at].kind.significant(field));
        key.push('\t');
    };
    if table.key.is_empty() {
        copy::fields(line)
            .enumerate()
            .for_each(|(at, f)| push(at, f));
    }
    for &at in &table.key {
        push(at, copy::fields(line).nth(at).unwrap_or_default());
    }
    key.pop();
}

/// Whether two rows, either of which may be absent, are equal in the table's columns.
pub fn same(table: &Table, a: Option<&str>, b: Option<&str>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => same_values(table, a, b),
        _ => a.is_none() && b.is_none(),
    }
}
