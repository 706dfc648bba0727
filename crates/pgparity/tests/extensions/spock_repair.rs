//! Repairs under Spock.

use sandbox::testing::*;

use crate::spock::two_way;

#[test]
fn a_repair_is_not_sent_to_the_other_node() {
    let [n1, n2] = two_way(
        |node| {
            node.sql(&format!(
                "create table t (id int primary key, v text);
                 insert into t values (1, '{0}'), (ascii(right('{0}', 1)), '{0}')",
                node.name
            ));
        },
        "select spock.repset_add_table('default', 't')",
    );
    let cli = cli![n1, n2];
    let (rows, versions) = (
        "select t::text from t order by id",
        "select xmin from t order by id",
    );
    let (untouched, original) = (n1.column(versions), n2.column(rows));
    let diff = cli.run(&["table-diff", "t"]).exits(1);
    for flags in [&[][..], &["--preserve-origin"]] {
        let repair = ["table-repair", "t", "-f", diff.diff_path(), "-r", "n1"];
        let repaired = cli.run(&[&repair, flags].concat()).exits(0);
        assert_eq!(n2.column(rows), ["(1,n1)", "(49,n1)"]);
        cli.run(&["table-repair", "t", "--undo", repaired.file("undo", "json")])
            .exits(0);
        assert_eq!(n2.column(rows), original);
    }
    n2.sql("insert into t values (99, 'after')");
    n1.wait_for("select count(*) = 1 from t where id = 99");
    assert_eq!(n1.column(versions)[..2], untouched);
}
