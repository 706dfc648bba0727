//! The rows of many tables: which are chosen, and that each gets its own answer.

use sandbox::testing::*;
use serde_json::json;

use crate::{Manifest, text};

const PARTITIONED: &str = "
    create table p (id int primary key) partition by range (id);
    create table p_low partition of p for values from (0) to (10);
    create schema far;
    create table far.p_high partition of p for values from (10) to (20);
    insert into p select generate_series(0, 19)";

fn tables(names: &str) -> [Db; 2] {
    let nodes = nodes();
    for name in names.split(' ') {
        on_all(
            &nodes,
            &format!(
                "create table {name} (id int primary key, v text); insert into {name} values (1, 'a')"
            ),
        );
    }
    nodes
}

#[test]
fn the_batch_of_small_tables_finds_the_drift_of_every_case() {
    cases::each(
        |_| true,
        |case, n1, n2| {
            let cli = cli![n1, n2];
            let args = [
                "database-diff",
                "--skip",
                "definitions,sequences",
                "--tables",
                case.table,
            ];
            case.drift(n1, n2);
            let output = cli.run(&args).exits(i32::from(case.differing > 0));
            let manifest = Manifest::of(&output);
            let differing = manifest
                .objects()
                .filter_map(|o| o["rows"]["differing"].as_u64());
            assert_eq!(differing.sum::<u64>(), case.differing);
        },
    );
}

#[test]
fn every_table_is_listed_with_its_own_status_and_one_failure_stops_no_other() {
    let [n1, n2] = tables("same changed retyped locked left_out");
    on_all(
        [&n1, &n2],
        "create table keyless (v text); insert into keyless values ('a'), ('a')",
    );
    n1.sql("create table lonely ()");
    n2.sql("update changed set v = 'b'; alter table retyped alter v type varchar; insert into keyless values ('a'); delete from left_out");
    let _lock = n2.begin("lock locked");
    let cli = cli![n1, n2];
    cli.write("pgparity.yaml", "postgres: {lock_timeout: 50}");
    let output = cli
        .run(&["schema-diff", "public", "-T", "left_out", "--json"])
        .exits(2);
    let manifest = Manifest::of(&output);
    manifest.assert_others([
        ("public.changed", "different"),
        ("public.keyless", "different"),
        ("public.left_out", "skipped"),
        ("public.locked", "unknown"),
        ("public.lonely", "missing"),
        ("public.retyped", "different"),
    ]);
    assert_eq!(manifest.object("public.same")["rows"]["checked"], 1);
    assert_eq!(
        manifest.object("public.lonely")["missing_on"],
        json!(["n2"])
    );
    assert!(
        text(&manifest.object("public.locked")["notes"][0])
            .contains("n2: canceling statement due to lock timeout")
    );
    let diff_file = text(&manifest.object("public.changed")["rows"]["diff_file"]);
    assert!(
        output
            .file("public_changed_diffs-", ".json")
            .ends_with(diff_file)
    );
    let summary = output.json();
    let counts = ["total", "diffed", "failed", "skipped"]
        .map(|key| summary[format!("tables_{key}")].as_u64().unwrap());
    assert_eq!(counts, [7, 4, 1, 1]);
    assert_eq!(summary["failed_tables"], json!(["public.locked"]));
}

#[test]
fn rows_that_a_policy_hides_are_unknown() {
    let [n1, n2] = tables("open hidden");
    let role = format!("{}_reader", n1.dbname());
    on_all(
        [&n1, &n2],
        &format!(
            "create role {role} login; grant select on open, hidden to {role}; alter table hidden enable row level security"
        ),
    );
    let [r1, r2] = [&n1, &n2].map(|node| node.as_user(&role));
    Manifest::of(&cli![r1, r2].run(&["database-diff"]).exits(2))
        .assert_others([("public.hidden", "unknown")]);
}

#[test]
fn a_lost_connection_costs_only_the_table_that_was_being_read() {
    let [n1, n2] = tables("a b c");
    n2.sql("delete from c");
    let _lock = n2.begin("lock b");
    let cli = cli![n1, n2];
    cli.write("pgparity.yaml", "postgres: {lock_timeout: 100000}");
    let running = cli.spawn(&["schema-diff", "public"]);
    n2.wait_for_blocked();
    n2.sql("select pg_terminate_backend(pid) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'");
    Manifest::of(&running.wait().exits(2))
        .assert_others([("public.b", "unknown"), ("public.c", "different")]);
}

