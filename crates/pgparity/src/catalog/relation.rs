//! One node's description of a table.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::name::TableName;
use crate::node::{Columns, Session};
use crate::sql;
use crate::sql::{ArrayText, Ident, Sql};

#[derive(Clone, Debug, Deserialize)]
pub struct Relation {
    #[serde(flatten)]
    pub name: TableName,
    pub oid: u32,
    /// As in `pg_class.relkind`.
    pub kind: char,
    /// False for a view or foreign table that no superuser owns: reading it runs a user's SQL.
    pub trusted: bool,
    /// Whether every row is in a local heap, so that `ctid` ranges cover the table.
    pub heap: bool,
    /// One for a table that is not partitioned.
    pub partitions: u64,
    /// The tables that inherit from it, which are not compared with it.
    pub children: u64,
    /// The pages of the largest partition.
    pub pages: u64,
    /// The size of the heap, all partitions together.
    pub bytes: u64,
    /// The size of the values that are stored out of line, as of their last vacuum.
    pub toast_bytes: u64,
    /// A guess at the number of rows.
    pub rows: u64,
    /// Whether the table was rewritten after the transaction's snapshot, which so sees it empty.
    pub rewritten: bool,
    /// Whether it, or a partition of it, is partitioned by ranges of several columns.
    pub compound_ranges: bool,
    pub columns: Vec<Column>,
    /// The primary key first, then the replica identity, then other unique not-null indexes.
    pub keys: Vec<UniqueKey>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Column {
    pub name: String,
    /// The declared type, as SQL and with its modifier.
    pub type_name: String,
    /// The type under any domains.
    pub base_oid: u32,
    /// That type as SQL, without a modifier, so that a cast to it never trims or rounds.
    pub base_type: String,
    pub generated: bool,
    /// Whether a collation orders the type.
    pub collatable: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct UniqueKey {
    /// The index, as SQL.
    pub index: String,
    pub columns: Vec<KeyColumn>,
}

/// A column of a key, and the order in which its index keeps it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyColumn {
    pub name: String,
    /// The schema that holds the index's operators.
    pub operators: String,
    /// The index's collation, as SQL.
    pub collation: Option<String>,
}

impl KeyColumn {
    /// `left <operator> right` as the index means it, whatever the search path.
    pub fn compare(&self, left: &Sql, operator: &'static str, right: &Sql) -> Sql {
        sql!(
            "{left} operator({schema}.{operator}) {right}{collate}",
            left,
            schema = Ident(&self.operators),
            operator = Sql::trusted(operator),
            right,
            collate = self.collate(),
        )
    }

    /// The `COLLATE` clause with a space before it, or nothing.
    pub fn collate(&self) -> Sql {
        let clause = |name: &String| sql!(" collate {name}", name = Sql::trusted(name));
        self.collation.as_ref().map(clause).unwrap_or_default()
    }
}

impl Column {
    /// Whether SQL text may refer to the column.
    pub fn is_named_in(&self, text: &str) -> bool {
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        match self.name.chars().all(in_word) {
            true => text
                .split(|c| !in_word(c))
                .any(|word| word.eq_ignore_ascii_case(&self.name)),
            false => text.contains(&self.name.replace('"', "\"\"")),
        }
    }

    /// The value that `text` stands for.
    pub fn parse(&self, text: &Sql) -> Sql {
        sql!("{text}::{base}", text, base = Sql::trusted(&self.base_type))
    }
}

impl Relation {
    /// The relation for a `FROM` clause: with its partitions, without inheritance children.
    pub fn source(&self) -> Sql {
        match self.kind {
            'r' | 'f' => sql!("only {name}", name = self.name),
            _ => sql!("{name}", name = self.name),
        }
    }

    /// The setting for a transaction that reads ranges of the relation. Before their minor releases
    /// of November 2026, servers prune partitions that do hold matching rows where the bounds have
    /// several columns.
    pub fn pruning(&self) -> Sql {
        sql!(
            "set local enable_partition_pruning = {safe}",
            safe = !self.compound_ranges
        )
    }

    /// Whether planning and starting a statement are a large part of its time.
    pub fn has_many_partitions(&self) -> bool {
        self.partitions > 64
    }

    /// Rows of the relation, for a `FROM` clause, such that the planner does not copy what is
    /// computed from them into the plan of each of many partitions.
    pub fn fenced(&self, rows: Sql) -> Sql {
        match self.has_many_partitions() {
            true => sql!("(select * from {rows} t offset 0)", rows),
            false => rows,
        }
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|c| c.name == name)
    }
}

/// A `FROM` item, `parts(part)`, of a table or an index and all of its partitions. It is right under
/// any search path.
pub fn with_partitions(name: &str) -> Sql {
    sql!(
        "(select {name}::pg_catalog.regclass
          union select relid from pg_catalog.pg_partition_tree({name}::pg_catalog.regclass)) parts(part)",
        name
    )
}

/// Describes a table, within the session's open transaction.
pub fn describe(session: &mut Session, name: &TableName) -> Result<Relation> {
    describe_all(session, std::slice::from_ref(name))?
        .pop()
        .ok_or_else(|| {
            Error::input(format!("there is no table {name} on {}", session.name()))
                .help("create it there, or leave that node out with --nodes")
        })
}

