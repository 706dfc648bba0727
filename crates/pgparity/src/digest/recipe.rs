//! The SQL that hashes a row in the server.
//!
//! Whatever is fed to a hash function must determine the value. PostgreSQL's own hashes for
//! `bigint`, timestamps, `numeric`, `jsonb`, floats, arrays and records serve equality joins and
//! drop information under every seed, so those types go in as their bytes or their text instead.
//!
//! The time goes into function calls and printing, so the hash so far is passed on as the seed of
//! the next column's hash, which costs one call a column.

use serde::{Deserialize, Serialize};

use crate::catalog::{Table, ValueKind};
use crate::sql;
use crate::sql::{Ident, Sql};

/// Columns in one chain of calls. Longer chains would strain the server's stack.
const CHAIN: usize = 32;

/// All that decides a table's hashes. Nodes that use equal recipes give equal rows equal hashes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    pub seed: u64,
    /// In the order of their names, which no node's layout changes.
    columns: Vec<Input>,
    key: Vec<Input>,
    /// Hash text as UTF-8 rather than as it is stored, because the nodes store it differently.
    utf8: bool,
    /// Whether every node has a function that hashes `bytea`, as PostgreSQL has from 18 on.
    hashes_bytea: bool,
    /// Hash all but integers with SHA-256, because the server's own hashes of bytes depend on the
    /// byte order, and the nodes' differs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    portable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Input {
    name: String,
    kind: ValueKind,
    /// A `numeric` whose declared scale is the same everywhere has no zeros to trim.
    fixed_scale: bool,
}

/// How a column joins the hash.
enum Term {
    /// A function of this value, never NULL, and of the hash so far.
    Chained(&'static str, Sql),
    /// A hash under a seed of its own, to be XORed in.
    Hashed(Sql),
    /// A 64-bit value to be XORed in as it is. Two need a mix between them.
    Raw(Sql),
}

impl Recipe {
    /// A recipe with a fresh seed.
    pub fn random(table: &Table) -> Self {
        Self::new(table, fastrand::u64(..))
    }

    pub fn new(table: &Table, seed: u64) -> Self {
        let inputs = |positions: &mut dyn Iterator<Item = usize>| {
            let mut inputs: Vec<_> = positions.map(|at| Input::of(table, at)).collect();
            inputs.sort_by(|a, b| a.name.cmp(&b.name));
            inputs
        };
        Self {
            seed,
            columns: inputs(&mut (0..table.columns.len())),
            key: inputs(&mut table.key.iter().copied()),
            utf8: table.mixed_encodings,
            hashes_bytea: table.oldest_version >= 180000,
            portable: table.mixed_byte_orders,
        }
    }

    /// The `bigint` hash of a row of the relation named `t`. It is never NULL.
    pub fn row_hash(&self) -> Sql {
        self.hash(&self.columns, &|name| sql!("t.{name}", name = Ident(name)))
    }

    /// The hash of the key of a row of `t`; without a key, of the whole row.
    pub fn key_hash(&self) -> Sql {
        match self.key.is_empty() {
            true => self.row_hash(),
            false => self.key_hash_of(&|name| sql!("t.{name}", name = Ident(name))),
        }
    }

    /// The hash of a key, given the expression for each of its columns. It only sorts rows into
    /// buckets and leaves, so unlike the row hash it may lose information.
    pub fn key_hash_of(&self, column: &dyn Fn(&str) -> Sql) -> Sql {
        let (function, key) = match self.key.as_slice() {
            [key] if key.kind == ValueKind::Int8 => ("hashint8extended", key),
            [key] if key.kind == ValueKind::Int4 => ("hashint4extended", key),
            key => return self.hash(key, column),
        };
        sql!(
            "pg_catalog.{function}(coalesce({value}, 0), {seed})",
            function = Sql::trusted(function),
            value = column(&key.name),
            seed = self.seed as i64,
        )
    }

    fn hash(&self, inputs: &[Input], column: &dyn Fn(&str) -> Sql) -> Sql {
        let mut seeds = Seeds(self.seed);
        let mut chains: Vec<_> = inputs
            .chunks(CHAIN)
            .map(|chunk| {
                let start = sql!("{seed}", seed = seeds.next());
                let terms = chunk
                    .iter()
                    .map(|i| self.term(i, column(&i.name), &mut seeds));
                chain(start, terms.collect())
            })
            .collect();
        match chains.len() {
            0 => sql!("{seed}", seed = seeds.next()),
            1 => chains.remove(0),
            _ => mix(Sql::join(chains, " # ")),
        }
    }

