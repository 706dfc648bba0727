//! What is kept of tasks, and for how long.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sandbox::testing::{on_all, wait_until};
use serde_json::{Value, json};

use crate::fixture::{DRIFT, Site, job, orders, text};

fn store(site: &Site) -> PathBuf {
    site.cli.home().join(".local/state/pgparity/tasks.db")
}

fn store_files(site: &Site) -> [PathBuf; 2] {
    [store(site), store(site).with_extension("db-wal")]
}

/// Every byte of the history.
fn stored(site: &Site) -> String {
    let bytes = store_files(site).map(|path| std::fs::read(path).unwrap());
    String::from_utf8_lossy(&bytes.concat()).into_owned()
}

fn tasks(site: &Site) -> Vec<Value> {
    let listed = site
        .cli
        .run(&["tasks", "--json", "--limit", "100"])
        .exits(0)
        .json();
    listed["tasks"].as_array().unwrap().clone()
}

#[test]
fn commands_are_recorded_with_verdict_and_counts_and_without_rows_or_passwords() {
    let site = Site::new();
    site.cli.run(&["tasks"]).exits(0).says("No tasks");
    site.n2.sql(DRIFT);
    site.cli
        .run(&["table-diff", "orders"])
        .exits(1)
        .says("row-secret");
    site.start().admin.run("table-diff", orders(), "different");

    let command = &tasks(&site)[1];
    let id = text(&command["task_id"]);
    assert_eq!(
        (text(&command["source"]), &command["differing_rows"]),
        ("command", &json!(3))
    );
    site.cli
        .run(&["tasks"])
        .says(id)
        .says("table-diff shop orders")
        .says("different");
    site.cli
        .run(&["tasks", id])
        .exits(0)
        .says("status: COMPLETED")
        .says("public_orders_diffs-");
    site.cli
        .run(&["tasks", "absent"])
        .exits(2)
        .says("no task absent");

    let stored = stored(&site);
    assert!(stored.contains(id) && !stored.contains("-secret"));
    assert_eq!(
        store_files(&site).map(|path| path.metadata().unwrap().permissions().mode() & 0o777),
        [0o600; 2]
    );
}

#[test]
fn values_that_a_server_quotes_in_an_error_reach_no_output() {
    let mut site = Site::new();
    site.n1.sql(DRIFT);
    let objects = "
        create view as_number as select id, note::int from orders where id = 1;
        create view as_query as select id, (note || ' &')::tsquery from orders where id = 1;
        create function refuse() returns trigger language plpgsql as $$ begin
            raise check_violation using message = new.note, hint = new.note; end $$;
        create trigger refuse before update on orders for each row execute function refuse();
        alter table orders enable always trigger refuse";
    on_all([&site.n1, &site.n2], objects);
    let fails = |args: &[&str]| site.cli.run(args).exits(2).never_says("secret");

    fails(&["table-diff", "as_number"]).says("n1: invalid input syntax for type integer: …");
    fails(&["table-diff", "as_query"]).says("n1: no operand in tsquery: …");
    let whole = fails(&["database-diff", "-F", "note::int > 0", "--json"]).says("invalid input");
    let manifest = std::fs::read_to_string(whole.file("_manifest-", "json")).unwrap();
    assert!(manifest.contains("invalid input") && !manifest.contains("secret"));
    let diff = site.cli.run(&["table-diff", "orders"]).exits(1);
    fails(&["table-repair", "orders", "-f", diff.diff_path(), "-r", "n1"])
        .says("n2: a trigger or function raised the error 23514")
        .says("refuse() line 2")
        .says("the node's log has the whole message");
    fails(&["table-diff", "orders", "-F", "id is is 1"]).says("syntax error at or near \"is\"");

    let service = site.schedule(&[(job("as_number"), "1h")]).start();
    let task = service.reaches("as_number", "unknown");
    assert!(text(&task["task_context"]["error"]).contains("invalid input"));
    let [page, tasks] = ["/", "/api/v1/tasks"].map(|path| service.admin.get(path).is(200).text);
    assert!(page.contains("invalid input"));
    service.process.signal("SIGTERM");
    service
        .process
        .wait()
        .says("invalid input")
        .never_says("secret");
    assert!(!(page + &tasks + &stored(&site)).contains("secret"));
}

