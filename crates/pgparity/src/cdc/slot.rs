//! Our replication slot: its state, whose turn it is, and moving it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Deadline, Store, TRY_AGAIN, marks};
use crate::config::Settings;
use crate::context::Context;
use crate::error::{Error, Kind, Result, sqlstate};
use crate::node::{Access, Columns, Lsn, Session};
use crate::sql;
use crate::sql::Sql;

/// The first half of the advisory lock that goes with the slot: "pgpa".
const LOCK_CLASS: u32 = 0x7067_7061;

/// WAL that is not worth a second look at the slot to be rid of.
pub(super) const LITTLE_WAL: u64 = 4 << 20;

/// The checkpoint and the slot, as of one moment.
#[derive(Debug, Deserialize)]
pub(super) struct State {
    /// `None` after a crash, or if it is a position in another server's WAL.
    checkpoint: Option<u64>,
    pub slot: Option<Slot>,
    pub recent_xid: u64,
    now: u64,
}

#[derive(Debug, Deserialize)]
pub(super) struct Slot {
    /// False if the name belongs to a slot of another database, which cannot be ours.
    pub here: bool,
    pub usable: bool,
    active: bool,
    confirmed: Option<u64>,
    restart: Option<u64>,
}

impl Slot {
    pub fn confirmed(&self) -> Lsn {
        Lsn(self.confirmed.unwrap_or(0))
    }

    /// Where a new stream starts decoding.
    pub fn restart(&self) -> Lsn {
        Lsn(self.restart.unwrap_or(0))
    }
}

impl State {
    pub fn read(session: &mut Session, store: &Store) -> Result<Self> {
        let query = sql!(
            "select json_build_object(
                 'checkpoint', (select checkpoint - '0/0' from {state} where server = {server}),
                 'slot', (
                     select json_build_object(
                         'here', database is not distinct from current_database(), 'active', active,
                         'usable', coalesce(plugin = 'pgoutput' and wal_status <> 'lost' and restart_lsn is not null
                                            and to_json(s) ->> 'invalidation_reason' is null, false),
                         'confirmed', confirmed_flush_lsn - '0/0', 'restart', restart_lsn - '0/0')
                     from pg_replication_slots s where slot_name = {slot}),
                 'recent_xid', pg_snapshot_xmax(pg_current_snapshot())::text::int8,
                 'now', pg_current_wal_lsn() - '0/0')",
            state = store.state(),
            server = Sql::trusted(marks::SERVER),
            slot = store.slot,
        );
        session.transact(Access::Read, &query)?.json()
    }

    pub fn checkpoint(&self) -> Option<Lsn> {
        self.checkpoint.map(Lsn)
    }

    /// Why the slot cannot continue from the checkpoint, if it cannot. The slot's own position may
    /// be behind the checkpoint, as it is after a restart.
    pub fn gap(&self) -> Option<&'static str> {
        match (&self.slot, self.checkpoint()) {
            (None | Some(Slot { here: false, .. }), _) => Some("the replication slot was gone"),
            (Some(Slot { usable: false, .. }), _) => Some("the replication slot was invalidated"),
            (_, None) => Some("the server crashed, failed over or was restored"),
            (Some(slot), Some(checkpoint)) if slot.confirmed() > checkpoint => {
                Some("something else advanced or recreated the replication slot")
            }
            _ => None,
        }
    }
}

/// What a DBA wants to know of our slot.
#[derive(Clone, Debug, Serialize)]
pub struct SlotStatus {
    pub name: String,
    /// The WAL that the server keeps for it.
    pub retained_bytes: u64,
    /// The WAL that has not been drained.
    pub lag_bytes: u64,
    pub active: bool,
    /// Why every tree will be rebuilt, if it will.
    pub gap: Option<&'static str>,
}

