//! Setting a database and a table up for trees, and undoing it.

use std::time::Duration;

use super::fingerprint::{self, Observed};
use super::layout::Layout;
use super::preflight;
use super::record::{Record, Tree};
use crate::cdc::{Deadline, Drain, FORMAT_VERSION, Store, Tracked, marks};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::name::TableName;
use crate::node::{Access, Columns, Session};
use crate::sql;
use crate::sql::{Ident, Sql};

/// Gives a database its store and its slot, if it has none. Returns whether it had none.
pub fn initialise(cx: &Context, session: &mut Session, deadline: Deadline) -> Result<bool> {
    if Store::find(session, &cx.settings.mtree.schema)?.is_some() {
        return Ok(false);
    }
    let mut store = Store::create(cx, session)?;
    Drain {
        cx,
        session,
        store: &mut store,
        deadline,
        linger: Duration::ZERO,
    }
    .run()?;
    Ok(true)
}

/// Begins a transaction that changes the publication or the records. They take turns by a lock
/// that holds up no drain.
fn begin(session: &mut Session, store: &Store, deadline: Deadline) -> Result<()> {
    let begin = sql!(
        "{begin}; set local synchronous_commit = local; {patience};
         lock table {state} in share update exclusive mode",
        begin = session.begin_sql(Access::Write),
        patience = deadline.lock_timeout(),
        state = store.state(),
    );
    session.script(&begin).map(drop)
}

/// Publishes the table and gives its tree tables of the right layout, all in one transaction.
pub(super) fn set_up(
    session: &mut Session,
    store: &Store,
    layout: &Layout,
    deadline: Deadline,
) -> Result<Observed> {
    let tree = &layout.tree;
    begin(session, store, deadline)?;
    let observed = fingerprint::observe(session, store, &tree.name)?;
    preflight::all_at_once(preflight::of_table(
        session,
        &tree.name,
        &observed,
        &layout.key_names(),
    )?)?;

    let mut records: Vec<Record> = store.trees(session)?;
    let old = records
        .iter()
        .position(|record| record.name == tree.name)
        .map(|at| records.swap_remove(at));
    for other in records {
        release_members(session, store, other, &tree.name, &observed.members)?;
    }
    let kept = old.clone().filter(|old| old.layout == layout.key);
    if kept.is_none() {
        session.script(&layout.create_tables())?;
    }
    let (rows, bytes) = old
        .as_ref()
        .map_or((0, 0), |old| (old.tracked.rows, old.tracked.bytes));
    let record = Record {
        format_version: FORMAT_VERSION,
        name: tree.name.clone(),
        tracked: Tracked {
            members: observed.members.clone(),
            key: layout.key_names(),
            rows,
            bytes,
        },
        layout: layout.key.clone(),
        built: kept.and_then(|kept| kept.built),
    };
    session.script(&tree.store(&record))?;
    publish(
        session,
        store,
        &old.map(|old| old.tracked.members).unwrap_or_default(),
        &observed.members,
    )?;
    let observed = fingerprint::observe(session, store, &tree.name)?;
    session.commit()?;
    Ok(observed)
}

/// Marks are kept by member and cleared by whichever tree hashes it, so a member has one tree. If
/// another tree still lists one of `members` after a rename or a detach, it must be built anew.
fn release_members(
    session: &mut Session,
    store: &Store,
    mut other: Record,
    name: &TableName,
    members: &[u32],
) -> Result<()> {
    let is_ours = |member: &u32| members.binary_search(member).is_ok();
    if !other.tracked.members.iter().any(is_ours) {
        return Ok(());
    }
    let now = match fingerprint::observe(session, store, &other.name) {
        Err(error) if error.sqlstate.is_none() => Vec::new(),
        observed => observed?.members,
    };
    if now.iter().any(is_ours) {
        let message = format!(
            "{name} and {} share a partition on {}, so only one of them can have a tree",
            other.name,
            session.name()
        );
        return Err(Error::input(message).help(format!(
            "run mtree teardown-table {}, or use table-diff",
            other.name
        )));
    }
    other.tracked.members.retain(|member| !is_ours(member));
    other.built = None;
    session
        .script(&Tree::new(store, &other.name).store(&other))
        .map(drop)
}

/// Makes the publication send every change of `wanted`, and none of the rest of `old`.
///
/// Partitions are listed one by one. Listing their parent would also publish partitions made
/// later, whose updates would fail if they had no replica identity.
fn publish(session: &mut Session, store: &Store, old: &[u32], wanted: &[u32]) -> Result<()> {
    let (name, publication) = (&store.publication, Ident(&store.publication));
    let (old, wanted) = (marks::oids(old), marks::oids(wanted));
    let row = session.script(&sql!(
        "with listed as (
             select prrelid, {plain} as plain
             from pg_publication_rel r join pg_publication p on p.oid = r.prpubid
             where pubname = {name} and prrelid = any({old} || {wanted}))
         select (select pubinsert and pubupdate and pubdelete and not pubviaroot from pg_publication where pubname = {name}),
                (select string_agg('only ' || prrelid::regclass, ', ') from listed where not plain or prrelid <> all({wanted})),
                (select string_agg('only ' || m::regclass, ', ') from unnest({wanted}) m
                 where m not in (select prrelid from listed where plain))",
        plain = Sql::trusted(fingerprint::IS_PLAIN),
        name,
        old,
        wanted,
    ))?;
    // These take SHARE UPDATE EXCLUSIVE, which neither blocks a writer nor makes one queue.
    let mut script = vec![sql!(
        "delete from {marks} where member = any({old}) and member <> all({wanted})",
        marks = store.marks(),
        old,
        wanted
    )];
    match row.text(0) {
        None => script.push(sql!("create publication {publication}", publication)),
        Some("f") => script.push(sql!(
            "alter publication {publication}
             set (publish = 'insert, update, delete, truncate', publish_via_partition_root = false)",
            publication
        )),
        Some(_) => {}
    }
    for (change, tables) in [("drop", row.text(1)), ("add", row.text(2))] {
        script.extend(tables.map(|tables| {
            let (change, tables) = (Sql::trusted(change), Sql::trusted(tables));
            sql!(
                "alter publication {publication} {change} table {tables}",
                publication,
                change,
                tables
            )
        }));
    }
    session.script(&Sql::join(script, "; ")).map(drop)
}

/// Unpublishes a table and drops its tree. Returns whether there was one.
pub fn remove_one(
    cx: &Context,
    session: &mut Session,
    name: &TableName,
    deadline: Deadline,
) -> Result<bool> {
    let Some(store) = Store::find(session, &cx.settings.mtree.schema)? else {
        return Ok(false);
    };
    let tree = Tree::new(&store, name);
    begin(session, &store, deadline)?;
    let record = tree.record(session, &store)?;
    if let Some(record) = &record {
        session.script(&sql!(
            "drop table if exists {leaves}, {groups}",
            leaves = tree.leaves,
            groups = tree.groups
        ))?;
        publish(session, &store, &record.tracked.members, &[])?;
    }
    session.commit()?;
    Ok(record.is_some())
}

/// Removes every tree, the publication and the slot. Returns the store, if there was one.
pub fn remove_all(
    cx: &Context,
    session: &mut Session,
    deadline: Deadline,
) -> Result<Option<Store>> {
    let store = Store::find(session, &cx.settings.mtree.schema)?;
    if let Some(store) = &store {
        store.remove(cx, session, deadline)?;
    }
    Ok(store)
}
