//! The flags that say whose rows win, and what is reported.

use sandbox::testing::*;
use serde_json::json;

use crate::*;

#[test]
fn each_mode_writes_only_what_it_says() {
    let (ours, theirs) = ("(1,a) (2,b) (4,d)", "(2,x) (3,c) (4,d)");
    let modes: [(&[&str], i32, [&str; 2]); 6] = [
        (&["-r", "n1"], 0, [ours, ours]),
        (&["-r", "n2"], 0, [theirs, theirs]),
        (&["-r", "n1", "-i"], 1, [ours, "(1,a) (2,x) (3,c) (4,d)"]),
        (&["-r", "n1", "-P"], 1, [ours, "(1,a) (2,b) (3,c) (4,d)"]),
        (
            &["-Z", "-i"],
            1,
            ["(1,a) (2,b) (3,c) (4,d)", "(1,a) (2,x) (3,c) (4,d)"],
        ),
        (&["-r", "n1", "-y"], 0, [ours, theirs]),
    ];
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let file = diff(&cli);
    for (flags, status, expected) in modes {
        let output = repair(&cli, &file, flags).exits(status);
        assert_eq!([&n1, &n2].map(rows), expected, "{flags:?}");
        if !flags.contains(&"-y") {
            undo(&cli, &output).exits(0);
        }
        assert_eq!([&n1, &n2].map(rows), [ours, theirs], "{flags:?}");
    }
}

#[test]
fn flags_that_contradict_each_other_are_refused() {
    let cli = cli![];
    for flags in [
        ["-i", "-P"],
        ["-Z", "-P"],
        ["-Z", "-X"],
        ["-X", "-i"],
        ["-X", "-P"],
        ["-pplan", "-X"],
        ["-pplan", "-Z"],
        ["--winner=latest", "-rn1"],
        ["--undo=u", "-y"],
    ] {
        repair(&cli, "diff.json", &flags)
            .exits(2)
            .says("cannot be used together");
    }
    repair(&cli, "diff.json", &[])
        .exits(2)
        .says("nothing says whose rows win");
    cli.run(&["table-repair", "t", "-r", "n1"])
        .exits(2)
        .says("--diff-file is required");
}

#[test]
fn reports_have_aces_shape() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let file = diff(&cli);
    let report = |flags: &[&str], name| {
        let output = repair(&cli, &file, flags);
        json(&cli, output.file(name, "json"))
    };
    let dry = repair(&cli, &file, &["-r", "n1", "-y"])
        .says("######## DRY RUN for table public.t ########")
        .says("Node n2: Would attempt to UPSERT 2 rows and DELETE 1 rows.");
    assert!(dry.files.is_empty());
    let (one, two, three) = (
        json!({"id": 1, "v": "a"}),
        json!({"id": 2, "v": "b"}),
        json!({"id": 3, "v": "c"}),
    );
    let dry = report(&["-r", "n1", "-y", "-g", "-i"], "dry_run_report");
    assert_eq!(
        dry["changes"],
        json!({"n2": {"would_insert": [one], "skipped_deletes": [three]}})
    );
    let dry = report(&["-Z", "-y", "-g"], "dry_run_report");
    assert_eq!(
        dry["changes"],
        json!({"n1/n2": {"would_insert_into_n1": [three], "would_insert_into_n2": [one]}})
    );
    let live = report(&["-r", "n1", "-g"], "repair_report");
    assert_eq!(
        live["changes"],
        json!({"n2": {"upserted_rows": [one, two], "deleted_rows": [three]}})
    );
    assert_eq!(
        (&live["mode"], &live["supplied_args"]["source_of_truth"]),
        (&json!("LIVE_RUN"), &json!("n1"))
    );
    repair(&cli, &file, &["-r", "n1"])
        .exits(0)
        .says("0 rows repaired, 3 already were");
}

#[test]
fn nulls_are_filled_both_ways() {
    let [n1, n2] = pair(
        "create table t (id int primary key, a int, b int)",
        ["(1, 1, null), (2, null, 5)", "(1, null, 2), (2, 3, 6)"],
    );
    let cli = cli![n1, n2];
    let output = repair(&cli, &diff(&cli), &["-X", "-g"]).exits(1);
    assert_eq!([&n1, &n2].map(rows), ["(1,1,2) (2,3,5)", "(1,1,2) (2,3,6)"]);
    let report = json(&cli, output.file("repair_report", "json"));
    assert_eq!(
        report["changes"]["n2"]["updated_rows"],
        json!([{"id": 1, "updates": {"a": 1}}])
    );
    assert_eq!(skipped(&cli, &output), all(&[2], "undecided"));
}

