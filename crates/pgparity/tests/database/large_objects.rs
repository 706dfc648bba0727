//! Large objects, which logical replication does not carry.

use sandbox::testing::*;

use crate::Manifest;

#[test]
fn missing_and_changed_objects_are_named_among_many() {
    let [n1, n2] = nodes();
    on_all(
        [&n1, &n2],
        "select lo_from_bytea(g, int4send(g)) from generate_series(100001, 105200) g;
         select lo_from_bytea(1, ''), lo_create(2), lo_create(4294967295), lo_create(4), lo_create(5);
         select lo_from_bytea(3, convert_to(repeat('x', 2 << 20), 'UTF8'))",
    );
    // Equal contents, stored with a hole on one node only.
    n1.sql("select lo_put(2, 9000, 'a')");
    n2.sql("select lo_put(2, 0, decode(repeat('00', 9000), 'hex') || 'a'::bytea)");
    let cli = cli![n1, n2];
    let manifest = Manifest::of(&cli.run(&["database-diff"]).exits(0));
    assert_eq!(
        manifest.object("5,206 large objects")["status"],
        "identical"
    );

    n2.sql(
        r"select lo_unlink(105100), lo_put(3, (2 << 20) - 1, 'y'), lo_put(4, 0, '\x00'), lo_put(4294967295, 0, 'z');
          grant select on large object 5 to pg_monitor",
    );
    Manifest::of(&cli.run(&["database-diff"]).exits(1)).assert_others([
        ("105100", "missing"),
        ("3", "different"),
        ("4", "different"),
        ("4294967295", "different"),
        ("5", "different"),
    ]);
    cli.run(&["database-diff", "--skip", "large-objects"])
        .exits(0);
}

#[test]
fn an_object_that_the_role_may_not_read_is_unknown() {
    let [n1, n2] = nodes();
    let role = format!("{}_reader", n1.dbname());
    on_all(
        [&n1, &n2],
        &format!(
            "create role {role} login; select lo_create(1), lo_create(2); grant select on large object 1 to {role}"
        ),
    );
    let [r1, r2] = [&n1, &n2].map(|node| node.as_user(&role));
    let output = cli![r1, r2]
        .run(&["database-diff"])
        .exits(2)
        .says("SELECT ON LARGE OBJECT");
    Manifest::of(&output).assert_others([("2", "unknown")]);
}
