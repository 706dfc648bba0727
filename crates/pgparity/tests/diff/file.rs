//! The diff file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::support::*;

#[test]
fn it_has_aces_layout_with_rows_in_key_order() {
    let [n1, n2] = nodes_with(&stock(200));
    n1.sql("delete from t where id = 20");
    n2.sql("update t set qty = 0 where id in (100, 9); delete from t where id = 11");
    let output = cli![n1, n2].run(DIFF).exits(1);
    let name = Path::new(output.diff_path())
        .file_name()
        .unwrap()
        .to_str()
        .unwrap();
    let stamp = name
        .strip_prefix("public_t_diffs-")
        .unwrap()
        .strip_suffix(".json")
        .unwrap();
    assert!(
        stamp.len() == 14 && stamp.bytes().all(|b| b.is_ascii_digit()),
        "{name}"
    );
    assert_eq!(output.files.len(), 1, "{output}");

    let file = output.diff_file();
    assert_eq!(file["format_version"], 1);
    let rows = |node| {
        Vec::from_iter(
            rows_of(&file, node)
                .iter()
                .map(|r| json!([r["id"], r["qty"]])),
        )
    };
    assert_eq!(json!(rows("n1")), json!([[9, 9], [11, 11], [100, 100]]));
    assert_eq!(json!(rows("n2")), json!([[9, 0], [20, 20], [100, 0]]));

    let row = rows_of(&file, "n2")[0].as_object().unwrap();
    assert_eq!(
        Vec::from_iter(row.keys()),
        ["id", "qty", "_spock_metadata_"]
    );
    let metadata = &row["_spock_metadata_"];
    assert_eq!(metadata["node_origin"], "local");
    let committed = metadata["commit_ts"].as_str().unwrap();
    assert!(n2.holds(&format!(
        "select pg_xact_commit_timestamp(xmin) = '{committed}' from t where id = 9"
    )));

    let summary = &file["summary"];
    for (key, expected) in [
        ("schema", json!("public")),
        ("table", json!("t")),
        ("nodes", json!(["n1", "n2"])),
        ("primary_key", json!(["id"])),
        ("diff_rows_count", json!({"n1/n2": 4})),
        ("diff_row_limit_reached", json!(false)),
        ("max_diff_rows", json!(1_000_000)),
        ("total_rows_checked", json!(199)),
    ] {
        assert_eq!(summary[key], expected, "{key}");
    }
    for key in ["start_time", "end_time"] {
        summary[key]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap();
    }
}

#[test]
fn past_ten_thousand_rows_each_takes_one_line() {
    let [n1, n2] = nodes_with(&stock(10_001));
    let mut files = Vec::new();
    for (gone, is_indented) in [("id <= 10000", true), ("true", false)] {
        n2.sql(&format!("delete from t where {gone}"));
        let output = cli![n1, n2].run(DIFF).exits(1);
        let text = fs::read_to_string(output.diff_path()).unwrap();
        assert_eq!(text.contains("{\n            \"id\": 7,\n"), is_indented);
        assert_eq!(text.lines().count() < 10_100, !is_indented);
        files.push(rows_of(&output.diff_file(), "n1").to_vec());
    }
    assert!(files[0] == files[1][..10_000] && files[1].len() == 10_001);
}

