//! Keeping one node's trees current until told to stop.
//!
//! A round stays on the stream for a while, closes it, moves the slot and applies the marks. The
//! slot can only be moved while no stream holds it, since we never report a flush.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::Trees;
use super::record::Record;
use crate::cdc::{self, Deadline, Drain};
use crate::context::Context;
use crate::error::{Kind, Result};
use crate::name::TableName;
use crate::node::{Access, Columns, Node, Session};
use crate::sql;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(15);

/// A tree that must wait longer than this is left for the next round, so that the stream goes on.
const PATIENCE: Duration = Duration::from_secs(1);

/// Trees without marks are checked for DDL only every so many rounds.
const FULL_ROUND: u64 = 6;

/// Each this much WAL that a new stream would decode again makes a round one period longer.
const WAL_PER_PERIOD: u64 = 64 << 20;

/// Returns when the job is cancelled, or with an error that retrying cannot mend.
pub fn listen(cx: &Context, node: &Arc<Node>) -> Result<()> {
    let mut retry = FIRST_RETRY;
    loop {
        let Err(error) =
            Session::open(node, &cx.cancel).and_then(|session| rounds(cx, session, &mut retry));
        match error.kind {
            Kind::Cancelled => return Ok(()),
            Kind::Input => return Err(error),
            _ => log::warn!(
                "{}; trying again in {} s",
                error.message,
                retry.as_secs_f64()
            ),
        }
        if cx.sleep(retry).is_err() {
            return Ok(());
        }
        retry = (retry * 2).min(LAST_RETRY);
    }
}

fn rounds(
    cx: &Context,
    session: Session,
    retry: &mut Duration,
) -> Result<std::convert::Infallible> {
    let mut sessions = [session];
    let mut trees = Trees::open(cx, &mut sessions, PATIENCE)?;
    let period = Duration::from_secs(
        cx.settings
            .mtree
            .cdc
            .cdc_metadata_flush_seconds
            .clamp(1, 86_400),
    );
    let mut linger = Duration::ZERO;
    let mut complaints: HashMap<TableName, String> = HashMap::new();
    for round in 0.. {
        let (session, store) = (&mut sessions[0], &mut trees.stores[0]);
        Drain {
            cx,
            session,
            store,
            deadline: Deadline::after(Duration::MAX),
            linger,
        }
        .run()?;
        if round == 0 {
            log::info!("{}: listening on the slot {}", session.name(), store.slot);
            *retry = FIRST_RETRY;
        }
        let retained =
            cdc::slot_status(session, &cx.settings)?.map_or(0, |slot| slot.retained_bytes);
        linger = period * (1 + retained / WAL_PER_PERIOD).min(30) as u32;

        let marked = session.transact(
            Access::Read,
            &sql!("select distinct member from {marks}", marks = store.marks()),
        )?;
        let marked = marked
            .iter()
            .map(|row| row.parse(0))
            .collect::<Result<Vec<u32>>>()?;
        let mut records: Vec<Record> = store.trees(session)?;
        // A tree that is not built yet belongs to the command that is building it.
        records.retain(|record| {
            record.built.is_some()
                && (round % FULL_ROUND == 0
                    || record.tracked.members.iter().any(|m| marked.contains(m)))
        });
        for Record { name, .. } in records {
            match trees.update(cx, &mut sessions, &name) {
                Ok(_) => _ = complaints.remove(&name),
                Err(error) if matches!(error.kind, Kind::Cancelled | Kind::Connection) => {
                    return Err(error);
                }
                Err(error) if complaints.get(&name) == Some(&error.message) => {}
                Err(error) => {
                    log::warn!("the tree of {name} is left for later: {}", error.message);
                    complaints.insert(name, error.message);
                }
            }
        }
    }
    unreachable!("the rounds never run out")
}
