//! The command line: it builds a job, runs it, and shows the outcome.

mod args;
mod init;
mod logger;
mod output;
mod progress;
mod switches;
mod tasks;

use std::process::ExitCode;

use clap::{ArgMatches, FromArgMatches};
use signal_hook::consts::{SIGINT, SIGTERM};

pub use args::command;
use args::{Cli, ClusterCommand, Command, ConfigCommand, Generate, Global};

use crate::config::{Settings, cluster};
use crate::context::Context;
use crate::error::{self, Error, Result};
use crate::job::Job;
use crate::outcome::Outcome;
use crate::service::kind::Kind;
use crate::service::schedule::{Scheduled, When};
use crate::service::{self, Component, once};
use crate::verdict::Verdict;

/// The status of an unknown verdict, and of every failure.
const UNKNOWN: u8 = 2;

pub fn main() -> ExitCode {
    let command = command();
    let arguments = switches::respelled(&command, std::env::args_os());
    let parsed = (command.try_get_matches_from(arguments))
        .and_then(|all| Ok((Cli::from_arg_matches(&all)?, all)));
    let (Cli { command, global }, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(usage) => return output::usage(usage).into(),
    };
    logger::install(&global);
    let outcome = Outcome::of(|| dispatch(command, &global, &matches));
    output::show(&outcome, &global).into()
}

fn dispatch(command: Command, global: &Global, matches: &ArgMatches) -> Result<Outcome> {
    match command {
        Command::Job(job) => run_job(*job, global, matches),
        Command::Start { component } => serve(component, None, global),
        Command::Server => serve(Component::Api, None, global),
        Command::Tasks(args) => tasks::run(args, &settings(global)?),
        Command::Config(ConfigCommand::Init(to)) => {
            init::write(&to, "pgparity.yaml", &Settings::template())
        }
        Command::Cluster(ClusterCommand::Init(to)) => {
            init::write(&to, "pg_service.conf", cluster::TEMPLATE)
        }
        Command::Demo => crate::demo::run(&cancel_on_signals()?).map(|()| done("")),
        Command::Generate(what) => generate(what).map(|()| done("")),
    }
}

fn done(text: impl Into<String>) -> Outcome {
    Outcome::new(Verdict::Done, text)
}

fn settings(global: &Global) -> Result<Settings> {
    Settings::load(Settings::locate(global.config.as_deref()).as_deref())
}

fn run_job(mut job: Job, global: &Global, matches: &ArgMatches) -> Result<Outcome> {
    let levels = std::iter::successors(matches.subcommand(), |(_, below)| below.subcommand());
    let (words, levels): (Vec<_>, Vec<_>) = levels.unzip();
    let kind = Kind::named(&words.join(" "))?;
    let (target, subject) = job.task().operands();
    // These are shown in messages and kept in the history.
    let operands = [
        target.cluster.as_deref(),
        target.dbname.as_deref(),
        subject.as_ref().and_then(|s| s.as_deref()),
    ];
    if operands
        .into_iter()
        .flatten()
        .chain(target.nodes.iter().map(String::as_str))
        .any(output::may_hold_password)
    {
        return Err(
            Error::input("a connection string stands where a name belongs")
                .help(cluster::HOW_TO_NAME),
        );
    }
    if let Some(subject @ None) = subject {
        *subject = target.cluster.take();
    }
    let out_dir = global.out_dir.clone().unwrap_or(".".into());
    let mut cx = Context::new(Default::default(), pq::Cancel::default(), out_dir);
    let every = levels
        .last()
        .and_then(|own| own.try_get_one::<String>("every").ok()?);
    if let Some(every) = every {
        let (name, when) = (kind.job_name(&mut job, &cx), When::every(every)?);
        return serve(
            Component::Scheduler,
            Some(Scheduled {
                name,
                kind,
                job,
                when,
            }),
            global,
        );
    }
    cx.settings = settings(global)?.into();
    cx.cancel = cancel_on_signals()?;
    let mut run = || once::run(kind, &mut job, &cx, global.metrics_file.as_deref());
    Ok(match global.quiet {
        true => run(),
        false => progress::shown(&cx.progress, run),
    })
}

fn serve(component: Component, repeat: Option<Scheduled>, global: &Global) -> Result<Outcome> {
    let start = service::Start {
        component,
        config: Settings::locate(global.config.as_deref()),
        repeat,
        out_dir: global.out_dir.clone(),
        metrics_file: global.metrics_file.clone(),
    };
    service::serve(start, cancel_on_signals()?).map(|()| done(""))
}

fn generate(what: Generate) -> Result<()> {
    match what {
        Generate::Man { directory } => std::fs::create_dir_all(&directory)
            .and_then(|()| clap_mangen::generate_to(command(), &directory))
            .map_err(|e| Error::io("write to", &directory, e)),
        Generate::Openapi => output::print(&format!("{:#}\n", service::openapi())),
        Generate::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), "pgparity", &mut script);
            output::print(&String::from_utf8_lossy(&script))
        }
    }
}

/// A token that SIGINT and SIGTERM cancel. A second signal ends the process at once.
fn cancel_on_signals() -> Result<pq::Cancel> {
    use signal_hook::flag::{register, register_conditional_shutdown};
    let cancel = pq::Cancel::default();
    for signal in [SIGINT, SIGTERM] {
        register_conditional_shutdown(signal, UNKNOWN.into(), cancel.flag())
            .and_then(|_| register(signal, cancel.flag()))
            .map_err(|e| Error::new(error::Kind::Io, format!("cannot handle signals: {e}")))?;
    }
    Ok(cancel)
}
