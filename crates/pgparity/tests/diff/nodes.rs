//! Two nodes, or any number more.

use serde_json::json;

use crate::support::*;

#[test]
fn of_three_nodes_the_odd_one_out_is_named() {
    let [n1, n2, n3] = nodes_with(&stock(100));
    let cli = cli![n1, n2, n3];
    cli.run(DIFF).exits(0);

    n2.sql("update t set qty = 0 where id = 5; delete from t where id = 6");
    let output = cli
        .run(DIFF)
        .exits(1)
        .says("n2 is the odd one out in 2 rows");
    let file = output
        .never_says("n1 is the odd")
        .never_says("n1/n3")
        .diff_file();
    assert_eq!(
        file["summary"]["diff_rows_count"],
        json!({"n1/n2": 2, "n2/n3": 2})
    );
    assert_eq!(
        file["summary"]["odd_one_out"],
        json!({"n1": 0, "n2": 2, "n3": 0})
    );
    assert_eq!(
        Vec::from_iter(file["diffs"].as_object().unwrap().keys()),
        ["n1/n2", "n2/n3"]
    );

    cli.run(&diff_with(&["--nodes", "n1,n3"])).exits(0);
}

#[test]
fn no_node_is_the_odd_one_out_when_all_disagree() {
    let [n1, n2, n3] = nodes_with(&stock(3));
    n2.sql("update t set qty = 20 where id = 1");
    n3.sql("update t set qty = 30 where id = 1");
    let file = cli![n1, n2, n3]
        .run(DIFF)
        .exits(1)
        .never_says("odd one out")
        .diff_file();
    assert_eq!(
        file["summary"]["diff_rows_count"],
        json!({"n1/n2": 1, "n1/n3": 1, "n2/n3": 1})
    );
}

#[test]
fn every_pair_of_many_nodes_is_counted_as_plain_sql_does() {
    let [first] = nodes();
    let all = Vec::from_iter((1..=9).map(|n| first.sibling(&format!("n{n}"), "")));
    for (node, n) in all.iter().zip(1..) {
        node.sql(&stock(50));
        node.sql(&format!(
            "update t set qty = {n} % 3 where id = 1; delete from t where id = 10 + {n} / 2;
             insert into t select 99, 0 where {n} = 9"
        ));
    }
    let cli = Cli::new(env!("CARGO_BIN_EXE_pgparity"), &Vec::from_iter(&all));
    let file = cli.run(DIFF).exits(1).diff_file();
    for (at, a) in all.iter().enumerate() {
        for b in &all[at + 1..] {
            let pair = format!("{}/{}", a.name, b.name);
            let counted = file["summary"]["diff_rows_count"][&pair]
                .as_u64()
                .unwrap_or(0);
            assert_eq!(
                counted as usize,
                oracle::differing(a, b, "t").len(),
                "{pair}"
            );
        }
    }
}

#[test]
fn one_database_under_two_addresses_is_refused() {
    let [n1, n2] = nodes_with(&stock(3));
    let (_proxy, again) = n1.named("again").proxied();
    unknown(cli![n1, again].run(DIFF))
        .says("same database")
        .says("again")
        .says("n1");
    unknown(cli![n1, n2, again].run(DIFF)).says("same database");
}

#[test]
fn one_node_is_not_a_comparison() {
    let [n1] = nodes_with(&stock(3));
    unknown(cli![n1].run(DIFF)).says("two nodes");
}

#[test]
fn a_role_with_only_select_can_scan_and_nothing_is_written() {
    let [n1, n2] = nodes_with(SPREAD);
    let role = format!("reader_{}", n1.dbname());
    on_all(
        [&n1, &n2],
        &format!(
            "create role {role} login; grant select on t to {role};
             alter role {role} set default_transaction_read_only = on;
             revoke all on database {0} from public; grant connect on database {0} to {role}",
            n1.dbname()
        ),
    );
    n2.sql("delete from t where id = 9");
    let objects = "select (select count(*) from pg_class), (select count(*) from pg_proc),
                          (select count(*) from pg_namespace), (select count(*) from pg_extension)";
    let before = n1.sql(objects);

    let output = cli![n1.as_user(&role), n2.as_user(&role)].run(DIFF);
    assert_eq!(reported_ids(&output), [9]);
    assert_eq!(output.diff_file()["summary"]["primary_key"], json!(["id"]));
    cli![n1, n2].run(DIFF).exits(1);
    assert_eq!(n1.sql(objects), before);
}
