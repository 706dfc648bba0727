//! Digesting many small tables in each transaction. Only equal digests decide anything: every
//! other table is then compared on its own, which finds its rows or the cause of its error.
//!
//! Each node works by itself, so no transaction is held open while another node is waited for.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::units::Unit;
use crate::catalog::{self, Relation, Selection, Table};
use crate::context::{Context, Step};
use crate::digest::{Digest, HEAP_PLANNER, Recipe};
use crate::error::{Kind, Result};
use crate::name::TableName;
use crate::node::{Access, Session};
use crate::sql::Sql;
use crate::{parallel, sql};

/// A larger table is worth its own ranges and buckets.
pub const SMALL_BYTES: u64 = 8 << 20;

/// The tables and partitions that one transaction locks.
const LOCKS: usize = 100;

const BATCH_BYTES: u64 = 64 << 20;

/// One node's answer for one table.
#[derive(Clone, PartialEq)]
pub struct Digested {
    /// Each column's name, declared type and base type, sorted.
    columns: Vec<[String; 3]>,
    pub digest: Digest,
}

type Answers = HashMap<TableName, Digested>;

/// What must be the same on all nodes for their digests to be comparable.
#[derive(Clone, Copy)]
struct Terms {
    seed: u64,
    mixed_encodings: bool,
    mixed_byte_orders: bool,
    oldest_version: u32,
}

/// Each node's digests, of those tables that it found small and could read at once.
pub fn digest(
    cx: &Context,
    sessions: &mut [Session],
    units: &[Unit],
    connections: usize,
    step: &Step,
) -> Result<Vec<Answers>> {
    let batches = batches(units);
    let terms = Terms {
        seed: fastrand::u64(..),
        oldest_version: sessions.iter().map(|s| s.server.version).min().unwrap_or(0),
        mixed_encodings: sessions
            .iter()
            .any(|s| s.server.encoding != sessions[0].server.encoding),
        mixed_byte_orders: sessions
            .iter()
            .any(|s| s.server.big_endian != sessions[0].server.big_endian),
    };
    parallel::each(sessions.iter_mut().enumerate(), |(at, leader)| {
        let next = AtomicUsize::new(0);
        let (node, server) = (leader.node.clone(), leader.server.clone());
        let helpers = (1..connections.min(batches.len())).map(|_| None);
        let lanes = parallel::each([Some(leader)].into_iter().chain(helpers), |leader| {
            let mut answers = Answers::new();
            let mut joined = None;
            // A node that grants no more connections leaves the work to those it has granted.
            let Some(session) = leader.or_else(|| {
                joined = Session::join(&node, &server, &cx.cancel).ok();
                joined.as_mut()
            }) else {
                return Ok(answers);
            };
            while let Some(names) = batches.get(next.fetch_add(1, Ordering::Relaxed)) {
                digest_or_split(session, names, terms, &mut answers)?;
                step.add(if at == 0 { names.len() as u64 } else { 0 });
                if !session.connection().is_open() {
                    break;
                }
            }
            Ok(answers)
        })?;
        Ok(lanes.into_iter().flatten().collect())
    })
}

fn batches(units: &[Unit]) -> Vec<Vec<TableName>> {
    let mut batches: Vec<Vec<_>> = Vec::new();
    let (mut locks, mut bytes) = (0, 0);
    for unit in units {
        (locks, bytes) = (locks + 1 + unit.partitions, bytes + unit.bytes);
        match batches.last_mut() {
            Some(batch) if locks <= LOCKS && bytes <= BATCH_BYTES => batch.push(unit.name.clone()),
            _ => {
                (locks, bytes) = (1 + unit.partitions, unit.bytes);
                batches.push(vec![unit.name.clone()]);
            }
        }
    }
    batches
}

/// Halves a batch that the server refuses, until the tables at fault are left out.
fn digest_or_split(
    session: &mut Session,
    names: &[TableName],
    terms: Terms,
    answers: &mut Answers,
) -> Result<()> {
    let Err(error) = digest_batch(session, names, terms, answers) else {
        return Ok(());
    };
    if error.kind == Kind::Cancelled {
        return Err(error);
    }
    if error.kind != Kind::Connection && session.rollback().is_ok() && names.len() > 1 {
        for half in names.chunks(names.len().div_ceil(2)) {
            digest_or_split(session, half, terms, answers)?;
        }
    }
    Ok(())
}

/// The locks come before the snapshot, which would see a table rewritten after it as empty. They
/// are not waited for, since others are held meanwhile.
fn digest_batch(
    session: &mut Session,
    names: &[TableName],
    terms: Terms,
    answers: &mut Answers,
) -> Result<()> {
    session.script(&sql!(
        "{begin}; lock table {names} in access share mode nowait",
        begin = session.begin_sql(Access::Snapshot),
        names = Sql::list(names),
    ))?;
    let is_small = |r: &Relation| {
        matches!(r.kind, 'r' | 'p') && r.heap && !r.rewritten && r.bytes <= SMALL_BYTES
    };
    let (mut tables, mut statements) = (Vec::new(), vec![Sql::trusted(HEAP_PLANNER)]);
    for relation in catalog::describe_all(session, names)?
        .into_iter()
        .filter(is_small)
    {
        let mut table = Table::new(
            std::slice::from_ref(session),
            vec![relation],
            &Selection::default(),
        )?;
        table.mixed_encodings = terms.mixed_encodings;
        table.mixed_byte_orders = terms.mixed_byte_orders;
        table.oldest_version = terms.oldest_version;
        statements.push(sql!(
            "select count(*), sum({hash}) from {source} t",
            hash = Recipe::new(&table, terms.seed).row_hash(),
            source = table.relations[0].source(),
        ));
        tables.extend(table.relations);
    }
    statements.push(sql!("commit"));
    session.send_script(&Sql::join(statements, "; "))?;
    let results = session.call(|c| c.receive_all())?.into_iter();
    for (relation, rows) in tables
        .into_iter()
        .zip(results.filter(|rows| !rows.is_empty()))
    {
        let columns = relation.columns.into_iter();
        let mut columns: Vec<_> = columns
            .map(|c| [c.name, c.type_name, c.base_type])
            .collect();
        columns.sort();
        let digest = Digest::read(&rows, 0)?;
        answers.insert(relation.name, Digested { columns, digest });
    }
    Ok(())
}
