//! Leaves that split and join, under every shape of key.

use super::*;

/// Changes a table's keys in many ways, and checks the trees after each. `key` makes the key
/// columns from the number `g`.
fn churn(definition: &str, key: &str) {
    let [n1, n2] = nodes();
    let fill =
        |numbers: &str| format!("insert into t select {key}, g from generate_series({numbers}) g");
    let cli = built_from(&n1, &n2, &format!("{definition}; {}", fill("1, 3000, 2")));
    cli.write("pgparity.yaml", NO_SHORTCUTS);
    for change in [
        &fill("2, 4000, 6"),
        "delete from t where v % 5 = 0",
        "delete from t",
        &fill("1, 3000, 2"),
    ] {
        n1.sql(change);
        let output = cli
            .run(&["mtree", "table-diff", "t"])
            .never_says("rebuilding");
        assert_eq!(
            output.differing(),
            oracle::differing(&n1, &n2, "t").len() as u64,
            "{change}"
        );
        assert_fresh(&cli, &[&n1]);
    }
}

#[test]
fn a_composite_key_with_few_leading_values() {
    churn(
        "create table t(a int, b text, c int, v int, primary key (a, b, c))",
        "g % 3, 'k' || g % 7, g",
    );
}

#[test]
fn a_key_whose_operators_belong_to_an_extension() {
    churn(
        "create extension citext; create table t(a citext, b int, v int, primary key (a, b))",
        "chr(65 + g % 20 + g % 3 / 2 * 32), g",
    );
}

#[test]
fn an_enum_and_a_domain_as_the_key() {
    let definition =
        "create type e as enum ('z', 'a'); create domain d as numeric check (value > 0);
        create table t(a e, b d, v int, primary key (a, b))";
    churn(
        definition,
        "(array['z', 'a']::e[])[g % 3 / 2 + 1], g / 10.0",
    );
}

#[test]
fn a_unique_index_with_its_own_collation_as_the_key() {
    let definition = r#"create table t(a text not null, v int); create unique index k on t (a collate "en-x-icu");
        alter table t replica identity full"#;
    let [n1, n2] = nodes();
    let fill = "insert into t select chr(65 + g % 20 + g % 2 * 32) || g, g from generate_series(1, 2000) g";
    let cli = built_from(&n1, &n2, &format!("{definition}; {fill}"));
    n1.sql("delete from t where v % 50 = 0");
    assert_eq!(diff(&cli).never_says("rebuilding").differing(), 40);
    assert_fresh(&cli, &[&n1]);
}

#[test]
fn a_key_that_changes_only_its_spelling() {
    let [n1, n2] = nodes();
    let setup = "create extension citext; create table t(id citext primary key); insert into t select 'k' || g from generate_series(1, 900) g";
    let cli = built_from(&n1, &n2, setup);
    n1.sql("update t set id = upper(id)");
    assert_eq!(diff(&cli).never_says("rebuilding").differing(), 1800);
    assert_fresh(&cli, &[&n1]);
}

#[test]
fn a_key_that_is_stored_out_of_line() {
    let [n1, n2] = nodes();
    let setup =
        "create table t(id text primary key, v int); alter table t alter id set storage external;
        insert into t select g || repeat('x', 2200), g from generate_series(1, 200) g";
    let cli = built_from(&n1, &n2, setup);
    n1.sql("update t set v = 0 where v % 20 = 0");
    assert_eq!(diff(&cli).never_says("rebuilding").differing(), 10);
}

#[test]
fn keys_survive_the_stream_whatever_the_databases_settings() {
    let [n1, n2] = nodes();
    let latin = n2.sibling("n2", "encoding 'LATIN1' locale 'C'");
    latin.sql(&format!("alter database {0} set datestyle = 'SQL, DMY'; alter database {0} set extra_float_digits = -3", latin.dbname()));
    let setup = r"create table t(a text, d date, f float8, v int, primary key (a, d, f));
        insert into t select E'é\t\\' || g % 2, date '2024-01-01' + g, 1.0 / g, g from generate_series(1, 2000) g";
    let cli = built_from(&n1, &latin, setup);
    diff(&cli).exits(0);
    latin.sql("delete from t where v % 10 = 0");
    assert_eq!(diff(&cli).never_says("rebuilding").differing(), 200);
    assert_fresh(&cli, &[&latin]);
}

#[test]
fn a_leaf_whose_first_key_is_gone_joins_its_predecessor() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 5000);
    let leaves = ours(&n1, "leaves");
    let gone = n1.count(&leaves) - 1;
    n1.sql(&format!(
        "delete from t where id in (select k0 from {leaves})"
    ));
    assert_eq!(diff(&cli).differing(), gone);
    assert_eq!(
        n1.value(&format!("select array_agg(rows) from {leaves}")),
        format!("{{{}}}", 5000 - gone)
    );
}

