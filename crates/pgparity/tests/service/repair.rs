//! Repairs through the API, and the files that requests name.

use sandbox::testing::oracle;
use serde_json::{Value, json};

use crate::client::Client;
use crate::fixture::{DRIFT, Site, orders, text};

/// The body that repairs what a new diff finds, from `n1`.
fn repair_of_a_diff(api: &Client) -> Value {
    let diff = api.run("table-diff", orders(), "different");
    json!({"table": "public.orders", "diff_file": diff["task_context"]["diff_file"], "source_of_truth": "n1"})
}

fn with(body: &Value, field: &str, value: Value) -> Value {
    let mut body = body.clone();
    body[field] = value;
    body
}

#[test]
fn a_diff_is_repaired_and_the_report_is_served_from_its_file() {
    let site = Site::new();
    site.n1.sql(DRIFT);
    let service = site.start();
    let (api, body) = (&service.admin, repair_of_a_diff(&service.admin));
    let rerun = json!({"diff_file": body["diff_file"]});
    assert_eq!(
        api.run("table-rerun", rerun.clone(), "different")["task_type"],
        "TABLE_DIFF"
    );

    api.ended(&api.submit("table-repair", with(&body, "dryRun", json!(true))));
    api.post("table-repair", with(&body, "emit_sql", json!("out.sql")))
        .refuses(400, "command line only");
    for on in [json!(true), json!("True")] {
        api.post("table-repair", with(&body, "dry_rnu", on))
            .refuses(400, "table-repair has no option dry_rnu");
    }
    api.post("table-repair", with(&body, "source_of_truth", json!("")))
        .is(400);
    assert_eq!(oracle::differing(&site.n1, &site.n2, "orders").len(), 3);

    let task = api.run(
        "table-repair",
        with(&body, "generate_report", json!(true)),
        "done",
    );
    oracle::assert_same(&site.n1, &site.n2, "orders");
    let report = &task["task_context"]["repair_report"];
    assert_eq!(
        report["changes"]["n2"]["upserted_rows"][0]["note"],
        "row-secret"
    );
    assert!(!report.to_string().contains("login-secret"));
    site.cli
        .run(&["tasks", "--json"])
        .says("TABLE_REPAIR")
        .never_says("secret");
    api.run("table-rerun", rerun, "done");
}

#[test]
fn a_whole_database_is_repaired_from_the_manifest_of_an_earlier_task() {
    let site = Site::new();
    site.n2.sql(DRIFT);
    let service = site.start();
    let diff = service.admin.run("database-diff", json!({}), "different");
    let manifest = diff["files"]
        .as_array()
        .unwrap()
        .iter()
        .find(|path| text(path).contains("_manifest-"));
    service.admin.run(
        "database-repair",
        json!({"manifest": manifest, "source_of_truth": "n1"}),
        "done",
    );
    oracle::assert_same(&site.n1, &site.n2, "orders");
}

#[test]
fn a_caller_changes_only_what_its_role_may() {
    let site = Site::new();
    site.n2.sql(DRIFT);
    let role = site.role("reader", "grant select on orders to {role}");
    let service = site.start();
    let reader = service.caller(&site, &role);
    let body = repair_of_a_diff(&reader);
    let denied = reader.run("table-repair", body.clone(), "unknown");
    assert!(
        text(&denied["task_context"]["error"]).contains("n2"),
        "{denied:#}"
    );
    reader
        .post("table-repair", with(&body, "fire_triggers", json!(true)))
        .refuses(403, "can undo SET ROLE");
    assert_eq!(oracle::differing(&site.n1, &site.n2, "orders").len(), 3);
}

#[test]
fn a_caller_is_vetted_on_every_node_that_its_file_can_name() {
    let site = Site::new();
    site.n2.sql(DRIFT);
    let role = site.role("owner", "grant select on orders to {role}");
    let service = site.start();
    let caller = service.caller(&site, &role);
    let body = with(&repair_of_a_diff(&caller), "nodes", json!(["n1"]));
    site.n2.sql(&format!("alter table orders owner to {role}"));
    for route in ["table-rerun", "table-repair"] {
        let refused = caller.run(route, body.clone(), "unknown");
        assert!(text(&refused["task_context"]["error"]).contains("can undo SET ROLE"));
    }
}

#[test]
fn a_path_must_lead_to_a_file_of_the_caller_inside_the_directory() {
    let site = Site::new();
    site.n2.sql(DRIFT);
    let role = site.role("reader", "grant select on orders to {role}");
    let service = site.start();
    let (api, body) = (&service.admin, repair_of_a_diff(&service.admin));
    let outside = site.cli.write(
        "files-elsewhere/diff.json",
        std::fs::read(text(&body["diff_file"])).unwrap(),
    );
    let files = site.cli.dir().join("files");
    std::os::unix::fs::symlink(&outside, files.join("link.json")).unwrap();

    for path in [
        outside.to_str().unwrap(),
        "../files-elsewhere/diff.json",
        "link.json",
        "absent.json",
        "tasks",
        "a\0b",
    ] {
        for (route, field) in [
            ("table-rerun", "diff_file"),
            ("table-repair", "diff_file"),
            ("table-repair", "repair_plan"),
            ("table-repair", "undo"),
            ("schema-diff", "skip_file"),
            ("database-repair", "manifest"),
        ] {
            api.post(route, with(&body, field, json!(path)))
                .refuses(400, &format!("{field} is not a file of yours"));
        }
    }
    let stranger = service.caller(&site, &role);
    stranger
        .post("table-rerun", json!({"diff_file": body["diff_file"]}))
        .refuses(400, "not a file of yours");

    site.cli.write(
        "files/plans/n2.yaml",
        "tables: {public.orders: {default_action: {type: keep_n1}}}",
    );
    let planned = with(
        &with(&body, "source_of_truth", json!(null)),
        "repair_plan",
        json!("plans/n2.yaml"),
    );
    api.run("table-repair", planned, "done");
    oracle::assert_same(&site.n1, &site.n2, "orders");
}
