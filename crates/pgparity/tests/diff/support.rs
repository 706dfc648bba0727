//! What the modules of this test share.

use std::collections::BTreeSet;

pub use sandbox::testing::*;
use serde_json::Value;

pub const DIFF: &[&str] = &["table-diff", "t"];

pub fn diff_with<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [DIFF, args].concat()
}

/// Nodes that have each run `script`.
pub fn nodes_with<const N: usize>(script: &str) -> [Db; N] {
    let all = nodes();
    std::thread::scope(|scope| {
        for node in &all {
            scope.spawn(|| node.sql(script));
        }
    });
    all
}

/// The table `t`, with the ids from 1 to `rows` and `qty` equal to `id`.
pub fn stock(rows: u32) -> String {
    format!(
        "create table t (id int primary key, qty int);
         insert into t select n, n from generate_series(1, {rows}) n"
    )
}

/// Like [`stock`], in about 40 MB of nearly empty pages, which a scan cuts into several ranges.
pub const SPREAD: &str = "
    create table t (id int primary key, qty int, pad text) with (fillfactor = 10);
    insert into t select n, n, repeat('x', 150) from generate_series(1, 20000) n";

/// One node's rows in a diff file, for the pair `n1/n2`.
pub fn rows_of<'a>(file: &'a Value, node: &str) -> &'a [Value] {
    file["diffs"]["n1/n2"]["rows"][node].as_array().unwrap()
}

/// The values of the integer column `id` that a run reports between `n1` and `n2`.
#[track_caller]
pub fn reported_ids(output: &Output) -> Vec<i64> {
    if output.differing() == 0 {
        return Vec::new();
    }
    let file = output.diff_file();
    let rows = rows_of(&file, "n1").iter().chain(rows_of(&file, "n2"));
    let ids: BTreeSet<_> = rows.map(|row| row["id"].as_i64().unwrap()).collect();
    assert_eq!(ids.len() as u64, output.differing(), "{output}");
    ids.into_iter().collect()
}

/// The same by plain SQL, for a table `t` whose primary key is `id`.
pub fn differing_ids(n1: &Db, n2: &Db) -> Vec<i64> {
    let keys = oracle::differing(n1, n2, "t").into_iter();
    let ids: BTreeSet<_> = keys
        .map(|key| key[0].as_ref().unwrap().parse().unwrap())
        .collect();
    ids.into_iter().collect()
}

/// Asserts an unknown verdict: status 2, no claim of a match and no file.
#[track_caller]
pub fn unknown(output: Output) -> Output {
    assert!(output.files.is_empty(), "{output}");
    output
        .exits(2)
        .never_says("TABLES MATCH")
        .never_says("panicked")
}

/// The product's sessions in the current database, as a `FROM` clause.
pub const OUR_SESSIONS: &str =
    "pg_stat_activity where datname = current_database() and application_name = 'pgparity'";

/// Settings under which the product waits for any lock.
pub const PATIENT: &str = "postgres:\n  lock_timeout: 0\n";

/// Holds a scan of `t` still, through a filter that waits on one node until the gate opens.
pub struct Gate {
    node: Db,
    holder: Session,
}

impl Gate {
    /// Like [`close`](Self::close), and returns once the diff waits.
    pub fn hold(cli: &Cli, node: &Db, condition: &str, args: &[&str]) -> (Self, Running) {
        let (gate, running) = Self::close(cli, node, condition, args);
        gate.wait_for(1);
        (gate, running)
    }

    pub fn wait_for(&self, sessions: u32) {
        self.node.wait_for(&format!(
            "select count(*) >= {sessions} from {OUR_SESSIONS} and wait_event = 'advisory'"
        ));
    }

    /// Starts a diff with `args`, which will wait at the rows that meet `condition`.
    pub fn close(cli: &Cli, node: &Db, condition: &str, args: &[&str]) -> (Self, Running) {
        let mut holder = node.session();
        holder.sql("select pg_advisory_lock(1)");
        cli.write("pgparity.yaml", PATIENT);
        let filter = format!(
            "case when {condition} then pg_advisory_xact_lock_shared(1)::text = '' else true end"
        );
        let running = cli.spawn(&diff_with(&[&["--table-filter", &filter], args].concat()));
        let node = node.clone();
        (Self { node, holder }, running)
    }

    /// Calls a function such as `pg_cancel_backend` on the sessions that wait.
    pub fn signal_waiters(&self, function: &str) {
        let call =
            format!("select {function}(pid) from {OUR_SESSIONS} and wait_event = 'advisory'");
        assert!(self.node.holds(&call));
    }

    pub fn open(mut self) {
        self.holder.sql("select pg_advisory_unlock(1)");
    }
}
