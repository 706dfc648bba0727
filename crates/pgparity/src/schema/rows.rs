//! Comparing the rows of every table of a run, within one budget of connections.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::batch::{self, SMALL_BYTES};
use super::findings::{Finding, Findings, agreed};
use super::inventory::{Inventory, kind_of};
use super::record::record;
use super::run::Plan;
use super::units::{self, Unit};
use crate::compare::{self, Request};
use crate::context::{self, Context};
use crate::error::{Error, Kind, Result};
use crate::link::{Replication, Stalled};
use crate::name::TableName;
use crate::node::{self, Session};
use crate::report::html::Sections;
use crate::report::manifest::Rows;
use crate::report::{diff_file, summary};
use crate::tree::{self, Trees};
use crate::verdict::Verdict;

/// What comparing the rows leaves, besides the findings.
#[derive(Default)]
pub struct Compared {
    /// Each table's verdict on its rows, how many differ, and the time it took.
    pub tables: Vec<(TableName, Verdict, u64, Duration)>,
    pub diff_files: Vec<PathBuf>,
    pub sections: Sections,
}

struct Run<'a> {
    cx: &'a Context,
    sessions: &'a mut [Session],
    inventory: &'a Inventory,
    plan: &'a Plan<'a>,
    findings: &'a mut Findings,
    compared: Compared,
    /// Each table's links. Without them, its comparison finds them itself, or the cause.
    replication: HashMap<TableName, Replication>,
    stalled: Stalled,
    /// The trees, and the tables to compare by them.
    trees: Option<(Trees, HashSet<TableName>)>,
    /// Why a node can no longer be reached.
    lost: Option<Error>,
}

/// Large tables go first, one at a time with every connection; then the small ones, in batches.
pub fn compare(
    cx: &Context,
    sessions: &mut [Session],
    inventory: &Inventory,
    plan: &Plan,
    findings: &mut Findings,
) -> Result<Compared> {
    let mut units = units::of(inventory, plan, findings);
    units.sort_by_key(|unit| Reverse(unit.bytes));
    let step = cx.progress.start(
        "comparing tables",
        context::Unit::Tables,
        units.len() as u64,
    );
    let trees = match plan.request.is_plain() {
        true => caught_up_trees(cx, sessions, &units),
        false => Ok(None),
    };
    let trees = or_scan(cx, sessions, trees)?;
    let names: Vec<_> = units.iter().map(|unit| unit.name.clone()).collect();
    let links = Replication::of(sessions, &names).unwrap_or_default();
    let replication: HashMap<_, _> = names.into_iter().zip(links).collect();
    let (small, large): (Vec<_>, Vec<_>) = units.into_iter().partition(|unit| {
        let is_copied = |links: &Replication| links.routes.iter().all(|route| !route.copying);
        unit.bytes <= SMALL_BYTES
            && plan.request.is_plain()
            && !trees
                .as_ref()
                .is_some_and(|(_, names)| names.contains(unit.name))
            && !inventory.relations[unit.name].is("mvf")
            && replication.get(unit.name).is_some_and(is_copied)
    });
    let allowed = sessions.iter().map(|s| s.server.parallelism).min();
    let connections = plan.request.max_connections.or(allowed).unwrap_or(1);
    let mut run = Run {
        cx,
        sessions,
        inventory,
        plan,
        findings,
        compared: Compared::default(),
        replication,
        stalled: Stalled::default(),
        trees,
        lost: None,
    };
    for unit in &large {
        run.table(unit.name)?;
        step.add(1);
    }

    let started = Instant::now();
    let digests = batch::digest(cx, run.sessions, &small, connections, &step)?;
    let each = started.elapsed() / small.len().max(1) as u32;
    step.set(large.len() as u64);
    for Unit { name, .. } in small {
        let answers: Option<Vec<_>> = digests.iter().map(|node| node.get(name)).collect();
        match answers.and_then(|answers| Some((agreed(&answers)?.into(), answers[0].digest.rows))) {
            Some((proof, checked)) => {
                let same = Finding::Same(Clone::clone(&proof));
                run.findings.add(&name.into(), "table", same).rows = Some(Rows {
                    checked,
                    ..Rows::default()
                });
                run.compared
                    .tables
                    .push((name.clone(), Verdict::Identical(proof), 0, each));
            }
            None => run.table(name)?,
        }
        step.add(1);
    }
    Ok(run.compared)
}