#[test]
fn triggers_fire_on_request_and_undo_knows_what_they_wrote() {
    let [n1, n2] = pair(T, ["(1, 'a')", "(1, 'x')"]);
    n2.sql(
        "create function shout() returns trigger language plpgsql as 'begin new.v = upper(new.v); return new; end';
         create trigger shout before update on t for each row execute function shout()",
    );
    let cli = cli![n1, n2];
    let output = repair(&cli, &diff(&cli), &["-r", "n1", "-t"])
        .exits(1)
        .says("1 still differ");
    assert_eq!(rows(&n2), "(1,A)");
    undo(&cli, &output).exits(0);
    assert_eq!(rows(&n2), "(1,x)");
}

#[test]
fn the_latest_commit_wins_and_rows_without_one_are_listed() {
    let [n1, n2] = pair(
        T,
        [
            "(1, 'old'), (2, 'old'), (3, 'alone'), (4, 'a')",
            "(1, 'new'), (2, 'older'), (4, 'b')",
        ],
    );
    n1.sql("update t set v = 'newest' where id = 2");
    let cli = cli![n1, n2];
    let mut file = json(&cli, &diff(&cli));
    file["diffs"]["n1/n2"]["rows"]["n1"][3]["_spock_metadata_"]["commit_ts"] = json!(null);
    cli.write("diff.json", file.to_string());
    let output = repair(&cli, "diff.json", &["--winner", "latest"]).exits(1);
    assert_eq!(
        [&n1, &n2].map(rows),
        [
            "(1,new) (2,newest) (3,alone) (4,a)",
            "(1,new) (2,newest) (4,b)"
        ]
    );
    assert_eq!(skipped(&cli, &output), all(&[3, 4], "undecided"));
    repair(&cli, "diff.json", &["--winner", "latest", "-P"]).exits(1);
    assert_eq!(rows(&n2), "(1,new) (2,newest) (3,alone) (4,b)");
}

#[test]
fn the_majority_wins_where_there_is_one() {
    let each = [
        "(1, 'odd'), (2, 'b'), (4, 'p')",
        "(1, 'a'), (3, 'extra'), (4, 'q')",
        "(1, 'a'), (2, 'b'), (4, 'r')",
    ];
    let [n1, n2, n3] = filled(nodes(), T, each);
    let cli = cli![n1, n2, n3];
    let file = diff(&cli);
    repair(&cli, &file, &["--winner", "majority", "-n", "n1,n2"])
        .exits(2)
        .says("three or more");
    let output = repair(&cli, &file, &["--winner", "majority"]).exits(1);
    assert_eq!(
        [&n1, &n2, &n3].map(rows),
        ["p", "q", "r"].map(|v| format!("(1,a) (2,b) (4,{v})"))
    );
    assert_eq!(skipped(&cli, &output), all(&[4], "undecided"));
}

#[test]
fn commit_times_and_origins_are_preserved() {
    let [n1, n2] = drifted();
    n1.sql("update t set v = 'later' where id = 2");
    let cli = cli![n1, n2];
    let output = repair(&cli, &diff(&cli), &["-r", "n1", "--preserve-origin"]).exits(0);
    let times = "select pg_xact_commit_timestamp(xmin) from t where id < 4 order by id";
    assert_eq!((n2.column(times), rows(&n2)), (n1.column(times), rows(&n1)));
    let origins = "select distinct roname from t, pg_xact_commit_timestamp_origin(t.xmin) join pg_replication_origin using (roident)";
    assert_eq!(n2.column(origins), ["node_n1"]);
    undo(&cli, &output).exits(0);
    assert_eq!(rows(&n2), "(2,x) (3,c) (4,d)");
}

#[test]
fn a_rerun_writes_what_remains_and_looks_at_no_other_row() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let file = diff_with(&cli, &["-F", "id < 9"]);
    n2.sql(
        "insert into t values (1, 'a'), (5, 'not in the diff'); update t set v = 'y' where id = 2",
    );
    let output = cli
        .run(&["table-rerun", "-f", &file])
        .exits(1)
        .says("Found 2 differences between n1/n2");
    let remains = output.file("public_t_rerun-diffs-", "json");
    let content = json(&cli, remains);
    assert_eq!(content["diffs"]["n1/n2"]["rows"]["n2"][0]["v"], "y");
    assert_eq!(content["summary"]["table_filter"], "id < 9");
    repair(&cli, remains, &["-r", "n1"]).exits(0);
    let output = cli.run(&["table-rerun", "-f", &file]).exits(0);
    assert!(
        output
            .says("All previously reported differences have been resolved.")
            .files
            .is_empty()
    );
}
