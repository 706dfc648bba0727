//! The trees of a set of nodes: draining for them, keeping them current and comparing them.

use std::time::Duration;

use jiff::Timestamp;

use super::layout::Layout;
use super::locate::{self, Side};
use super::preflight;
use super::record::Tree;
use super::refresh::{Refresh, Work};
use super::survey::{self, Need, Survey};
use super::view::{Purpose, View};
use crate::cdc::{CaughtUp, Deadline, Drain, Release, Store};
use crate::compare::{self, Comparison, Method, Request};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::name::TableName;
use crate::node::Session;
use crate::sql::Sql;
use crate::{parallel, sql};

/// How often a table may change under a refresh before the command gives up.
const ATTEMPTS: usize = 6;

/// Every method takes the sessions that [`open`](Self::open) was given, with no transaction open.
pub struct Trees {
    pub(super) stores: Vec<Store>,
    caught_up: Option<Vec<CaughtUp>>,
    releases: Vec<Release>,
    /// The limit on each wait.
    pub(super) timeout: Duration,
}

/// A tree that is current.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Ready {
    pub node: String,
    pub rows: u64,
    pub leaf_rows: u64,
    #[serde(flatten)]
    pub work: Work,
}

impl Trees {
    /// The trees as they stand. Until [`catch_up`](Self::catch_up), equal ones prove nothing.
    pub fn open(cx: &Context, sessions: &mut [Session], timeout: Duration) -> Result<Self> {
        let stores = parallel::each(sessions, |session| {
            if session.server.in_recovery {
                let message = format!("{} is a standby, which cannot keep trees", session.name());
                return Err(Error::input(message).help("compare it with table-diff"));
            }
            preflight::admit_caller(session)?;
            Store::require(session, &cx.settings.mtree.schema)
        })?;
        Ok(Self {
            stores,
            caught_up: None,
            releases: Vec::new(),
            timeout,
        })
    }

    /// Drains every node at once. One drain serves any number of tables.
    pub fn catch_up(&mut self, cx: &Context, sessions: &mut [Session]) -> Result<()> {
        self.releases.clear();
        let deadline = Deadline::after(self.timeout);
        let drained = parallel::each(
            sessions.iter_mut().zip(&mut self.stores),
            |(session, store)| {
                Drain {
                    cx,
                    session,
                    store,
                    deadline,
                    linger: Duration::ZERO,
                }
                .run()
            },
        )?;
        let (caught_up, releases): (Vec<_>, Vec<_>) = drained.into_iter().unzip();
        self.caught_up = Some(caught_up);
        self.releases = releases.into_iter().flatten().collect();
        Ok(())
    }

    /// Publishes a table and hashes all of it, on every node.
    pub fn build(
        &self,
        cx: &Context,
        sessions: &mut [Session],
        name: &TableName,
    ) -> Result<Vec<Ready>> {
        self.ready(cx, sessions, name, Purpose::Build)
    }

    /// Applies the marks, or rebuilds a tree that cannot be trusted.
    pub fn update(
        &self,
        cx: &Context,
        sessions: &mut [Session],
        name: &TableName,
    ) -> Result<Vec<Ready>> {
        self.ready(cx, sessions, name, Purpose::Keep)
    }

    fn ready(
        &self,
        cx: &Context,
        sessions: &mut [Session],
        name: &TableName,
        purpose: Purpose,
    ) -> Result<Vec<Ready>> {
        let result = self
            .view(sessions, name, &whole_table(), purpose)
            .and_then(|view| self.make_current(cx, sessions, view, &whole_table(), purpose));
        let (view, work) = compare::close(sessions, result)?;
        let ready = |(node, work): (usize, Work)| Ready {
            node: view.table.nodes[node].clone(),
            rows: view.root(node).rows,
            leaf_rows: view.nodes[node].0.leaf_rows,
            work,
        };
        Ok(work.into_iter().enumerate().map(ready).collect())
    }

    /// Updates a table's trees and compares them.
    pub fn compare(
        &self,
        cx: &Context,
        sessions: &mut [Session],
        name: &TableName,
        request: &Request,
    ) -> Result<Comparison> {
        let started = Timestamp::now();
        let result = self.try_compare(cx, sessions, name, request, started);
        match compare::close(sessions, result)? {
            Some(comparison) => Ok(comparison),
            None => compare::table(cx, sessions, name, request),
        }
    }

