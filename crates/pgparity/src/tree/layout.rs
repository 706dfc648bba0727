//! SQL for finding a leaf's rows and a key's leaf.
//!
//! A leaf stores only its first key and ends where the next begins, so the leaves always tile the
//! key space. The head leaf has no first key.
//!
//! Before PostgreSQL 18, an index scan under a row comparison such as `(a, b) < (x, y)` runs on
//! until `a` passes `x`, which makes a key that starts with a tenant quadratic. So every range is
//! split into pieces that each fix some leading columns and bound the next one.

use super::record::{KeyPart, Tree};
use crate::catalog::Relation;
use crate::digest::Recipe;
use crate::sql;
use crate::sql::{Ident, Sql};

pub const GROUPS: u64 = 4096;

/// A leaf's tag is the hash of its first key. No such hash is odd.
pub const HEAD_TAG: u64 = 1;

/// The types of one width, each with its least and greatest value.
#[rustfmt::skip]
const FIXED_WIDTH: [(&str, &str, &str); 7] = [
    ("smallint", "-32768", "32767"),
    ("integer", "-2147483648", "2147483647"),
    ("bigint", "-9223372036854775808", "9223372036854775807"),
    ("uuid", "00000000000000000000000000000000", "ffffffffffffffffffffffffffffffff"),
    ("date", "-infinity", "infinity"),
    ("timestamp without time zone", "-infinity", "infinity"),
    ("timestamp with time zone", "-infinity", "infinity"),
];

/// Plans that follow the key's index, whatever the statistics say.
const PLANNER: &str = "set local enable_seqscan = off; set local enable_bitmapscan = off;
    set local enable_indexscan = on; set local enable_indexonlyscan = on; set local enable_tidscan = on;
    set local enable_nestloop = on; set local enable_hashjoin = off; set local enable_mergejoin = off;
    set local enable_memoize = off; set local max_parallel_workers_per_gather = 0; set local work_mem = '64MB'";

/// A tree on one node.
#[derive(Clone, Debug)]
pub struct Layout {
    pub tree: Tree,
    pub relation: Relation,
    /// The key's index, as SQL.
    pub index: String,
    /// In the order of the node's index.
    pub key: Vec<KeyPart>,
    pub recipe: Recipe,
    /// The mean number of rows in a leaf: a power of two, and at least two.
    pub leaf_rows: u64,
}

pub fn group_of(tag: &Sql) -> Sql {
    sql!("((({tag}) >> 8) & {mask})::int2", tag, mask = GROUPS - 1)
}

/// `alias.<prefix>0`, `alias.<prefix>1` and so on, by position.
pub fn numbered(alias: &'static str, prefix: &'static str) -> impl Fn(usize) -> Sql + Copy {
    move |i| {
        sql!(
            "{alias}.{prefix}{i}",
            alias = Sql::trusted(alias),
            prefix = Sql::trusted(prefix),
            i
        )
    }
}

impl Layout {
    /// `None` if the relation has no usable index on exactly these columns.
    pub fn new(
        tree: Tree,
        relation: &Relation,
        key: &[String],
        recipe: Recipe,
        leaf_rows: u64,
    ) -> Option<Self> {
        let index = relation.keys.iter().find(|index| {
            index.columns.len() == key.len() && index.columns.iter().all(|c| key.contains(&c.name))
        })?;
        let part = |column: &crate::catalog::KeyColumn| {
            Some(KeyPart {
                base_type: relation.column(&column.name)?.base_type.clone(),
                column: column.clone(),
            })
        };
        let key = index.columns.iter().map(part).collect::<Option<_>>()?;
        Some(Self {
            tree,
            relation: relation.clone(),
            index: index.index.clone(),
            key,
            recipe,
            leaf_rows,
        })
    }

    /// The settings for reading the table by ranges of keys.
    pub fn planner(&self) -> Sql {
        Sql::join([Sql::trusted(PLANNER), self.relation.pruning()], "; ")
    }

    /// Whether a key with this hash starts a leaf.
    pub fn starts_leaf(&self, hash: &Sql) -> Sql {
        sql!(
            "(({hash}) & {mask}) = 0",
            hash,
            mask = self.leaf_rows as i64 - 1
        )
    }