#[test]
fn a_new_first_key_takes_its_rows_from_a_leaf_that_was_not_marked() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 5000);
    let key = n1.value(&format!("select max(k0) from {}", ours(&n1, "leaves")));
    n1.sql(&format!("delete from t where id = {key}"));
    assert_eq!(diff(&cli).differing(), 1);
    n1.sql(&format!("insert into t values ({key}, {key})"));
    diff(&cli).exits(0);
    assert_eq!(tree_of(&n1), tree_of(&n2));
}

#[test]
fn a_build_from_the_heap_gives_the_tree_that_the_index_gives() {
    let [n1, n2] = nodes();
    let setup = "create table t(id uuid primary key, v int) with (autovacuum_enabled = off);
        insert into t select md5(g::text)::uuid, g from generate_series(1, 5000) g";
    let cli = built_from(&n1, &n2, setup);
    // Statistics show that the heap is shuffled.
    n1.sql("analyze t");
    assert_fresh(&cli, &[&n1]);
    assert_eq!(tree_of(&n1), tree_of(&n2));

    for emptying in [
        format!(
            "id < (select k0 from {} order by 1 limit 1)",
            ours(&n1, "leaves")
        ),
        "true".into(),
    ] {
        on_all([&n1, &n2], &format!("delete from t where {emptying}"));
        diff(&cli).exits(0);
        assert_fresh(&cli, &[&n1, &n2]);
    }
}

#[test]
fn a_build_that_sorts_gives_the_tree_that_the_index_gives() {
    let small = Options::default().set("shared_buffers", "2MB");
    // The second node may not spill a sort, so it follows its index.
    let [n1, n2] = own_nodes([&small, &small.clone().set("temp_file_limit", "64kB")]);
    let setup = r#"set temp_file_limit = -1; create extension citext;
        create table t(a citext not null, b text not null, c int[] not null, v int, pad text)
            with (autovacuum_enabled = off);
        create unique index k on t (a, b collate "en-x-icu", c); alter table t replica identity full;
        insert into t select chr(65 + g % 3 + g % 2 * 32), chr(65 + g % 20 + g % 7 / 4 * 32) || g % 100, array[g], g, repeat('x', 150)
        from generate_series(1, 20000) g order by md5(g::text)"#;
    on_all([&n1, &n2], setup);
    on_all([&n1, &n2], "vacuum (freeze, analyze) t");
    let cli = cli![n1, n2];
    cli.run(&["mtree", "build", "t"]).exits(0);
    assert!(n1.fetched_by_index("t") < 10_000);
    wait_until("a walk of the index", || n2.fetched_by_index("t") >= 20_000);
    assert!(tree_of(&n1) == tree_of(&n2));

    n1.sql("delete from t where v % 500 = 0");
    assert_eq!(diff(&cli).never_says("rebuilding").differing(), 40);
    assert_fresh(&cli, &[&n1]);
}

#[test]
fn a_long_rebuild_has_parallel_workers_unless_connections_are_limited() {
    let eager = Options::default().set("min_parallel_table_scan_size", "0");
    let [n1, n2] = own_nodes([&eager, &eager]);
    let setup = "create table t(id uuid primary key, v int) with (autovacuum_enabled = off);
        insert into t select md5(g::text)::uuid, g from generate_series(1, 5000) g";
    let cli = built_from(&n1, &n2, setup);
    let by_index = tree_of(&n1);
    on_all(
        [&n1, &n2],
        "analyze t; update pg_class set reltuples = 1e8 where relname = 't'",
    );
    cli![n1].run(&["mtree", "build", "t"]).exits(0);
    let limited = cli![n2];
    limited.write("pgparity.yaml", "table_diff: {max_connections: 1}");
    limited.run(&["mtree", "build", "t"]).exits(0);
    assert!(tree_of(&n1) == by_index && tree_of(&n2) == by_index);
    diff(&cli).exits(0).never_says("rebuilding");

    // Each worker counts as a scan, of which there are two passes.
    let scans = "select seq_scan from pg_stat_user_tables where relname = 't'";
    let scans = |db: &Db| db.value(scans).parse::<i64>().unwrap();
    wait_until("the workers' scans", || scans(&n1) >= scans(&n2) + 2);
}

#[test]
fn equal_rows_among_many_on_one_node_are_not_reported() {
    let [n1, n2] = nodes();
    let cli = built(&n1, &n2, 1000);
    n1.sql("insert into t select g, g from generate_series(1001, 30000) g");
    n2.sql("update t set v = 0 where id = 1000; insert into t values (1001, 1001), (0, 0)");
    assert_eq!(
        reported(&diff(&cli).exits(1)),
        oracle::differing(&n1, &n2, "t")
    );
}

#[test]
fn when_most_rows_differ_a_scan_answers() {
    let [n1, n2] = own_pair();
    let cli = built(&n1, &n2, 120_000);
    n1.sql("update t set v = 0 where id % 10 = 0");
    assert_eq!(diff(&cli).says("scanned instead").differing(), 12_000);
}
