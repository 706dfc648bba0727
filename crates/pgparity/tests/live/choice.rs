//! Choosing what to compare, and what to show.

use sandbox::testing::*;
use serde_json::json;

use crate::{EMPTY_T, T, reported};

fn pair() -> ([Db; 2], Cli) {
    let [n1, n2] = nodes();
    on_all([&n1, &n2], T);
    let cli = cli![n1, n2];
    ([n1, n2], cli)
}

#[test]
fn columns_can_be_chosen_or_left_out() {
    let ([_n1, n2], cli) = pair();
    n2.sql("update t set v = 0 where id = 1; update t set secret = '' where id = 2; alter table t add extra int");
    let only = cli.run(&["table-diff", "t", "--columns", " V,"]).exits(1);
    assert_eq!(reported(&only, "id"), [1].into());
    assert_eq!(only.diff_file()["summary"]["column_mismatches"], json!([]));
    let without = cli.run(&["table-diff", "t", "--exclude-columns", "v,extra"]);
    assert_eq!(reported(&without.exits(1), "id"), [2].into());
    (cli.run(&["table-diff", "t", "--exclude-columns", "v,secret,extra"])
        .exits(0))
    .says("Only these columns were compared: id.");
    for flag in ["--columns", "--exclude-columns", "--key", "--mask-columns"] {
        cli.run(&["table-diff", "t", flag, "nope"])
            .exits(2)
            .says("no column \"nope\"");
    }
}

#[test]
fn rows_can_be_matched_by_another_key_that_is_not_unique() {
    let ([n1, n2], cli) = pair();
    n2.sql("update t set id = -id");
    let by_v = ["table-diff", "t", "--key", "v", "--exclude-columns", "id"];
    cli.run(&by_v).exits(0);
    n1.sql("insert into t values (101, 7, 'secret 7'), (102, null, 'a')");
    n2.sql("insert into t values (102, null, 'b')");
    let output = cli
        .run(&by_v)
        .exits(1)
        .says("2 copies")
        .never_says("REINDEX");
    assert_eq!(output.differing(), 2);
    let excluded = ["table-diff", "t", "--key", "v", "--exclude-columns", "v"];
    cli.run(&excluded).exits(2).says("key column v");
}

#[test]
fn a_table_can_have_another_name_on_a_node() {
    let ([_n1, n2], cli) = pair();
    n2.sql("create schema old; alter table t set schema old; alter table old.t rename to \"T 2\"");
    let renamed = ["table-diff", "t", "--table-on", "n2=old.\"T 2\""];
    cli.run(&renamed).exits(0);
    n2.sql("delete from old.\"T 2\" where id = 9");
    let output = cli.run(&renamed).exits(1);
    assert_eq!(reported(&output, "id"), [9].into());
    let names = &output.diff_file()["summary"]["table_names"];
    assert_eq!(*names, json!({ "n2": { "schema": "old", "table": "T 2" } }));
    cli.run(&["table-diff", "t", "--table-on", "n9=t"])
        .exits(2)
        .says("n9");
}

#[test]
fn masked_values_reach_no_output_and_still_count() {
    let ([_n1, n2], cli) = pair();
    n2.sql("update t set secret = 'hunter2' where id = 77; delete from t where id = 78");
    let masked = [
        "table-diff",
        "t",
        "--mask-columns",
        "secret,id",
        "-v",
        "-o",
        "html",
    ];
    let output = cli.run(&masked).exits(1).says("(masked 2)");
    assert_eq!(output.differing(), 2);
    let files = output
        .files
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap());
    for text in files.chain([output.text()]) {
        assert!(
            !["hunter2", "secret 7", "\"id\": 7"]
                .iter()
                .any(|value| text.contains(value)),
            "{text}"
        );
    }
    assert_eq!(
        output.diff_file()["summary"]["masked_columns"],
        json!(["secret", "id"])
    );
}

