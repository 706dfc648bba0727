//! The temporary table that holds a node's changes, and the SQL that reads it.
//!
//! It has one row per row to write, with the table's columns by name and in their base types, so
//! that the server parses every value. `s` is always its alias, and `t` the table's.

use std::collections::HashMap;

use crate::catalog::{Column, Relation, Table, ValueKind};
use crate::confirm::pass_is_quicker;
use crate::digest::printed;
use crate::node::copy;
use crate::repair::change::Operation;
use crate::repair::rows::identity;
use crate::sql;
use crate::sql::{ArrayText, Ident, Sql};

/// A table has at most 1,600 columns and 8 kB a row, which the repaired one may fill. So values
/// past this many share one array.
const FLAT_COLUMNS: usize = 400;

/// What a node's changes do, taken together.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub changes: usize,
    pub inserts: bool,
    pub updates: bool,
    pub deletes: bool,
    /// Per compared column, whether any update changes it.
    pub changed: Vec<bool>,
}

pub struct Stage<'a> {
    pub table: &'a Table,
    pub node: usize,
    pub relation: &'a Relation,
    pub shape: Shape,
    pub name: Sql,
    /// Without a key, the hash of `t`, if rows are found by that rather than by their text.
    pub hash: Option<Sql>,
    /// The staged columns, each with its position among the compared ones.
    staged: Vec<(usize, &'a Column)>,
    /// Positions in `staged`, by name.
    places: HashMap<&'a str, usize>,
}

impl<'a> Stage<'a> {
    pub fn new(table: &'a Table, node: usize, shape: Shape, name: &'static str) -> Self {
        let relation = &table.relations[node];
        let columns: HashMap<_, _> = relation.columns.iter().map(|c| (&c.name, c)).collect();
        let key = identity(table);
        let is_needed = |at: &usize| (shape.inserts || shape.changed[*at]) && !key.contains(at);
        let wanted = key
            .iter()
            .copied()
            .chain((0..table.columns.len()).filter(is_needed));
        let staged: Vec<_> = wanted
            .filter_map(|at| Some((at, *columns.get(&table.columns[at].name)?)))
            .collect();
        Self {
            places: staged
                .iter()
                .map(|(_, c)| c.name.as_str())
                .zip(0..)
                .collect(),
            name: sql!("pg_temp.{name}", name = Sql::trusted(name)),
            hash: None,
            table,
            node,
            relation,
            shape,
            staged,
        }
    }

    pub fn is_keyless(&self) -> bool {
        self.table.key.is_empty()
    }

    fn has_rest(&self) -> bool {
        self.staged.len() > FLAT_COLUMNS
    }

    /// `pgparity_op` is `i`, `u` or `d`; or `m` for a row that moves aside to be inserted again.
    /// Without a key, `pgparity_copy` numbers equal rows, and a delete finds its own by address.
    pub fn create(&self) -> Sql {
        let flat = self.staged.iter().take(FLAT_COLUMNS).map(|(_, column)| {
            let (name, base) = (Ident(&column.name), Sql::trusted(&column.base_type));
            sql!("{name} {base}", name, base)
        });
        let rest = self.has_rest().then(|| sql!("pgparity_rest text[]"));
        let address = self
            .is_keyless()
            .then(|| sql!("pgparity_part oid, pgparity_tid tid"));
        let hash = self.hash.as_ref().map(|_| sql!("pgparity_hash int8"));
        sql!(
            "create temporary table {name} (pgparity_n int4, pgparity_op \"char\", pgparity_copy int4, {columns}) on commit drop",
            name = self.name,
            columns = Sql::list(flat.chain(rest).chain(address).chain(hash)),
        )
    }

    /// The table with any hash, and then the columns that [`push_line`](Self::push_line) fills.
    pub fn filled(&self) -> Sql {
        let flat = self
            .staged
            .iter()
            .take(FLAT_COLUMNS)
            .map(|(_, c)| Ident(&c.name));
        sql!(
            "{name} ({hash}pgparity_n, pgparity_op, pgparity_copy, {columns})",
            name = self.name,
            hash = self.hash_column(),
            columns = Sql::list(flat.chain(self.has_rest().then_some(Ident("pgparity_rest")))),
        )
    }

