//! The plan language.

use sandbox::testing::*;
use serde_json::json;

use crate::*;

fn with_plan(cli: &Cli, file: &str, plan: &str, flags: &[&str]) -> Output {
    cli.write("plan.yaml", plan);
    repair(cli, file, &[&["-p", "plan.yaml"], flags].concat())
}

#[test]
fn overrides_then_rules_then_defaults_choose() {
    let [n1, n2] = pair(
        "create table t (id int8 primary key, a int, b int)",
        [
            "(1,1,1), (2,1,1), (3,1,1), (10,1,1), (11,1,1), (20,1,1), (30,1,1), (9007199254740993,1,1)",
            "(1,2,2), (2,2,2), (3,2,2), (10,1,2), (11,2,1), (21,2,2), (30,2,2), (9007199254740993,2,2)",
        ],
    );
    let cli = cli![n1.named("east"), n2.named("west")];
    let plan = "
version: 1
metadata: {theirs: &theirs {type: keep_n2}}
default_action: {type: delete}
tables:
  public.t:
    default_action: {type: skip}
    row_overrides:
      - {name: retired, pk: {id: '1'}, action: {type: delete}}
      - {pk: {id: 9007199254740993}, action: {<<: *theirs}}
    rules:
      - pk_in: [{equals: [1, 2]}, 3]
        action: *theirs
      - pk_in: [{range: {from: 9, to: 11}}]
        columns_changed: [b]
        action: {type: apply_from, from: east}
      - diff_type: [missing_on_n2, deleted_on_east]
        action: {type: Bidirectional}
";
    let output = with_plan(&cli, &diff(&cli), plan, &["-g"]).exits(1);
    let expected = |odd: [&str; 2]| {
        format!(
            "(10,1,1) {} (2,2,2) (20,1,1) (21,2,2) (3,2,2) {} (9007199254740993,2,2)",
            odd[0], odd[1]
        )
    };
    assert_eq!(rows(&n1), expected(["(11,1,1)", "(30,1,1)"]));
    assert_eq!(rows(&n2), expected(["(11,2,1)", "(30,2,2)"]));
    assert_eq!(skipped(&cli, &output), all(&[11, 30], "left_by_request"));
    let report = json(&cli, output.file("repair_report", "json"));
    assert_eq!(
        report["changes"]["west"]["rule_matches"],
        json!({"1": "retired", "10": "rule_1", "20": "rule_2"})
    );
}

#[test]
fn conditions_compare_by_type() {
    let [n1, n2] = pair(
        "create table t (id int primary key, n numeric, at timestamptz, r real, s text, none int, \"a b\" bool)",
        [
            "(1, 9, '2024-01-01 10:00:00.5+00', 0.1, 'it''s', null, true)",
            "(1, 10.0, '2024-01-01 10:00+00', 0.2, '', null, false)",
        ],
    );
    let cli = cli![n1.named("east"), n2.named("west")];
    let file = diff(&cli);
    let conditions = [
        ("n1.n < n2.n", true),
        ("n1.n >= n2.n", false),
        ("n2.n = 10 and n1.n != -9.5 AND n1.n <= '9'", true),
        ("east.at > west.at", true),
        ("n2.at = '2024-01-01T11:00:00+01:00'", true),
        ("n1.r = 0.1", true),
        ("n1.s = 'it''s' and n2.s is not null", true),
        (
            "n1.none = n2.none and n1.none = NULL and n1.none IS NULL",
            true,
        ),
        ("n1.n in (1, 9) and n2.n not in (1, null)", true),
        ("not (n1.id = 1 or n1.none > 0)", false),
        ("n1.none is not null and n1.none > 0", false),
        ("(n1.n < n2.n) = n1.\"a b\"", true),
        (
            "n2.commit_ts > n1.commit_ts and \"west\".node_origin = 'local'",
            true,
        ),
    ];
    for (condition, holds) in conditions {
        let rule = json!({"when": condition, "action": {"type": "keep_east"}});
        let plan = json!({"default_action": {"type": "keep_n2"}, "tables": {"public.t": {"rules": [rule]}}});
        let output = with_plan(&cli, &file, &format!("{plan:#}"), &["-y"]).exits(0);
        assert_eq!(output.stdout.contains("rule_0=1"), holds, "{condition}");
    }
}