/// The status of the database's slot, if it has trees. No transaction may be open.
pub fn slot_status(session: &mut Session, settings: &Settings) -> Result<Option<SlotStatus>> {
    let Some(store) =
        Store::find(session, &settings.mtree.schema)?.filter(|_| !session.server.in_recovery)
    else {
        return Ok(None);
    };
    let state = State::read(session, &store)?;
    let slot = state.slot.as_ref().filter(|slot| slot.here);
    let behind = |position: Option<u64>| position.map_or(0, |at| state.now.saturating_sub(at));
    Ok(Some(SlotStatus {
        name: store.slot,
        retained_bytes: behind(slot.and_then(|slot| slot.restart)),
        lag_bytes: behind(state.checkpoint),
        active: slot.is_some_and(|slot| slot.active),
        gap: state.gap(),
    }))
}

/// The name for a new slot. Names are server-wide, so the default one includes the database's.
pub(super) fn free_name(cx: &Context, session: &mut Session) -> Result<String> {
    let query = sql!(
        "select name, exists(select from pg_replication_slots where slot_name = name)
         from (select coalesce(nullif({configured}, ''), case
                   when datname ~ '^[a-z0-9_]{{1,50}}$' then 'pgparity_' || datname
                   else 'pgparity_' || left(regexp_replace(lower(datname), '[^a-z0-9]', '_', 'g'), 40) || '_' || oid end)
               from pg_database where datname = current_database()) chosen(name)",
        configured = cx.settings.mtree.cdc.slot_name,
    );
    let row = session.transact(Access::Read, &query)?;
    let name: String = row.parse(0)?;
    match row.flag(1) {
        false => Ok(name),
        true => Err(Error::database(format!(
            "{}: a replication slot named {name} exists already",
            session.name()
        ))
        .help(
            "that slot is not ours, so it stays as it is; set mtree.cdc.slot_name to another name",
        )),
    }
}

/// Replaces a slot that is missing or of no use, and returns where the new one starts.
pub(super) fn create(
    cx: &Context,
    session: &mut Session,
    store: &mut Store,
    state: &State,
    deadline: Deadline,
) -> Result<Lsn> {
    match &state.slot {
        Some(slot) if slot.here => drop_slot(cx, session, store, deadline)?,
        Some(_) => {
            store.slot = free_name(cx, session)?;
            let record = sql!(
                "set local synchronous_commit = local; {record}",
                record = store.record()
            );
            session.transact(Access::Write, &record)?;
        }
        None => {}
    }
    let create = sql!(
        "{patience}; select lsn from pg_create_logical_replication_slot({slot}, 'pgoutput')",
        patience = deadline.lock_timeout(),
        slot = store.slot,
    );
    match session.transact(Access::Read, &create) {
        Err(error) if error.is(sqlstate::LOCK_NOT_AVAILABLE) => Err(Error::new(
            Kind::Timeout,
            format!(
                "{}: a new replication slot waits for every open transaction that has written, and one did not end within {deadline}",
                session.name()
            ),
        )
        .help(format!("once it has ended, {TRY_AGAIN}"))),
        created => created?.parse(0),
    }
}

/// Drops the slot once it is our turn. The turn lasts as long as the session that is returned.
pub(super) fn remove(
    cx: &Context,
    session: &mut Session,
    store: &Store,
    deadline: Deadline,
) -> Result<Session> {
    let mut turn = Session::join(&session.node, &session.server, &cx.cancel)?;
    let take = sql!(
        "{begin}; {patience}; select pg_advisory_xact_lock({key})",
        begin = turn.begin_sql(Access::Read),
        patience = deadline.lock_timeout(),
        key = lock_key(store)
    );
    turn.script(&take)
        .map_err(|error| match error.is(sqlstate::LOCK_NOT_AVAILABLE) {
            true => in_use(session, store, deadline),
            false => error,
        })?;
    drop_slot(cx, session, store, deadline)?;
    Ok(turn)
}

