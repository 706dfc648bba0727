//! `--emit-sql`.

use sandbox::testing::*;

use crate::*;

fn psql(cli: &Cli, node: &Db) -> (bool, String) {
    let output = node
        .client("psql")
        .args(["-X", "-f"])
        .arg(cli.dir().join("fix.sql"))
        .output()
        .unwrap();
    (
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn the_script_changes_nothing_until_it_is_run_and_keeps_its_guards() {
    let definition = "create table parent (id int primary key); insert into parent values (1);
        create table t (id int primary key, v text unique, parent int references parent)";
    let hostile = r"(1, E'''); drop table t; --\n\\! :x $pgparity$ \\.', null)";
    let ours = format!(
        "{hostile}, (2, 'b', null), (3, 'c', null), (4, 'd', null), (5, 'e', 1), (7, 'g', null)"
    );
    let [n1, n2] = pair(
        definition,
        [
            &ours,
            "(2, 'c', null), (3, 'b', null), (4, 'x', null), (6, 'f', null)",
        ],
    );
    let (cli, before) = (cli![n1, n2], rows(&n2));
    let file = diff(&cli);
    repair(&cli, &file, &["-r", "n1", "--emit-sql", "fix.sql"]).exits(0);
    repair(&cli, &file, &["-r", "n1", "--emit-sql", "fix.sql"])
        .exits(2)
        .says("fix.sql exists");
    assert_eq!(rows(&n2), before);
    let (ran, text) = psql(&cli, &n1);
    assert!(!ran && text.contains("this script repairs n2"), "{text}");

    n2.sql("update t set v = 'new' where id = 4; delete from parent; insert into t values (7, 'new too')");
    let (ran, text) = psql(&cli, &n2);
    assert!(
        ran && text.contains("has changed since the diff")
            && text.contains("repair public.parent first"),
        "{text}"
    );
    let differing = oracle::differing(&n1, &n2, "t")
        .into_iter()
        .flatten()
        .flatten();
    assert_eq!(Vec::from_iter(differing), ["4", "5", "7"]);
    assert_eq!(n2.count("t where v like 'new%'"), 2);
}

#[test]
fn one_script_serves_each_target_of_a_table_without_a_key() {
    let each = [
        "(1, null), (1, null), (2, 'b')",
        "(1, null), (3, 'c'), (3, 'c')",
        "(2, 'b'), (2, 'b'), (2, 'b')",
    ];
    let [n1, n2, n3] = filled(nodes(), "create table t (id int, v text)", each);
    let cli = cli![n1, n2, n3];
    repair(&cli, &diff(&cli), &["-r", "n1", "--emit-sql", "fix.sql"]).exits(0);
    for node in [&n2, &n3, &n2] {
        let (ran, text) = psql(&cli, node);
        assert!(ran, "{text}");
        assert_eq!(rows(node), "(1,) (1,) (2,b)");
    }
}
