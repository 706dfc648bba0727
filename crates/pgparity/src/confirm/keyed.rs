//! The SQL that finds rows by key.

use std::fmt::Write;
use std::ops::Range;

use crate::catalog::{Table, UniqueKey, ValueKind};
use crate::digest::printed;
use crate::node::copy;
use crate::sql;
use crate::sql::{ArrayText, Ident, Sql};
use crate::suspect::{KeyOf, Keys};

/// The keys' text in one statement. A million integer keys fit, so round trips stay few.
const BATCH_BYTES: usize = 12 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// Through the key's index, on each node that has one.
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

/// A node refuses a statement that holds a character which its encoding lacks.
fn travel_as_hex(table: &Table, keys: &Keys) -> bool {
    table.mixed_encodings && (0..keys.len()).any(|at| !keys.get(at).is_ascii())
}

/// As many keys as go into one statement.
pub(super) struct Batch<'a> {
    table: &'a Table,
    of: &'a KeyOf,
    indexes: Vec<Option<&'a UniqueKey>>,
    hex: bool,
    /// The keys' positions.
    pub span: Range<usize>,
    /// The `FROM` item that lists them as `k(k0, k1, …, n)`.
    arrays: Sql,
}

impl<'a> Batch<'a> {
    pub fn all(table: &'a Table, keys: &'a Keys, lookup: Lookup) -> impl Iterator<Item = Self> {
        let (indexes, hex) = (lookup.indexes(table, keys), travel_as_hex(table, keys));
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = Some(end).filter(|&start| start < keys.len())?;
            let mut arrays = vec![ArrayText::default(); keys.of.kinds(table).len()];
            while end < keys.len()
                && arrays.iter().map(ArrayText::bytes).sum::<usize>() < BATCH_BYTES
            {
                for (array, field) in arrays.iter_mut().zip(copy::fields(keys.get(end))) {
                    let value = copy::value(field);
                    match hex {
                        true => array.push(value.map(|text| in_hex(&text)).as_deref()),
                        false => array.push(value.as_deref()),
                    }
                }
                end += 1;
            }
            let names = Sql::list((0..arrays.len()).map(|i| sql!("k{i}", i)));
            let lists = arrays
                .into_iter()
                .map(|a| sql!("unnest({a}::text[])", a = a.finish()));
            let lists = Sql::list(lists);
            Some(Self {
                table,
                of: &keys.of,
                indexes: indexes.clone(),
                hex,
                span: start..end,
                arrays: sql!(
                    "rows from ({lists}) with ordinality k({names}, n)",
                    lists,
                    names
                ),
            })
        })
    }

    /// The planner's settings for [`query`](Self::query). A view keeps the indexes that its own
    /// query may need.
    pub fn settings(&self, node: usize) -> Sql {
        let indexed = self.indexes[node].is_some();
        sql!(
            "set local search_path = pg_catalog, pg_temp; set local work_mem = '64MB';
             set local enable_sort = on; set local enable_memoize = off; set local enable_mergejoin = off;
             set local enable_hashjoin = on; set local enable_nestloop = {indexed};
             set local enable_indexscan = {indexes}; set local enable_indexonlyscan = {indexes};
             set local enable_bitmapscan = off; set local enable_seqscan = {not_indexed}",
            indexed,
            indexes = indexed || !self.table.relations[node].heap,
            not_indexed = !indexed,
        )
    }

    /// The query for each key's number, from one, and `columns` of its rows, which are in `t`.
    pub fn query(&self, node: usize, columns: &Sql) -> Sql {
        let Self { table, arrays, .. } = self;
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
        if let Some(index) = self.indexes[node] {
            let equal = table.key.iter().enumerate().filter_map(|(i, &at)| {
                let name = &table.columns[at].name;
                let value = relation.column(name)?.parse(&sql!("k.k{i}", i));
                let indexed = index.columns.iter().find(|c| c.name == *name)?;
                Some(indexed.compare(&column(at), "=", &value))
            });
            return sql!(
                "select k.n, found.*
                 from {arrays}, lateral (select {columns} from {source} t where {equal} offset 0) found
                 order by k.n",
                arrays,
                columns,
                source,
                equal = Sql::all(equal),
            );
        }
        let equal = match self.of {
            KeyOf::RowHash(recipe) => sql!("{hash} = k.k0::int8", hash = recipe.row_hash()),
            // The prefix tells NULL from '' in a form that a hash join can use.
            KeyOf::Columns(key) => Sql::all(key.iter().enumerate().map(|(i, &at)| {
                let mut text = printed(&column(at), table.columns[at].kind);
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
        sql!(
            "select k.n, {columns} from {arrays} join {source} t on {equal} order by k.n",
            columns,
            arrays,
            source,
            equal
        )
    }
}

fn in_hex(text: &str) -> String {
    let mut hex = String::with_capacity(2 * text.len());
    text.bytes().for_each(|byte| _ = write!(hex, "{byte:02x}"));
    hex
}
