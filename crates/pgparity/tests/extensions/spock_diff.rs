//! Spock's sets and subscriptions.

use sandbox::testing::*;

use crate::spock::two_way;

#[test]
fn sets_are_compared_and_name_the_tables_to_compare() {
    let [n1, n2] = two_way(
        |node| {
            _ = node.sql("create table a (id int primary key); create table b (id int primary key)")
        },
        "select spock.repset_add_all_tables('default', '{public}')",
    );
    let cli = cli![n1, n2];
    cli.run(&["spock-diff"])
        .exits(0)
        .says("MATCH  spock")
        .says("subscription from_n1 to spock_n1");
    cli.run(&["database-diff"]).exits(0);

    n2.sql("select spock.repset_remove_table('default', 'b')");
    n2.sql("insert into b values (1)");
    cli.run(&["spock-diff"])
        .exits(1)
        .says("public.b is in default on n1, and not replicated on n2");
    cli.run(&["repset-diff", "default"])
        .exits(1)
        .says("1 of 2 tables differs");
}
