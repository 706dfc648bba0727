//! The first guard: a row is written only if its target and its sources hold what the diff saw.

use std::sync::Arc;

use super::change::{Change, Reason, ReasonKind, Status};
use super::rows::Rows;
use super::spool::Cursor;
use super::target::Transaction;
use super::view::{Moment, Now, View};
use crate::catalog::Table;
use crate::error::Result;
use crate::node::Session;
use crate::parallel;

/// The nodes that the changes rest on, as other sessions see them.
pub struct Sources<'a> {
    table: &'a Table,
    rows: &'a Rows,
    /// Each node's session, and the moment at which it was last found to hold what the diff saw.
    nodes: Vec<(&'a mut Session, Option<Moment>)>,
}

impl<'a> Sources<'a> {
    pub fn new(table: &'a Table, rows: &'a Rows, sessions: &'a mut [Session]) -> Self {
        let nodes = sessions
            .iter_mut()
            .take(table.nodes.len())
            .map(|s| (s, None))
            .collect();
        Self { table, rows, nodes }
    }

    /// Those of the pending changes in `batch` whose sources have moved on.
    pub fn stale(&mut self, list: &[Change], batch: &[usize]) -> Result<Vec<(usize, Arc<Reason>)>> {
        let (table, rows) = (self.table, self.rows);
        let stale = parallel::each(
            self.nodes.iter_mut().enumerate(),
            |(node, (session, moment))| {
                let rests_on_it =
                    |c: &Change| c.is_pending() && c.witnesses.has(node) && c.node() != node;
                let changes: Vec<_> = batch
                    .iter()
                    .copied()
                    .filter(|&at| rests_on_it(&list[at]))
                    .collect();
                let wanted: Vec<_> = changes.iter().map(|&at| list[at].row).collect();
                let (mut stale, mut cursor) = (Vec::new(), Cursor::default());
                if wanted.is_empty() {
                    return Ok(stale);
                }
                let reason = ReasonKind::SourceChanged.because(format!(
                    "the row has changed on {} since the diff{}",
                    table.nodes[node],
                    if table.present_if(node).is_some() {
                        ", or its link withholds it"
                    } else {
                        ""
                    },
                ));
                *moment = View::new(table, node).read(
                    session,
                    rows,
                    &wanted,
                    moment.as_ref(),
                    |at, now| {
                        if !now.is(
                            table,
                            rows,
                            &mut cursor,
                            rows.seen(wanted[at] as usize)[node].held,
                        )? {
                            stale.push((changes[at], reason.clone()));
                        }
                        Ok(())
                    },
                )?;
                Ok(stale)
            },
        )?;
        Ok(stale.concat())
    }
}

/// The changes whose rows a transaction did not find as the diff saw them.
pub fn target(
    transaction: &Transaction,
    rows: &Rows,
    list: &[Change],
) -> Result<Vec<(usize, Status)>> {
    let (table, found) = (transaction.stage.table, &transaction.before);
    let node = &table.nodes[transaction.target.node];
    let changed =
        ReasonKind::TargetChanged.because(format!("the row has changed on {node} since the diff"));
    let (mut of_diff, mut of_node, mut verdicts) =
        (Cursor::default(), Cursor::default(), Vec::new());
    for (&at, &held) in transaction.changes.iter().zip(&found.rows) {
        let line = of_node.line(&found.spool, held)?;
        let now = Now {
            line: line.as_deref(),
            copies: held.copies,
        };
        if !now.is(table, rows, &mut of_diff, list[at].old)? {
            verdicts.push(match now.is(table, rows, &mut of_diff, list[at].new)? {
                true => (at, Status::Already),
                false => (at, Status::Skipped(changed.clone())),
            });
        }
    }
    Ok(verdicts)
}
