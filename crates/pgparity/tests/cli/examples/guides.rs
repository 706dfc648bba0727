//! The README and the guides, from top to bottom.

use sandbox::testing::{Db, newest_nodes, nodes, on_all, own_nodes};
use sandbox::{Binaries, Options};

use super::Page;
use super::shop::*;
use crate::webhook::Webhook;

const TWO_WAY: &str = ", origin = none";

pub fn readme(page: &mut Page) {
    page.excuse("make demo", "it builds; tests/diff/demo.rs runs the demo");
    page.excuse("make test", "it runs this test");
    let [east, west] = drifted_shop(page);
    page.replace("shop_sub", &link(&east, &west, "").name);
    page.run("table-diff", 1);
}

pub fn install(page: &mut Page) {
    for command in ["cargo install", "sudo apt install", "sudo tar"] {
        page.excuse(command, "it installs on this machine");
    }
    page.run("generate man", 0);
    page.run("mkdir", 0);
    page.run("generate completions", 0);
    page.replace("sudo pgparity", "pgparity")
        .replace("/etc/", "etc/");
    page.run("config init", 0);
    page.run("cluster init", 0);
    for command in ["sudoedit", "sudo chown", "sudo chmod", "sudo systemctl"] {
        page.excuse(command, "it needs root");
    }
    for command in ["docker build", "kubectl create", "kubectl apply"] {
        page.excuse(command, "it needs a container engine or a cluster");
    }
}

pub fn verify_an_upgrade(page: &mut Page) {
    let ([old], [newest]) = (nodes(), newest_nodes());
    let new = Db::create(newest.server().clone(), "new", old.dbname(), "");
    on_all([&old, &new], ORDERS);
    on_all(
        [&old, &new],
        "create materialized view total as select sum(qty) from orders",
    );
    new.sql(DRIFT);
    let link = link(&old, &new, "");
    old.sql("select setval('orders_id_seq', 20000); insert into orders (qty) values (1)");
    page.replace("dbname=shop", &format!("dbname={}", old.dbname()))
        .replace("host=pg15.internal", &format!("port={}", old.port))
        .replace("host=pg18.internal", &format!("port={}", new.port));
    page.save("[upgrade]", "pg_service.conf");

    page.run("--skip sequences", 1)
        .says("2 of 20,001 rows differ")
        .file("", ".html");
    page.run("--dry-run", 0);
    page.run_for_real().exits(0);
    agree(&old, &new);

    link.catch_up();
    on_all([&old, &new], "refresh materialized view total");
    page.run("database-diff upgrade", 1).says("SELECT setval(");
    page.run("database-repair", 0);
    page.sh("echo 'echo switched' > switch-over.sh; chmod +x switch-over.sh");
    page.run("./switch-over.sh", 0).says("switched");
    assert_eq!(new.value("select nextval('orders_id_seq')"), "20002");
}

pub fn check_nightly_and_page(page: &mut Page) {
    let [east, west] = shop(page);
    link(&east, &west, "");
    east.sql("select setval('orders_id_seq', 20000); insert into orders (qty) values (1)");
    page.run("pgparity check", 0);
    page.run("database-diff", 0);

    let webhook = Webhook::open(0);
    page.replace("https://alerts.example.com", &webhook.url)
        .replace("9188", "0");
    page.save("schedule_jobs", "pgparity.yaml");
    west.sql(DRIFT);
    let mut service = page.start("pgparity start");
    let (_, alert) = webhook.next();
    assert_eq!(
        (&alert["verdict"], &alert["differing_rows"]),
        (&"different".into(), &2.into())
    );
    service.wait_for("nightly: different");
    service.wait_for("the webhook took");

    let id = alert["task_id"].as_str().unwrap();
    page.replace("0b1f6c1e-…", id);
    page.run("tasks --job", 0).says(id);
    let task = page.run(id, 0).says(".html").stdout;
    let manifest = task
        .split_whitespace()
        .rfind(|word| word.contains("_manifest-") && word.ends_with(".json"));
    page.sh(&format!(
        "pgparity database-repair --manifest {} -r east",
        manifest.unwrap()
    ))
    .exits(0);
    agree(&east, &west);
    drop(service);
    let _restarted = page.spawn("pgparity start");
    assert_eq!(webhook.next().1["verdict"], "identical");

    page.replace("/usr/bin/", "")
        .replace("/var/lib/", "")
        .sh("mkdir node_exporter");
    let line = page.text("30 2 * * *");
    page.sh(line.splitn(6, ' ').last().unwrap())
        .exits(0)
        .file("nightly", ".prom");
}

