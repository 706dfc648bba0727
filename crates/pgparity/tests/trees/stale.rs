//! What the stream does not say. Each event hides a change from it, and must cost one rebuild on
//! that node alone.

use super::*;

const PARTITIONED: &str = "create table t(id int primary key, v int) partition by range (id);
    create table low partition of t for values from (0) to (50);
    create table high partition of t for values from (50) to (1000);
    insert into t select g, g from generate_series(1, 100) g";

const TYPED: &str = "create type mood as enum ('ok', 'sad'); create type pair as (a int, m mood);
    create domain pairs as pair[];
    create table t(id int primary key, p pairs); insert into t values (1, array[(1, 'ok')::pair]), (2, null)";

/// Runs each statement of `event` on n2 in a transaction of its own. `SLOT` stands
/// for ours.
#[track_caller]
fn assert_noticed(setup: &str, event: &str, reason: &str) {
    let [n1, n2] = nodes();
    let cli = built_from(&n1, &n2, setup);
    let event = event.replace("SLOT", &n2.value(&slot("slot_name")));
    event.split(';').for_each(|statement| _ = n2.sql(statement));
    assert_rebuilds_once(&cli, &n1, &n2, reason);
}

#[track_caller]
fn assert_rebuilds_once(cli: &Cli, n1: &Db, n2: &Db, reason: &str) {
    let expected = oracle::differing(n1, n2, "t");
    assert!(!expected.is_empty());
    let output = diff(cli).says(&format!("n2: rebuilding the tree of public.t: {reason}"));
    assert_eq!(
        output.stderr.matches("rebuilding").count(),
        1,
        "{}",
        output.stderr
    );
    assert_eq!(reported(&output), expected);

    n2.sql("delete from t where id = 2");
    assert_eq!(
        reported(&diff(cli).never_says("rebuilding")),
        oracle::differing(n1, n2, "t")
    );
}

#[test]
fn a_spell_of_being_unlogged() {
    let event = "alter publication pgparity drop table t; alter table t set unlogged; delete from t where id = 9;
        alter table t set logged; alter publication pgparity add table t";
    assert_noticed(&table_of(100), event, "the table was rewritten");
}

#[test]
fn a_truncated_partition() {
    assert_noticed(
        PARTITIONED,
        "truncate high",
        "the table was rewritten or truncated",
    );
}

#[test]
fn a_partition_that_was_detached_and_attached_again() {
    let event = "alter table t detach partition high; delete from high where id = 60;
        alter table t attach partition high for values from (50) to (1000)";
    assert_noticed(PARTITIONED, event, "a partition was attached or detached");
}

#[test]
fn a_new_partition() {
    let event = "create table top partition of t for values from (1000) to (2000); insert into t values (1500, 0)";
    assert_noticed(PARTITIONED, event, "a partition was attached or detached");
}

#[test]
fn a_recreated_table() {
    assert_noticed(
        &table_of(100),
        &format!("drop table t; {}", table_of(99)),
        "the table was recreated",
    );
}

#[test]
fn two_columns_that_trade_names() {
    let setup = "create table t(id int primary key, a int, b int); insert into t values (1, 1, 2), (2, 0, 0)";
    let event =
        "alter table t rename a to c; alter table t rename b to a; alter table t rename c to b";
    assert_noticed(setup, event, "the table's columns were changed");
}

#[test]
fn a_column_that_was_dropped_and_added_again() {
    assert_noticed(
        &table_of(100),
        "alter table t drop v; alter table t add v int default 7",
        "the table's columns were changed",
    );
}

#[test]
fn an_enum_label_deep_in_a_type() {
    assert_noticed(
        TYPED,
        "alter type mood rename value 'ok' to 'fine'",
        "the type of a column was changed",
    );
}

#[test]
fn an_attribute_added_to_a_composite_type() {
    assert_noticed(
        TYPED,
        "alter type pair add attribute c int",
        "the type of a column was changed",
    );
}

#[test]
fn a_spell_out_of_the_publication() {
    let event = "alter publication pgparity drop table t; delete from t where id = 9; alter publication pgparity add table t";
    assert_noticed(&table_of(100), event, "the publication was changed");
}

#[test]
fn a_publication_that_no_longer_sends_deletes() {
    let event = "alter publication pgparity set (publish = 'insert'); delete from t where id = 9";
    assert_noticed(&table_of(100), event, "the publication was changed");
}

#[test]
fn a_publication_that_was_renamed_and_renamed_back() {
    let event = "alter publication pgparity rename to other; delete from t where id = 9; alter publication other rename to pgparity";
    assert_noticed(&table_of(100), event, "the publication was changed");
}

#[test]
fn a_dropped_publication() {
    assert_noticed(
        &table_of(100),
        "drop publication pgparity; delete from t where id = 9",
        "the publication was changed",
    );
}

#[test]
fn a_dropped_slot() {
    let event = "delete from t where id = 9; select pg_drop_replication_slot('SLOT')";
    assert_noticed(&table_of(100), event, "the replication slot was gone");
}

