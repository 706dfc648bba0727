//! A service that runs for long holds on to nothing.
#![cfg(target_os = "linux")]

use sandbox::Options;
use sandbox::testing::{own_nodes, wait_until};
use serde_json::json;

use crate::fixture::{DRIFT, Site, job, orders};

const ROUNDS: usize = 10;
const JOBS_A_ROUND: usize = 100;

#[test]
fn a_thousand_jobs_with_nodes_restarting_leave_memory_connections_and_handles_flat() {
    let mut site = Site::on(own_nodes([&Options::default(), &Options::default()]));
    site.n2.sql(DRIFT);
    site.set("history.max_tasks", json!(JOBS_A_ROUND));
    let service = site.schedule(&[(job("orders"), "500ms")]).start();
    let process = format!("/proc/{}", service.process.pid());
    let count = |what| {
        std::fs::read_dir(format!("{process}/{what}"))
            .unwrap()
            .count()
    };
    let kilobytes = || {
        let status = std::fs::read_to_string(format!("{process}/status")).unwrap();
        let line = status
            .lines()
            .find(|line| line.starts_with("RssAnon:"))
            .unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    let (mut memory, mut unknown, mut at_rest) = (Vec::new(), 0, None);
    for round in 0..ROUNDS {
        let client = service.caller(&site, &site.n1.user);
        let ids = Vec::from_iter((0..JOBS_A_ROUND).map(|_| client.submit("table-diff", orders())));
        [&site.n1, &site.n2][round % 2].server().restart().unwrap();
        for id in ids {
            match client.ended(&id) {
                task if task["verdict"] == "unknown" => unknown += 1,
                task => assert_eq!(task["differing_rows"], 3, "{task:#}"),
            }
        }
        client.run("table-diff", orders(), "different");
        service.reload("reloaded");
        for node in [&site.n1, &site.n2] {
            node.wait_for(
                "select count(*) = 0 from pg_stat_activity where application_name = 'pgparity'",
            );
        }
        let handles = *at_rest.get_or_insert(count("fd"));
        wait_until("handles to close", || count("fd") <= handles);
        memory.push(kilobytes());
        println!(
            "round {round}: {} kB, {} handles, {unknown} unknown",
            kilobytes(),
            count("fd")
        );
    }
    assert!(unknown > 0, "no job met a restart");
    assert!(at_rest < Some(40), "{at_rest:?} handles");
    let (early, late) = (
        memory[..3].iter().max().unwrap(),
        memory[ROUNDS - 3..].iter().min().unwrap(),
    );
    assert!(*late < early + 4096, "{memory:?} kB");
    let kept = std::fs::read_dir(site.cli.dir().join("files/tasks"))
        .unwrap()
        .count();
    assert!(kept <= 2 * JOBS_A_ROUND + 2, "{kept} directories");
}
