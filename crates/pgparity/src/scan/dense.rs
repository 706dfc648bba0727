//! Going without the first pass where so many rows differ that it would rule no bucket out.

use std::ops::ControlFlow;

use super::{Scan, Source};
use crate::catalog::Relation;
use crate::confirm::{self, Lookup};
use crate::error::Result;
use crate::node::{self, Columns, Session, copy};
use crate::sql;
use crate::sql::{Ident, Sql};
use crate::suspect::{KeyOf, Keys};

/// So many rows are sampled, and this many of them must differ.
const SAMPLED: u32 = 128;
const DIFFERING: usize = 4;

/// Looks a sample of the largest node's rows up on every node, in the open transactions. A wrong
/// answer costs only time.
pub fn is_dense(sessions: &mut [Session], scan: &Scan) -> Result<bool> {
    let table = scan.table;
    let can_look_up = (0..sessions.len()).all(|node| table.key_index(node).is_some())
        && !table.relations.iter().any(Relation::has_many_partitions);
    let largest = (0..sessions.len()).max_by_key(|&node| table.relations[node].rows);
    let Some(node) = largest.filter(|_| can_look_up && scan.is_whole() && scan.sample.is_none())
    else {
        return Ok(false);
    };
    let (session, relation) = (&mut sessions[node], &table.relations[node]);
    // About one row from each of that many pages, since neighbours tend to differ together.
    let of_pages = (f64::from(SAMPLED) / (relation.bytes >> 13) as f64).min(1.0);
    session.script(&sql!(
        "copy (select {key} from {source} tablesample system ({percent}) order by random() limit {rows}) to stdout",
        key = Sql::list(table.key_columns().map(|column| Ident(&column.name))),
        source = relation.source(),
        percent = (100.0 * of_pages).to_string(),
        rows = SAMPLED,
    ))?;
    let mut keys = Keys::new(KeyOf::Columns(table.key.clone()), table.nodes.len());
    while let Some(row) = session.copy_row()? {
        keys.push(copy::line(&row)?);
    }
    let mut differing = 0;
    confirm::read(sessions, table, &keys, Lookup::Index, |_, found| {
        differing += usize::from(found.differs());
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(differing >= DIFFERING)
}

/// The number of rows on each node, in the open transactions.
pub fn count(sessions: &mut [Session], source: &Source) -> Result<Vec<u64>> {
    let answers = node::script_on_all(sessions, |node, session| {
        sql!(
            "{settings}; select count(*) from {table}",
            settings = source.settings(node, session),
            table = source.table.relations[node].source(),
        )
    })?;
    answers.iter().map(|answer| answer.parse(0)).collect()
}
