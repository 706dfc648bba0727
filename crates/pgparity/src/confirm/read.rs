//! Reading rows by key from all nodes at once, in the order of the keys.

use std::ops::{ControlFlow, Range};

use pq::CopyData;

use super::Found;
use crate::catalog::{Table, ValueKind};
use crate::digest::printed;
use crate::error::{Error, Result};
use crate::node::{Session, copy};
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
    /// Where a key column's type differs, one node's key may not even parse on another.
    fn indexed(self, table: &Table, keys: &Keys, node: usize) -> bool {
        self == Self::Index
            && matches!(&keys.of, KeyOf::Columns(key) if *key == table.key)
            && table.key_columns().all(|c| c.kind != ValueKind::Mixed)
            && table.key_index(node).is_some()
    }

    pub(super) fn uses_an_index(self, table: &Table, keys: &Keys) -> bool {
        (0..table.nodes.len()).any(|node| self.indexed(table, keys, node))
    }
}

/// Calls `visit` with each key's position and rows, within the sessions' open transactions. The
/// rows are whole and no filter applies. Only one key's rows are in memory at a time.
pub fn read(
    sessions: &mut [Session],
    table: &Table,
    keys: &Keys,
    lookup: Lookup,
    mut visit: impl FnMut(usize, &Found) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut found = Found::default();
    let mut batch = 0..0;
    while batch.end < keys.len() {
        let arrays;
        (batch, arrays) = next_batch(table, keys, batch.end);
        for (node, session) in sessions.iter_mut().enumerate() {
            let (settings, query) = statement(session, table, node, keys, lookup, &arrays);
            session.send_script(&sql!(
                "{settings}; copy ({query}) to stdout",
                settings,
                query
            ))?;
        }
        let mut streams = sessions
            .iter_mut()
            .map(Stream::open)
            .collect::<Result<Vec<_>>>()?;
        for at in batch.clone() {
            found.start(keys.get(at));
            for (node, stream) in streams.iter_mut().enumerate() {
                stream.collect(at - batch.start + 1, |line, values| {
                    if has_key(table, keys, at, &line[values..]) {
                        found.push(table, node, line, values);
                    }
                })?;
            }
            found.compare(table);
            if visit(at, &found)?.is_break() {
                return streams.into_iter().try_for_each(Stream::discard);
            }
        }
        if streams.iter().any(|stream| stream.next.is_some()) {
            return Err(Error::database("a node sent rows out of order"));
        }
    }
    Ok(())
}

/// The next keys, and the `FROM` item that lists them as `k(k0, k1, …, n)`.
fn next_batch(table: &Table, keys: &Keys, start: usize) -> (Range<usize>, Sql) {
    let mut arrays = vec![ArrayText::default(); keys.of.kinds(table).len()];
    let mut end = start;
    while end < keys.len() && arrays.iter().map(ArrayText::bytes).sum::<usize>() < BATCH_BYTES {
        for (array, field) in arrays.iter_mut().zip(copy::fields(keys.get(end))) {
            array.push(copy::value(field).as_deref());
        }
        end += 1;
    }
    let names = Sql::list((0..arrays.len()).map(|i| sql!("k{i}", i)));
    let lists = Sql::list(
        arrays
            .into_iter()
            .map(|a| sql!("unnest({a}::text[])", a = a.finish())),
    );
    (
        start..end,
        sql!(
            "rows from ({lists}) with ordinality k({names}, n)",
            lists,
            names
        ),
    )
}

