//! `table-repair`, `table-rerun` and `database-repair`, on real servers.

mod constraints;
#[allow(dead_code)]
#[path = "../diff/corpus.rs"]
mod corpus;
mod database;
mod failures;
mod files;
mod forwarding;
mod guards;
mod keyless;
#[allow(dead_code)]
#[path = "../live/support.rs"]
mod load;
mod modes;
mod periods;
mod plans;
mod replication;
mod round_trip;
mod script;

use sandbox::testing::*;
use serde_json::Value;

const T: &str = "create table t (id int primary key, v text)";

/// Two nodes with one definition, and rows of their own.
fn pair(definition: &str, rows: [&str; 2]) -> [Db; 2] {
    filled(nodes(), definition, rows)
}

fn filled<const N: usize>(nodes: [Db; N], definition: &str, rows: [&str; N]) -> [Db; N] {
    for (node, rows) in nodes.iter().zip(rows) {
        node.sql(definition);
        if !rows.is_empty() {
            node.sql(&format!("insert into t values {rows}"));
        }
    }
    nodes
}

/// Row 1 is only on n1, row 2 differs, row 3 is only on n2, and row 4 is the same.
fn drifted() -> [Db; 2] {
    pair(
        T,
        [
            "(1, 'a'), (2, 'b'), (4, 'd')",
            "(2, 'x'), (3, 'c'), (4, 'd')",
        ],
    )
}

/// Compares `t`, which must differ, and returns the diff file.
fn diff(cli: &Cli) -> String {
    diff_with(cli, &[])
}

fn diff_with(cli: &Cli, flags: &[&str]) -> String {
    let output = cli.run(&[&["table-diff", "t"], flags].concat());
    output.exits(1).diff_path().to_owned()
}

fn repair(cli: &Cli, file: &str, flags: &[&str]) -> Output {
    cli.run(&[&["table-repair", "t", "-f", file], flags].concat())
}

/// Compares `t`, and repairs it from n1.
fn repair_from_n1(cli: &Cli) -> Output {
    repair(cli, &diff(cli), &["-r", "n1"])
}

fn undo(cli: &Cli, repaired: &Output) -> Output {
    cli.run(&["table-repair", "t", "--undo", repaired.file("undo", "json")])
}

/// The rows of `t`, as in `(1,a) (2,b)`.
fn rows(node: &Db) -> String {
    node.column("select t::text from t order by t::text collate \"C\"")
        .join(" ")
}

fn json(cli: &Cli, file: &str) -> Value {
    serde_json::from_slice(&std::fs::read(cli.dir().join(file)).unwrap()).unwrap()
}

/// The `id` and reason of each row in a list of skipped rows.
fn skipped(cli: &Cli, output: &Output) -> Vec<(i64, String)> {
    let list = json(cli, output.file("repair_skips", "json"));
    let entry = |e: &Value| {
        (
            e["pk"]["id"].as_i64().unwrap(),
            e["reason"].as_str().unwrap().to_owned(),
        )
    };
    let mut entries: Vec<_> = list.as_array().unwrap().iter().map(entry).collect();
    entries.sort();
    entries
}

fn all(ids: &[i64], reason: &str) -> Vec<(i64, String)> {
    ids.iter().map(|&id| (id, reason.to_owned())).collect()
}

/// Makes each write to `t` wait until the returned session is dropped.
fn hold_writes(node: &Db) -> Session {
    node.sql(
        "create function hold() returns trigger language plpgsql set lock_timeout = 0
             as 'begin perform pg_advisory_xact_lock_shared(1); return null; end';
         create trigger hold after insert or update or delete on t execute function hold();
         alter table t enable always trigger hold",
    );
    let mut session = node.session();
    session.sql("select pg_advisory_lock(1)");
    session
}
