//! A repair never stalls or loops replication. `PGPARITY_BLOCKED_SECONDS` sets how long an apply
//! worker stays blocked after the repair has begun to wait for it.

use std::time::Duration;

use sandbox::testing::*;
use sandbox::{Binaries, Options};

use crate::load::{Load, Pooler, initialize, plant};
use crate::*;

const ACCOUNTS: &str = "pgbench_accounts";

/// Repairs 20 planted rows on n2 under load, twice; the second time with its apply worker blocked.
fn repairs_under_load(
    [n1, n2]: [&Db; 2],
    links: &[Subscription],
    load: impl FnOnce(&Cli) -> Vec<Load>,
) {
    let cli = cli![n1, n2];
    let loads = load(&cli);
    let versions = "select xmin from pgbench_accounts where aid between -20 and -1 order by aid";
    let untouched = n1.column(versions);
    for blocked in [false, true] {
        plant(n2);
        n2.sql("select pg_replication_origin_drop('planted_' || current_database())");
        let diff = cli.run(&["table-diff", ACCOUNTS]).exits(1);
        let blocker = blocked.then(|| n2.begin("lock table pgbench_tellers in share mode"));
        let mut running =
            cli.spawn(&["table-repair", ACCOUNTS, "-f", diff.diff_path(), "-r", "n1"]);
        if let Some(blocker) = blocker {
            running.wait_for("waiting for");
            let seconds =
                std::env::var("PGPARITY_BLOCKED_SECONDS").map_or(0.5, |s| s.parse().unwrap());
            std::thread::sleep(Duration::from_secs_f64(seconds));
            drop(blocker);
        }
        running.wait().exits(0).says("20 rows repaired");
    }
    drop(loads);
    n1.sql("insert into pgbench_accounts values (-100, 1, 0)");
    links.iter().for_each(Subscription::catch_up);
    assert_eq!(n1.column(versions), untouched, "the repair was sent back");
    let digest = "select sum(hashtext(a::text)) from pgbench_accounts a";
    assert_eq!(n1.value(digest), n2.value(digest));
    assert_eq!(
        n1.count("pgbench_accounts where aid < 0 and abalance = 0"),
        16
    );
    assert_eq!(
        n2.count("pg_replication_origin where roname like 'pgparity%'"),
        0
    );
}

fn pgbench_nodes(options: &Options) -> [Db; 2] {
    let [n1, n2] = own_nodes([options; 2]);
    initialize(&[&n1, &n2]);
    [n1, n2]
}

#[test]
fn under_load_through_a_subscription() {
    let [n1, n2] = pgbench_nodes(&Options::default());
    let link = n2.subscribe(&n1, "all tables", "copy_data = false");
    repairs_under_load([&n1, &n2], &[link], |_| vec![Load::on(&n1, &[])]);
}

#[test]
fn under_load_through_two_way_pglogical() {
    let [n1, n2] = pgbench_nodes(&Options::default().pglogical());
    on_all([&n1, &n2], "drop table pgbench_history");
    n1.pglogical_node();
    n2.pglogical_node();
    let links = [n1.pglogical_subscribe(&n2), n2.pglogical_subscribe(&n1)];
    repairs_under_load([&n1, &n2], &links, |cli| {
        Load::on_both(cli, [&n1, &n2]).into()
    });
}

#[test]
fn under_load_through_two_way_subscriptions() {
    let [n1, n2] = pgbench_nodes(&Options::default().binaries(Binaries::newest().unwrap()));
    let subscribe =
        |to: &Db, from| to.subscribe(from, "all tables", "copy_data = false, origin = none");
    let links = [subscribe(&n1, &n2), subscribe(&n2, &n1)];
    repairs_under_load([&n1, &n2], &links, |cli| {
        Load::on_both(cli, [&n1, &n2]).into()
    });
}

