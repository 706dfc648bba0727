//! The rows of the benchmark, with their targets.

mod interfaces;
mod load;
mod scale;
mod scan;
mod tables;
mod tree;

use anyhow::Result;

use crate::Args;
use crate::lab::Lab;
use crate::measure::Sample;
use crate::report::Line;
use crate::shape::Table;
use crate::tool::{Kind, Tool};
use crate::trial::Trial;

/// Limits on peak memory, in MB: where fewer than 1,000 rows differ, and everywhere.
const FEW_ROWS: u64 = 40;
const MANY_ROWS: u64 = 200;

#[rustfmt::skip]
pub const WORKS: &[Work] = &[
    timed("scan", "`table-diff`, identical", scan::identical, FEW_ROWS)
        .aims(0.50, 0.33).beside_reladiff().read_only(),
    timed("scan-moved", "`table-diff`, identical, but 1,000 rows lie elsewhere on one node", scan::moved, FEW_ROWS)
        .aims(0.50, 0.33),
    timed("scan-100", "`table-diff`, 100 scattered rows differ", scan::differing::<100>, FEW_ROWS)
        .aims(0.70, 0.50).beside_reladiff(),
    timed("scan-200k", "`table-diff`, a tenth of the rows differ", scan::differing::<200_000>, MANY_ROWS)
        .aims(2.0, 1.2),
    timed("repair", "`table-repair` of that tenth", scan::repair, MANY_ROWS)
        .aims(2.0, 1.2),
    timed("tree-build", "`mtree build`", tree::build, FEW_ROWS)
        .aims(0.70, 0.50).on_trees(),
    timed("tree-idle", "`mtree table-diff`, nothing changed", tree::updated::<0>, FEW_ROWS)
        .aims(0.03, 0.02).on_trees(),
    timed("tree-1000", "`mtree table-diff`, 1,000 scattered updates on all nodes", tree::updated::<1000>, FEW_ROWS)
        .aims(0.12, 0.06).on_trees(),
    timed("tree-100", "`mtree table-diff`, 100 scattered rows differ", tree::differing, FEW_ROWS)
        .aims(0.10, 0.05).on_trees(),
    timed("tree-250k", "`mtree table-diff`, an eighth of the rows updated on all nodes", tree::updated::<250_000>, FEW_ROWS)
        .aims(0.90, 0.60).on_trees(),
    timed("tree-backlog", "`mtree table-diff`, 4.95 times the rows inserted in one transaction", tree::backlog, MANY_ROWS)
        .aims(8.0, 5.0).on_trees(),
    timed("rerun", "`table-rerun` of a tenth of the rows", scan::rerun, MANY_ROWS),
    timed("undo", "`table-repair --undo` of a tenth of the rows", scan::undo, MANY_ROWS).ours_alone(),
    timed("html", "`table-diff --output html`, a tenth of the rows differ", scan::html, MANY_ROWS),
    timed("far-100", "`table-diff` over 50 ms links, 100 rows differ", scan::far::<100>, FEW_ROWS),
    timed("far-200k", "`table-diff` over 50 ms links, a tenth of the rows differ", scan::far::<200_000>, MANY_ROWS),
    study("drain", "changes decoded per second", tree::drain),
    study("connections", "a scan on 1, 2 and 4 connections to each node", scale::connections),
    study("growth", "a scan and a tree diff on ten times the rows", scale::growth),
    study("tables", "`schema-diff` of 2,000 and 20,000 small tables", tables::identical),
    study("tables-differ", "`schema-diff` and `database-repair` of 2,000 small tables that differ", tables::differing),
    study("pgbench", "`pgbench` throughput during a default and a throttled scan", load::throughput),
    study("listener", "how far `mtree listen` lags under `pgbench`", load::listener),
    study("interfaces", "what the API and the scheduler add to a job", interfaces::overhead),
];

pub struct Work {
    pub name: &'static str,
    pub label: &'static str,
    pub by_default: bool,
    method: Method,
    /// The target and the goal, in B.
    aims: Option<(f64, f64)>,
    reladiff: bool,
    ace: bool,
    writes: bool,
    needs_key: bool,
}

