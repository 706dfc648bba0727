//! What a write to a table must respect on one node, from its catalog.

use serde::Deserialize;

use crate::catalog::Relation;
use crate::error::Result;
use crate::node::{Access, Columns, Session};
use crate::sql;
use crate::sql::{Ident, Sql};

#[derive(Debug, Deserialize)]
pub struct Facts {
    /// Unique indexes and exclusion constraints, those of single partitions included.
    pub uniques: Vec<Unique>,
    /// The enforced foreign keys from and to the table, its partitions, and the tables it is a
    /// partition of.
    pub foreign_keys: Vec<ForeignKey>,
    /// The columns that are `GENERATED ALWAYS AS IDENTITY`.
    pub always_identity: Vec<String>,
    pub sequences: Vec<Sequence>,
    /// `pg_trigger.tgenabled` of each trigger that users made.
    pub triggers: Vec<char>,
    /// Whether subscribers find its rows by all of their values.
    pub identity_is_full: bool,
    /// The indexes that were built under another version of their collation.
    pub outdated_indexes: Vec<String>,
    /// Whether anything decodes the database's changes.
    pub is_decoded: bool,
    /// How many of the database's slots may feed a subscriber.
    pub slots: usize,
    pub may_set_origin: bool,
    pub role: String,
}

#[derive(Debug, Deserialize)]
pub struct Unique {
    pub name: String,
    pub immediate: bool,
    pub nulls_conflict: bool,
    /// The rows that it covers, if not all.
    pub predicate: Option<String>,
    pub terms: Vec<Term>,
    /// The columns that the terms and the predicate read.
    pub columns: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub struct Term {
    pub expression: String,
    #[serde(flatten)]
    pub operator: Operator,
}

#[derive(Debug, Deserialize)]
pub struct Operator {
    operator: String,
    collation: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct ForeignKey {
    pub name: String,
    pub child: End,
    pub parent: End,
    pub match_full: bool,
    /// Whether the last column is a `PERIOD`, which the parents must cover between them. Its
    /// operators test for overlap.
    pub period: bool,
    /// Per column: parent against child, and parent against parent.
    pub operators: Vec<(Operator, Operator)>,
}

#[derive(Debug, Deserialize)]
pub struct End {
    /// As SQL.
    pub table: String,
    partitioned: bool,
    /// Whether it holds rows of the table under repair.
    pub ours: bool,
    /// Which of them, if it is one of that table's partitions.
    bound: Option<String>,
    pub columns: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub struct Sequence {
    /// As SQL.
    pub name: String,
    pub column: String,
    pub ascending: bool,
}

impl Operator {
    pub fn apply(&self, left: &Sql, right: &Sql) -> Sql {
        let collate = |name: &String| sql!(" collate {name}", name = Sql::trusted(name));
        sql!(
            "{left} operator({operator}) {right}{collate}",
            left,
            right,
            operator = Sql::trusted(&self.operator),
            collate = self.collation.as_ref().map(collate).unwrap_or_default(),
        )
    }
}

impl End {
    pub fn source(&self) -> Sql {
        let only = Sql::trusted(if self.partitioned { "" } else { "only " });
        sql!("{only}{table}", only, table = Sql::trusted(&self.table))
    }

    /// The condition, on unqualified columns, that a row of the repaired table belongs here.
    pub fn bound(&self) -> Sql {
        sql!(
            "({bound})",
            bound = Sql::trusted(self.bound.as_deref().unwrap_or("true"))
        )
    }

    pub fn of(&self, alias: &'static str) -> Vec<Sql> {
        let alias = Sql::trusted(alias);
        let column = |name: &String| sql!("{alias}.{name}", alias, name = Ident(name));
        self.columns.iter().map(column).collect()
    }
}

impl Facts {
    pub fn read(session: &mut Session, relation: &Relation) -> Result<Self> {
        let (nulls_conflict, default_outdated) = match session.server.version {
            ..150000 => (sql!("false"), sql!("false")),
            _ => (
                sql!("i.indnullsnotdistinct"),
                sql!(
                    "(select datcollversion <> pg_database_collation_actual_version(oid)
                      from pg_database where datname = current_database())"
                ),
            ),
        };
        let query = sql!(
            "with family(oid, inside, bound) as materialized (
                 select {oid}::oid, true, null
                 union all select relid, false, null from pg_partition_ancestors({oid}) where relid <> {oid}
                 union all select relid, true, pg_get_partition_constraintdef(relid)
                           from pg_partition_tree({oid}) where level > 0)
             select json_build_object(
                 'uniques', array({uniques}),
                 'foreign_keys', array({foreign_keys}),
                 'always_identity', array(
                     select attname from pg_attribute where attrelid = {oid} and attidentity = 'a' and not attisdropped),
                 'sequences', array({sequences}),
                 'triggers', array(
                     select distinct tgenabled from family join pg_trigger on tgrelid = family.oid
                     where inside and not tgisinternal),
                 'identity_is_full', exists(select from family join pg_class using (oid) where relreplident = 'f'),
                 'outdated_indexes', array(
                     select distinct i.indexrelid::regclass::text
                     from family join pg_index i on i.indrelid = family.oid
                     join pg_collation c on c.oid = any(i.indcollation)
                     where inside and case when c.collprovider = 'd' then {default_outdated}
                                           else c.collversion <> pg_collation_actual_version(c.oid) end),
                 'is_decoded', exists(select from pg_replication_slots where database = current_database()),
                 'slots', (select count(*) from pg_replication_slots
                           where database = current_database() and not starts_with(slot_name, {own})),
                 'may_set_origin', has_function_privilege('pg_replication_origin_session_setup(text)', 'execute'),
                 'role', current_user)",
            oid = relation.oid,
            own = crate::cdc::PREFIX,
            uniques = uniques(relation.oid, &nulls_conflict),
            foreign_keys = foreign_keys(),
            sequences = sequences(relation.oid),
            default_outdated,
        );
        session.transact(Access::Read, &query)?.json()
    }

