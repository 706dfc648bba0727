//! The command line: it builds a job, runs it, and shows the outcome.

mod args;
mod init;
mod logger;
mod output;
mod progress;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser};
use signal_hook::consts::{SIGINT, SIGTERM};

pub use args::Cli;
use args::{ClusterCommand, Command, ConfigCommand, Generate, Global};

use crate::config::{Settings, cluster};
use crate::context::{Context, Progress};
use crate::error::{Error, Kind, Result};
use crate::job::{Job, Outcome};
use crate::verdict::Verdict;

/// The status of an unknown verdict, and of every failure.
const UNKNOWN: u8 = 2;

pub fn main() -> ExitCode {
    let Cli { command, global } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) => return output::usage(usage).into(),
    };
    logger::install(&global);
    let outcome = catch_unwind(AssertUnwindSafe(|| run(command, &global)))
        .unwrap_or_else(|_| Err(Error::new(Kind::Io, "pgparity stopped on a bug of its own")))
        .unwrap_or_else(|error| Outcome::new(Verdict::Unknown(error), ""));
    output::show(&outcome, &global).into()
}

fn run(command: Command, global: &Global) -> Result<Outcome> {
    match command {
        Command::Job(job) => run_job(*job, global),
        Command::Config(ConfigCommand::Init(to)) => {
            init::write(&to, "pgparity.yaml", &Settings::template())
        }
        Command::Cluster(ClusterCommand::Init(to)) => {
            init::write(&to, "pg_service.conf", cluster::TEMPLATE)
        }
        Command::Demo => crate::demo::run(&cancel_on_signals()?).map(|()| done("")),
        Command::Generate(Generate::Man { directory }) => std::fs::create_dir_all(&directory)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &directory))
            .map(|()| done(""))
            .map_err(|e| Error::io("write to", &directory, e)),
        Command::Generate(Generate::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "pgparity", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|()| done(""))
        }
    }
}

fn done(text: impl Into<String>) -> Outcome {
    Outcome::new(Verdict::Done, text)
}

fn run_job(mut job: Job, global: &Global) -> Result<Outcome> {
    if let (target, Some(subject @ None)) = job.task().operands() {
        *subject = target.cluster.take();
    }
    let cx = Context {
        settings: Arc::new(Settings::load(
            Settings::locate(global.config.as_deref()).as_deref(),
        )?),
        cancel: cancel_on_signals()?,
        progress: Progress::default(),
        out_dir: global.out_dir.clone().unwrap_or(".".into()),
        role: None,
    };
    match global.quiet {
        true => job.run(&cx),
        false => progress::shown(&cx.progress, || job.run(&cx)),
    }
}

/// A token that SIGINT and SIGTERM cancel. A second signal ends the process at once.
fn cancel_on_signals() -> Result<pq::Cancel> {
    use signal_hook::flag::{register, register_conditional_shutdown};
    let cancel = pq::Cancel::default();
    for signal in [SIGINT, SIGTERM] {
        register_conditional_shutdown(signal, UNKNOWN.into(), cancel.flag())
            .and_then(|_| register(signal, cancel.flag()))
            .map_err(|e| Error::new(Kind::Io, format!("cannot handle signals: {e}")))?;
    }
    Ok(cancel)
}
