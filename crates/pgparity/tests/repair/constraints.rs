//! Foreign keys, unique values and sequences.

use sandbox::testing::*;

use crate::*;

const WITH_TRIGGERS_OR_NOT: [&[&str]; 2] = [&["-r", "n1"], &["-r", "n1", "--fire-triggers"]];

#[test]
fn no_foreign_key_is_broken_and_no_delete_cascades() {
    for flags in WITH_TRIGGERS_OR_NOT {
        let definition = "create table parent (id int primary key); insert into parent values (1);
            create table t (id int primary key, parent int references parent);
            create table child (t int references t on delete cascade)";
        let [n1, n2] = pair(definition, ["", "(3, 1), (4, 1), (5, 1)"]);
        n1.sql(
            "insert into parent values (2); insert into t values (1, 1), (2, 2), (3, 2), (6, null)",
        );
        n2.sql("insert into child values (4)");
        let cli = cli![n1, n2];
        let file = diff(&cli);
        repair(&cli, &file, &[flags, &["-y"]].concat())
            .exits(1)
            .says("3 skipped");
        let output = repair(&cli, &file, flags)
            .exits(1)
            .says("repair public.parent first")
            .says("repair public.child first");
        assert_eq!(
            (rows(&n2).as_str(), n2.count("child")),
            ("(1,1) (3,1) (4,1) (6,)", 1)
        );
        assert_eq!(skipped(&cli, &output), all(&[2, 3, 4], "foreign_key"));
    }
}

#[test]
fn a_parent_cannot_go_while_its_child_is_being_inserted() {
    let definition = "create table parent (id int primary key); insert into parent values (1);
        create table t (id int primary key, parent int references parent)";
    let [n1, n2] = pair(definition, ["(1, 1)", ""]);
    let cli = cli![n1, n2];
    let (file, hold) = (diff(&cli), hold_writes(&n2));
    let running = cli.spawn(&["table-repair", "t", "-f", &file, "-r", "n1"]);
    n2.wait_for_blocked();
    let refused = n2
        .try_sql("set lock_timeout = 10; delete from parent")
        .unwrap_err();
    assert_eq!(refused.sqlstate.as_deref(), Some("55P03"));
    drop(hold);
    running.wait().exits(0);
}

const TREE: &str = "create table t (id int primary key, up int references t on delete cascade)";

#[test]
fn rows_that_refer_to_each_other_go_together() {
    for flags in WITH_TRIGGERS_OR_NOT {
        let [n1, n2] = pair(
            TREE,
            [
                "(1, 2), (2, 3), (3, 1), (4, 3)",
                "(4, null), (7, 8), (8, 7)",
            ],
        );
        let cli = cli![n1, n2];
        repair(&cli, &diff(&cli), flags).exits(0);
        assert_eq!(rows(&n2), "(1,2) (2,3) (3,1) (4,3)");
    }
}

#[test]
fn a_skipped_row_holds_back_those_that_depend_on_it() {
    let [n1, n2] = pair(
        TREE,
        [
            "(1, null), (2, 1), (3, 2), (4, null)",
            "(7, null), (8, 7), (9, 8)",
        ],
    );
    let cli = cli![n1, n2];
    let file = diff(&cli);
    n1.sql("update t set up = 4 where id = 1");
    n2.sql("insert into t values (10, 9)");
    repair(&cli, &file, &["-r", "n1"]).exits(1);
    assert_eq!(rows(&n2), "(10,9) (4,) (7,) (8,7) (9,8)");
}

#[test]
fn a_delete_does_not_cascade_to_a_row_that_is_about_to_point_elsewhere() {
    let [n1, n2] = pair(TREE, ["(2, null)", "(1, null), (2, 1)"]);
    let cli = cli![n1, n2];
    repair(&cli, &diff(&cli), &["-r", "n1", "-t"]).exits(1);
    assert_eq!(rows(&n2), "(1,) (2,)");
}

#[test]
fn foreign_keys_of_single_partitions_and_of_defaults_hold() {
    let definition = "create table parent (id int primary key);
        create table t (id int primary key, parent int) partition by range (id);
        create table t1 partition of t for values from (0) to (10);
        create table t2 partition of t for values from (10) to (20)";
    let [n1, n2] = pair(definition, ["(1, 5), (11, 5)", ""]);
    n2.sql("alter table t2 add foreign key (parent) references parent");
    let cli = cli![n1, n2];
    assert_eq!(
        skipped(&cli, &repair_from_n1(&cli).exits(1)),
        all(&[11], "foreign_key")
    );
    n2.sql("delete from t; insert into parent values (5); alter table t add own int default 6 references parent");
    repair_from_n1(&cli)
        .exits(2)
        .says("would make a row break t_own_fkey");
    assert_eq!(rows(&n2), "");
}

