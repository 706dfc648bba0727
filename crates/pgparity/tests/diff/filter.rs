//! `--table-filter`.

use crate::support::*;

fn filtered(cli: &Cli, filter: &str) -> Output {
    cli.run(&diff_with(&["--table-filter", filter]))
}

#[test]
fn only_rows_that_pass_are_compared_and_the_result_says_so() {
    let [n1, n2] = nodes_with(&stock(100));
    n2.sql("update t set qty = 0 where id in (10, 90)");
    let cli = cli![n1, n2];
    filtered(&cli, "id between 20 and 80")
        .exits(0)
        .says("id between 20 and 80");

    let output = filtered(&cli, "id < 50 or t.id = 51 -- a remark");
    assert_eq!(reported_ids(&output), [10]);
    let summary = &output.diff_file()["summary"];
    assert_eq!(summary["table_filter"], "id < 50 or t.id = 51 -- a remark");
}

#[test]
fn a_row_that_passes_on_one_node_is_shown_from_both() {
    let [n1, n2] = nodes_with(&stock(10));
    n2.sql("update t set qty = 500 where id = 3");
    let file = filtered(&cli![n1, n2], "qty < 100").exits(1).diff_file();
    assert_eq!(rows_of(&file, "n1")[0]["qty"], 3);
    assert_eq!(rows_of(&file, "n2")[0]["qty"], 500);
}

#[test]
fn names_resolve_as_in_the_users_own_session() {
    let [n1, n2] = nodes_with(&format!(
        "{}; create schema app; create table app.wanted as select 7 as id;
         create function app.is_even(int) returns boolean language sql as 'select $1 % 2 = 0'",
        stock(10)
    ));
    for node in [&n1, &n2] {
        node.sql(&format!(
            "alter database {} set search_path = app, public",
            node.dbname()
        ));
    }
    n2.sql("update t set qty = 0");
    let output = filtered(
        &cli![n1, n2],
        "id in (select id from wanted) or is_even(id) and id < 5",
    );
    assert_eq!(reported_ids(&output), [2, 4, 7]);
}

#[test]
fn a_bad_filter_is_one_message_that_names_the_node() {
    let [n1, n2] = nodes_with(&stock(10));
    let cli = cli![n1, n2];
    for (filter, cause) in [
        ("colour = 1", "\"colour\" does not exist"),
        ("id <", "syntax error"),
        ("id + 1", "boolean"),
        ("id = 'x", "unterminated"),
    ] {
        let output = unknown(filtered(&cli, filter))
            .says("--table-filter")
            .says("n1");
        assert_eq!(output.says(cause).text().matches("error:").count(), 1);
    }
    n2.sql("update t set qty = 0 where id = 5");
    unknown(filtered(&cli, "10 / qty >= 0"))
        .says("n2")
        .says("division by zero");
}

#[test]
fn a_filter_is_one_expression_and_cannot_write() {
    let [n1, n2] = nodes_with(&format!(
        "{}; create function wipe() returns boolean language sql as 'delete from t; select true'",
        stock(10)
    ));
    let cli = cli![n1, n2];
    for filter in [
        "true; delete from t",
        "true); commit; delete from t; select (true",
        "false) or (true",
        "true) /*",
        "wipe()",
    ] {
        unknown(filtered(&cli, filter));
    }
    assert_eq!([n1.count("t"), n2.count("t")], [10, 10]);
}
