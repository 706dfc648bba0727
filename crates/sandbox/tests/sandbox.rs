//! The sandbox keeps its own promises.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use pgparity_sandbox::testing::{cases, nodes, on_all, oracle, own_nodes, wait_until};
use pgparity_sandbox::{Options, Server};

const TABLE: &str = "create table t (id int primary key, v numeric)";

#[test]
fn a_subscription_replicates_and_leaves_no_slot() {
    let [n1, n2] = nodes();
    on_all([&n1, &n2], TABLE);
    n1.sql("insert into t values (1, 1.0)");
    let subscription = n2.subscribe(&n1, "all tables", "");
    n1.sql("insert into t values (2, 2), (3, 3)");
    subscription.catch_up();
    n2.sql("update t set v = 1 where id = 1; update t set v = 0 where id = 3");
    assert_eq!(oracle::differing(&n1, &n2, "t"), [[Some("3".into())]]);

    let observer = n1.sibling("observer", "");
    drop((subscription, n1, n2));
    assert_eq!(observer.count("pg_replication_slots"), 0);
}

#[test]
fn a_standby_follows_and_a_crash_empties_unlogged_tables() {
    let [primary] = own_nodes([&Options::default()]);
    let standby = primary.standby("n2");
    primary.sql("create table t as select 1; create unlogged table u as select 1");
    standby.replay(&primary);
    assert_eq!(standby.count("t"), 1);

    primary.server().restart().unwrap();
    assert_eq!(primary.count("u"), 1);
    primary.server().crash().unwrap();
    primary.server().resume().unwrap();
    assert_eq!((primary.count("t"), primary.count("u")), (1, 0));
}

#[test]
fn the_proxy_counts_round_trips_and_cuts() {
    let [node] = nodes();
    let (proxy, behind) = node.proxied();
    let mut session = behind.session();
    let before = proxy.round_trips();
    session.sql("select 1");
    session.sql("select 2");
    assert_eq!(proxy.round_trips() - before, 2);
    proxy.cut();
    assert!(session.try_sql("select 3").is_err());
}

#[test]
fn a_server_does_not_outlive_a_killed_process() {
    if std::env::var_os("SANDBOX_VICTIM").is_some() {
        let server = Server::start(&Options::default()).unwrap();
        eprintln!("{} {}", server.port(), server.data_dir().display());
        loop {
            std::thread::park();
        }
    }
    let mut victim = Command::new(std::env::current_exe().unwrap())
        .args(["a_server_does_not_outlive", "--nocapture"])
        .env("SANDBOX_VICTIM", "1")
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(victim.stderr.take().unwrap()).lines();
    let line = lines.next().unwrap().unwrap();
    let (port, dir) = line.split_once(' ').unwrap();
    let address = format!("127.0.0.1:{port}");
    assert!(TcpStream::connect(&address).is_ok());

    victim.kill().unwrap();
    victim.wait().unwrap();
    wait_until("the data to go", || !std::path::Path::new(dir).exists());
    assert!(TcpStream::connect(&address).is_err());
}

#[test]
fn plain_sql_agrees_with_every_case() {
    cases::each(
        |_| true,
        |case, n1, n2| {
            oracle::assert_same(n1, n2, case.sql_table);
            case.drift(n1, n2);
            let differing = oracle::differing(n1, n2, case.sql_table);
            assert_eq!(differing.len() as u64, case.differing);
        },
    );
}
