//! The servers, and the databases on them.

use std::thread;

use anyhow::{Context, Result};
use sandbox::testing::Session;
use sandbox::{Binaries, Options, Server};

use crate::Args;
use crate::measure::Sample;
use crate::shape::Table;

/// Durable, with room to cache a table and its copy, and no background work to disturb a timing.
const SETTINGS: [(&str, &str); 6] = [
    ("fsync", "on"),
    ("shared_buffers", "1GB"),
    ("max_wal_size", "8GB"),
    ("checkpoint_timeout", "1h"),
    ("autovacuum", "off"),
    ("max_locks_per_transaction", "256"),
];

pub struct Lab {
    pub servers: Vec<Server>,
}

/// A database of one name on every server.
pub struct Database<'a> {
    pub lab: &'a Lab,
    pub name: String,
    scratch: bool,
}

impl Lab {
    pub fn start(args: &Args, nodes: usize) -> Result<Self> {
        let binaries = args
            .pg_bin
            .as_ref()
            .map_or_else(Binaries::find, Binaries::at)?;
        let mut options = Options::default().binaries(binaries);
        for (name, value) in SETTINGS {
            options = options.set(name, value);
        }
        for setting in &args.set {
            let (name, value) = setting.split_once('=').context("--set takes NAME=VALUE")?;
            options = options.set(name, value);
        }
        let of_node = |number| match &args.keep {
            Some(dir) => options.clone().keep_in(dir.join(format!("n{number}"))),
            None => options.clone(),
        };
        let servers = Server::start_all(&Vec::from_iter((1..=nodes).map(of_node)))?;
        Ok(Self { servers })
    }

    pub fn database(&self, name: &str) -> Database<'_> {
        Database {
            lab: self,
            name: name.into(),
            scratch: false,
        }
    }

    pub fn loaded(&self, table: &Table) -> Result<Database<'_>> {
        self.filled(&table.database(), |node| table.load(node))
    }

    /// The database of this name, made on each node that lacks it by running that node's scripts.
    pub fn filled(
        &self,
        name: &str,
        scripts: impl Fn(usize) -> Vec<String> + Sync,
    ) -> Result<Database<'_>> {
        self.database("postgres").on_each(|node, admin| {
            if admin.holds(&format!(
                "select true from pg_database where datname = '{name}'"
            )) {
                return Ok(());
            }
            eprintln!("loading {name} on n{}", node + 1);
            // It gets its name only when it is whole.
            admin.try_sql("drop database if exists loading (force)")?;
            admin.try_sql("create database loading")?;
            let mut session = self.database("loading").session(node);
            session.try_sql("create extension pg_prewarm; set maintenance_work_mem = '512MB'")?;
            for script in scripts(node) {
                session.try_sql(&script)?;
            }
            session.try_sql("vacuum (freeze, analyze)")?;
            drop(session);
            admin.try_sql(&format!("alter database loading rename to {name}"))?;
            admin.try_sql("checkpoint")?;
            Ok(())
        })?;
        Ok(self.database(name))
    }
}

impl<'a> Database<'a> {
    pub fn session(&self, node: usize) -> Session {
        let connection = self.lab.servers[node].connect(&self.name, pq::Cancel::default());
        Session(connection.expect("the benchmark's own server is up"))
    }

    /// Works on all nodes at once.
    pub fn on_each<T: Send>(
        &self,
        work: impl Fn(usize, &mut Session) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        thread::scope(|scope| {
            let work = &work;
            let start = |node| scope.spawn(move || work(node, &mut self.session(node)));
            let threads = Vec::from_iter((0..self.lab.servers.len()).map(start));
            let ends = threads.into_iter().map(|thread| thread.join());
            ends.map(|end| end.expect("the work does not panic"))
                .collect()
        })
    }

    pub fn on_all(&self, script: &str) -> Result<()> {
        self.on_each(|_, session| Ok(session.try_sql(script)?))
            .map(drop)
    }

    /// A copy to write in, which goes when it is dropped.
    pub fn scratch_copy(&self) -> Result<Database<'a>> {
        let admin = self.lab.database("postgres");
        let strategy = match self.lab.servers[0].major()? {
            ..15 => "",
            _ => "strategy file_copy",
        };
        admin.on_all("drop database if exists scratch (force)")?;
        admin.on_all(&format!(
            "create database scratch template {} {strategy}",
            self.name
        ))?;
        let mut copy = self.lab.database("scratch");
        copy.scratch = true;
        Ok(copy)
    }

    /// Reads every user relation into the servers' caches.
    pub fn warm(&self) {
        let prewarm = "select sum(pg_prewarm(oid)) from pg_class
                       where oid >= 16384 and relkind in ('r', 't', 'i') and relpages > 8";
        self.on_all(prewarm).expect("the table can be read");
    }

    /// The plain checksum of `orders` on each node. Its time is the baseline.
    pub fn checksums(&self) -> Result<Vec<String>> {
        self.on_each(|_, session| {
            Ok(session.value(
                "set max_parallel_workers_per_gather = 0; set jit = off;
                 select sum(hashtextextended(t::text, 0)) from orders t",
            ))
        })
    }

    pub fn baseline(&self, runs: u64) -> Result<f64> {
        self.warm();
        let once = |_| Sample::of(|| self.checksums().map(drop));
        Ok(Sample::median(runs, once)?.seconds)
    }

    pub fn node_arguments(&self) -> Vec<String> {
        let servers = self.lab.servers.iter().zip(1..);
        servers
            .map(|(server, n)| format!("--node n{n}={}", server.uri(&self.name)))
            .collect()
    }
}

impl Drop for Database<'_> {
    fn drop(&mut self) {
        if self.scratch {
            _ = self
                .lab
                .database("postgres")
                .on_all("drop database scratch (force)");
        }
    }
}
