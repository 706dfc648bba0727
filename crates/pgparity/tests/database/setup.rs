//! `spock-diff`, and replication sets.

use sandbox::Options;
use sandbox::testing::*;
use serde_json::{Value, json};

use crate::Manifest;

const TABLES: &str =
    "create table a (id int primary key, v int); create table b (id int primary key)";

fn report(output: &Output) -> Value {
    serde_json::from_slice(&std::fs::read(output.file("spock_diffs-", ".json")).unwrap()).unwrap()
}

#[test]
fn pglogical_nodes_must_subscribe_to_each_other_with_equal_sets() {
    let options = Options::default().pglogical();
    let [n1, n2] = own_nodes([&options, &options]);
    on_all([&n1, &n2], TABLES);
    n1.pglogical_node();
    n2.pglogical_node();
    n2.pglogical_subscribe(&n1);
    let cli = cli![n1, n2];
    let one_way = report(
        &cli.run(&["spock-diff"])
            .exits(1)
            .says("n1 does not subscribe to n2"),
    );
    assert_eq!(
        one_way["diffs"]["n1/n2"]["details"]["subscriptions"],
        json!({"missing_on_node1": ["n2"], "missing_on_node2": null, "different": null})
    );

    n1.pglogical_subscribe(&n2);
    let both = report(&cli.run(&["spock-diff"]).exits(0));
    assert_eq!(both["diffs"]["n1/n2"]["mismatch"], false);
    assert_eq!(
        both["spock_config"]["n2"],
        json!({
            "node_name": "n2",
            "subscriptions": [{
                "sub_name": "n1_to_n2", "provider_node": "n1", "sub_enabled": true,
                "replication_sets": ["ddl_sql", "default", "default_insert_only"],
            }],
            "rep_set_info": [{"SetName": "default", "RelName": ["public.a", "public.b"]}],
            "hints": [],
        })
    );
    // The extension's own tables differ from node to node.
    cli.run(&["database-diff"]).exits(0);

    n2.sql("select pglogical.replication_set_remove_table('default', 'b')");
    n2.sql("insert into b values (1); select pglogical.alter_subscription_disable('n1_to_n2')");
    let details = &report(&cli.run(&["spock-diff"]).exits(1))["diffs"]["n1/n2"]["details"];
    assert_eq!(
        details["subscriptions"]["different"][0]["node2"]["sub_enabled"],
        false
    );
    assert_eq!(
        details["replication_sets"]["table_placement_differences"],
        json!([{"table_name": "public.b", "node1_repset": "default", "node2_repset": "Not in any repset"}])
    );
    // A table counts if any node has it in the set.
    Manifest::of(&cli.run(&["repset-diff", "default"]).exits(1))
        .assert_others([("public.b", "different")]);
    cli.run(&["repset-diff", "default", "-T", "public.b"])
        .exits(0);
}

#[test]
fn native_publications_are_compared_by_what_they_carry() {
    let [n1, n2] = newest_nodes();
    on_all([&n1, &n2], TABLES);
    let out = n2.subscribe(&n1, "table a, b", "copy_data = false, origin = none");
    let back = n1.subscribe(&n2, "table a, b", "copy_data = false, origin = none");
    let cli = cli![n1, n2];
    cli.run(&["spock-diff"]).exits(0).says("MATCH  native");

    n2.sql(&format!(
        "alter publication {} set table a (id) where (id > 5), b",
        back.name
    ));
    let output = cli.run(&["spock-diff"]).exits(1);
    output
        .says("(columns id; where (id > 5)) on n2")
        .never_says("public.b is");

    n2.sql(&format!("alter publication {} set table a, b", back.name));
    on_all([&n1, &n2], "create table c (id int primary key)");
    n1.sql(&format!("alter publication {} add table c", out.name));
    n2.sql(&format!("alter publication {} add table c", back.name));
    n2.sql(&format!(
        "alter subscription {} refresh publication with (copy_data = false)",
        out.name
    ));
    cli.run(&["spock-diff"])
        .exits(1)
        .says("alone in having public.c");
}
