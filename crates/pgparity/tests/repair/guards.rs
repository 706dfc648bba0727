//! A row is written only if source and target still hold what the diff saw.

use sandbox::Options;
use sandbox::testing::*;

use crate::load::Load;
use crate::*;

#[test]
fn rows_that_changed_on_either_side_are_skipped_and_listed() {
    let [n1, n2] = pair(
        T,
        [
            "(1, 'a'), (2, 'a'), (4, 'a'), (5, 'a'), (7, 'a')",
            "(2, 'x'), (3, 'x'), (5, 'x'), (6, 'x')",
        ],
    );
    let cli = cli![n1, n2];
    let file = diff(&cli);
    n1.sql("delete from t where id = 1; update t set v = 'new' where id = 2; insert into t values (3, 'new')");
    n2.sql("insert into t values (4, 'new'); update t set v = 'new' where id in (5, 6)");
    let output = repair(&cli, &file, &["-r", "n1"])
        .exits(1)
        .says("stale_repair_skips");
    assert_eq!(rows(&n2), "(2,x) (3,x) (4,new) (5,new) (6,new) (7,a)");
    let expected = [
        all(&[1, 2, 3], "source_row_newer_than_diff"),
        all(&[4, 5, 6], "target_row_newer_than_diff"),
    ];
    assert_eq!(skipped(&cli, &output), expected.concat());
}

#[test]
fn a_row_deleted_at_its_source_during_the_write_is_not_resurrected() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let (file, hold) = (diff(&cli), hold_writes(&n2));
    let running = cli.spawn(&["table-repair", "t", "-f", &file, "-r", "n1"]);
    n2.wait_for_blocked();
    n1.sql("delete from t where id = 1");
    drop(hold);
    let output = running.wait().exits(1);
    assert_eq!(rows(&n2), "(2,b) (4,d)");
    assert_eq!(
        skipped(&cli, &output),
        all(&[1], "source_row_newer_than_diff")
    );
    undo(&cli, &output).exits(0).says("2 rows restored");
}

#[test]
fn a_write_that_commits_while_the_repair_waits_is_kept() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let file = diff(&cli);
    let mut application = n2.begin("update t set v = 'mine' where id = 2");
    let mut running = cli.spawn(&["table-repair", "t", "-f", &file, "-r", "n1"]);
    running.wait_for("trying again");
    application.sql("commit");
    running.wait().exits(1);
    assert_eq!(rows(&n2), "(1,a) (2,mine) (4,d)");
}

#[test]
fn a_repair_finishes_though_its_source_never_stops_changing() {
    let [n1, n2] = pair("create table t (id int primary key, v int)", ["", ""]);
    n1.sql("insert into t select g, 0 from generate_series(1, 20000) g");
    let cli = cli![n1, n2];
    let file = diff(&cli);
    let script = cli.write(
        "touch.sql",
        "\\set id random(1, 19000)\nupdate t set v = 1 where id = :id;",
    );
    let load = Load::on(&n1, &["--file", script.to_str().unwrap(), "--rate=1000"]);
    let output = repair(&cli, &file, &["-r", "n1"]).exits(1);
    drop(load);
    let stale: Vec<_> = skipped(&cli, &output)
        .iter()
        .map(|(id, _)| id.to_string())
        .collect();
    assert_eq!(n2.count(&format!("t where id in ({})", stale.join(","))), 0);
    assert_eq!(n2.count("t"), 20000 - stale.len() as u64);
    assert_eq!(n2.count("t where id > 19000"), 1000);
}

#[test]
fn undo_leaves_a_row_that_has_changed_since_the_repair() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let repaired = repair_from_n1(&cli).exits(0);
    n2.sql("update t set v = 'new' where id = 1");
    undo(&cli, &repaired).exits(1);
    assert_eq!(rows(&n2), "(1,new) (2,x) (3,c) (4,d)");
}

#[test]
fn a_row_that_fell_outside_a_filter_is_never_deleted() {
    let [n1, n2] = pair(T, ["(1, 'outside')", "(1, 'inside'), (2, 'inside')"]);
    let cli = cli![n1, n2];
    // ACE lists such a row on one side only.
    let mut file = json(&cli, &diff_with(&cli, &["-F", "v = 'inside'"]));
    file["diffs"]["n1/n2"]["rows"]["n1"] = serde_json::json!([]);
    cli.write("diff.json", file.to_string());
    cli.write(
        "plan.yaml",
        "tables: {public.t: {default_action: {type: keep, node: n1, allow_stale_repairs: true}}}",
    );
    for flags in [["-r", "n1"], ["-p", "plan.yaml"]] {
        repair(&cli, "diff.json", &flags).exits(1);
        assert_eq!(rows(&n2), "(1,inside)");
    }
}

