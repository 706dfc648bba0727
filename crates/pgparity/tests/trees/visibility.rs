//! Commits that the stream and a snapshot see at different times.

use super::*;

/// Sets the server's synchronous standbys. The checkpointer is the one that tells commits to wait.
fn wait_for_standbys(db: &Db, names: &str) {
    db.sql(&format!(
        "alter system set synchronous_standby_names = '{names}'"
    ));
    db.sql("select pg_reload_conf()");
    db.wait_for(&format!(
        "select current_setting('synchronous_standby_names') = '{names}'"
    ));
    db.sql("checkpoint");
}

/// Commits a change that is in the WAL, and stays invisible for want of a standby.
fn stuck_commit(db: &Db, change: &str) -> Session {
    let mut session = db.session();
    session.start(change);
    db.wait_for(STUCK);
    session
}

const STUCK: &str = "select count(*) = 1 from pg_stat_activity where wait_event = 'SyncRep'";

#[test]
fn a_mark_outlives_a_rehash_that_cannot_see_its_commit() {
    let [n1, n2] = own_pair();
    let cli = built(&n1, &n2, 3000);
    let ballast =
        "create table ballast as select generate_series(1, 400000); delete from t where id = 3";
    // By key, by the whole table, and in WAL that is skipped.
    for (change, differing) in [
        ("delete from t where id = 1", 1),
        ("update t set v = 0 where id > 1000", 2001),
        (ballast, 2002),
    ] {
        let before = oracle::differing(&n1, &n2, "t").len() as u64;
        wait_for_standbys(&n1, "absent");
        let mut writer = stuck_commit(&n1, change);
        let output = cli.run(&["mtree", "table-diff", "t", "--cdc-timeout", "1"]);
        match change == ballast {
            true => {
                _ = output
                    .exits(2)
                    .says("an open transaction that wrote to public.t")
            }
            false => assert_eq!(output.differing(), before),
        }
        wait_for_standbys(&n1, "");
        writer.finish().unwrap();
        assert_eq!(diff(&cli).differing(), differing);
    }
}

#[test]
fn we_never_become_the_synchronous_standby() {
    let [n1, n2] = own_pair();
    let cli = built(&n1, &n2, 10);
    wait_for_standbys(&n1, "*");
    let mut writer = stuck_commit(&n1, "delete from t where id = 1");
    diff(&cli).exits(0);
    let mut listener = cli.spawn(&["mtree", "listen"]);
    listener.wait_for("n1: listening");
    n1.wait_for("select count(*) = 1 from pg_stat_replication where write_lsn >= pg_current_wal_flush_lsn()");
    diff(&cli).exits(0);
    assert!(
        n1.holds(STUCK),
        "a commit was acknowledged that no replica has"
    );
    assert_eq!(
        n1.count("pg_stat_replication where flush_lsn is not null"),
        0
    );
    wait_for_standbys(&n1, "");
    writer.finish().unwrap();
    assert_eq!(diff(&cli).differing(), 1);
}

#[test]
fn a_build_waits_for_a_writer_from_before_it_and_blocks_no_other() {
    let [n1, n2] = own_pair();
    on_all([&n1, &n2], &table_of(500));
    let cli = cli![n1, n2];
    cli.run(&["mtree", "init"]).exits(0);
    let mut early = n1.begin("insert into t values (501, 0)");
    let mut build = cli.spawn(&["mtree", "build", "t"]);
    build.wait_for("waiting for an open transaction that wrote to public.t");
    n1.sql("set lock_timeout = '1s'; delete from t where id = 9");
    early.sql("commit");
    build.wait().exits(0);
    assert_eq!(diff(&cli).never_says("rebuilding").differing(), 2);
}

#[test]
fn a_prepared_writer_from_before_a_build_is_waited_for_too() {
    let [n1, n2] = own_pair();
    on_all([&n1, &n2], &table_of(10));
    let cli = cli![n1, n2];
    cli.run(&["mtree", "init"]).exits(0);
    n1.sql("begin; delete from t where id = 1; prepare transaction 'early'");
    cli.run(&["mtree", "build", "t", "--cdc-timeout", "0.5"])
        .exits(2)
        .says("did not end within 0.5 s");
    assert_eq!(
        n1.count("pg_publication_rel") + n2.count("pg_publication_rel"),
        0
    );
}

#[test]
fn long_transactions_on_other_tables_hold_nothing_up() {
    let [n1, n2] = own_pair();
    let cli = built(&n1, &n2, 100);
    on_all([&n1, &n2], "create table other(id int primary key)");
    cli.run(&["mtree", "build", "other"]).exits(0);
    let _open = n1.begin("lock table other; insert into other values (1)");
    n1.sql("create table ballast as select generate_series(1, 400000); delete from t where id = 1");
    let output = cli.run(&["mtree", "table-diff", "t", "--cdc-timeout", "20"]);
    assert_eq!(output.says("cheaper than decoding").differing(), 1);
}

#[test]
fn a_writer_that_waited_for_the_tree_sees_the_last_writers_work() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 5000);
    n1.sql("delete from t where id % 10 = 0");
    let mut holder = n1.begin(&format!("lock table {} in share mode", ours(&n1, "leaves")));
    let runs = [(); 2].map(|()| cli.spawn(&["mtree", "update", "t"]));
    n1.wait_for("select count(*) = 2 from pg_stat_activity where wait_event = 'relation' and datname = current_database()");
    holder.sql("rollback");
    runs.into_iter().for_each(|run| _ = run.wait().exits(0));
    assert_fresh(&cli, &[&n1]);
}
