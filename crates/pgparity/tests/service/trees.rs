//! Trees through the API and the scheduler.

use sandbox::Options;
use sandbox::testing::{own_nodes, wait_until};
use serde_json::json;

use crate::fixture::{DRIFT, Site, orders, text};

const SLOTS: &str = "pg_replication_slots where database = current_database()";

/// Other tests hold transactions open, and the making of a slot would wait for them.
fn site() -> Site {
    Site::on(own_nodes([&Options::default(), &Options::default()]))
}

#[test]
fn the_tree_routes_build_compare_and_tear_down() {
    let site = site();
    let service = site.start();
    let api = &service.admin;
    assert_eq!(
        api.run("mtree/init", json!({}), "done")["task_type"],
        "MTREE_INIT"
    );
    let build = json!({
        "table": "public.orders", "block_size": 10000, "max_cpu_ratio": 0.5, "analyse": false,
        "recreate_objects": false, "write_ranges": false, "ranges_file": "",
    });
    api.run("mtree/build", build, "done");
    api.run("mtree/diff", orders(), "identical");
    api.run(
        "mtree/diff",
        json!({"table": "orders", "skip_update": true}),
        "unknown",
    );

    site.n2.sql(DRIFT);
    api.run(
        "mtree/update",
        json!({"table": "orders", "rebalance": false}),
        "done",
    );
    let diff = api.run("mtree/diff", orders(), "different");
    assert_eq!(
        (text(&diff["task_type"]), &diff["differing_rows"]),
        ("MTREE_DIFF", &json!(3))
    );

    // The tree is sound, but another reader has the slot, so the drain cannot reach its target.
    let slot = site.n2.value(&format!("select slot_name from {SLOTS}"));
    let mut reader = site.n2.client("pg_recvlogical");
    reader.args([
        "--start",
        "-n",
        "-F0",
        "-s0",
        "-f",
        "/dev/null",
        "-d",
        site.n2.dbname(),
        "-S",
        &slot,
    ]);
    let mut reader = reader
        .args(["-oproto_version=1", "-opublication_names=pgparity"])
        .spawn()
        .unwrap();
    site.n2.wait_for(&format!("select active from {SLOTS}"));
    let late = api.run(
        "mtree/diff",
        json!({"table": "orders", "cdc_timeout": 0.3}),
        "unknown",
    );
    reader.kill().unwrap();
    reader.wait().unwrap();
    assert!(
        text(&late["task_context"]["help"]).contains("--cdc-timeout"),
        "{late:#}"
    );

    let role = site.role("reader", "grant select on orders to {role}");
    let refused = service
        .caller(&site, &role)
        .run("mtree/teardown", json!({}), "unknown");
    assert!(text(&refused["task_context"]["error"]).contains("can undo SET ROLE"));
    assert_eq!(site.n1.count(SLOTS), 1);
    api.run("mtree/teardown-table", orders(), "done");
    api.run("mtree/teardown", json!({}), "done");
    assert_eq!([&site.n1, &site.n2].map(|node| node.count(SLOTS)), [0, 0]);
}

#[test]
fn a_listener_is_kept_running_and_the_metrics_show_its_slot() {
    let mut site = site();
    site.set("server.slot_poll_seconds", json!(1))
        .set("server.max_concurrent_jobs", json!(1));
    site.set("mtree.cdc.cdc_metadata_flush_seconds", json!(1));
    let service = site.start();
    let gauge = |name| {
        service
            .monitor
            .metric(name, &["cluster=\"shop\",node=\"n2\""])
    };
    service.admin.run("mtree/build", orders(), "done");
    site.n2
        .sql("create table filler as select generate_series(1, 50000)");
    let backlog = site.n2.value(&format!(
        "select pg_current_wal_lsn() - confirmed_flush_lsn from {SLOTS}"
    ));
    let backlog = Some(backlog.parse().unwrap());
    wait_until("the backlog", || {
        gauge("listener_lag_bytes") >= backlog && gauge("slot_retained_wal_bytes") >= backlog
    });
    assert_eq!(gauge("listener_connected"), Some(0.0));

    let listener = json!({"name": "listener", "type": "mtree-listen"});
    let diff = json!({"name": "tree", "type": "mtree-diff", "table_name": "orders"});
    site.schedule(&[(listener, ""), (diff, "300ms")]);
    service.reload("reloaded");
    service.reaches("tree", "identical");
    let listening = || {
        gauge("listener_connected") == Some(1.0)
            && gauge("listener_lag_bytes").is_some_and(|lag| lag < 100_000.0)
    };
    wait_until("the listener", listening);

    site.n2.server().stop().unwrap();
    wait_until("the node to be missed", || {
        gauge("slot_readable") == Some(0.0)
    });
    site.n2.server().resume().unwrap();
    site.n2.sql(DRIFT);
    assert_eq!(service.reaches("tree", "different")["differing_rows"], 3);
    wait_until("the listener to come back", listening);

    let metrics = service.monitor.get("/metrics").text;
    for rule in include_str!("../../../../docs/examples/alerts.yaml")
        .split("pgparity_")
        .skip(1)
    {
        let name = rule
            .split(|c: char| !c.is_ascii_lowercase() && c != '_')
            .next()
            .unwrap();
        assert!(
            metrics.contains(&format!("# TYPE pgparity_{name} gauge")),
            "{name}"
        );
    }
    service.process.signal("SIGTERM");
    service.process.wait().exits(0);
}
