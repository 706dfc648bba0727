//! Finding a table's links, taking the snapshots, and describing the table as they see it.

use super::Request;
use crate::catalog::{self, Relation, Table};
use crate::error::{Error, Result, sqlstate};
use crate::link::Replication;
use crate::name::TableName;
use crate::node::{Access, Session};
use crate::sql::Sql;
use crate::{parallel, sql};

/// Begins a read-only snapshot on every node and describes the table as it sees it. `before` runs
/// after the table is locked and before the snapshot is taken.
pub fn open(
    sessions: &mut [Session],
    name: &TableName,
    request: &Request,
    before: &Sql,
) -> Result<Table> {
    let mut replication = match &request.replication {
        Some(known) => known.clone(),
        None => Replication::of(sessions, std::slice::from_ref(name))?.remove(0),
    };
    if let Some(route) = replication.routes.iter().find(|route| route.copying) {
        let link = &route.link;
        return Err(Error::database(format!("{name} is still in its initial copy over {link}"))
            .help("run the command again when the copy is done; if it never ends, see the subscriber's log"));
    }
    let relations = parallel::each(sessions.iter_mut(), |session| {
        let name = request.table_names.get(session.name()).unwrap_or(name);
        let relation = snapshot(session, name, before)?;
        admit(session, &relation, request)?;
        Ok(relation)
    })?;
    if relations.iter().any(|r| r.kind == 'v' || r.name != *name) {
        replication.assume_every_link();
    }
    let mut table = Table::replicated(sessions, relations, &request.selection, replication)?;
    table.name = name.clone();
    if request.filter.is_some() {
        refuse_object_names(&table)?;
    }
    Ok(table)
}

/// Takes new snapshots of a table that was opened before. No transaction may be open.
pub(super) fn reopen(sessions: &mut [Session], table: &Table) -> Result<()> {
    let again = |(session, relation): (&mut Session, &Relation)| {
        snapshot(session, &relation.name, &Sql::default())
    };
    parallel::each(sessions.iter_mut().zip(&table.relations), again).map(drop)
}

/// Refuses a request that the node cannot, or may not, answer.
fn admit(session: &mut Session, relation: &Relation, request: &Request) -> Result<()> {
    if !relation.trusted {
        session
            .node
            .admit_sql(&format!("the definition of {}", relation.name))?;
    }
    if let Some(filter) = &request.filter {
        filter.check(session, relation)?;
    }
    let needs_commits = request.until.is_some() || request.against_origin.is_some();
    if needs_commits && !(session.server.commit_timestamps && relation.heap) {
        let (node, name) = (session.name(), &relation.name);
        return Err(Error::input(format!(
            "--until and --against-origin need commit times, and {node} has none for {name}"
        ))
        .help("they need an ordinary table, and track_commit_timestamp = on on every node"));
    }
    Ok(())
}

/// A filter runs under the user's search path, where `regclass` and its kin can print different
/// objects alike.
fn refuse_object_names(table: &Table) -> Result<()> {
    let names_objects = |name: &&String| {
        let declared = table.relations[0].column(name);
        declared.is_some_and(|c| c.base_type.starts_with("reg") && !c.base_type.contains('.'))
    };
    match table.columns.iter().map(|c| &c.name).find(names_objects) {
        Some(name) => Err(Error::input(format!(
            "the column {name} holds names of objects, which cannot be compared under --table-filter"
        ))
        .help("drop the filter, or leave the column out with --exclude-columns")),
        None => Ok(()),
    }
}

/// A snapshot older than a rewrite sees an empty table, and two empty tables match. So the lock
/// comes first. What `LOCK` refuses (materialized views, foreign tables, a grant on columns only)
/// is locked by reading it, which takes the snapshot too early; `rewritten` then tells.
fn snapshot(session: &mut Session, name: &TableName, before: &Sql) -> Result<Relation> {
    const WRONG_OBJECT_TYPE: &str = "42809";
    const INVALID_SCHEMA_NAME: &str = "3F000";
    let begin = session.begin_sql(Access::Snapshot);
    let locked = session.script(&sql!(
        "{begin}; lock table {name} in access share mode; {before}",
        begin,
        name,
        before
    ));
    if let Err(error) = locked {
        let described = [
            WRONG_OBJECT_TYPE,
            sqlstate::INSUFFICIENT_PRIVILEGE,
            sqlstate::UNDEFINED_TABLE,
            INVALID_SCHEMA_NAME,
        ];
        if !described.iter().any(|code| error.is(code)) {
            return Err(error.context(format!("cannot read {name}")));
        }
        session.rollback()?;
        session.script(&sql!("{begin}; {before}", begin, before))?;
        catalog::describe(session, name)?;
        session.script(&sql!("select from {name} limit 0", name))?;
    }
    let relation = catalog::describe(session, name)?;
    if relation.rewritten {
        return Err(Error::database(format!(
            "{name} was rewritten on {} as the comparison began",
            session.name()
        ))
        .help("run the command again"));
    }
    if !relation.heap {
        session.pin_workers()?;
    }
    Ok(relation)
}
