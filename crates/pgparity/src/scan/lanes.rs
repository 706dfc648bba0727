//! Sharing the ranges among connections, under one snapshot per node or in slices.
//!
//! A lane is one session on every node, driven by one thread. The sessions that took the
//! snapshots are the first lane, and can do all the work alone: further lanes help if they get
//! their connections and locks, so a small pool or a queued `ALTER TABLE` cannot starve a scan.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use pq::Cancel;

use super::pace::Pace;
use super::{Scan, Source};
use crate::catalog::{Relation, with_partitions};
use crate::context::Context;
use crate::error::{Error, Kind, Result};
use crate::node::{self, Access, Columns, Node, Retry, Server, Session};
use crate::sql::Sql;
use crate::{parallel, sql};

pub struct Lanes<'a> {
    cx: &'a Context,
    source: &'a Source<'a>,
    leader: &'a mut [Session],
    helpers: Vec<Helper>,
    /// Per node, how a helper joins the leader; empty until the first range.
    invitations: Vec<Invitation>,
    /// Whether each range gets a transaction of its own.
    sliced: bool,
    /// Per node, the [`files`] of the table when the scan began.
    files: Vec<String>,
    pace: Pace,
    /// The ranges read so far, in all passes.
    read: AtomicUsize,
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

/// For each node, a number that changes when the table's rows move to other files. It is asked for
/// only if the scan may come to be in slices, between which the table is not locked.
pub fn files(sessions: &mut [Session], scan: &Scan) -> Result<Vec<String>> {
    if !scan.starts_in_slices() && !sessions.iter().any(|s| s.server.in_recovery) {
        return Ok(Vec::new());
    }
    let relations = &scan.table.relations;
    let answers = node::script_on_all(sessions, |node, _| files_query(&relations[node]))?;
    answers.iter().map(|answer| answer.parse(0)).collect()
}

fn files_query(relation: &Relation) -> Sql {
    sql!(
        "select coalesce(pg_catalog.sum(pg_catalog.hashoidextended(pg_catalog.pg_relation_filenode(part), 0)), 0)
         from {parts}",
        parts = with_partitions(sql!("{name}", name = relation.name).as_str())
    )
}

impl<'a> Lanes<'a> {
    pub fn new(
        cx: &'a Context,
        leader: &'a mut [Session],
        scan: &Scan,
        source: &'a Source,
        connections: usize,
        files: Vec<String>,
    ) -> Self {
        let helpers = connections.min(source.cut.ranges() as usize) - 1;
        // Before the minor releases of November 2026, a snapshot that a standby exports can lose its
        // running transactions. Whoever imports it marks their rows as aborted, which corrupts the table.
        let may_share_snapshots = leader.iter().all(|session| !session.server.in_recovery);
        Self {
            cx,
            source,
            leader,
            helpers: (0..helpers).map(|_| Helper::NotStarted).collect(),
            invitations: Vec::new(),
            sliced: scan.starts_in_slices() || (helpers > 0 && !may_share_snapshots),
            files,
            pace: Pace::new(scan.manners, &scan.table.replication.links),
            read: AtomicUsize::new(0),
        }
    }

    pub fn is_sliced(&self) -> bool {
        self.sliced
    }

    pub fn leader(&mut self) -> &mut [Session] {
        self.leader
    }

    /// Closes the helpers, and says whether the scan was in slices.
    pub fn finish(self) -> bool {
        self.sliced
    }

    /// Runs a pass until no standby cancels it. The snapshots are lost with the first such failure,
    /// so the scan goes on in slices, which are also less likely to be in the way.
    pub fn retrying<T>(&mut self, mut pass: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let (mut retry, mut furthest) = (Retry::default(), 0);
        loop {
            let before = *self.read.get_mut();
            let error = match pass(self) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let read = *self.read.get_mut() - before;
            if read > furthest {
                (retry, furthest) = (Retry::default(), read);
            }
            self.helpers.fill_with(|| Helper::NotStarted);
            retry.after(self.cx, self.leader, error)?;
            self.sliced = true;
            self.invitations.clear();
        }
    }

