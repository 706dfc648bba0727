//! Nodes whose pages line up, so that equal blocks of pages cancel.

use crate::support::*;

/// The log of statements shows whether the scan went by blocks.
#[track_caller]
fn by_blocks(cli: &Cli, args: &[&str]) -> Output {
    cli.run(&diff_with(&[&["-v"], args].concat()))
        .says("select digest.*")
}

#[test]
fn a_difference_is_found_in_any_block() {
    let [n1, n2] = nodes_with(SPREAD);
    let cli = cli![n1, n2];
    by_blocks(&cli, &[]).exits(0).says("20,000 rows");

    // The first and last rows, rows at every offset in a block, and rows past the other node's end.
    n2.sql(
        "update t set qty = 0 where id in (1, 20000) or id % 401 = 0;
         insert into t select n, n, repeat('x', 150) from generate_series(30001, 30100) n",
    );
    n1.sql("delete from t where id between 9990 and 10010");
    let expected = differing_ids(&n1, &n2);
    for args in [["-M", "1"], ["-M", "3"], ["--max-rate", "100000000"]] {
        let output = cli.run(&diff_with(&args));
        assert_eq!(reported_ids(&output), expected);
    }
    let summary = &by_blocks(&cli, &["--json"]).json()["diff_summary"];
    assert_eq!(
        summary["rows"],
        serde_json::json!({"n1": n1.count("t"), "n2": n2.count("t")})
    );
}

#[test]
fn rows_that_only_moved_are_equal() {
    let [n1, n2] = nodes_with(SPREAD);
    n2.sql(
        "create temp table moved as select * from t where id % 400 = 0;
         delete from t where id % 400 = 0; insert into t select * from moved",
    );
    by_blocks(&cli![n1, n2], &[]).exits(0).says("20,000 rows");
}

#[test]
fn pages_that_stop_lining_up_hide_nothing() {
    let [n1, n2] = nodes_with(SPREAD);
    n2.sql(
        "create temp table moved as select * from t where id between 1000 and 4500;
         delete from t where id between 1000 and 4500; insert into t select * from moved;
         update t set qty = 0 where id in (2000, 12000, 19000)",
    );
    for connections in ["1", "2"] {
        let output = cli![n1, n2].run(&diff_with(&["-M", connections]));
        assert_eq!(reported_ids(&output), [2000, 12000, 19000]);
    }
}

#[test]
fn copies_of_a_row_are_counted_across_equal_and_unequal_blocks() {
    let [n1, n2] = nodes_with(
        "create table t (qty int, pad text) with (fillfactor = 10);
         insert into t select n % 1000, repeat('x', 150) from generate_series(1, 20000) n",
    );
    n2.sql("delete from t where ctid = (select min(ctid) from t where qty = 7)");
    let file = by_blocks(&cli![n1, n2], &[]).exits(1).diff_file();
    let surplus = rows_of(&file, "n1");
    assert_eq!((surplus.len(), rows_of(&file, "n2").len()), (1, 0));
    assert_eq!(surplus[0]["_spock_metadata_"]["copies"], 20);
}

#[test]
fn a_block_spans_the_partitions() {
    let [n1, n2] = nodes_with(
        "create table t (id int primary key, qty int, pad text) partition by range (id);
         create table small partition of t for values from (0) to (3000) with (fillfactor = 10);
         create table large partition of t default with (fillfactor = 10);
         insert into t select n, n, repeat('x', 150) from generate_series(1, 20000) n",
    );
    n2.sql("update t set qty = 0 where id in (1, 2999, 3000, 20000)");
    let output = by_blocks(&cli![n1, n2], &[]);
    assert_eq!(reported_ids(&output), [1, 2999, 3000, 20000]);
}
