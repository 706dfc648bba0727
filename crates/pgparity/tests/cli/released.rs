//! Files that version 0.1.0 wrote still open, whole.
//!
//! `released/0.1.0` has them as they were written, on two nodes that ran its `shop.sql` and of which
//! `west` ran `drift.sql`. They are never written again: a new format gets a new folder.

use std::path::Path;

use sandbox::cli;
use sandbox::testing::{Cli, Db, nodes, on_all};
use serde_json::{Value, json};

use crate::section;
use crate::webhook::Webhook;

const DIFF: &str = "public_orders_diffs-20270102123420.json";
const UNDO: &str = "public_orders_undo_123423.237.json";
const RESUME: &str = "public_orders_east_west_resume.json";
const MANIFEST: &str = "shop_manifest-20270102123420.json";

fn stored(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/released/0.1.0");
    std::fs::read_to_string(folder.join(name)).unwrap()
}

/// The cluster as it was, and a folder with the files, in which only the names of its databases
/// are brought up to date.
fn shop() -> (Db, Db, Cli) {
    let [east, west] = nodes();
    on_all([&east, &west], &stored("shop.sql"));
    west.sql(&stored("drift.sql"));
    let cli = cli![];
    let sections = section("shop.east", &east) + &section("shop.west", &west);
    cli.write("pg_service.conf", sections);
    let then = serde_json::from_str::<Value>(&stored(MANIFEST)).unwrap();
    let diffs = then["objects"].as_array().unwrap().iter();
    let diffs = diffs.filter_map(|object| object["rows"]["diff_file"].as_str());
    for name in diffs.chain([UNDO, MANIFEST]) {
        let mut text = stored(name);
        for (node, db) in [("east", &east), ("west", &west)] {
            let old = then["databases"][node]["system_identifier"].as_str();
            text = text.replace(old.unwrap(), &system(db));
        }
        let text = text.replace("\"shop\"", &format!("\"{}\"", east.dbname()));
        cli.write(name, text);
    }
    (east, west, cli)
}

fn system(node: &Db) -> String {
    node.value("select system_identifier from pg_control_system()")
}

fn rows(node: &Db, table: &str) -> Vec<String> {
    node.column(&format!("select t::text from {table} t order by 1"))
}

#[test]
fn a_diff_file_repairs_every_row_and_an_undo_file_restores_it() {
    let (east, west, cli) = shop();
    let drifted = rows(&west, "orders");
    cli.run(&["table-rerun", "shop", "-f", DIFF])
        .exits(1)
        .says("Found 3 differences");
    cli.run(&["table-repair", "shop", "orders", "-f", DIFF, "-r", "east"])
        .exits(0);
    assert_eq!(rows(&west, "orders"), rows(&east, "orders"));
    cli.run(&["table-repair", "shop", "orders", "--undo", UNDO])
        .exits(0);
    assert_eq!(rows(&west, "orders"), drifted);
}

#[test]
fn a_manifest_repairs_every_table_and_sequence() {
    let (east, west, cli) = shop();
    let tables = |node| [rows(node, "orders"), rows(node, "visits")];
    let truth = tables(&west);
    cli.run(&[
        "database-repair",
        "shop",
        "--manifest",
        MANIFEST,
        "-r",
        "west",
    ])
    .exits(0);
    assert_eq!(tables(&east), truth);
    assert_eq!(east.value("select nextval('tickets')"), "13");
}

#[test]
fn a_scan_resumes_and_finds_the_rows_before_and_after_its_interruption() {
    let (east, west, cli) = shop();
    // PostgreSQL 18 has a hash of its own for `bytea`.
    let file = match east.major().min(west.major()) {
        ..18 => "resume-before-18.json",
        _ => "resume-on-18.json",
    };
    let mut saved: Value = serde_json::from_str(&stored(file)).unwrap();
    let database = |db: &Db| json!({"system_identifier": system(db), "database": db.dbname()});
    let storage = "select hashoidextended(pg_relation_filenode('orders'), 0)";
    saved["question"]["the databases"] = json!([database(&east), database(&west)]);
    saved["question"]["the table's files"] = json!([east.value(storage), west.value(storage)]);
    cli.write(RESUME, saved.to_string());
    let done = saved["digests"]["done"].as_array().unwrap().len();

    let output = cli.run(&["table-diff", "shop", "orders", "--resume"]);
    let file = output
        .exits(1)
        .says(&format!("resuming after {done} of"))
        .diff_file();
    let ids = |node: &str| {
        let rows = file["diffs"]["east/west"]["rows"][node].as_array().unwrap();
        Value::from_iter(rows.iter().map(|row| row["id"].clone()))
    };
    assert_eq!([ids("east"), ids("west")], [json!([2, 39]), json!([2, 41])]);
    assert_eq!(file["summary"]["rows"], json!({"east": 40, "west": 40}));
}

#[test]
fn a_history_keeps_its_tasks_its_last_proof_and_what_the_webhook_was_told() {
    let (_east, west, cli) = shop();
    let history = rusqlite::Connection::open(cli.dir().join("tasks.db")).unwrap();
    history.execute_batch(&stored("tasks.sql")).unwrap();
    let mut newest_first = history
        .prepare("select task from tasks order by number desc")
        .unwrap();
    let tasks = newest_first
        .query_map([], |row| row.get::<_, String>(0))
        .unwrap();
    let tasks =
        Vec::from_iter(tasks.map(|task| serde_json::from_str::<Value>(&task.unwrap()).unwrap()));
    let webhook = Webhook::open(0);
    let settings = json!({
        "server": {"taskstore_path": "tasks.db"},
        "history": {"max_days": 0},
        "webhook": {"url": webhook.url},
        "schedule_jobs": [{"name": "nightly", "cluster_name": "shop", "table_name": "public.orders"}],
        "schedule_config": [{"job_name": "nightly", "enabled": true, "run_frequency": "24h"}],
    });
    cli.write("pgparity.yaml", settings.to_string());

    let listed = cli.run(&["tasks", "--json"]).exits(0).json();
    assert_eq!(listed["tasks"].as_array().unwrap().len(), 5);
    for (at, task) in tasks.iter().enumerate() {
        for (key, value) in task.as_object().unwrap() {
            assert_eq!(&listed["tasks"][at][key], value, "{key}");
        }
    }

    cli.run(&[
        "table-diff",
        "shop",
        "orders",
        "--metrics-file",
        "cron.prom",
    ])
    .exits(1);
    let metrics = std::fs::read_to_string(cli.dir().join("cron.prom")).unwrap();
    let proof = metrics
        .lines()
        .find(|line| line.starts_with("pgparity_check_last_proof"));
    let proved_at: f64 = proof.unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    let started: jiff::Timestamp = tasks[0]["started_at"].as_str().unwrap().parse().unwrap();
    assert_eq!(proved_at as i64, started.as_second());

    west.sql("drop table orders");
    let _service = cli.spawn(&["start"]);
    let (_, post) = webhook.next();
    assert_eq!(
        [&post["previous_verdict"], &post["verdict"]],
        ["different", "unknown"]
    );
}