#[test]
fn custom_builds_a_row_and_keeps_what_it_does_not_name() {
    let [n1, n2] = pair(
        "create table t (id int primary key, a int, b int, n numeric, j jsonb)",
        [
            "(1, 1, 1, 1, null), (2, null, 1, 1, null), (3, 1, 9, 1, null), (4, 1, 1, 1, null)",
            "(1, 2, 2, 1, null), (2, 2, 2, 1, null), (3, 2, 10, 1, null)",
        ],
    );
    let cli = cli![n1, n2];
    let plan = "
tables:
  public.t:
    rules:
      - pk_in: [1, 4]
        action: {type: custom, custom_row: {a: '{{n2.b}}', n: 0.12345678901234567890123, j: {k: [1.10]}}}
      - pk_in: [2]
        action: {type: custom, helpers: {coalesce_priority: [n1, n2]}}
      - pk_in: [3]
        action: {type: custom, helpers: {pick_freshest: {key: b, tie: n1}}}
";
    let output = with_plan(&cli, &diff(&cli), plan, &[])
        .exits(1)
        .says("1 still differ");
    let named = r#"0.12345678901234567890123,"{""k"": [1.10]}""#;
    for (node, own) in [(&n1, 1), (&n2, 2)] {
        assert_eq!(
            rows(node),
            format!("(1,2,{own},{named}) (2,2,1,1,) (3,2,10,1,) (4,1,1,{named})")
        );
    }
    undo(&cli, &output).exits(0);
    assert_eq!(rows(&n2), "(1,2,2,1,) (2,2,2,1,) (3,2,10,1,)");
}

#[test]
fn only_a_plan_that_says_so_writes_over_a_newer_row() {
    let [n1, n2] = pair(T, ["(1, 'a'), (2, 'b'), (3, 'c')", "(2, 'x'), (3, 'x')"]);
    let cli = cli![n1, n2];
    let file = diff(&cli);
    n2.sql("insert into t values (1, 'new'); delete from t where id = 2");
    n1.sql("update t set v = 'new' where id = 3");
    let plan = |more| format!("tables: {{public.t: {{default_action: {{type: keep_n1{more}}}}}}}");
    with_plan(&cli, &file, &plan(""), &[])
        .exits(1)
        .says("3 skipped");
    let output = with_plan(&cli, &file, &plan(", allow_stale_repairs: true"), &[]).exits(1);
    assert_eq!(rows(&n2), "(1,a) (2,b) (3,c)");
    undo(&cli, &output).exits(0);
    assert_eq!(rows(&n2), "(1,new) (3,x)");
}

#[test]
fn the_pairs_of_three_nodes_come_to_one_row() {
    let [n1, n2, n3] = filled(nodes(), T, ["(1, 'a')", "(1, 'b')", "(1, 'c')"]);
    let cli = cli![n1, n2, n3];
    let file = diff(&cli);
    let contrary = "{tables: {public.t: {rules: [{when: \"n2.v = 'b'\", action: {type: keep_n1}}, {when: \"n1.v = 'a'\", action: {type: keep_n2}}]}}, default_action: {type: keep_n1}}";
    with_plan(&cli, &file, contrary, &[])
        .exits(1)
        .says("contradict");
    with_plan(
        &cli,
        &file,
        "tables: {public.t: {default_action: {type: keep_n1}}}",
        &[],
    )
    .exits(0);
    assert_eq!([&n1, &n2, &n3].map(rows), ["(1,a)"; 3]);
}