    fn hash_column(&self) -> Sql {
        Sql::trusted(self.hash.as_ref().map_or("", |_| "pgparity_hash, "))
    }

    /// Appends the COPY line for one row to write.
    pub fn push_line(
        &self,
        out: &mut String,
        n: usize,
        operation: Operation,
        copy: u32,
        row: &str,
    ) {
        use std::fmt::Write;
        let letter = match operation {
            Operation::Insert => 'i',
            Operation::Update => 'u',
            Operation::Delete => 'd',
        };
        _ = write!(out, "{n}\t{letter}\t{copy}");
        let fields: Vec<_> = copy::fields(row).collect();
        let mut rest = ArrayText::default();
        let key_length = if self.is_keyless() && self.hash.is_none() {
            usize::MAX
        } else {
            self.table.key.len()
        };
        for (place, &(at, _)) in self.staged.iter().enumerate() {
            let is_needed = place < key_length
                || operation == Operation::Insert
                || (operation == Operation::Update && self.shape.changed[at]);
            let field = if is_needed { fields[at] } else { copy::NULL };
            match place < FLAT_COLUMNS {
                true => out.extend(["\t", field]),
                false => rest.push(copy::value(field).as_deref()),
            }
        }
        if self.has_rest() {
            out.push('\t');
            copy::push_field(out, Some(&rest.finish()));
        }
        out.push('\n');
    }

    /// Gives the planner what it needs to choose between the key's index and a pass over the table.
    pub fn analyze(&self) -> Sql {
        sql!(
            "set local default_statistics_target = 10; analyze {name} ({hash}pgparity_n, pgparity_op, pgparity_copy{key})",
            name = self.name,
            hash = self.hash_column(),
            key = Sql::join(
                self.table
                    .key_columns()
                    .map(|c| sql!(", {name}", name = Ident(&c.name))),
                ""
            ),
        )
    }

    /// Settings that join the stage to the table through the key's index or, without a key, by
    /// address. The planner would rather pass over the whole table, which is slower even for a tenth
    /// of it.
    pub fn prefer_index(&self, prefer: bool) -> Sql {
        let probes = match self.is_keyless() {
            true => self.relation.kind == 'r',
            false => {
                self.table.key_index(self.node).is_some()
                    && !pass_is_quicker(self.table, self.node, self.shape.changes)
            }
        };
        let free = !(prefer && probes);
        sql!(
            "set local enable_hashjoin = {free}; set local enable_mergejoin = {free}",
            free
        )
    }

    /// A column's staged value, if it has one.
    pub fn value(&self, name: &str) -> Option<Sql> {
        let place = *self.places.get(name)?;
        Some(match place.checked_sub(FLAT_COLUMNS) {
            None => sql!("s.{name}", name = Ident(name)),
            Some(at) => self.staged[place]
                .1
                .parse(&sql!("s.pgparity_rest[{at}]", at = at + 1)),
        })
    }

    pub fn is_changed(&self, name: &str) -> bool {
        self.places
            .get(name)
            .is_some_and(|&place| self.shape.changed[self.staged[place].0])
    }

    /// Whether the changes can give any of these columns a new value.
    pub fn sets_any(&self, columns: &[String]) -> bool {
        self.shape.inserts || self.changes_any(columns)
    }

    pub fn changes_any(&self, columns: &[String]) -> bool {
        columns.iter().any(|name| self.is_changed(name))
    }

    /// Whether the key's own equality is that of its text.
    pub fn key_is_exact(&self) -> bool {
        !self.is_keyless() && self.table.key_columns().all(|column| is_exact(column.kind))
    }

    /// The text of the staged columns, as they are in `t` and in `s`.
    pub fn texts(&self) -> [Sql; 2] {
        let text = |value: &dyn Fn(&str) -> Sql| {
            let each = self
                .staged
                .iter()
                .map(|&(at, column)| match self.table.columns[at].kind {
                    ValueKind::Numeric => sql!(
                        "pg_catalog.trim_scale({value})",
                        value = value(&column.name)
                    ),
                    _ => value(&column.name),
                });
            sql!("row({each})::text collate \"C\"", each = Sql::list(each))
        };
        [
            text(&own),
            text(&|name| self.value(name).unwrap_or_default()),
        ]
    }

