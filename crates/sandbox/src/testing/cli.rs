//! Running the real binary, in an empty folder and a clean environment.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::{Db, wait_until};
use crate::binaries::isolated;

/// A [`Cli`] for the calling test's `pgparity` binary and these nodes: `cli![n1, n2]`.
#[macro_export]
macro_rules! cli {
    ($($node:expr),* $(,)?) => {
        $crate::testing::Cli::new(env!("CARGO_BIN_EXE_pgparity"), &[$(&$node),*])
    };
}

/// Runs commands in one working folder, which lasts as long as it or any of its outputs does.
#[derive(Debug)]
pub struct Cli {
    binary: PathBuf,
    nodes: Vec<String>,
    environment: Vec<(String, String)>,
    work: Arc<TempDir>,
    home: TempDir,
}

impl Cli {
    pub fn new(binary: impl Into<PathBuf>, nodes: &[&Db]) -> Self {
        Self {
            binary: binary.into(),
            nodes: nodes.iter().map(|node| node.node_argument()).collect(),
            environment: Vec::new(),
            work: Arc::new(TempDir::new().unwrap()),
            home: TempDir::new().unwrap(),
        }
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// The working folder.
    pub fn dir(&self) -> &Path {
        self.work.path()
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Writes a file in the working folder.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// The binary with exactly these arguments, not yet started.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = isolated(&self.binary);
        command.args(args).current_dir(self.dir());
        command.env("HOME", self.home()).env("TZ", "UTC");
        command.envs(self.environment.iter().cloned());
        command
    }

    /// Starts the binary with these arguments, then a `--node` for each node.
    pub fn spawn(&self, args: &[&str]) -> Running {
        let nodes = self.nodes.iter().flat_map(|node| ["--node", node]);
        self.spawn_bare(&Vec::from_iter(args.iter().copied().chain(nodes)))
    }

    /// Starts the binary with exactly these arguments.
    pub fn spawn_bare(&self, args: &[&str]) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let before = files_under(self.dir());
        let mut command = self.command(args);
        command.stdout(stdout.reopen().unwrap());
        command.stderr(stderr.reopen().unwrap());
        Running {
            child: command.spawn().unwrap(),
            arguments: args.join(" "),
            dir: self.work.clone(),
            before,
            stdout,
            stderr,
        }
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).wait()
    }

    #[track_caller]
    pub fn run_bare(&self, args: &[&str]) -> Output {
        self.spawn_bare(args).wait()
    }
}

fn files_under(dir: &Path) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let below = |path: PathBuf| match path.is_dir() {
        true => files_under(&path),
        false => BTreeSet::from([path]),
    };
    entries.flat_map(|entry| below(entry.path())).collect()
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

/// A command under way. Dropping it kills the process.
#[derive(Debug)]
pub struct Running {
    child: Child,
    arguments: String,
    dir: Arc<TempDir>,
    before: BTreeSet<PathBuf>,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal, named like `SIGINT`.
    pub fn signal(&self, name: &str) {
        let signal: Signal = name.parse().unwrap();
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Standard output, then standard error, so far.
    pub fn text(&self) -> String {
        text_of(&self.stdout) + &text_of(&self.stderr)
    }

    /// Waits until either stream has shown `phrase`.
    #[track_caller]
    pub fn wait_for(&mut self, phrase: &str) {
        wait_until(phrase, || {
            !self.is_running() || self.text().contains(phrase)
        });
        let text = self.text();
        assert!(text.contains(phrase), "ended without {phrase:?}:\n{text}");
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        let what = format!("the end of pgparity {}", self.arguments);
        wait_until(&what, || !self.is_running());
        Output {
            code: self.child.wait().unwrap().code(),
            stdout: text_of(&self.stdout),
            stderr: text_of(&self.stderr),
            files: Vec::from_iter(&files_under(self.dir.path()) - &self.before),
            arguments: self.arguments.clone(),
            _dir: self.dir.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// What a command did. A failed assertion shows all of it.
#[derive(Debug)]
pub struct Output {
    /// `None` when a signal ended the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The files that appeared under the working folder.
    pub files: Vec<PathBuf>,
    arguments: String,
    _dir: Arc<TempDir>,
}

impl Output {
    /// Standard output, then standard error.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit {code}\n{self}");
        self
    }

    /// Asserts that either stream holds `phrase`.
    #[track_caller]
    pub fn says(self, phrase: &str) -> Self {
        assert!(self.text().contains(phrase), "expected {phrase:?}\n{self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, phrase: &str) -> Self {
        assert!(!self.text().contains(phrase), "found {phrase:?}\n{self}");
        self
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }

    /// The one new file whose name holds `part` and ends in `extension`.
    #[track_caller]
    pub fn file(&self, part: &str, extension: &str) -> &str {
        let mut found = self.files.iter().filter(|path| {
            let name = path.file_name().unwrap().to_string_lossy();
            name.contains(part) && name.ends_with(extension)
        });
        match (found.next(), found.next()) {
            (Some(path), None) => path.to_str().unwrap(),
            _ => panic!("expected one *{part}*{extension}\n{self}"),
        }
    }

    #[track_caller]
    pub fn diff_path(&self) -> &str {
        self.file("diffs-", ".json")
    }

    #[track_caller]
    pub fn diff_file(&self) -> Value {
        serde_json::from_slice(&fs::read(self.diff_path()).unwrap()).unwrap()
    }

    /// How many rows the diff file counts between `n1` and `n2`; 0 for an identical verdict.
    #[track_caller]
    pub fn differing(&self) -> u64 {
        match self.code {
            Some(0) => 0,
            Some(1) => self.diff_file()["summary"]["diff_rows_count"]["n1/n2"]
                .as_u64()
                .unwrap_or(0),
            _ => panic!("expected a verdict\n{self}"),
        }
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "$ pgparity {}", self.arguments)?;
        writeln!(f, "{}", self.text())?;
        write!(f, "exit {:?}, new files {:?}", self.code, self.files)
    }
}
