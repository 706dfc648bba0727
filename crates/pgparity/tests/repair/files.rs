//! Diff and undo files as ACE writes them, as other tools save them, and broken.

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
fn values_that_another_tool_spelled_anew_repair_the_same() {
    let row = "'2024-03-09 10:00:00.25+00', '2024-03-09 10:00', '2024-03-09', true";
    let [n1, n2] = pair(
        "create table t (id int primary key, tz timestamptz, ts timestamp, d date, ok bool)",
        [&format!("(1, {row})"), "(1, null, null, null, null)"],
    );
    let cli = cli![n1, n2];
    let file = json(&cli, &diff(&cli));
    for (column, value) in [
        ("id", json!(1.0)),
        ("id", json!(" 1")),
        ("tz", json!("2024-03-09T15:30:00.25+05:30")),
        ("tz", json!("2024-03-09T10:00:00.250Z")),
        ("ts", json!("2024-03-09T10:00:00.0000000Z")),
        ("ts", json!("2024-03-09 10:00:00Z")),
        ("d", json!("2024-03-09T00:00:00+00:00")),
        ("ok", json!("True")),
    ] {
        let mut saved = file.clone();
        saved["diffs"]["n1/n2"]["rows"]["n1"][0][column] = value;
        cli.write("saved.json", saved.to_string());
        repair(&cli, "saved.json", &["-r", "n1", "--dry-run"])
            .exits(0)
            .says("1 row would be repaired");
    }
    for (column, value) in [
        ("d", "2024-03-08T19:00:00-05:00"),
        ("ts", "2024-03-09T15:30:00+0530"),
    ] {
        let mut saved = file.clone();
        saved["diffs"]["n1/n2"]["rows"]["n1"][0][column] = json!(value);
        cli.write("saved.json", saved.to_string());
        repair(&cli, "saved.json", &["-r", "n1"])
            .exits(2)
            .says(&format!(
                "line 1: the value of \"{column}\" is not one of type"
            ));
    }
}

#[test]
fn brackets_in_a_text_are_not_nesting() {
    let [n1, n2] = pair(T, ["(1, '\"' || repeat('[{', 200000))", ""]);
    repair_from_n1(&cli![n1, n2]).exits(0);
    assert_eq!(rows(&n2), rows(&n1));
}

#[test]
fn a_broken_undo_file_is_refused_with_its_cause_before_any_write() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let repaired = repair_from_n1(&cli);
    let whole = std::fs::read_to_string(repaired.file("undo", "json")).unwrap();
    for (good, bad, cause) in [
        (r#","v":"x""#, "", r#"the row before has no column "v""#),
        (r#","v":"a""#, "", r#"the row after has no column "v""#),
        (r#""v":"x""#, r#""v":7"#, r#"the value of "v" is not"#),
        (r#""changes""#, r#""Changes""#, r#"has no "changes""#),
        (r#""before":null,"#, "", r#"a change has no "before""#),
    ] {
        cli.write("broken.json", whole.replace(good, bad));
        cli.run(&["table-repair", "t", "--undo", "broken.json"])
            .exits(2)
            .says(cause)
            .says("broken.json, line");
    }
    assert_eq!(rows(&n2), rows(&n1));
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
            "nests over 10000 deep",
        ),
        (
            whole.replace("\"x\"", &("[".repeat(20_000) + &"]".repeat(20_000))),
            "nests over 10000 deep",
        ),
        (
            format!("{{\"summary\": {{\"a\": \"{}", "a".repeat(17 << 20)),
            "larger than 16 MiB",
        ),
        (
            whole.replace("\"v\": \"x\"", "\"v\": \"x\", \"v\": \"y\""),
            "the column \"v\" twice",
        ),
        (
            whole.replace("\"n1\": [", "\"n2\": ["),
            "\"n2\" is given twice",
        ),
        (whole.replace("\"rows\"", "\"Rows\""), "has no \"rows\""),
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
    // The server finds this one, among the other rows of its batch.
    let row = whole.lines().position(|line| line.contains("\"id\": 3"));
    cli.write("broken.json", whole.replace("\"id\": 3", "\"id\": 3.5"));
    repair(&cli, "broken.json", &["-r", "n1"]).says(&format!(
        "broken.json, line {}: a value does not fit",
        row.unwrap()
    ));
    cli.write("diff.json", whole);
    cli.run(&["table-repair", "t", "--undo", "diff.json"])
        .exits(2)
        .says("not an undo file");
    assert_eq!(rows(&n2), "(2,x) (3,c) (4,d)");
}
