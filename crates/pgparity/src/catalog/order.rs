//! What it costs to read a table in the order of its key.

use super::{Relation, with_partitions};
use crate::error::Result;
use crate::node::{Columns, Session};
use crate::sql;

/// How a heap lies with respect to a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Neighbours by key mostly share a page, or the statistics do not say.
    Kept,
    /// Each row is a jump to another page.
    Shuffled,
    /// And the table is larger than the shared buffers, so that a jump is a read.
    ShuffledAndLarge,
}

impl Order {
    /// By the statistics of the key's first `column`, within the session's open transaction. Only
    /// partitions are analysed by themselves, so their parent's are not used.
    pub fn of(session: &mut Session, relation: &Relation, column: &str) -> Result<Self> {
        let query = sql!(
            "set local search_path = pg_catalog, pg_temp;
             select sum(abs(s.correlation) * c.relpages) < 0.9 * sum(c.relpages),
                    {bytes} > pg_size_bytes(current_setting('shared_buffers'))
             from {parts}
             join pg_class c on c.oid = part and c.relkind <> 'p'
             join pg_namespace n on n.oid = c.relnamespace,
             lateral (select correlation from pg_stats
                      where schemaname = n.nspname and tablename = c.relname and attname = {column}
                        and not inherited and correlation is not null offset 0) s",
            bytes = relation.bytes,
            parts = with_partitions(sql!("{name}", name = relation.name).as_str()),
            column,
        );
        let row = session.script(&query)?;
        Ok(match (row.flag(0), row.flag(1)) {
            (false, _) => Self::Kept,
            (true, false) => Self::Shuffled,
            (true, true) => Self::ShuffledAndLarge,
        })
    }
}
