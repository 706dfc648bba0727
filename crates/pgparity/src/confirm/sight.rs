//! Quick looks at suspects: a hash and a version for each key, in one round trip.

use super::keyed::{Batch, Lookup};
use super::ledger::Sighting;
use super::subset;
use crate::catalog::Table;
use crate::digest::Recipe;
use crate::error::{Error, Result};
use crate::node::{self, Access, Session, copy};
use crate::sql;
use crate::sql::Sql;
use crate::suspect::Keys;

pub(super) struct Sight<'a> {
    table: &'a Table,
    lookup: Lookup,
    row_hash: Sql,
}

impl<'a> Sight<'a> {
    pub fn new(table: &'a Table, lookup: Lookup) -> Self {
        let row_hash = Recipe::random(table).row_hash();
        Self {
            table,
            lookup,
            row_hash,
        }
    }

    /// Reads the keys `times` times, each under a new snapshot, and calls `see` with a key's
    /// position and its sighting on each node. No transaction may be open.
    pub fn look(
        &self,
        sessions: &mut [Session],
        keys: &Keys,
        times: usize,
        mut see: impl FnMut(usize, &[Sighting]),
    ) -> Result<()> {
        let nodes = sessions.len();
        for batch in Batch::all(self.table, keys, self.lookup) {
            let begun = !self.table.relations.iter().all(|relation| relation.heap);
            if begun {
                node::begin_on_all(sessions, Access::Read)?;
            }

            for (node, session) in sessions.iter_mut().enumerate() {
                let xmin = Sql::trusted(if self.table.relations[node].heap {
                    "t.xmin"
                } else {
                    "0"
                });
                let query = batch.query(node, &sql!("{hash}, {xmin}", hash = self.row_hash, xmin));
                let read = sql!("copy ({query}) to stdout", query);
                session.send_script(&sql!(
                    "{begin}; {settings}; {reads}; commit",
                    begin = if begun {
                        sql!("")
                    } else {
                        session.begin_sql(Access::Read)
                    },
                    settings = batch.settings(node),
                    reads = Sql::join(std::iter::repeat_n(&read, times), "; "),
                ))?;
            }
            for _ in 0..times {
                let mut sightings = vec![Sighting::default(); batch.span.len() * nodes];
                for (node, session) in sessions.iter_mut().enumerate() {
                    session.receive()?;
                    while let Some(row) = session.copy_row()? {
                        let added = add(&mut sightings, nodes, node, copy::line(&row)?);
                        added.ok_or_else(|| {
                            Error::database("the server sent a row without a hash")
                        })?;
                    }
                }
                for (at, on_nodes) in batch.span.clone().zip(sightings.chunks(nodes)) {
                    see(at, on_nodes);
                }
            }
        }
        Ok(())
    }
}

/// Counts a line of key number, row hash and `xmin`. A key can have several rows, in any order.
fn add(sightings: &mut [Sighting], nodes: usize, node: usize, line: &str) -> Option<()> {
    let mut numbers = copy::fields(line).map(|field| field.parse::<i64>().ok());
    let mut next = || numbers.next().flatten();
    let key = usize::try_from(next()? - 1).ok()?;
    let sighting = sightings.get_mut(key * nodes + node)?;
    sighting.value = sighting.value.wrapping_add(next()? as u64 | 1);
    sighting.version = sighting.version.wrapping_add(next()? as u64);
    Some(())
}

/// The keys whose rows do not read as equal now. No transaction may be open.
pub fn still_differing(sessions: &mut [Session], table: &Table, keys: &Keys) -> Result<Keys> {
    let mut differing = Vec::new();
    Sight::new(table, Lookup::Heap).look(sessions, keys, 1, |at, nodes| {
        differing.extend(
            nodes
                .iter()
                .any(|n| n.value != nodes[0].value)
                .then_some(at),
        );
    })?;
    Ok(subset(table, keys, &differing))
}
