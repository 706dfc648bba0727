//! `pgparity demo`.

use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use crate::support::*;

/// The binary with a temporary folder of its own, and the user's settings aimed at real nodes.
fn demo() -> (Cli, TempDir) {
    let scratch = TempDir::new().unwrap();
    std::fs::set_permissions(&scratch, PermissionsExt::from_mode(0o755)).unwrap();
    let initdb = sandbox::Binaries::find().unwrap().path("initdb");
    let cli = cli![]
        .env("TMPDIR", scratch.path().to_str().unwrap())
        .env(
            "PGPARITY_PG_BIN",
            initdb.parent().unwrap().to_str().unwrap(),
        )
        .env("PGSERVICEFILE", "production.conf")
        .env("PGOPTIONS", "-c default_transaction_read_only=on")
        .env("PGSSLMODE", "verify-full");
    (cli, scratch)
}

fn is_empty(dir: &std::path::Path) -> bool {
    dir.read_dir().unwrap().next().is_none()
}

#[test]
fn it_shows_each_command_and_leaves_nothing() {
    let (cli, scratch) = demo();
    let output = cli
        .run(&["demo"])
        .exits(0)
        .says("$ pgparity table-diff orders");
    assert_eq!(
        output.stdout.matches("3 of 300,000 rows differ").count(),
        2,
        "{output}"
    );
    let (_, after_the_repair) = output.stdout.split_once("$ pgparity table-repair").unwrap();
    assert!(after_the_repair.contains("TABLES MATCH"), "{output}");
    assert!(
        [scratch.path(), cli.dir(), cli.home()]
            .into_iter()
            .all(is_empty)
    );
}

#[test]
fn it_cleans_up_after_ctrl_c() {
    let (cli, scratch) = demo();
    let running = cli.spawn(&["demo"]);
    wait_until("the nodes' folders", || !is_empty(scratch.path()));
    running.signal("SIGINT");
    running.wait().exits(2).says("cancelled");
    assert!(is_empty(scratch.path()));
}

#[test]
fn without_postgresql_it_says_what_to_install() {
    let output = cli![].env("PGPARITY_PG_BIN", "nowhere").run(&["demo"]);
    output
        .exits(2)
        .says("initdb")
        .says("install the PostgreSQL server");
}
