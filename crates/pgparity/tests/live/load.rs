//! Exact answers while `pgbench` writes as fast as it can.
//!
//! `PGPARITY_LOAD_RUNS` sets how often each comparison is made.

use std::collections::BTreeSet;
use std::process::{Child, Stdio};

use sandbox::Options;
use sandbox::testing::*;

use crate::reported;

const TABLES: [&str; 4] = [
    "pgbench_accounts",
    "pgbench_branches",
    "pgbench_tellers",
    "pgbench_history",
];

fn runs() -> usize {
    std::env::var("PGPARITY_LOAD_RUNS").map_or(1, |runs| runs.parse().unwrap())
}

/// Runs until it is dropped.
struct Load(Child);

impl Load {
    fn on(node: &Db, args: &[&str]) -> Self {
        let commits = "select xact_commit from pg_stat_database where datname = current_database()";
        let before: u64 = node.value(commits).parse().unwrap();
        let mut pgbench = node.client("pgbench");
        pgbench
            .args(["--no-vacuum", "--time=3600", "--client=2"])
            .args(args);
        let load = Self(pgbench.stdout(Stdio::null()).spawn().unwrap());
        node.wait_for(&format!("select ({commits}) > {before} + 500"));
        load
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        let ended = self.0.try_wait().unwrap();
        _ = self.0.kill();
        _ = self.0.wait();
        assert!(
            ended.is_none() || std::thread::panicking(),
            "pgbench stopped early"
        );
    }
}

fn initialize(nodes: &[&Db]) {
    for node in nodes {
        node.run("pgbench", &["--initialize", "--quiet", "--no-vacuum"]);
        // pgbench never touches these accounts, so what is planted in them stays.
        node.sql("insert into pgbench_accounts select -g, 1, 0 from generate_series(1, 15) g");
    }
}

/// Ten changed rows, five missing and five extra, none of which is replicated.
fn plant(node: &Db) -> BTreeSet<i64> {
    node.sql(
        "select pg_replication_origin_create('planted_' || current_database());
         select pg_replication_origin_session_setup('planted_' || current_database());
         update pgbench_accounts set abalance = 1 where aid between -10 and -1;
         delete from pgbench_accounts where aid < -10;
         insert into pgbench_accounts select -g, 1, 0 from generate_series(16, 20) g",
    );
    (-20..0).collect()
}

fn assert_identical(cli: &Cli, tables: &[&str]) {
    for _ in 0..runs() {
        for table in tables {
            cli.run(&["table-diff", table]).exits(0);
        }
    }
}

fn assert_exactly(cli: &Cli, planted: &BTreeSet<i64>) {
    for _ in 0..runs() {
        let output = cli.run(&["table-diff", TABLES[0]]).exits(1);
        assert_eq!(reported(&output, "aid"), *planted, "{output}");
    }
}

#[test]
fn through_a_subscription_only_planted_rows_are_reported() {
    let [n1, n2] = own_nodes([&Options::default(); 2]);
    initialize(&[&n1, &n2]);
    n2.subscribe(&n1, "all tables", "copy_data = false");
    let cli = cli![n1, n2];
    let _load = Load::on(&n1, &[]);
    assert_identical(&cli, &TABLES);
    assert_exactly(&cli, &plant(&n2));

    // A row that is written all the time, and that no write can bring back.
    n2.sql("delete from pgbench_tellers where tid = 4");
    let output = cli.run(&["table-diff", "pgbench_tellers"]).exits(1);
    assert_eq!(reported(&output, "tid"), [4].into());
}

#[test]
fn through_two_way_pglogical_only_planted_rows_are_reported() {
    let [n1, n2] = own_nodes([&Options::default().pglogical(); 2]);
    initialize(&[&n1, &n2]);
    on_all([&n1, &n2], "drop table pgbench_history");
    n1.pglogical_node();
    n2.pglogical_node();
    n1.pglogical_subscribe(&n2);
    n2.pglogical_subscribe(&n1);
    let cli = cli![n1, n2];
    // Each node writes rows of its own, since a conflict would be real drift.
    let script = cli.write(
        "half.sql",
        "\\set aid 2 * random(1, 50000) - :half
         \\set tid 2 * random(1, 5) - :half
         begin;
         update pgbench_accounts set abalance = abalance + 1 where aid = :aid;
         update pgbench_tellers set tbalance = tbalance + 1 where tid = :tid;
         commit;",
    );
    let load = |node, half| {
        Load::on(
            node,
            &["--file", script.to_str().unwrap(), "--define", half],
        )
    };
    let _loads = [load(&n1, "half=0"), load(&n2, "half=1")];
    assert_identical(&cli, &TABLES[..3]);
    assert_exactly(&cli, &plant(&n2));
}

#[test]
fn a_lagging_standby_is_identical() {
    let [n1] = own_nodes([&Options::default().set("recovery_min_apply_delay", "300ms")]);
    initialize(&[&n1]);
    let n2 = n1.standby("n2");
    let _load = Load::on(&n1, &[]);
    assert_identical(&cli![n1, n2], &TABLES);
}
