//! Jobs through the API, as ACE's clients send them and with what is new.

use sandbox::testing::{on_all, wait_until};
use serde_json::json;

use crate::fixture::{DRIFT, Site, orders, text};

#[test]
fn a_diff_with_the_body_of_an_ace_client_ends_with_its_fields_and_the_verdict() {
    let site = Site::new();
    let service = site.start();
    let body = json!({
        "cluster": "shop", "dbname": "", "nodes": null, "table": "public.orders", "quiet": false,
        "block_size": 0, "concurrency_factor": 0.5, "compare_unit_size": 10000, "table_filter": "",
        "max_connections": 0, "override_block_size": false, "max_diff_rows": 0,
    });
    assert_eq!(
        service
            .admin
            .post("table-diff", body.clone())
            .is(202)
            .json()
            .get("ignored_fields"),
        None
    );
    service.admin.run("table-diff", body.clone(), "identical");

    site.n2.sql(DRIFT);
    let task = service.admin.run("table-diff", body, "different");
    let fields = ["task_type", "cluster", "schema", "table"].map(|field| text(&task[field]));
    assert_eq!(fields, ["TABLE_DIFF", "shop", "public", "orders"]);
    assert!(text(&task["started_at"]).ends_with('Z') && text(&task["finished_at"]).ends_with('Z'));
    assert!(task["time_taken"].as_f64().unwrap() > 0.0);
    assert_eq!(
        (&task["differing_tables"], &task["differing_rows"]),
        (&json!(1), &json!(3))
    );
    let summary = &task["task_context"]["diff_summary"];
    assert_eq!(summary["diff_rows_count"]["n1/n2"], 3);
    assert_eq!(summary["max_diff_rows"], 1_000_000);

    let link = task["downloads"]
        .as_object()
        .unwrap()
        .values()
        .next()
        .unwrap();
    let file = service.admin.get(text(link)).is(200);
    assert_eq!(
        file.text,
        std::fs::read_to_string(text(&task["files"][0])).unwrap()
    );
    assert_eq!(
        file.json()["diffs"]["n1/n2"]["rows"]["n2"][0]["note"],
        "row-secret"
    );
}

#[test]
fn an_unknown_verdict_is_a_failed_task_with_the_message_of_the_command_line() {
    let site = Site::new();
    site.n2.sql("drop table orders");
    let task = site.start().admin.run("table-diff", orders(), "unknown");
    let command = site
        .cli
        .run(&["table-diff", "public.orders", "--json"])
        .exits(2)
        .json();
    assert!(text(&command["error"]).contains("n2"));
    assert_eq!(task["task_context"]["error"], command["error"]);
    assert_eq!(task["task_context"]["help"], command["help"]);
}

#[test]
fn a_task_is_readable_while_queued_and_cancelling_it_stops_its_queries() {
    let mut site = Site::new();
    let service = site.set("server.max_concurrent_jobs", json!(1)).start();
    let (api, _lock) = (&service.admin, site.block_orders());
    let [running, queued] = [(); 2].map(|()| api.submit("table-diff", orders()));
    site.n1.wait_for_blocked();
    assert_eq!(api.task(&running)["status"], "RUNNING");
    assert_eq!(api.task(&queued)["status"], "QUEUED");

    for id in [&queued, &running] {
        let cancel = || api.post(&format!("tasks/{id}/cancel"), json!({}));
        cancel().is(202);
        let task = api.ended(id);
        assert_eq!(task["status"], "FAILED");
        assert!(text(&task["task_context"]["error"]).ends_with("cancelled"));
        assert_eq!(task.get("started_at").is_some(), id == &running);
        cancel().refuses(409, "has ended");
    }
    site.n1.wait_for("select count(*) = 0 from pg_stat_activity where application_name = 'pgparity' and datname = current_database()");
    assert_eq!(
        api.metric("check_verdict", &[]),
        None,
        "cancelling is no news about the data"
    );
}

#[test]
fn a_running_task_shows_its_progress() {
    let site = Site::new();
    let service = site.start();
    let lock = site.n1.begin("select pg_advisory_lock(1)");
    let filter = "pg_advisory_xact_lock_shared(1)::text = ''";
    let id = service.admin.submit(
        "table-diff",
        json!({"table": "orders", "table_filter": filter}),
    );
    wait_until("a step", || {
        service.admin.task(&id)["progress"][0]["unit"] == "rows"
    });
    drop(lock);
    assert_eq!(service.admin.ended(&id)["progress"], json!([]));
}

#[test]
fn tasks_are_listed_newest_first_by_page_and_status() {
    let site = Site::new();
    let service = site.start();
    let api = &service.admin;
    let first = api.run("table-diff", orders(), "identical");
    let failed = api.run("table-diff", json!({"table": "absent"}), "unknown");
    let last = api.run("table-diff", orders(), "identical");
    assert_eq!(api.tasks("limit=2"), [last, failed.clone()]);
    assert_eq!(
        api.tasks(&format!("before={}", text(&failed["task_id"]))),
        [first]
    );
    assert_eq!(api.tasks("status=FAILED"), [failed]);
    api.get("/api/v1/tasks?status=ODD").refuses(400, "ODD");
}