#[test]
fn a_sample_takes_the_same_keys_everywhere_and_proves_nothing() {
    let ([n1, n2], cli) = pair();
    n1.sql("insert into t select generate_series(101, 10000)");
    n2.sql("insert into t select generate_series(10000, 101, -1)");
    let sample = ["table-diff", "t", "--sample", "10"];
    cli.run(&sample)
        .exits(0)
        .says("ONLY A SAMPLE")
        .never_says("TABLES MATCH");
    n2.sql("update t set v = -1");
    let differing = cli.run(&sample).differing();
    assert!((800..1200).contains(&differing), "{differing}");
    for percent in ["0", "101", "NaN"] {
        cli.run(&["table-diff", "t", "--sample", percent])
            .exits(2)
            .says("percentage");
    }
}

#[test]
fn until_leaves_out_rows_that_are_newer_on_every_node() {
    let ([n1, n2], cli) = pair();
    n2.sql("update t set v = 0 where id = 1");
    let until = n2.value("select to_json(now()) #>> '{}'");
    n1.sql("insert into t values (101)");
    on_all(
        [&n1, &n2],
        "update t set secret = inet_server_port() where id = 2",
    );
    cli.run(&["mtree", "build", "t"]).exits(0);
    for command in [&["table-diff"][..], &["mtree", "table-diff"]] {
        let output = cli.run(&[command, &["t", "--until", &until]].concat());
        assert_eq!(reported(&output.exits(1), "id"), [1].into());
    }
    cli.run(&["table-diff", "t", "--until", "yesterday"])
        .exits(2)
        .says("RFC 3339");
}

#[test]
fn against_origin_finds_what_a_lost_node_sent_to_only_one_survivor() {
    let [n1, n2, n3] = nodes();
    on_all([&n1, &n2, &n3], EMPTY_T);
    // The same origin has another number on each node.
    n2.sql("select pg_replication_origin_create(current_database())");
    let (to_n1, to_n2) = (
        n1.subscribe(&n3, "table t", ""),
        n2.subscribe(&n3, "table t", ""),
    );
    n3.sql("insert into t values (1)");
    to_n2.catch_up();
    n2.sql(&format!("alter subscription {} disable", to_n2.name));
    n3.wait_for(&format!(
        "select not active from pg_replication_slots where slot_name = '{}'",
        to_n2.slot
    ));
    n3.sql("insert into t values (2)");
    to_n1.catch_up();
    n1.sql("insert into t values (3)");
    for (node, link) in [(&n1, &to_n1), (&n2, &to_n2)] {
        node.sql(&format!("alter subscription {} disable", link.name));
        node.sql(&format!(
            "alter subscription {} rename to {}_from_n3",
            link.name, node.name
        ));
    }

    let cli = cli![n1, n2];
    let output = cli
        .run(&["table-diff", "t", "--against-origin", "n3"])
        .exits(1);
    assert_eq!(reported(&output, "id"), [2].into());
    assert_eq!(
        output.diff_file()["summary"]["against_origin_resolved"],
        "n3"
    );
    let own = cli
        .run(&["table-diff", "t", "--against-origin", "n1"])
        .exits(1);
    assert_eq!(reported(&own, "id"), [3].into());
    cli.run(&["table-diff", "t", "--against-origin", "n9"])
        .exits(2)
        .says("from_n3");
}

#[test]
fn views_materialized_views_and_foreign_tables_can_be_compared() {
    let ([n1, n2], cli) = pair();
    n2.sql("update t set v = 0 where id = 9");
    for node in [&n1, &n2] {
        node.sql(&format!(
            "create view plain as table t; create materialized view kept as table t;
             create extension postgres_fdw;
             create server s foreign data wrapper postgres_fdw
                 options (host '127.0.0.1', port '{}', dbname '{}');
             create user mapping for postgres server s options (user 'postgres');
             create foreign table far (id int, v int, secret text) server s options (table_name 't')",
            node.port,
            node.dbname()
        ));
    }
    for name in ["plain", "kept", "far"] {
        assert_eq!(
            reported(&cli.run(&["table-diff", name]).exits(1), "id"),
            [9].into()
        );
        assert_eq!(cli.run(&["table-diff", name, "--key", "id"]).differing(), 1);
        cli.run(&["table-diff", name, "-F", "id <> 9", "--resume"])
            .exits(0);
    }
}
