//! `mtree`, through the real binary and on real servers.

mod cases;
mod commands;
mod drain;
mod keys;
mod kills;
mod leaves;
mod listen;
mod model;
mod released;
mod setup;
mod stale;
mod visibility;

use sandbox::Options;
use sandbox::testing::*;

/// Settings under which every change is followed by key, whatever that costs.
const NO_SHORTCUTS: &str = "mtree: {cdc: {adaptive_drain_fraction: -1}}";

/// A table `t` of so many rows.
fn table_of(rows: u32) -> String {
    format!(
        "create table t(id int primary key, v int); insert into t select g, g from generate_series(1, {rows}) g"
    )
}

/// Gives both nodes the table, and builds its trees.
fn built(n1: &Db, n2: &Db, rows: u32) -> Cli {
    built_from(n1, n2, &table_of(rows))
}

fn built_from(n1: &Db, n2: &Db, script: &str) -> Cli {
    on_all([n1, n2], script);
    let cli = cli![n1, n2];
    cli.run(&["mtree", "build", "t"]).exits(0);
    cli
}

#[track_caller]
fn diff(cli: &Cli) -> Output {
    cli.run(&["mtree", "table-diff", "t"])
}

/// Two servers that no other test writes WAL to or holds transactions on.
fn own_pair() -> [Db; 2] {
    own_nodes([&Options::default(), &Options::default()])
}

/// The node's one table of ours whose name goes on with `stem`.
fn ours(db: &Db, stem: &str) -> String {
    db.value(&format!(
        "select oid::regclass from pg_class where relkind = 'r' and relname ~ '^pgparity_{stem}'"
    ))
}

/// The node's one tree, leaf by leaf and group by group.
fn tree_of(db: &Db) -> Vec<String> {
    let (leaves, groups) = (ours(db, "leaves"), ours(db, "groups"));
    db.column(&format!("select l::text from {leaves} l union all select g::text from {groups} g where rows > 0 order by 1"))
}

/// Asserts that each node's tree is what building it now gives.
#[track_caller]
fn assert_fresh(cli: &Cli, nodes: &[&Db]) {
    let kept: Vec<_> = nodes.iter().map(|db| tree_of(db)).collect();
    cli.run(&["mtree", "build", "t"]).exits(0);
    for (db, kept) in nodes.iter().zip(kept) {
        assert!(
            kept == tree_of(db),
            "the tree on {} is not what a build gives",
            db.name
        );
    }
}

/// The keys that a run reported, sorted as the oracle sorts them.
#[track_caller]
fn reported(output: &Output) -> Vec<Row> {
    if output.differing() == 0 {
        return Vec::new();
    }
    let file = output.diff_file();
    let key = file["summary"]["primary_key"].as_array().unwrap();
    let text =
        |value: &serde_json::Value| Some(value.as_str().map_or(value.to_string(), str::to_owned));
    let sides = file["diffs"]["n1/n2"]["rows"].as_object().unwrap().values();
    let rows = sides.flat_map(|rows| rows.as_array().unwrap());
    let mut keys: Vec<Row> = rows
        .map(|row| {
            key.iter()
                .map(|name| text(&row[name.as_str().unwrap()]))
                .collect()
        })
        .collect();
    keys.sort();
    keys.dedup();
    keys
}

/// A condition on the database's own slot.
fn slot(condition: &str) -> String {
    format!(
        "select {condition} from pg_replication_slots where database = current_database() and slot_name ~ '^pgparity'"
    )
}
