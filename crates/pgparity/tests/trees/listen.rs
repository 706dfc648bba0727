//! `mtree listen`.

use super::*;

fn rows_in_tree(db: &Db, rows: u32) -> String {
    format!("select sum(rows) = {rows} from {}", ours(db, "groups"))
}

#[test]
fn a_diff_waits_for_the_listener_and_sees_every_earlier_commit() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 1000);
    cli.write(
        "pgparity.yaml",
        "mtree: {cdc: {cdc_metadata_flush_seconds: 3600}}",
    );
    let mut listener = cli.spawn(&["mtree", "listen"]);
    listener.wait_for("n1: listening");
    n1.wait_for(&slot("active"));
    let streamer = n1.value(&slot("active_pid"));
    for round in 1..=5 {
        n1.sql(&format!(
            "set synchronous_commit = off; delete from t where id = {round}"
        ));
        assert_eq!(
            diff(&cli![n1, n2]).never_says("rebuilding").differing(),
            round
        );
    }

    on_all([&n1, &n2], "create table later(id int primary key)");
    cli.run(&["mtree", "build", "later"]).exits(0);
    n1.sql("insert into later values (1)");
    assert_eq!(
        cli.run(&["mtree", "table-diff", "later"])
            .never_says("rebuilding")
            .differing(),
        1
    );

    assert_eq!(n1.value(&slot("active_pid")), streamer);
    listener.signal("SIGINT");
    listener.wait().exits(0);
    n1.wait_for(&slot("not active"));
}

#[test]
fn the_listener_keeps_trees_and_slot_moving_through_restarts() {
    let [n1, n2] = own_pair();
    let cli = built(&n1, &n2, 1000);
    cli.write(
        "pgparity.yaml",
        "mtree: {cdc: {cdc_metadata_flush_seconds: 1}}",
    );
    let mut listener = cli.spawn(&["mtree", "listen"]);
    listener.wait_for("n1: listening");
    on_all([&n1, &n2], "delete from t where id <= 10");
    n1.wait_for(&rows_in_tree(&n1, 990));
    n2.wait_for(&rows_in_tree(&n2, 990));

    n1.sql("create table other as select generate_series(1, 1000)");
    n1.wait_for(&slot(&format!(
        "confirmed_flush_lsn >= '{}'",
        n1.value("select pg_current_wal_lsn()")
    )));

    n1.server().restart().unwrap();
    n2.server().crash().unwrap();
    n2.server().resume().unwrap();
    on_all([&n1, &n2], "delete from t where id <= 20");
    n1.wait_for(&rows_in_tree(&n1, 980));
    n2.wait_for(&rows_in_tree(&n2, 980));
    listener.signal("SIGTERM");
    listener
        .wait()
        .exits(0)
        .says("trying again")
        .never_says("n1: rebuilding");
}

#[test]
fn teardown_takes_its_turn_and_ends_the_listener() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 10);
    cli.write(
        "pgparity.yaml",
        "mtree: {cdc: {cdc_metadata_flush_seconds: 1}}",
    );
    let mut listener = cli.spawn(&["mtree", "listen"]);
    listener.wait_for("n1: listening");
    cli.run(&["mtree", "teardown"]).exits(0);
    listener.wait().exits(2).says("has no trees");
    assert!(n1.sql(&slot("1")).is_empty() && n2.sql(&slot("1")).is_empty());
}

#[test]
fn teardown_holds_no_lock_while_it_waits_for_a_reader_of_a_tree() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 10);
    let mut reader = n1.begin(&format!("select from {}", ours(&n1, "leaves")));
    let teardown = cli.spawn(&["mtree", "teardown"]);
    n1.wait_for(&format!("select not exists({})", slot("1")));
    for table in ["state", "marks", "groups"] {
        reader.sql(&format!(
            "select pg_sleep(0.1); set local lock_timeout = 900; select from {}",
            ours(&n1, table)
        ));
    }
    reader.sql("commit");
    teardown.wait().exits(0);
    assert_eq!(n1.count("pg_class where relname ~ '^pgparity_'"), 0);
}
