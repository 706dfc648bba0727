//! What people and scripts read.

use crate::support::*;

#[test]
fn a_match_writes_no_file_and_keeps_aces_phrase() {
    let [n1, n2] = nodes_with(&stock(1500));
    let output = cli![n1, n2].run(DIFF).exits(0);
    assert!(
        output
            .stdout
            .starts_with("✔ TABLES MATCH  public.t  1,500 rows"),
        "{output}"
    );
    assert!(
        output.stderr.contains("✔ TABLES MATCH") && output.files.is_empty(),
        "{output}"
    );
}

#[test]
fn a_difference_leads_with_the_verdict_and_shows_only_changed_columns() {
    let [n1, n2] = nodes_with(&format!(
        "{}; alter table t add note text default 'untouched'",
        stock(50)
    ));
    n2.sql("update t set qty = 4444 where id = 7; delete from t where id = 30");
    let output = cli![n1, n2].run(DIFF).exits(1).never_says("untouched");
    assert!(
        output
            .stdout
            .starts_with("✘ TABLES DO NOT MATCH  public.t  2 of 50 rows"),
        "{output}"
    );
    let lines = Vec::from_iter(
        output
            .stdout
            .lines()
            .map(|l| Vec::from_iter(l.split_whitespace())),
    );
    assert!(lines.contains(&vec!["7", "qty", "7", "4444"]), "{output}");
    assert!(
        lines.contains(&vec!["30", "present", "missing"]),
        "{output}"
    );
    for phrase in [
        "✘ TABLES DO NOT MATCH",
        "Found 2 differences between n1/n2",
        "Diff report written to ",
    ] {
        assert!(output.stderr.contains(phrase), "{output}");
    }
    assert!(!output.stderr.contains("4444"), "rows in the log\n{output}");
}

#[test]
fn the_result_stays_short_and_rows_cannot_drive_the_terminal() {
    let [n1, n2] = nodes_with("create table t (id int primary key, note text)");
    let fill = |node: &Db, mark| {
        node.sql(&format!(
            r"insert into t select n, E'{mark}\x1b[2J\u009b\r\n✔ ' || repeat('x', 5000)
              from generate_series(1, 300) n"
        ))
    };
    fill(&n1, 'a');
    fill(&n2, 'b');
    let text = cli![n1, n2].run(DIFF).exits(1).text();
    assert!(text.len() < 4000, "{text}");
    assert!(
        !text.contains(|c: char| c.is_control() && c != '\n'),
        "{text:?}"
    );
    assert!(!text.contains("\n✔"), "{text}");
}

#[test]
fn json_gives_the_summary_for_each_verdict() {
    let [n1, n2] = nodes_with(&stock(5));
    let (cli, diff) = (cli![n1, n2], diff_with(&["--json"]));
    assert_eq!(cli.run(&diff).exits(0).json()["verdict"], "identical");

    n2.sql("update t set qty = 987654 where id = 1");
    let output = cli.run(&diff).exits(1);
    let summary = output.json();
    assert_eq!(summary["verdict"], "different");
    assert_eq!(summary["differing_rows"], 1);
    assert!(
        output
            .diff_path()
            .ends_with(summary["diff_file"].as_str().unwrap())
    );

    n2.sql("drop table t");
    let summary = cli.run(&diff).exits(2).json();
    assert_eq!(summary["verdict"], "unknown");
    assert!(summary["error"].as_str().unwrap().contains("n2"));
}

#[test]
fn aces_exit_status_and_tuning_flags_are_accepted() {
    let [n1, n2] = nodes_with(&stock(5));
    n2.sql("delete from t where id = 1");
    let flags = "--exit-zero -b 1000 -c 0.5 -u=10 -B --ensure-pgcrypto -o json -q";
    let output = cli![n1, n2].run(&diff_with(&Vec::from_iter(flags.split(' '))));
    assert_eq!(
        rows_of(&output.exits(0).says("DO NOT MATCH").diff_file(), "n1").len(),
        1
    );
    assert_eq!(n1.count("pg_extension where extname = 'pgcrypto'"), 0);
}
