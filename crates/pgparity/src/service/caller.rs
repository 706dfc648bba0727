//! Making sure that an API caller's job has the caller's privileges and no others.
//!
//! The service logs in as itself and assumes the caller's role. That holds only while no SQL of
//! the caller's runs, because any expression can set the role back.

use super::kind::Kind;
use crate::context::Context;
use crate::error::{self, Error, Result};
use crate::job::Target;
use crate::node::{self, Access, Columns, Session};
use crate::{parallel, sql};

/// Has the job log in as the caller, which `what` makes necessary, or says why it cannot.
pub fn log_in(target: &mut Target, what: &str, cx: &Context) -> Result<()> {
    target.log_in_as_caller = true;
    match (target.connect(cx), &cx.role) {
        (Err(cause), Some(role)) if cause.kind == error::Kind::Connection => {
            let mut refusal = node::needs_own_login(what, role);
            refusal.message += &format!("; that failed on {}", cause.message);
            Err(refusal)
        }
        _ => Ok(()),
    }
}

/// Checks what `SET ROLE` does not: that the caller may connect, and that it owns nothing in which
/// it could have put SQL, such as a view, a check constraint, an index or the tables of a tree.
/// A caller that may create such a thing could do so right after this check, and counts as an owner.
pub fn vet(target: &mut Target, kind: &Kind, cx: &Context) -> Result<()> {
    let Some(role) = cx.role.as_ref().filter(|_| !target.log_in_as_caller) else {
        return Ok(());
    };
    let question = sql!(
        "select has_database_privilege(current_database(), 'connect'),
                not pg_has_role(session_user, 'member') and ({uses_trees} or exists (
                    select from pg_roles r
                    where pg_has_role(r.oid, 'member') and (
                        has_database_privilege(r.oid, current_database(), 'create') or exists (
                            select from pg_namespace n
                            where n.nspname !~ '^pg_' and has_schema_privilege(r.oid, n.oid, 'create')))
                ) or exists (
                    select from pg_shdepend
                    where dbid = (select oid from pg_database where datname = current_database())
                      and classid in ('pg_class'::regclass, 'pg_proc'::regclass, 'pg_type'::regclass)
                      and deptype = 'o' and pg_has_role(refobjid, 'member')))",
        uses_trees = kind.uses_trees()
    );
    let mut reached = target.clone();
    if kind.takes_nodes_from_a_file() {
        reached.nodes.clear();
    }
    let owns = parallel::each(reached.nodes(cx)?, |node| {
        // Some jobs can do without a node that is down, and the others report it themselves.
        let mut session = match Session::open(&node, &cx.cancel) {
            Err(down) if down.kind == error::Kind::Connection => return Ok(false),
            opened => opened?,
        };
        let answer = session.transact(Access::Read, &question)?;
        let (name, database) = (&node.name, &session.server.identity.database);
        match answer.flag(0) {
            true => Ok(answer.flag(1)),
            false => Err(
                Error::database(format!("{name}: {role} may not connect to {database}"))
                    .help("grant the role CONNECT on the database"),
            ),
        }
    })?;
    match owns.contains(&true) {
        true => log_in(
            target,
            &format!("the definition of a table, view or function that {role} owns or may create"),
            cx,
        ),
        false => Ok(()),
    }
}
