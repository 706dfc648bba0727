//! Roles, diff files, PgBouncer and `pgbench`. `PGPARITY_LOAD_RUNS` sets how often each comparison under load
//! is made.

use std::collections::BTreeSet;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use sandbox::testing::*;

/// The node as a role that may only read the tables now in `public`.
pub fn reader(node: &Db) -> Db {
    let role = format!("{}_reader", node.dbname());
    node.sql(&format!(
        "create role {role} login; alter role {role} set default_transaction_read_only = on;
         grant select on all tables in schema public to {role}"
    ));
    node.as_user(&role)
}

/// The values of a column in the diff file's rows, over all pairs and nodes.
pub fn reported(output: &Output, column: &str) -> BTreeSet<i64> {
    let file = output.diff_file();
    let pairs = file["diffs"].as_object().unwrap().values();
    let sides = pairs.flat_map(|pair| pair["rows"].as_object().unwrap().values());
    let rows = sides.flat_map(|rows| rows.as_array().unwrap());
    rows.map(|row| row[column].as_i64().unwrap()).collect()
}

pub const TABLES: [&str; 4] = [
    "pgbench_accounts",
    "pgbench_branches",
    "pgbench_tellers",
    "pgbench_history",
];

fn runs() -> usize {
    std::env::var("PGPARITY_LOAD_RUNS").map_or(1, |runs| runs.parse().unwrap())
}

/// Runs until it is dropped.
pub struct Load(Child);

impl Load {
    /// Each node writes rows of its own, since a conflict would be real drift.
    pub fn on_both(cli: &Cli, [a, b]: [&Db; 2]) -> [Self; 2] {
        let script = cli.write(
            "half.sql",
            "\\set aid 2 * random(1, 50000) - :half
         \\set tid 2 * random(1, 5) - :half
         begin;
         update pgbench_accounts set abalance = abalance + 1 where aid = :aid;
         update pgbench_tellers set tbalance = tbalance + 1 where tid = :tid;
         commit;",
        );
        let load = |node, half| {
            Load::on(
                node,
                &["--file", script.to_str().unwrap(), "--define", half],
            )
        };
        [load(a, "half=0"), load(b, "half=1")]
    }

    pub fn on(node: &Db, args: &[&str]) -> Self {
        let commits = "select xact_commit from pg_stat_database where datname = current_database()";
        let before: u64 = node.value(commits).parse().unwrap();
        let mut pgbench = node.client("pgbench");
        pgbench
            .args(["--no-vacuum", "--time=3600", "--client=2"])
            .args(args);
        let load = Self(pgbench.stdout(Stdio::null()).spawn().unwrap());
        node.wait_for(&format!("select ({commits}) > {before} + 500"));
        load
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        let ended = self.0.try_wait().unwrap();
        _ = self.0.kill();
        _ = self.0.wait();
        assert!(
            ended.is_none() || std::thread::panicking(),
            "pgbench stopped early"
        );
    }
}

pub fn initialize(nodes: &[&Db]) {
    for node in nodes {
        node.run("pgbench", &["--initialize", "--quiet", "--no-vacuum"]);
        // pgbench never touches these accounts, so what is planted in them stays.
        node.sql("insert into pgbench_accounts select -g, 1, 0 from generate_series(1, 15) g");
    }
}

/// Ten changed rows, five missing and five extra, none of which is replicated.
pub fn plant(node: &Db) -> BTreeSet<i64> {
    node.sql(
        "begin;
         select pg_replication_origin_create('planted_' || current_database());
         select pg_replication_origin_session_setup('planted_' || current_database());
         update pgbench_accounts set abalance = 1 where aid between -10 and -1;
         delete from pgbench_accounts where aid < -10;
         insert into pgbench_accounts select -g, 1, 0 from generate_series(16, 20) g;
         commit;
         select pg_replication_origin_session_reset()",
    );
    (-20..0).collect()
}

pub fn assert_identical(cli: &Cli, tables: &[&str]) {
    for _ in 0..runs() {
        for table in tables {
            cli.run(&["table-diff", table]).exits(0);
        }
    }
}

/// By a scan, and by trees that are built under the load.
pub fn assert_exactly(cli: &Cli, planted: &BTreeSet<i64>) {
    cli.run(&["mtree", "build", TABLES[0]]).exits(0);
    for command in [&["table-diff"][..], &["mtree", "table-diff"]] {
        for _ in 0..runs() {
            let output = cli.run(&[command, &TABLES[..1]].concat()).exits(1);
            assert_eq!(reported(&output, "aid"), *planted, "{output}");
        }
    }
}

/// PgBouncer in transaction mode, with one server connection, in front of a node.
pub struct Pooler {
    process: Child,
    _folder: tempfile::TempDir,
}

impl Pooler {
    pub fn start(node: &Db) -> (Self, Db) {
        let mut pooled = node.clone();
        pooled.port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let folder = tempfile::tempdir().unwrap();
        let settings = folder.path().join("pgbouncer.ini");
        let text = format!(
            "[databases]\n{} = {}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n\
             unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n",
            node.dbname(),
            node.conninfo(),
            pooled.port
        );
        std::fs::write(&settings, text).unwrap();
        let mut command = Command::new("pgbouncer");
        command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin");
        if Command::new("id").arg("-u").output().unwrap().stdout == b"0\n" {
            command.args(["--user", "nobody"]);
        }
        let process = command.arg(settings).stderr(Stdio::null()).spawn();
        let pooler = Self {
            process: process.expect("pgbouncer is installed"),
            _folder: folder,
        };
        wait_until("pgbouncer", || {
            TcpStream::connect(("127.0.0.1", pooled.port)).is_ok()
        });
        (pooler, pooled)
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
