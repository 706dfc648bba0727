//! One tool at work on one database, in a folder of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::Args;
use crate::background::Background;
use crate::lab::Database;
use crate::measure::{self, Sample};
use crate::shape::Table;
use crate::tool::{Kind, Tool, newest_file};

/// The arguments after a command that name the cluster and its table.
const SUBJECT: [&str; 2] = ["bench", "public.orders"];

pub struct Trial<'a> {
    pub tool: &'a Tool,
    pub table: Table,
    pub database: Database<'a>,
    pub runs: u64,
    show: bool,
    dir: TempDir,
}

pub struct Ran {
    pub sample: Sample,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl<'a> Trial<'a> {
    pub fn new(args: &Args, tool: &'a Tool, table: Table, database: Database<'a>) -> Result<Self> {
        database.warm();
        let trial = Self {
            tool,
            table,
            runs: if tool.kind == Kind::Pgparity {
                args.repeats
            } else {
                1
            },
            show: args.show,
            dir: TempDir::new()?,
            database,
        };
        trial.route(
            trial
                .database
                .lab
                .servers
                .iter()
                .map(|server| server.port()),
        )?;
        if tool.kind == Kind::Ace {
            trial
                .database
                .on_all("create extension if not exists pgcrypto")?;
            trial.run(&["config", "init"])?;
        }
        Ok(trial)
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Writes the service file of the cluster `bench`, whose nodes are at these ports.
    pub fn route(&self, ports: impl Iterator<Item = u16>) -> Result<()> {
        let (name, user) = (&self.database.name, sandbox::SUPERUSER);
        let mut text = format!("[bench]\nhost=127.0.0.1\nuser={user}\ndbname={name}\n");
        for (port, number) in ports.zip(1..) {
            text += &format!("[bench.n{number}]\nport={port}\n");
        }
        Ok(fs::write(self.dir().join("pg_service.conf"), text)?)
    }

    /// Gives a command the trial's folder as its whole world.
    fn confine(&self, command: &mut Command) {
        command
            .env_clear()
            .env("HOME", self.dir())
            .current_dir(self.dir());
    }

    fn execute(&self, args: &[&str]) -> Result<Ran> {
        let mut command = measure::command(&self.tool.program, self.dir())?;
        self.confine(&mut command);
        let output = command.args(args).output()?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let ran = Ran {
            sample: measure::reading(self.dir())?,
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        };
        Ok(ran)
    }

    /// Writes pgparity's settings.
    pub fn configure(&self, settings: &serde_json::Value) -> Result<()> {
        Ok(fs::write(
            self.dir().join("pgparity.yaml"),
            settings.to_string(),
        )?)
    }

    pub fn background(&self, args: &[&str]) -> Result<Background> {
        let mut command = Command::new(&self.tool.program);
        self.confine(command.args(args));
        Background::start(command, self.dir().join("background.log"))
    }

    /// Runs a command that must succeed.
    pub fn run(&self, args: &[&str]) -> Result<Ran> {
        self.execute(args)?.exits(0)
    }

    /// Runs a command, with the user's extra arguments.
    pub fn time(&self, args: &[&str]) -> Result<Ran> {
        let extra = self.tool.extra.iter().map(String::as_str);
        let ran = self.execute(&Vec::from_iter(args.iter().copied().chain(extra)))?;
        if self.show {
            eprintln!("$ {} {}", self.tool.name(), args.join(" "));
            eprintln!("{}{}{:.3} s", ran.stderr, ran.stdout, ran.sample.seconds);
        }
        Ok(ran)
    }

    /// Times a command on the table that must succeed.
    pub fn time_on_table(&self, command: &[&str]) -> Result<Sample> {
        Ok(self.time(&[command, &SUBJECT].concat())?.exits(0)?.sample)
    }

    /// Times a diff of the table, which must report `expected` rows.
    pub fn diff(&self, command: &[&str], expected: u64) -> Result<Sample> {
        while let Some(earlier) = newest_file(self.dir(), "diffs-")? {
            fs::remove_file(earlier)?;
        }
        let ran = match self.tool.kind {
            Kind::Reladiff => self.reladiff()?.exits(0)?,
            Kind::Ace => self.time(&[command, &SUBJECT].concat())?,
            Kind::Pgparity => self
                .time(&[command, &SUBJECT].concat())?
                .exits((expected > 0).into())?,
        };
        let found = self.tool.differing(self.dir(), &ran.stdout, &ran.stderr)?;
        ensure!(
            found == expected,
            "reported {found} rows, where {expected} differ"
        );
        Ok(ran.sample)
    }

    fn reladiff(&self) -> Result<Ran> {
        let servers = &self.database.lab.servers;
        let [a, b] = [0, 1].map(|node| servers[node].uri(&self.database.name));
        let key = self.table.key_names();
        let threads = std::thread::available_parallelism()?.to_string();
        let mut args = vec![&a, "orders", &b, "orders", "-c", "%", "--stats", "--json"];
        args.extend(["--threads", &threads]);
        args.extend(key.iter().flat_map(|name| ["-k", name]));
        self.time(&args)
    }

    /// The last JSON file written with `part` in its name.
    pub fn file(&self, part: &str) -> Result<String> {
        let path: PathBuf = newest_file(self.dir(), part)?.context(format!("no {part} file"))?;
        Ok(path.to_string_lossy().into_owned())
    }

    /// Changes `count` rows on `n2`, always the same ones, and returns how many a diff lists.
    pub fn drift(&self, count: u64) -> Result<u64> {
        let count = self.table.scaled(count);
        self.database
            .session(1)
            .try_sql(&self.table.update(count, 0))?;
        Ok(self.table.differing(count))
    }

    /// Like [`drift`](Self::drift), some time ago: vacuumed and written out.
    pub fn settled_drift(&self, count: u64) -> Result<u64> {
        let differing = self.drift(count)?;
        let mut session = self.database.session(1);
        session.try_sql("vacuum orders")?;
        session.try_sql("checkpoint")?;
        Ok(differing)
    }
}

impl Ran {
    pub fn exits(self, code: i32) -> Result<Self> {
        let (actual, said) = (self.code.unwrap_or(-1), self.stderr.trim());
        ensure!(actual == code, "exit status {actual}, not {code}: {said}");
        Ok(self)
    }
}