#[test]
fn patterns_choose_tables_and_one_that_matches_nothing_is_an_error() {
    let [n1, n2] = tables(r#"log_1 log_2 "Mixed" "a,b" "l*" orders"#);
    let cli = cli![n1, n2];
    let compared = |args: &[&str]| {
        let manifest = Manifest::of(
            &cli.run(&[&["schema-diff", "PUBLIC"], args].concat())
                .exits(0),
        );
        let read = manifest.objects().filter(|o| o["status"] == "identical");
        Vec::from_iter(read.map(|o| text(&o["relation"]["table"]).to_owned())).join(" ")
    };
    assert_eq!(
        compared(&["--tables", "log_?, public.Mixed"]),
        "Mixed log_1 log_2"
    );
    assert_eq!(
        compared(&["--tables", "*.LOG*,\"a,b\"", "-T", "log_2"]),
        "a,b log_1"
    );
    assert_eq!(compared(&["--tables", "l*"]), "l*");
    cli.write(
        "skip.txt",
        "\u{feff}log_*\t\r\n\r\n# old\r\n  public.orders \r\"Mixed\"",
    );
    assert_eq!(compared(&["--skip-file", "skip.txt"]), "a,b l*");

    cli.write("typo.txt", "orders\nordres\n");
    for (args, cause) in [
        (
            ["--skip-file", "typo.txt"],
            "ordres (line 2 of typo.txt) matches no table",
        ),
        (["--skip-file", "absent.txt"], "cannot read absent.txt"),
        (["--tables", "x*"], "x* (--tables) matches no table"),
        (["--tables", " "], "--tables names no table"),
        (["-T", "other.orders"], "matches no table"),
        (["-T", "a.b.c"], "is not a table name"),
        (["-T", "*"], "nothing to compare"),
    ] {
        cli.run(&[&["schema-diff", "public"], &args[..]].concat())
            .exits(2)
            .says(cause);
    }
    cli.run(&["schema-diff", "nowhere"])
        .exits(2)
        .says("there is no schema nowhere on n1 or n2");
}

#[test]
fn partitions_count_once_and_can_be_chosen_or_skipped() {
    let [n1, n2] = nodes();
    on_all([&n1, &n2], PARTITIONED);
    n2.sql("delete from p where id = 15");
    let cli = cli![n1, n2];
    let read = |args: &[&str], code| {
        let manifest = Manifest::of(&cli.run(args).exits(code));
        let read = manifest.objects().filter(|o| o["rows"].is_object());
        Vec::from_iter(read.map(|o| format!("{} {}", text(&o["name"]), o["rows"]["checked"])))
    };
    assert_eq!(read(&["database-diff"], 1), ["public.p 20"]);
    assert_eq!(read(&["schema-diff", "public"], 1), ["public.p 20"]);
    assert_eq!(read(&["schema-diff", "far"], 1), ["far.p_high 10"]);
    assert_eq!(
        read(&["database-diff", "-T", "p_high"], 0),
        ["public.p_low 10"]
    );
    assert_eq!(
        read(&["database-diff", "--tables", "p_high"], 1),
        ["far.p_high 10"]
    );
    assert_eq!(
        read(&["database-diff", "--tables", "p"], 1),
        ["public.p 20"]
    );
    assert!(read(&["database-diff", "-T", "p"], 0).is_empty());
    // Skipping one partition must not lose another that lies outside the schema.
    assert_eq!(
        read(&["schema-diff", "public", "-T", "p_low"], 1),
        ["far.p_high 10"]
    );
}

#[test]
fn a_materialized_view_that_is_stale_or_empty_is_different() {
    let [n1, n2] = tables("t");
    on_all(
        [&n1, &n2],
        "create materialized view stale as table t; create materialized view fresh as table t;
         create materialized view empty as table t with no data; create materialized view half as table t with no data;
         insert into t values (2, 'b')",
    );
    n1.sql("refresh materialized view stale; refresh materialized view half");
    let cli = cli![n1, n2];
    let output = cli
        .run(&["database-diff"])
        .exits(1)
        .says("not populated on n2")
        .says("REFRESH MATERIALIZED VIEW");
    Manifest::of(&output)
        .assert_others([("public.half", "different"), ("public.stale", "different")]);
    cli.run(&["database-diff", "--skip", "materialized-views"])
        .exits(0);
}

#[test]
fn many_tables_share_the_connections_and_their_round_trips() {
    let [n1, n2] = nodes();
    let create = |n| format!("create table t{n} as select {n} as v;");
    on_all([&n1, &n2], &String::from_iter((0..450).map(create)));
    n2.sql("update t333 set v = 0");
    let (proxy, far) = n2.proxied();
    let output = cli![n1, far]
        .run(&["schema-diff", "public", "--max-connections", "2"])
        .exits(1);
    let output = output.says("✘ TABLES DO NOT MATCH  schema public  1 of 450 tables differs");
    Manifest::of(&output).assert_others([("public.t333", "different")]);
    assert_eq!(proxy.connections(), 2);
    assert!(proxy.round_trips() < 60, "{}", proxy.round_trips());
}

#[test]
fn the_largest_table_goes_first() {
    let [n1, n2] = tables("a");
    let fill = |name, rows| {
        format!(
            "create unlogged table {name} (v char(900)) with (fillfactor = 10); insert into {name} select g from generate_series(1, {rows}) g; analyze {name};"
        )
    };
    on_all([&n1, &n2], &(fill("b", 1100) + &fill("c", 1200)));
    n2.sql("delete from a");
    let output = cli![n1, n2]
        .run(&["schema-diff", "public", "--debug"])
        .exits(1);
    let order = output
        .stderr
        .lines()
        .filter_map(|line| Some(line.split_once("comparing public.")?.1));
    assert_eq!(Vec::from_iter(order), ["c", "b", "a"]);
}

#[test]
fn a_publication_is_a_set_of_tables() {
    let [n1, n2] = tables("sent kept");
    on_all([&n1, &n2], PARTITIONED);
    n1.sql("create publication feed for table sent, p");
    n2.sql("delete from kept");
    let cli = cli![n1, n2];
    let manifest = Manifest::of(&cli.run(&["repset-diff", "feed"]).exits(0));
    let names = Vec::from_iter(manifest.objects().map(|o| text(&o["name"])));
    assert_eq!(names, ["far.p_high", "public.p_low", "public.sent"]);
    n2.sql("drop table sent");
    Manifest::of(&cli.run(&["repset-diff", "feed"]).exits(1))
        .assert_others([("public.sent", "missing")]);
    cli.run(&["repset-diff", "food"])
        .exits(2)
        .says("there are: feed");

    n1.sql("create publication root for table p with (publish_via_partition_root)");
    let manifest = Manifest::of(&cli.run(&["repset-diff", "root"]).exits(0));
    assert_eq!(manifest.object("public.p")["rows"]["checked"], 20);
}

#[test]
fn rows_in_flight_are_waited_for_and_a_row_filter_is_stated() {
    let options = sandbox::Options::default();
    let [n1, n2] = own_nodes([&options, &options]);
    on_all(
        [&n1, &n2],
        "create table busy (id int primary key); create table gate (id int primary key); create table part (id int primary key)",
    );
    let filter = if n1.major() > 14 {
        "where (id > 0)"
    } else {
        ""
    };
    n2.subscribe(
        &n1,
        &format!("table busy, gate, part {filter}"),
        "copy_data = false",
    );
    let lock = n2.begin("lock gate in share mode");
    n1.sql("insert into gate values (1); insert into busy values (1); insert into part values (-1), (1)");
    let cli = cli![n1, n2];
    let mut running = cli.spawn(&["schema-diff", "public", "--debug"]);
    running.wait_for("comparing public.busy");
    drop(lock);
    let output = running.wait().exits(0).says("n1 -> n2 (native");
    assert_eq!(
        output
            .stdout
            .contains("Only the rows that replication sends"),
        !filter.is_empty()
    );
}

#[test]
fn a_filter_applies_to_every_table_and_is_stated() {
    let [n1, n2] = tables("a b");
    n2.sql("insert into a values (5, 'x'); insert into b values (6, 'x')");
    let cli = cli![n1, n2];
    cli.run(&["schema-diff", "public", "-F", "id < 5"])
        .exits(0)
        .says("MATCH  schema public where id < 5");
    Manifest::of(&cli.run(&["schema-diff", "public", "-F", "id < 6"]).exits(1))
        .assert_others([("public.a", "different")]);
}

#[test]
fn a_table_with_a_tree_uses_it_and_the_trees_are_not_compared() {
    let [n1, n2] = own_nodes([&sandbox::Options::default(); 2]);
    on_all(
        [&n1, &n2],
        "create table kept (id int primary key); insert into kept select generate_series(1, 5000); create table plain (id int)",
    );
    let cli = cli![n1, n2];
    // The trees may share a schema with tables that must still be compared.
    cli.write("pgparity.yaml", "mtree: {schema: public}");
    cli.run(&["mtree", "build", "kept"]).exits(0);
    let manifest = Manifest::of(&cli.run(&["database-diff"]).exits(0));
    assert_eq!(
        Vec::from_iter(manifest.objects().map(|o| text(&o["name"]))),
        ["public.kept", "public.plain", "plpgsql", "public"]
    );
    cli.run(&["spock-diff"]).exits(1).never_says("offers");

    n2.sql("delete from kept where id = 7; insert into plain values (1)");
    let by_trees = |cli: Cli| {
        cli.write("pgparity.yaml", "mtree: {schema: public}");
        let manifest = Manifest::of(&cli.run(&["database-diff"]).exits(1));
        manifest.assert_others([("public.kept", "different"), ("public.plain", "different")]);
        manifest.object("public.kept")["rows"]["by_trees"] == true
    };
    assert!(by_trees(cli));
    on_all(
        [&n1, &n2],
        "create role reader login; grant select on kept, plain to reader",
    );
    assert!(!by_trees(cli![n1.as_user("reader"), n2.as_user("reader")]));
}
