//! Sparing the servers: locks, connections, the rate, lag, slices and resuming.

use std::time::{Duration, Instant};

use sandbox::Options;
use sandbox::testing::*;

use crate::{EMPTY_T, T, reported};

const ROWS: &str =
    "create table t (id int primary key, v int, secret text) with (autovacuum_enabled = off);
                    insert into t select g, g from generate_series(1, 10000) g; analyze t";

/// Ten slices a second, for half a second.
const SLOWLY: [&str; 4] = ["table-diff", "t", "--max-rate", "20000"];

/// A filter at which a scan stops, at row 9000, for as long as the gate is held.
const GATE: &str =
    "case when id = 9000 then pg_advisory_xact_lock_shared(1) is not null else true end";

fn close_gate(node: &Db) -> Session {
    node.begin("select pg_advisory_xact_lock(1)")
}

fn patient(cli: Cli) -> Cli {
    cli.write("pgparity.yaml", "postgres: {lock_timeout: 0}");
    cli
}

#[test]
fn a_lock_that_is_held_is_not_queued_for() {
    let [n1, n2] = own_nodes([&Options::default(); 2]);
    on_all([&n1, &n2], T);
    let _migration = n2.begin("lock t");
    cli![n1, n2]
        .run(&["table-diff", "t"])
        .exits(2)
        .says("n2")
        .says("lock timeout");
}

#[test]
fn connections_are_capped_and_round_trips_do_not_grow_with_the_differences() {
    let [n1, n2] = nodes();
    on_all(
        [&n1, &n2],
        "create table t as select g as id, 0 as v, repeat('x', 900) from generate_series(1, 20000) g; alter table t add primary key (id)",
    );
    let traffic = |connections: &str| {
        let (proxy, behind) = n2.proxied();
        cli![n1, behind]
            .run(&["table-diff", "t", "-M", connections])
            .exits(1);
        (proxy.connections(), proxy.round_trips())
    };
    n2.sql("update t set v = 1 where id = 1");
    let few = traffic("1");
    n2.sql("update t set v = 1 where id % 10 = 0");
    let many = traffic("1");
    // The two take different ways to the rows, of a fixed number of steps each.
    assert!(many.1 <= few.1 + 2, "{many:?} after {few:?}");
    assert_eq!((few.0, many.0), (1, 1));
    assert!(traffic("2").0 <= 2);
}

#[test]
fn the_rate_is_not_exceeded_and_slices_find_every_row() {
    let [n1, n2] = nodes();
    on_all([&n1, &n2], ROWS);
    let (cli, started) = (cli![n1, n2], Instant::now());
    cli.run(&SLOWLY).exits(0).says("Read in slices from");
    assert!(started.elapsed() >= Duration::from_millis(500));
    n2.sql("update t set v = 0 where id in (1, 5000); delete from t where id = 10000");
    assert_eq!(
        reported(&cli.run(&SLOWLY).exits(1), "id"),
        [1, 5000, 10000].into()
    );
}

#[test]
fn slices_do_not_follow_a_random_key_through_more_than_the_buffers_hold() {
    let [n1, n2] = own_nodes([&Options::default().set("shared_buffers", "2MB"); 2]);
    for (table, rows, key) in [
        ("small", 5000, "hashint4(g)"),
        ("ordered", 20_000, "g"),
        ("t", 20_000, "hashint4(g)"),
    ] {
        let create = format!(
            "create table {table} as select {key} as id, g as v, repeat('x', 150) from generate_series(1, {rows}) g;
             alter table {table} add primary key (id); analyze {table}"
        );
        on_all([&n1, &n2], &create);
        let gone = n2.column(&format!(
            "delete from {table} where v % 2500 = 0 returning id"
        ));
        let output = cli![n1, n2].run(&["table-diff", table, "--max-rate", "25000"]);
        let output = output.exits(1).says("Read in slices from");
        assert_eq!(
            reported(&output, "id"),
            gone.iter().map(|id| id.parse().unwrap()).collect()
        );
        match table {
            "t" => assert!(n1.fetched_by_index(table) < 100),
            _ => wait_until("a walk of the index", || n1.fetched_by_index(table) >= rows),
        }
    }
}

#[test]
fn an_interrupted_scan_resumes_without_reading_again_or_forgetting() {
    for interrupt in ["SIGINT", "a lost connection"] {
        let [n1, n2] = nodes();
        on_all([&n1, &n2], ROWS);
        n2.sql("delete from t where id in (5, 9999)");
        let (proxy, behind) = n2.proxied();
        let cli = patient(cli![n1, behind]);
        let args = [&SLOWLY[..], &["-F", GATE]].concat();
        let gate = close_gate(&n2);
        let running = cli.spawn(&args);
        n2.wait_for_blocked();
        match interrupt {
            "SIGINT" => running.signal(interrupt),
            _ => proxy.cut(),
        }
        let stopped = running.wait().exits(2).says("--resume");
        let saved = std::path::Path::new(stopped.file("resume", ".json"));
        drop(gate);

        let resumed = cli.run(&[&args[..], &["--resume"]].concat());
        let resumed = resumed.exits(1).says("resuming after 4 of 5 slices");
        assert_eq!(reported(&resumed, "id"), [5, 9999].into());
        assert!(!saved.exists());
    }
}

