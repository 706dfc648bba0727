//! The pages of the commands.

use sandbox::Options;
use sandbox::testing::{nodes, on_all, own_nodes, wait_until};

use super::Page;
use super::shop::*;

pub fn check(page: &mut Page) {
    let [east, west] = shop(page);
    let role = format!("{}_auditor", east.dbname());
    on_all(
        [&east, &west],
        &format!("create role {role} login in role pg_read_all_data"),
    );
    page.sh(&format!(
        "sed -i.old s/user=postgres/user={role}/ pg_service.conf"
    ));
    page.replace("auditor", &role)
        .replace("shop_sub", &link(&east, &west, "").name);
    page.run("pgparity check", 0);
    page.run("| jq", 0);
}

pub fn cluster(page: &mut Page) {
    let _shop = shop(page);
    page.sh("mv pg_service.conf edited");
    page.run("cluster init", 0).file("pg_service", ".conf");
    page.replace("$EDITOR", "cp edited")
        .run("pg_service.conf", 0);
    page.run("pgparity check", 0);
}

pub fn config(page: &mut Page) {
    page.run("config init", 0).file("pgparity", ".yaml");
    page.replace("/etc/", "etc/")
        .run("--path", 0)
        .file("pgparity", ".yaml");
    page.run("--stdout", 0).says("default_cluster:");
}

pub fn database_diff(page: &mut Page) {
    let [old, new] = super::shop::cluster(page, nodes(), ["pg15", "pg18"]);
    on_all(
        [&old, &new],
        "create table products (id int primary key, price numeric(8, 2))",
    );
    old.sql("select setval('orders_id_seq', 20000)");
    new.sql("delete from orders where id <= 643; alter table products alter price set default 0");
    page.run("service=pg15", 1);

    let sales = r#"create schema sales; create table sales.items (); create table sales.items_log (); create table sales."Old Orders" ()"#;
    on_all([&old, &new], sales);
    new.sql(r#"insert into sales.items_log default values; insert into sales."Old Orders" default values"#);
    page.run("--skip-tables", 0);
}

pub fn database_repair(page: &mut Page) {
    let [east, west] = shop(page);
    on_all(
        [&east, &west],
        "create table customers (id serial primary key); alter table orders add customer int references customers",
    );
    east.sql(
        "select setval('customers_id_seq', 1199); insert into customers default values;
         insert into orders (id, customer) values (20001, 1200), (20002, 1200)",
    );
    page.sh("pgparity database-diff shop").exits(1);
    page.run("database-repair", 0);
    agree(&east, &west);
}

pub fn demo(page: &mut Page) {
    page.excuse("pgparity demo", "tests/diff/demo.rs runs it");
}

pub fn mtree(page: &mut Page) {
    let nodes = shop(page);
    on_all(
        &nodes,
        "create schema sales; create table sales.order_lines (id int primary key)",
    );
    page.run("build shop orders", 0);
    page.run("sales.order_*", 0);
    page.run("--schema sales", 0);
    page.replace("2,000,000", "20,000");
    page.run("mtree table-diff", 0);
    page.run("mtree status", 0);
}

pub fn repset_diff(page: &mut Page) {
    let nodes = super::shop::cluster(page, nodes(), ["pg15", "pg18"]);
    on_all(&nodes, "create table sessions (id int primary key)");
    nodes[0].sql(r#"insert into sessions values (1); create publication "default" for all tables; create publication upgrade_pub for table sessions"#);
    page.run("--skip-tables", 0);
    page.run("upgrade_pub", 1).says("public.sessions");
}

pub fn schema_diff(page: &mut Page) {
    let [east, west] = shop(page);
    on_all(
        [&east, &west],
        "create table audit_log (); alter table orders add placed date",
    );
    west.sql("insert into audit_log default values; create index orders_placed on orders (placed)");
    page.run("--skip-tables", 0).file("", ".html");
    let definitions = page
        .sh("pgparity schema-diff shop public --ddl-only")
        .exits(1);
    page.has_the_shape("MISMATCH", &definitions.json());
}

pub fn spock_diff(page: &mut Page) {
    let options = Options::default().pglogical();
    let [east, west] = super::shop::cluster(page, own_nodes([&options; 2]), ["east", "west"]);
    east.pglogical_node();
    west.pglogical_node();
    west.pglogical_subscribe(&east);
    west.sql("select pglogical.replication_set_remove_table('default', 'orders')");
    page.run("spock-diff", 1);
}

pub fn start(page: &mut Page) {
    let _shop = shop(page);
    page.sh("pgparity mtree build shop orders").exits(0);
    page.save("schedule_jobs", "pgparity.yaml");
    let mut service = page.spawn("pgparity start");
    for phrase in [
        "nightly: identical",
        "orders: identical",
        "job listener runs always",
    ] {
        service.wait_for(phrase);
    }
    service.signal("SIGTERM");
    service.wait().exits(0).never_says("ERROR");
    page.sh("rm pgparity.yaml");
    page.start("--schedule").wait_for("identical after");
}

pub fn table_diff(page: &mut Page) {
    let [east, west] = drifted_shop(page);
    page.replace("shop_sub", &link(&east, &west, "").name);
    page.run("service=east", 1);

    on_all(
        [&east, &west],
        "alter table orders add created_at timestamptz, add synced_at timestamptz default now(), add order_no int",
    );
    east.sql("insert into orders (id, created_at, order_no) values (20001, now(), 1)");
    page.run("--exclude-columns synced_at", 0).says("1 row");
    west.sql("create schema archive; create table archive.orders_2024 (like orders)");
    page.run("--table-on", 1);
    west.sql(
        "create subscription west_from_north connection '' publication p with (connect = false)",
    );
    page.run("--against-origin north", 0);

    on_all(
        [&east, &west],
        "create table events as select generate_series(1, 100) id; alter table events add primary key (id); analyze events",
    );
    page.replace("200000", "1");
    let saved = page.shell.dir().join("public_events_east_west_resume.json");
    page.run_while("--max-rate", 2, |scan| {
        wait_until("the scan to save its place", || saved.exists());
        scan.signal("SIGINT");
    });
    page.replace("--max-rate 1", "--max-rate 200000");
    page.run("--resume", 0).says("resuming after");
}

pub fn table_repair(page: &mut Page) {
    let [east, west] = drifted_shop(page);
    east.sql("delete from orders where id = 9001");
    west.sql(
        "create table lines (\"order\" int references orders); insert into lines values (9001)",
    );
    let diff = page.sh("pgparity table-diff shop orders").exits(1);
    page.run("--source-of-truth", 1);
    page.run("--undo", 0);

    west.sql("drop table lines");
    page.sh(&format!("cp {} diff.json", diff.diff_path()));
    page.run("--emit-sql", 0);
    page.run("psql", 0);
    agree(&east, &west);
}

pub fn table_rerun(page: &mut Page) {
    let [east, _west] = drifted_shop(page);
    page.sh("pgparity table-diff shop orders").exits(1);
    east.sql("delete from orders where id = 7310");
    page.run("table-rerun", 1);
}

pub fn tasks(page: &mut Page) {
    page.sh("pgparity check nowhere --metrics-file nightly.prom")
        .exits(2);
    let listed = page.sh("pgparity tasks --json").json();
    let id = listed["tasks"][0]["task_id"].as_str().unwrap();
    page.replace("0b1f6c1e-…", id);
    page.run("the last 20", 0).says(id);
    page.run("--job nightly", 0).says(id);
    page.run(id, 0).says("unknown cluster");
    page.run("--json", 0).says(id);
}
