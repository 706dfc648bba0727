//! Requests that must not become tasks.

use serde_json::json;

use crate::fixture::{Site, orders};

#[test]
fn a_wrong_request_is_refused_with_its_cause_and_leaves_no_task() {
    let site = Site::new();
    let service = site.start();
    let api = &service.admin;
    for (body, cause) in [
        (json!({}), "table is required"),
        (json!([]), "not a JSON object"),
        (
            json!({"table": "orders", "cluster": "absent"}),
            "unknown cluster absent",
        ),
        (
            json!({"table": "orders", "cluster": "../shop"}),
            "cannot hold a slash",
        ),
        (
            json!({"table": "orders", "nodes": ["n1", "n9"]}),
            "no node named n9",
        ),
        (
            json!({"table": "orders", "max_diff_rows": -1}),
            "max_diff_rows",
        ),
        (
            json!({"table": "orders", "Table": "other"}),
            "table is given twice",
        ),
        (
            json!({"table": "orders", "node": [site.n1.node_argument()]}),
            "cannot give connection strings",
        ),
    ] {
        api.post("table-diff", body).refuses(400, cause);
    }
    let raw = |body: &str| api.send("POST", "/api/v1/table-diff", &[], body).unwrap();
    raw("{\"table\":").refuses(400, "not a JSON object");
    raw(&format!("{{\"table\": {}", "[".repeat(50_000))).refuses(400, "recursion limit");
    assert_eq!(api.tasks(""), [(); 0].map(|()| json!(0)));

    assert_eq!(
        api.get("/api/v1/table-diff")
            .refuses(405, "not allowed")
            .headers["allow"],
        "POST"
    );
    api.get("/api/v1/tasks/").refuses(400, "id");
    api.get("/api/v1/tasks/absent").refuses(404, "no such task");
    api.post("mtree/listen", json!({}))
        .refuses(404, "no such route");
}

#[test]
fn a_body_past_the_limit_is_413() {
    let site = Site::new();
    let service = site.start();
    let padded = |length: usize| {
        let body = orders().to_string();
        let body = " ".repeat(length - body.len()) + &body;
        service
            .admin
            .send("POST", "/api/v1/table-diff", &[], &body)
            .unwrap()
    };
    padded(65_536).is(202);
    padded(65_537).refuses(413, "64 KiB");
    padded(2_000_000).refuses(413, "64 KiB");
}

#[test]
fn a_full_queue_is_429_and_no_more_jobs_run_at_once_than_allowed() {
    let mut site = Site::new();
    site.set("server.max_concurrent_jobs", json!(2));
    let service = site.set("server.max_queued_jobs", json!(1)).start();
    let (api, lock) = (&service.admin, site.block_orders());
    let ids = [(); 3].map(|()| api.submit("table-diff", orders()));
    let refusal = api.post("table-diff", orders()).refuses(429, "queue");
    assert!(refusal.headers.contains_key("retry-after"));
    site.n1.wait_for("select count(*) = 2 from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'");
    assert_eq!(
        ids.each_ref().map(|id| api.task(id)["status"].clone()),
        ["RUNNING", "RUNNING", "QUEUED"]
    );
    assert_eq!(api.metric("tasks", &[]), Some(3.0));

    drop(lock);
    assert_eq!(
        ids.map(|id| api.ended(&id)["verdict"].clone()),
        ["identical"; 3]
    );
    api.run("table-diff", orders(), "identical");
}

#[test]
fn a_web_page_cannot_start_a_job_with_the_certificate_of_its_browser() {
    let site = Site::new();
    let origin = [("origin", "null")];
    let service = site.start();
    let reply = service
        .admin
        .send("POST", "/api/v1/table-diff", &origin, &orders().to_string());
    reply.unwrap().refuses(403, "web page");
}

#[test]
fn the_ports_are_on_loopback_and_the_one_without_tls_serves_no_task() {
    let site = Site::new();
    let service = site.start();
    assert!(service.address.starts_with("https://127.0.0.1:"));
    assert!(service.monitor.base.starts_with("http://127.0.0.1:"));
    service.monitor.get("/api/v1/health").is(200);
    service.monitor.get("/api/v1/tasks").is(404);
    service.monitor.post("table-diff", orders()).is(404);
}
