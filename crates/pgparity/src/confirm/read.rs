//! Reading rows by key from all nodes at once, in the order of the keys.

use std::ops::ControlFlow;

use pq::CopyData;

use super::Found;
use super::keyed::{Batch, Lookup};
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::node::{Session, copy};
use crate::sql;
use crate::sql::{Ident, Sql};
use crate::suspect::{KeyOf, Keys};

/// Whether rows come with their commit stamps, which cost a quarter of a read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stamps {
    Read,
    Skip,
}

/// Calls `visit` with each key's position and rows, within the sessions' open transactions. The
/// rows are whole, and only a link's filter hides any. Only one key's rows are in memory at a time.
pub fn read(
    sessions: &mut [Session],
    table: &Table,
    keys: &Keys,
    lookup: Lookup,
    visit: impl FnMut(usize, &Found) -> Result<ControlFlow<()>>,
) -> Result<()> {
    read_with(sessions, table, keys, (lookup, Stamps::Skip), visit)
}

pub(super) fn read_with(
    sessions: &mut [Session],
    table: &Table,
    keys: &Keys,
    (lookup, stamps): (Lookup, Stamps),
    mut visit: impl FnMut(usize, &Found) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut found = Found::default();
    for batch in Batch::all(table, keys, lookup) {
        for (node, session) in sessions.iter_mut().enumerate() {
            let columns = columns(session, table, node, stamps);
            session.send_script(&batch.script(node, &columns, true))?;
        }
        let mut streams = sessions
            .iter_mut()
            .map(Stream::open)
            .collect::<Result<Vec<_>>>()?;
        for at in batch.span.clone() {
            found.start(keys.get(at));
            for (node, stream) in streams.iter_mut().enumerate() {
                stream.collect(at - batch.span.start + 1, |line, values| {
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

/// A row's commit stamp and values.
fn columns(session: &Session, table: &Table, node: usize, stamps: Stamps) -> Sql {
    let has_stamps = table.relations[node].heap && session.server.commit_timestamps;
    let header = match has_stamps && stamps == Stamps::Read {
        true => sql!("pg_xact_commit_timestamp_origin(t.xmin)"),
        false => sql!("null"),
    };
    let values = table
        .columns
        .iter()
        .map(|c| sql!("t.{name}", name = Ident(&c.name)));
    Sql::list([header].into_iter().chain(values))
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
            take(line, line.find('\t').map_or(line.len(), |end| end + 1));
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
