//! What the commands take and what they show.

use super::*;

#[test]
fn a_schema_is_built_at_once_and_compared_with_one_drain() {
    let [n1, n2] = nodes();
    on_all(
        [&n1, &n2],
        "create schema s; create table s.a1(id int primary key); create table s.keyless(id int);
         create table s.a2(id int primary key) partition by list (id); create table s.a2_part partition of s.a2 default;
         create table b(id int primary key); create table c(id int primary key)",
    );
    let cli = cli![n1, n2];
    cli.run(&["mtree", "build", "--schema", "s"])
        .exits(2)
        .says("trees of 2 tables")
        .says("s.keyless cannot have a tree");
    cli.run(&["mtree", "build", "b*"])
        .exits(0)
        .says("trees of 1 table");
    cli.run(&["mtree", "build", "z*"])
        .exits(2)
        .says("matches no table");
    cli.run(&["mtree", "table-diff"]).exits(0);

    n1.sql("insert into s.a2 values (1), (2)");
    let output = cli
        .run(&["mtree", "table-diff", "--all", "--json", "--debug"])
        .exits(1);
    assert_eq!(output.stderr.matches("n1: START_REPLICATION").count(), 1);
    let tables = output.json()["tables"].as_array().unwrap().clone();
    let verdicts: Vec<_> = tables
        .iter()
        .map(|t| format!("{} {}", t["table"], t["verdict"]).replace('"', ""))
        .collect();
    assert_eq!(
        verdicts,
        ["public.b identical", "s.a1 identical", "s.a2 different"]
    );

    n2.sql("drop table b");
    cli.run(&["mtree", "table-diff"])
        .exits(2)
        .says("no table public.b on n2")
        .says("TABLES DO NOT MATCH  s.a2");
}

#[test]
fn three_nodes_show_the_odd_one_out() {
    let [n1, n2, n3] = nodes();
    on_all([&n1, &n2, &n3], &table_of(2000));
    // Built apart, so with different seeds.
    cli![n1, n2].run(&["mtree", "build", "t"]).exits(0);
    cli![n3].run(&["mtree", "build", "t"]).exits(0);
    n3.sql("update t set v = 0 where id % 500 = 0");
    diff(&cli![n1, n2, n3])
        .exits(1)
        .says("n3: rebuilding")
        .never_says("n1: rebuilding")
        .says("n3 is the odd one out in 4 rows");
}

#[test]
fn init_says_that_a_slot_retains_wal() {
    let [n1] = nodes();
    cli![n1]
        .run(&["mtree", "init"])
        .exits(0)
        .says("retains WAL")
        .says("set max_slot_wal_keep_size");
}

#[test]
fn status_shows_rows_marks_and_staleness_and_changes_nothing() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 100);
    on_all([&n1, &n2], "create table other(id int primary key)");
    n1.sql("update t set v = 0 where id <= 3");
    n2.sql("alter table t add w int");
    cli.run(&["mtree", "build", "other"]).exits(0);
    for _ in 0..2 {
        let status = cli.run(&["mtree", "status", "--json"]).exits(0).json();
        let tree = |node: usize| &status["nodes"][node]["trees"][1];
        assert_eq!(
            (&tree(0)["rows"], &tree(0)["pending_marks"]),
            (&100.into(), &3.into())
        );
        assert!(tree(0)["stale"].is_null());
        assert_eq!(tree(1)["stale"], "the table's columns were changed");
        assert!(
            status["nodes"][0]["slot"]["retained_bytes"]
                .as_u64()
                .unwrap()
                > 0
        );
    }
}

#[test]
fn verify_is_exact_while_the_application_writes() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 3000);
    cli.write("pgparity.yaml", NO_SHORTCUTS);
    let mut writer = n1.session();
    writer.start(
        "do $$ begin for i in 1..100000 loop
             update t set v = v + 1, id = -id where abs(id) = i % 3000; commit; perform pg_sleep(0.002);
         end loop; end $$",
    );
    n1.wait_for("select count(*) > 0 from t where id < 0");
    cli.run(&["mtree", "build", "t"]).exits(0);
    for _ in 0..3 {
        cli.run(&["mtree", "verify", "t"])
            .exits(0)
            .never_says("rebuilding");
    }
}

#[test]
fn aces_flags_are_accepted() {
    let [n1, n2] = nodes();
    on_all([&n1, &n2], &table_of(10));
    let cli = cli![n1, n2];
    cli.run(&[
        "mtree",
        "build",
        "public.t",
        "-b",
        "1000",
        "-m",
        "0.5",
        "-B",
        "-a",
        "-R",
        "-w",
        "-k",
        "ranges.json",
    ])
    .exits(0);
    cli.run(&[
        "mtree",
        "update",
        "public.t",
        "-m",
        "0.5",
        "-l",
        "--cdc-timeout",
        "0",
    ])
    .exits(0);
    cli.run(&["mtree", "table-diff", "public.t", "-m", "0.5", "-o", "json"])
        .exits(0);
    cli.run(&["mtree", "update", "t", "--cdc-timeout=-1"])
        .exits(2)
        .says("number of seconds");
}
