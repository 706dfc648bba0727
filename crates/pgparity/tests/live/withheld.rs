//! The rows and columns that a link withholds.

use sandbox::Options;
use sandbox::testing::*;
use serde_json::json;

use crate::{EMPTY_T, T, reader, replicated, reported};

const DIFF: [&str; 2] = ["table-diff", "t"];

#[test]
fn what_a_link_withholds_is_no_difference() {
    let [n1, n2] = newest_nodes();
    n1.sql(T);
    n2.sql("create table t (id int primary key, v int, own text)");
    n2.subscribe(&n1, "table t (id, v) where (id <= 50)", "");
    n2.sql("insert into t values (1000, 1, 'a row of its own')");
    let cli = cli![reader(&n1), reader(&n2)];
    cli.run(&DIFF).exits(0).says("id <= 50").says("id, v");

    n2.sql("update t set v = 0 where id = 50");
    let output = cli.run(&DIFF).exits(1);
    assert_eq!(reported(&output, "id"), [50].into());
    assert!(!output.diff_file().to_string().contains("secret 50"));

    cli![n1, n2].run(&["mtree", "build", "t"]).exits(0);
    let by_trees = cli![n1, n2].run(&["mtree", "table-diff", "t"]).exits(1);
    assert_eq!(reported(&by_trees, "id"), [50].into());
}

#[test]
fn a_withheld_row_is_never_shown_as_the_sources() {
    let [n1, n2] = newest_nodes();
    n1.sql(&format!("{T}; alter table t replica identity full"));
    n2.sql(EMPTY_T);
    n2.subscribe(&n1, "table t where (v <= 50)", "");
    n2.sql("insert into t values (60, 1)");
    let file = cli![n1, n2].run(&DIFF).exits(1).diff_file();
    assert_eq!(file["diffs"]["n1/n2"]["rows"]["n1"], json!([]));
    assert_eq!(file["diffs"]["n1/n2"]["rows"]["n2"][0]["id"], 60);
}

#[test]
fn a_filter_may_read_a_column_that_is_not_sent_and_differ_by_partition() {
    let [n1, n2] = newest_nodes();
    let parts = "create table t (id int primary key, v int) partition by range (id);
                 create table low partition of t for values from (0) to (50);
                 create table high partition of t default";
    on_all([&n1, &n2], parts);
    n1.sql("insert into t select g, g % 2 from generate_series(1, 100) g");
    n2.subscribe(&n1, "table low (id) where (v = 1), high (id)", "");
    assert_eq!(n2.count("t"), 25 + 51);
    cli![n1, n2].run(&DIFF).exits(0);
    n2.sql("delete from t where id in (3, 60)");
    assert_eq!(
        reported(&cli![n1, n2].run(&DIFF).exits(1), "id"),
        [3, 60].into()
    );
}

#[test]
fn links_with_different_filters_are_compared_pair_by_pair() {
    let [n1, n2, n3] = newest_nodes();
    replicated(&n1, &n2, "table t where (id <= 50)");
    n3.sql(EMPTY_T);
    n3.subscribe(&n1, "table t where (id > 50)", "");
    let cli = cli![n1, n2, n3];
    cli.run(&DIFF).exits(0);
    n3.sql("delete from t where id = 70");
    let output = cli.run(&DIFF).exits(1).says("between n1/n3");
    assert_eq!(reported(&output, "id"), [70].into());
}

fn pglogical_pair() -> [Db; 2] {
    let pglogical = Options::default().pglogical();
    let [n1, n2] = own_nodes([&pglogical, &pglogical]);
    n1.pglogical_node();
    n2.pglogical_node();
    on_all([&n1, &n2], EMPTY_T);
    [n1, n2]
}

#[test]
fn pglogical_filters_are_respected_once_the_role_may_read_them() {
    let [n1, n2] = pglogical_pair();
    n1.sql(
        "select pglogical.replication_set_add_table('default', 't', false, '{id,v}', 'id <= 50')",
    );
    let link = n2.pglogical_subscribe(&n1);
    n1.sql("insert into t select g, g, 'secret' from generate_series(1, 100) g");
    link.catch_up();

    let cli = cli![reader(&n1), reader(&n2)];
    cli.run(&DIFF)
        .exits(1)
        .says("n1 -> n2 (pglogical")
        .says("may not read its row filters");
    let findings = cli.run(&["check", "--json"]).json();
    for (node, lack) in [&n1, &n2].into_iter().zip(
        findings["missing"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|l| l["feature"] == "compare"),
    ) {
        node.sql(lack["remedy"].as_str().unwrap());
    }
    cli.run(&DIFF).exits(0).says("id <= 50");
}

#[test]
fn a_partitions_filter_counts_for_nothing_when_its_root_is_published() {
    let [n1, n2] = newest_nodes();
    let parts = "create table t (id int primary key, v int) partition by range (id);
                 create table part partition of t default";
    on_all([&n1, &n2], parts);
    n1.sql("create publication some_rows for table part where (id <= 50)");
    let link = n2.subscribe(&n1, "table t with (publish_via_partition_root)", "");
    n2.sql(&format!(
        "alter subscription {} add publication some_rows with (refresh = false)",
        link.name
    ));
    n1.sql("insert into t select g, g from generate_series(1, 100) g");
    link.catch_up();
    assert_eq!(n2.count("t"), 100);
    n2.sql("update t set v = 0 where id = 70");
    for table in ["t", "part"] {
        let output = cli![n1, n2].run(&["table-diff", table]).exits(1);
        assert_eq!(reported(&output, "id"), [70].into());
    }
}

#[test]
fn a_pglogical_set_without_a_column_list_does_not_widen_anothers() {
    let [n1, n2] = pglogical_pair();
    n1.sql(
        "select pglogical.replication_set_add_table('default', 't', false, '{id,v}');
         select pglogical.replication_set_add_table('default_insert_only', 't')",
    );
    let link = n2.pglogical_subscribe(&n1);
    n1.sql("insert into t values (1, 1, 'secret')");
    link.catch_up();
    assert_eq!(n2.count("t where secret is null"), 1);
    cli![n1, n2].run(&DIFF).exits(0).says("id, v");
}
