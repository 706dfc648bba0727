//! Random histories on real nodes. After each, the diff equals plain SQL and the trees equal a
//! fresh build. `PGPARITY_HISTORIES=FIRST..END` chooses the seeds.

use std::time::Duration;

use fastrand::Rng;

use super::*;

const KEYS: i32 = 1200;

#[test]
fn random_histories_leave_the_trees_right() {
    let seeds = std::env::var("PGPARITY_HISTORIES").unwrap_or("0..6".into());
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    let [n1, n2] = own_pair();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        eprintln!("history {seed}");
        History::new(seed, [&n1.sibling("n1", ""), &n2.sibling("n2", "")]).play();
    }
}

struct History<'a> {
    rng: Rng,
    nodes: [&'a Db; 2],
    cli: Cli,
    partitioned: bool,
    listener: Option<Running>,
    /// Transactions that have written and are still open.
    open: Vec<Session>,
}

impl<'a> History<'a> {
    fn new(seed: u64, nodes: [&'a Db; 2]) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (key, partitioned) = (["id", "shard, id"][rng.usize(..2)], rng.bool());
        let mut table = format!("create table t(shard int, id int, v int, primary key ({key}))");
        if partitioned {
            table += " partition by range (id); create table low partition of t for values from (minvalue) to (600);
                create table high partition of t for values from (600) to (maxvalue)";
        }
        let setup = format!(
            "{table}; insert into t select g % 3, g, g from generate_series(1, {KEYS}, 2) g"
        );
        let cli = built_from(nodes[0], nodes[1], &setup);
        let (batch, changes) = ([7, 10_000][rng.usize(..2)], [50, 1000][rng.usize(..2)]);
        cli.write(
            "pgparity.yaml",
            format!("mtree: {{cdc: {{cdc_flush_batch_size: {batch}, adaptive_drain_min_changes: {changes}, cdc_metadata_flush_seconds: 1}}}}"),
        );
        Self {
            rng,
            nodes,
            cli,
            partitioned,
            listener: None,
            open: Vec::new(),
        }
    }

    fn play(mut self) {
        for _ in 0..14 {
            let db = self.nodes[self.rng.usize(..2)];
            match self.rng.u8(..20) {
                0..4 => _ = db.try_sql(&self.write(db)),
                4..7 => {
                    let write = self.write(db);
                    self.nodes.iter().for_each(|db| _ = db.try_sql(&write));
                }
                7..10 => {
                    let mut session = db.session();
                    _ = session.try_sql(&format!(
                        "begin; {}; savepoint s; {}; rollback to s",
                        self.write(db),
                        self.write(db)
                    ));
                    self.open.push(session);
                }
                10 => self.end_transactions(),
                11..13 => self.alter(db),
                13..15 => self.race(db),
                15..17 => self.toggle_listener(),
                _ => self.check(),
            }
        }
        self.end_transactions();
        self.check();
        self.listener = None;
        assert_fresh(&self.cli, &self.nodes);
    }

    /// A write, which may fail on a duplicate key or on another transaction's lock.
    fn write(&mut self, db: &Db) -> String {
        let (start, step) = (self.rng.i32(-50..KEYS), self.rng.i32(1..40));
        let some = format!(
            "id between {start} and {start} + {} and id % {step} = 0",
            self.rng.i32(1..KEYS)
        );
        let first_keys = format!("select k0 from {} union select 0", ours(db, "leaves"));
        let statement = match self.rng.u8(..6) {
            0 => format!("update t set v = v + 1 where {some}"),
            1 => format!("delete from t where {some}"),
            2 => format!(
                "insert into t (shard, id, v) select id % 3, id, 0 from generate_series(-50, {KEYS}) id where {some} on conflict do nothing"
            ),
            3 => format!("update t set id = {KEYS} + 1 - id where {some}"),
            4 => format!("update t set shard = shard + 1 where {some}"),
            _ => format!(
                "delete from t where id % 2 = {} and id in ({first_keys})",
                self.rng.u8(..2)
            ),
        };
        format!("set lock_timeout = 5; set synchronous_commit = off; {statement}")
    }

    fn end_transactions(&mut self) {
        self.rng.shuffle(&mut self.open);
        for mut session in self.open.drain(..) {
            session.sql(if self.rng.u8(..4) == 0 {
                "rollback"
            } else {
                "commit"
            });
        }
    }

    /// Changes rows in a way that the stream does not show.
    fn alter(&mut self, db: &Db) {
        self.end_transactions();
        let (part, id) = (
            if self.partitioned { "high" } else { "t" },
            self.rng.i32(600..KEYS) | 1,
        );
        let delete = format!("delete from {part} where id = {id}");
        let steps = match self.rng.u8(..7) {
            0 => format!(
                "alter table t alter v type int using case when id = {id} then 0 else v end"
            ),
            1 => format!("truncate {part}"),
            2 => format!("alter publication pgparity drop table {part}; {delete}"),
            3 => format!("alter publication pgparity set (publish = 'insert'); {delete}"),
            4 => format!(
                "{delete}; {}",
                slot("pg_replication_slot_advance(slot_name, pg_current_wal_lsn())")
            ),
            5 => format!("{delete}; {}", slot("pg_drop_replication_slot(slot_name)")),
            _ => format!("alter table t add w int; {delete}; alter table t drop w"),
        };
        // A step fails if the listener holds the slot, or if it has been taken already.
        steps.split(';').for_each(|step| _ = db.try_sql(step));
    }

    /// Writes while an update runs, and often kills it part of the way.
    fn race(&mut self, db: &Db) {
        let run = self
            .cli
            .spawn(&["mtree", "update", "t", "--cdc-timeout", "0.3"]);
        for _ in 0..self.rng.u8(1..6) {
            std::thread::sleep(Duration::from_millis(self.rng.u64(..25)));
            _ = db.try_sql(&self.write(db));
        }
        if self.rng.u8(..4) == 0 {
            run.wait();
        }
    }

    fn toggle_listener(&mut self) {
        match self.listener.take() {
            None => self.listener = Some(self.cli.spawn(&["mtree", "listen"])),
            Some(listener) => listener.signal(["SIGTERM", "SIGKILL"][self.rng.usize(..2)]),
        }
    }

    /// With transactions open, a rebuild may rightly give up waiting for them.
    fn check(&mut self) {
        let timeout = if self.open.is_empty() { "60" } else { "0.3" };
        let output = self
            .cli
            .run(&["mtree", "table-diff", "t", "--cdc-timeout", timeout]);
        if output.code == Some(2) && !self.open.is_empty() {
            output.says("0.3 s");
            self.end_transactions();
            return self.check();
        }
        let mut expected = oracle::differing(self.nodes[0], self.nodes[1], "t");
        expected.sort();
        assert_eq!(reported(&output), expected);
    }
}