#[test]
fn a_truncated_diff_says_that_more_remains() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let file = diff_with(&cli, &["--max-diff-rows", "1"]);
    repair(&cli, &file, &["-r", "n1"])
        .exits(1)
        .says("1 row repaired")
        .says("more may remain");
    assert_eq!(oracle::differing(&n1, &n2, "t").len(), 2);
}

#[test]
fn a_file_of_other_databases_tables_or_columns_is_refused() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let file = diff(&cli);
    let path = cli.dir().join(&file);
    let [o1, o2] = drifted();
    repair(&cli![o1, o2], path.to_str().unwrap(), &["-r", "n1"])
        .exits(2)
        .says("other databases");
    n1.sql("create table u (like t)");
    cli.run(&["table-repair", "u", "-f", &file, "-r", "n1"])
        .exits(2)
        .says("about public.t, not u");
    repair(&cli, &file, &["-r", "n9"])
        .exits(2)
        .says("n9, is not a node of the diff");
    let masked = diff_with(&cli, &["--mask-columns", "v"]);
    repair(&cli, &masked, &["-r", "n1"]).exits(2).says("masked");
    cli.run(&["table-rerun", "-f", &masked])
        .exits(2)
        .says("masked");
    for (change, back) in [
        ("add w int", "drop w"),
        ("alter v type varchar(9)", "alter v type text"),
        ("rename v to w", "rename w to v"),
    ] {
        n2.sql(&format!("alter table t {change}"));
        repair(&cli, &file, &["-r", "n1"])
            .exits(2)
            .says("before a change of columns");
        n2.sql(&format!("alter table t {back}"));
    }
    assert_eq!([&n2, &o2].map(rows), ["(2,x) (3,c) (4,d)"; 2]);
}

#[test]
fn a_standby_can_be_the_source_and_is_never_written() {
    let [primary] = filled(own_nodes([&Options::default()]), T, ["(1, 'a')"]);
    let n1 = primary.standby("n1");
    let [_, n2] = pair(T, ["", "(2, 'b')"]);
    let cli = cli![n1, n2];
    let file = diff(&cli);
    repair(&cli, &file, &["-r", "n2"])
        .exits(2)
        .says("n1 is a standby");
    repair(&cli, &file, &["-r", "n1"]).exits(0);
    assert_eq!([&n1, &n2].map(rows), ["(1,a)"; 2]);
}

#[test]
fn a_damaged_index_is_not_written_through() {
    let [n1, n2] = pair(
        "create table t (k text collate \"C\" primary key, v int)",
        ["", ""],
    );
    on_all(
        [&n1, &n2],
        "insert into t select p || g, 0 from generate_series(1, 500) g, unnest(array['a', 'B', '_z']) p",
    );
    n1.sql("update t set v = 1");
    let cli = cli![n1, n2];
    let earlier = diff(&cli);
    n2.sql(
        "update pg_index set indcollation = '\"en-x-icu\"'::regcollation::oid::text::oidvector where indrelid = 't'::regclass;
         update pg_attribute set attcollation = '\"en-x-icu\"'::regcollation where attname = 'k'",
    );
    for file in [earlier, diff(&cli)] {
        repair(&cli, &file, &["-r", "n1"])
            .exits(2)
            .says("REINDEX INDEX public.t_pkey");
    }
    n2.sql(
        "reindex table t; update pg_collation set collversion = '1' where collname = 'en-x-icu'",
    );
    let file = diff(&cli);
    repair(&cli, &file, &["-r", "n1"])
        .exits(2)
        .says("another version of its collation");
    assert_eq!(n2.count("t where v = 0"), 1500);
    n2.sql("alter collation \"en-x-icu\" refresh version");
    repair(&cli, &file, &["-r", "n1"]).exits(0);
}

#[test]
fn the_guards_hold_where_many_partitions_are_read_whole() {
    let [n1, n2] = pair(
        "create table t (id int primary key, v text) partition by hash (id);
         do $$ begin for n in 0..59 loop
             execute format('create table t%s partition of t for values with (modulus 60, remainder %1$s)', n);
         end loop; end $$",
        ["", ""],
    );
    n1.sql("insert into t select g, 'a' from generate_series(1, 900) g; analyze");
    n2.sql("insert into t select g, 'x' from generate_series(101, 1000) g; analyze");
    let cli = cli![n1, n2];
    let file = diff(&cli);
    n1.sql("update t set v = 'new' where id = 200");
    n2.sql("update t set v = 'new' where id = 300");
    let output = repair(&cli, &file, &["-r", "n1"]).exits(1);
    let output = output.says("998 rows repaired, 2 skipped, 2 still differ");
    let others = "select t::text from t where v <> 'a' order by id";
    assert_eq!(n2.column(others), ["(200,x)", "(300,new)"]);
    assert_eq!(n2.count("t where id <= 900"), n2.count("t"));
    undo(&cli, &output).exits(0);
    assert_eq!(n2.count("t where v = 'x' and id > 100"), 899);
}
