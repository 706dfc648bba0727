//! Metrics and the webhook.

use sandbox::testing::on_all;
use serde_json::{Value, json};

use crate::client::metric;
use crate::fixture::{DRIFT, Site, job, orders, text};
use crate::webhook::Webhook;

const MEND: &str =
    "update orders set note = 'note ' || id; insert into orders values (3, 'note 3')";

/// A site's webhook, which fails its first `failures` requests.
struct Inbox(Webhook);

impl Inbox {
    fn open(site: &mut Site, failures: usize) -> Self {
        let webhook = Webhook::open(failures);
        let url = format!("{}/url-secret", webhook.url);
        site.set(
            "webhook",
            json!({"url": url, "authorization": "Bearer token-secret"}),
        );
        Self(webhook)
    }

    fn next(&self) -> Value {
        let (head, body) = self.0.next();
        assert!(head.starts_with("POST /url-secret ") && head.contains("Bearer token-secret"));
        assert!(!body.to_string().contains("secret"), "{body}");
        body
    }

    fn next_change(&self) -> String {
        let body = self.next();
        format!(
            "{} to {}",
            body["previous_verdict"].as_str().unwrap_or("nothing"),
            text(&body["verdict"])
        )
    }
}

#[test]
fn the_webhook_fires_once_for_each_change_of_verdict_even_across_a_restart() {
    let mut site = Site::new();
    let inbox = Inbox::open(&mut site, 0);
    let mut service = site.schedule(&[(job("orders"), "100ms")]).start();
    service.wait_for_runs("orders", 2);
    service.admin.run(
        "table-diff",
        json!({"table": "a_callers_mistake"}),
        "unknown",
    );

    site.n2.sql(DRIFT);
    let news = inbox.next();
    assert_eq!(
        news["text"],
        "pgparity job orders is different: 3 rows in 1 table"
    );
    assert_eq!(news["previous_verdict"], "identical");
    assert_eq!(
        news["tables"],
        json!([{"table": "public.orders", "verdict": "different", "differing_rows": 3}])
    );
    service.process.wait_for("the webhook took");
    service.process.signal("SIGTERM");
    service.process.wait().exits(0).never_says("secret");

    let service = site.start();
    service.wait_for_runs("orders", 2);
    site.n2.sql(MEND);
    assert_eq!(inbox.next_change(), "different to identical");
    site.n2.sql("drop table orders");
    assert_eq!(inbox.next_change(), "identical to unknown");
}

#[test]
fn a_failed_delivery_is_retried_and_then_offered_again_by_the_next_run() {
    let mut site = Site::new();
    site.n2.sql(DRIFT);
    let inbox = Inbox::open(&mut site, 2);
    let mut service = site
        .set("webhook.retries", json!(1))
        .schedule(&[(job("orders"), "500ms")])
        .start();
    let [first, retry, later] = [(); 3].map(|()| inbox.next());
    assert_eq!(first, retry);
    assert_ne!(first["task_id"], later["task_id"]);
    assert_eq!(later["verdict"], "different");
    service.process.wait_for("the webhook took");
    assert!(service.process.text().contains("the receiver answered 503"));
    assert!(!service.process.text().contains("secret"));
}

#[test]
fn api_tasks_reach_the_webhook_when_asked_to_and_a_bad_address_is_refused_unquoted() {
    let mut site = Site::new();
    site.n2.sql(DRIFT);
    let inbox = Inbox::open(&mut site, 0);
    let service = site.set("webhook.api_tasks", json!(true)).start();
    service.admin.run("table-diff", orders(), "different");
    assert_eq!(inbox.next_change(), "nothing to different");
    site.set("webhook.url", json!("url-secret"));
    site.cli
        .run(&["start"])
        .exits(2)
        .says("webhook.url is not")
        .never_says("secret");
}

#[test]
fn metrics_follow_each_table_and_remember_its_last_proof() {
    let mut site = Site::new();
    let service = site.schedule(&[(job("orders"), "100ms")]).start();
    let table = "check=\"orders\",source=\"schedule\",table=\"public.orders\"";
    let read = |name| service.monitor.metric(name, &[table]).unwrap();
    let verdicts = || {
        ["identical", "different", "unknown"].map(|word| {
            service
                .monitor
                .metric("table_verdict", &[table, &format!("verdict=\"{word}\"")])
                .unwrap()
        })
    };
    service.reaches("orders", "identical");
    assert_eq!(
        (verdicts(), read("table_differing_rows")),
        ([1.0, 0.0, 0.0], 0.0)
    );

    site.n2.sql(DRIFT);
    service.reaches("orders", "different");
    assert_eq!(
        (verdicts(), read("table_differing_rows")),
        ([0.0, 1.0, 0.0], 3.0)
    );
    assert!(read("table_duration_seconds") > 0.0);
    let proof = service
        .runs("orders")
        .into_iter()
        .find(|task| task["verdict"] == "identical")
        .unwrap();
    let proved: jiff::Timestamp = text(&proof["started_at"]).parse().unwrap();
    let proved = proved.as_millisecond() as f64 / 1000.0;
    assert_eq!(read("table_last_proof_timestamp_seconds"), proved);

    site.n2.sql("drop table orders");
    service.reaches("orders", "unknown");
    assert_eq!(
        (verdicts(), read("table_last_proof_timestamp_seconds")),
        ([0.0, 0.0, 1.0], proved)
    );
}

#[test]
fn a_one_off_run_writes_the_same_metrics_to_a_file() {
    let site = Site::new();
    on_all(
        [&site.n1, &site.n2],
        "alter table orders rename to \"a\\\"\"\nb\"",
    );
    let run = |file| {
        site.cli
            .run(&["table-diff", "\"a\\\"\"\nb\"", "--metrics-file", file])
    };
    let read = |name| {
        let written = std::fs::read_to_string(site.cli.dir().join("nightly.prom")).unwrap();
        assert!(
            written
                .lines()
                .all(|line| line.starts_with("# ") || line.starts_with("pgparity_")),
            "{written}"
        );
        metric(&written, name, &["check=\"nightly\"", r#"a\\\""#]).unwrap()
    };
    run("nightly.prom").exits(0);
    let proved = read("table_last_proof_timestamp_seconds");
    site.n2.sql("delete from \"a\\\"\"\nb\" where id < 5");
    run("nightly.prom").exits(1);
    assert_eq!(read("table_differing_rows"), 4.0);
    assert!(proved > 0.0 && read("table_last_proof_timestamp_seconds") == proved);
    run("absent/nightly.prom")
        .exits(2)
        .says("cannot write absent/nightly.prom");
}
