//! Checking a tree against the heap, which catches what neither the WAL nor the catalog shows.

use std::time::Duration;

use super::layout::Layout;
use super::survey::{self, Need};
use super::trees::{Trees, whole_table};
use super::view::Purpose;
use super::{build, refresh, rehash};
use crate::cdc::{Deadline, Drain, Store, marks};
use crate::compare;
use crate::context::Context;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::name::TableName;
use crate::node::{Access, Columns, Session};
use crate::{parallel, sql};

#[derive(Clone, Debug, serde::Serialize)]
pub struct Verified {
    pub node: String,
    pub sound: bool,
    pub tree_rows: u64,
    pub heap_rows: u64,
}

impl Trees {
    /// Updates a table's trees and checks each against its heap. One that fails is marked stale.
    pub fn verify(
        &mut self,
        cx: &Context,
        sessions: &mut [Session],
        name: &TableName,
    ) -> Result<Vec<Verified>> {
        let request = whole_table();
        let result = (self.view(sessions, name, &request, Purpose::Keep))
            .and_then(|view| self.make_current(cx, sessions, view, &request, Purpose::Keep));
        let (view, _) = compare::close(sessions, result)?;
        let deadline = Deadline::after(self.timeout);
        let nodes = sessions.iter_mut().zip(&mut self.stores).zip(&view.nodes);
        let result = parallel::each(nodes, |((session, store), (layout, _))| {
            check(cx, session, store, layout, deadline)
        });
        compare::close(sessions, result)
    }
}

/// The application may be writing, so tree and heap are compared under one snapshot. With the tree
/// locked no mark can be cleared, and a drain begun after the snapshot marks every change that it
/// sees. Those keys are applied, and then rolled back with the rest.
fn check(
    cx: &Context,
    session: &mut Session,
    store: &mut Store,
    layout: &Layout,
    deadline: Deadline,
) -> Result<Verified> {
    let tree = &layout.tree;
    let mut other = Session::join(&session.node, &session.server, &cx.cancel)?;
    refresh::lock(session, tree, deadline)?;
    let before = survey::survey(session, store, tree)?;
    Drain {
        cx,
        session: &mut other,
        store,
        deadline,
        linger: Duration::ZERO,
    }
    .run()?;

    let members = &before.observed.members;
    other.begin(Access::Snapshot)?;
    let after = survey::survey(&mut other, store, tree)?;
    for survey in [&before, &after] {
        if let Need::Rebuild(reason) | Need::SetUp(reason) = survey.need(layout) {
            let message = format!(
                "{}: the tree of {} went stale before it could be checked: {reason}",
                session.name(),
                tree.name
            );
            return Err(Error::database(message).help("run the command again"));
        }
    }
    let keys = sql!(
        "select coalesce(json_agg(key), '[]') from ({keys}) marks",
        keys = refresh::marked_keys(store, members)
    );
    let keys: String = other.script(&keys)?.parse(0)?;
    other.rollback()?;
    rehash::rehash(
        session,
        layout,
        &sql!("select jsonb_array_elements({keys})", keys),
    )?;

    let stored = session.script(&sql!(
        "set local enable_seqscan = on; set local enable_hashjoin = on;
         select sum(l.rows), sum(l.sum), bool_and((coalesce(l.rows, 0), coalesce(l.sum, 0)) = (coalesce(g.rows, 0), coalesce(g.sum, 0)))
         from (select grp, sum(rows) as rows, sum(sum) as sum from {leaves} group by grp) l
         full join {groups} g using (grp)",
        leaves = tree.leaves,
        groups = tree.groups,
    ))?;
    let (in_tree, in_heap) = (
        Digest::read(&stored, 0)?,
        build::heap_digest(session, layout)?,
    );
    session.rollback()?;
    let sound = in_tree == in_heap && stored.flag(2);
    if !sound {
        marks::mark_unseen(
            session,
            store,
            members,
            "mtree verify found that it did not match the table",
        )?;
    }
    Ok(Verified {
        node: session.name().to_owned(),
        sound,
        tree_rows: in_tree.rows,
        heap_rows: in_heap.rows,
    })
}
