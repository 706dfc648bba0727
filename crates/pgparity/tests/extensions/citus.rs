//! Distributed tables, through their coordinator.

use sandbox::testing::*;

use crate::support::{reader, reported};
use crate::with;

const TABLE: &str = "create table t (id bigint primary key, note text, at timestamptz, span interval, price numeric, doc jsonb)";
const ROWS: &str = "insert into t select g, 'note ' || g, timestamptz '2024-01-01 00:00+00' + g * interval '1 s',
                    g * interval '1 min', g / 4.0, jsonb_build_object('g', g) from generate_series(1, 10000) g";

/// A coordinator with `t` spread over two workers, and the workers.
fn cluster(name: &str) -> (Db, [Db; 2]) {
    // Workers that print values in their own way must not make rows differ.
    let worker = with("citus")
        .set("intervalstyle", "iso_8601")
        .set("timezone", "Asia/Tokyo");
    let [coordinator, a, b] = own_nodes([&with("citus"), &worker, &worker]);
    on_all([&coordinator, &a, &b], "create extension citus");
    coordinator.sql(&format!(
        "select citus_set_coordinator_host('127.0.0.1', {})",
        coordinator.port
    ));
    for worker in [&a, &b] {
        coordinator.sql(&format!(
            "select citus_add_node('127.0.0.1', {})",
            worker.port
        ));
    }
    coordinator.sql(&format!(
        "{TABLE}; select create_distributed_table('t', 'id', shard_count := 4)"
    ));
    coordinator.sql(ROWS);
    (coordinator.named(name), [a, b])
}

#[test]
fn a_distributed_table_is_digested_on_its_workers_and_compared_with_a_plain_one() {
    let ([n1], (n2, [worker, _other])) = (nodes(), cluster("n2"));
    n1.sql(&format!("{TABLE}; {ROWS}"));
    worker.sql("alter system set log_statement = 'all'");
    worker.sql("select pg_reload_conf()");
    let cli = cli![reader(&n1), reader(&n2)];
    cli.run(&["table-diff", "t"]).exits(0).says("10,000 rows");
    let log = worker.server().log();
    assert!(
        log.lines()
            .any(|line| line.contains("hashtextextended") && line.contains("GROUP BY")),
        "{log}"
    );

    n2.sql("update t set span = '1 day' where id = 7; delete from t where id = 9999; insert into t values (0)");
    for more in [
        &[][..],
        &["-F", "id <> 5"],
        &["--key", "note", "-F", "id > 0"],
    ] {
        let output = cli.run(&[&["table-diff", "t"], more].concat()).exits(1);
        let expected = [0, 7, 9999]
            .into_iter()
            .filter(|&id| id > 0 || more.len() < 3);
        assert_eq!(reported(&output, "id"), expected.collect());
    }
}

#[test]
fn two_distributed_tables_are_compared_with_or_without_a_key() {
    let ((n1, _workers1), (n2, _workers2)) = (cluster("n1"), cluster("n2"));
    let cli = cli![n1, n2];
    cli.run(&["table-diff", "t"]).exits(0);
    n2.sql("update t set doc = '{}' where id = 7");
    assert_eq!(
        reported(&cli.run(&["table-diff", "t"]).exits(1), "id"),
        [7].into()
    );
    n2.sql("alter table t drop constraint t_pkey");
    assert_eq!(
        reported(&cli.run(&["table-diff", "t"]).exits(1), "id"),
        [7].into()
    );
}
