//! The columns and key that all nodes have in common, and when two values are equal.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Column, KeyColumn, Relation, Selection};
use crate::error::{Error, Result};
use crate::link::{Replication, Scope};
use crate::name::TableName;
use crate::node::Session;
use crate::sql::Sql;

/// A table as it is compared.
#[derive(Clone, Debug)]
pub struct Table {
    pub name: TableName,
    /// The nodes' names. Everything that is kept per node is in this order.
    pub nodes: Vec<String>,
    pub relations: Vec<Relation>,
    /// The compared columns, in the first node's order.
    pub columns: Vec<SharedColumn>,
    /// The key, as positions in `columns`. Without one, rows are compared as a multiset.
    pub key: Vec<usize>,
    pub mismatches: Vec<ColumnMismatch>,
    /// Whether the nodes store text in different encodings.
    pub mixed_encodings: bool,
    /// Whether some nodes are big-endian and others are not.
    pub mixed_byte_orders: bool,
    /// The oldest node's version, as in `server_version_num`.
    pub oldest_version: u32,
    /// The positions in `columns` whose values no output may show.
    pub masked: Vec<usize>,
    pub replication: Replication,
    /// The rows and columns that the links send. No others are compared.
    pub scope: Scope,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedColumn {
    pub name: String,
    pub kind: ValueKind,
}

/// The types that are hashed, compared or written in a way of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueKind {
    Bool,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    Numeric,
    Text,
    Bytea,
    Uuid,
    Date,
    Time,
    Timestamp,
    Timestamptz,
    Jsonb,
    /// Any other type.
    Other,
    /// The type differs between nodes, so only its text can be compared.
    Mixed,
}

/// A column that some node lacks, or has with another type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnMismatch {
    pub column: String,
    /// The declared type on each node, or `None` where the column is missing.
    pub types: Vec<Option<String>>,
}

impl ValueKind {
    pub fn of(column: &Column) -> Self {
        match column.base_oid {
            16 => Self::Bool,
            17 => Self::Bytea,
            20 => Self::Int8,
            21 => Self::Int2,
            23 => Self::Int4,
            25 | 1043 => Self::Text,
            700 => Self::Float4,
            701 => Self::Float8,
            1082 => Self::Date,
            1083 => Self::Time,
            1114 => Self::Timestamp,
            1184 => Self::Timestamptz,
            1700 => Self::Numeric,
            2950 => Self::Uuid,
            3802 => Self::Jsonb,
            _ => Self::Other,
        }
    }

    /// The part of a value's text that counts: two values are equal when this is.
    pub fn significant(self, text: &str) -> &str {
        match self {
            Self::Numeric => without_trailing_zeros(text),
            _ => text,
        }
    }
}

/// `1.50` as `1.5`, and `3.00` as `3`.
fn without_trailing_zeros(number: &str) -> &str {
    match number.contains('.') {
        true => number.trim_end_matches('0').trim_end_matches('.'),
        false => number,
    }
}

impl Table {
    /// The table without regard to its links.
    pub fn new(
        sessions: &[Session],
        relations: Vec<Relation>,
        selection: &Selection,
    ) -> Result<Self> {
        Self::replicated(sessions, relations, selection, Replication::default())
    }

    /// Matches the chosen columns by name, and picks the first key that every node has.
    pub fn replicated(
        sessions: &[Session],
        relations: Vec<Relation>,
        selection: &Selection,
        replication: Replication,
    ) -> Result<Self> {
        let name = relations[0].name.clone();
        let scope = (replication.scope())
            .map_err(|e| e.context(format!("cannot compare {name} on all nodes at once")))?;
        let chosen = selection.resolve(&relations)?;
        let (columns, mismatches) = match_columns(&relations);
        let had_columns = !(columns.is_empty() && mismatches.is_empty());
        let first = &sessions[0].server;
        let mut table = Self {
            name,
            nodes: sessions.iter().map(|s| s.name().to_owned()).collect(),
            relations,
            columns,
            key: Vec::new(),
            mismatches,
            mixed_encodings: sessions.iter().any(|s| s.server.encoding != first.encoding),
            mixed_byte_orders: sessions
                .iter()
                .any(|s| s.server.big_endian != first.big_endian),
            oldest_version: sessions.iter().map(|s| s.server.version).min().unwrap_or(0),
            masked: Vec::new(),
            replication,
            scope,
        };
        let sent = table.scope.columns.clone();
        table.keep(|name| {
            !chosen.exclude.contains(name) && sent.as_ref().is_none_or(|s| s.contains(name))
        });
        if chosen.key.is_empty() && !chosen.exact {
            table.key = table.common_key().unwrap_or_default();
        }
        let key = [table.key_names(), chosen.key].concat();
        if !chosen.columns.is_empty() {
            table.keep(|name| chosen.columns.contains(name) || key.contains(name));
        }
        if had_columns && table.columns.is_empty() {
            let name = &table.name;
            return Err(Error::input(format!(
                "the nodes have no compared column of {name} in common"
            ))
            .help(
                "check the choice of columns, and that the name means the same table on every node",
            ));
        }
        let position = |name: &String| table.columns.iter().position(|c| c.name == *name);
        let in_key = |name| {
            position(name).ok_or_else(|| {
                Error::input(format!(
                    "the key column {name} is not among the compared columns"
                ))
                .help("a key column must be on every node, be replicated, and not be excluded")
            })
        };
        table.key = key.iter().map(in_key).collect::<Result<_>>()?;
        table.masked = chosen.mask.iter().filter_map(position).collect();
        Ok(table)
    }