/// Describes those of the tables that exist, in one statement, within the open transaction.
pub fn describe_all(session: &mut Session, names: &[TableName]) -> Result<Vec<Relation>> {
    let schemas = ArrayText::of(names.iter().map(|n| &n.schema));
    let tables = ArrayText::of(names.iter().map(|n| &n.table));
    let rows = session.query(&Sql::trusted(DESCRIBE), &[&schemas, &tables])?;
    let mut relations: Vec<Relation> = rows.iter().map(|row| row.json()).collect::<Result<_>>()?;
    if session.server.has_extension("citus") {
        let oids = ArrayText::of(relations.iter().map(|r| r.oid.to_string()));
        let query = sql!(
            "select logicalrelid::oid from pg_dist_partition where logicalrelid = any($1::oid[])"
        );
        let rows = session.query(&query, &[&oids])?;
        let distributed: HashSet<u32> =
            rows.iter().map(|row| row.parse(0)).collect::<Result<_>>()?;
        // The rows are on the workers, and the coordinator's own heap is a shell.
        for relation in &mut relations {
            relation.heap &= !distributed.contains(&relation.oid);
        }
    }
    Ok(relations)
}

/// From 18 on, `attnotnull` is also set by a `NOT NULL` that is `NOT VALID`, over rows that hold NULL.
const DESCRIBE: &str = "
    select json_build_object(
        'schema', wanted.schema, 'table', c.relname, 'oid', c.oid::int8, 'kind', c.relkind,
        'heap', storage.heap, 'pages', storage.pages, 'bytes', storage.bytes, 'rows', storage.rows,
        'toast_bytes', storage.toast_bytes, 'rewritten', storage.rewritten, 'partitions', storage.partitions,
        'children', (select count(*) from pg_inherits where inhparent = c.oid and c.relkind <> 'p'),
        'compound_ranges', c.relkind = 'p' and exists (
            select from pg_partition_tree(c.oid) join pg_partitioned_table on partrelid = relid
            where not isleaf and partstrat = 'r' and partnatts > 1),
        'trusted', (select rolsuper from pg_roles where oid = c.relowner and c.relkind in ('v', 'f')) is not false,
        'columns', array(
            select json_build_object(
                'name', a.attname, 'type_name', format_type(a.atttypid, a.atttypmod),
                'base_oid', base.oid::int8, 'base_type', format_type(base.oid, -1),
                'generated', a.attgenerated <> '',
                'collatable', a.attcollation <> 0)
            from pg_attribute a, lateral (
                with recursive under(oid, next) as (
                    select oid, typbasetype from pg_type where oid = a.atttypid
                    union all
                    select t.oid, t.typbasetype from under join pg_type t on t.oid = under.next)
                select oid from under where next = 0) base
            where a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped
            order by a.attnum),
        'keys', array(
            select json_build_object(
                'index', i.indexrelid::regclass, 'columns', key.columns)
            from pg_index i, lateral (
                select bool_and(coalesce(a.never_null and o.opcdefault and o.opcmethod = 403, false)) as usable,
                       json_agg(json_build_object(
                           'name', a.attname,
                           'operators', (select nspname from pg_namespace where oid = o.opcnamespace),
                           'collation', nullif(i.indcollation[k], 0)::regcollation) order by k) as columns
                from generate_series(0, i.indnkeyatts - 1) k
                left join lateral (
                    select attname, attnotnull and not exists (
                               select from pg_constraint
                               where conrelid = c.oid and contype = 'n' and not convalidated
                                 and conkey[1] = attnum) as never_null
                    from pg_attribute
                    where attrelid = c.oid and attnum = i.indkey[k] offset 0) a on true,
                lateral (
                    select opcdefault, opcmethod, opcnamespace from pg_opclass
                    where oid = i.indclass[k] offset 0) o) key
            where i.indrelid = c.oid and i.indisunique and i.indisvalid and i.indpred is null and key.usable
            order by i.indisprimary desc, i.indisreplident desc, i.indnkeyatts, i.indexrelid))
    from unnest($1::name[], $2::name[]) wanted(schema, name),
    lateral (
        select oid, relname, relkind, relowner from pg_class
        where relname = wanted.name and relkind in ('r', 'p', 'v', 'm', 'f')
          and relnamespace = (select oid from pg_namespace where nspname = wanted.schema)
        offset 0) c,
    lateral (
        select coalesce(bool_and(p.relam = 2), true) as heap, count(*) as partitions,
               coalesce(max(p.bytes), 0) / current_setting('block_size')::int as pages,
               coalesce(sum(p.bytes), 0) as bytes,
               coalesce(sum(p.toast_pages), 0) * current_setting('block_size')::int as toast_bytes,
               coalesce(sum(case when p.relpages > 0 and p.reltuples > 0
                                 then p.reltuples / p.relpages * p.bytes / current_setting('block_size')::int
                                 else p.bytes / 100 end), 0)::int8 as rows,
               coalesce(bool_or(p.relfilenode not in (0, pg_relation_filenode(p.oid))), false) as rewritten
        from (select c.oid where c.relkind <> 'p'
              union all
              select relid from pg_partition_tree(c.oid) where isleaf and c.relkind = 'p') part(oid),
        lateral (
            select oid, relam, relpages, reltuples, relfilenode, coalesce(pg_relation_size(oid), 0) as bytes,
                   (select relpages from pg_class where oid = own.reltoastrelid) as toast_pages
            from pg_class own where oid = part.oid offset 0) p) storage";