#[test]
fn saved_digests_are_not_used_for_another_question_or_a_rewritten_table() {
    let [n1, n2] = nodes();
    on_all([&n1, &n2], ROWS);
    let cli = patient(cli![n1, n2]);
    let gated = [&SLOWLY[..], &["--resume", "-F", GATE]].concat();
    let gate = close_gate(&n2);
    let running = cli.spawn(&gated);
    n2.wait_for_blocked();
    running.signal("SIGINT");
    let stopped = running.wait();
    drop(gate);
    let path = stopped.file("resume", ".json");
    let saved = std::fs::read_to_string(path).unwrap();

    n2.sql("delete from t where id = 5");
    cli.run(&["table-diff", "t", "--resume"])
        .exits(1)
        .says("the choice of rows changed");
    std::fs::write(path, &saved).unwrap();
    n2.sql("vacuum full t");
    cli.run(&gated).exits(1).says("the table's files changed");
    std::fs::write(
        path,
        saved.replace("\"format_version\":1", "\"format_version\":2"),
    )
    .unwrap();
    cli.run(&gated).exits(2).says("version 2");
}

#[test]
fn a_rewrite_between_slices_makes_the_verdict_unknown() {
    let [n1, n2] = nodes();
    on_all([&n1, &n2], ROWS);
    let cli = patient(cli![n1, n2]);
    let gate = close_gate(&n2);
    let running = cli.spawn(&[&SLOWLY[..], &["-F", &GATE.replace("9000", "1")]].concat());
    n2.wait_for_blocked();
    // It gets its lock as soon as the first slice commits, which one long snapshot never would.
    let mut rewrite = n2.session();
    rewrite.start("cluster t using t_pkey");
    n2.wait_for("select count(*) > 0 from pg_locks where relation = 't'::regclass and not granted and database = (select oid from pg_database where datname = current_database())");
    drop(gate);
    running.wait().exits(2).says("was rewritten");
}

#[test]
fn a_scan_pauses_while_a_link_lags() {
    let [n1, n2] = nodes();
    n1.sql(T);
    n2.sql(EMPTY_T);
    n2.subscribe(&n1, "table t", "");
    let held = n2.begin("lock t in share mode");
    n1.sql("update t set v = 0");
    let cli = cli![n1, n2];
    let mut running = cli.spawn(&["table-diff", "t", "--max-lag", "0.3"]);
    running.wait_for("pausing while the lag is over");
    let holders = "pg_stat_activity where datname = current_database() and application_name = 'pgparity' and state = 'idle in transaction'";
    assert_eq!(n1.count(holders), 0);
    drop(held);
    running.wait().exits(0);
}

#[test]
fn a_query_that_a_standby_cancels_is_retried() {
    let [n1] = own_nodes([&Options::default().set("max_standby_streaming_delay", "0")]);
    n1.sql(ROWS);
    n1.sql("create table queue as select generate_series(1, 1000) as id");
    let (n2, [n3]) = (n1.standby("n2"), nodes());
    let n3 = n3.named("n3");
    n3.sql(ROWS);
    n3.sql("delete from t where id = 5");
    let cli = patient(cli![n2, n3]);
    // A statement that is running is cancelled; a transaction that is idle loses its session.
    for (gated, state) in [(&n2, "active"), (&n3, "idle in transaction")] {
        let gate = close_gate(gated);
        let running = cli.spawn(&["table-diff", "t", "-F", GATE]);
        gated.wait_for_blocked();
        n2.wait_for(&format!(
            "select count(*) > 0 from pg_stat_activity where application_name = 'pgparity' and state = '{state}'"
        ));
        n1.sql("update queue set id = -id");
        n1.sql("vacuum queue");
        n1.sql("update queue set id = -id");
        n2.replay(&n1);
        drop(gate);
        let output = running.wait().exits(1).says("trying again");
        assert_eq!(reported(&output, "id"), [5].into());
    }
}

#[test]
fn slices_of_keys_or_of_pages_leave_no_row_out() {
    // Only the first has an index that no collation orders, and that is the same on both nodes.
    for keys in [["id, at"; 2], ["id, at", "at, id"], ["word"; 2]] {
        let [n1, n2] = nodes();
        for (node, key, order) in [(&n1, keys[0], "g"), (&n2, keys[1], "md5(g::text)")] {
            node.sql(&format!(
                "create table t (id int, at timestamptz, word text, n int, primary key ({key}));
                 insert into t select g / 100, to_timestamp(g % 100), g, g
                 from generate_series(1, 3000) g order by {order};
                 analyze t"
            ));
        }
        let (cli, args) = (cli![n1, n2], ["table-diff", "t", "--max-rate", "10000"]);
        cli.run(&args).exits(0).says("3,000 rows");
        n2.sql(
            "insert into t values (-1, '-infinity', '', -1), (99, 'infinity', 'z', 9999);
             delete from t where n in (1000, 1001, 1002, 2001)",
        );
        let found = reported(&cli.run(&args).exits(1), "n");
        assert_eq!(found, [-1, 1000, 1001, 1002, 2001, 9999].into());
    }
}
