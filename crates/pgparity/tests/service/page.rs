//! The status page, in Chromium.

use serde_json::json;

use crate::browser::Browser;
use crate::fixture::{DRIFT, Site, job, text};

#[test]
fn the_page_shows_each_job_with_its_verdict_and_a_bar_for_each_run() {
    let mut site = Site::new();
    site.n2.sql(DRIFT);
    let markup = "<img src=x onerror=alert(1)>";
    let calm = json!({"name": markup, "table_name": "orders", "args": {"table_filter": "id > 3"}});
    site.schedule(&[(calm, "1h"), (job("orders"), "1h"), (job("absent"), "1h")]);
    let service = site.start();
    service.reaches("orders", "different");
    site.n2.sql("insert into orders values (-1), (-2), (-3)");
    site.set(
        "schedule_config",
        json!([
            {"job_name": markup, "enabled": true, "run_frequency": "1h"},
            {"job_name": "orders", "enabled": true, "run_frequency": "2h"},
            {"job_name": "absent", "enabled": true, "run_frequency": "1h"},
        ]),
    );
    service.reload("reloaded");
    sandbox::testing::wait_until("four runs", || {
        service
            .admin
            .tasks("")
            .iter()
            .filter(|task| task["verdict"].is_string())
            .count()
            == 4
    });

    let browser = Browser::start(site.cli.dir());
    browser.open(&service.monitor.base);
    assert_eq!(
        browser.texts("h1"),
        ["pgparity: 1 different, 1 unknown, 1 identical"]
    );
    assert_eq!(browser.texts(".name"), ["orders", "absent", markup]);
    assert_eq!(
        browser.texts(".verdict"),
        ["different", "unknown", "identical"]
    );
    assert_eq!(browser.texts(".verdict + small")[0], "6 rows in 1 table");
    let bars = "[...document.querySelectorAll('tbody tr:first-child rect')].map((bar) => bar.getBoundingClientRect())";
    let bars = browser.eval(bars);
    let of = |bar: usize, side: &str| bars[bar][side].as_f64().unwrap();
    assert_eq!(bars.as_array().unwrap().len(), 2);
    assert!(
        of(0, "x") > of(1, "x") && of(0, "height") > of(1, "height"),
        "{bars}"
    );
    let colours = "new Set([...document.querySelectorAll('rect')].map((bar) => getComputedStyle(bar).fill)).size";
    assert_eq!(browser.eval(colours), 3);
    assert!(browser.texts("a, form, button, img, script").is_empty());
    assert_eq!(browser.log(), json!([]));

    // With a certificate, the same page links to the reports.
    browser.open(&format!(
        "file://{}",
        site.cli
            .write("page.html", service.admin.get("/").text)
            .display()
    ));
    let link = browser.eval("document.querySelector('.reports a').getAttribute('href')");
    assert_eq!(
        service.admin.get(text(&link)).is(200).json()["summary"]["differing_rows"],
        6
    );
    assert!(browser.texts(".verdict + small")[1].contains("absent"));
}