pub fn fix_a_multi_master_conflict(page: &mut Page) {
    let [east, west] = cluster(page, newest_nodes(), ["east", "west"]);
    east.sql(
        "update orders set status = 'cancelled' where id = 1;
         update orders set qty = 20, updated_at = '2025-03-09 11:00Z' where id in (2, 3);
         insert into orders (id) values (20001)",
    );
    west.sql("update orders set qty = 30, updated_at = '2025-03-09 12:00Z' where id in (1, 2, 3)");
    link(&east, &west, TWO_WAY);
    link(&west, &east, TWO_WAY);

    page.run("pgparity check", 0).says("running");
    page.run("table-diff", 1).says("4 of 20,001 rows differ");
    page.save("cancelled anywhere", "plan.yaml");
    page.run("--dry-run", 0);
    // One of the rows changes in the meantime, on one node.
    west.sql(
        "select pg_replication_origin_create(current_database());
         select pg_replication_origin_session_setup(current_database());
         update orders set qty = 40 where id = 3",
    );
    page.run("table-repair", 1).says("has changed on west");
    page.run("table-rerun", 1);
    page.run("rerun-diffs", 0);
    agree(&east, &west);
    let kept = "select concat_ws(' ', id, qty, status) from orders where id not between 4 and 20000 order by id";
    assert_eq!(
        east.column(kept),
        ["1 30 cancelled", "2 30 open", "3 40 open", "20001 open"]
    );
}

pub fn watch_a_huge_table(page: &mut Page) {
    let [east, west] = shop(page);
    page.sql("max_slot_wal_keep_size", &[&east, &west]);
    page.run("mtree build", 0);
    west.sql(DRIFT);
    let diff = page
        .run("mtree table-diff", 1)
        .says("2 of 20,000 rows differ");
    page.sh(&format!(
        "pgparity table-repair shop orders -f {} -r east",
        diff.diff_path()
    ))
    .exits(0);
    agree(&east, &west);

    let listener = page.spawn("pgparity mtree listen shop");
    let slots = "pg_replication_slots where database = current_database()";
    west.wait_for(&format!("select bool_or(active) from {slots}"));
    page.run("mtree status", 0);
    page.run("mtree verify", 0);
    page.run("mtree teardown", 0);
    listener.wait().exits(2);
    assert_eq!(east.count(slots) + west.count(slots), 0);
}

pub fn recover_after_losing_a_node(page: &mut Page) {
    let [east, west] = newest_nodes();
    let [north] = own_nodes([&Options::default().binaries(Binaries::newest().unwrap())]);
    let [east, west, north] = cluster(page, [east, west, north], ["east", "west", "north"]);
    on_all(
        [&east, &west, &north],
        "create table lines (id int references orders primary key)",
    );
    let [_, _, to_east, _] = [
        (&east, &west),
        (&west, &east),
        (&north, &east),
        (&north, &west),
    ]
    .map(|(from, to)| {
        let link = link(from, to, TWO_WAY);
        to.sql(&format!(
            "alter subscription {} rename to {}_from_{}",
            link.name, to.name, from.name
        ));
        link
    });
    // Step 1 on west, which so misses the last changes.
    west.sql("alter subscription west_from_north disable");
    west.wait_for("select pid is null from pg_stat_subscription where subname = 'west_from_north' and subid in
        (select s.oid from pg_subscription s join pg_database d on d.oid = subdbid where datname = current_database())");
    north.sql("update orders set qty = 50 where id = 1; insert into orders (id) values (20001); insert into lines values (20001)");
    to_east.catch_up();
    east.sql("select setval('orders_id_seq', 30000)");
    north.server().crash().unwrap();

    page.sql("DISABLE", &[&east]);
    page.run("--against-origin north", 1)
        .says("2 of 2 rows differ");
    page.run("--dry-run", 0);
    page.run_for_real().exits(0);
    agree(&east, &west);
    let committed = "select pg_xact_commit_timestamp(xmin) from orders where id = 20001";
    assert_eq!(west.value(committed), east.value(committed));

    page.run("database-diff", 1);
    page.run("database-repair", 0);
    assert_eq!(west.count("lines"), 1);
    page.run("database-diff", 0);
    east.sql("select pg_create_logical_replication_slot('north_from_east', 'pgoutput')");
    page.sql("DROP SUBSCRIPTION", &[&east]);
}