impl Run<'_> {
    /// Compares one table. Only a cancellation ends the run.
    fn table(&mut self, name: &TableName) -> Result<()> {
        let kind = kind_of(&self.inventory.relations[name]);
        let started = Instant::now();
        match self.try_table(name, kind) {
            Err(error) if error.kind == Kind::Cancelled => return Err(error),
            Err(error) => {
                self.findings
                    .add(&name.into(), kind, Finding::Unknown(error.clone()));
                self.compared.tables.push((
                    name.clone(),
                    Verdict::Unknown(error),
                    0,
                    started.elapsed(),
                ));
            }
            Ok(()) => {}
        }
        Ok(())
    }

    fn try_table(&mut self, name: &TableName, kind: &str) -> Result<()> {
        if self.lost.is_none() {
            self.lost = reconnect(self.cx, self.sessions).err();
        }
        self.lost.clone().map_or(Ok(()), Err)?;
        log::debug!("comparing {name}");
        let mut replication = self.replication.remove(name);
        if let Some(replication) = &mut replication {
            self.stalled.mark(&mut replication.routes);
        }
        let request = Request {
            replication,
            ..self.plan.request.clone()
        };
        let trees = self
            .trees
            .as_ref()
            .filter(|(_, names)| names.contains(name));
        let by_trees =
            trees.map(|(trees, _)| trees.compare(self.cx, self.sessions, name, &request));
        let comparison = match or_scan(self.cx, self.sessions, by_trees.transpose())? {
            Some(comparison) => comparison,
            None => compare::table(self.cx, self.sessions, name, &request)?,
        };
        self.stalled.note(&comparison.table.replication.routes);
        let mut file = None;
        if matches!(comparison.verdict, Verdict::Different) || !comparison.unsettled.is_empty() {
            let written =
                diff_file::write(self.cx, &comparison, &summary::of(&comparison), "diffs")?;
            self.compared.diff_files.push(file.insert(written).clone());
        }
        if self.plan.html {
            self.compared.sections.add(&comparison)?;
        }
        record(self.findings, kind, &comparison, file.as_deref());
        let rows = comparison.differences.rows();
        self.compared
            .tables
            .push((name.clone(), comparison.verdict, rows, comparison.elapsed));
        Ok(())
    }
}

/// Replaces the sessions whose connections were lost.
pub fn reconnect(cx: &Context, sessions: &mut [Session]) -> Result<()> {
    sessions
        .iter_mut()
        .try_for_each(|session| node::renew(cx, session))
}

/// The tables that have a tree on every node, and the trees after one drain for them all.
fn caught_up_trees(
    cx: &Context,
    sessions: &mut [Session],
    units: &[Unit],
) -> Result<Option<(Trees, HashSet<TableName>)>> {
    let tracked = tree::tracked(cx, sessions)?;
    let has_tree = |name: &&TableName| {
        tracked
            .iter()
            .all(|names| names.binary_search(name).is_ok())
    };
    let names: HashSet<_> = units
        .iter()
        .map(|unit| unit.name)
        .filter(has_tree)
        .cloned()
        .collect();
    if names.is_empty() {
        return Ok(None);
    }
    let mut trees = Trees::open(cx, sessions, tree::default_timeout(&cx.settings))?;
    trees.catch_up(cx, sessions)?;
    Ok(Some((trees, names)))
}

/// Trees only save time, so where they fail, as they do for a role that may only read, a scan answers.
fn or_scan<T>(
    cx: &Context,
    sessions: &mut [Session],
    by_trees: Result<Option<T>>,
) -> Result<Option<T>> {
    match by_trees {
        Err(error) if error.kind != Kind::Cancelled => {
            log::warn!(
                "scanning, since the trees cannot be used: {}",
                error.message
            );
            _ = reconnect(cx, sessions);
            Ok(None)
        }
        result => result,
    }
}