    /// Whether `t` is a row that `s` is about.
    pub fn matches(&self) -> Sql {
        if let Some(hash) = &self.hash {
            return sql!("{hash} = s.pgparity_hash", hash);
        }
        if self.is_keyless() {
            return Sql::join(self.texts(), " = ");
        }
        let index = self.table.key_index(self.node);
        Sql::all(self.table.key_columns().map(|column| {
            let (own, staged) = (
                own(&column.name),
                self.value(&column.name).unwrap_or_default(),
            );
            let [a, b] = [&own, &staged].map(|value| printed(value, column.kind));
            let indexed = index.and_then(|i| i.columns.iter().find(|c| c.name == column.name));
            match indexed.map(|key| key.compare(&own, "=", &staged)) {
                Some(equal) if is_exact(column.kind) => equal,
                Some(equal) => sql!(
                    "{equal} and {a} is not distinct from {b} collate \"C\"",
                    equal,
                    a,
                    b
                ),
                None => sql!(
                    "coalesce('=' || {a}, '') = coalesce('=' || {b}, '') collate \"C\"",
                    a,
                    b
                ),
            }
        }))
    }

    /// Whether `t` is the very row that `s` updates or deletes.
    pub fn writes_over(&self) -> Sql {
        match self.is_keyless() {
            true => sql!("t.tableoid = s.pgparity_part and t.ctid = s.pgparity_tid"),
            false => sql!(
                "s.pgparity_op <> 'i' and {matches}",
                matches = self.matches()
            ),
        }
    }

    /// Whether the changes leave the row `t` alone.
    pub fn untouched(&self) -> Sql {
        let (name, writes_over) = (&self.name, self.writes_over());
        sql!(
            "not exists (select from {name} s where {writes_over})",
            name,
            writes_over
        )
    }

    /// The rows that are updated or deleted, as they are now.
    pub fn present(&self) -> Sql {
        sql!(
            "(select s.pgparity_n, s.pgparity_op, t.* from {name} s join {source} t on {writes_over})",
            name = self.name,
            source = self.relation.source(),
            writes_over = self.writes_over(),
        )
    }

    /// A column of a row that is inserted or updated, as it will be. A default is taken for NULL.
    pub fn future_value(&self, name: &str) -> Sql {
        match self.value(name) {
            Some(staged) if !self.shape.updates || self.is_changed(name) => staged,
            Some(staged) => {
                let own = own(name);
                sql!(
                    "case when s.pgparity_op = 'i' then {staged} else {own} end",
                    staged,
                    own
                )
            }
            None => own(name),
        }
    }

    /// The rows that are inserted or updated, as they will be. With `changing`, only those that
    /// get a new value in one of these columns.
    pub fn future(&self, changing: Option<&[String]>) -> Sql {
        let columns = self.relation.columns.iter().map(|Column { name, .. }| {
            sql!(
                "{value} as {name}",
                value = self.future_value(name),
                name = Ident(name)
            )
        });
        let changing = changing.map(|columns| {
            sql!(
                "(s.pgparity_op = 'i' or row({old})::text <> row({new})::text collate \"C\")",
                old = Sql::list(columns.iter().map(|name| own(name))),
                new = Sql::list(columns.iter().map(|name| self.future_value(name))),
            )
        });
        sql!(
            "(select s.pgparity_n, s.pgparity_op, {columns}
              from {name} s left join {source} t on {writes_over}
              where s.pgparity_op <> 'd' and {changing})",
            columns = Sql::list(columns),
            name = self.name,
            source = self.relation.source(),
            writes_over = if self.shape.updates {
                self.writes_over()
            } else {
                sql!("false")
            },
            changing = Sql::all(changing),
        )
    }
}

/// A column of the table's own row.
pub fn own(name: &str) -> Sql {
    sql!("t.{name}", name = Ident(name))
}

fn is_exact(kind: ValueKind) -> bool {
    use ValueKind::*;
    !matches!(kind, Float4 | Float8 | Text | Jsonb | Other | Mixed)
}
