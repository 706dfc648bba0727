//! Setting up never harms the application, and a failed set-up leaves nothing behind.

use super::*;

#[track_caller]
fn assert_untouched(db: &Db) {
    let ours = "select count(*) from pg_namespace where nspname = 'pgparity'
        union all select count(*) from pg_publication where pubname = 'pgparity'
        union all select count(*) from pg_replication_slots where database = current_database() and slot_name ~ '^pgparity'";
    assert_eq!(db.column(ours), ["0", "0", "0"], "{}", db.name);
}

#[test]
fn a_table_that_cannot_be_followed_is_refused_before_anything_is_published() {
    let [n1, n2] = nodes();
    let plain = "create table t(id int primary key, v int not null)";
    for (definition, why) in [
        (
            format!("{plain}; alter table t replica identity nothing"),
            "does not carry its key",
        ),
        (
            format!(
                "{plain}; create unique index i on t (v); alter table t replica identity using index i"
            ),
            "does not carry its key",
        ),
        (
            "create table t(id int not null unique, v int)".into(),
            "REPLICA IDENTITY USING INDEX t_id_key",
        ),
        (
            "create table t(id int primary key deferrable, v int)".into(),
            "deferrable",
        ),
        (
            "create table t(v int, id int generated always as (v) stored primary key)".into(),
            "generated column",
        ),
        (
            format!(
                "{plain}; alter table t add g int generated always as (v) stored, replica identity full"
            ),
            "FULL and a generated column",
        ),
        (format!("{plain}; alter table t set unlogged"), "unlogged"),
        (
            format!("{plain}; alter table t add c regclass[]"),
            "names of objects",
        ),
        (
            format!(
                "{plain} partition by list (id); create table p partition of t default; alter table p replica identity nothing"
            ),
            "public.p",
        ),
    ] {
        on_all([&n1, &n2], "drop table if exists t");
        n1.sql(plain);
        n2.sql(&definition);
        cli![n1, n2]
            .run(&["mtree", "build", "t"])
            .exits(2)
            .says("cannot have a tree on n2")
            .says(why);
        [&n1, &n2].into_iter().for_each(assert_untouched);
        n2.sql("update t set v = 0; delete from t");
    }
}

#[test]
fn a_later_partition_and_an_inheritance_child_are_not_published() {
    let [n1, n2] = nodes();
    on_all(
        [&n1, &n2],
        &format!(
            "{}; create table child () inherits (t); insert into child values (1, 1)",
            table_of(5)
        ),
    );
    let cli = cli![n1, n2];
    cli.run(&["mtree", "build", "t"]).exits(0);
    n1.sql("update child set v = 2");
    diff(&cli).exits(0);

    on_all(
        [&n1, &n2],
        "create table p(id int not null unique) partition by list (id);
        create table p1 partition of p for values in (1); alter table p1 replica identity full",
    );
    cli.run(&["mtree", "build", "p"]).exits(0);
    n1.sql(
        "create table p2 partition of p for values in (2); insert into p values (2); delete from p",
    );
    cli.run(&["mtree", "table-diff", "p"])
        .exits(2)
        .says("public.p2 does not carry its key");
    n1.sql("insert into p values (2); delete from p");
}

#[test]
fn a_partition_and_its_parent_cannot_both_have_trees() {
    let [n1, n2] = nodes();
    let cli = built_from(
        &n1,
        &n2,
        "create table t(id int primary key) partition by list (id); create table p partition of t default",
    );
    cli.run(&["mtree", "build", "p"])
        .exits(2)
        .says("share a partition");
    n1.sql("insert into p values (1)");
    assert_eq!(diff(&cli).differing(), 1);
}

#[test]
fn a_slot_or_publication_that_is_not_ours_is_never_touched() {
    let [n1, n2] = nodes();
    on_all([&n1, &n2], &table_of(5));
    let cli = cli![n1, n2];
    n2.sql("create publication pgparity");
    cli.run(&["mtree", "build", "t"])
        .exits(2)
        .says("publication_name");
    cli.run(&["mtree", "teardown"]).exits(0);
    assert_untouched(&n1);
    n2.sql("drop publication pgparity");

    let name = format!("pgparity_{}", n2.dbname());
    let position = n2.value(&format!(
        "select lsn from pg_create_logical_replication_slot('{name}', 'pgoutput')"
    ));
    cli.run(&["mtree", "init"]).exits(2).says("slot_name");
    cli.run(&["mtree", "teardown"]).exits(0);
    assert_untouched(&n1);
    assert_eq!(n2.value(&slot("confirmed_flush_lsn")), position);
}

#[test]
fn an_interrupted_build_leaves_nothing_behind() {
    let [n1, n2] = own_pair();
    on_all([&n1, &n2], &table_of(5));
    let _open = n2.begin("delete from t");
    let cli = cli![n1, n2];
    let run = cli.spawn(&["mtree", "build", "t"]);
    n2.wait_for_blocked();
    run.signal("SIGINT");
    run.wait().exits(2);
    [&n1, &n2].into_iter().for_each(assert_untouched);
    cli.run(&["mtree", "init", "--cdc-timeout", "0.3"])
        .exits(2)
        .says("n2: a new replication slot waits");
    [&n1, &n2].into_iter().for_each(assert_untouched);
}

