//! Which key identifies a row, and what happens without one.

use serde_json::json;

use crate::support::*;

/// The key that a diff uses after `definitions`, and how many rows it lists for one changed row.
fn key_after(definitions: &str) -> (serde_json::Value, u64) {
    let [n1, n2] = nodes_with(&format!(
        "create table t (a int not null, b int not null, c int, qty int);
         insert into t select n, -n, n, 0 from generate_series(1, 20) n; {definitions}"
    ));
    n2.sql("update t set qty = 1 where a = 7");
    let output = cli![n1, n2].run(DIFF).exits(1);
    (
        output.diff_file()["summary"]["primary_key"].clone(),
        output.differing(),
    )
}

#[test]
fn the_primary_key_comes_before_the_replica_identity() {
    let key = key_after(
        "create unique index by_a on t (a); alter table t replica identity using index by_a;
         alter table t add primary key (b) include (qty) deferrable",
    );
    assert_eq!(key, (json!(["b"]), 1));
}

#[test]
fn the_replica_identity_comes_before_other_unique_indexes() {
    let key = key_after(
        "create unique index on t (a); create unique index wider on t (b, a);
         alter table t replica identity using index wider",
    );
    assert_eq!(key, (json!(["b", "a"]), 1));
}

#[test]
fn a_unique_index_on_columns_without_nulls_is_a_key() {
    assert_eq!(
        key_after("create unique index on t (b desc)"),
        (json!(["b"]), 1)
    );
}

#[test]
fn indexes_that_do_not_identify_every_row_are_no_key() {
    let key = key_after(
        "create unique index on t (c); create unique index on t (a) where a > 5;
         create unique index on t (abs(a)); create unique index on t (b, abs(a));
         create index on t (a);
         create unique index broken on t (a, b);
         update pg_index set indisvalid = false where indexrelid = 'broken'::regclass",
    );
    assert_eq!(key, (json!([]), 2));
}

#[test]
fn a_key_that_one_node_lacks_does_not_hide_its_duplicates() {
    let [n1, n2] = nodes_with(&stock(10));
    n2.sql("alter table t drop constraint t_pkey; insert into t values (3, 3), (3, 3)");
    assert_eq!(cli![n1, n2].run(DIFF).differing(), 2);
}

#[test]
fn a_table_without_a_key_is_a_multiset() {
    let [n1, n2] = nodes_with("create table t (a int, b text)");
    n1.sql("insert into t values (1, null), (null, null), (1, null), (2, 'x'), (null, null)");
    n2.sql("insert into t values (2, 'x'), (null, null), (null, null), (1, null), (1, null)");
    let cli = cli![n1, n2];
    cli.run(DIFF).exits(0);

    n1.sql("insert into t values (null, null)");
    n2.sql("insert into t values (2, 'x'), (2, 'x')");
    let file = cli.run(DIFF).exits(1).diff_file();
    let listed = |node| {
        let row = |row: &serde_json::Value| json!([row["a"], row["_spock_metadata_"]["copies"]]);
        Vec::from_iter(rows_of(&file, node).iter().map(row))
    };
    assert_eq!(listed("n1"), [json!([null, 3])]);
    assert_eq!(listed("n2"), [json!([2, 3]), json!([2, 3])]);
}

#[test]
fn a_numeric_key_ignores_trailing_zeros() {
    let [n1, n2] = nodes_with("create table t (k numeric primary key, id int)");
    n1.sql("insert into t values (1.0, 1), (20, 2)");
    n2.sql("insert into t values (1.000, 1), (20.0, 2)");
    let cli = cli![n1, n2];
    cli.run(DIFF).exits(0);
    n2.sql("update t set id = 3 where k = 20");
    assert_eq!(cli.run(DIFF).differing(), 1);
}

#[test]
fn keys_that_their_index_calls_equal_but_print_differently_differ() {
    for (kind, ours, theirs) in [
        ("citext", "ann", "ANN"),
        ("interval", "1 mon", "30 days"),
        ("float8", "0", "-0"),
        ("bpchar", "a", "a "),
    ] {
        let [n1, n2] = nodes_with(&format!(
            "create extension citext; create table t (k {kind} primary key)"
        ));
        n1.sql(&format!("insert into t values ('{ours}')"));
        n2.sql(&format!("insert into t values ('{theirs}')"));
        let output = cli![n1, n2].run(DIFF).exits(1).never_says("damaged");
        let file = output.diff_file();
        assert_eq!(
            ["n1", "n2"].map(|node| rows_of(&file, node).len()),
            [1, 1],
            "{output}"
        );
    }
}

#[test]
fn a_column_whose_not_null_was_never_validated_is_no_key() {
    let [n1, n2] = newest_nodes();
    on_all([&n1, &n2], "create table t (id int unique, qty int)");
    n1.sql("insert into t values (1, 1), (null, 2)");
    n2.sql("insert into t values (1, 1), (null, 3)");
    on_all([&n1, &n2], "alter table t add not null id not valid");
    let output = cli![n1, n2].run(DIFF).exits(1).never_says("damaged");
    assert_eq!(output.diff_file()["summary"]["primary_key"], json!([]));
    assert_eq!(output.differing(), 2);
    cli![n1, n2].run(&["mtree", "build", "t"]).exits(2);
}
