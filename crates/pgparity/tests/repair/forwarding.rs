//! Writes that replication sends on: n1 publishes to n2, and n3 is linked to neither.

use sandbox::testing::*;

use crate::*;

const UNIQUE: &str = "create table t (id int primary key, v text unique)";

fn linked(definition: &str, rows: [&str; 3]) -> ([Db; 3], Subscription) {
    let nodes = filled(nodes(), definition, rows);
    let link = nodes[1].subscribe(&nodes[0], "table t", "copy_data = false");
    (nodes, link)
}

#[test]
fn a_change_that_is_skipped_on_the_subscriber_is_skipped_on_its_publisher() {
    let old = "(1, 'parent'), (2, 'old'), (3, 'old'), (4, 'gone')";
    let ([n1, n2, n3], link) = linked(T, [old, old, "(2, 'new'), (3, 'new')"]);
    n2.sql("create table child (id int references t); insert into child values (1)");
    let cli = cli![n1, n2, n3];
    let file = diff(&cli);
    n2.sql("update t set v = 'newer' where id = 2");
    repair(&cli, &file, &["-r", "n3"])
        .exits(1)
        .says("where the row is skipped");
    link.catch_up();
    assert_eq!(rows(&n1), "(1,parent) (2,old) (3,new)");
    assert_eq!(rows(&n2), "(1,parent) (2,newer) (3,new)");
}

#[test]
fn a_row_that_needs_one_skipped_downstream_is_skipped_too() {
    let ([n1, n2, n3], link) = linked(
        "create table t (id int primary key, up int references t)",
        ["(1, null), (2, 1)", "(1, null), (2, null)", ""],
    );
    n2.sql("create table child (id int references t); insert into child values (2)");
    let cli = cli![n1, n2, n3];
    let file = diff(&cli);
    repair(&cli, &file, &["-r", "n3"]).exits(1);
    link.catch_up();
    assert_eq!(rows(&n1), "(1,) (2,1)");
}

#[test]
fn a_write_that_is_sent_on_respects_the_constraints_of_the_subscriber() {
    for compared in ["n1,n2,n3", "n1,n3"] {
        let truth = "(1, 'taken'), (2, 'orphan'), (3, 'fine'), (8, 'also taken'), (9, 'own')";
        let old = "(7, 'parent'), (8, 'old'), (9, 'own')";
        let ([n1, n2, n3], link) = linked(T, [old, old, truth]);
        n2.sql(
            "create table parent (v text primary key);
             insert into parent values ('taken'), ('also taken'), ('fine'), ('old'), ('own'), ('parent');
             alter table t add unique (v), add foreign key (v) references parent;
             create table child (id int references t); insert into child values (7)",
        );
        let cli = cli![n1, n2, n3];
        let file = diff_with(&cli, &["-n", compared]);
        n2.sql("insert into t values (10, 'taken'), (11, 'also taken')");
        repair(&cli, &file, &["-r", "n3"]).exits(1);
        link.catch_up();
        assert_eq!(rows(&n1), "(3,fine) (7,parent) (8,old) (9,own)");
        assert_eq!(
            rows(&n2),
            "(10,taken) (11,\"also taken\") (3,fine) (7,parent) (8,old) (9,own)"
        );
    }
}

#[test]
fn an_insert_may_take_a_value_that_the_subscriber_gives_up() {
    let ([n1, n2, n3], link) = linked(UNIQUE, ["", "(2, 'a')", "(1, 'a')"]);
    let cli = cli![n1, n2, n3];
    let repaired = repair(&cli, &diff(&cli), &["-r", "n3"]).exits(0);
    link.catch_up();
    assert_eq!([&n1, &n2].map(rows), ["(1,a)"; 2]);
    undo(&cli, &repaired).exits(0);
    link.catch_up();
    assert_eq!([&n1, &n2].map(rows), ["", "(2,a)"]);
}

#[test]
fn undoing_a_delete_does_not_send_the_row_to_the_source_of_truth() {
    let ([n1, n2, _], link) = linked(T, ["(1, 'a')", "", ""]);
    let cli = cli![n1, n2];
    let repaired = repair(&cli, &diff(&cli), &["-r", "n2"]).exits(0);
    undo(&cli, &repaired)
        .exits(2)
        .says("would insert them on n2 too");
    link.catch_up();
    assert_eq!([&n1, &n2].map(rows), [""; 2]);
}

#[test]
fn rows_move_aside_only_where_the_subscriber_gets_them_whole() {
    let (old, new) = ("(1, 'a'), (2, 'b')", "(1, 'b'), (2, 'a')");
    let ([n1, n2, n3], link) = linked(UNIQUE, [old, old, new]);
    n2.sql("alter table t add note text; update t set note = 'own'");
    // The subscriber is compared, then only named, then not even that.
    for (cli, compared) in [
        (cli![n1, n2, n3], "n1,n2,n3"),
        (cli![n1, n2, n3], "n1,n3"),
        (cli![n1, n3], "n1,n3"),
    ] {
        let file = diff_with(&cli, &["--columns", "id,v", "-n", compared]);
        repair(&cli, &file, &["-r", "n3"])
            .exits(1)
            .says("deleted and inserted again");
        link.catch_up();
        assert_eq!([&n1, &n2].map(rows), ["(1,a) (2,b)", "(1,b,own) (2,a,own)"]);
    }
    n2.sql("alter table t drop note");
    let cli = cli![n1, n2, n3];
    repair(&cli, &diff(&cli), &["-r", "n3"]).exits(0);
    link.catch_up();
    assert_eq!([&n1, &n2].map(rows), ["(1,b) (2,a)"; 2]);
}
