//! The status page, in Chromium.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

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

#[test]
fn a_report_works_under_the_policy_that_it_is_served_with_and_is_a_stranger_to_the_api() {
    let site = Site::new();
    site.n2.sql(DRIFT);
    let service = site.start();
    let task = service.admin.run(
        "table-diff",
        json!({"table": "orders", "output": "html"}),
        "different",
    );
    let mut links = task["downloads"].as_object().unwrap().values().map(text);
    let report = service
        .admin
        .get(links.find(|link| link.ends_with(".html")).unwrap());

    // The browser has no certificate, so it is given the same answer without TLS.
    let headers = ["content-type", "content-security-policy"]
        .map(|name| format!("{name}: {}\r\n", report.headers[name].to_str().unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            _ = write!(
                stream,
                "HTTP/1.0 200 OK\r\n{}\r\n{}",
                headers.concat(),
                report.text
            );
        }
    });
    let browser = Browser::start(site.cli.dir());
    browser.open(&address);
    sandbox::testing::wait_until("the rows", || {
        text(&browser.eval("document.body.innerText")).contains("row-secret")
    });
    assert_eq!(browser.eval("window.origin"), "null");
    assert_eq!(browser.log(), json!([]));
}
