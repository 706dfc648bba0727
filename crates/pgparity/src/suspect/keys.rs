//! A compact list of keys.

use std::cmp::Ordering;

use crate::catalog::{Table, ValueKind};
use crate::digest::Recipe;
use crate::node::copy;

/// What identifies a row.
#[derive(Clone, Debug)]
pub enum KeyOf {
    /// The values of these positions of [`Table::columns`].
    Columns(Vec<usize>),
    /// The row's hash, which stands for all of a row that has no key.
    RowHash(Recipe),
}

impl KeyOf {
    /// The table's key or, without one, the row hash.
    pub fn table(table: &Table, recipe: &Recipe) -> Self {
        match table.key.is_empty() {
            true => Self::RowHash(recipe.clone()),
            false => Self::Columns(table.key.clone()),
        }
    }

    /// The kind of each of a key's fields.
    pub fn kinds(&self, table: &Table) -> Vec<ValueKind> {
        match self {
            Self::Columns(key) => key.iter().map(|&at| table.columns[at].kind).collect(),
            Self::RowHash(_) => vec![ValueKind::Int8],
        }
    }
}

/// Keys as COPY lines, each field cut to its [significant](ValueKind::significant) part.
#[derive(Clone, Debug)]
pub struct Keys {
    pub of: KeyOf,
    nodes: usize,
    text: String,
    ends: Vec<usize>,
    /// Per key and node, whether the search saw a row there.
    seen: Vec<bool>,
}

impl Keys {
    pub fn new(of: KeyOf, nodes: usize) -> Self {
        Self {
            of,
            nodes,
            text: String::new(),
            ends: Vec::new(),
            seen: Vec::new(),
        }
    }

    pub fn push(&mut self, key: &str) {
        self.push_seen(key, |_| false);
    }

    /// Adds a key, with the nodes that are known to hold it.
    pub fn push_seen(&mut self, key: &str, seen: impl Fn(usize) -> bool) {
        self.text.push_str(key);
        self.ends.push(self.text.len());
        self.seen.extend((0..self.nodes).map(seen));
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn get(&self, at: usize) -> &str {
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start..self.ends[at]]
    }

    pub fn seen(&self, at: usize, node: usize) -> bool {
        self.seen[at * self.nodes + node]
    }

    /// The keys without repeats, numbers by value and all else by bytes. No collation is
    /// involved, so every run gives the same order.
    pub fn sorted(self, table: &Table) -> Self {
        let kinds = self.of.kinds(table);
        let is_integer = matches!(
            kinds.first(),
            Some(ValueKind::Int2 | ValueKind::Int4 | ValueKind::Int8)
        );
        let lead = |at| {
            let first = copy::fields(self.get(at)).next().filter(|_| is_integer);
            first.and_then(|n| n.parse::<i64>().ok()).unwrap_or(0)
        };
        let mut order: Vec<_> = (0..self.len()).map(|at| (lead(at), at)).collect();
        order.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0)
                .then_with(|| compare(&kinds, self.get(a.1), self.get(b.1)))
        });
        order.dedup_by(|a, b| self.get(a.1) == self.get(b.1));
        let mut sorted = Self::new(self.of.clone(), self.nodes);
        for (_, at) in order {
            sorted.push_seen(self.get(at), |node| self.seen(at, node));
        }
        sorted
    }
}

fn compare(kinds: &[ValueKind], a: &str, b: &str) -> Ordering {
    use ValueKind::*;
    let fields = copy::fields(a).zip(copy::fields(b)).zip(kinds);
    fields
        .map(|((a, b), kind)| match kind {
            Int2 | Int4 | Int8 | Numeric => compare_decimals(a, b),
            _ => a.cmp(b),
        })
        .find(|order| order.is_ne())
        .unwrap_or(Ordering::Equal)
}

fn compare_decimals(a: &str, b: &str) -> Ordering {
    // Words (NaN, Infinity, NULL) lie beyond every number.
    fn magnitude(digits: &str) -> (bool, usize, &str) {
        let is_word = !digits.starts_with(|c: char| c.is_ascii_digit());
        let whole = digits.find('.').unwrap_or(digits.len());
        (is_word, if is_word { 0 } else { whole }, digits)
    }
    match (a.strip_prefix('-'), b.strip_prefix('-')) {
        (Some(a), Some(b)) => magnitude(b).cmp(&magnitude(a)),
        (Some(_), None) => Ordering::Less,
        (None, Some(_)) => Ordering::Greater,
        (None, None) => magnitude(a).cmp(&magnitude(b)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_sort_by_value() {
        let sorted = [
            "-Infinity",
            "-10",
            "-9.5",
            "-9",
            "0",
            "0.05",
            "0.5",
            "9",
            "10",
            "Infinity",
            "NaN",
        ];
        for (at, a) in sorted.iter().enumerate() {
            for (other, b) in sorted.iter().enumerate() {
                assert_eq!(compare_decimals(a, b), at.cmp(&other), "{a} {b}");
            }
        }
    }
}
