//! The SQL that finds rows by key.

use std::ops::Range;

use crate::catalog::{Table, UniqueKey, ValueKind};
use crate::digest::printed;
use crate::node::copy;
use crate::sql;
use crate::sql::{ArrayText, Ident, Sql};
use crate::suspect::{KeyOf, Keys};

/// The keys' text in one statement, if each is looked up, and if each statement reads the table.
const PROBE_BYTES: usize = 2 << 20;
pub const PASS_BYTES: usize = 12 << 20;

/// Looking one key up visits every partition's plan, and so many visits cost as much as one row
/// of a pass over the table.
const VISITS_A_ROW: u64 = 25;

/// Each parallel worker hashes all the keys, which pays only if there are so many rows to each.
const ROWS_A_KEY: u64 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// Through the key's index, on each node that has one, unless [`pass_is_quicker`].
    Index,
    /// By one pass over the heap, which a damaged index cannot mislead.
    Heap,
}

impl Lookup {
    /// Where a key column's type or encoding differs, one node's key may not even parse on another.
    fn indexes<'a>(self, table: &'a Table, keys: &Keys) -> Vec<Option<&'a UniqueKey>> {
        let usable = self == Self::Index
            && matches!(&keys.of, KeyOf::Columns(key) if *key == table.key)
            && table.key_columns().all(|c| c.kind != ValueKind::Mixed)
            && !travel_as_hex(table, keys);
        let index = |node: usize| {
            table
                .key_index(node)
                .filter(|_| usable && table.relations[node].heap)
        };
        (0..table.nodes.len()).map(index).collect()
    }

    pub(super) fn uses_an_index(self, table: &Table, keys: &Keys) -> bool {
        self.indexes(table, keys).iter().any(Option::is_some)
    }

    /// Whether no node has to read the whole table.
    pub(super) fn is_quick(self, table: &Table, keys: &Keys) -> bool {
        self.indexes(table, keys).iter().all(Option::is_some)
    }
}

/// Whether one pass over a node's table finds so many keys sooner than its index does. Keys that a
/// collation may order always go through the index, so that damage to it shows.
pub fn pass_is_quicker(table: &Table, node: usize, keys: usize) -> bool {
    use ValueKind::*;
    let relation = &table.relations[node];
    (keys as u64).saturating_mul(relation.partitions.saturating_sub(1))
        > relation.rows.saturating_mul(VISITS_A_ROW)
        && (table.key_columns()).all(|c| !matches!(c.kind, Text | Jsonb | Other | Mixed))
}

/// A node refuses a statement that holds a character which its encoding lacks.
fn travel_as_hex(table: &Table, keys: &Keys) -> bool {
    table.mixed_encodings && (0..keys.len()).any(|at| !keys.get(at).is_ascii())
}

/// As many keys as go into one statement.
pub(super) struct Batch<'a> {
    table: &'a Table,
    keys: &'a Keys,
    indexes: Vec<Option<&'a UniqueKey>>,
    /// Per node, whether each key is looked up in the index.
    probes: Vec<bool>,
    hex: bool,
    /// The keys' positions.
    pub span: Range<usize>,
}