#[test]
fn a_faulty_plan_shows_its_line_and_writes_nothing() {
    let [n1, n2] = drifted();
    let cli = cli![n1, n2];
    let file = diff(&cli);
    let deep = format!(
        "{{when: '{}n1.id = 1{}', action: {{type: skip}}}}",
        "(".repeat(40),
        ")".repeat(40)
    );
    let repeated = format!(
        "{{when: '{} IN (1, 2)', action: {{type: skip}}}}",
        "9".repeat(300)
    );
    let faults = [
        (
            "{wehn: 'n1.id = 1', action: {type: skip}}",
            "unknown key wehn",
        ),
        ("{action: {type: skip}}", "a rule needs"),
        (
            "{when: 'n1.w = 1', action: {type: skip}}",
            "unknown column w",
        ),
        (
            "{when: 'n3.v = 1', action: {type: skip}}",
            "unknown node n3",
        ),
        ("{when: 'n1.v = 1', action: {type: skip}}", "text = integer"),
        (
            "{when: 'n1.id = 1; drop table t', action: {type: skip}}",
            "unexpected ';'",
        ),
        (
            "{when: 'n1.id', action: {type: skip}}",
            "expected a comparison",
        ),
        (
            "{when: 'n1.v < n2.v', action: {type: skip}}",
            "orders a NULL",
        ),
        (&deep, "nest at most"),
        (&repeated, "a constant before IN is limited"),
        (
            "{pk_in: [seven], action: {type: skip}}",
            "invalid input syntax for type integer",
        ),
        (
            "{pk_in: [{equals: [[1, 2]]}], action: {type: skip}}",
            "one value for each of: id",
        ),
        (
            "{columns_changed: [w], action: {type: skip}}",
            "unknown column w",
        ),
        (
            "{diff_type: [missing_on_n1], action: {type: keep_n1}}",
            "the side that lacks",
        ),
        ("{pk_in: [3], action: {type: keep_n1}}", "n1 lacks the row"),
        (
            "{pk_in: [2], action: {type: apply_from, from: n1, mode: insert}}",
            "cannot repair a row_mismatch",
        ),
        (
            "{pk_in: [2], action: {type: delete, from: n1}}",
            "from does not go with type delete",
        ),
        (
            "{pk_in: [2], action: {type: custom, custom_row: {id: 8}}}",
            "would change the key",
        ),
        (
            "{pk_in: [2], action: {type: erase}}",
            "unknown action erase",
        ),
        ("{pk_in: [2], pk_in: [3]}", "given twice"),
    ];
    for (rule, cause) in faults {
        let plan = format!(
            "default_action: {{type: delete}}\ntables:\n  public.t:\n    rules:\n      - {rule}\n"
        );
        with_plan(&cli, &file, &plan, &[])
            .exits(2)
            .says(cause)
            .says("plan.yaml, line 5")
            .says("5 |       - {");
    }
    let bomb: String = (0..12)
        .map(|n| format!("  a{}: &a{0} [{}]\n", n + 1, format!("*a{n}, ").repeat(9)))
        .collect();
    for (plan, cause) in [
        (
            format!("metadata:\n  a0: &a0 x\n{bomb}").as_str(),
            "a plan is limited",
        ),
        (
            &format!("notes: [&a {}{}]", "a".repeat(1 << 16), ", *a".repeat(1024)),
            "a plan is limited",
        ),
        (
            "default_action: {type: erase}\rtables: {}\rversion: 1",
            "1 | default_action: {type: erase}\n",
        ),
        (
            "tables: {public.t: {rules: [{action: {type: skip}, pk_in: [1, 2,\n3, 4,\nfive,\nsix]}]}}",
            "3 | five",
        ),
        (
            "tables: {public.t: {rules: [{pk_in: [1], action: {type: delete}}]}}",
            "no rule matches",
        ),
        ("tables: {public.u: {}}", "says nothing about public.t"),
        (
            "tables: {public.t: {default_action: {type: delete}}, public.u: {ruels: []}}",
            "unknown key ruels",
        ),
        ("version: 2\ntables: {}", "version 1"),
    ] {
        with_plan(&cli, &file, plan, &[]).exits(2).says(cause);
    }
    assert_eq!(
        [&n1, &n2].map(rows),
        ["(1,a) (2,b) (4,d)", "(2,x) (3,c) (4,d)"]
    );
}

/// A random condition that means the same in SQL, since it meets no NULL.
fn condition(random: &mut fastrand::Rng, depth: usize) -> String {
    let mut inner = || condition(&mut random.fork(), depth.saturating_sub(1));
    let value = |random: &mut fastrand::Rng| {
        random
            .choice(["n1.a", "n1.\"b\"", "1", "-1", "0.5"])
            .unwrap()
    };
    let (left, right) = if depth > 0 {
        (inner(), inner())
    } else {
        Default::default()
    };
    let (a, b, c) = (value(random), value(random), value(random));
    let sign = random
        .choice(["=", "!=", "<>", "<", "<=", ">", ">="])
        .unwrap();
    let not = random.choice(["", "not"]).unwrap();
    match random.usize(..if depth > 0 { 8 } else { 3 }) {
        0 => format!("{a} {sign} {b}"),
        1 => format!("{a} {not} IN ({b}, {c})"),
        2 => format!("{a} is {not} NULL"),
        3 => format!("{left} AND {right}"),
        4 => format!("{left} or {right}"),
        5 => format!("NOT {left}"),
        6 => format!("{not} ({left})"),
        _ => format!("({left}) {sign} ({right})"),
    }
}

#[test]
fn random_conditions_choose_the_rows_that_sql_does() {
    let [n1, n2] = pair(
        "create table t (id int primary key, a int, b numeric)",
        ["", ""],
    );
    n1.sql("insert into t select n, n % 3 - 1, n % 5 / 2.0 - 1 from generate_series(0, 299) n");
    let mut random = fastrand::Rng::with_seed(7);
    let conditions = Vec::from_iter(
        (0..300).map(|id| format!("n1.id = {id} AND ({})", condition(&mut random, 3))),
    );
    let rule = |when| serde_json::json!({"when": when, "action": {"type": "keep_n1"}});
    let rules = Vec::from_iter(conditions.iter().map(rule));
    let plan = serde_json::json!({"default_action": {"type": "skip"}, "tables": {"public.t": {"rules": rules}}});
    let cli = cli![n1, n2];
    with_plan(&cli, &diff(&cli), &plan.to_string(), &[]).exits(1);
    let chosen = n1.column(&format!(
        "select id from t n1 where {} order by id",
        conditions.join(" OR ")
    ));
    assert_eq!(n2.column("select id from t order by id"), chosen);
    assert!(!chosen.is_empty());
}