/// A diff file that takes no notice of replication, as ACE's does not.
fn blind_diff(cli: &Cli, n1: &str, n2: &str) -> &'static str {
    let summary =
        r#"{"schema": "public", "table": "t", "nodes": ["n1", "n2"], "primary_key": ["id"]}"#;
    cli.write("ace.json", format!(r#"{{"diffs": {{"n1/n2": {{"rows": {{"n1": [{n1}], "n2": [{n2}]}}}}}}, "summary": {summary}}}"#));
    "ace.json"
}

#[test]
fn a_row_in_flight_is_waited_for_and_not_inserted() {
    let [n1, n2] = pair(&format!("{T}; create table gate (n int)"), ["", ""]);
    let link = n2.subscribe(&n1, "table t, gate", "copy_data = false");
    let mut gate = n2.session();
    gate.sql("select pg_advisory_lock(1)");
    n2.sql(
        "create function wait() returns trigger language plpgsql as 'begin perform pg_advisory_xact_lock(1); return new; end';
         create trigger wait before insert on gate for each row execute function wait();
         alter table gate enable always trigger wait",
    );
    n1.sql("insert into gate values (1); insert into t values (1, 'a')");
    let cli = cli![n1, n2];
    let file = blind_diff(&cli, r#"{"id": 1, "v": "a"}"#, "");
    repair(&cli, file, &["-r", "n1", "--settle-timeout", "0.2"])
        .exits(2)
        .says("did not catch up");
    let mut running = cli.spawn(&["table-repair", "t", "-f", file, "-r", "n1"]);
    running.wait_for("waiting for");
    drop(gate);
    running.wait().exits(0).says("1 already");
    n1.sql("insert into t values (2, 'b')");
    link.catch_up();
    assert_eq!(rows(&n2), "(1,a) (2,b)");
}

#[test]
fn nothing_that_may_be_queued_behind_a_stopped_link_is_written() {
    let [n1, n2] = pair(T, ["(2, 'b'), (3, 'c')", "(2, 'x'), (3, 'c')"]);
    let link = n2.subscribe(&n1, "table t", "copy_data = false");
    n2.sql(&format!("alter subscription {} disable", link.name));
    n1.wait_for(&format!(
        "select not active from pg_replication_slots where slot_name = '{}'",
        link.slot
    ));
    n1.sql("insert into t values (1, 'queued'); update t set id = 4 where id = 3");
    let cli = cli![n1, n2];
    let file = diff(&cli);
    assert_eq!(
        skipped(&cli, &repair(&cli, &file, &["-r", "n2"]).exits(1)),
        all(&[1, 2, 3, 4], "possibly_queued")
    );
    assert_eq!(
        skipped(&cli, &repair(&cli, &file, &["-r", "n1"]).exits(1)),
        all(&[1, 2, 3, 4], "possibly_queued")
    );
    n2.sql(&format!("alter subscription {} enable", link.name));
    link.catch_up();
    assert_eq!(rows(&n2), "(1,queued) (2,x) (4,c)");
    repair_from_n1(&cli).exits(0);
    assert_eq!([&n1, &n2].map(rows), ["(1,queued) (2,b) (4,c)"; 2]);
}

#[test]
fn a_write_that_would_harm_a_subscriber_is_refused() {
    let [n1, n2] = pair(T, ["(2, 'b')", "(1, 'a'), (2, 'x')"]);
    let link = n2.subscribe(&n1, "table t", "copy_data = false");
    let cli = cli![n1, n2];
    repair(&cli, &diff(&cli), &["-r", "n2"])
        .exits(2)
        .says("would stop replication to n2");
    assert_eq!(rows(&n1), "(2,b)");
    let repaired = repair(&cli, &diff_with(&cli, &["-F", "id = 2"]), &["-r", "n2"]).exits(0);
    undo(&cli, &repaired).exits(2).says("would overwrite n2's");
    link.catch_up();
    assert_eq!([&n1, &n2].map(rows), ["(2,x)", "(1,a) (2,x)"]);
}

#[test]
fn both_ends_of_a_two_way_link_are_repaired_at_once() {
    let [n1, n2] = filled(newest_nodes(), T, ["(1, 'a')", "(2, 'b')"]);
    let subscribe =
        |to: &Db, from| to.subscribe(from, "table t", "copy_data = false, origin = none");
    let links = [subscribe(&n1, &n2), subscribe(&n2, &n1)];
    let cli = cli![n1, n2];
    let repaired = repair(&cli, &diff(&cli), &["-Z"]).exits(0);
    links.iter().for_each(Subscription::catch_up);
    assert_eq!([&n1, &n2].map(rows), ["(1,a) (2,b)"; 2]);
    undo(&cli, &repaired).exits(0);
    links.iter().for_each(Subscription::catch_up);
    assert_eq!([&n1, &n2].map(rows), ["(1,a)", "(2,b)"]);
}

#[test]
fn a_streamed_repair_is_kept_from_one_subscriber_and_sent_to_another() {
    let options = Options::default().binaries(Binaries::newest().unwrap());
    let options = options.set("logical_decoding_work_mem", "64kB");
    let [n1] = own_nodes([&options]);
    let [_, n2, n3] = newest_nodes();
    let [n1, n2, n3] = filled([n1, n2, n3], T, [""; 3]);
    let links = [(&n2, "none"), (&n3, "any")].map(|(node, origin)| {
        node.subscribe(
            &n1,
            "table t",
            &format!("copy_data = false, streaming = on, origin = {origin}"),
        )
    });
    n2.sql("insert into t select g, md5(g::text) from generate_series(1, 3000) g");
    let cli = cli![n1, n2, n3];
    repair(&cli, &diff_with(&cli, &["-n", "n1,n2"]), &["-r", "n2"]).exits(0);
    links.iter().for_each(Subscription::catch_up);
    assert_eq!([&n1, &n2, &n3].map(|node| node.count("t")), [3000; 3]);
}

/// An origin left on a pooled connection would keep the application's writes from being replicated.
#[test]
fn no_origin_stays_on_a_pooled_connection() {
    let [n1, n2] = filled(newest_nodes(), T, ["(1, 'a')", ""]);
    n1.subscribe(&n2, "table t", "copy_data = false, origin = none");
    let (_pooler, pooled) = Pooler::start(&n2);
    let cli = cli![n1.named("source"), pooled];
    let file = diff(&cli);
    for flags in [
        &["-r", "source"][..],
        &["-r", "source", "--preserve-origin"],
    ] {
        for (constraint, status) in [
            ("add constraint never check (false)", 2),
            ("drop constraint never", 0),
        ] {
            n2.sql(&format!("alter table t {constraint}"));
            let output = repair(&cli, &file, flags).exits(status);
            if status == 0 {
                undo(&cli, &output).exits(0);
            }
            let query = "select pg_replication_origin_session_is_setup()";
            let answer = n2.run("psql", &["--port", &pooled.port.to_string(), "-Atc", query]);
            assert_eq!(answer.trim(), "f");
        }
    }
}

#[test]
fn a_delete_without_a_key_is_not_sent_to_the_source() {
    let [n1, n2] = pair(
        "create table t (id int); alter table t replica identity full",
        ["(1), (1)", "(1)"],
    );
    n2.subscribe(&n1, "table t", "copy_data = false");
    let cli = cli![n1, n2];
    repair(&cli, &diff(&cli), &["-r", "n2"])
        .exits(2)
        .says("would delete them on n2 too");
}

#[test]
fn down_a_chain_a_missing_row_is_inserted_once() {
    let [n1, n2, n3] = filled(
        nodes(),
        T,
        [
            "(1, 'a'), (2, 'b')",
            "(2, 'x'), (3, 'c')",
            "(2, 'y'), (3, 'c')",
        ],
    );
    n2.subscribe(&n1, "table t", "copy_data = false");
    let last = n3.subscribe(&n2, "table t", "copy_data = false");
    let cli = cli![n1, n2, n3];
    let repaired = repair_from_n1(&cli).exits(0);
    last.catch_up();
    assert_eq!([&n2, &n3].map(rows), ["(1,a) (2,b)"; 2]);
    undo(&cli, &repaired).exits(2).says("would overwrite n3's");

    // A node that was not compared still counts.
    n3.sql("insert into t values (4, 'd')");
    n2.sql(&format!(
        "alter subscription {}_n1_to_n2 disable",
        n2.dbname()
    ));
    n2.sql(&format!(
        "alter subscription {}_n1_to_n2 set (slot_name = none)",
        n2.dbname()
    ));
    n2.sql(&format!("drop subscription {}_n1_to_n2", n2.dbname()));
    n1.sql("insert into t values (4, 'd')");
    let file = diff_with(&cli, &["-n", "n1,n2"]);
    repair(&cli, &file, &["-r", "n1", "-n", "n1,n2"])
        .exits(2)
        .says("would stop replication to n3");
}

#[test]
fn what_a_link_withholds_is_never_copied_or_deleted() {
    let [n1, n2] = filled(
        newest_nodes(),
        "create table t (id int primary key, v text, secret text)",
        ["(1, 'a', 's'), (20, 'withheld', 's')", "(30, 'own', null)"],
    );
    n2.subscribe(&n1, "table t (id, v) where (id < 10)", "copy_data = false");
    let cli = cli![n1, n2];
    let ours = r#"{"id": 1, "v": "a", "secret": "s"}, {"id": 20, "v": "withheld", "secret": "s"}"#;
    let file = blind_diff(&cli, ours, r#"{"id": 30, "v": "own", "secret": null}"#);
    repair(&cli, file, &["-r", "n1"]).exits(1).says("withholds");
    assert_eq!(rows(&n2), "(1,a,) (30,own,)");
}

#[test]
fn after_a_node_is_lost_the_survivor_that_got_furthest_is_the_source() {
    let [n1, n2] = pair(T, ["", ""]);
    let [n3] = filled(
        own_nodes([&Options::default()]).map(|node| node.named("n3")),
        T,
        [""],
    );
    let links = [&n1, &n2].map(|node| node.subscribe(&n3, "table t", "copy_data = false"));
    n3.sql("insert into t values (1, 'a')");
    links.iter().for_each(Subscription::catch_up);
    n1.sql(&format!("alter subscription {} disable", links[0].name));
    n3.wait_for(&format!(
        "select not active from pg_replication_slots where slot_name = '{}'",
        links[0].slot
    ));
    n3.sql("update t set v = 'b'; insert into t values (2, 'c')");
    links[1].catch_up();
    n2.sql(&format!("alter subscription {} disable", links[1].name));
    n3.server().stop().unwrap();
    let cli = cli![n1, n2];
    repair_from_n1(&cli).exits(1).says("--recovery-mode");
    let file = diff_with(&cli, &["--against-origin", "n3"]);
    repair(&cli, &file, &["-r", "n2"])
        .exits(2)
        .says("add --recovery-mode");
    let output = repair(&cli, &file, &["--recovery-mode", "--preserve-origin", "-g"]).exits(0);
    assert_eq!([&n1, &n2].map(rows), ["(1,b) (2,c)"; 2]);
    let report = json(&cli, output.file("repair_report", "json"));
    assert_eq!(report["changes"]["auto_source_of_truth"]["selected"], "n2");
}

#[test]
fn unsettled_rows_are_compared_again_and_never_written() {
    let [n1, n2] = pair(T, ["(1, 'a')"; 2]);
    let link = n2.subscribe(&n1, "table t", "copy_data = false");
    n2.sql(
        "create function spoil() returns trigger language plpgsql
             as 'begin perform pg_advisory_xact_lock(1); new.v = ''spoilt''; return new; end';
         create trigger spoil before update on t for each row execute function spoil();
         alter table t enable replica trigger spoil",
    );
    let mut gate = n2.session();
    gate.sql("select pg_advisory_lock(1)");
    n1.sql("update t set v = 'b'");
    let cli = cli![n1, n2];
    let rerun = |file: &str, wait| cli.run(&["table-rerun", "-f", file, "--settle-timeout", wait]);
    let first = cli
        .run(&["table-diff", "t", "--settle-timeout", "0.2"])
        .exits(2);
    let second = rerun(first.diff_path(), "0.2")
        .exits(2)
        .never_says("RESOLVED");
    let file = second.file("rerun-diffs", "json");
    assert_eq!(
        json(&cli, file)["unsettled"]["n1/n2"]["rows"]["n1"][0]["id"],
        1
    );
    drop(gate);
    link.catch_up();
    n2.sql("drop trigger spoil on t");
    repair(&cli, file, &["-r", "n1"]).exits(1);
    assert_eq!(rows(&n2), "(1,spoilt)");
    rerun(file, "60").exits(1);
    n2.sql("update t set v = 'b'");
    rerun(file, "60").exits(0).says("1 row compared again");
}
