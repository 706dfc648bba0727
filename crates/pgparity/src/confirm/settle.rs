//! Letting replication settle the suspects: read, wait for the links, and read again.

use std::time::{Duration, Instant};

use super::ledger::{Fate, Ledger};
use super::sight::Sight;
use super::{Confirmed, Lookup, Nominator, Pass, examine, subset};
use crate::catalog::Table;
use crate::context::{Context, Unit};
use crate::error::Result;
use crate::link::{Link, Wait};
use crate::node::{self, Access, Session};
use crate::sql;
use crate::suspect::Keys;

/// So few open rows are also read during a wait, to catch the versions of those that keep changing.
const FEW: usize = 2000;

/// The most reads in one round trip. Over a slow network, single reads would miss most versions.
const BURST: usize = 32;

/// The confirm stage for a table that links carry.
pub struct Settling<'a> {
    pub table: &'a Table,
    pub nominator: Nominator,
    pub limit: u64,
    pub timeout: Duration,
}

impl Settling<'_> {
    /// Starts in the sessions' open transactions, and ends them if any row differs there.
    pub fn run(
        &self,
        cx: &Context,
        sessions: &mut [Session],
        keys: &Keys,
        links: &mut [Link],
    ) -> Result<Confirmed> {
        let table = self.table;
        let first = examine(cx, sessions, table, keys, self.nominator, None)?;
        if first.differing.is_empty() {
            return Ok(first.confirmed);
        }
        let damaged_indexes = first.confirmed.damaged_indexes;
        let lookup = match damaged_indexes.is_empty() {
            true => Lookup::Index,
            false => Lookup::Heap,
        };
        let keys = subset(table, keys, &first.differing);
        node::script_on_all(sessions, |_, _| sql!("rollback"))?;

        let mut watch = Watch {
            table,
            keys: &keys,
            sight: Sight::new(table, lookup),
            is_quick: lookup.is_quick(table, &keys),
            ledger: Ledger::new(keys.len(), table.nodes.len()),
            open: (0..keys.len()).collect(),
        };
        watch.until_settled(cx, sessions, links, self.timeout)?;

        node::begin_on_all(sessions, Access::Read)?;
        let mut report = |fate| {
            let keys = subset(table, &keys, &watch.ledger.with_fate(fate));
            Pass::run(cx, sessions, table, &keys, lookup, Some(self.limit)).map(|p| p.confirmed)
        };
        let (open, drift) = (report(Fate::Open)?, report(Fate::Drift)?);
        Ok(Confirmed {
            differences: drift.differences,
            unsettled: open.differences,
            cut: drift.cut || open.cut,
            damaged_indexes,
        })
    }
}

struct Watch<'a> {
    table: &'a Table,
    keys: &'a Keys,
    sight: Sight<'a>,
    is_quick: bool,
    ledger: Ledger,
    open: Vec<usize>,
}

impl Watch<'_> {
    fn until_settled(
        &mut self,
        cx: &Context,
        sessions: &mut [Session],
        links: &mut [Link],
        timeout: Duration,
    ) -> Result<()> {
        let started = Instant::now();
        let label = format!("waiting for rows of {} to replicate", self.table.name);
        let step = cx.progress.start(label, Unit::Rows, self.keys.len() as u64);
        let mut busy = self.look(sessions, 1)?;
        while !self.open.is_empty() {
            let mut wait = Wait::start(sessions, links)?;
            loop {
                let began = Instant::now();
                let watched = self.is_quick && self.open.len() <= FEW;
                if watched {
                    let times = if busy {
                        (FEW / self.open.len()).min(BURST)
                    } else {
                        1
                    };
                    busy = self.look(sessions, times)?;
                }
                step.set((self.keys.len() - self.open.len()) as u64);
                if wait.poll(sessions, links)? || self.open.is_empty() {
                    break;
                }
                if started.elapsed() >= timeout {
                    return Ok(());
                }
                // A steady rhythm could look at the replica only when it shows unseen versions.
                cx.sleep(match watched && busy {
                    true => began.elapsed().mul_f64(fastrand::f64()),
                    false => wait.pause(),
                })?;
            }
            busy |= self.look(sessions, 1)?;
            self.ledger.judge(&islands(links, sessions.len()));
            self.open.retain(|&at| self.ledger.is_open(at));
            if started.elapsed() >= timeout {
                break;
            }
        }
        Ok(())
    }

    /// Reads the open rows, and says whether any that is still open has moved.
    fn look(&mut self, sessions: &mut [Session], times: usize) -> Result<bool> {
        let Self { ledger, open, .. } = self;
        let mut moved = Vec::new();
        let keys = subset(self.table, self.keys, open);
        self.sight.look(sessions, &keys, times, |at, nodes| {
            if ledger.is_open(open[at]) && ledger.see(open[at], nodes) {
                moved.push(open[at]);
            }
        })?;
        open.retain(|&at| ledger.is_open(at));
        Ok(moved.into_iter().any(|at| ledger.is_open(at)))
    }
}

/// For each node, a label that it shares with the nodes that running links join it to. A link from
/// outside could join any.
fn islands(links: &[Link], nodes: usize) -> Vec<usize> {
    let mut labels: Vec<_> = (0..nodes).collect();
    for link in links.iter().filter(|link| !link.stalled) {
        let Some(source) = link.source else {
            return vec![0; nodes];
        };
        let is_return = |other: &Link| (other.source, other.target) == (Some(link.target), source);
        if !links.iter().any(|other| other.stalled && is_return(other)) {
            let (from, to) = (labels[source], labels[link.target]);
            labels
                .iter_mut()
                .filter(|l| **l == from)
                .for_each(|l| *l = to);
        }
    }
    labels
}
