//! A caller sees and changes only what the role in its certificate may.

use sandbox::testing::on_all;
use serde_json::json;

use crate::fixture::{DRIFT, Site, job, orders, text};

#[test]
fn a_job_runs_with_the_privileges_of_the_caller() {
    let site = Site::new();
    let (reader, stranger) = (
        site.role("reader", "grant select on orders to {role}"),
        site.role("stranger", ""),
    );
    let service = site.start();
    service
        .caller(&site, &reader)
        .run("table-diff", orders(), "identical");
    let denied = service
        .caller(&site, &stranger)
        .run("table-diff", orders(), "unknown");
    assert!(text(&denied["task_context"]["error"]).contains("permission denied"));
    let absent = service
        .caller(&site, "no \"such\" role")
        .run("table-diff", orders(), "unknown");
    assert!(text(&absent["task_context"]["error"]).contains("does not exist"));
}

#[test]
fn a_caller_cannot_reach_a_database_that_its_role_may_not_connect_to() {
    let site = Site::new();
    let revoke = format!(
        "revoke connect on database {} from public",
        site.n1.dbname()
    );
    let reader = site.role(
        "reader",
        &format!("grant select on orders to {{role}}; {revoke}"),
    );
    site.start()
        .caller(&site, &reader)
        .run("table-diff", orders(), "unknown");
}

#[test]
fn a_caller_reads_only_its_own_tasks_and_an_operator_the_scheduled_ones_too() {
    let mut site = Site::new();
    site.n2.sql(DRIFT);
    let [ann, bob] = ["ann", "bob"].map(|name| site.role(name, "grant select on orders to {role}"));
    let service = site.schedule(&[(job("orders"), "1h")]).start();
    let [ann, bob] = [ann, bob].map(|name| service.caller(&site, &name));
    let own = ann.run("table-diff", orders(), "different");
    let scheduled = service.reaches("orders", "different");

    for (task, outsider) in [(&own, &bob), (&own, &service.admin), (&scheduled, &ann)] {
        let id = text(&task["task_id"]);
        let link = task["downloads"]
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap();
        outsider.get(&format!("/api/v1/tasks/{id}")).is(404);
        outsider.get(text(link)).is(404);
        outsider
            .post(&format!("tasks/{id}/cancel"), json!({}))
            .is(404);
        assert!(!outsider.get("/").is(200).text.contains(id));
    }
    assert_eq!(ann.tasks(""), [own]);
    assert_eq!(service.admin.tasks(""), [scheduled]);
    assert!(bob.tasks("").is_empty());
    assert_eq!(ann.metric("table_differing_rows", &[]), Some(3.0));
    assert_eq!(bob.metric("table_differing_rows", &[]), None);
}

#[test]
fn a_filter_is_refused_unless_the_service_can_log_in_as_the_caller() {
    let site = Site::new();
    site.n2.sql(DRIFT);
    let role = site.role("reader", "grant select on orders to {role}");
    let service = site.start();
    let caller = service.caller(&site, &role);
    let filtered = |filter: &str| json!({"table": "orders", "table_filter": filter});
    caller
        .post("table-diff", filtered("id > 1"))
        .refuses(403, "can undo SET ROLE");

    on_all([&site.n1, &site.n2], &format!("alter role {role} login"));
    let as_caller = format!("id > 1 and session_user = '{role}'");
    assert_eq!(
        caller.run("table-diff", filtered(&as_caller), "different")["differing_rows"],
        2
    );
    let escape = format!("set_config('role', '{}', true) <> ''", site.n1.user);
    let failed = caller.run("table-diff", filtered(&escape), "unknown");
    assert!(
        text(&failed["task_context"]["error"]).contains("permission denied"),
        "{failed:#}"
    );
}

#[test]
fn a_filter_runs_read_only_and_as_one_statement() {
    let site = Site::new();
    on_all([&site.n1, &site.n2], "create sequence counter");
    let service = site.start();
    for filter in [
        "nextval('counter') > 0",
        "true); commit; delete from orders; select (1",
    ] {
        let reply = service.admin.post(
            "table-diff",
            json!({"table": "orders", "table_filter": filter}),
        );
        if reply.status != 400 {
            assert_eq!(
                service.admin.ended(text(&reply.json()["task_id"]))["verdict"],
                "unknown"
            );
        }
    }
    assert_eq!(site.n1.count("orders"), 100);
    assert!(!site.n1.holds("select is_called from counter"));
}

#[test]
fn a_caller_that_may_create_objects_must_be_logged_in_as_itself() {
    let site = Site::new();
    let role = site.role(
        "maker",
        "grant select on orders to {role}; grant create on schema public to {role}",
    );
    let service = site.start();
    let task = service
        .caller(&site, &role)
        .run("table-diff", orders(), "unknown");
    assert!(
        task["task_context"]["error"]
            .to_string()
            .contains("may create")
    );
}

#[test]
fn a_caller_that_owns_objects_must_be_logged_in_as_itself() {
    let site = Site::new();
    let script = format!(
        "create view own as select set_config('role', '{}', true); alter view own owner to {{role}}",
        site.n1.user
    );
    let role = site.role("owner", &script);
    let service = site.start();
    let caller = service.caller(&site, &role);
    let error = || {
        caller.run("table-diff", json!({"table": "own"}), "unknown")["task_context"]["error"]
            .to_string()
    };
    assert!(error().contains("can undo SET ROLE"));

    on_all(
        [&site.n1, &site.n2],
        &format!("alter role {role} login; grant select on orders to {role}"),
    );
    assert!(error().contains("permission denied to set role"));
    caller.run("table-diff", orders(), "identical");
}

#[test]
fn the_service_can_be_told_to_log_in_as_every_caller() {
    let mut site = Site::new();
    let role = site.role("reader", "grant select on orders to {role}");
    let service = site.set("server.log_in_as_caller", json!(true)).start();
    let caller = service.caller(&site, &role);
    let failed = caller.run("table-diff", orders(), "unknown");
    assert!(text(&failed["task_context"]["error"]).contains("not permitted to log in"));
    on_all([&site.n1, &site.n2], &format!("alter role {role} login"));
    caller.run("table-diff", orders(), "identical");
}
