//! Sharing the ranges among connections, under one snapshot per node.
//!
//! A lane is one session on every node, driven by one thread. The sessions that took the
//! snapshots are the first lane, and can do all the work alone: further lanes help if they get
//! their connections and locks, so a small pool or a queued `ALTER TABLE` cannot starve a scan.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use pq::Cancel;

use super::Source;
use crate::context::Context;
use crate::error::{Error, Kind, Result};
use crate::node::{Access, Columns, Node, Server, Session};
use crate::sql::Sql;
use crate::{parallel, sql};

pub struct Lanes<'a> {
    leader: &'a mut [Session],
    helpers: Vec<Helper>,
    /// Per node, how a helper joins the leader's snapshot.
    invitations: Vec<Invitation>,
    ranges: u64,
    cancel: Cancel,
}

struct Invitation {
    node: Arc<Node>,
    server: Arc<Server>,
    begin: Sql,
}

enum Helper {
    NotStarted,
    Ready(Vec<Session>),
    Unavailable,
}

impl<'a> Lanes<'a> {
    pub fn new(
        cx: &Context,
        leader: &'a mut [Session],
        source: &Source,
        connections: usize,
    ) -> Result<Self> {
        let helpers = connections.min(source.ranges as usize) - 1;
        let export = match helpers {
            0 => sql!("select null"),
            _ => sql!("select pg_catalog.pg_export_snapshot()"),
        };
        for session in leader.iter_mut() {
            session.send_script(&sql!(
                "{settings}; {export}",
                settings = source.settings(session),
                export
            ))?;
        }
        let invite = |(session, relation): (&mut Session, &crate::catalog::Relation)| {
            let snapshot: Option<String> = session.receive()?.optional(0)?;
            // A materialized view cannot be named in LOCK; the leader's lock keeps it in place.
            let lock = match relation.kind {
                'm' => sql!("set local lock_timeout = 1"),
                _ => sql!(
                    "lock table {source} in access share mode nowait",
                    source = relation.source()
                ),
            };
            let begin = sql!(
                "{begin}; {lock}; set transaction snapshot {snapshot}; {settings}; select from {source} limit 0",
                begin = session.begin_sql(Access::Snapshot),
                lock,
                snapshot,
                settings = source.settings(session),
                source = relation.source(),
            );
            Ok(Invitation {
                node: session.node.clone(),
                server: session.server.clone(),
                begin,
            })
        };
        let invitations = leader
            .iter_mut()
            .zip(&source.table.relations)
            .map(invite)
            .collect::<Result<_>>()?;
        Ok(Self {
            leader,
            helpers: (0..helpers).map(|_| Helper::NotStarted).collect(),
            invitations,
            ranges: source.ranges,
            cancel: cx.cancel.clone(),
        })
    }

    /// Calls `work` once for each range. It succeeds only if every call did.
    pub fn each_range(
        &mut self,
        work: impl Fn(&mut [Session], u64) -> Result<()> + Sync,
    ) -> Result<()> {
        let (next, failed) = (AtomicU64::new(0), AtomicBool::new(false));
        let ranges = self.ranges;
        let take_ranges = |sessions: &mut [Session]| loop {
            let range = next.fetch_add(1, Ordering::Relaxed);
            if range >= ranges || failed.load(Ordering::Relaxed) {
                return Ok(());
            }
            work(sessions, range).inspect_err(|_| failed.store(true, Ordering::Relaxed))?;
        };
        let joining = self.cancel.child();
        let lanes = std::iter::once(Err(&mut *self.leader)).chain(self.helpers.iter_mut().map(Ok));
        let run = |lane: std::result::Result<&mut Helper, &mut [Session]>| match lane {
            Err(leader) => {
                let result = take_ranges(leader);
                joining.cancel();
                result
            }
            Ok(helper) => match helper.join(&self.invitations, &joining, &self.cancel) {
                Some(sessions) => take_ranges(sessions),
                None => Ok(()),
            },
        };
        parallel::each(lanes, run).map(drop)
    }
}

impl Helper {
    /// The helper's sessions, opened on first use. `joining` fires when the work has run out.
    fn join(
        &mut self,
        invitations: &[Invitation],
        joining: &Cancel,
        cancel: &Cancel,
    ) -> Option<&mut [Session]> {
        if let Self::NotStarted = self {
            let opened = parallel::each(invitations, |invitation| {
                let mut session = Session::join(&invitation.node, &invitation.server, joining)?;
                session.script(&invitation.begin)?;
                session.connection().set_cancel(cancel.clone());
                Ok(session)
            });
            match opened {
                Ok(sessions) => *self = Self::Ready(sessions),
                Err(Error {
                    kind: Kind::Cancelled,
                    ..
                }) => {}
                Err(error) => {
                    log::debug!("scanning with one connection fewer: {}", error.message);
                    *self = Self::Unavailable;
                }
            }
        }
        match self {
            Self::Ready(sessions) => Some(sessions),
            _ => None,
        }
    }
}