/// The planner's settings, and the query for each key's number, `xmin`, commit stamp and values.
fn statement(
    session: &Session,
    table: &Table,
    node: usize,
    keys: &Keys,
    lookup: Lookup,
    arrays: &Sql,
) -> (Sql, Sql) {
    let relation = &table.relations[node];
    let column = |at: usize| sql!("t.{name}", name = Ident(&table.columns[at].name));
    let header = match (relation.heap, session.server.commit_timestamps) {
        (true, true) => sql!("t.xmin, pg_xact_commit_timestamp_origin(t.xmin)"),
        (true, false) => sql!("t.xmin, null"),
        (false, _) => sql!("null, null"),
    };
    let columns = Sql::list(
        [header]
            .into_iter()
            .chain((0..table.columns.len()).map(column)),
    );
    let source = relation.source();
    let index = table
        .key_index(node)
        .filter(|_| lookup.indexed(table, keys, node));
    let settings = sql!(
        "set local search_path = pg_catalog, pg_temp; set local work_mem = '64MB';
         set local enable_sort = on; set local enable_memoize = off; set local enable_mergejoin = off;
         set local enable_hashjoin = on; set local enable_nestloop = {indexed};
         set local enable_indexscan = {indexed}; set local enable_indexonlyscan = {indexed};
         set local enable_bitmapscan = off; set local enable_seqscan = {not_indexed}",
        indexed = index.is_some(),
        not_indexed = index.is_none(),
    );
    if let Some(index) = index {
        let equal =
            table.key.iter().enumerate().filter_map(|(i, &at)| {
                let name = &table.columns[at].name;
                let value = relation.column(name)?.parse(&sql!("k.k{i}", i));
                Some(index.columns.iter().find(|c| c.name == *name)?.compare(
                    &column(at),
                    "=",
                    &value,
                ))
            });
        let query = sql!(
            "select k.n, found.*
             from {arrays}, lateral (select {columns} from {source} t where {equal} offset 0) found
             order by k.n",
            arrays,
            columns,
            source,
            equal = Sql::all(equal),
        );
        return (settings, query);
    }
    let equal = match &keys.of {
        KeyOf::RowHash(recipe) => sql!("{hash} = k.k0::int8", hash = recipe.row_hash()),
        // The prefix tells NULL from '' in a form that a hash join can use.
        KeyOf::Columns(key) => Sql::all(key.iter().enumerate().map(|(i, &at)| {
            let text = printed(&column(at), table.columns[at].kind);
            sql!(
                "coalesce('=' || {text} collate \"C\", '') = coalesce('=' || k.k{i}, '')",
                text,
                i
            )
        })),
    };
    let query = sql!(
        "select k.n, {columns} from {arrays} join {source} t on {equal} order by k.n",
        columns,
        arrays,
        source,
        equal
    );
    (settings, query)
}

/// An index finds `'A'` for `'a'` in `citext`, and `30 days` for `1 mon`; here those are other keys.
fn has_key(table: &Table, keys: &Keys, at: usize, values: &str) -> bool {
    let KeyOf::Columns(key) = &keys.of else {
        return true;
    };
    key.iter()
        .zip(copy::fields(keys.get(at)))
        .all(|(&column, wanted)| {
            let kind = table.columns[column].kind;
            copy::fields(values)
                .nth(column)
                .is_some_and(|field| kind.significant(field) == wanted)
        })
}

/// One node's answer, with its next row in hand.
struct Stream<'a> {
    session: &'a mut Session,
    next: Option<(usize, CopyData)>,
}

impl<'a> Stream<'a> {
    fn open(session: &'a mut Session) -> Result<Self> {
        session.receive()?;
        let mut stream = Self {
            session,
            next: None,
        };
        stream.advance()?;
        Ok(stream)
    }

    fn advance(&mut self) -> Result<()> {
        self.next = self.session.copy_row()?.map(|row| {
            let digits = row.iter().take_while(|b| b.is_ascii_digit());
            (
                digits.fold(0, |n, digit| n * 10 + usize::from(digit - b'0')),
                row,
            )
        });
        Ok(())
    }

    /// Hands over each row of key `number`, without the number, and where its values start.
    fn collect(&mut self, number: usize, mut take: impl FnMut(&str, usize)) -> Result<()> {
        while let Some((_, row)) = self.next.as_ref().filter(|(next, _)| *next == number) {
            let line = copy::line(row)?
                .split_once('\t')
                .map_or("", |(_, rest)| rest);
            let header: usize = copy::fields(line)
                .take(2)
                .map(|field| field.len() + 1)
                .sum();
            take(line, header.min(line.len()));
            self.advance()?;
        }
        Ok(())
    }

    /// Reads to the end, which leaves the transaction usable as a cancel would not.
    fn discard(mut self) -> Result<()> {
        while self.next.is_some() {
            self.advance()?;
        }
        Ok(())
    }
}
