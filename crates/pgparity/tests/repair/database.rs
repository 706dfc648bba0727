//! `database-repair`.

use sandbox::testing::*;

use crate::*;

/// Children sort before their parents, so that name order is wrong.
const SHOP: &str = "
    create table z_customer (id serial primary key);
    create table m_order (id int primary key, customer int references z_customer);
    create table a_line (id int primary key, \"order\" int references m_order on delete cascade)";

fn shops() -> [Db; 2] {
    let [n1, n2] = pair(SHOP, ["", ""]);
    n1.sql("insert into z_customer values (default), (default); insert into m_order values (1, 2); insert into a_line values (1, 1)");
    n2.sql("insert into z_customer values (9); insert into m_order values (9, 9); insert into a_line values (9, 9)");
    [n1, n2]
}

fn manifest(cli: &Cli) -> String {
    cli.run(&["database-diff"])
        .exits(1)
        .file("manifest", "json")
        .to_owned()
}

#[test]
fn tables_go_in_foreign_key_order_and_sequences_move_forward() {
    let [n1, n2] = shops();
    let cli = cli![n1, n2];
    let arguments = ["database-repair", "--manifest", &manifest(&cli), "-r", "n1"];
    cli.run(&[&arguments[..], &["--dry-run"]].concat())
        .says("would be moved");
    assert_eq!(n2.value("select is_called from z_customer_id_seq"), "f");
    assert_eq!(n2.column("select id from z_customer"), ["9"]);
    let output = cli
        .run(&arguments)
        .exits(0)
        .says("7 rows in 3 tables, and 1 sequence");
    cli.run(&["database-diff"]).exits(0);
    for table in ["z_customer", "m_order", "a_line"] {
        oracle::assert_same(&n1, &n2, table);
    }
    assert_eq!(n2.value("select nextval('z_customer_id_seq')"), "3");
    cli.run(&arguments).exits(0);
    assert_eq!(n2.value("select nextval('z_customer_id_seq')"), "4");

    for file in output
        .stdout
        .split_once("in this order:")
        .unwrap()
        .1
        .split_whitespace()
    {
        let table = json(&cli, file)["undo"]["table"]
            .as_str()
            .unwrap()
            .to_owned();
        cli.run(&["table-repair", &table, "--undo", file]).exits(0);
    }
    assert_eq!(
        n2.column("select id from a_line union all select id from z_customer"),
        ["9", "9"]
    );
}

#[test]
fn a_fault_in_the_plan_for_any_table_stops_all_writes() {
    let [n1, n2] = shops();
    let cli = cli![n1, n2];
    let manifest = manifest(&cli);
    let run = |tables: &str| {
        cli.write(
            "plan.yaml",
            format!("default_action: {{type: bidirectional}}\ntables: {{{tables}}}"),
        );
        cli.run(&[
            "database-repair",
            "--manifest",
            &manifest,
            "-p",
            "plan.yaml",
        ])
    };
    run(
        "public.z_customer: {}, public.a_line: {rules: [{when: 'n1.x = 1', action: {type: skip}}]}",
    )
    .exits(2)
    .says("unknown column x");
    assert_eq!(n2.count("z_customer"), 1);
    run("public.z_customer: {}")
        .exits(1)
        .says("public.a_line: the plan does not name it");
    assert_eq!((n2.count("z_customer"), n2.count("m_order")), (3, 1));
}

#[test]
fn what_cannot_be_repaired_is_listed_and_one_failure_does_not_stop_the_rest() {
    let [n1, n2] = drifted();
    on_all(
        [&n1, &n2],
        "create table picky (id int primary key); create sequence odd_even increment 2",
    );
    n1.sql(
        "insert into picky values (1); create table only_here (); select setval('odd_even', 10)",
    );
    n2.sql("alter table picky add check (id > 1)");
    let cli = cli![n1, n2];
    cli.run(&["database-repair", "--manifest", &manifest(&cli), "-r", "n1"])
        .exits(2)
        .says("NOT REPAIRED  public.picky")
        .says("public.only_here: it is missing on n2")
        .says("public.odd_even on n2: the nodes hand out different series");
    assert_eq!(rows(&n2), rows(&n1));
}

#[test]
fn a_table_that_fails_leaves_the_next_a_session_to_write_in() {
    let tables = ["a", "b", "c", "d"];
    let create = tables.map(|name| format!("create table {name} (id int primary key)"));
    let [n1, n2] = pair(&create.join("; "), ["", ""]);
    for name in tables {
        n1.sql(&format!("insert into {name} values (1)"));
    }
    let cli = cli![n1, n2];
    let file = manifest(&cli);
    n2.sql("alter table b add check (id > 1)");
    cli.run(&["database-repair", "--manifest", &file, "-r", "n1"])
        .exits(2)
        .says("NOT REPAIRED  public.b");
    assert_eq!(tables.map(|name| n2.count(name)), [1, 0, 1, 1]);
}

#[test]
fn a_link_that_failed_for_one_table_holds_back_the_next() {
    let [n1, n2] = pair(
        &format!("{T}; create table u (like t including all)"),
        ["", ""],
    );
    let _link = n2.subscribe(&n1, "table t, u", "");
    n2.sql("insert into t values (1, 'x')");
    n1.sql("insert into t values (1, 'a'); insert into u values (1, 'a')");
    let cli = cli![n1, n2];
    let arguments = [
        "database-repair",
        "--manifest",
        &manifest(&cli),
        "-r",
        "n1",
        "--json",
    ];
    let tables = cli.run(&arguments).exits(1).json()["tables"].clone();
    let queued = |at: usize| tables[at]["skip_reasons"]["possibly_queued"].as_u64();
    assert_eq!([0, 1].map(queued), [Some(1); 2]);
    assert_eq!((rows(&n2), n2.count("u")), ("(1,x)".to_owned(), 0));
}