    /// `None` if a scan must answer instead.
    fn try_compare(
        &self,
        cx: &Context,
        sessions: &mut [Session],
        name: &TableName,
        request: &Request,
        started: Timestamp,
    ) -> Result<Option<Comparison>> {
        let view = self.view(sessions, name, request, Purpose::Compare)?;
        if let Some(reason) = view.reason_to_scan(request) {
            log::info!("{name} is scanned instead: {reason}");
            return Ok(None);
        }
        let request = &Request {
            replication: Some(view.table.replication.clone()),
            ..request.clone()
        };
        let (view, _) = self.make_current(cx, sessions, view, request, Purpose::Compare)?;
        let sides: Vec<_> = view
            .nodes
            .iter()
            .enumerate()
            .map(|(node, (layout, _))| Side {
                layout,
                root: view.root(node),
            })
            .collect();
        let drained = self.caught_up.as_deref().ok_or_else(|| view.only_as_of());
        let Some(suspects) = locate::locate(
            cx,
            sessions,
            &view.table,
            &sides,
            drained,
            request.suspect_limit(&view.table),
        )?
        else {
            log::info!("{name} is scanned instead: most of its leaves differ");
            return Ok(None);
        };
        compare::conclude(
            cx,
            sessions,
            view.table,
            request,
            suspects,
            Method::Trees,
            started,
        )
        .map(Some)
    }

    /// Takes the snapshots, in which each tree's fingerprint is checked and the tree then read.
    pub(super) fn view(
        &self,
        sessions: &mut [Session],
        name: &TableName,
        request: &Request,
        purpose: Purpose,
    ) -> Result<View> {
        let tree = Tree::new(&self.stores[0], name);
        // A rebuild truncates, which a snapshot from before it would see as an empty tree.
        let lock = match purpose {
            Purpose::Build => Sql::default(),
            _ => sql!(
                "{patience}; lock table {leaves} in access share mode; set local lock_timeout = {ms}",
                patience = Deadline::after(self.timeout).lock_timeout(),
                leaves = tree.leaves,
                ms = sessions[0].node.lock_timeout_ms,
            ),
        };
        let table = compare::open(sessions, name, request, &lock)?;
        let surveys = parallel::each(sessions.iter_mut().zip(&self.stores), |(session, store)| {
            survey::survey(session, store, &tree)
        })?;
        View::new(sessions, table, &tree, surveys, purpose)
    }

    /// Refreshes the trees until a view shows them fit to compare. Marks that appear after a
    /// node's refresh are from later commits, and are left for the next run.
    pub(super) fn make_current(
        &self,
        cx: &Context,
        sessions: &mut [Session],
        mut view: View,
        request: &Request,
        purpose: Purpose,
    ) -> Result<(View, Vec<Work>)> {
        let name = view.table.name.clone();
        let max_connections = request.max_connections.or(cx.settings.connection_limit());
        let mut done: Vec<Option<Work>> = vec![None; sessions.len()];
        for _ in 0..ATTEMPTS {
            let need = |((layout, survey), done): (&(Layout, Survey), &Option<Work>)| match survey
                .need(layout)
            {
                _ if purpose == Purpose::Build && done.is_none() => {
                    Need::SetUp("mtree build was run".to_owned())
                }
                Need::Rehash | Need::Rebuild(_) if done.is_some() => Need::Nothing,
                need => need,
            };
            let needs: Vec<_> = view.nodes.iter().zip(&done).map(need).collect();
            if needs.iter().all(|need| *need == Need::Nothing) {
                return Ok((
                    view,
                    done.into_iter().map(Option::unwrap_or_default).collect(),
                ));
            }
            let deadline = Deadline::after(self.timeout);
            let nodes = sessions
                .iter_mut()
                .zip(&self.stores)
                .zip(&view.nodes)
                .zip(needs)
                .zip(&mut done);
            parallel::each(
                nodes,
                |((((session, store), (layout, survey)), need), done)| {
                    session.rollback()?;
                    match need {
                        Need::Nothing => _ = done.get_or_insert_default(),
                        need => {
                            *done = Refresh {
                                cx,
                                session,
                                store,
                                layout,
                                deadline,
                                max_connections,
                            }
                            .run(survey, need)?
                        }
                    }
                    Ok(())
                },
            )?;
            // A build has chosen its size of leaf, whatever the statistics say by now.
            let built = purpose == Purpose::Build && done.iter().all(Option::is_some);
            let purpose = if built { Purpose::Compare } else { purpose };
            view = self.view(sessions, &name, request, purpose)?;
        }
        Err(Error::database(format!(
            "{name} kept being altered while its trees were brought up to date"
        ))
        .help("run the command again once the DDL has finished"))
    }
}

/// A tree holds every row and column, whatever replication sends.
pub(super) fn whole_table() -> Request {
    Request {
        replication: Some(Default::default()),
        ..Request::default()
    }
}
