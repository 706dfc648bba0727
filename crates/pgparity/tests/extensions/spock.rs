//! Spock's links and origins.

use sandbox::testing::*;

use crate::support::*;
use crate::with;

pub fn two_way(prepare: impl Fn(&Db), publish: &str) -> [Db; 2] {
    let [n1, n2] = own_nodes([&with("spock"); 2]);
    for node in [&n1, &n2] {
        prepare(node);
        node.sql("create extension spock");
        node.sql(&format!(
            "select spock.node_create('spock_{}', '{}')",
            node.name,
            node.conninfo()
        ));
        node.sql(publish);
    }
    for (source, target) in [(&n1, &n2), (&n2, &n1)] {
        target.sql(&format!(
            "select spock.sub_create('from_{}', '{}')",
            source.name,
            source.conninfo()
        ));
        target.wait_for("select status = 'replicating' from spock.sub_show_status()");
    }
    [n1, n2]
}

#[test]
fn under_two_way_load_only_planted_rows_are_reported() {
    let prepare = |node: &Db| {
        initialize(&[node]);
        node.sql("drop table pgbench_history");
    };
    let [n1, n2] = two_way(
        prepare,
        "select spock.repset_add_all_tables('default', '{public}')",
    );
    let cli = cli![n1, n2];
    let _loads = Load::on_both(&cli, [&n1, &n2]);
    assert_identical(&cli, &TABLES[..3]);
    let planted = plant(&n2);
    assert_exactly(&cli, &planted);
    let output = cli![reader(&n1), reader(&n2)].run(&["table-diff", TABLES[0]]);
    assert_eq!(reported(&output.exits(1), "aid"), planted);
}

#[test]
fn filters_origins_and_disabled_links_are_seen() {
    let [n1, n2] = two_way(
        |node| _ = node.sql("create table t (id int primary key, v int, own text)"),
        "select spock.repset_add_table('default', 't', false, '{id,v}', 'id <= 50')",
    );
    n1.sql("insert into t select g, g, 'own' from generate_series(1, 100) g");
    let cli = cli![n1, n2];
    cli.run(&["table-diff", "t"])
        .exits(0)
        .says("n1 -> n2 (spock from_n1): running")
        .says("id <= 50");

    n2.sql("select spock.sub_disable('from_n1', true)");
    n2.wait_for("select status = 'disabled' from spock.sub_show_status()");
    n1.sql("update t set v = 0 where id = 3");
    let output = cli
        .run(&["table-diff", "t", "--against-origin", "n1"])
        .exits(1)
        .says("disabled");
    let rows = &output.diff_file()["diffs"]["n1/n2"]["rows"];
    assert_eq!(rows["n2"][0]["_spock_metadata_"]["node_origin"], "n1");
}

#[test]
fn a_partition_goes_by_its_own_filter_and_not_its_parents() {
    let parts = "create table t (id int primary key, v int) partition by range (id);
                 create table part partition of t default";
    let [n1, n2] = two_way(
        |node| _ = node.sql(parts),
        "select spock.repset_add_table('default', 't', row_filter := 'id <= 50', include_partitions := false);
         select spock.repset_add_table('default', 'part')",
    );
    n1.sql("insert into t select g, g from generate_series(1, 100) g");
    n2.wait_for("select count(*) = 100 from t");
    n2.sql("select spock.repair_mode(true); update t set v = 0 where id = 70");
    let output = cli![n1, n2].run(&["table-diff", "t"]).exits(1);
    assert_eq!(reported(&output, "id"), [70].into());
}
