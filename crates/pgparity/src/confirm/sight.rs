//! Quick looks at suspects: a hash and a version for each key, in one round trip.

use super::keyed::{Batch, Lookup};
use super::ledger::Sighting;
use super::subset;
use crate::catalog::Table;
use crate::digest::Recipe;
use crate::error::{Error, Result};
use crate::node::{self, Access, Session, copy};
use crate::sql::Sql;
use crate::suspect::Keys;
use crate::{parallel, sql};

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

    /// Reads the keys `times` times, and calls `see` with a key's position and its sighting on each
    /// node. Each read has a new snapshot, unless the sessions' transactions are open.
    pub fn look(
        &self,
        sessions: &mut [Session],
        keys: &Keys,
        times: usize,
        mut see: impl FnMut(usize, &[Sighting]),
    ) -> Result<()> {
        let is_open = sessions[0].connection().in_transaction();
        for batch in Batch::all(self.table, keys, self.lookup) {
            let begun = is_open || !self.table.relations.iter().all(|relation| relation.heap);
            if begun && !is_open {
                node::begin_on_all(sessions, Access::Read)?;
            }
            for (node, session) in sessions.iter_mut().enumerate() {
                let xmin = Sql::trusted(if self.table.relations[node].heap {
                    "t.xmin"
                } else {
                    "0"
                });
                let columns = sql!("{hash}, {xmin}", hash = self.row_hash, xmin);
                let begin = (!begun).then(|| session.begin_sql(Access::Read));
                let reads = std::iter::repeat_n(batch.script(node, &columns, false), times);
                let end = (!is_open).then(|| sql!("commit"));
                session.send_script(&Sql::join(begin.into_iter().chain(reads).chain(end), "; "))?;
            }
            // A node whose answer is not being read would soon stop to wait.
            let (span, mut on_nodes) = (batch.span, Vec::new());
            let seen = parallel::each(sessions.iter_mut(), |session| {
                let mut sightings = vec![Sighting::default(); span.len() * times];
                for sightings in sightings.chunks_mut(span.len()) {
                    session.receive()?;
                    while let Some(row) = session.copy_row()? {
                        add(sightings, copy::line(&row)?).ok_or_else(|| {
                            Error::database("the server sent a row without a hash")
                        })?;
                    }
                }
                Ok(sightings)
            })?;
            for (place, at) in span.clone().cycle().take(span.len() * times).enumerate() {
                on_nodes.clear();
                on_nodes.extend(seen.iter().map(|sightings| sightings[place]));
                see(at, &on_nodes);
            }
        }
        Ok(())
    }
}

/// Counts a line of key number, row hash and `xmin`. A key can have several rows, in any order.
fn add(sightings: &mut [Sighting], line: &str) -> Option<()> {
    let mut numbers = copy::fields(line).map(|field| field.parse::<i64>().ok());
    let mut next = || numbers.next().flatten();
    let key = usize::try_from(next()? - 1).ok()?;
    let sighting = sightings.get_mut(key)?;
    sighting.value = sighting.value.wrapping_add(next()? as u64 | 1);
    sighting.version = sighting.version.wrapping_add(next()? as u64);
    Some(())
}

/// The keys whose rows do not read as equal now. No transaction may be open.
pub fn still_differing(sessions: &mut [Session], table: &Table, keys: &Keys) -> Result<Keys> {
    unequal(sessions, table, keys, Lookup::Heap)
}

/// The keys whose rows do not hash alike on all nodes.
pub fn unequal(
    sessions: &mut [Session],
    table: &Table,
    keys: &Keys,
    lookup: Lookup,
) -> Result<Keys> {
    let mut differing = Vec::new();
    Sight::new(table, lookup).look(sessions, keys, 1, |at, nodes| {
        differing.extend(
            nodes
                .iter()
                .any(|n| n.value != nodes[0].value)
                .then_some(at),
        );
    })?;
    Ok(subset(table, keys, &differing))
}
