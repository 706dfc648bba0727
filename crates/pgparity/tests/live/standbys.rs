//! Scanning a standby leaves it as it was.

use sandbox::Options;
use sandbox::testing::*;

/// Servers older than the minor releases of November 2026 lose the running transactions from a
/// standby's exported snapshot, once one of them has over 64 subtransactions. Whoever imports it
/// marks their rows as aborted, for good.
#[test]
fn rows_that_are_uncommitted_during_a_scan_are_there_once_they_commit() {
    let [n1] = own_nodes([&Options::default()]);
    n1.sql(
        "create table t (id int primary key, v int, pad text)
             with (fillfactor = 10, autovacuum_enabled = off);
         insert into t select g, 0, repeat('x', 150) from generate_series(1, 20000) g",
    );
    let n2 = n1.standby("n2");
    let mut writer = n1.begin("update t set v = 1 where id % 100 = 0");
    writer.sql(&"savepoint s; update t set v = v + 1 where id = 1;".repeat(70));
    n1.sql("create table later (id int)");
    n2.replay(&n1);

    // The first connection stops at its first row, so that another has to join it.
    let gate = n2.begin("select pg_advisory_xact_lock(1)");
    let filter = "pg_advisory_xact_lock_shared(1) is not null";
    let cli = cli![n1, n2];
    cli.write("pgparity.yaml", "postgres: {lock_timeout: 0}");
    let running = cli.spawn(&["table-diff", "t", "-M", "2", "-F", filter]);
    n2.wait_for("select count(*) = 2 from pg_stat_activity where wait_event = 'advisory'");
    drop(gate);
    running.wait().exits(0);

    writer.sql("commit");
    n2.replay(&n1);
    assert_eq!(n2.count("t where v > 0"), 201);
}