fn drop_slot(cx: &Context, session: &mut Session, store: &Store, deadline: Deadline) -> Result<()> {
    let drop = sql!(
        "select pg_drop_replication_slot(slot_name) from pg_replication_slots
         where slot_name = {slot} and database = current_database()",
        slot = store.slot,
    );
    loop {
        match session.transact(Access::Read, &drop) {
            Err(error) if error.is(sqlstate::OBJECT_IN_USE) => pause(cx, session, store, deadline)?,
            other => return other.map(|_| ()),
        }
    }
}

/// Waits a moment for whoever has the slot, unless the time is up.
pub(super) fn pause(
    cx: &Context,
    session: &Session,
    store: &Store,
    deadline: Deadline,
) -> Result<()> {
    match deadline.has_passed() {
        true => Err(in_use(session, store, deadline)),
        false => cx.sleep(
            Duration::from_millis(5)
                .max((deadline.limit - deadline.left()) / 20)
                .min(Duration::from_millis(250)),
        ),
    }
}

fn in_use(session: &Session, store: &Store, deadline: Deadline) -> Error {
    let (node, slot) = (session.name(), &store.slot);
    let message = format!(
        "{node} did not catch up within {deadline}: another process is using the slot {slot}"
    );
    Error::new(Kind::Timeout, message).help(TRY_AGAIN)
}

fn lock_key(store: &Store) -> Sql {
    sql!(
        "{class}, hashtext({schema})",
        class = LOCK_CLASS,
        schema = store.schema
    )
}

/// Takes the turn, if it is free. The server knows who is streaming, but a turn also covers the
/// gaps between streaming, storing the checkpoint and moving the slot.
pub(super) fn try_turn(replication: &mut Session, store: &Store) -> Result<bool> {
    let take = sql!("select pg_try_advisory_lock({key})", key = lock_key(store));
    Ok(replication.script(&take)?.flag(0))
}

/// Writes a running-transactions record now. A slot's restart position can only move to one, and
/// the server writes them 15 s apart, so until then every stream would decode the backlog again.
pub(super) fn log_running_transactions(session: &mut Session) -> Result<()> {
    let allowed =
        sql!("select has_function_privilege(to_regproc('pg_log_standby_snapshot'), 'execute')");
    let log = match session.transact(Access::Read, &allowed)?.flag(0) {
        true => sql!("select pg_log_standby_snapshot()"),
        // Creating a slot writes the record first, so it serves even if it then times out.
        false => sql!(
            "set local lock_timeout = 100;
             select pg_drop_replication_slot(slot_name)
             from pg_create_logical_replication_slot('pgparity_temporary_' || pg_backend_pid(), 'pgoutput', true)"
        ),
    };
    match session.transact(Access::Read, &log) {
        Err(error) if error.kind == Kind::Database => log::debug!("{}", error.message),
        other => _ = other?,
    }
    Ok(())
}

/// The slot on its way to the checkpoint, while the job goes on. Dropping this waits for it.
pub struct Release(Session);

impl Release {
    /// Starts moving the slot to a stored checkpoint, and then gives up the turn. One advance takes
    /// the restart position only as far as the first running-transactions record; a second one
    /// takes it to the last.
    pub(super) fn start(mut replication: Session, store: &Store, checkpoint: Lsn) -> Result<Self> {
        let advance = sql!(
            "select pg_replication_slot_advance(slot_name, {checkpoint}) from pg_replication_slots
             where slot_name = {slot} and confirmed_flush_lsn <= {checkpoint}",
            checkpoint,
            slot = store.slot,
        );
        replication.send_script(&sql!(
            "{advance}; {advance} and {checkpoint} - restart_lsn > {little}; select pg_advisory_unlock({key})",
            advance,
            checkpoint,
            little = LITTLE_WAL,
            key = lock_key(store),
        ))?;
        Ok(Self(replication))
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        match self.0.receive() {
            Err(error) if error.kind != Kind::Cancelled => {
                log::warn!(
                    "the slot keeps its WAL until the next drain: {}",
                    error.message
                );
            }
            _ => {}
        }
    }
}
