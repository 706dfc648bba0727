//! Exact answers while `pgbench` writes as fast as it can.

use std::time::Duration;

use sandbox::Options;
use sandbox::testing::*;

use crate::support::*;

#[test]
fn through_a_subscription_only_planted_rows_are_reported() {
    let [n1, n2] = own_nodes([&Options::default(); 2]);
    initialize(&[&n1, &n2]);
    n2.subscribe(&n1, "all tables", "copy_data = false");
    let cli = cli![n1, n2];
    let _load = Load::on(&n1, &[]);
    assert_identical(&cli, &TABLES);
    let planted = plant(&n2);
    assert_exactly(&cli, &planted);
    for key in ["aid", "aid,bid"] {
        let in_slices = cli.run(&[
            "table-diff",
            TABLES[0],
            "--key",
            key,
            "--max-rate",
            "400000",
        ]);
        assert_eq!(reported(&in_slices.exits(1), "aid"), planted);
    }

    // Over a slow network, single reads would hardly ever catch the same version twice.
    let [(far1, n1_far), (far2, n2_far)] = [&n1, &n2].map(Db::proxied);
    for proxy in [&far1, &far2] {
        proxy.set_round_trip(Duration::from_millis(50));
    }
    assert_identical(&cli![n1_far, n2_far], &["pgbench_branches"]);

    // A row that is written all the time, and that no write can bring back.
    n2.sql("delete from pgbench_tellers where tid = 4");
    let output = cli.run(&["table-diff", "pgbench_tellers"]).exits(1);
    assert_eq!(reported(&output, "tid"), [4].into());
}

#[test]
fn through_two_way_pglogical_only_planted_rows_are_reported() {
    let [n1, n2] = own_nodes([&Options::default().pglogical(); 2]);
    initialize(&[&n1, &n2]);
    on_all([&n1, &n2], "drop table pgbench_history");
    n1.pglogical_node();
    n2.pglogical_node();
    n1.pglogical_subscribe(&n2);
    n2.pglogical_subscribe(&n1);
    let cli = cli![n1, n2];
    let _loads = Load::on_both(&cli, [&n1, &n2]);
    assert_identical(&cli, &TABLES[..3]);
    assert_exactly(&cli, &plant(&n2));
}

#[test]
fn a_lagging_standby_is_identical() {
    // Without feedback, a standby that never catches up cancels every query after its first 30 s.
    let lagging = Options::default()
        .set("recovery_min_apply_delay", "300ms")
        .set("hot_standby_feedback", "on");
    let [n1] = own_nodes([&lagging]);
    initialize(&[&n1]);
    let auditor = reader(&n1);
    let n2 = n1.standby("n2").as_user(&auditor.user);
    let _load = Load::on(&n1, &[]);
    assert_identical(&cli![auditor, n2], &TABLES);
}