enum Method {
    /// One time, which each tool that can do the work is measured on.
    Timed(fn(&Trial) -> Result<Sample>, u64),
    /// Several lines about pgparity, with baselines of their own.
    Study(fn(&Bench) -> Result<Vec<Line>>),
}

const fn work(name: &'static str, label: &'static str, method: Method) -> Work {
    Work {
        name,
        label,
        method,
        by_default: false,
        aims: None,
        reladiff: false,
        ace: true,
        writes: true,
        needs_key: false,
    }
}

const fn timed(
    name: &'static str,
    label: &'static str,
    run: fn(&Trial) -> Result<Sample>,
    memory_limit_mb: u64,
) -> Work {
    work(name, label, Method::Timed(run, memory_limit_mb))
}

const fn study(
    name: &'static str,
    label: &'static str,
    run: fn(&Bench) -> Result<Vec<Line>>,
) -> Work {
    work(name, label, Method::Study(run))
}

impl Work {
    const fn aims(mut self, target: f64, goal: f64) -> Self {
        self.aims = Some((target, goal));
        self.by_default = true;
        self
    }

    const fn beside_reladiff(mut self) -> Self {
        self.reladiff = true;
        self
    }

    const fn ours_alone(mut self) -> Self {
        self.ace = false;
        self
    }

    const fn read_only(mut self) -> Self {
        self.writes = false;
        self
    }

    const fn on_trees(mut self) -> Self {
        self.needs_key = true;
        self
    }

    pub fn run(&self, bench: &Bench) -> Result<Vec<Line>> {
        let (run, memory_limit_mb) = match self.method {
            Method::Study(run) => return run(bench),
            Method::Timed(..) if self.needs_key && !bench.table.is_keyed() => return Ok(Vec::new()),
            Method::Timed(run, memory) => (run, memory),
        };
        let time = |tool| run(&bench.trial(tool, bench.table, self.writes)?);
        let mut line = bench.line(self.label, time(bench.ours())?);
        line.memory_limit_mb = Some(memory_limit_mb);
        let shape = bench.table.shape;
        // The targets are for tables of the usual size.
        if let Some((target, goal)) = self.aims.filter(|_| bench.table.rows == shape.usual_rows()) {
            let allowance = if bench.table.is_reference() { 1.0 } else { 1.5 };
            (line.target, line.goal) = (Some(target * allowance), Some(goal * allowance));
        }
        for peer in &bench.tools[1..] {
            let able = match peer.kind {
                Kind::Reladiff => self.reladiff && shape.nodes() == 2,
                _ => self.ace,
            };
            let result = (able && bench.table.is_keyed()).then(|| time(peer));
            if let Some(Err(error)) = &result {
                eprintln!("{}: {}: {error:#}", self.name, peer.name());
            }
            line.peers.push(result);
        }
        Ok(vec![line])
    }
}

/// What all rows on one table share.
pub struct Bench<'a> {
    pub args: &'a Args,
    pub lab: &'a Lab,
    pub table: Table,
    pub tools: Vec<Tool>,
    /// B, in seconds.
    pub baseline: f64,
}

impl<'a> Bench<'a> {
    pub fn new(args: &'a Args, lab: &'a Lab, table: Table) -> Result<Self> {
        Ok(Self {
            args,
            lab,
            table,
            tools: Tool::all(args)?,
            baseline: lab.loaded(&table)?.baseline(args.repeats)?,
        })
    }

    fn ours(&self) -> &Tool {
        &self.tools[0]
    }

    /// A trial on the loaded table, or on a copy of it if the trial writes.
    fn trial<'b>(&'b self, tool: &'b Tool, table: Table, writes: bool) -> Result<Trial<'b>> {
        let loaded = self.lab.loaded(&table)?;
        let database = if writes {
            loaded.scratch_copy()?
        } else {
            loaded
        };
        Trial::new(self.args, tool, table, database)
    }

    fn line(&self, label: impl Into<String>, sample: Sample) -> Line {
        relative(label, sample, self.baseline, "B")
    }
}

fn relative(label: impl Into<String>, sample: Sample, seconds: f64, unit: &'static str) -> Line {
    Line {
        label: label.into(),
        sample,
        ratio: sample.seconds / seconds,
        unit,
        ..Line::default()
    }
}
