//! Without a key, a file's rows are found by the hashes that a server gives them.

use sandbox::testing::*;

use crate::corpus::{TYPES, USER_TYPES};
use crate::*;

fn differing_on_rerun(cli: &Cli, file: &str) -> u64 {
    let output = cli.run(&["table-rerun", "-f", file, "--json"]).exits(1);
    output.json()["differing_rows"].as_u64().unwrap()
}

#[test]
fn rows_of_every_type_are_found_again() {
    let [n1, n2] = nodes();
    let columns = (TYPES.iter().zip(0..)).map(|((name, _), at)| format!("c{at} {name}"));
    let columns = Vec::from_iter(columns).join(", ");
    on_all(
        [&n1, &n2],
        &format!("{USER_TYPES}; create table t (n int, {columns})"),
    );
    for n in 0..40 {
        let value = |(_, values): &(_, &[&str])| match values.get(n / 2) {
            Some(value) => format!("$v${value}$v$"),
            None => "null".to_owned(),
        };
        let values = Vec::from_iter(TYPES.iter().map(value)).join(", ");
        [&n1, &n2][n % 2].sql(&format!("insert into t values ({n}, {values})"));
    }
    let (cli, original) = (cli![n1, n2], rows(&n2));
    let file = diff(&cli);
    assert_eq!(differing_on_rerun(&cli, &file), 40);
    let repaired = repair(&cli, &file, &["-r", "n1"]).exits(0);
    oracle::assert_same(&n1, &n2, "t");
    undo(&cli, &repaired).exits(0);
    assert_eq!(rows(&n2), original);
}

#[test]
fn a_row_that_the_source_cannot_encode_is_deleted() {
    let [utf8, n2] = nodes();
    let n1 = utf8.sibling("n1", "encoding 'LATIN1' locale 'C'");
    let [n1, n2] = filled([n1, n2], "create table t (v text)", ["('é')", "('🐘')"]);
    let cli = cli![n1, n2];
    let repaired = repair_from_n1(&cli).exits(0);
    assert_eq!(rows(&n2), "(é)");
    undo(&cli, &repaired).exits(0);
    assert_eq!(rows(&n2), "(🐘)");
}

#[test]
fn a_row_whose_copies_changed_is_skipped_and_shown() {
    let [n1, n2] = pair(
        "create table t (id int, v text)",
        [
            "(1, 'a'), (2, 'b'), (4, 'd')",
            "(3, 'c'), (4, 'd'), (4, 'd'), (4, 'd')",
        ],
    );
    let cli = cli![n1, n2];
    let file = diff(&cli);
    n1.sql("delete from t where id = 1");
    n2.sql("insert into t values (3, 'c')");
    let output = repair(&cli, &file, &["-r", "n1"]).exits(1);
    output.says("row: (1, a)").says("row: (3, c)");
    assert_eq!(rows(&n2), "(2,b) (3,c) (3,c) (4,d)");
}

#[test]
fn a_number_that_lost_its_zeros_in_the_file_is_still_found() {
    let [n1, n2] = pair("create table t (v numeric(6,2))", ["(1.5)", ""]);
    let cli = cli![n1, n2];
    let file = json(&cli, &diff(&cli)).to_string();
    cli.write("edited.json", file.replace("\"1.50\"", "\"1.5\""));
    assert_eq!(differing_on_rerun(&cli, "edited.json"), 1);
}
