//! A scan sees each node at one moment, whatever happens meanwhile.

use crate::support::*;

/// A snapshot from before a rewrite sees an empty table, and `n2` is empty.
fn rewrite_while_the_diff_waits(cli: &Cli, n1: &Db, rewrite: &str) -> Output {
    cli.write("pgparity.yaml", PATIENT);
    let mut rewriter = n1.begin(rewrite);
    let running = cli.spawn(DIFF);
    n1.wait_for_blocked();
    rewriter.sql("commit");
    running.wait().never_says("TABLES MATCH")
}

#[test]
fn a_rewrite_that_commits_as_the_scan_starts_is_seen_whole() {
    let [n1, n2] = nodes_with(&stock(10));
    n2.sql("truncate t");
    let cli = cli![n1, n2];
    let output =
        rewrite_while_the_diff_waits(&cli, &n1, "alter table t alter qty type int using -qty");
    assert_eq!(output.differing(), 10);
}

#[test]
fn so_is_a_partition_that_is_truncated_and_refilled() {
    let [n1, n2] = nodes_with(
        "create table t (id int primary key) partition by range (id);
         create table part partition of t default",
    );
    n1.sql("insert into t values (1)");
    let cli = cli![n1, n2];
    let output =
        rewrite_while_the_diff_waits(&cli, &n1, "truncate part; insert into part values (1)");
    assert_eq!(output.differing(), 1);
}

#[test]
fn a_rewrite_never_gives_a_match_where_the_table_cannot_be_locked_by_name() {
    let [n1, n2] = nodes_with(&stock(10));
    n2.sql("truncate t");
    let role = format!("columns_{}", n1.dbname());
    n1.sql(&format!(
        "create role {role} login; grant select (id, qty) on t to {role}"
    ));
    let rewrite = "alter table t alter qty type int using -qty";
    let output = rewrite_while_the_diff_waits(&cli![n1.as_user(&role), n2], &n1, rewrite);
    assert_ne!(output.code, Some(0), "{output}");
}

#[test]
fn writes_during_a_scan_are_not_seen_by_any_of_its_connections() {
    let [n1, n2] = nodes_with(SPREAD);
    n2.sql("update t set qty = 0 where id = 19000");
    let cli = cli![n1, n2];
    for connections in ["1", "2"] {
        let (gate, running) = Gate::hold(&cli, &n1, "id > 0", &["-M", connections]);
        n1.sql("update t set qty = -qty where id % 100 = 1; insert into t values (0, 0)");
        n1.sql("vacuum t");
        gate.open();
        assert_eq!(reported_ids(&running.wait()), [19000]);
        n1.sql("update t set qty = -qty where id % 100 = 1; delete from t where id = 0");
    }
}

#[test]
fn connections_that_join_later_share_the_first_ones_snapshot() {
    let [n1, n2] = nodes_with(SPREAD);
    let cli = cli![n1, n2];
    // The lock stops the run between the snapshot on `n1` and the opening of more connections.
    let lock = n2.begin("lock table t");
    let (gate, running) = Gate::close(&cli, &n1, "id > 0", &["-M", "2", "--json"]);
    n1.wait_for(&format!(
        "select true from {OUR_SESSIONS} and state = 'idle in transaction' and backend_xmin is not null
         and pid in (select pid from pg_locks where relation = 't'::regclass)"
    ));
    n1.sql("delete from t where id % 100 = 1");
    drop(lock);
    gate.wait_for(2);
    gate.open();
    let summary = running.wait().exits(0).json();
    assert_eq!(summary["diff_summary"]["rows"]["n1"], 20000);
}

#[test]
fn uncommitted_rows_are_neither_seen_nor_waited_for() {
    let [n1, n2] = nodes_with(&stock(10));
    let _writer = n1.begin("update t set qty = 0; insert into t values (11, 11)");
    cli![n1, n2].run(DIFF).exits(0);
}

#[test]
fn a_rewrite_queued_behind_the_scan_stalls_neither() {
    let [n1, n2] = nodes_with(SPREAD);
    n2.sql("delete from t where id = 19000");
    let cli = cli![n1, n2];
    let (gate, running) = Gate::hold(&cli, &n1, "id > 0", &["-M", "3"]);
    let mut rewriter = n1.session();
    rewriter.start("truncate t");
    n1.wait_for("select count(*) > 0 from pg_locks where relation = 't'::regclass and not granted");
    gate.open();
    assert_eq!(reported_ids(&running.wait()), [19000]);
    rewriter.finish().unwrap();
}