#[test]
fn a_recreated_slot() {
    let event = "delete from t where id = 9; select pg_drop_replication_slot('SLOT');
        select pg_create_logical_replication_slot('SLOT', 'pgoutput')";
    assert_noticed(
        &table_of(100),
        event,
        "something else advanced or recreated",
    );
}

#[test]
fn a_spell_under_another_replica_identity() {
    let setup =
        "create table t(id int primary key, v int not null); create unique index v on t (v);
        insert into t select g, g from generate_series(1, 100) g";
    let event = "alter table t replica identity using index v; delete from t where id = 9; alter table t replica identity default";
    assert_noticed(setup, event, "a change arrived without its key");
}

#[test]
fn a_crash_and_an_invalidated_slot() {
    let [n1, n2] = own_nodes([
        &Options::default(),
        &Options::default().set("max_slot_wal_keep_size", "32MB"),
    ]);
    let cli = built(&n1, &n2, 100);
    n2.sql("delete from t where id = 9");
    n2.server().crash().unwrap();
    n2.server().resume().unwrap();
    assert_rebuilds_once(&cli, &n1, &n2, "the server crashed");

    n2.server().restart().unwrap();
    diff(&cli).never_says("rebuilding");

    n2.sql("delete from t where id = 10");
    wait_until("the slot is lost", || {
        n2.sql("select pg_logical_emit_message(false, 'filler', ''), pg_switch_wal(); checkpoint");
        n2.holds(&slot("wal_status = 'lost'"))
    });
    cli.run(&["mtree", "status"])
        .says("stale: the replication slot was invalidated");
    assert_rebuilds_once(&cli, &n1, &n2, "the replication slot was invalidated");
}

#[test]
fn a_restored_dump_gets_a_slot_and_a_checkpoint_of_its_own() {
    let [n1, n2] = nodes();
    built(&n1, &n2, 100);
    // As if it had been dumped from a server whose WAL is far ahead.
    n2.sql("update pgparity.pgparity_state set checkpoint = 'FFFF/0'");
    let before = n2.value(&slot("confirmed_flush_lsn"));
    let (copy, cli) = (n2.sibling("n2", ""), cli![n1]);
    let dump = cli.write("dump.sql", n2.run("pg_dump", &[]));
    copy.run("psql", &["-qf", dump.to_str().unwrap()]);
    copy.sql("delete from t where id = 9");
    assert_rebuilds_once(&cli![n1, copy], &n1, &copy, "the database was restored");
    assert_eq!(n2.value(&slot("confirmed_flush_lsn")), before);
}

#[test]
fn a_table_that_had_a_tree_under_another_name_meanwhile() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 100);
    on_all([&n1, &n2], "alter table t rename to u");
    n2.sql("delete from u where id = 9");
    cli.run(&["mtree", "build", "u"]).exits(0);
    on_all([&n1, &n2], "alter table u rename to t");
    assert_eq!(diff(&cli).differing(), 1);
    cli.run(&["mtree", "teardown-table", "u"]).exits(0);
    n2.sql("delete from t where id = 10");
    assert_eq!(diff(&cli).never_says("rebuilding").differing(), 2);
}

#[test]
fn a_mark_from_before_the_key_was_retyped() {
    let [n1, n2] = nodes();
    let cli = built_from(
        &n1,
        &n2,
        "create table t(id text primary key); insert into t values ('1')",
    );
    on_all(
        [&n1, &n2],
        "insert into t values ('word'); delete from t where id = 'word'",
    );
    on_all([&n1, &n2], "alter table t alter id type int using id::int");
    cli.run(&["mtree", "update", "t", "--skip-cdc"]).exits(0);
    n2.sql("insert into t values (2)");
    assert_eq!(diff(&cli).differing(), 1);
}

#[test]
fn routine_maintenance_rebuilds_nothing() {
    let [n1, n2] = nodes();
    let cli = built_from(&n1, &n2, PARTITIONED);
    for statement in [
        "vacuum freeze",
        "analyze t",
        "create index on t (v)",
        "reindex table t",
        "grant select on t to public",
    ] {
        n2.sql(statement);
    }
    diff(&cli).exits(0).never_says("rebuilding");
}

#[test]
fn verify_catches_a_change_that_the_wal_never_saw() {
    let [n1, n2] = own_nodes([
        &Options::default(),
        &Options::default().set("ignore_checksum_failure", "on"),
    ]);
    let cli = built_from(
        &n1,
        &n2,
        "create table t(id int primary key, v text); insert into t values (1, 'original'), (2, 'x')",
    );
    cli.run(&["mtree", "verify", "t"]).exits(0);
    let path = n2
        .server()
        .data_dir()
        .join(n2.value("select pg_relation_filepath('t')"));
    n2.server().stop().unwrap();
    let mut page = std::fs::read(&path).unwrap();
    let at = page
        .windows(8)
        .position(|bytes| bytes == b"original")
        .unwrap();
    page[at] = b'O';
    std::fs::write(&path, page).unwrap();
    n2.server().resume().unwrap();

    cli.run(&["mtree", "verify", "t"])
        .exits(1)
        .says("✔ n1")
        .says("✘ n2");
    assert_rebuilds_once(&cli, &n1, &n2, "mtree verify found");
}
