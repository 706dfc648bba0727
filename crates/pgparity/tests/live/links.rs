//! Rows in flight, and stopped links.

use sandbox::Options;
use sandbox::testing::*;
use serde_json::json;

use crate::{EMPTY_T, T, reader, replicated, reported};

const DIFF: [&str; 2] = ["table-diff", "t"];

/// Stops the target's apply worker until the session is dropped. Readers are not blocked.
fn hold_apply(target: &Db) -> Session {
    target.begin("lock t in share mode")
}

/// Waits until a diff has read its suspects and committed its marker on the source.
fn wait_for_the_wait(source: &Db) {
    source.wait_for(
        "select count(*) > 0 from pg_stat_activity
         where datname = current_database() and application_name = 'pgparity'
           and query ~ 'select (pg_logical_emit_message|json_build_array\\(\\(case)'",
    );
}

#[test]
fn rows_in_flight_are_waited_for_and_only_drift_is_reported() {
    let [n1, n2] = nodes();
    replicated(&n1, &n2, "table t");
    n2.sql("update t set v = -1 where id = 7; delete from t where id = 8");
    let held = hold_apply(&n2);
    n1.sql(
        "update t set v = 0 where id > 90; delete from t where id = 1; insert into t values (101)",
    );

    let cli = cli![reader(&n1), reader(&n2)];
    let running = cli.spawn(&DIFF);
    wait_for_the_wait(&n1);
    drop(held);
    let output = running.wait().exits(1).says("n1 -> n2 (native");
    assert_eq!(reported(&output, "id"), [7, 8].into());
    assert!(output.diff_file()["summary"]["possibly_queued"].is_null());
}

#[test]
fn rows_in_flight_do_not_use_up_a_small_limit() {
    let [n1, n2] = nodes();
    replicated(&n1, &n2, "table t");
    let held = hold_apply(&n2);
    n1.sql("update t set v = 0");
    let cli = cli![n1, n2];
    let running = cli.spawn(&["table-diff", "t", "--max-diff-rows", "1"]);
    wait_for_the_wait(&n1);
    drop(held);
    running.wait().exits(0).says("TABLES MATCH");
}

#[test]
fn rows_that_never_settle_are_listed_apart_and_the_verdict_is_unknown() {
    let [n1, n2] = nodes();
    replicated(&n1, &n2, "table t");
    let _held = hold_apply(&n2);
    n1.sql("update t set v = 0 where id = 3");
    let output = cli![n1, n2].run(&["table-diff", "t", "--settle-timeout", "0.2"]);
    let file = output.exits(2).says("--settle-timeout").diff_file();
    assert_eq!(file["diffs"], json!({}));
    assert_eq!(file["unsettled"]["n1/n2"]["rows"]["n1"][0]["id"], 3);
}

#[test]
fn a_chain_is_followed_to_its_end_and_origins_are_node_names() {
    let [n1, n2, n3] = nodes();
    replicated(&n1, &n2, "table t");
    n3.sql(EMPTY_T);
    n3.subscribe(&n2, "table t", "");
    n1.sql("update t set v = 0 where id = 5");
    n3.wait_for("select v = 0 from t where id = 5");
    n3.sql("update t set v = 1 where id = 5");
    let held = hold_apply(&n2);
    n1.sql("update t set v = 0 where id > 50");

    let cli = cli![n1, n2, n3];
    let running = cli.spawn(&DIFF);
    wait_for_the_wait(&n1);
    drop(held);
    let output = running.wait().exits(1);
    assert_eq!(reported(&output, "id"), [5].into());
    let rows = &output.diff_file()["diffs"]["n2/n3"]["rows"];
    assert_eq!(rows["n2"][0]["_spock_metadata_"]["node_origin"], "n1");
    assert_eq!(rows["n3"][0]["_spock_metadata_"]["node_origin"], "local");
}