#[test]
fn field_names_and_values_are_read_as_people_write_them() {
    let site = Site::new();
    site.n2.sql(DRIFT);
    let service = site.start();
    let body = json!({"Table": "orders", "maxDiffRows": "2", "nodes": "n1, n2", "colour": "red"});
    let accepted = service.admin.post("table-diff", body).is(202).json();
    assert_eq!(accepted["ignored_fields"], json!(["colour"]));
    let task = service.admin.ended(text(&accepted["task_id"]));
    assert_eq!(
        task["task_context"]["diff_summary"]["diff_row_limit_reached"],
        true
    );
    assert_eq!(task["differing_rows"], 2);
}

#[test]
fn a_diff_of_a_part_does_not_pass_for_proof_of_the_whole() {
    let site = Site::new();
    site.n2.sql("update orders set note = 'other' where id = 1");
    let service = site.start();
    let api = &service.admin;
    let tuned = json!({"table": "orders", "columns": [], "max_rate": 1_000_000});
    api.run("table-diff", tuned, "different");
    api.run("schema-diff", json!({"schema": "public"}), "different");

    let columns = json!({"table": "orders", "columns": ["id"]});
    let part = api.run("table-diff", columns, "identical");
    assert_eq!(part["job"], "table-diff shop orders with columns");
    api.run(
        "schema-diff",
        json!({"schema": "public", "ddl_only": true}),
        "identical",
    );

    for job in ["table-diff shop orders", "schema-diff shop public"] {
        let check = format!("check=\"{job}\"");
        let different = [check.as_str(), "verdict=\"different\""];
        assert_eq!(api.metric("check_verdict", &different), Some(1.0));
        let proved_at = api.metric("check_last_proof_timestamp_seconds", &[&check]);
        assert_eq!(proved_at, Some(0.0));
    }
}

#[test]
fn every_operation_in_the_openapi_document_is_served_and_every_reference_resolves() {
    let site = Site::new();
    let service = site.start();
    let document = service.admin.get("/api/v1/openapi.json").is(200);
    for reference in document.text.split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.json().pointer(pointer).is_some(), "{pointer}");
    }
    let paths = document.json()["paths"].as_object().unwrap().clone();
    assert!(
        paths["/api/v1/table-diff"]
            .to_string()
            .contains("table_filter")
    );
    for (path, operations) in paths {
        let (method, operation) = operations.as_object().unwrap().iter().next().unwrap();
        let path = path.replace(['{', '}'], "");
        let reply = service
            .admin
            .send(&method.to_uppercase(), &path, &[], "[]")
            .unwrap();
        assert!(
            operation["responses"]
                .get(reply.status.to_string())
                .is_some(),
            "{path}: {reply:?}"
        );
        assert!(!reply.text.contains("no such route"), "{path}");
    }
    assert_eq!(service.admin.get("/api/v1/health").json()["status"], "ok");
}

#[test]
fn whole_schemas_and_databases_are_counted_table_by_table() {
    let site = Site::new();
    on_all(
        [&site.n1, &site.n2],
        "create table same (id int primary key); create table gone (id int); create publication everything for table orders, same",
    );
    site.n2.sql(DRIFT);
    site.n2.sql("insert into gone values (1)");
    let service = site.start();
    let api = &service.admin;
    let counts = |task: &serde_json::Value| {
        ["differing_tables", "differing_rows"].map(|count| task[count].clone())
    };

    let whole = api.run("database-diff", json!({"output": "html"}), "different");
    assert_eq!(counts(&whole), [2, 4]);
    let links = whole["downloads"].as_object().unwrap();
    let page = api
        .get(text(
            links
                .iter()
                .find(|(name, _)| name.ends_with(".html"))
                .unwrap()
                .1,
        ))
        .is(200);
    assert!(
        page.headers["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("sandbox allow-scripts")
    );
    let rows = |table| {
        api.metric(
            "table_differing_rows",
            &[&format!("table=\"public.{table}\"")],
        )
    };
    assert_eq!(
        ["orders", "same", "gone"].map(rows),
        [3.0, 0.0, 1.0].map(Some)
    );

    let schema = api.run(
        "schema-diff",
        json!({"schema": "public", "skip_tables": "gone,same"}),
        "different",
    );
    assert_eq!(
        (counts(&schema), text(&schema["task_type"])),
        ([json!(1), json!(3)], "SCHEMA_DIFF")
    );
    assert_eq!(schema["task_context"]["tables_skipped"], 2);
    let set = api.run("repset-diff", json!({"repset": "everything"}), "different");
    assert_eq!(
        (counts(&set), text(&set["repset"])),
        ([json!(1), json!(3)], "everything")
    );
}

#[test]
fn a_cancelled_scan_is_resumed_by_the_next_task_of_the_same_job() {
    let site = Site::new();
    on_all(
        [&site.n1, &site.n2],
        "insert into orders select generate_series(101, 10000); analyze orders",
    );
    site.n2.sql(DRIFT);
    let service = site.start();
    let gate = "case when id = 9000 then pg_advisory_xact_lock_shared(1) is not null else true end";
    let body = json!({"table": "orders", "table_filter": gate, "max_rate": 20000, "resume": true});
    let closed = site.n2.begin("select pg_advisory_xact_lock(1)");
    let id = service.admin.submit("table-diff", body.clone());
    site.n2.wait_for_blocked();
    service
        .admin
        .post(&format!("tasks/{id}/cancel"), json!({}))
        .is(202);
    service.admin.ended(&id);
    drop(closed);
    assert_eq!(
        service.admin.run("table-diff", body, "different")["differing_rows"],
        3
    );
    assert!(service.process.text().contains("resuming after"));
}
