//! Diff files as ACE writes them, as other tools save them, and broken.

use std::os::unix::fs::PermissionsExt;

use sandbox::testing::*;
use serde_json::{Value, json};

use crate::*;

/// The summary comes last, and has nothing of ours.
fn aces(rows: [Value; 2]) -> String {
    let summary = json!({"schema": "public", "table": "t", "nodes": ["n1", "n2"], "primary_key": ["id"], "diff_row_limit_reached": false});
    format!(
        "{:#}",
        json!({"diffs": {"n1/n2": {"rows": {"n1": rows[0], "n2": rows[1]}}}, "summary": summary})
    )
}

#[test]
fn aces_spellings_are_read_by_the_server() {
    let row = "'2024-03-09', '2024-03-09 10:00:00.25', '2024-03-09 10:00+00', '10:00', 1e21, 'NaN', 0, '\\x00ff',
        '{\"a\": 1}', '{1,NULL}', '10.0.0.1', '00010203-0405-0607-0809-0a0b0c0d0e0f', '<&>', true";
    let [n1, n2] = pair(
        "create table t (id int primary key, d date, ts timestamp, tz timestamptz, tm time, f float8, nan numeric,
             zero numeric(5,2), b bytea, j jsonb, a int[], i inet, u uuid, s text, ok bool)",
        [&format!("(1, {row}), (2, {row})"), &format!("(3, {row})")],
    );
    let diffed = |id| {
        json!({
            "id": id, "d": "2024-03-09T00:00:00Z", "ts": "2024-03-09T10:00:00.25Z", "tz": "2024-03-09T19:00:00+09:00",
            "tm": "10:00:00.000000", "f": 1e21, "nan": "\"NaN\"", "zero": "0", "b": "\\x00ff", "j": "{\"a\": 1}",
            "a": "{1,NULL}", "i": "10.0.0.1/32", "u": "00010203-0405-0607-0809-0a0b0c0d0e0f", "s": "<&>", "ok": true,
            "_spock_metadata_": {"commit_ts": null, "node_origin": "local"},
        })
    };
    let other = json!({
        "commit_ts": "2025-03-09T10:00:00Z", "node_origin": 3, "ok": true, "s": "<&>", "u": Vec::from_iter(0..16),
        "i": "10.0.0.1", "a": [1, null], "j": {"a": 1}, "b": "AP8=", "zero": 0, "nan": "NaN", "f": "1e+21",
        "tm": {"Microseconds": 36_000_000_000u64, "Valid": true}, "tz": "2024-03-09 10:00:00+00",
        "ts": "2024-03-09 10:00:00.25", "d": "2024-03-09", "id": "2",
    });
    let cli = cli![n1, n2];
    cli.write(
        "ace.json",
        aces([json!([diffed(1), diffed(1), other]), json!([diffed(3)])]),
    );
    cli.run(&["table-rerun", "-f", "ace.json"])
        .exits(1)
        .says("Found 3 differences");
    repair(&cli, "ace.json", &["-r", "n1"]).exits(0);
    assert_eq!(rows(&n2), rows(&n1));
}

#[test]
fn a_file_saved_by_another_tool_repairs_the_same() {
    let [n1, n2] = pair(
        "create table t (id int primary key, f float8)",
        ["(1, 1e21), (2, 100)", "(2, 1e-7)"],
    );
    let cli = cli![n1, n2];
    let mut file = json(&cli, &diff(&cli));
    file.sort_all_objects();
    file["format_version"] = json!("1");
    file["diffs"]["n1/n2"]["rows"]["n1"][1]["f"] = json!(100.0);
    cli.write(
        "saved.json",
        format!("\u{feff}{file:#}\n\n")
            .replace("  ", "\t")
            .replace('\n', " \r\n"),
    );
    let output = repair(&cli, "saved.json", &["-r", "n1"]).exits(0);
    assert_eq!(rows(&n2), rows(&n1));
    let undo = cli.dir().join(output.file("undo", "json"));
    assert_eq!(undo.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_broken_file_is_refused_with_its_cause_before_any_write() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let whole = std::fs::read_to_string(cli.dir().join(diff(&cli))).unwrap();
    let first = json!({"id": 1, "v": "a"});
    let faults = [
        (whole[..whole.len() - 90].to_owned(), "ends too early"),
        (whole.replace("\"v\": \"x\"", "\"v\": x"), "expected value"),
        (
            whole.replace("\"format_version\": 1", "\"format_version\": 2"),
            "format version 2",
        ),
        (whole.clone() + "{}", "text follows"),
        (whole.replace("\"n1/n2\": {", "\"n1/n7\": {"), "not a pair"),
        (String::new(), "ends too early"),
        ("{\"a\": 1}".to_owned(), "not a diff file"),
        (
            format!("{{\"diffs\": {}", "[".repeat(100_000)),
            "ends too early",
        ),
        (
            aces([json!([first, {"id": 2}]), json!([])]),
            "has no column \"v\"",
        ),
        (
            aces([json!([first, {"id": 2, "v": "b", "gone": 1}]), json!([])]),
            "has a column \"gone\"",
        ),
        (
            aces([json!([first, {"id": "secret", "v": "b"}]), json!([])]),
            "invalid input syntax",
        ),
        (
            aces([json!([first, {"id": 1, "v": "b"}]), json!([])]),
            "several rows for one key",
        ),
    ];
    for (text, cause) in faults {
        cli.write("broken.json", text);
        repair(&cli, "broken.json", &["-r", "n1"])
            .exits(2)
            .says(cause)
            .never_says("secret");
    }
    let line = whole
        .lines()
        .position(|line| line.contains("\"v\": \"x\""))
        .unwrap()
        + 1;
    cli.write("broken.json", whole.replace("\"v\": \"x\"", "\"v\": x"));
    repair(&cli, "broken.json", &["-r", "n1"]).says(&format!("broken.json, line {line}:"));
    cli.write("diff.json", whole);
    cli.run(&["table-repair", "t", "--undo", "diff.json"])
        .exits(2)
        .says("not an undo file");
    assert_eq!(rows(&n2), "(2,x) (3,c) (4,d)");
}
