//! A subscriber that was not compared, and that replication will bring a repair's writes to.

use std::collections::HashMap;
use std::sync::Arc;

use super::change::{Change, Reason};
use super::rows::Rows;
use super::target::facts::Facts;
use super::target::{Target, Transaction};
use crate::catalog::{Relation, Table};
use crate::context::Context;
use crate::error::Result;
use crate::node::Session;

/// It is checked as a target is, and never written.
pub struct Follower {
    /// The table, with this as its only node.
    table: Table,
    pub target: Target,
    /// The changes that will arrive, as positions in the repair's list.
    arriving: Vec<usize>,
}

impl Follower {
    pub fn open(
        cx: &Context,
        table: &Table,
        (known, relation): (&Session, Relation),
        arriving: Vec<usize>,
    ) -> Result<Self> {
        let mut session = Session::join(&known.node, &known.server, &cx.cancel)?;
        let facts = Facts::read(&mut session, &relation)?;
        let mut table = table.clone();
        (table.nodes, table.relations) = (vec![known.name().to_owned()], vec![relation]);
        (table.scope, table.replication) = Default::default();
        let target = Target {
            node: 0,
            facts,
            setting: Default::default(),
            disguise: Default::default(),
            is_plain: false,
            reaches: 0,
            session,
        };
        Ok(Self {
            table,
            target,
            arriving,
        })
    }

    /// Stages those of a batch's changes that will arrive, if any will.
    pub fn stage(
        &mut self,
        rows: &Rows,
        list: &[Change],
        batch: &[usize],
    ) -> Result<Option<Transaction<'_>>> {
        let arrives = |at: &usize| list[*at].is_pending() && batch.binary_search(at).is_ok();
        let staged: Vec<_> = self.arriving.iter().copied().filter(arrives).collect();
        if staged.is_empty() {
            return Ok(None);
        }
        let table = (&self.table, self.table.columns.as_slice());
        Transaction::begin(&mut self.target, table, rows, (list, staged), false).map(Some)
    }
}

/// The staged changes that would break one of the follower's constraints.
pub fn check(staged: &mut Transaction, list: &[Change]) -> Result<Vec<(usize, Arc<Reason>)>> {
    let mut broken = staged.check(list)?;
    let (node, mut reworded) = (staged.target.session.name(), HashMap::new());
    for (_, reason) in &mut broken {
        let Reason { kind, text } = &**reason;
        let reword = || {
            kind.because(format!(
                "replication would carry the change to {node}, where {text}"
            ))
        };
        *reason = Arc::clone(reworded.entry(text.clone()).or_insert_with(reword));
    }
    Ok(broken)
}