    /// Readies the leader's sessions, and works out how helpers join them.
    fn invite(&mut self) -> Result<()> {
        let (source, sliced, alone) = (self.source, self.sliced, self.helpers.is_empty());
        let snapshots = node::script_on_all(self.leader, |node, session| match (sliced, alone) {
            (true, _) => sql!("rollback; select null"),
            (false, true) => sql!(
                "{settings}; select null",
                settings = source.settings(node, session)
            ),
            (false, false) => sql!(
                "{settings}; select pg_catalog.pg_export_snapshot()",
                settings = source.settings(node, session)
            ),
        })?;
        for (node, (session, snapshot)) in self.leader.iter().zip(snapshots).enumerate() {
            let relation = &source.table.relations[node];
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
                snapshot = snapshot.text(0),
                settings = source.settings(node, session),
                source = relation.source(),
            );
            self.invitations.push(Invitation {
                node: session.node.clone(),
                server: session.server.clone(),
                begin: if sliced { sql!("select") } else { begin },
            });
        }
        Ok(())
    }

    /// Calls `work`, which says how many rows it saw, once for each range. It succeeds only if
    /// every call did.
    pub fn each_range(
        &mut self,
        ranges: &[u64],
        work: impl Fn(&mut [Session], u64) -> Result<u64> + Sync,
    ) -> Result<()> {
        if self.invitations.is_empty() {
            self.invite()?;
        }
        let Self {
            cx,
            source,
            sliced,
            ref files,
            ref pace,
            ref read,
            ..
        } = *self;
        // Two lanes that began at once could each take the last connection of another node's pool,
        // and wait for each other for ever.
        let beginning = Mutex::new(());
        let slice = |sessions: &mut [Session], range| {
            pace.before(cx, sessions)?;
            let began = Instant::now();
            let turn = beginning.lock().expect("no panic holds the lock");
            begin_slice(sessions, source, files)?;
            drop(turn);
            let rows = work(sessions, range)?;
            node::script_on_all(sessions, |_, _| sql!("commit"))?;
            pace.after(cx, began, rows.max(source.rows_in_range()))
        };
        let (next, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
        let take_ranges = |sessions: &mut [Session]| loop {
            let range = ranges.get(next.fetch_add(1, Ordering::Relaxed));
            let Some(&range) = range.filter(|_| !failed.load(Ordering::Relaxed)) else {
                return Ok(());
            };
            let result = match sliced {
                true => slice(sessions, range),
                false => work(sessions, range).map(drop),
            };
            result.inspect_err(|_| failed.store(true, Ordering::Relaxed))?;
            read.fetch_add(1, Ordering::Relaxed);
        };
        let joining = cx.cancel.child();
        let lanes = std::iter::once(Err(&mut *self.leader)).chain(self.helpers.iter_mut().map(Ok));
        let run = |lane: std::result::Result<&mut Helper, &mut [Session]>| match lane {
            Err(leader) => {
                let result = take_ranges(leader);
                joining.cancel();
                result
            }
            Ok(helper) => match helper.join(&self.invitations, &joining, &cx.cancel) {
                Some(sessions) => take_ranges(sessions),
                None => Ok(()),
            },
        };
        parallel::each(lanes, run).map(drop)
    }
}

/// Locks the table, and checks that its rows are where they were. Later statements take snapshots
/// of their own, so none is older than the lock.
fn begin_slice(sessions: &mut [Session], source: &Source, files: &[String]) -> Result<()> {
    let relations = &source.table.relations;
    let answers = node::script_on_all(sessions, |node, session| {
        sql!(
            "{begin}; select from {table} limit 0; {settings}; {files}",
            begin = session.begin_sql(Access::Read),
            table = relations[node].source(),
            settings = source.settings(node, session),
            files = files_query(&relations[node]),
        )
    })?;
    match (0..files.len()).find(|&node| answers[node].text(0) != Some(&files[node])) {
        Some(node) => Err(Error::database(format!(
            "{} was rewritten or repartitioned on {} during the scan",
            source.table.name, source.table.nodes[node]
        ))
        .help("the scan has to start again")),
        None => Ok(()),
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
