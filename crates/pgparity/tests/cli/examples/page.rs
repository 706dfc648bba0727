//! A page of the manual as a queue of examples, which its test must take to the last, in order.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use regex_lite::Regex;
use sandbox::testing::{Cli, Db, Output, Running};
use serde_json::Value;

/// One command of an `sh` or `console` block, or a whole block of another kind.
#[derive(Debug)]
pub struct Example {
    text: String,
    /// What a `console` block shows under the command.
    shown: Vec<String>,
}

/// Each method that takes an example is given a phrase that it holds, so that a test reads as its page.
pub struct Page {
    name: &'static str,
    examples: VecDeque<Example>,
    /// A shell with an empty folder and home, and the binary on its path.
    pub shell: Cli,
    /// What the commands have written, oldest first.
    files: Vec<String>,
    last_command: String,
}

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Every code block of a page but a command's synopsis.
pub fn examples(markdown: &str) -> VecDeque<Example> {
    let (mut examples, mut events) = (VecDeque::new(), Parser::new(markdown));
    while let Some(event) = events.next() {
        let Event::Start(Tag::CodeBlock(kind)) = event else {
            continue;
        };
        let inside = events
            .by_ref()
            .take_while(|e| *e != Event::End(TagEnd::CodeBlock));
        let block = String::from_iter(inside.map(|event| match event {
            Event::Text(text) => text.into_string(),
            other => panic!("{other:?} in a code block"),
        }));
        let example = |text: &str| Example {
            text: text.into(),
            shown: Vec::new(),
        };
        let lines = block.replace("\\\n", "");
        match kind {
            CodeBlockKind::Indented if block.lines().all(|line| line.contains("[CLUSTER]")) => {}
            CodeBlockKind::Fenced(language) if &*language == "sh" => {
                examples.extend(lines.lines().filter(|l| !l.starts_with('#')).map(example));
            }
            CodeBlockKind::Fenced(language) if &*language == "console" => {
                for line in lines.lines() {
                    match line.strip_prefix("$ ") {
                        Some(command) => examples.push_back(example(command)),
                        None => examples.back_mut().unwrap().shown.push(line.into()),
                    }
                }
            }
            _ => examples.push_back(example(&block)),
        }
    }
    examples
}

impl Page {
    pub fn open(name: &'static str) -> Self {
        let binary = Path::new(env!("CARGO_BIN_EXE_pgparity")).parent().unwrap();
        let postgres = sandbox::Binaries::find().unwrap().path("");
        let others = std::env::var("PATH").unwrap();
        let path = format!("{}:{}:{others}", binary.display(), postgres.display());
        // Whatever host an example names, it is not looked up, and only a port that a test gives is valid.
        let shell = Cli::new("sh", &[])
            .env("PGHOSTADDR", "127.0.0.1")
            .env("PGPORT", "0");
        Self {
            name,
            examples: examples(&std::fs::read_to_string(root().join(name)).unwrap()),
            shell: shell
                .env("PATH", &path)
                .env("PGSERVICEFILE", "pg_service.conf"),
            files: Vec::new(),
            last_command: String::new(),
        }
    }

    /// Changes the remaining examples where a reader would: a host, a role, a task's id.
    #[track_caller]
    pub fn replace(&mut self, from: &str, to: &str) -> &mut Self {
        let texts = self
            .examples
            .iter_mut()
            .flat_map(|e| e.shown.iter_mut().chain([&mut e.text]));
        let changed = texts
            .filter(|text| text.contains(from))
            .map(|text| *text = text.replace(from, to));
        assert!(changed.count() > 0, "{} has no {from:?}", self.name);
        self
    }

    #[track_caller]
    fn next(&mut self, phrase: &str) -> Example {
        match self.examples.pop_front() {
            Some(example) if example.text.contains(phrase) => example,
            other => panic!("{}: expected {phrase:?}, and found {other:#?}", self.name),
        }
    }

    /// The next example's text, for a test to use in a way of its own.
    #[track_caller]
    pub fn text(&mut self, phrase: &str) -> String {
        self.next(phrase).text
    }

    /// Passes over an example that a test cannot run.
    #[track_caller]
    pub fn excuse(&mut self, phrase: &str, _why: &str) {
        self.next(phrase);
    }

    #[track_caller]
    pub fn save(&mut self, phrase: &str, file: &str) {
        let text = self.text(phrase);
        self.shell.write(file, text);
    }

    #[track_caller]
    pub fn sql(&mut self, phrase: &str, nodes: &[&Db]) {
        let script = self.text(phrase);
        let script = self.shell.write("example.sql", script);
        for node in nodes {
            node.run(
                "psql",
                &["-X", "-vON_ERROR_STOP=1", "-f", script.to_str().unwrap()],
            );
        }
    }

