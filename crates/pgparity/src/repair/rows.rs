//! The rows under repair: for each key, what each node was seen to hold.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};
use jiff::Timestamp;

use super::spool::{Held, Spool};
use crate::catalog::Table;
use crate::node::copy;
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

/// Rows are numbered in the order in which the file first lists them. Lines hold the fields of
/// [`Table::columns`].
pub struct Rows {
    pub keys: Keys,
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
}

impl Rows {
    pub fn new(table: &Table) -> Self {
        Self {
            keys: Keys::new(KeyOf::Columns(identity(table)), table.nodes.len()),
            spool: Spool::default(),
            pairs: Vec::new(),
            duplicates_on: None,
            nodes: table.nodes.len(),
            seen: Vec::new(),
            origins: Vec::new(),
            index: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
        }
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    /// The number of the row with this key, which is added if it is new.
    pub fn number(&mut self, key: &str) -> usize {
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

/// The positions of the table's columns in which two lines hold different values.
pub fn changed_columns(table: &Table, a: &str, b: &str) -> impl Iterator<Item = usize> {
    let fields = copy::fields(a).zip(copy::fields(b)).zip(&table.columns);
    (fields.enumerate())
        .filter(|(_, ((a, b), c))| a != b && c.kind.significant(a) != c.kind.significant(b))
        .map(|(at, _)| at)
}

/// Whether two rows, either of which may be absent, are equal in the table's columns.
pub fn same(table: &Table, a: Option<&str>, b: Option<&str>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => a == b || changed_columns(table, a, b).next().is_none(),
        _ => a.is_none() && b.is_none(),
    }
}
