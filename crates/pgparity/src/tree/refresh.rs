//! Giving one node's tree what it needs.

use serde::Serialize;

use super::build::{self, Occasion};
use super::fingerprint::Fingerprint;
use super::layout::Layout;
use super::record::{Built, Tree};
use super::survey::{self, Need, Survey};
use super::{publish, rehash};
use crate::cdc::{Deadline, Store, TRY_AGAIN, marks};
use crate::context::Context;
use crate::error::{Error, Kind, Result, sqlstate};
use crate::node::{Access, Columns, Session};
use crate::sql;
use crate::sql::Sql;

/// What was done to a tree.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Work {
    pub leaves_rehashed: u64,
    /// Why every row was hashed, if it was.
    pub rebuilt: Option<String>,
}

pub struct Refresh<'a> {
    pub cx: &'a Context,
    pub session: &'a mut Session,
    pub store: &'a Store,
    pub layout: &'a Layout,
    pub deadline: Deadline,
    /// The user's limit on the server processes that work for us.
    pub max_connections: Option<usize>,
}

/// Begins the one transaction that may write to a tree. The locks come before the snapshot, which
/// must see the last writer's work; an advisory lock would take its snapshot before it waits.
pub fn lock(session: &mut Session, tree: &Tree, deadline: Deadline) -> Result<()> {
    let begin = sql!(
        "{begin}; set local synchronous_commit = off; {patience}; lock table {leaves} in exclusive mode",
        begin = session.begin_sql(Access::WriteSnapshot),
        patience = deadline.lock_timeout(),
        leaves = tree.leaves,
    );
    session
        .script(&begin)
        .map_err(|error| match error.is(sqlstate::LOCK_NOT_AVAILABLE) {
            true => {
                let message = format!(
                    "{}: another process was still writing the tree of {} after {deadline}",
                    session.name(),
                    tree.name
                );
                Error::new(Kind::Timeout, message).help(TRY_AGAIN)
            }
            false => error,
        })?;
    let lock = sql!(
        "set local lock_timeout = {ms}; lock table {table} in access share mode",
        ms = session.node.lock_timeout_ms,
        table = tree.name,
    );
    session.script(&lock).map(drop)
}

impl Refresh<'_> {
    /// Meets the need that a survey showed, with marks from before this call. Returns `None` if
    /// the table changed meanwhile, so that the layout may no longer fit it.
    pub fn run(mut self, seen: &Survey, need: Need) -> Result<Option<Work>> {
        let mut expected = seen.observed.clone();
        if let Need::SetUp(reason) = &need {
            expected = publish::set_up(self.session, self.store, self.layout, self.deadline)?;
            if expected
                .fingerprint
                .table_change_since(&seen.observed.fingerprint)
                .is_some()
            {
                return Ok(None);
            }
            marks::mark_unseen(self.session, self.store, &expected.members, reason)?;
        }
        if need != Need::Rehash {
            marks::wait_for_writers(
                self.cx,
                self.session,
                self.store,
                &expected.members,
                self.deadline,
            )?;
        }
        lock(self.session, &self.layout.tree, self.deadline)?;
        let work = self.hash(&expected.fingerprint, need, seen.built().is_some())?;
        match work {
            Some(_) => self.session.commit()?,
            None => self.session.rollback()?,
        }
        Ok(work)
    }

    fn hash(
        &mut self,
        expected: &Fingerprint,
        earlier: Need,
        announce: bool,
    ) -> Result<Option<Work>> {
        let now = survey::survey(self.session, self.store, &self.layout.tree)?;
        let fits = now.record.as_ref().is_some_and(|record| {
            record.layout == self.layout.key && record.tracked.members == now.observed.members
        });
        if !fits || !now.observed.published || now.observed.fingerprint != *expected {
            return Ok(None);
        }
        let members = &now.observed.members;
        let occasion = match earlier {
            Need::SetUp(_) => Occasion::SetUp,
            _ => Occasion::Churn,
        };
        let mut work = Work::default();
        work.rebuilt = match (now.need(self.layout), earlier) {
            // Another process has done the work while this one waited for the lock.
            (Need::Nothing, _) => return Ok(Some(work)),
            (Need::SetUp(_) | Need::Rebuild(_), Need::SetUp(reason))
            | (Need::Rebuild(reason), _) => Some(reason),
            (Need::SetUp(_), _) => return Ok(None),
            (Need::Rehash, _) => match self.rehash(members)? {
                Some(leaves) => {
                    work.leaves_rehashed = leaves;
                    None
                }
                None => Some("a marked key no longer fits the key's type".to_owned()),
            },
        };
        if let Some(reason) = &work.rebuilt {
            if announce {
                log::info!(
                    "{}: rebuilding the tree of {}: {reason}",
                    self.session.name(),
                    self.layout.tree.name
                );
            }
            self.rebuild(&now, occasion)?;
        }
        self.session
            .script(&marks::clear_sql(self.store, members))?;
        Ok(Some(work))
    }

    /// `None` if a mark was made before the key's type changed, and cannot be read any more.
    fn rehash(&mut self, members: &[u32]) -> Result<Option<u64>> {
        self.session.script(&sql!("savepoint rehashing"))?;
        match rehash::rehash(self.session, self.layout, &marked_keys(self.store, members)) {
            Err(error)
                if error
                    .sqlstate
                    .as_ref()
                    .is_some_and(|code| code.starts_with("22") || code.starts_with("23")) =>
            {
                self.session
                    .script(&sql!("rollback to rehashing"))
                    .map(|_| None)
            }
            leaves => leaves.map(Some),
        }
    }

    fn rebuild(&mut self, now: &Survey, occasion: Occasion) -> Result<()> {
        let facts = self.session.script(&sql!(
            "select floor(extract(epoch from now())), (select coalesce(sum(pg_relation_size(m)), 0) from unnest({members}) m)",
            members = marks::oids(&now.observed.members),
        ))?;
        let bytes = facts.parse(1)?;
        let allowed = self.session.server.parallelism;
        let workers = self.max_connections.unwrap_or(allowed).clamp(1, allowed) - 1;
        let rows = build::rebuild(self.cx, self.session, self.layout, occasion, bytes, workers)?;
        let mut record = now.record.clone().expect("a tree that fits has a record");
        (record.tracked.rows, record.tracked.bytes) = (rows, bytes);
        record.built = Some(Built {
            recipe: self.layout.recipe.clone(),
            leaf_rows: self.layout.leaf_rows,
            fingerprint: now.observed.fingerprint.clone(),
            at: jiff::Timestamp::from_second(facts.parse(0)?).unwrap_or_default(),
        });
        self.session
            .script(&self.layout.tree.store(&record))
            .map(drop)
    }
}

/// A query for the marked keys of a table.
pub fn marked_keys(store: &Store, members: &[u32]) -> Sql {
    sql!(
        "select key from {marks} where member = any({members}) and key is not null",
        marks = store.marks(),
        members = marks::oids(members),
    )
}