    /// Runs the next command, which must end with this status and print what the page shows.
    #[track_caller]
    pub fn run(&mut self, phrase: &str, status: i32) -> Output {
        self.run_while(phrase, status, |_| ())
    }

    /// The same for a command that the test does something to, such as interrupting it.
    #[track_caller]
    pub fn run_while(
        &mut self,
        phrase: &str,
        status: i32,
        meanwhile: impl FnOnce(&mut Running),
    ) -> Output {
        let Example { text, shown } = self.next(phrase);
        let mut running = self.spawn(&text);
        self.last_command = text;
        meanwhile(&mut running);
        let output = self.finish(running).exits(status);
        let printed = output.text();
        let mut printed = printed.lines().map(stable);
        for line in shown
            .iter()
            .filter(|line| !["", "…", "^C"].contains(&line.as_str()))
        {
            let line = stable(line);
            assert!(
                printed.any(|own| own == line),
                "{} shows {line:?}\n{output}",
                self.name
            );
        }
        output
    }

    /// Starts the next command, which runs until it is dropped.
    #[track_caller]
    pub fn start(&mut self, phrase: &str) -> Running {
        let command = self.text(phrase);
        self.spawn(&command)
    }

    /// Follows "run it without --dry-run".
    #[track_caller]
    pub fn run_for_real(&mut self) -> Output {
        self.sh(&self.last_command.replace("--dry-run", ""))
    }

    /// Runs a command that the page describes in words.
    #[track_caller]
    pub fn sh(&mut self, command: &str) -> Output {
        self.finish(self.spawn(command))
    }

    /// Starts a command, in which a file with a time in its name stands for the newest such file.
    pub fn spawn(&self, command: &str) -> Running {
        let real = |word: &str| {
            let alike = self.files.iter().rfind(|file| stable(file) == stable(word));
            alike.map_or(word, |file| file).to_owned()
        };
        let command = Vec::from_iter(command.split(' ').map(real)).join(" ");
        // Signals go to the shell's process.
        let script = match command.starts_with("pgparity") && !command.contains("&&") {
            true => format!("exec {command}"),
            false => command,
        };
        self.shell.spawn_bare(&["-c", &script])
    }

    #[track_caller]
    fn finish(&mut self, running: Running) -> Output {
        let output = running.wait();
        let names = output
            .files
            .iter()
            .flat_map(|file| file.strip_prefix(self.shell.dir()));
        self.files
            .extend(names.map(|name| name.display().to_string()));
        output
    }

    /// Checks that a real document has each key of the next example, with a value of the same type.
    #[track_caller]
    pub fn has_the_shape(&mut self, phrase: &str, real: &Value) {
        let shown = serde_json::from_str(&self.text(phrase)).unwrap();
        assert!(fits(&shown, real), "{}: {shown:#}\n{real:#}", self.name);
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let (name, left) = (self.name, &self.examples);
        assert!(
            left.is_empty() || std::thread::panicking(),
            "{name} has examples that its test neither runs nor excuses: {left:#?}"
        );
    }
}

/// A line without what varies between runs and machines.
fn stable(line: &str) -> String {
    static RULES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        let rules = [
            (r"\s+", " "),
            (r", (caught up|.* behind)$|; it is being read now", ""),
            (r"(\b|_)db\d+", "${1}shop"),
            (
                r"\([\d.]+ s\)|\d+s ago|[\d.]+ [kM]?B\b|PostgreSQL [\d.]+",
                "#",
            ),
            (r"\d{14}(-\d+)?|\d{4}-\d\d-\d\d/|\d{6}\.\d{3}", "#"),
        ];
        rules
            .map(|(from, to)| (Regex::new(from).unwrap(), to))
            .into()
    });
    let apply =
        |line: String, (from, to): &(Regex, &str)| from.replace_all(&line, *to).into_owned();
    RULES.iter().fold(line.trim().to_owned(), apply)
}

fn fits(shown: &Value, real: &Value) -> bool {
    match (shown, real) {
        (Value::Object(shown), Value::Object(real)) => {
            let has = |(key, shown): (&String, _)| {
                key == "…" || real.get(key).is_some_and(|real| fits(shown, real))
            };
            shown.iter().all(has)
        }
        (Value::Array(shown), Value::Array(real)) => shown
            .iter()
            .all(|shown| real.iter().any(|real| fits(shown, real))),
        _ => std::mem::discriminant(shown) == std::mem::discriminant(real),
    }
}