impl<'a> Batch<'a> {
    pub fn all(table: &'a Table, keys: &'a Keys, lookup: Lookup) -> impl Iterator<Item = Self> {
        let (indexes, hex) = (lookup.indexes(table, keys), travel_as_hex(table, keys));
        let probes =
            |node: usize| indexes[node].is_some() && !pass_is_quicker(table, node, keys.len());
        let probes: Vec<_> = (0..indexes.len()).map(probes).collect();
        let most = if probes.contains(&false) {
            PASS_BYTES
        } else {
            PROBE_BYTES
        };
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = Some(end).filter(|&start| start < keys.len())?;
            let mut bytes = 0;
            while end < keys.len() && bytes < most {
                bytes += keys.get(end).len() + "\"\",".len();
                end += 1;
            }
            Some(Self {
                table,
                keys,
                indexes: indexes.clone(),
                probes: probes.clone(),
                hex,
                span: start..end,
            })
        })
    }

    /// The `FROM` item that lists the keys as `k(k0, k1, …, n)`. It is large, so it is not kept.
    fn arrays(&self) -> Sql {
        let mut arrays = vec![ArrayText::default(); self.keys.of.kinds(self.table).len()];
        for at in self.span.clone() {
            for (array, field) in arrays.iter_mut().zip(copy::fields(self.keys.get(at))) {
                let value = copy::value(field);
                match self.hex {
                    true => array.push(value.map(|text| hex::encode(&*text)).as_deref()),
                    false => array.push(value.as_deref()),
                }
            }
        }
        let kind = Sql::trusted(match self.keys.of {
            KeyOf::RowHash(_) => "int8",
            KeyOf::Columns(_) => "text",
        });
        let names = Sql::list((0..arrays.len()).map(|i| sql!("k{i}", i)));
        let unnest = |a: ArrayText| sql!("unnest({a}::{kind}[])", a = a.finish(), kind);
        let lists = Sql::list(arrays.into_iter().map(unnest));
        sql!(
            "rows from ({lists}) with ordinality k({names}, n)",
            lists,
            names
        )
    }

    /// The planner's settings. A view keeps the indexes that its own query may need.
    fn settings(&self, node: usize) -> Sql {
        let (indexed, relation) = (self.probes[node], &self.table.relations[node]);
        let alone = relation.heap && self.span.len() as u64 > relation.rows / ROWS_A_KEY;
        sql!(
            "set local search_path = pg_catalog, pg_temp; set local work_mem = '64MB';
             set local enable_sort = on; set local enable_memoize = off; set local enable_mergejoin = off;
             set local enable_hashjoin = on; set local enable_nestloop = {indexed};
             set local enable_indexscan = {indexes}; set local enable_indexonlyscan = {indexes};
             set local enable_bitmapscan = off; set local enable_seqscan = {not_indexed}{alone}",
            alone = Sql::trusted(if alone { "; set local max_parallel_workers_per_gather = 0" } else { "" }),
            indexed,
            indexes = indexed || !relation.heap,
            not_indexed = !indexed,
        )
    }

    /// Statements that copy out each key's number, from one, and `columns` of its rows, which are
    /// in `t`.
    pub fn script(&self, node: usize, columns: &Sql, in_order: bool) -> Sql {
        let table = self.table;
        let relation = &table.relations[node];
        let column = |at: usize| sql!("t.{name}", name = Ident(&table.columns[at].name));
        let source = match table.present_if(node) {
            Some(filter) => sql!(
                "(select {xmin} * from {source} where {filter})",
                xmin = Sql::trusted(if relation.heap { "xmin," } else { "" }),
                source = relation.source(),
                filter
            ),
            None => relation.source(),
        };
        let equal = match (self.indexes[node], &self.keys.of) {
            (Some(index), _) => Sql::all(table.key.iter().enumerate().filter_map(|(i, &at)| {
                let name = &table.columns[at].name;
                let value = relation.column(name)?.parse(&sql!("k.k{i}", i));
                let indexed = index.columns.iter().find(|c| c.name == *name)?;
                // A column that is known to be unique would have the table hashed, not the keys.
                let own = match self.probes[node] {
                    true => column(at),
                    false => sql!("coalesce({column})", column = column(at)),
                };
                Some(indexed.compare(&own, "=", &value))
            })),
            (None, KeyOf::RowHash(recipe)) => sql!("{hash} = k.k0", hash = recipe.row_hash()),
            // The prefix tells NULL from '' in a form that a hash join can use.
            (None, KeyOf::Columns(key)) => Sql::all(key.iter().enumerate().map(|(i, &at)| {
                let mut text = match table.columns[at].kind {
                    ValueKind::Text => sql!("{column}::text", column = column(at)),
                    kind => printed(&column(at), kind),
                };
                if self.hex {
                    text = sql!("encode(convert_to({text}, 'UTF8'), 'hex')", text);
                }
                sql!(
                    "coalesce('=' || {text} collate \"C\", '') = coalesce('=' || k.k{i}, '')",
                    text,
                    i
                )
            })),
        };
        let (columns, rows) = match self.probes[node] {
            true => (
                sql!("found.*"),
                sql!(
                    ", lateral (select {columns} from {source} t where {equal} offset 0) found",
                    columns,
                    source,
                    equal
                ),
            ),
            false => (
                columns.clone(),
                sql!("join {source} t on {equal}", source, equal),
            ),
        };
        sql!(
            "{settings}; copy (select k.n, {columns} from {arrays} {rows} {order}) to stdout",
            settings = self.settings(node),
            order = Sql::trusted(if in_order { "order by k.n" } else { "" }),
            arrays = self.arrays(),
            columns,
            rows,
        )
    }
}
