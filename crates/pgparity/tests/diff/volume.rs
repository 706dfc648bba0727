//! Many rows, many ranges, many differences, and the limit on them.

use crate::support::*;

#[test]
fn no_row_falls_between_ranges_whatever_the_layout_and_the_connections() {
    let [n1, n2] = nodes_with(SPREAD);
    n2.sql(
        "create index backwards on t (id desc); alter table t set (fillfactor = 15);
         cluster t using backwards",
    );
    let cli = cli![n1, n2];
    for connections in ["1", "2", "7", "18446744073709551615"] {
        cli.run(&diff_with(&["-M", connections]))
            .exits(0)
            .says("20,000 rows");
    }
    n2.sql("update t set qty = 0 where id % 4 = 1; delete from t where id in (4, 20000)");
    let expected = differing_ids(&n1, &n2);
    for connections in ["1", "3"] {
        assert_eq!(
            reported_ids(&cli.run(&diff_with(&["-M", connections]))),
            expected
        );
    }
}

#[test]
fn where_most_buckets_would_differ_rows_are_matched_at_once() {
    let [n1, n2] = nodes_with(SPREAD);
    n2.sql("update t set qty = 0 where id % 2 = 1; delete from t where id % 10 = 0");
    let cli = cli![n1, n2];
    let output = cli.run(&diff_with(&["-v"])).never_says("select bucket");
    assert_eq!(reported_ids(&output), differing_ids(&n1, &n2));
    let rows = serde_json::json!({"n1": n1.count("t"), "n2": n2.count("t")});
    assert_eq!(output.diff_file()["summary"]["rows"], rows);

    let output = cli.run(&diff_with(&["--max-diff-rows", "1500"]));
    assert_eq!(output.says("at least 1,500").differing(), 1500);
}

#[test]
fn stale_statistics_hide_no_rows() {
    let [n1, n2] = nodes_with(&format!(
        "{}; alter table t set (autovacuum_enabled = off); analyze t;
         insert into t select n, n from generate_series(2, 50000) n",
        stock(1)
    ));
    n2.sql("update t set qty = 0 where id = 49999");
    assert_eq!(reported_ids(&cli![n1, n2].run(DIFF)), [49999]);
}

#[test]
fn the_limit_is_stated_when_it_is_hit() {
    let [n1, n2] = nodes_with(&stock(5000));
    n2.sql("update t set qty = 0 where id % 5 = 0");
    let cli = cli![n1, n2];

    let output = cli.run(&diff_with(&["--max-diff-rows", "70"])).exits(1);
    let output = output.says("at least 70").says("max_diff_rows");
    let ids = reported_ids(&output);
    assert!(
        ids.len() == 70 && ids.iter().all(|id| id % 5 == 0),
        "{ids:?}"
    );
    let summary = &output.diff_file()["summary"];
    assert_eq!(summary["diff_row_limit_reached"], true);
    assert_eq!(summary["max_diff_rows"], 70);

    for (limit, reported, reached) in [
        ("999", 999, true),
        ("1000", 1000, false),
        ("0", 1000, false),
    ] {
        let output = cli.run(&diff_with(&["--max-diff-rows", limit]));
        assert_eq!(output.differing(), reported);
        assert_eq!(
            output.diff_file()["summary"]["diff_row_limit_reached"],
            reached,
            "{limit}"
        );
    }

    cli.write("pgparity.yaml", "table_diff:\n  max_diff_rows: 3\n");
    assert_eq!(cli.run(DIFF).differing(), 3);
}

#[test]
fn the_limit_holds_for_copies_of_one_row() {
    let [n1, n2] = nodes_with("create table t (qty int)");
    n1.sql("insert into t select 1 from generate_series(1, 500)");
    let file = cli![n1, n2]
        .run(&diff_with(&["--max-diff-rows", "20"]))
        .exits(1)
        .diff_file();
    assert_eq!(rows_of(&file, "n1").len(), 20);
    assert_eq!(file["summary"]["diff_row_limit_reached"], true);
}

#[test]
fn connections_follow_what_the_servers_allow_a_parallel_query() {
    let [n1, n2] = nodes_with(SPREAD);
    let (proxy, behind) = n1.proxied();
    let cli = cli![behind, n2];
    let allow = |workers| {
        let name = n2.dbname();
        n2.sql(&format!(
            "alter database {name} set max_parallel_workers_per_gather = {workers}"
        ));
    };
    allow(0);
    cli.run(DIFF).exits(0);
    assert_eq!(proxy.connections(), 1);

    // With every range held at its first row, each connection that the scan may use is waiting.
    allow(2);
    let (gate, running) = Gate::hold(&cli, &n1, "id > 0", &[]);
    gate.wait_for(2);
    gate.open();
    running.wait().exits(0);
    assert!(proxy.connections() <= 1 + 3);
}

#[test]
fn a_small_pool_does_not_starve_the_scan() {
    let [n1, n2] = nodes_with(SPREAD);
    let role = format!("lone_{}", n1.dbname());
    on_all(
        [&n1, &n2],
        &format!("create role {role} login connection limit 1; grant select on t to {role}"),
    );
    n2.sql("delete from t where id = 15000");
    let output = cli![n1.as_user(&role), n2.as_user(&role)].run(&diff_with(&["-M", "4"]));
    assert_eq!(reported_ids(&output), [15000]);
}