    /// Whether a trigger of the user's runs on a write.
    pub fn runs_triggers(&self, fire_triggers: bool) -> bool {
        let mode = if fire_triggers { 'O' } else { 'R' };
        self.triggers
            .iter()
            .any(|&enabled| enabled == 'A' || enabled == mode)
    }
}

fn operator(oid: &'static str) -> Sql {
    sql!(
        "(select oprnamespace::regnamespace || '.' || oprname from pg_operator where oid = {oid})",
        oid = Sql::trusted(oid)
    )
}

/// One partition's index covers the rows within its bound, and so reads the partition keys too.
fn uniques(oid: u32, nulls_conflict: &Sql) -> Sql {
    sql!(
        "select json_build_object(
             'name', i.indexrelid::regclass, 'immediate', i.indimmediate, 'nulls_conflict', {nulls_conflict},
             'predicate', nullif(concat_ws(' and ', '(' || pg_get_expr(i.indpred, i.indrelid) || ')', '(' || f.bound || ')'), ''),
             'terms', array(
                 select json_build_object(
                     'expression', pg_get_indexdef(i.indexrelid, k + 1, false),
                     'collation', nullif(i.indcollation[k], 0)::regcollation, 'operator', {operator})
                 from generate_series(0, i.indnkeyatts - 1) k, lateral (
                     select coalesce(
                         (select conexclop[k + 1] from pg_constraint where conindid = i.indexrelid and conexclop is not null),
                         (select amopopr from pg_opclass o join pg_amop
                            on (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, 3)
                          where o.oid = i.indclass[k]))) found(chosen)
                 order by k),
             'columns', array(
                 select attname from pg_attribute where attrelid = i.indrelid and attnum > 0
                   and (attnum = any(i.indkey) or attnum in (
                        select refobjsubid from pg_depend
                        where (classid, objid, refobjid) = ('pg_class'::regclass, i.indexrelid, i.indrelid)))
                 union
                 select attname from family k
                 join pg_depend on (classid, objid, refclassid, refobjid, deptype)
                                 = ('pg_class'::regclass, k.oid, 'pg_class'::regclass, k.oid, 'i')
                 join pg_attribute on (attrelid, attnum) = (k.oid, objsubid)
                 where f.bound is not null))
         from family f join pg_index i on i.indrelid = f.oid join pg_class x on x.oid = i.indexrelid
         where f.inside and (f.oid = {oid} or not x.relispartition)
           and i.indisready and (i.indisunique or i.indisexclusion)
         order by i.indexrelid",
        oid,
        nulls_conflict,
        operator = operator("chosen"),
    )
}

fn foreign_keys() -> Sql {
    let end = |table, columns| {
        sql!(
            "json_build_object(
                 'table', c.{table}::regclass,
                 'partitioned', (select relkind = 'p' from pg_class where oid = c.{table}),
                 'ours', c.{table} in (select oid from family),
                 'bound', (select bound from family where oid = c.{table}),
                 'columns', array(
                     select attname from unnest(c.{columns}) with ordinality k(number, place)
                     join pg_attribute on (attrelid, attnum) = (c.{table}, number) order by place))",
            table = Ident(table),
            columns = Ident(columns),
        )
    };
    sql!(
        "select json_build_object(
             'name', c.conname, 'match_full', c.confmatchtype = 'f', 'child', {child}, 'parent', {parent},
             'period', coalesce(to_json(c) -> 'conperiod', 'false'),
             'operators', array(
                 select json_build_array(
                     json_build_object('operator', {mixed}, 'collation', nullif(attcollation, 0)::regcollation),
                     json_build_object('operator', {alike}, 'collation', nullif(attcollation, 0)::regcollation))
                 from generate_subscripts(c.confkey, 1) k
                 join pg_attribute on (attrelid, attnum) = (c.confrelid, c.confkey[k]) order by k))
         from pg_constraint c
         where c.contype = 'f' and c.conparentid = 0 and to_json(c) ->> 'conenforced' is distinct from 'false'
           and (c.conrelid in (select oid from family) or c.confrelid in (select oid from family))
         order by c.oid",
        child = end("conrelid", "conkey"),
        parent = end("confrelid", "confkey"),
        mixed = operator("c.conpfeqop[k]"),
        alike = operator("c.conppeqop[k]"),
    )
}

/// The sequences that the role may read, and that fill an integer column by identity or default.
fn sequences(oid: u32) -> Sql {
    sql!(
        "select json_build_object('name', seqrelid::regclass, 'column', attname, 'ascending', seqincrement > 0)
         from (select objid, refobjsubid from pg_depend
               where (classid, refclassid, refobjid, deptype) = ('pg_class'::regclass, 'pg_class'::regclass, {oid}, 'i')
               union
               select refobjid, adnum from pg_attrdef join pg_depend
                 on (classid, objid, refclassid) = ('pg_attrdef'::regclass, pg_attrdef.oid, 'pg_class'::regclass)
               where adrelid = {oid}) used(sequence, number)
         join pg_sequence on seqrelid = sequence
         join pg_attribute on (attrelid, attnum) = ({oid}, number)
         where has_table_privilege(seqrelid, 'select') and atttypid in (20, 21, 23)",
        oid
    )
}
