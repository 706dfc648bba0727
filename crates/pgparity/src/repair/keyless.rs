//! Finding the rows of a table without a key by their hashes, as a scan does. That costs a server
//! less than half as much as printing every row, and the rows themselves can stay on disk.

use super::input::value::unnested;
use super::rows::Rows;
use super::spool::Cursor;
use crate::catalog::{Table, ValueKind};
use crate::digest::Recipe;
use crate::error::Result;
use crate::node::{Access, Columns, Session, copy};
use crate::sql::{ArrayText, Ident, Sql};
use crate::suspect::{KeyOf, Keys};
use crate::{parallel, sql};

const BATCH_BYTES: usize = 1 << 20;

/// Each row's hash. The node that held a row works it out, since another may be unable to read it.
pub fn hashes(sessions: &mut [Session], table: &Table, rows: &Rows) -> Result<Keys> {
    let recipe = Recipe::random(table);
    let of_node = |(node, session): (usize, &mut Session)| {
        let mut held = rows
            .samples
            .iter()
            .filter(|s| usize::from(s.node) == node)
            .peekable();
        let (mut hashes, mut cursor) = (Vec::<i64>::new(), Cursor::default());
        while held.peek().is_some() {
            let (mut arrays, mut bytes) = (vec![ArrayText::default(); table.columns.len()], 0);
            while let Some(sample) = held.next_if(|_| bytes < BATCH_BYTES) {
                let line = cursor.line(&rows.spool, sample.held)?.unwrap_or_default();
                for (array, field) in arrays.iter_mut().zip(copy::fields(&line)) {
                    array.push(copy::value(field).as_deref());
                }
                bytes += line.len() + 1;
            }
            let query = sql!(
                "select {hash} from {arrays}, lateral (select {values}) t order by u.n",
                hash = recipe.row_hash(),
                arrays = unnested(arrays),
                values = values(table, node),
            );
            let answer = session.transact(Access::Read, &query).map_err(|error| {
                error.context("the file holds a value that does not fit its column")
            })?;
            for row in answer.iter() {
                hashes.push(row.parse(0)?);
            }
        }
        Ok(hashes.into_iter())
    };
    let mut hashes = parallel::each(sessions.iter_mut().enumerate(), of_node)?;
    let mut keys = Keys::new(KeyOf::RowHash(recipe), table.nodes.len());
    for sample in &rows.samples {
        let hash = hashes[usize::from(sample.node)].next();
        keys.push(&hash.expect("each row has a hash").to_string());
    }
    Ok(keys)
}

/// The columns of a row of `u`. What is hashed as text need not be parsed.
fn values(table: &Table, node: usize) -> Sql {
    use ValueKind::*;
    Sql::list(table.columns.iter().enumerate().map(|(at, shared)| {
        let text = sql!("u.v{at}", at);
        let value = match (shared.kind, table.relations[node].column(&shared.name)) {
            (Text | Jsonb | Other | Mixed, _) | (_, None) => text,
            // A file may spell it with fewer zeros than the column keeps.
            (Numeric, Some(column)) if column.type_name.starts_with("numeric(") => sql!(
                "{text}::{declared}",
                text,
                declared = Sql::trusted(&column.type_name)
            ),
            (_, Some(column)) => column.parse(&text),
        };
        sql!("{value} as {name}", value, name = Ident(&shared.name))
    }))
}
