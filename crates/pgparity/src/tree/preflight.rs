//! Everything that stands in the way of a tree, found before anything is changed.

use super::fingerprint::{self, Observed};
use crate::cdc::{Store, marks};
use crate::config::Settings;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::name::TableName;
use crate::node::{Access, Columns, Session};
use crate::sql::{ArrayText, Sql};
use crate::{compare, parallel, sql};

/// Earlier minor versions could leave changes out of logical decoding.
const FIRST_SOUND_VERSIONS: [u32; 4] = [140019, 150014, 160010, 170006];

const SCAN_INSTEAD: &str = "compare it with table-diff, which needs no set-up";

/// What the server and the role lack, each with its remedy. No transaction may be open.
pub fn of_node(session: &mut Session, settings: &Settings) -> Result<Vec<Error>> {
    let has_store = Store::find(session, &settings.mtree.schema)?.is_some();
    let query = sql!(
        "select problem, remedy
         from pg_roles r, format('%I', r.rolname) role, lateral (values
             (pg_is_in_recovery(), 'it is a standby, which cannot keep trees', 'compare it with table-diff'),
             (current_setting('wal_level') <> 'logical', 'wal_level is ' || current_setting('wal_level'),
              'ALTER SYSTEM SET wal_level = logical; then restart the server'),
             (exists(select from pg_settings where name = 'output_plugin_libraries' and setting !~ 'pgoutput'),
              'output_plugin_libraries leaves out pgoutput', 'add pgoutput to it; then reload the server'),
             (not {has_store} and current_setting('max_wal_senders')::int <= (select count(*) from pg_stat_replication),
              'no WAL sender is free',
              format('ALTER SYSTEM SET max_wal_senders = %s; then restart the server', current_setting('max_wal_senders')::int + 10)),
             (not {has_store} and current_setting('max_replication_slots')::int <= (select count(*) from pg_replication_slots),
              'no replication slot is free',
              format('ALTER SYSTEM SET max_replication_slots = %s; then restart the server', current_setting('max_replication_slots')::int + 10)),
             (not (r.rolsuper or r.rolreplication or coalesce(pg_has_role(to_regrole('rds_replication'), 'usage'), false)),
              'the role ' || role || ' may not use replication slots', format('ALTER ROLE %s REPLICATION;', role)),
             (not {has_store} and not has_database_privilege(current_database(), 'create'),
              'the role ' || role || ' may not create a schema or a publication',
              format('GRANT CREATE ON DATABASE %I TO %s;', current_database(), role)),
             (exists(select from pg_namespace n where nspname = {schema}
                     and not (has_schema_privilege(n.oid, 'usage') and has_schema_privilege(n.oid, 'create'))),
              format('the role %s may not create tables in the schema %I', role, {schema}),
              format('GRANT USAGE, CREATE ON SCHEMA %I TO %s;', {schema}, role))
         ) checks(failed, problem, remedy)
         where r.rolname = current_user and failed",
        has_store,
        schema = settings.mtree.schema,
    );
    let mut problems = problems(&session.transact(Access::Read, &query)?);
    let version = session.server.version;
    if let Some(sound) = FIRST_SOUND_VERSIONS
        .iter()
        .find(|&&sound| sound / 10000 == version / 10000 && version < sound)
    {
        let shown = |version: u32| format!("{}.{}", version / 10000, version % 10000);
        let problem = format!(
            "logical decoding in PostgreSQL {} can lose changes",
            shown(version)
        );
        problems
            .push(Error::database(problem).help(format!("upgrade to {} or later", shown(*sound))));
    }
    Ok(problems)
}

/// An API caller owns the trees' tables and could hang triggers on them, so that trees count as
/// the caller's own SQL. A superuser has nothing to gain.
pub fn admit_caller(session: &mut Session) -> Result<()> {
    let Err(refusal) = session.node.admit_sql("what keeps a tree") else {
        return Ok(());
    };
    let is_superuser = sql!("select rolsuper from pg_roles where rolname = current_user");
    match session.transact(Access::Read, &is_superuser)?.flag(0) {
        true => Ok(()),
        false => Err(refusal),
    }
}

/// What all the nodes lack, each problem with its node's name.
pub fn of_nodes(cx: &Context, sessions: &mut [Session]) -> Result<Vec<Error>> {
    let problems = parallel::each(sessions, |session| {
        admit_caller(session)?;
        let problems = of_node(session, &cx.settings)?;
        Ok(problems
            .into_iter()
            .map(|p| p.context(session.name()))
            .collect::<Vec<_>>())
    })?;
    Ok(problems.concat())
}

