//! A tree that version 0.1.0 built is used as it stands.

use super::*;

const ROWS: &str = "create table t(id int primary key, v int, body text);
    insert into t select g, g, repeat('x', 1500) from generate_series(1, 400) g";

/// The record as that version wrote it, but for what names the server and the table.
const RECORD: &str = r#"{"format_version":1,"schema":"public","table":"t","members":MEMBERS,"key":["id"],
    "rows":400,"bytes":655360,"layout":[{"name":"id","operators":"pg_catalog","collation":null,"base_type":"integer"}],
    "built":{"recipe":{"seed":9587504424451689452,"columns":[{"name":"body","kind":"text","fixed_scale":false},
    {"name":"id","kind":"int4","fixed_scale":false},{"name":"v","kind":"int4","fixed_scale":false}],
    "key":[{"name":"id","kind":"int4","fixed_scale":false}],"utf8":false,"hashes_bytea":BYTEA},
    "fingerprint":FINGERPRINT,"at":"2027-01-02T12:42:44Z"}}"#;

const LEAVES: &str = "(1, 175, 0, -40820065116889006664, null),
    (-7343117729947515456, 137, 2821, 12048774718745488324, 176),
    (-261017435322912128, 44, 1266, 46699901349282260437, 313),
    (-407269199406356928, 19, 3366, -1184390726910157258, 357),
    (-7729212575132278528, 21, 545, -23432500420784672793, 376),
    (1580568665334851968, 4, 1449, -10707209406255189122, 397)";

fn store_old_tree(db: &Db) {
    let (leaves, groups, state) = (ours(db, "leaves"), ours(db, "groups"), ours(db, "state"));
    let comment = |table| format!("obj_description('{table}'::regclass)::jsonb");
    let now = |path: &str| db.value(&format!("select {} #> '{{{path}}}'", comment(&leaves)));
    let record = RECORD
        .replace("MEMBERS", &now("members"))
        .replace("BYTEA", &now("built,recipe,hashes_bytea"))
        .replace("FINGERPRINT", &now("built,fingerprint"));
    let store = db.value(&format!(
        r#"select {} || '{{"format_version": 1}}'"#,
        comment(&state)
    ));
    db.sql(&format!(
        "comment on table {leaves} is $${record}$$; comment on table {state} is $${store}$$;
         truncate {leaves}, {groups}; insert into {leaves} values {LEAVES};
         insert into {groups} select grp, rows, sum from {leaves}"
    ));
}

#[test]
fn a_tree_of_format_1_follows_changes_without_a_rebuild() {
    let [n1, n2] = own_pair();
    let cli = built_from(&n1, &n2, ROWS);
    store_old_tree(&n1);
    store_old_tree(&n2);
    diff(&cli).exits(0).never_says("rebuilding");

    n1.sql("delete from t where id in (176, 200); insert into t select g from generate_series(401, 500) g");
    let output = diff(&cli).never_says("rebuilding");
    assert_eq!(reported(&output), oracle::differing(&n1, &n2, "t"));
    cli.run(&["mtree", "verify", "t"])
        .exits(0)
        .never_says("rebuilding");
    let odd_sized = format!("{} where tag <> 1 and tag % 64 <> 0", ours(&n1, "leaves"));
    assert_eq!(n1.count(&odd_sized), 0);
}

#[test]
fn a_tree_that_wrong_pruning_may_have_damaged_is_rebuilt_once() {
    let [n1, n2] = nodes();
    let cli = built_from(
        &n1,
        &n2,
        "create table t(a int, b int, primary key (a, b)) partition by range (a, b);
         create table rest partition of t default; insert into t values (1, 1)",
    );
    let leaves = ours(&n1, "leaves");
    let record = n1.value(&format!(
        r#"select obj_description('{leaves}'::regclass)::jsonb || '{{"format_version": 1}}'"#
    ));
    n1.sql(&format!("comment on table {leaves} is $${record}$$"));
    diff(&cli).exits(0).says("n1: rebuilding");
    diff(&cli).exits(0).never_says("rebuilding");
}
