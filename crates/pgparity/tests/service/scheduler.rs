//! Jobs that run by themselves.

use sandbox::cli;
use sandbox::testing::{on_all, wait_until};
use serde_json::json;

use crate::fixture::{DRIFT, Site, job, text};

const OUR_SESSIONS: &str =
    "pg_stat_activity where application_name = 'pgparity' and datname = current_database()";

#[test]
fn a_job_written_for_ace_runs_at_once_with_its_arguments() {
    let mut site = Site::new();
    site.n2.sql(DRIFT);
    let args = json!({
        "dbname": site.n1.dbname(), "nodes": "n1,n2", "block_size": "50000", "quiet": "true",
        "table_filter": "id > 1", "max_diff_rows": "100", "override_block_size": false, "colour": 1,
    });
    let defined = json!({"name": "nightly", "cluster_name": "shop", "table_name": "public.orders", "args": args});
    site.set("schedule_jobs", json!([defined, job("idle")]));
    let entry = json!({"job_name": "nightly", "enabled": true, "crontab_schedule": "0 0 29 2 *"});
    let mut service = site
        .set("schedule_config", json!([entry, {"job_name": "idle"}]))
        .start();
    let task = service.reaches("nightly", "different");
    assert_eq!(
        (text(&task["source"]), &task["differing_rows"]),
        ("schedule", &json!(2))
    );
    for phrase in [
        "has no option colour",
        "job idle is not enabled",
        "TABLES DO NOT MATCH",
    ] {
        service.process.wait_for(phrase);
    }
    assert!(!service.process.text().contains("row-secret"));
    assert_eq!(service.admin.tasks("").len(), 1);
}

#[test]
fn a_job_never_overlaps_itself_and_neither_a_stuck_nor_a_failing_one_stops_another() {
    let mut site = Site::new();
    on_all(
        [&site.n1, &site.n2],
        "create table other (id int primary key)",
    );
    let lock = site.block_orders();
    let service = site
        .schedule(&["orders", "absent", "other"].map(|table| (job(table), "100ms")))
        .start();
    site.n1.wait_for_blocked();
    service.reload("reloaded");
    service.wait_for_runs("other", 3);
    service.wait_for_runs("absent", 2);
    service.reaches("absent", "unknown");
    let stuck = service.admin.tasks("job=orders");
    assert_eq!(
        Vec::from_iter(stuck.iter().map(|task| text(&task["status"]))),
        ["RUNNING"]
    );

    drop(lock);
    assert_eq!(
        service.admin.ended(text(&stuck[0]["task_id"]))["verdict"],
        "identical",
        "a reload lets it finish"
    );
    service.wait_for_runs("orders", 1);
}

#[test]
fn a_reload_starts_new_jobs_stops_old_ones_and_leaves_the_rest_to_their_time() {
    let mut site = Site::new();
    let service = site
        .schedule(&[(job("orders"), "1h"), (job("old"), "100ms")])
        .start();
    service.reaches("orders", "identical");
    site.schedule(&[(job("orders"), "1h"), (job("new"), "100ms")]);
    service.reload("reloaded");
    let old = service.admin.tasks("job=old").len();
    service.wait_for_runs("new", 3);
    assert_eq!(service.admin.tasks("job=old").len(), old);
    assert_eq!(service.admin.tasks("job=orders").len(), 1);
    assert_eq!(
        service
            .admin
            .metric("check_differing_rows", &["check=\"old\""]),
        None
    );

    site.cli.write("pgparity.yaml", "schedule_jobs: [");
    service.reload("keeping the old configuration");
    site.schedule(&[(job("new"), "often")]);
    service.reload("keeping the old configuration");
    service.wait_for_runs("new", 2);
}

#[test]
fn sigterm_cancels_running_and_queued_jobs_and_records_them() {
    let mut site = Site::new();
    let _lock = site.block_orders();
    site.set("server.max_concurrent_jobs", json!(1));
    let service = site
        .schedule(&[(job("orders"), "1h"), (job("queued"), "1h")])
        .start();
    site.n1.wait_for_blocked();
    service.process.signal("SIGTERM");
    service.process.wait().exits(0);
    site.n1
        .wait_for(&format!("select count(*) = 0 from {OUR_SESSIONS}"));
    let tasks = site.cli.run(&["tasks", "--json"]).json();
    let errors = tasks["tasks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|task| text(&task["task_context"]["error"]).ends_with("cancelled"));
    assert_eq!(Vec::from_iter(errors), [true; 2]);
}

#[test]
fn a_schedule_that_could_never_work_is_refused_at_the_start() {
    let mut site = Site::new();
    let hourly = json!({"job_name": "a", "enabled": true, "run_frequency": "1h"});
    let table = json!({"name": "a", "table_name": "t"});
    for (jobs, entries, cause) in [
        (
            json!([]),
            json!([hourly]),
            "\"a\" is not the name of any entry",
        ),
        (json!([table, table]), json!([hourly]), "defined twice"),
        (json!([table]), json!([hourly, hourly]), "enabled twice"),
        (
            json!([table]),
            json!([{"job_name": "a", "enabled": true}]),
            "job a: give either",
        ),
        (
            json!([table]),
            json!([{"job_name": "a", "enabled": true, "crontab_schedule": "0 0 30 2 *"}]),
            "cron",
        ),
        (json!([{"name": "a"}]), json!([hourly]), "give a type"),
        (
            json!([{"name": "a", "type": "odd"}]),
            json!([hourly]),
            "no job of type odd",
        ),
        (
            json!([{"name": "a", "type": "table-diff"}]),
            json!([hourly]),
            "table is required",
        ),
        (
            json!([{"name": "a", "table_name": "t", "cluster_name": "x"}]),
            json!([hourly]),
            "unknown cluster x",
        ),
        (
            json!([{"name": "a", "table_name": "t", "args": {"max_diff_rows": "many"}}]),
            json!([hourly]),
            "max_diff_rows",
        ),
    ] {
        site.set("schedule_jobs", jobs)
            .set("schedule_config", entries);
        site.cli.run(&["start"]).exits(2).says(cause);
    }
}

#[test]
fn schedule_and_every_repeat_a_command_with_no_settings_file() {
    let site = Site::new();
    let cli = cli![site.n1, site.n2];
    cli.run(&["table-diff", "orders", "-S"])
        .exits(2)
        .says("--every");
    cli.run(&["table-diff", "orders", "-S", "-e", "0s"])
        .exits(2)
        .says("above zero");
    let mut running = cli.spawn(&["table-diff", "orders", "--schedule", "--every", "100ms"]);
    running.wait_for("TABLES MATCH");
    site.n2.sql(DRIFT);
    wait_until("two diffs", || {
        running.text().matches("TABLES DO NOT MATCH").count() >= 2
    });
    running.signal("SIGINT");
    let output = running.wait().exits(0);
    assert!(output.files.len() >= 2);
    assert!(
        output
            .files
            .iter()
            .all(|file| file.parent() == Some(cli.dir())),
        "{output}"
    );
}