#[test]
fn a_view_over_replicated_tables_waits_too() {
    let [n1, n2] = nodes();
    replicated(&n1, &n2, "table t");
    on_all([&n1, &n2], "create view v as select id, v from t");
    let held = hold_apply(&n2);
    n1.sql("update t set v = 0 where id = 3");
    let cli = cli![n1, n2];
    let running = cli.spawn(&["table-diff", "v"]);
    wait_for_the_wait(&n1);
    drop(held);
    running.wait().exits(0);
}

#[test]
fn a_disabled_link_is_named_and_not_waited_for() {
    let [n1, n2] = nodes();
    let link = replicated(&n1, &n2, "table t");
    n2.sql(&format!("alter subscription {} disable", link.name));
    n1.wait_for(&format!(
        "select not active from pg_replication_slots where slot_name = '{}'",
        link.slot
    ));
    n1.sql("update t set v = 0 where id = 3");
    let output = (cli![n1, n2].run(&DIFF).exits(1))
        .says("disabled")
        .says("still queued");
    assert_eq!(output.diff_file()["summary"]["possibly_queued"], true);
}

#[test]
fn a_failing_link_is_named_and_not_waited_for() {
    let slow_restart = Options::default().set("wal_retrieve_retry_interval", "1min");
    let ([n1], [n2]) = (nodes(), own_nodes([&slow_restart]));
    let n2 = n2.named("n2");
    n1.sql(EMPTY_T);
    n2.sql(EMPTY_T);
    n2.sql("insert into t values (1, 2)");
    n1.sql("create publication p for table t");
    n2.sql(&format!(
        "create subscription failing_{} connection '{}' publication p with (copy_data = false)",
        n1.dbname(),
        n1.conninfo()
    ));
    n1.sql("insert into t values (1, 1)");
    (cli![n1, n2].run(&DIFF).exits(1))
        .says("): failing")
        .says("still queued");
}

#[test]
fn a_link_that_fails_and_restarts_at_once_is_failing_too() {
    let [n1, n2] = nodes();
    replicated(&n1, &n2, "table t");
    n2.sql("insert into t values (101, 2)");
    n1.sql("insert into t values (101, 1)");
    cli![n1, n2].run(&DIFF).exits(1).says("): failing");
}

#[test]
fn siblings_whose_source_is_left_out_say_so() {
    let [n1, n2, n3] = nodes();
    replicated(&n1, &n2, "table t");
    n3.sql(EMPTY_T);
    n3.subscribe(&n1, "table t", "");
    n3.sql("delete from t where id = 4");
    let output = cli![n2, n3].run(&DIFF).exits(1).says("not among the nodes");
    assert_eq!(reported(&output, "id"), [4].into());
}

#[test]
fn a_table_in_its_initial_copy_is_unknown() {
    let [n1, n2] = nodes();
    n1.sql(&format!("{T}; create publication p for table t"));
    n2.sql(EMPTY_T);
    n2.sql(&format!(
        "create subscription {} connection '{}' publication p with (enabled = false)",
        n1.dbname(),
        n1.conninfo()
    ));
    cli![n1, n2].run(&DIFF).exits(2).says("initial copy");
}

#[test]
fn a_paused_standby_is_named_and_two_standbys_wait_for_each_other() {
    let [n1] = own_nodes([&Options::default()]);
    n1.sql(T);
    let (n2, n3) = (n1.standby("n2"), n1.standby("n3"));
    n2.sql("select pg_wal_replay_pause()");
    n2.wait_for("select pg_get_wal_replay_pause_state() = 'paused'");
    n1.sql("update t set v = 0 where id = 3");
    cli![n1, n2]
        .run(&DIFF)
        .exits(1)
        .says("n1 -> n2 (physical): disabled");

    n3.replay(&n1);
    cli![n2, n3]
        .run(&DIFF)
        .exits(1)
        .says("n3 -> n2 (physical): disabled");
    n2.sql("select pg_wal_replay_resume()");
    cli![n1, n2, n3].run(&DIFF).exits(0);
}
