//! The one place that prints results and errors, and decides the exit status.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;

use serde_json::Value;

use super::args::Global;
use super::{UNKNOWN, logger};
use crate::error::{Error, Result};
use crate::outcome::Outcome;
use crate::text;
use crate::verdict::Verdict;

/// Shows an outcome, and returns the exit status.
pub fn show(outcome: &Outcome, global: &Global) -> u8 {
    let printed = match global.json {
        true => print_json(outcome),
        false if outcome.text.is_empty() => Ok(()),
        false => print(&format!("{}\n", text::printable(outcome.text.trim_end()))),
    };
    if !outcome.phrases.is_empty() && stderr_has_its_own_reader() {
        for phrase in &outcome.phrases {
            logger::line(log::Level::Info, phrase);
        }
    }
    if let Verdict::Unknown(error) = &outcome.verdict {
        logger::write(&format!("error: {error}"));
    }
    match (printed, &outcome.verdict) {
        (Err(error), _) => {
            logger::write(&format!("error: {error}"));
            UNKNOWN
        }
        (Ok(()), Verdict::Different) if global.exit_zero => 0,
        (Ok(()), verdict) => verdict.exit_status(),
    }
}

/// Shows help, the version, or what is wrong with the command line, and returns the exit status.
pub fn usage(usage: clap::Error) -> u8 {
    if !usage.use_stderr() {
        _ = usage.print();
        return 0;
    }
    let mut message = usage.render().to_string();
    let args: Vec<_> = (std::env::args_os().map(|a| a.to_string_lossy().into_owned())).collect();
    // A misplaced connection string would be quoted, password and all.
    for arg in args.iter().filter(|a| may_hold_password(a)) {
        let value = arg.strip_prefix("--").and_then(|flag| flag.split_once('='));
        message = message.replace(value.map_or(arg.as_str(), |(_, value)| value), "…");
    }
    logger::write(message.trim_end());
    if args.iter().any(|arg| arg == "--json") {
        let cause = message.split("\n\n").next().unwrap_or_default();
        let cause = Error::input(cause.trim_start_matches("error: "));
        _ = print_json(&Outcome::new(Verdict::Unknown(cause), ""));
    }
    UNKNOWN
}

/// Writes to standard output. A reader that has gone away has all that it wanted.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(e) if e.kind() != ErrorKind::BrokenPipe => {
            Err(Error::io("write to", "standard output", e))
        }
        _ => Ok(()),
    }
}

pub fn may_hold_password(argument: &str) -> bool {
    argument.contains("://")
        || (argument.to_lowercase().contains("password") && argument.contains('='))
}

fn print_json(outcome: &Outcome) -> Result<()> {
    print(&format!("{:#}\n", Value::Object(outcome.for_programs())))
}

/// Whether standard error goes to a script that does not also see standard output.
fn stderr_has_its_own_reader() -> bool {
    let identity = |fd: BorrowedFd| {
        let metadata = File::from(fd.try_clone_to_owned().ok()?).metadata().ok()?;
        Some((metadata.dev(), metadata.ino()))
    };
    !io::stderr().is_terminal() && identity(io::stderr().as_fd()) != identity(io::stdout().as_fd())
}
