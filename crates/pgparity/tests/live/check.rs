//! `pgparity check`, and through it the discovery of links.

use sandbox::Options;
use sandbox::testing::*;

use crate::{EMPTY_T, T, reader};

fn links(output: Output) -> Vec<String> {
    let line = |link: &serde_json::Value| {
        let word = |key: &str| link[key].as_str().unwrap_or("?").to_owned();
        ["from", "to", "mechanism", "state"].map(word).join(" ")
    };
    let found = output.exits(0).json();
    found["links"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[test]
fn a_reader_is_told_each_missing_grant_and_sees_the_links() {
    let [n1, n2] = nodes();
    n1.sql(T);
    n2.sql(EMPTY_T);
    let link = n2.subscribe(&n1, "table t", "");
    let (r1, r2) = (reader(&n1), reader(&n2));
    n1.sql("create table hidden (); alter table t enable row level security");
    n2.sql(&format!("alter subscription {} disable", link.name));

    let cli = cli![r1, r2];
    (cli.run(&["check"]).exits(0))
        .says(&format!("PostgreSQL {}.", n1.major()))
        .says("may not read public.hidden")
        .says("BYPASSRLS")
        .says("REPLICATION;")
        .says("may not write public.t")
        .says("may not keep triggers from firing");
    assert_eq!(
        links(cli.run(&["check", "--json"])),
        ["n1 n2 native disabled"]
    );
    cli![n1, n2].run(&["check"]).exits(0).never_says("help:");
}

#[test]
fn a_chain_whose_slots_share_one_name_is_told_apart() {
    let [n1, n2, n3] = nodes();
    let name = n1.dbname();
    for (source, target) in [(&n1, &n2), (&n2, &n3)] {
        source.sql("create publication p");
        target.sql(&format!(
            "create subscription {name} connection '{}' publication p",
            source.conninfo()
        ));
        source.wait_for(&format!(
            "select active from pg_replication_slots where slot_name = '{name}'"
        ));
    }
    assert_eq!(
        links(cli![n1, n2, n3].run(&["check", "--json"])),
        ["n1 n2 native running", "n2 n3 native running"]
    );
    assert_eq!(
        links(cli![n2, n3].run(&["check", "--json"])),
        ["? n2 native running", "n2 n3 native running"]
    );
}

#[test]
fn a_node_that_is_down_is_named_and_the_rest_are_still_checked() {
    let untracked = Options::default().set("track_commit_timestamp", "off");
    let [n1] = own_nodes([&untracked]);
    let standby = n1.standby("n2");
    let cli = cli![n1, standby];
    standby.wait_for("select count(*) > 0 from pg_stat_wal_receiver");
    assert_eq!(
        links(cli.run(&["check", "--json"])),
        ["n1 n2 physical running"]
    );

    standby.server().stop().unwrap();
    (cli.run(&["check"]).exits(2))
        .says("✘ n2:")
        .says("track_commit_timestamp = on");
}

#[test]
fn a_collation_that_changed_under_an_index_is_named() {
    let [n1, n2] = newest_nodes();
    n2.sql(
        "create collation old (provider = icu, locale = 'en', version = '1.1');
         create table words (word text collate old primary key)",
    );
    (cli![n1, n2].run(&["check"]).exits(0))
        .says("n2: collation old changed from version 1.1")
        .says("REINDEX");
}

#[test]
fn a_server_that_does_not_trust_pgoutput_is_told_which_setting_to_change() {
    let [n1, n2] = newest_nodes();
    on_all([&n1, &n2], T);
    n1.sql(&format!(
        "alter database {} set output_plugin_libraries = wal2json",
        n1.dbname()
    ));
    let cli = cli![n1, n2];
    cli.run(&["check"]).says("output_plugin_libraries");

    // Only a privileged role sees the setting; any other learns of it from the server.
    let role = format!("{}_owner", n1.dbname());
    n1.sql(&format!(
        "create role {role} login replication; alter table t owner to {role};
         grant create on database {} to {role}",
        n1.dbname()
    ));
    let output = cli![n1.as_user(&role), n2].run(&["mtree", "build", "t"]);
    output.exits(2).says("output_plugin_libraries");
    assert_eq!(n1.count("pg_publication"), 0);
}

#[test]
fn an_origin_of_none_is_known_in_any_case() {
    let [n1, n2] = newest_nodes();
    on_all([&n1, &n2], T);
    n2.subscribe(&n1, "table t", "copy_data = false, origin = 'NONE'");
    let output = cli![reader(&n1), n2].run(&["check"]);
    output.says("may not keep a repair from being replicated");
}
