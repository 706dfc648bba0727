//! Comparisons on clusters that replicate, under load, and in the settings that production has.

mod check;
mod choice;
mod environments;
mod links;
mod load;
mod manners;

use std::collections::BTreeSet;

use sandbox::testing::{Db, Output};

/// A table `t` of 100 rows.
const T: &str = "create table t (id int primary key, v int, secret text);
                 insert into t select g, g, 'secret ' || g from generate_series(1, 100) g";

/// The same table, empty.
const EMPTY_T: &str = "create table t (id int primary key, v int, secret text)";

/// The node as a role that may only read the tables now in `public`.
fn reader(node: &Db) -> Db {
    let role = format!("{}_reader", node.dbname());
    node.sql(&format!(
        "create role {role} login; alter role {role} set default_transaction_read_only = on;
         grant select on all tables in schema public to {role}"
    ));
    node.as_user(&role)
}

/// The values of a column in the diff file's rows, over all pairs and nodes.
fn reported(output: &Output, column: &str) -> BTreeSet<i64> {
    let file = output.diff_file();
    let pairs = file["diffs"].as_object().unwrap().values();
    let sides = pairs.flat_map(|pair| pair["rows"].as_object().unwrap().values());
    let rows = sides.flat_map(|rows| rows.as_array().unwrap());
    rows.map(|row| row[column].as_i64().unwrap()).collect()
}
