//! The size of leaves, and the ends of the key space.

use super::*;

/// A table `t` of 600 rows with so many bytes each, which do not compress.
fn large_rows(bytes: u32) -> String {
    format!(
        "create table t(id int primary key, v int, body text); alter table t alter body set storage external;
         insert into t select g, g, repeat('x', {bytes}) from generate_series(1, 600) g"
    )
}

fn block_size(output: Output) -> u64 {
    output.exits(0).json()["block_size"].as_u64().unwrap()
}

const BUILD: &[&str] = &["mtree", "build", "t", "--json"];

#[test]
fn large_rows_get_small_leaves() {
    for (bytes, leaf_rows) in [(10, 64), (1500, 8), (20_000, 2)] {
        let [n1, n2] = nodes();
        on_all([&n1, &n2], &large_rows(bytes));
        on_all([&n1, &n2], "vacuum analyze t");
        let cli = cli![n1, n2];
        cli.write("pgparity.yaml", NO_SHORTCUTS);
        assert_eq!(block_size(cli.run(BUILD)), leaf_rows);

        n1.sql("delete from t where id % 7 = 0; insert into t values (0, 0), (601, 0)");
        n2.sql("update t set v = 0 where id % 11 = 0");
        let output = diff(&cli).never_says("rebuilding");
        assert_eq!(reported(&output), oracle::differing(&n1, &n2, "t"));
        assert_fresh(&cli, &[&n1, &n2]);
    }
}

#[test]
fn bloat_does_not_pass_for_large_rows() {
    let [n1, n2] = nodes();
    on_all([&n1, &n2], &table_of(30_000));
    on_all([&n1, &n2], "delete from t where id % 200 <> 0");
    on_all([&n1, &n2], "vacuum analyze t");
    assert_eq!(block_size(cli![n1, n2].run(BUILD)), 64);
}

#[test]
fn nodes_whose_leaves_differ_in_size_are_brought_into_line() {
    let [n1, n2] = nodes();
    let cli = built_from(
        &n1,
        &n2,
        "create table t(id int primary key, v int, body text)",
    );
    let fill =
        "insert into t select g, g, repeat('x', 1500) from generate_series(1, 600) g; analyze t";
    on_all([&n1, &n2], fill);
    assert_eq!(block_size(cli![n1].run(BUILD)), 8);
    diff(&cli).exits(0).says("n2: rebuilding");
    assert_eq!(tree_of(&n1), tree_of(&n2));
}

#[test]
fn the_least_and_the_greatest_key_are_in_the_tree() {
    for (kind, key, ends) in [
        ("smallint", "g", ["-32768", "32767"]),
        ("int", "g", ["-2147483648", "2147483647"]),
        (
            "bigint",
            "g",
            ["-9223372036854775808", "9223372036854775807"],
        ),
        (
            "uuid",
            "md5(g::text)::uuid",
            [&"0".repeat(32), &"f".repeat(32)],
        ),
        ("date", "date '2024-01-01' + g", ["-infinity", "infinity"]),
        ("timestamp", "to_timestamp(g)", ["-infinity", "infinity"]),
        ("timestamptz", "to_timestamp(g)", ["-infinity", "infinity"]),
    ] {
        let [n1, n2] = nodes();
        let [least, greatest] = ends;
        let setup = format!(
            "create table t(id {kind} primary key, v int);
             insert into t select {key}, g from generate_series(1, 500) g;
             insert into t values ('{least}', 0), ('{greatest}', 0)"
        );
        let cli = built_from(&n1, &n2, &setup);
        n1.sql("update t set v = -1 where v = 0");
        assert_eq!(diff(&cli).never_says("rebuilding").differing(), 2, "{kind}");
    }
}

#[test]
fn a_table_of_many_partitions_gets_the_tree_of_a_plain_one() {
    let [n1, n2] = nodes();
    n1.sql(&table_of(7000));
    n2.sql("create table t(id int primary key, v int) partition by hash (id)");
    n2.sql(&String::from_iter((0..70).map(|n| {
        format!("create table p{n} partition of t for values with (modulus 70, remainder {n});")
    })));
    n2.sql("insert into t select g, g from generate_series(1, 7000) g");
    let cli = cli![n1, n2];
    cli.run(BUILD).exits(0);
    assert_eq!(tree_of(&n1), tree_of(&n2));
    n2.sql("delete from t where id % 100 = 1");
    assert_eq!(diff(&cli).never_says("rebuilding").differing(), 70);
}