#[test]
fn after_a_crash_running_tasks_are_failed_but_not_those_of_a_living_process() {
    let site = Site::new();
    let (service, _lock) = (site.start(), site.block_orders());
    let id = service.admin.submit("table-diff", orders());
    let _command = site.cli.spawn(&["table-diff", "orders"]);
    let statuses = || {
        Vec::from_iter(
            tasks(&site)
                .iter()
                .map(|task| text(&task["status"]).to_owned()),
        )
    };
    wait_until("both to run", || statuses() == ["RUNNING"; 2]);

    service.process.signal("SIGKILL");
    service.process.wait();
    let task = site.start().admin.task(&id);
    assert_eq!(
        task["task_context"]["error"],
        "pgparity stopped before the task ended"
    );
    assert_eq!(statuses(), ["RUNNING", "FAILED"]);
}

#[test]
fn old_tasks_go_with_their_files_but_a_busy_job_spares_a_quiet_one_and_a_command_keeps_its_files() {
    let mut site = Site::new();
    site.n2.sql(DRIFT);
    let service = site
        .set("history.max_tasks", json!(2))
        .schedule(&[(job("orders"), "1h")])
        .start();
    let quiet = service.reaches("orders", "different");
    let called = [(); 3].map(|()| service.admin.run("table-diff", orders(), "different"));
    let commands = [(); 3].map(|()| site.cli.run(&["table-diff", "orders"]).exits(1));

    let file = |task: &Value| PathBuf::from(text(&task["files"][0]));
    wait_until("the oldest to go", || {
        !file(&called[0]).parent().unwrap().exists()
    });
    assert_eq!(
        service.admin.tasks(""),
        [called[2].clone(), called[1].clone(), quiet.clone()]
    );
    assert!(
        [&quiet, &called[1], &called[2]]
            .into_iter()
            .all(|task| file(task).exists())
    );
    assert_eq!(tasks(&site).len(), 5);
    assert!(
        commands
            .iter()
            .all(|output| Path::new(output.diff_path()).exists())
    );
}

#[test]
fn tasks_go_when_they_are_older_than_the_limit() {
    let site = Site::new();
    site.n2.sql(DRIFT);
    let service = site.start();
    let run = || service.admin.run("table-diff", orders(), "different");
    let age = |task: &Value, days: u32| {
        let sql = "update tasks set queued_at = queued_at - ? * 86400 where id = ?";
        let db = rusqlite::Connection::open(store(&site)).unwrap();
        db.execute(sql, (days, text(&task["task_id"]))).unwrap();
    };
    let goes = |task: &Value| {
        wait_until("the old file to go", || {
            !Path::new(text(&task["files"][0])).exists()
        })
    };
    let [old, recent] = [run(), run()];
    age(&old, 31);
    age(&recent, 29);
    let new = run();
    goes(&old);
    assert_eq!(service.admin.tasks(""), [new.clone(), recent.clone()]);

    // Nobody calls again.
    age(&recent, 2);
    age(&new, 31);
    service.process.signal("SIGTERM");
    service.process.wait();
    let service = site.start();
    goes(&new);
    assert!(service.admin.tasks("").is_empty());
    wait_until("its metrics to go", || {
        service.admin.metric("check_differing_rows", &[]).is_none()
    });
}

#[test]
fn a_history_that_cannot_be_used_is_left_alone_and_costs_a_command_only_a_warning() {
    let mut site = Site::new();
    site.cli.run(&["tasks"]).exits(0);
    let db = rusqlite::Connection::open(store(&site)).unwrap();
    db.pragma_update(None, "user_version", 2).unwrap();
    site.cli
        .run(&["table-diff", "orders"])
        .exits(0)
        .says("it has format version 2");
    site.cli
        .run(&["start"])
        .exits(2)
        .says("it has format version 2");

    let other = site
        .cli
        .write("notes.txt", "not a database, and long enough to tell");
    site.set("server.taskstore_path", json!(other));
    site.cli
        .run(&["table-diff", "orders"])
        .exits(0)
        .says("cannot use the task history");
    assert!(
        std::fs::read_to_string(other)
            .unwrap()
            .starts_with("not a database")
    );
    site.set("history.record_commands", json!(false));
    site.cli
        .run(&["table-diff", "orders"])
        .exits(0)
        .never_says("history");
}

#[test]
fn commands_that_start_together_all_reach_a_new_history() {
    let site = Site::new();
    let running = [(); 8].map(|()| site.cli.spawn(&["table-diff", "orders"]));
    for command in running {
        command.wait().exits(0).never_says("history");
    }
    assert_eq!(
        Vec::from_iter(tasks(&site).iter().map(|task| task["verdict"].clone())),
        ["identical"; 8]
    );
}
