//! The benchmark. Every time is also given as a ratio to a baseline taken in the same run, and
//! every answer is checked.

mod background;
mod chart;
mod lab;
mod measure;
mod report;
mod shape;
mod tool;
mod trial;
mod work;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::lab::Lab;
use crate::shape::{Shape, Table};
use crate::work::{Bench, WORKS};

/// Times pgparity beside a baseline and its peers, and prints a Markdown table.
///
/// ACE runs too when ACE_BIN names it; ACE_ARGS is added to its timed commands.
#[derive(Debug, Parser)]
pub struct Args {
    /// What to time [default: the rows from scan to tree-backlog]
    #[arg(value_parser = PossibleValuesParser::new(
        WORKS.iter().map(|work| PossibleValue::new(work.name).help(work.label))))]
    work: Vec<String>,
    /// The tables to run on
    #[arg(long, value_delimiter = ',', default_value = "orders")]
    shape: Vec<Shape>,
    /// Rows in the table [default: 2,000,000; fewer for shapes with large rows]
    #[arg(long)]
    rows: Option<u64>,
    /// Give each node its rows in a physical order of its own, so that no pages line up
    #[arg(long)]
    reorder: bool,
    /// Runs of each command, of which the median counts; a peer runs once
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    repeats: u64,
    /// The folder of the PostgreSQL to run [default: as for the tests]
    #[arg(long, value_name = "DIR")]
    pg_bin: Option<PathBuf>,
    /// A server setting, for all tools alike
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// The pgparity to time
    #[arg(long, value_name = "FILE", default_value = "target/release/pgparity")]
    binary: PathBuf,
    /// An argument to add to pgparity's timed commands
    #[arg(long, value_name = "ARGUMENT", allow_hyphen_values = true)]
    with: Vec<String>,
    /// Run this reladiff too
    #[arg(long, value_name = "FILE")]
    reladiff: Option<PathBuf>,
    /// Keep the servers' data here, and use what an earlier run left
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Only load the tables
    #[arg(long, requires = "keep")]
    prepare: bool,
    /// Time nothing: print how to reach the nodes, and keep them up until this process is ended
    #[arg(long)]
    hold: bool,
    /// Also draw the times that have targets, as an SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Show what the timed commands print
    #[arg(long)]
    show: bool,
}

fn main() -> Result<ExitCode> {
    if let Some(status) = measure::run_if_stopwatch()? {
        return Ok(status);
    }
    let args = Args::parse();
    let chosen = |work: &&work::Work| match args.work.is_empty() {
        true => work.by_default,
        false => args.work.iter().any(|name| name == work.name),
    };
    let mut all_right = true;
    for &shape in &args.shape {
        let lab = Lab::start(&args, shape.nodes())?;
        let table = Table {
            shape,
            rows: args.rows.unwrap_or(shape.usual_rows()),
            reordered: args.reorder,
        };
        let database = lab.loaded(&table)?;
        if args.hold {
            database.warm();
            println!("{}", database.node_arguments().join(" "));
            loop {
                std::thread::park();
            }
        }
        if args.prepare {
            continue;
        }
        let bench = Bench::new(&args, &lab, table)?;
        report::heading(&bench);
        let mut all_lines = Vec::new();
        for work in WORKS.iter().filter(chosen) {
            match work.run(&bench) {
                Ok(lines) => {
                    lines.iter().for_each(|line| report::line(&bench, line));
                    all_lines.extend(lines);
                }
                Err(error) => {
                    all_right = false;
                    println!("| {} | **failed** |", work.label);
                    eprintln!("error: {}: {error:#}", work.name);
                }
            }
        }
        if let Some(file) = &args.chart {
            std::fs::write(file, chart::svg(&bench, &all_lines))?;
        }
    }
    Ok(ExitCode::from(u8::from(!all_right)))
}