    /// The least and greatest key, if the key is one column of a type of one width.
    pub fn extremes(&self) -> Option<[Sql; 2]> {
        let [key] = self.key.as_slice() else {
            return None;
        };
        let (_, least, greatest) = FIXED_WIDTH.iter().find(|kind| kind.0 == key.base_type)?;
        Some([least, greatest].map(|value| self.typed(0, &sql!("{value}", value))))
    }

    pub fn key_names(&self) -> Vec<String> {
        self.key
            .iter()
            .map(|part| part.column.name.clone())
            .collect()
    }

    /// One item for each key column, with commas between.
    pub fn list(&self, item: impl Fn(usize) -> Sql) -> Sql {
        Sql::list((0..self.key.len()).map(item))
    }

    /// A key column of the user's row `t`.
    pub fn row_key(&self, i: usize) -> Sql {
        sql!("t.{name}", name = Ident(&self.key[i].column.name))
    }

    /// A value as the table of leaves holds key column `i`.
    pub fn typed(&self, i: usize, value: &Sql) -> Sql {
        let KeyPart { column, base_type } = &self.key[i];
        sql!(
            "({value})::{base}{collate}",
            value,
            base = Sql::trusted(base_type),
            collate = column.collate()
        )
    }

    pub fn key_hash(&self, column: impl Fn(usize) -> Sql) -> Sql {
        let position = |name: &str| self.key.iter().position(|part| part.column.name == name);
        self.recipe
            .key_hash_of(&|name| position(name).map(&column).unwrap_or_default())
    }

    /// That the first `columns` of two keys are equal.
    pub fn equal(&self, columns: usize, a: impl Fn(usize) -> Sql, b: impl Fn(usize) -> Sql) -> Sql {
        Sql::all((0..columns).map(|i| self.key[i].column.compare(&a(i), "=", &b(i))))
    }

    /// That two keys agree before column `i` and stand in this order at it.
    fn parts_at(
        &self,
        i: usize,
        a: impl Fn(usize) -> Sql,
        order: &'static str,
        b: impl Fn(usize) -> Sql,
    ) -> Sql {
        Sql::all([
            self.equal(i, &a, &b),
            self.key[i].column.compare(&a(i), order, &b(i)),
        ])
    }

    /// The pieces of the range of `b(has_lo, lo0, …, has_hi, hi0, …)`: for each, when it applies
    /// and which rows of `t` are in it.
    fn pieces(&self) -> Vec<(Sql, Sql)> {
        let (row, lo, hi) = (
            |i| self.row_key(i),
            numbered("b", "lo"),
            numbered("b", "hi"),
        );
        // Each piece is planned for every partition, so one is better than four.
        if let Some([least, greatest]) = self.extremes() {
            let within = sql!(
                "{key} between coalesce(b.lo0, {least}) and coalesce(b.hi0, {greatest})
                 and {key} is distinct from b.hi0",
                key = row(0),
                least,
                greatest,
            );
            return vec![(sql!("true"), within)];
        }
        let last = self.key.len() - 1;
        let above = |i| self.parts_at(i, row, if i == last { ">=" } else { ">" }, lo);
        let below = |i| self.parts_at(i, row, "<", hi);
        let mut pieces = vec![
            (sql!("not b.has_lo and not b.has_hi"), sql!("true")),
            (sql!("not b.has_lo and b.has_hi"), below(0)),
            (sql!("b.has_lo and not b.has_hi"), above(0)),
        ];
        for i in 0..=last {
            let between = Sql::all([above(i), self.key[i].column.compare(&row(i), "<", &hi(i))]);
            pieces.push((self.parts_at(i, lo, "<", hi), between));
            if i > 0 {
                let parted = sql!("({same}) is not true", same = self.equal(i, lo, hi));
                pieces.push((sql!("b.has_lo and {parted}", parted), above(i)));
                pieces.push((sql!("b.has_hi and {parted}", parted), below(i)));
            }
        }
        pieces
    }

    /// A lateral subquery of `columns` over the rows of the range of `b`. `OFFSET 0` keeps each
    /// guard a test per leaf rather than per row.
    pub fn over_range(&self, columns: &Sql) -> Sql {
        let piece = |(guard, rows)| {
            sql!(
                "select * from (select {columns} from {source} t where {rows} offset 0) piece where {guard}",
                columns,
                source = self.relation.source(),
                rows,
                guard,
            )
        };
        sql!(
            "({pieces})",
            pieces = Sql::join(self.pieces().into_iter().map(piece), " union all ")
        )
    }

