//! Reaching the target, and nothing less.

use super::*;

#[test]
fn silence_during_a_large_transaction_is_not_completion() {
    let [n1, n2] = own_pair();
    let cli = built(&n1, &n2, 1000);
    cli.write("pgparity.yaml", NO_SHORTCUTS);
    // Nothing is sent while the server decodes the rows of the table that has no tree.
    n1.sql(
        "create table ballast as select g from generate_series(1, 1500000) g;
         insert into t select g, g from generate_series(1001, 31000) g",
    );

    cli.run(&["mtree", "table-diff", "t", "--cdc-timeout", "0.1"])
        .exits(2)
        .says("n1 did not catch up within 0.1 s")
        .says("raise --cdc-timeout")
        .never_says("build")
        .never_says("identical");
    assert!(n1.holds(&slot("not active")));
    n1.wait_for("select count(*) = 0 from pg_stat_activity where application_name = 'pgparity'");

    assert_eq!(diff(&cli).never_says("rebuilding").differing(), 30_000);
    assert_fresh(&cli, &[&n1, &n2]);
}

#[test]
fn a_stream_that_is_silent_for_seconds_is_waited_for() {
    let [n1, n2] = nodes();
    built(&n1, &n2, 10);
    n1.sql("insert into t values (11, 11)");
    let (proxy, far) = n1.proxied();
    let cli = cli![far, n2];
    let mut holder = n1.begin("lock table pg_publication_rel");
    // The server needs that catalog to send the row, and sends nothing until it can have it.
    let mut run = cli.spawn(&["mtree", "table-diff", "t"]);
    n1.wait_for("select count(*) > 0 from pg_locks l join pg_stat_activity a using (pid) where not granted and a.datname = current_database()");
    std::thread::sleep(std::time::Duration::from_millis(1500));
    assert!(run.is_running());
    holder.sql("rollback");
    assert_eq!(run.wait().differing(), 1);
    drop(proxy);
}

#[test]
fn an_idle_table_retains_no_wal() {
    let [n1, n2] = own_pair();
    let cli = built(&n1, &n2, 10);
    n1.sql("create table other as select g from generate_series(1, 100000) g");
    let written = n1.value("select pg_current_wal_lsn()");
    diff(&cli)
        .exits(0)
        .says("Merkle trees are identical")
        .never_says("rebuilding");
    assert!(n1.holds(&slot(&format!("restart_lsn >= '{written}'"))));
    assert!(n1.holds(&slot(
        "confirmed_flush_lsn = (select checkpoint from pgparity.pgparity_state)"
    )));
}

#[test]
fn status_updates_outlast_the_servers_timeout_during_a_slow_flush() {
    let impatient = Options::default().set("wal_sender_timeout", "1s");
    let [n1, n2] = own_nodes([&impatient, &impatient]);
    let cli = built(&n1, &n2, 10);
    cli.write("pgparity.yaml", "mtree: {cdc: {cdc_flush_batch_size: 10}}");
    n1.sql("insert into t select g, g from generate_series(11, 110) g");
    let mut holder = n1.begin("lock table pgparity.pgparity_marks in share mode");
    let run = cli.spawn(&["mtree", "table-diff", "t"]);
    n1.wait_for("select count(*) > 0 from pg_stat_activity where wait_event_type = 'Lock' and now() - query_start > '2 s'");
    holder.sql("rollback");
    assert_eq!(run.wait().differing(), 100);
    assert!(!n1.server().log().contains("replication timeout"));
}

#[test]
fn a_large_backlog_is_skipped_when_hashing_is_cheaper() {
    let [n1, n2] = own_pair();
    let cli = built(&n1, &n2, 1000);
    n1.sql("insert into t select g, g from generate_series(1001, 201000) g");
    let output = cli.run(&["mtree", "table-diff", "t", "--max-diff-rows", "500"]);
    let output = output
        .says("n1: rebuilding the tree of public.t: hashing it again is cheaper")
        .never_says("n2: rebuilding");
    assert_eq!(output.says("Stopped at the limit").differing(), 500);
    assert!(n1.holds(&slot("pg_current_wal_lsn() - restart_lsn < 4e6")));
    cli.run(&["mtree", "update", "t"])
        .exits(0)
        .never_says("rebuilding");
}