/// What keeps a table from having trees on these nodes, a failure to look at it included.
pub fn of_tables(cx: &Context, sessions: &mut [Session], name: &TableName) -> Vec<Error> {
    let result = compare::open(
        sessions,
        name,
        &super::trees::whole_table(),
        &Sql::default(),
    )
    .and_then(|table| {
        let refusal = |why: &str| {
            Ok(vec![
                Error::input(format!("{name} cannot have a tree: {why}")).help(SCAN_INSTEAD),
            ])
        };
        if table
            .relations
            .iter()
            .any(|relation| !matches!(relation.kind, 'r' | 'p'))
        {
            return refusal("it is not a table, so its changes cannot be followed");
        }
        if table.key.is_empty() {
            return refusal(
                "it has no primary key or unique not-null index that every node shares",
            );
        }
        let problems = parallel::each(sessions.iter_mut(), |session| {
            let observed =
                fingerprint::observe_under(session, &cx.settings.mtree.cdc.publication_name, name)?;
            of_table(session, name, &observed, &table.key_names())
        })?;
        Ok(problems.concat())
    });
    compare::close(sessions, result).unwrap_or_else(|error| vec![error])
}

/// Publishing a table whose replica identity is missing or unusable makes its updates fail.
pub(super) fn of_table(
    session: &mut Session,
    name: &TableName,
    observed: &Observed,
    key: &[String],
) -> Result<Vec<Error>> {
    let distributed = match session.server.has_extension("citus") {
        true => sql!("exists(select from pg_dist_partition where logicalrelid = c.oid)"),
        false => sql!("false"),
    };
    let query = sql!(
        "select min(format(problem, c.oid::regclass)) || case when count(*) > 1 then format(' (and %s more)', count(*) - 1) else '' end,
                string_agg(distinct remedy, ' ')
         from pg_class c, lateral (
             select array(select attnum from pg_attribute where attrelid = c.oid and attname = any({key}::name[])) as key,
                    array(select attnum from pg_attribute where attrelid = c.oid and attgenerated <> '') as generated) a,
         lateral (
             select (select (i.indkey::int2[])[0:i.indnkeyatts - 1] from pg_index i
                     where i.indrelid = c.oid and i.indisvalid and i.indimmediate
                       and (c.relreplident = 'd' and i.indisprimary or c.relreplident = 'i' and i.indisreplident)) as identity,
                    (select min(x.relname) from pg_index i join pg_class x on x.oid = i.indexrelid
                     where i.indrelid = c.oid and i.indisunique and i.indisvalid and i.indimmediate and i.indpred is null
                       and (i.indkey::int2[])[0:i.indnkeyatts - 1] <@ a.key and i.indnkeyatts = cardinality(a.key)) as index) i,
         lateral (values
             (c.relkind <> 'r' or c.relam <> 2 or {distributed}, '%s does not keep its rows in this server''s heap', {scan}),
             (c.relpersistence <> 'p', '%s is unlogged, so its changes are not in the WAL', {scan}),
             (not pg_has_role(c.relowner, 'usage'), 'only the owner of %s may publish it',
              format('GRANT %s TO %I;', c.relowner::regrole, current_user)),
             (a.key && a.generated or i.identity && a.generated, 'the key or replica identity of %s has a generated column', {scan}),
             (c.relkind = 'r' and i.index is null, 'the key of %s is deferrable', {scan}),
             (i.index is not null and c.relreplident = 'f' and a.generated <> '{{}}',
              '%s has REPLICA IDENTITY FULL and a generated column, so publishing it would make its updates fail',
              format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %s; or %s', c.oid::regclass, quote_ident(i.index), {scan})),
             (i.index is not null and c.relreplident <> 'f' and not coalesce(i.identity @> a.key, false),
              'the replica identity of %s does not carry its key',
              format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %s; or %s', c.oid::regclass, quote_ident(i.index), {scan}))
         ) checks(failed, problem, remedy)
         where c.oid = any({members}) and failed
         group by problem order by problem",
        key = ArrayText::of(key),
        distributed,
        scan = SCAN_INSTEAD,
        members = marks::oids(&observed.members),
    );
    let mut problems = problems(&session.script(&query)?);
    if observed.prints_names {
        let problem = "a column holds names of objects (such as regclass), which change without a trace when those are renamed";
        problems.push(Error::input(problem).help(SCAN_INSTEAD));
    }
    let context = format!("{name} cannot have a tree on {}", session.name());
    Ok(problems
        .into_iter()
        .map(|problem| problem.context(&context))
        .collect())
}

fn problems(rows: &pq::Rows) -> Vec<Error> {
    let problem = |row: pq::Row| {
        Error::input(row.text(0).unwrap_or_default()).help(row.text(1).unwrap_or_default())
    };
    rows.iter().map(problem).collect()
}

/// Fails with one error that lists every problem beside its remedy, if there are any.
pub fn all_at_once(mut problems: Vec<Error>) -> Result<()> {
    if problems.len() < 2 {
        return problems.pop().map_or(Ok(()), Err);
    }
    let lines: Vec<_> = problems.iter().map(|p| format!("\n- {p}")).collect();
    Err(Error::input(format!(
        "{} things stand in the way:{}",
        problems.len(),
        lines.concat()
    )))
}