    fn keep(&mut self, wanted: impl Fn(&String) -> bool) {
        self.columns.retain(|column| wanted(&column.name));
        self.mismatches.retain(|mismatch| wanted(&mismatch.column));
    }

    /// Whether a link withholds rows or columns.
    pub fn is_narrowed(&self) -> bool {
        self.scope != Scope::default()
    }

    /// The condition under which a node's row counts as being there: a row that its links withhold
    /// is never to be shown, or copied.
    pub fn present_if(&self, node: usize) -> Option<&Sql> {
        self.scope
            .filter
            .as_ref()
            .filter(|_| self.replication.is_sent_by(node))
    }

    /// The condition under which a node's row is compared. A subscriber may hold rows of its own
    /// outside the filter, but can apply it only if it receives the columns that the filter reads.
    pub fn scanned_if(&self, node: usize) -> Option<&Sql> {
        let filter = self.scope.filter.as_ref()?;
        let unsent = |column: &Column| {
            self.relations[node]
                .column(&column.name)
                .is_none_or(|own| own.base_type != column.base_type)
                || self
                    .scope
                    .columns
                    .as_ref()
                    .is_some_and(|sent| !sent.contains(&column.name))
        };
        let senders = (0..self.nodes.len()).filter(|&node| self.replication.is_sent_by(node));
        let mut columns = senders.flat_map(|node| &self.relations[node].columns);
        let blind = columns.any(|c| unsent(c) && c.is_named_in(filter.as_str()));
        self.present_if(node).or((!blind).then_some(filter))
    }

    fn common_key(&self) -> Option<Vec<usize>> {
        let position = |c: &KeyColumn| self.columns.iter().position(|s| s.name == c.name);
        self.relations[0]
            .keys
            .iter()
            .filter_map(|key| key.columns.iter().map(position).collect::<Option<Vec<_>>>())
            .find(|key| (0..self.nodes.len()).all(|node| self.index_for(node, key).is_some()))
    }

    fn index_for(&self, node: usize, key: &[usize]) -> Option<&super::UniqueKey> {
        self.relations[node].keys.iter().find(|index| {
            let has = |&at: &usize| {
                index
                    .columns
                    .iter()
                    .any(|c| c.name == self.columns[at].name)
            };
            index.columns.len() == key.len() && key.iter().all(has)
        })
    }

    /// The node's unique index on the key, whose columns may be in another order.
    pub fn key_index(&self, node: usize) -> Option<&super::UniqueKey> {
        self.index_for(node, &self.key)
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &SharedColumn> {
        self.key.iter().map(|&at| &self.columns[at])
    }

    /// The most inheritance children that a node has.
    pub fn children(&self) -> u64 {
        self.relations.iter().map(|r| r.children).max().unwrap_or(0)
    }

    pub fn key_names(&self) -> Vec<String> {
        self.key_columns().map(|c| c.name.clone()).collect()
    }
}

fn match_columns(relations: &[Relation]) -> (Vec<SharedColumn>, Vec<ColumnMismatch>) {
    let mut order = Vec::new();
    let mut by_name: HashMap<&str, Vec<Option<&Column>>> = HashMap::new();
    for (node, relation) in relations.iter().enumerate() {
        for column in &relation.columns {
            by_name.entry(&column.name).or_insert_with(|| {
                order.push(column);
                vec![None; relations.len()]
            })[node] = Some(column);
        }
    }
    let (mut shared, mut mismatches) = (Vec::new(), Vec::new());
    for first in order {
        let on_nodes = &by_name[first.name.as_str()];
        let all = |test: &dyn Fn(&Column) -> bool| on_nodes.iter().all(|c| c.is_some_and(test));
        let same_base = all(&|c| c.base_type == first.base_type);
        if all(&|_| true) {
            let kind = if same_base {
                ValueKind::of(first)
            } else {
                ValueKind::Mixed
            };
            shared.push(SharedColumn {
                name: first.name.clone(),
                kind,
            });
        }
        let same_declared = all(&|c| c.type_name == first.type_name);
        if !same_base || !same_declared {
            // Two domains can share a name and not a base type.
            let shown = |c: &Column| match same_declared {
                true => format!("{} ({})", c.type_name, c.base_type),
                false => c.type_name.clone(),
            };
            let types = on_nodes.iter().map(|c| c.map(shown)).collect();
            mismatches.push(ColumnMismatch {
                column: first.name.clone(),
                types,
            });
        }
    }
    (shared, mismatches)
}