#[test]
fn one_busy_table_is_hashed_again_and_a_quiet_one_is_not() {
    let [n1, n2] = own_pair();
    let cli = built(&n1, &n2, 2000);
    on_all(
        [&n1, &n2],
        "create table quiet(id int primary key); insert into quiet select generate_series(1, 5000)",
    );
    cli.run(&["mtree", "build", "quiet"]).exits(0);
    let churn = "update t set v = v + 1 where id <= 1500";

    n1.sql(churn);
    let output = cli.run(&["mtree", "update"]).exits(0);
    output
        .says("rebuilding the tree of public.t: so many rows changed")
        .never_says("tree of public.quiet");

    for settings in [
        NO_SHORTCUTS,
        "mtree: {cdc: {adaptive_drain_min_changes: 1600}}",
        "mtree: {cdc: {adaptive_drain_fraction: 0.8}}",
    ] {
        cli.write("pgparity.yaml", settings);
        n1.sql(churn);
        assert_eq!(diff(&cli).never_says("rebuilding").differing(), 1500);
    }
}

#[test]
fn prepared_transactions_count_once_committed_and_rolled_back_savepoints_never() {
    let [n1, n2] = own_pair();
    let cli = built(&n1, &n2, 500);
    n1.sql("begin; insert into t values (501, 0); savepoint s; delete from t; rollback to s; update t set v = 0 where id = 7; prepare transaction 'kept'");
    n2.sql("begin; delete from t where id > 100; prepare transaction 'dropped'");
    diff(&cli).exits(0);
    n1.sql("commit prepared 'kept'");
    n2.sql("rollback prepared 'dropped'");
    let output = diff(&cli).never_says("rebuilding");
    assert_eq!(output.differing(), 2);
    assert_eq!(reported(&output), oracle::differing(&n1, &n2, "t"));
}

#[test]
fn messages_of_other_programs_are_passed_over() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 10);
    n1.sql(r"select pg_logical_emit_message(t, 'other', '\xff00ff'::bytea) from unnest(array[true, false]) t; delete from t where id = 1");
    assert_eq!(diff(&cli).differing(), 1);
}

#[test]
fn a_row_that_the_stream_cannot_carry_does_not_wedge_the_slot() {
    let [n1, n2] = nodes::<2>().map(|db| db.sibling(&db.name, "encoding 'SQL_ASCII' locale 'C'"));
    let cli = built_from(&n1, &n2, "create table t(id int primary key, v text)");
    on_all(
        [&n1, &n2],
        r"insert into t values (1, convert_from('\xe9', 'SQL_ASCII'))",
    );
    diff(&cli).exits(0).says("not valid UTF-8");
    diff(&cli).exits(0).never_says("rebuilding");
}

#[test]
fn a_throttled_diff_scans_rather_than_rebuild_at_full_speed() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 100);
    n2.sql("truncate t");
    let output = cli.run(&["mtree", "table-diff", "t", "--max-rate", "100000"]);
    assert_eq!(
        output
            .says("cannot be throttled")
            .never_says("rebuilding")
            .differing(),
        100
    );
}

#[test]
fn skip_cdc_finds_what_was_drained_but_proves_nothing() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 100);
    n1.sql("delete from t where id = 1");
    let skipping = ["mtree", "table-diff", "t", "--skip-cdc"];
    cli.run(&skipping)
        .exits(2)
        .says("agreed as of 2")
        .never_says("TABLES MATCH");
    cli.run(&["mtree", "update", "t"]).exits(0);
    assert_eq!(cli.run(&skipping).differing(), 1);
}

#[test]
fn two_diffs_at_once_take_turns() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 3000);
    for round in 1..=3 {
        n1.sql(&format!("delete from t where id % 100 = {round}"));
        if round == 2 {
            on_all([&n1, &n2], "alter table t add w int");
        }
        let others: Vec<_> = (0..3).map(|_| cli![n1, n2]).collect();
        let runs: Vec<_> = others
            .iter()
            .map(|cli| cli.spawn(&["mtree", "table-diff", "t"]))
            .collect();
        for run in runs {
            assert_eq!(run.wait().differing(), 30 * round);
        }
        assert_fresh(&cli, &[&n1, &n2]);
    }
}

#[test]
fn the_replication_connection_outlasts_a_limit_on_idle_sessions() {
    let [n1] = own_nodes([&Options::default()]);
    let mut writer = n1.begin("select pg_current_xact_id()");
    let impatient = cli![n1].env("PGOPTIONS", "-c idle_session_timeout=2s");
    // A new slot waits for the writer, and meanwhile nothing is said on the other connection.
    let init = impatient.spawn(&["mtree", "init"]);
    n1.wait_for("select count(*) > 0 from pg_locks where not granted");
    writer.sql("select pg_sleep(2.5); commit");
    init.wait().exits(0).never_says("idle-session");
}