#[test]
fn only_rows_caught_in_a_unique_conflict_are_deleted_and_inserted_again() {
    let definition = "create table t (id int primary key, v text, w int); create unique index on t (lower(v)) where id > 0;
        create table log (what text); create table child (t int references t on delete cascade)";
    let [n1, n2] = pair(
        definition,
        [
            "(1, 'a', 0), (2, 'b', 0), (3, 'c', 1), (4, 'd', 0), (5, 'e', 0)",
            "(1, 'B', 0), (2, 'A', 0), (3, 'c', 0), (4, 'e', 0), (6, 'd', 0)",
        ],
    );
    n2.sql(
        "insert into child values (1), (2);
         create function note() returns trigger language plpgsql as 'begin insert into log values (old.id); return null; end';
         create trigger note after delete on t for each row execute function note();
         alter table t enable always trigger note",
    );
    let cli = cli![n1, n2];
    let file = diff(&cli);
    repair(&cli, &file, &["-r", "n1", "-t", "-y"])
        .exits(1)
        .says("deleted and inserted again");
    repair(&cli, &file, &["-r", "n1"]).exits(0);
    assert_eq!((rows(&n2), n2.count("child")), (rows(&n1), 2));
    assert_eq!(
        n2.column("select what from log order by 1"),
        ["1", "2", "6"]
    );
}

#[test]
fn a_value_that_a_staying_row_holds_is_not_taken() {
    for constraint in [
        "unique (v)",
        "unique (v) deferrable initially deferred",
        "exclude (v with =)",
    ] {
        let definition = format!("create table t (id int primary key, v text, {constraint})");
        let [n1, n2] = pair(
            &definition,
            [
                "(1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')",
                "(2, 'c'), (3, 'b'), (9, 'a')",
            ],
        );
        let cli = cli![n1, n2];
        let output = repair(&cli, &diff(&cli), &["-r", "n1", "-P"]).exits(1);
        assert_eq!(rows(&n2), "(2,b) (3,c) (4,d) (9,a)", "{constraint}");
        assert_eq!(skipped(&cli, &output)[0], (1, "unique_conflict".to_owned()));
    }
}

#[test]
fn a_sequence_left_behind_is_reported_with_its_setval() {
    let [n1, n2] = pair(
        "create table t (id serial primary key, n int generated always as identity)",
        ["(default), (default), (default)", ""],
    );
    n2.sql("insert into t overriding system value values (1, 50); select setval('t_n_seq', 50)");
    let cli = cli![n1, n2];
    let output = repair_from_n1(&cli)
        .exits(0)
        .says("public.t_id_seq on n2 is behind")
        .never_says("t_n_seq");
    assert_eq!(rows(&n2), "(1,1) (2,2) (3,3)");
    n2.sql(
        output
            .stdout
            .split_once("run there: ")
            .unwrap()
            .1
            .lines()
            .next()
            .unwrap(),
    );
    assert_eq!(n2.value("insert into t default values returning id"), "4");
}

#[test]
fn functions_in_indexes_and_constraints_find_names_as_for_the_application() {
    let definition = "create table t (id int primary key, v text);
        create function inner_f(text) returns text immutable language sql as 'select lower($1)';
        create function f(text) returns text immutable language plpgsql as 'begin return inner_f($1); end';
        create function g(text) returns bool language plpgsql as 'begin return inner_f($1) <> $$$$; end';
        create unique index on t (f(v)); alter table t add check (g(v))";
    let [n1, n2] = pair(definition, ["(1, 'a'), (2, 'b')", "(1, 'B')"]);
    repair_from_n1(&cli![n1, n2]).exits(0);
    assert_eq!(rows(&n2), "(1,a) (2,b)");
}

#[test]
fn a_deferrable_constraint_of_one_partition_is_checked() {
    for constraint in ["unique (v)", "exclude (v with =)"] {
        let [n1, n2] = pair(
            "create table t (id int, part int, v text) partition by list (part);
             create table strict partition of t for values in (1);
             create table lax partition of t default",
            [
                "(1, 1, 'a'), (2, 1, 'a'), (3, 2, 'a'), (4, 1, 'b'), (5, 1, 'a')",
                "(1, 1, 'a'), (5, 2, 'a')",
            ],
        );
        n2.sql(&format!("alter table strict add {constraint} deferrable"));
        let cli = cli![n1, n2];
        for (filter, id) in [("id < 5", 2), ("id = 5", 5)] {
            let file = diff_with(&cli, &["--key", "id", "-F", filter]);
            let output = repair(&cli, &file, &["-r", "n1"]).exits(1);
            assert_eq!(skipped(&cli, &output), all(&[id], "unique_conflict"));
        }
        assert_eq!(rows(&n2), "(1,1,a) (3,2,a) (4,1,b) (5,2,a)");
    }
}
