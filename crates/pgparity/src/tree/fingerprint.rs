//! What the stream does not say.
//!
//! DDL can change how rows read, or keep their changes out of the stream, without sending a word.
//! Each such event leaves a new OID, file or `xmin` in the catalog, even if it was undone since.
//! `VACUUM`, `ANALYZE` and `CREATE INDEX` leave none in what is read here.

use serde::{Deserialize, Serialize};

use crate::cdc::{Store, marks};
use crate::error::{Error, Result};
use crate::name::TableName;
use crate::node::{Columns, Session};
use crate::sql;
use crate::sql::Sql;

/// Whether the row `r` of `pg_publication_rel` has no row filter and no column list. PostgreSQL 14
/// lacks both columns.
pub const IS_PLAIN: &str = "coalesce(to_json(r) ->> 'prqual', to_json(r) ->> 'prattrs') is null";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    server: String,
    table: u32,
    partitions: String,
    files: String,
    columns: String,
    types: String,
    collations: String,
    publication: String,
}

/// A table as the catalog has it now.
#[derive(Clone, Debug, Deserialize)]
pub struct Observed {
    pub fingerprint: Fingerprint,
    /// The table, or its leaf partitions.
    pub members: Vec<u32>,
    /// Whether the publication sends every change of every member.
    pub published: bool,
    /// Whether a column holds OIDs that print as names, which a rename changes without a trace.
    pub prints_names: bool,
}

impl Fingerprint {
    /// What happened since `built`, if anything did.
    pub fn change_since(&self, built: &Self) -> Option<&'static str> {
        self.table_change_since(built)
            .or((self.publication != built.publication).then_some("the publication was changed"))
    }

    /// The same, leaving the publication out.
    pub fn table_change_since(&self, built: &Self) -> Option<&'static str> {
        let changes = [
            (
                self.server != built.server,
                "the database was restored, copied or failed over",
            ),
            (
                self.table != built.table,
                "the table was recreated or swapped for another",
            ),
            (
                self.partitions != built.partitions,
                "a partition was attached or detached",
            ),
            (
                self.columns != built.columns,
                "the table's columns were changed",
            ),
            (
                self.files != built.files,
                "the table was rewritten or truncated",
            ),
            (
                self.types != built.types,
                "the type of a column was changed",
            ),
            (
                self.collations != built.collations,
                "a collation has a new version",
            ),
        ];
        changes
            .into_iter()
            .find_map(|(changed, reason)| changed.then_some(reason))
    }
}

/// Reads the catalog in the open transaction. Every look-up is by index, and takes no lock on a
/// user's table.
pub fn observe(session: &mut Session, store: &Store, name: &TableName) -> Result<Observed> {
    observe_under(session, &store.publication, name)
}

/// The same, for a database that may have no store yet.
pub fn observe_under(
    session: &mut Session,
    publication: &str,
    name: &TableName,
) -> Result<Observed> {
    let default_collation = match session.server.version {
        ..150000 => sql!("null"),
        _ => sql!(
            "(select pg_database_collation_actual_version(oid) from pg_database where datname = current_database())"
        ),
    };
    let query = sql!(
        "with recursive root as (
             select oid from pg_class
             where relname = {table} and relnamespace = (select oid from pg_namespace where nspname = {schema})),
         parts(oid, link) as (
             select oid, '' from root
             union all
             select i.inhrelid, i.xmin::text from parts p, lateral (
                 select inhrelid, xmin from pg_inherits
                 where inhparent = p.oid and (select relkind from pg_class where oid = p.oid) = 'p' offset 0) i),
         members as (
             select p.oid, c.relfilenode, r.oid as listing, r.plain from parts p,
             lateral (select relkind, relfilenode from pg_class where oid = p.oid offset 0) c
             left join lateral (
                 select oid, {plain} as plain
                 from pg_publication_rel r
                 where prrelid = p.oid and prpubid = (select oid from pg_publication where pubname = {publication})
                 offset 0) r on true
             where c.relkind <> 'p'),
         columns as (
             select attnum, xmin, atttypid, attcollation, attgenerated, attisdropped
             from pg_attribute where attrelid = (select oid from root) and attnum > 0),
         types(oid) as (
             select atttypid from columns
             union
             select part from types, lateral (select * from pg_type where oid = types.oid offset 0) t, unnest(
                 array[t.typbasetype, t.typelem]
                 || array(select atttypid from pg_attribute where attrelid = t.typrelid and attnum > 0)
                 || array(select rngsubtype from pg_range where t.typtype in ('r', 'm') and t.oid in (rngtypid, rngmultitypid))
             ) part)
         select json_build_object(
             'fingerprint', json_build_object(
                 'server', {server},
                 'table', root.oid::int8,
                 'partitions', sha256(array(select concat(oid, ':', link) from parts order by oid)::text::bytea),
                 'files', sha256(array(select relfilenode from members order by oid)::text::bytea),
                 'columns', sha256(array(
                     select concat_ws(':', c.xmin, case when c.attgenerated <> '' then (
                         select oid from pg_attrdef where adrelid = root.oid and adnum = c.attnum) end)
                     from columns c order by c.attnum)::text::bytea),
                 'types', sha256(array(
                     select concat(
                         array(select xmin from pg_enum where enumtypid = types.oid order by oid),
                         array(select xmin from pg_attribute
                               where attrelid = (select typrelid from pg_type where oid = types.oid) order by attnum))
                     from types where oid >= 16384 order by oid)::text::bytea),
                 'collations', array(
                     select distinct case attcollation when 100 then {default_collation}
                                                       else pg_collation_actual_version(attcollation) end
                     from columns where attcollation <> 0 and not attisdropped order by 1)::text,
                 'publication', sha256(concat(p.oid, ':', p.xmin, array(select listing from members order by oid))::bytea)),
             'members', array(select oid::int8 from members order by oid),
             'published', coalesce(p.pubinsert and p.pubupdate and p.pubdelete and not p.pubviaroot
                                   and true = all(select plain from members), false),
             'prints_names', exists(
                 select from types where oid < 16384
                 and (select typname ~ '^(reg|aclitem)' from pg_type where oid = types.oid)))
         from root left join pg_publication p on p.pubname = {publication}",
        table = name.table,
        schema = name.schema,
        publication,
        server = Sql::trusted(marks::SERVER),
        default_collation,
        plain = Sql::trusted(IS_PLAIN),
    );
    let observed: Option<Observed> = session.script(&query)?.json()?;
    observed.ok_or_else(|| {
        Error::input(format!("there is no table {name} on {}", session.name()))
            .help("if it is gone for good, remove its tree with mtree teardown-table")
    })
}