#[test]
fn a_subscriber_of_all_tables_keeps_replicating() {
    let [n1, n2] = nodes();
    on_all([&n1, &n2], "create table t(id int primary key, v int)");
    let subscription = n2.subscribe(&n1, "all tables", "copy_data = false");
    let cli = cli![n1];
    cli.run(&["mtree", "build", "t"]).exits(0);
    n1.sql("insert into t select g, g from generate_series(1, 500) g");
    cli.run(&["mtree", "update", "t"]).exits(0);
    n1.sql("delete from t where id = 1");
    subscription.catch_up();
    oracle::assert_same(&n1, &n2, "t");

    let cli = cli![n1, n2];
    cli.run(&["mtree", "build", "t"]).exits(0);
    n1.sql("update t set v = 0 where id < 50");
    diff(&cli).exits(0);
}

#[test]
fn the_preflight_names_all_that_is_missing_and_its_remedies_suffice() {
    let [n1] = own_nodes([&Options::default().set("wal_level", "replica")]);
    n1.sql(&format!("create role keeper login; create role owner; {}; alter table t owner to owner; grant select on t to keeper", table_of(300)));
    let keeper = n1.as_user("keeper");
    let cli = cli![keeper];
    let output = cli
        .run(&["mtree", "build", "t"])
        .exits(2)
        .says("4 things stand in the way");
    let remedies = output
        .stderr
        .lines()
        .filter_map(|line| line.trim().strip_prefix("help: "));
    remedies.for_each(|remedy| _ = n1.sql(remedy.split(';').next().unwrap()));
    n1.server().restart().unwrap();

    cli.run(&["mtree", "build", "t"]).exits(0);
    n1.sql("delete from t where id = 1; create table ballast as select generate_series(1, 100000)");
    cli.run(&["mtree", "update", "t"]).exits(0).says("299");
    cli.run(&["mtree", "verify", "t"]).exits(0);
    cli.run(&["mtree", "teardown"]).exits(0);
    assert_untouched(&n1);
}

#[test]
fn a_build_checks_the_index_against_the_heap() {
    let [n1, n2] = nodes();
    // Enough rows for several leaves: a single leaf is read without the index.
    on_all([&n1, &n2], &table_of(2000));
    let ready = |ready| {
        format!(
            "update pg_index set indisready = {ready}, indisvalid = {ready} where indrelid = 't'::regclass"
        )
    };
    [
        ready(false),
        "insert into t values (5000, 0)".into(),
        ready(true),
    ]
    .iter()
    .for_each(|step| _ = n2.sql(step));
    cli![n1, n2]
        .run(&["mtree", "build", "t"])
        .exits(2)
        .says("finds 2000 rows of public.t, but the table holds 2001")
        .says("REINDEX");

    n2.sql("delete from t where id < 5000; insert into t select g, g from generate_series(1, 2000) g order by md5(g::text); analyze t");
    cli![n1, n2]
        .run(&["mtree", "build", "t"])
        .exits(2)
        .says("the index is damaged");
}

#[test]
fn teardown_removes_what_is_ours_and_nothing_else() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 10);
    on_all([&n1, &n2], "create table gone(id int primary key)");
    cli.run(&["mtree", "build", "gone"]).exits(0);
    on_all([&n1, &n2], "drop table gone");
    cli.run(&["mtree", "teardown-table", "gone"])
        .exits(0)
        .says("n2: removed the tree of public.gone");
    cli.run(&["mtree", "teardown-table", "t"])
        .exits(0)
        .says("mtree teardown");
    assert_eq!(n1.count("pg_publication_rel"), 0);
    diff(&cli)
        .exits(2)
        .says("public.t has no tree on n1")
        .says("mtree build");

    cli.run(&["mtree", "build", "t"]).exits(0);
    n2.sql("create table pgparity.theirs ()");
    n1.sql(&format!(
        "comment on table {} is 'damaged'",
        ours(&n1, "leaves")
    ));
    cli.run(&["mtree", "teardown"]).exits(0);
    assert_untouched(&n1);
    n2.sql("drop table pgparity.theirs; drop schema pgparity");
    assert_untouched(&n2);
}

#[test]
fn a_standby_is_sent_to_table_diff_and_gets_a_tree_once_promoted() {
    let [n1] = own_nodes([&Options::default()]);
    n1.sql(&table_of(100));
    cli![n1].run(&["mtree", "build", "t"]).exits(0);
    let n2 = n1.standby("n2");
    n2.replay(&n1);
    let cli = cli![n1, n2];
    diff(&cli)
        .exits(2)
        .says("n2 is a standby")
        .says("table-diff");

    n2.sql("select pg_promote()");
    n2.sql("delete from t where id = 9");
    assert_eq!(diff(&cli).says("n2: rebuilding").differing(), 1);
}

#[test]
fn a_store_from_a_later_release_is_refused() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 10);
    n2.sql(r#"comment on table pgparity.pgparity_state is '{"format_version": 1000}'"#);
    diff(&cli).exits(2).says("written by a later pgparity");
}

#[test]
fn a_users_table_whose_name_starts_like_ours_is_compared_and_kept() {
    let [n1, n2] = nodes();
    on_all(
        [&n1, &n2],
        &format!("{}; create table pgparity_log (line text)", table_of(10)),
    );
    let cli = cli![n1, n2];
    cli.write("pgparity.yaml", "mtree: {schema: public}");
    cli.run(&["mtree", "build", "t"]).exits(0);
    n1.sql("insert into pgparity_log values ('only here')");
    cli.run(&["schema-diff", "public"])
        .exits(1)
        .says("pgparity_log");
    cli.run(&["mtree", "teardown"]).exits(0);
    assert_eq!(n1.count("pgparity_log"), 1);
}
