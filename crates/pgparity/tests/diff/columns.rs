//! Columns are matched by name, and tables by what they hold.

use serde_json::json;

use crate::support::*;

#[test]
fn a_missing_column_is_a_difference_and_the_others_are_still_compared() {
    let [n1, n2] = nodes_with(&stock(10));
    n1.sql("alter table t add column colour text");
    let cli = cli![n1, n2];
    let output = cli
        .run(DIFF)
        .exits(1)
        .says("colour")
        .says("TABLES DO NOT MATCH");
    assert_eq!(output.differing(), 0);
    assert_eq!(
        output.diff_file()["summary"]["column_mismatches"],
        json!([{"column": "colour", "types": {"n1": "text", "n2": null}}])
    );

    n2.sql("update t set qty = 0 where id = 4");
    assert_eq!(reported_ids(&cli.run(DIFF).says("colour")), [4]);
}

#[test]
fn a_column_of_another_type_is_a_difference_and_is_compared_by_its_text() {
    let [n1, n2] = nodes_with(&stock(10));
    n2.sql(
        "alter table t alter qty type text, alter id type bigint;
         update t set qty = '04' where id = 4; insert into t values (5000000000, 'far')",
    );
    let output = cli![n1, n2].run(DIFF).exits(1).says("qty").says("bigint");
    let file = output.diff_file();
    let qty = |node| Vec::from_iter(rows_of(&file, node).iter().map(|row| row["qty"].clone()));
    assert_eq!(qty("n1"), [json!("4")]);
    assert_eq!(qty("n2"), [json!("04"), json!("far")]);
}

#[test]
fn a_columns_collation_does_not_matter() {
    let [n1, n2] =
        nodes_with("create table t (word text primary key); insert into t values ('a'), ('B')");
    n2.sql(r#"alter table t alter word type text collate "en-x-icu""#);
    cli![n1, n2].run(DIFF).exits(0);
}

#[test]
fn an_empty_inheritance_parent_proves_nothing() {
    let [n1, n2] = nodes();
    on_all(
        [&n1, &n2],
        "create table t (id int primary key); create table child () inherits (t)",
    );
    n1.sql("insert into child values (1)");
    let cli = cli![n1, n2];
    cli.run(&["table-diff", "t"])
        .exits(2)
        .says("no rows of its own");
    on_all([&n1, &n2], "insert into t values (0)");
    cli.run(&["table-diff", "t"])
        .exits(0)
        .says("1 table inheriting from public.t were not compared");
}

#[test]
fn inheritance_children_are_tables_of_their_own() {
    let [n1, n2] = nodes_with(&format!(
        "{}; create table child () inherits (t)",
        stock(10)
    ));
    n1.sql("insert into child values (3, 0), (11, 11)");
    let cli = cli![n1, n2];
    cli.run(DIFF).exits(0);
    assert_eq!(cli.run(&["table-diff", "child"]).differing(), 2);

    n2.sql("update only t set qty = 0 where id = 3");
    let file = cli.run(DIFF).exits(1).diff_file();
    assert_eq!(rows_of(&file, "n1").len(), 1);
}

#[test]
fn a_partitioned_table_includes_partitions_of_partitions() {
    let [n1, n2] =
        nodes_with("create table t (id int primary key, qty int) partition by range (id)");
    let cli = cli![n1, n2];
    cli.run(DIFF).exits(0);
    on_all(
        [&n1, &n2],
        "create table low partition of t for values from (0) to (100) partition by hash (id);
         create table low0 partition of low for values with (modulus 2, remainder 0);
         create table low1 partition of low for values with (modulus 2, remainder 1);
         create table rest (qty int, id int not null);
         alter table t attach partition rest default;
         insert into t select n, n from generate_series(1, 200) n",
    );
    n2.sql("update t set qty = 0 where id in (1, 2, 150)");
    assert_eq!(reported_ids(&cli.run(DIFF)), [1, 2, 150]);
    assert_eq!(reported_ids(&cli.run(&["table-diff", "rest"])), [150]);
}

#[test]
fn a_table_without_columns_is_compared_by_its_count() {
    let [n1, n2] = nodes_with("create table t (); insert into t default values");
    let cli = cli![n1, n2];
    cli.run(DIFF).exits(0);
    n2.sql("insert into t default values");
    assert_eq!(cli.run(DIFF).differing(), 1);
}

#[test]
fn columns_may_be_named_like_anything_in_the_products_own_sql() {
    let [n1, n2] = nodes_with(
        r#"create table t (id int primary key, t int, k int, "count" int, "sum" int, "select" int,
                           "a""b" int, "{x}" int, "$1" int, "%s" int, "\" int, _spock_metadata_ int);
           insert into t (id) values (1), (2)"#,
    );
    n2.sql(r#"update t set t = 1, "\" = 2, _spock_metadata_ = 3 where id = 2"#);
    let output = cli![n1, n2].run(DIFF);
    assert_eq!(reported_ids(&output), [2]);
    let file = output.diff_file();
    let row = &rows_of(&file, "n2")[0];
    assert_eq!([&row["t"], &row["\\"], &row["_spock_metadata_"]], [1, 2, 3]);
}

#[test]
fn a_table_may_be_named_unqualified_quoted_or_as_ace_takes_it() {
    let [n1, n2] = nodes_with(
        r#"create schema shop; create table shop."Orders" (id int primary key);
           create table shop.lines (id int primary key)"#,
    );
    n1.sql(r#"insert into shop."Orders" values (1); insert into shop.lines values (2)"#);
    for node in [&n1, &n2] {
        node.sql(&format!(
            "alter database {} set search_path = shop",
            node.dbname()
        ));
    }
    let cli = cli![n1, n2];
    for (name, id) in [
        ("shop.Orders", 1),
        (r#""shop"."Orders""#, 1),
        ("Orders", 1),
        ("lines", 2),
        ("SHOP.LINES", 2),
    ] {
        assert_eq!(
            reported_ids(&cli.run(&["table-diff", name])),
            [id],
            "{name}"
        );
    }
}
