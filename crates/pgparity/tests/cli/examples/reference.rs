//! The reference pages.

use sandbox::Options;
use sandbox::testing::{Db, on_all, own_nodes, wait_until};
use serde_json::json;

use super::Page;
use super::certificates::Authority;
use super::shop::*;
use crate::webhook::Webhook;

pub fn performance(page: &mut Page) {
    let [node] = cluster(page, sandbox::testing::nodes(), ["east"]);
    page.sql("hashtextextended", &[&node]);
}

pub fn api(page: &mut Page) {
    let [east, _west] = drifted_shop(page);
    let authority = Authority::new();
    page.shell.write("ca.crt", authority.pem());
    for (file, name) in [("server", "server"), ("ann", &east.user)] {
        let identity = authority.issue(name);
        page.shell
            .write(&format!("{file}.crt"), identity.certificate);
        page.shell.write(&format!("{file}.key"), identity.key);
    }
    page.replace("server:\n", "server:\n  listen_port: 0\n");
    page.save("tls_cert_file", "pgparity.yaml");
    let mut service = page.spawn("pgparity start");
    let phrase = "the API listens at ";
    service.wait_for(phrase);
    let log = service.text();
    let address = log.split(phrase).nth(1).unwrap().lines().next().unwrap();
    page.replace("https://localhost:5000", address);

    let function = page.text("api()");
    let submit = page.text("api table-diff");
    let task = page.sh(&format!("{function}; {submit}")).exits(0).json();
    assert_eq!(task["status"], "QUEUED");
    page.replace("0b1f6c1e-…", task["task_id"].as_str().unwrap());
    let read = page.text("api tasks/");
    wait_until("the task", || {
        page.sh(&format!("{function}; {read}")).json()["differing_rows"] == 2
    });
}

pub fn diff_file(page: &mut Page) {
    let _shop = drifted_shop(page);
    let file = page
        .sh("pgparity table-diff shop orders")
        .exits(1)
        .diff_file();
    page.has_the_shape("format_version", &file);
}

pub fn live_clusters(page: &mut Page) {
    page.excuse("--test extensions", "it needs builds of Citus and Spock");
}

pub fn manifest(page: &mut Page) {
    let [old, new] = cluster(page, sandbox::testing::nodes(), ["old", "new"]);
    new.sql(DRIFT);
    link(&old, &new, "");
    let output = page.sh("pgparity database-diff shop").exits(1);
    page.has_the_shape("format_version", &json(output.file("manifest", ".json")));
}

pub fn monitoring(page: &mut Page) {
    let [_east, west] = shop(page);
    let webhook = Webhook::open(0);
    page.shell.write(
        "pgparity.yaml",
        json!({"webhook": {"url": webhook.url}}).to_string(),
    );
    let mut service = page.spawn("pgparity table-diff shop orders --schedule --every 100ms");
    service.wait_for("identical after");
    west.sql(DRIFT);
    page.has_the_shape("previous_verdict", &webhook.next().1);
}

pub fn nodes(page: &mut Page) {
    // `sslmode=verify-full` needs a server with a certificate.
    let authority = Authority::new();
    let [secure] = own_nodes([&Options::default()]);
    let (server, identity) = (secure.server(), authority.issue("server"));
    server
        .write_file("data/server.crt", identity.certificate)
        .unwrap();
    server.write_file("data/server.key", identity.key).unwrap();
    secure.sql("alter system set ssl = on");
    server.restart().unwrap();
    page.sh(&format!(
        "mkdir ~/.postgresql; echo '{}' > ~/.postgresql/root.crt",
        authority.pem()
    ));

    let [shared, north] = sandbox::testing::nodes();
    let [_north] = cluster(page, [north], ["north"]);
    let create = |on: &Db, name: &str| Db::create(on.server().clone(), "node", name, "");
    let databases = ["app", "app_test"].map(|name| [create(&shared, name), create(&secure, name)]);
    on_all(databases.iter().flatten(), ORDERS);
    on_all(
        [&shared, &secure],
        "create role ann login in role pg_read_all_data",
    );
    page.replace("@db1", &format!("@127.0.0.1:{}", shared.port))
        .replace(
            "west=host=db2",
            &format!("west=host=127.0.0.1 port={} user=ann", secure.port),
        );
    page.run("--node east=", 0).says("east, north, west");

    page.replace("host=db1", &format!("port={}", shared.port))
        .replace("5433", &secure.port.to_string());
    page.save("[shop]", "pg_service.conf");
    page.run("table-diff shop orders", 0);
    databases[1][1].sql(DRIFT);
    page.run("--dbname app_test", 1);

    page.sh("rm pg_service.conf");
    page.replace("5432", &shared.port.to_string());
    page.save("cluster_name", "shop.json");
    page.sh("pgparity check shop").exits(0).says("database app");
}

pub fn privileges(page: &mut Page) {
    let [east, west] = drifted_shop(page);
    on_all(
        [&east, &west],
        "create schema shop; alter table orders set schema shop",
    );
    page.sql("CREATE ROLE auditor", &[&east, &west]);
    page.sh("sed -i.old s/user=postgres/user=auditor/ pg_service.conf");
    assert_eq!(
        page.sh("pgparity table-diff shop shop.orders").diff_file()["summary"]["differing_rows"],
        2
    );
}

pub fn repair_files(page: &mut Page) {
    let [east, _west] = drifted_shop(page);
    east.sql("update orders set note = 'gift' where id = 7310; delete from orders where id = 9001");
    let diff = page.sh("pgparity table-diff shop orders").exits(1);
    let repair = page.sh(&format!(
        "pgparity table-repair shop orders -f {} -r east",
        diff.diff_path()
    ));
    page.has_the_shape("changes", &json(repair.file("undo", ".json")));
}

pub fn repair_plans(page: &mut Page) {
    let [east, west] = drifted_shop(page);
    west.sql("update orders set qty = 9, updated_at = now() where id in (1, 9001)");
    let repair = |page: &mut Page| {
        let diff = page.sh("pgparity table-diff shop orders").exits(1);
        page.sh(&format!(
            "pgparity table-repair shop orders -f {} -p plan.yaml",
            diff.diff_path()
        ))
        .exits(0);
        agree(&east, &west);
    };
    let rows = |ids: &str| {
        east.column(&format!("select concat_ws(' ', id, qty, note, status) from orders where id in ({ids}) order by id"))
    };
    page.save("row_overrides", "plan.yaml");
    repair(page);
    assert_eq!(
        rows("1, 1042, 7310, 9001"),
        ["1 9 open", "1042 6 open", "7310 2 open"]
    );

    page.excuse("condition =", "it is a grammar");

    west.sql("update orders set qty = 9, note = 'gift' where id = 2");
    let action = page
        .text("custom_row")
        .replacen("action:", "default_action:", 1);
    page.shell
        .write("plan.yaml", action + "tables: {public.orders: }");
    repair(page);
    assert_eq!(rows("2"), ["2 2 gift review"]);
}
