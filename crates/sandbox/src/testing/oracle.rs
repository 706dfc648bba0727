//! Which rows differ, found the plain way: print every row of both tables and compare.
//!
//! Tables are named as in SQL.

use std::collections::{BTreeMap, BTreeSet};

use super::{Db, Row};

const PINNED: &str = "set timezone = 'UTC'; set datestyle = 'ISO, YMD';
    set intervalstyle = 'postgres'; set extra_float_digits = 3; set bytea_output = 'hex';";

/// One expression per column, by name. Trailing zeros of `numeric` do not count.
fn columns(db: &Db, table: &str) -> BTreeSet<String> {
    let query = format!(
        "select format(case when 'numeric'::regtype in (t.oid, t.typbasetype)
                            then 'trim_scale(%I)' else '%I' end, attname)
         from pg_attribute join pg_type t on t.oid = atttypid
         where attrelid = $q${table}$q$::regclass and attnum > 0 and not attisdropped"
    );
    db.column(&query).into_iter().collect()
}

fn primary_key(db: &Db, table: &str) -> Vec<String> {
    db.column(&format!(
        "select quote_ident(attname)
         from pg_index, unnest(indkey) with ordinality k (number, place), pg_attribute
         where indrelid = $q${table}$q$::regclass and indisprimary and place <= indnkeyatts
           and attrelid = indrelid and attnum = number
         order by place"
    ))
}

fn select(db: &Db, table: &str, expressions: &[String]) -> Vec<Row> {
    let list = expressions.join(", ");
    db.sql(&format!("{PINNED} select {list} from {table}"))
}

/// Every row, with the columns in name order, sorted. Equal tables give equal lists.
pub fn rows(db: &Db, table: &str) -> Vec<Row> {
    let mut rows = select(db, table, &Vec::from_iter(columns(db, table)));
    rows.sort();
    rows
}

/// The primary keys of the rows that differ in their shared columns, sorted as text. Without a
/// primary key, each surplus copy of a row.
pub fn differing(a: &Db, b: &Db, table: &str) -> Vec<Row> {
    let key = primary_key(a, table);
    let shared = &columns(a, table) & &columns(b, table);
    let mut surplus = BTreeMap::<Row, i64>::new();
    for (db, sign) in [(a, 1), (b, -1)] {
        // Key columns that print as they are compared are selected once: a list holds 1,664.
        let rest = shared.iter().filter(|column| !key.contains(column));
        let expressions: Vec<_> = key.iter().chain(rest).cloned().collect();
        for row in select(db, table, &expressions) {
            *surplus.entry(row).or_default() += sign;
        }
    }
    let copies = surplus
        .into_iter()
        .flat_map(|(row, count)| std::iter::repeat_n(row, count.unsigned_abs() as usize));
    if key.is_empty() {
        return copies.collect();
    }
    let keys: BTreeSet<Row> = copies.map(|row| row[..key.len()].to_vec()).collect();
    keys.into_iter().collect()
}

#[track_caller]
pub fn assert_same(a: &Db, b: &Db, table: &str) {
    let differing = differing(a, b, table);
    let shown = &differing[..differing.len().min(10)];
    assert!(shown.is_empty(), "rows of {table} differ: {shown:?}");
}
