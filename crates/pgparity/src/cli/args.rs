//! The commands and flags.

use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::job::Job;
use crate::service::Component;

/// Proves that PostgreSQL replicas hold the same data, finds every row that differs, and repairs it
#[derive(Debug, Parser)]
#[command(
    name = "pgparity",
    version,
    max_term_width = 100,
    after_help = "Exit status: 0 identical or done, 1 different, 2 unknown or any error."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Read settings from this file [default: pgparity.yaml or ace.yaml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Print the result as JSON, errors included
    #[arg(long, global = true)]
    pub json: bool,
    /// Write files here [default: the working directory]
    #[arg(long, global = true, value_name = "DIRECTORY")]
    pub out_dir: Option<PathBuf>,
    /// Write Prometheus metrics to this file after each comparison
    #[arg(long, global = true, value_name = "FILE")]
    pub metrics_file: Option<PathBuf>,
    /// Exit with 0 when nodes differ; an error still exits with 2
    #[arg(long, global = true)]
    pub exit_zero: bool,
    /// Show no progress, only the result, warnings and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// Log each step and the start of each statement
    #[arg(short = 'v', long, global = true)]
    pub debug: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    #[command(flatten)]
    Job(Box<Job>),
    /// Run the scheduled jobs and the REST API until stopped
    Start {
        /// What to run; all leaves out the API unless its certificates are set
        #[arg(short = 'C', long, default_value = "all")]
        component: Component,
    },
    /// Run the REST API alone
    Server,
    /// List recent tasks, or show one
    Tasks(Tasks),
    /// Write a settings file
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Write a service file that describes a cluster
    #[command(subcommand)]
    Cluster(ClusterCommand),
    /// Start throwaway nodes, plant drift, and show the commands that find and repair it
    Demo,
    #[command(subcommand, hide = true)]
    Generate(Generate),
}

/// The flags that every diff command has besides its job's.
#[derive(Debug, Args)]
pub struct Repeat {
    /// Run now, and again at the interval of --every until stopped
    #[arg(short = 'S', long, requires = "every")]
    pub schedule: bool,
    /// The interval, such as 90s or 1h15m
    #[arg(short, long, value_name = "DURATION", requires = "schedule")]
    pub every: Option<String>,
}

/// The whole command line.
pub fn command() -> clap::Command {
    fn with_repeat(command: clap::Command) -> clap::Command {
        match command.get_name().ends_with("-diff") {
            true => {
                let flags = Repeat::augment_args(clap::Command::new("repeat"));
                command.args(flags.get_arguments())
            }
            false => command.mut_subcommands(with_repeat),
        }
    }
    with_repeat(Cli::command())
}

#[derive(Debug, Args)]
pub struct Tasks {
    /// The task to show
    pub id: Option<String>,
    /// List only the tasks of this job
    #[arg(long, value_name = "NAME")]
    pub job: Option<String>,
    /// List this many
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub limit: u32,
}

#[derive(Debug, Subcommand)]
pub enum ConfigCommand {
    /// Write pgparity.yaml, with every setting at its default
    Init(Init),
}

#[derive(Debug, Subcommand)]
pub enum ClusterCommand {
    /// Write pg_service.conf, with an example cluster
    Init(Init),
}

#[derive(Debug, Args)]
pub struct Init {
    /// Write to this file instead; - is standard output
    #[arg(short, long, value_name = "FILE")]
    pub path: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(short = 'x', long)]
    pub force: bool,
    /// Print the text instead of writing a file
    #[arg(short = 'z', long)]
    pub stdout: bool,
}

/// Files for packagers
#[derive(Debug, Subcommand)]
pub enum Generate {
    /// Write a man page for each command
    Man { directory: PathBuf },
    /// Print the OpenAPI document
    Openapi,
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}
