//! Sequences: one that is behind is named, with the statement that brings it level.

use sandbox::Options;
use sandbox::testing::*;

use crate::{Manifest, text};

#[test]
fn running_each_setval_makes_the_next_values_equal() {
    let [n1, n2] = nodes();
    on_all(
        [&n1, &n2],
        r#"create table t (id serial); create sequence "It's\down" increment -2; create sequence unused;
           create sequence restarted; create sequence level; create sequence top"#,
    );
    n1.sql(
        "select setval('t_id_seq', 41), setval('restarted', 9, false), setval('level', 7), setval('top', 9223372036854775806)",
    );
    n2.sql(r#"select setval('"It''s\down"', -11), setval('level', 8, false)"#);
    let cli = cli![n1, n2];
    let output = cli.run(&["database-diff"]).exits(1);
    let output = output.says(r#"SELECT setval('"public"."t_id_seq"', 41, true);"#);
    let manifest = Manifest::of(&output);
    let behind = ["t_id_seq", r"It's\down", "restarted", "top"];
    assert_eq!(manifest.others().len(), behind.len());
    for name in behind {
        let lag = &manifest.object(&format!("public.{name}"))["behind"][0];
        let node = if lag["node"] == "n1" { &n1 } else { &n2 };
        node.sql(text(&lag["setval"]));
    }
    cli.run(&["database-diff"]).exits(0);
    let next = "select nextval(oid) from pg_class where relkind = 'S' order by relname";
    assert_eq!(
        n1.column(next),
        ["-13", "8", "9", "42", "9223372036854775807", "1"]
    );
    assert_eq!(
        n2.column(next),
        ["-13", "8", "9", "42", "9223372036854775807", "1"]
    );
}

#[test]
fn a_standby_that_runs_ahead_is_not_drift_and_a_paused_one_is_behind() {
    let [n1] = own_nodes([&Options::default()]);
    n1.sql("create sequence plain; create table t (id serial)");
    let n2 = n1.standby("n2");
    n1.sql("insert into t values (default); select nextval('plain')");
    n2.replay(&n1);
    assert_eq!(
        [&n1, &n2].map(|n| n.value("select last_value from plain")),
        ["1", "33"]
    );
    let cli = cli![n1, n2];
    cli.run(&["database-diff"])
        .exits(0)
        .says("n1 -> n2 (physical)");

    n2.sql("select pg_wal_replay_pause()");
    n2.wait_for("select pg_get_wal_replay_pause_state() = 'paused'");
    n1.sql("select setval('plain', 500)");
    Manifest::of(&cli.run(&["database-diff"]).exits(1))
        .assert_others([("public.plain", "different")]);
}

#[test]
fn a_sequence_that_cannot_be_read_is_unknown_and_the_others_are_compared() {
    let [n1, n2] = nodes();
    let role = format!("{}_reader", n1.dbname());
    on_all(
        [&n1, &n2],
        &format!(
            "create role {role} login; create sequence a; create sequence b; grant select on a to {role}"
        ),
    );
    n1.sql("select nextval('a')");
    let [r1, r2] = [&n1, &n2].map(|node| node.as_user(&role));
    let output = cli![r1, r2]
        .run(&["database-diff"])
        .exits(2)
        .says("permission denied for sequence b");
    Manifest::of(&output).assert_others([("public.a", "different"), ("public.b", "unknown")]);
    let output = cli![r1, r2]
        .run(&["database-diff", "--skip", "sequences"])
        .exits(0);
    Manifest::of(&output).assert_others([("public.a", "skipped"), ("public.b", "skipped")]);
}