#[test]
fn values_are_spelled_as_in_ace_and_lose_nothing() {
    let spellings = [
        ("boolean", "t", "true"),
        ("smallint", "-3", "-3"),
        ("bigint", "9223372036854775807", "9223372036854775807"),
        ("float8", "1e21", "1e+21"),
        ("float8", "0.30000000000000004", "0.30000000000000004"),
        ("float8", "NaN", r#""NaN""#),
        ("real", "0.1", "0.1"),
        ("numeric", "12.50", r#""12.50""#),
        (
            "numeric",
            "123456789012345678901234567890.1",
            r#""123456789012345678901234567890.1""#,
        ),
        ("text", "a\"b\\c\n\t\u{e9}", "\"a\\\"b\\\\c\\n\\t\u{e9}\""),
        ("char(3)", "a", r#""a  ""#),
        ("date", "2024-03-09", r#""2024-03-09T00:00:00Z""#),
        ("date", "0044-03-15 BC", r#""0044-03-15 BC""#),
        (
            "timestamp",
            "2024-03-09 10:00:00.250",
            r#""2024-03-09T10:00:00.25Z""#,
        ),
        (
            "timestamptz",
            "2024-03-09 10:00+02",
            r#""2024-03-09T08:00:00Z""#,
        ),
        ("timestamptz", "-infinity", r#""-infinity""#),
        ("time", "10:00", r#""10:00:00.000000""#),
        ("interval", "1 mon", r#""1 mon""#),
        ("bytea", r"\x00ff", r#""\\x00ff""#),
        ("jsonb", r#"{"a":1}"#, r#""{\"a\": 1}""#),
        ("jsonb", "null", r#""null""#),
        ("int[]", "{1,NULL}", r#""{1,NULL}""#),
    ];
    let columns = spellings
        .iter()
        .enumerate()
        .map(|(at, (kind, ..))| format!(", c{at} {kind}"));
    let values = spellings.iter().map(|(_, value, _)| format!(", '{value}'"));
    let [n1, n2] = nodes_with(&format!(
        "create table t (id int primary key{}, absent text)",
        String::from_iter(columns)
    ));
    n1.sql(&format!(
        "insert into t values (1{})",
        String::from_iter(values)
    ));

    let cli = cli![n1, n2].env("TZ", "Asia/Tokyo");
    let text = fs::read_to_string(cli.run(DIFF).diff_path()).unwrap();
    for (at, (kind, _, spelling)) in spellings.iter().enumerate() {
        assert!(
            text.contains(&format!("\"c{at}\": {spelling},\n")),
            "{kind} as {spelling}:\n{text}"
        );
    }
    assert!(text.contains("\"absent\": null"));
}

#[test]
fn commit_times_are_null_where_the_server_keeps_none() {
    let [n1] = nodes();
    let plain = sandbox::Options::default()
        .set("track_commit_timestamp", "off")
        .set("wal_level", "replica");
    let n2 = own_nodes([&plain])[0].named("n2");
    on_all([&n1, &n2], &stock(3));
    n2.sql("update t set qty = 0 where id = 2");
    let file = cli![n1, n2].run(DIFF).exits(1).diff_file();
    assert!(rows_of(&file, "n1")[0]["_spock_metadata_"]["commit_ts"].is_string());
    assert!(rows_of(&file, "n2")[0]["_spock_metadata_"]["commit_ts"].is_null());
}

#[test]
fn it_is_private_and_never_replaces_another() {
    let [n1, n2] = nodes_with(&stock(3));
    n2.sql("delete from t");
    let cli = cli![n1, n2];
    let now = jiff::Timestamp::now();
    let name = |seconds| {
        let time = now + jiff::SignedDuration::from_secs(seconds);
        format!("out/public_t_diffs-{}.json", time.strftime("%Y%m%d%H%M%S"))
    };
    let earlier = Vec::from_iter((0..300).map(|seconds| cli.write(&name(seconds), "earlier")));

    let output = cli.run(&diff_with(&["--out-dir", "out"]));
    assert_eq!(reported_ids(&output), [1, 2, 3]);
    let path = Path::new(output.diff_path());
    assert_eq!(path.parent().unwrap(), cli.dir().join("out"));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    assert!(
        earlier
            .iter()
            .all(|path| fs::read(path).unwrap() == b"earlier")
    );
}

#[test]
fn a_tables_name_cannot_steer_the_file_elsewhere() {
    let [n1, n2] =
        nodes_with(r#"create schema ".."; create table ".."."/../x" (id int primary key)"#);
    n1.sql(r#"insert into ".."."/../x" values (1)"#);
    let cli = cli![n1, n2];
    let output = cli.run(&["table-diff", r#"".."."/../x""#]).exits(1);
    assert_eq!(Path::new(output.diff_path()).parent().unwrap(), cli.dir());
    assert_eq!(output.diff_file()["summary"]["table"], "/../x");
}
