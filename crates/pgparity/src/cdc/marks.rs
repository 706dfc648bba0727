//! Marks: what must be hashed again before a tree is right.
//!
//! A mark names a key of a table, or gives a reason to hash all of it. It carries the transaction
//! that caused it, because a commit is decoded before it is visible: only a snapshot that sees
//! that transaction may clear the mark.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::{Deadline, Store, TRY_AGAIN};
use crate::context::Context;
use crate::error::{Error, Kind, Result};
use crate::node::{Access, Columns, Lsn, Session};
use crate::sql;
use crate::sql::{ArrayText, Sql};

/// Which server's WAL a position is in. A restore, a failover or a copy of the database changes it.
pub const SERVER: &str = "concat_ws('/',
    (pg_control_system()).system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8),
    (select oid from pg_database where datname = current_database()))";

#[derive(Debug, PartialEq, Eq)]
pub struct KeyMark {
    pub member: u32,
    pub xid: u64,
    /// A JSON object of each key column's text.
    pub key: String,
}

/// Marks on their way to the node, and the position up to which they are complete.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Batch {
    pub keys: Vec<KeyMark>,
    /// Per member and reason, the transactions.
    pub whole: BTreeMap<(u32, &'static str), BTreeSet<u64>>,
    pub checkpoint: Lsn,
    /// The time of the last commit read, in microseconds since 2000.
    pub as_of: Option<i64>,
}

/// Stores the marks and the checkpoint in one transaction.
pub(super) fn save(session: &mut Session, store: &Store, batch: &Batch) -> Result<()> {
    let mut script = Vec::new();
    if !batch.keys.is_empty() {
        script.push(sql!(
            "insert into {marks} (member, xid, key)
             select * from unnest({members}::oid[], {xids}::xid8[], {keys}::jsonb[])",
            marks = store.marks(),
            members = ArrayText::of(batch.keys.iter().map(|mark| mark.member.to_string())),
            xids = ArrayText::of(batch.keys.iter().map(|mark| mark.xid.to_string())),
            keys = ArrayText::of(batch.keys.iter().map(|mark| &mark.key)),
        ));
    }
    // A transaction that is visible now is visible to every later snapshot, and need not be named.
    // A table that has left the publication has no tree, or one that its fingerprint condemns.
    script.extend(batch.whole.iter().map(|((member, reason), xids)| {
        sql!(
            "insert into {marks} (member, xid, reason)
             select distinct {member}, case when not pg_visible_in_snapshot(xid, now) then xid end, {reason}
             from unnest({xids}::xid8[]) xid, pg_current_snapshot() now
             where exists(select from pg_publication_rel r join pg_publication p on p.oid = r.prpubid
                          where r.prrelid = {member} and p.pubname = {publication})",
            marks = store.marks(),
            publication = store.publication,
            member,
            reason,
            xids = ArrayText::of(xids.iter().map(u64::to_string)),
        )
    }));
    script.push(sql!(
        "update {state} set checkpoint = {checkpoint},
             as_of = coalesce(timestamptz '2000-01-01 00:00+00' + {as_of} * interval '1 microsecond', as_of)",
        state = store.state(),
        checkpoint = batch.checkpoint,
        as_of = batch.as_of,
    ));
    write(session, Sql::join(script, "; "))
}

/// Gives up on the WAL before `position`: every tree is marked, and the checkpoint moves there.
pub(super) fn skip_to(
    session: &mut Session,
    store: &Store,
    position: Lsn,
    reason: &str,
) -> Result<()> {
    let trees: Vec<super::Tracked> = store.trees(session)?;
    let members: Vec<_> = trees.into_iter().flat_map(|tree| tree.members).collect();
    let script = sql!(
        "{mark}; delete from {state}; insert into {state} values ({server}, {position}, now())",
        mark = unseen_sql(store, &members, reason),
        state = store.state(),
        server = Sql::trusted(SERVER),
        position,
    );
    write(session, script)
}

/// Marks tables whose changes until now the stream may not show.
pub fn mark_unseen(
    session: &mut Session,
    store: &Store,
    members: &[u32],
    reason: &str,
) -> Result<()> {
    write(session, unseen_sql(store, members, reason))
}

/// The changes of a transaction that is writing now may be in neither the stream nor a snapshot,
/// so each one gets a mark. `pg_locks` has 32-bit numbers, which the snapshot's own widen.
fn unseen_sql(store: &Store, members: &[u32], reason: &str) -> Sql {
    sql!(
        "with locks as materialized (select * from pg_locks where granted),
         now as (select pg_snapshot_xmax(pg_current_snapshot())::text::int8 as xid)
         insert into {marks} (member, xid, reason, unseen)
         select member, null::xid8, {reason}, true from unnest({members}) member
         union
         select write.relation,
                (now.xid + (own.transactionid::text::int8 - now.xid)::bit(32)::int4)::text::xid8, {reason}, true
         from locks write join locks own using (virtualtransaction), now
         where write.relation = any({members}) and write.mode not in ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock', 'ShareLock')
           and write.database = (select oid from pg_database where datname = current_database())
           and own.locktype = 'transactionid' and own.mode = 'ExclusiveLock'",
        marks = store.marks(),
        members = oids(members),
        reason,
    )
}

/// Waits for the transactions that were writing these tables when their changes went unseen.
pub fn wait_for_writers(
    cx: &Context,
    session: &mut Session,
    store: &Store,
    members: &[u32],
    deadline: Deadline,
) -> Result<()> {
    let query = sql!(
        "select string_agg(distinct coalesce('process ' || a.pid, 'transaction ' || m.xid::text), ', '),
                min(m.member)::regclass
         from {marks} m left join pg_stat_activity a on a.backend_xid = m.xid::xid
         where m.unseen and m.member = any({members}) and not pg_visible_in_snapshot(m.xid, pg_current_snapshot())",
        marks = store.marks(),
        members = oids(members),
    );
    let mut announce = Some(Instant::now() + Duration::from_secs(1));
    loop {
        let row = session.transact(Access::Read, &query)?;
        let (Some(writers), Some(table)) = (row.text(0), row.text(1)) else {
            return Ok(());
        };
        let node = session.name();
        if deadline.has_passed() {
            let message = format!(
                "{node}: an open transaction that wrote to {table} ({writers}) did not end within {deadline}"
            );
            return Err(
                Error::new(Kind::Timeout, message).help(format!("once it has ended, {TRY_AGAIN}"))
            );
        }
        if announce.take_if(|at| *at < Instant::now()).is_some() {
            log::info!("{node}: waiting for an open transaction that wrote to {table} ({writers})");
        }
        cx.sleep(Duration::from_millis(20))?;
    }
}

/// The statement that clears the marks whose cause the transaction's snapshot sees.
pub fn clear_sql(store: &Store, members: &[u32]) -> Sql {
    sql!(
        "delete from {marks}
         where member = any({members}) and (xid is null or pg_visible_in_snapshot(xid, (select pg_current_snapshot())))",
        marks = store.marks(),
        members = oids(members),
    )
}

/// An `oid[]` literal.
pub fn oids(members: &[u32]) -> Sql {
    sql!("'{{{list}}}'::oid[]", list = Sql::list(members))
}

/// A crash empties these tables anyway, so their commits wait for no disk and no standby.
fn write(session: &mut Session, statements: Sql) -> Result<()> {
    let script = sql!(
        "set local synchronous_commit = off; set local lock_timeout = 0; {statements}",
        statements
    );
    session.transact(Access::Write, &script).map(drop)
}
