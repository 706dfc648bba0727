//! A point in a node's WAL that is past every commit visible now, and that readers reach at once.
//!
//! The write and flush positions miss asynchronous commits, and the insert position is not
//! flushed for up to 15 s. A committed logical message has neither fault, and needs no privilege.

use super::{Access, Columns, Lsn, Session};
use crate::error::Result;
use crate::sql;

/// The prefix of our logical messages, which other consumers of the WAL may see.
pub const PREFIX: &str = "pgparity";

/// Commits a marker and returns its position, which lies just before its commit record. No
/// transaction may be open.
pub fn emit(session: &mut Session) -> Result<Lsn> {
    let emit = sql!(
        "set local synchronous_commit = local;
         select pg_logical_emit_message(true, {prefix}, ''::text)",
        prefix = PREFIX
    );
    session.transact(Access::Write, &emit)?.parse(0)
}
