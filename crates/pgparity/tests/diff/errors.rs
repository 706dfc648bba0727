//! Each failure is one message that names the node, with status 2.

use sandbox::Options;

use crate::support::*;

#[track_caller]
fn fails_naming(output: Output, node: &str) -> Output {
    let output = unknown(output);
    let messages = Vec::from_iter(output.stderr.lines().filter(|line| line.contains("error:")));
    assert!(
        matches!(messages[..], [message] if message.contains(node)),
        "{output}"
    );
    output
}

#[test]
fn a_node_that_refuses_the_password_or_is_down() {
    let [n1] = nodes_with(&stock(3));
    let server = sandbox::Server::start(&Options::default().password("right")).unwrap();
    let west = format!(
        "west=host=127.0.0.1 port={} user=postgres password=s3cret",
        server.port()
    );
    let cli = cli![n1];
    let run = |extra| {
        cli.run(&diff_with(&["--node", &west, extra]))
            .never_says("s3cret")
    };
    fails_naming(run("--debug"), "west").says("password authentication failed");

    server.stop().unwrap();
    fails_naming(run("--exit-zero"), "west")
        .says("refused")
        .says("help:");
}

#[test]
fn a_missing_database() {
    let [n1, n2] = nodes();
    let lost = format!("{} dbname=absent", n2.node_argument());
    fails_naming(cli![n1].run(&diff_with(&["--node", &lost])), "n2").says("absent");
}

#[test]
fn a_missing_table() {
    let [n1, n2] = nodes();
    let cli = cli![n1, n2];
    fails_naming(cli.run(DIFF), "n1").says("no table t");
    n1.sql(&stock(0));
    fails_naming(cli.run(DIFF), "n2").says("public.t");
    fails_naming(cli![n2.named("a"), n1.named("b")].run(DIFF), "a").says("public.t");
    unknown(cli.run(&["table-diff", "t; drop table t"])).says("no table");
    unknown(cli.run(&["table-diff", "a.b.c"])).says("not a table name");
    unknown(cli.run(&["table-diff", "t_pkey"]));
    assert_eq!(n1.count("t"), 0);
}

#[test]
fn a_denied_permission() {
    let [n1, n2] = nodes_with(&stock(3));
    let role = format!("guest_{}", n2.dbname());
    n2.sql(&format!("create role {role} login"));
    let cli = cli![n1, n2.as_user(&role)];
    fails_naming(cli.run(DIFF), "n2")
        .says("permission denied")
        .says("SELECT");

    n2.sql(&format!("grant select (id) on t to {role}"));
    fails_naming(cli.run(DIFF), "n2").says("permission denied");
    n2.sql(&format!("grant select (qty) on t to {role}"));
    cli.run(DIFF).exits(0);
}

#[test]
fn rows_hidden_by_a_policy() {
    let [n1, n2] = nodes_with(&stock(3));
    let role = format!("tenant_{}", n2.dbname());
    n2.sql(&format!(
        "insert into t values (4, 4); create role {role} login; grant select on t to {role};
         alter table t enable row level security; create policy few on t using (id < 4)"
    ));
    fails_naming(cli![n1, n2.as_user(&role)].run(DIFF), "n2").says("row-level security");
}

#[test]
fn a_locked_table() {
    let [n1, n2] = nodes_with(&stock(3));
    let _holder = n2.begin("lock table t");
    let cli = cli![n1, n2];
    cli.write("pgparity.yaml", "postgres:\n  lock_timeout: 50\n");
    fails_naming(cli.run(DIFF), "n2").says("lock").says("help:");
}

#[test]
fn a_diff_file_that_cannot_be_written() {
    let [n1, n2] = nodes_with(&stock(3));
    n2.sql("delete from t");
    let cli = cli![n1, n2];
    cli.write("taken", "a file, not a folder");
    unknown(cli.run(&diff_with(&["--out-dir", "taken/here", "--exit-zero"]))).says("taken/here");
}