    /// NULL stands in as a random value of the column's type, or one outside its range.
    fn term(&self, input: &Input, value: Sql, seeds: &mut Seeds) -> Term {
        use ValueKind::*;
        let (seed, null) = (seeds.next(), seeds.next());
        let null_text = format!("{seed:016x}{null:016x}");
        let bytes = |bytes: Sql| match self.hashes_bytea {
            true => Term::Chained(
                "hashbyteaextended",
                sql!(
                    "coalesce({bytes}, {null_text}::pg_catalog.bytea)",
                    bytes,
                    null_text
                ),
            ),
            false => Term::Hashed(sql!(
                "pg_catalog.hash_array_extended(array[{bytes}], {seed})",
                bytes,
                seed
            )),
        };
        let text = |text: Sql| {
            let text = sql!(
                "coalesce({text}, {null_text}) collate pg_catalog.\"C\"",
                text,
                null_text
            );
            Term::Chained("hashtextextended", text)
        };
        let sent = |send: &'static str| {
            let sent = sql!(
                "pg_catalog.{send}({value})",
                send = Sql::trusted(send),
                value
            );
            match self.hashes_bytea {
                true => bytes(sent),
                // Cheaper than an array, for so few bytes.
                false => text(sql!("pg_catalog.encode({sent}, 'hex')", sent)),
            }
        };
        let cast = sql!("{value}::pg_catalog.text", value);
        match input.kind {
            Int8 => Term::Raw(sql!("coalesce({value}, {null})", value, null)),
            Int4 => Term::Hashed(sql!(
                "coalesce(pg_catalog.hashint4extended({value}, {seed}), {null})",
                value,
                seed,
                null
            )),
            Int2 | Bool => Term::Chained(
                "hashint4extended",
                sql!("coalesce({value}::pg_catalog.int4, 65536)", value),
            ),
            kind if self.portable => Term::Hashed(sql!(
                "coalesce(pg_catalog.textcat('x', pg_catalog.encode(pg_catalog.sha256(pg_catalog.convert_to(
                     pg_catalog.textcat({null_text}, {text}), 'UTF8')), 'hex'))::pg_catalog.bit(64)::pg_catalog.int8, {null})",
                null_text,
                text = printed(&value, kind),
                null
            )),
            Uuid => Term::Chained(
                "uuid_hash_extended",
                sql!(
                    "coalesce({value}, {null_text}::pg_catalog.uuid)",
                    value,
                    null_text
                ),
            ),
            Bytea => bytes(sql!("{value}::pg_catalog.bytea", value)),
            Date => sent("date_send"),
            Time => sent("time_send"),
            Timestamp => sent("timestamp_send"),
            Timestamptz => sent("timestamptz_send"),
            Numeric if !input.fixed_scale => text(printed(&value, Numeric)),
            Numeric | Float4 | Float8 => text(cast),
            Text | Jsonb | Other | Mixed if self.utf8 => bytes(sql!(
                "pg_catalog.convert_to({text}, 'UTF8')",
                text = printed(&value, input.kind)
            )),
            Text | Jsonb => text(cast),
            Other | Mixed => text(printed(&value, input.kind)),
        }
    }
}

impl Input {
    fn of(table: &Table, at: usize) -> Self {
        let column = &table.columns[at];
        let fixed_scale = column.kind == ValueKind::Numeric
            && table.mismatches.iter().all(|m| m.column != column.name)
            && (table.relations[0].column(&column.name))
                .is_some_and(|c| c.type_name.starts_with("numeric("));
        Self {
            name: column.name.clone(),
            kind: column.kind,
            fixed_scale,
        }
    }
}

/// The text by which a value is compared, or NULL. A cast to `text` would not do: it trims
/// `char(n)`, and users can define their own. `IS NULL` would take `ROW(NULL)` for NULL.
pub fn printed(value: &Sql, kind: ValueKind) -> Sql {
    match kind {
        ValueKind::Numeric => sql!("pg_catalog.trim_scale({value})::pg_catalog.text", value),
        _ => sql!(
            "case when pg_catalog.num_nulls({value}) = 0 then pg_catalog.concat({value}) end",
            value
        ),
    }
}

/// Folds terms into one hash that ends in a non-linear step, so that values swapped between rows
/// cannot cancel in a sum.
fn chain(mut hash: Sql, mut terms: Vec<Term>) -> Sql {
    // With the chained terms last, one of them does the mixing for free.
    terms.sort_by_key(|term| matches!(term, Term::Chained(..)));
    let (mut mixed, mut holds_raw) = (false, false);
    for term in terms {
        match term {
            Term::Chained(function, value) => {
                let function = Sql::trusted(function);
                hash = sql!(
                    "pg_catalog.{function}({value}, {hash})",
                    function,
                    value,
                    hash
                );
                mixed = true;
            }
            Term::Hashed(value) => hash = sql!("{hash} # {value}", hash, value),
            Term::Raw(value) => {
                if std::mem::replace(&mut holds_raw, true) {
                    hash = mix(hash);
                }
                hash = sql!("{hash} # {value}", hash, value);
            }
        }
    }
    if mixed { hash } else { mix(hash) }
}

/// `hashint4extended` uses all 64 bits of its seed.
fn mix(value: Sql) -> Sql {
    sql!("pg_catalog.hashint4extended(0, {value})", value)
}

/// SplitMix64. Stored trees depend on these numbers, so they come from no library that could
/// change them.
struct Seeds(u64);

impl Seeds {
    fn next(&mut self) -> i64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (z ^ z >> 31) as i64
    }
}