    /// A lateral subquery for the `(rows, sum)` of the range of `b`.
    pub fn digest_of_range(&self) -> Sql {
        let columns = sql!(
            "count(*) as rows, sum({hash}) as sum",
            hash = self.recipe.row_hash()
        );
        sql!(
            "(select sum(rows)::int8 as rows, coalesce(sum(sum), 0) as sum from {pieces} pieces)",
            pieces = self.over_range(&columns)
        )
    }

    /// The leaf `l` that comes first by `direction` among those that meet the first condition
    /// that any does.
    fn nearest(&self, columns: &Sql, conditions: Vec<(Sql, &'static str)>) -> Sql {
        let attempt = |(condition, direction)| {
            let order = match direction {
                "" => sql!("1"),
                _ => self
                    .list(|i| sql!("l.k{i} {direction}", i, direction = Sql::trusted(direction))),
            };
            sql!(
                "(select {columns} from {leaves} l where {condition} order by {order} limit 1)",
                columns,
                leaves = self.tree.leaves,
                condition,
                order,
            )
        };
        sql!(
            "({attempts} limit 1)",
            attempts = Sql::join(conditions.into_iter().map(attempt), " union all ")
        )
    }

    /// A lateral subquery for the `id` of the leaf that holds the key `m`, or with `strictly` of
    /// the last leaf that starts before it.
    pub fn leaf_at(&self, strictly: bool) -> Sql {
        let last = self.key.len() - 1;
        let before = |i| {
            let order = if i == last && !strictly { "<=" } else { "<" };
            (
                self.parts_at(i, numbered("l", "k"), order, numbered("m", "k")),
                "desc",
            )
        };
        let head = (sql!("l.grp = 0 and l.tag = {tag}", tag = HEAD_TAG), "");
        self.nearest(
            &sql!("l.ctid as id"),
            (0..=last).rev().map(before).chain([head]).collect(),
        )
    }

    /// A query for the leaves whose `ctid` is in `ids`, each with its range.
    pub fn ranges_of(&self, ids: &Sql) -> Sql {
        let after = |i| {
            (
                self.parts_at(i, numbered("l", "k"), ">", numbered("own", "k")),
                "asc",
            )
        };
        let after_head = (
            sql!("own.tag = {tag} and l.tag <> {tag}", tag = HEAD_TAG),
            "asc",
        );
        let conditions = (0..self.key.len())
            .rev()
            .map(after)
            .chain([after_head])
            .collect();
        let columns = sql!("l.tag, {key}", key = self.list(numbered("l", "k")));
        sql!(
            "select own.ctid as id, own.grp, own.rows, own.sum,
                    own.tag <> {head} as has_lo, {lo}, next.tag is not null as has_hi, {hi}
             from {leaves} own left join lateral {next} next on true
             where own.ctid = any({ids})",
            head = HEAD_TAG,
            lo = self.list(|i| sql!("own.k{i} as lo{i}", i)),
            hi = self.list(|i| sql!("next.k{i} as hi{i}", i)),
            leaves = self.tree.leaves,
            next = self.nearest(&columns, conditions),
            ids,
        )
    }

    /// The statements that create the tree's tables, in place of any there are.
    pub fn create_tables(&self) -> Sql {
        let column = |i: usize| {
            let KeyPart { column, base_type } = &self.key[i];
            sql!(
                "k{i} {base}{collate}",
                i,
                base = Sql::trusted(base_type),
                collate = column.collate()
            )
        };
        // The room left in each page lets a new digest be written without touching an index.
        sql!(
            "drop table if exists {leaves}, {groups};
             create unlogged table {leaves} (
                 tag int8 not null, rows int8 not null, grp int2 not null, sum numeric not null, {columns}
             ) with (fillfactor = 80);
             create index on {leaves} ({key});
             create index on {leaves} (grp);
             create unlogged table {groups} (
                 grp int2 primary key, rows int8 not null, sum numeric not null
             ) with (fillfactor = 45)",
            leaves = self.tree.leaves,
            groups = self.tree.groups,
            columns = self.list(column),
            key = self.list(|i| sql!("k{i}", i)),
        )
    }
}
