//! The foreign keys that came with PostgreSQL 18: those over periods, and those not enforced.

use sandbox::testing::*;

use crate::*;

fn nodes_of_18(definition: &str) -> [Db; 2] {
    filled(newest_nodes(), definition, [""; 2])
}

#[test]
fn a_foreign_key_that_is_not_enforced_holds_no_row_back() {
    let [n1, n2] = nodes_of_18(
        "create table parent (id int primary key);
         create table t (id int primary key, parent int references parent not enforced)",
    );
    n1.sql("insert into t values (1, 7)");
    repair_from_n1(&cli![n1, n2]).exits(0);
    assert_eq!(rows(&n2), "(1,7)");
}

#[test]
fn a_row_is_written_only_if_its_parents_cover_all_of_its_period() {
    let [n1, n2] = nodes_of_18(
        "create extension btree_gist;
         create table parent (id int, during int4range, primary key (id, during without overlaps));
         insert into parent values (1, '[0,10)'), (1, '[10,20)');
         create table t (id int primary key, parent int, during int4range,
                         foreign key (parent, period during) references parent)",
    );
    n1.sql(
        "insert into parent values (1, '[20,30)');
         insert into t values (1, 1, '[5,15)'), (2, 1, '[15,25)'), (3, 1, null)",
    );
    let cli = cli![n1, n2];
    let output = repair_from_n1(&cli).exits(1);
    assert_eq!(skipped(&cli, &output), all(&[2], "foreign_key"));
    assert_eq!(n2.column("select id from t order by id"), ["1", "3"]);
}

#[test]
fn a_parents_period_does_not_shrink_from_under_its_children() {
    let keyed = ", n serial primary key";
    for (key, flags) in [("", &[][..]), (keyed, &[]), (keyed, &["--fire-triggers"])] {
        let [n1, n2] = nodes_of_18(&format!(
            "create extension btree_gist;
             create table t (id int, during int4range, unique (id, during without overlaps){key});
             insert into t values (1, '[0,20)'), (2, '[0,20)');
             create table child (t int, during int4range,
                                 foreign key (t, period during) references t (id, period during))"
        ));
        n1.sql("update t set during = '[0,10)'");
        n2.sql("insert into child values (1, '[5,15)'), (2, '[2,8)')");
        let cli = cli![n1, n2];
        repair(&cli, &diff(&cli), &[&["-r", "n1"], flags].concat())
            .exits(1)
            .says("repair public.child first");
        let periods = n2.column("select during from t order by id");
        assert_eq!(periods, ["[0,20)", "[0,10)"]);
    }
}
