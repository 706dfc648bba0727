//! The log on standard error: plain on a terminal, and elsewhere in ACE's format.

use std::io::{IsTerminal, Write};

use log::{Level, LevelFilter, Log, Metadata, Record};

use super::args::Global;
use super::progress;
use crate::text;

struct Logger;

pub fn install(global: &Global) {
    log::set_logger(&Logger).expect("the logger is set once");
    log::set_max_level(match global {
        Global { debug: true, .. } => LevelFilter::Debug,
        Global { quiet: true, .. } => LevelFilter::Warn,
        _ => LevelFilter::Info,
    });
}

impl Log for Logger {
    /// Libraries stay silent: their lines can hold a webhook's secret address.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("pgparity")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            line(record.level(), &record.args().to_string());
        }
    }

    fn flush(&self) {}
}

/// Logs a line, whatever level was asked for.
pub fn line(level: Level, message: &str) {
    let (plain, ace) = match level {
        Level::Error => ("error: ", "ERRO"),
        Level::Warn => ("warning: ", "WARN"),
        Level::Info => ("", "INFO"),
        Level::Debug | Level::Trace => ("debug: ", "DEBU"),
    };
    // Further lines are indented, so that a user's text cannot pass for an entry of its own.
    let message = message.replace('\n', "\n  ");
    if std::io::stderr().is_terminal() {
        write(&format!("{plain}{message}"));
    } else {
        let now = jiff::ZonedDateTime::now();
        write(&format!(
            "{} {ace} {message}",
            now.strftime("%Y/%m/%d %H:%M:%S")
        ));
    }
}

/// Writes a line to standard error, above any progress bars. A failure has nowhere to be told.
pub fn write(line: &str) {
    let line = format!("{}\n", text::printable(line));
    progress::suspended(|| _ = std::io::stderr().write_all(line.as_bytes()));
}
