//! Cancelling the parts of a range that hold the same rows on every node.
//!
//! Where the nodes' pages line up, as on a standby or after an upgrade in place, each block of a few
//! pages is digested whole. Equal blocks need no buckets and no second pass. A range of keys lines up
//! by itself, and is one block.

use std::sync::atomic::{AtomicI64, Ordering};

use super::Source;
use crate::digest::{Digest, all_equal};
use crate::error::Result;
use crate::node::{self, Session};
use crate::sql;

/// A block that differs is hashed twice, which costs what about so many equal ones save.
const COST_OF_A_MISS: i64 = 3;

/// The blocks that are tried to learn whether pages line up.
const PROBED: u64 = 32;

/// What trying blocks has saved so far.
#[derive(Default)]
pub struct Savings(AtomicI64);

impl Savings {
    pub fn count(&self, equal: usize, unequal: usize) {
        let saved = equal as i64 - COST_OF_A_MISS * unequal as i64;
        self.0.fetch_add(saved, Ordering::Relaxed);
    }

    pub fn justify_trying(&self) -> bool {
        self.0.load(Ordering::Relaxed) >= 0
    }
}

/// The outcome of digesting blocks on every node.
pub struct Cancelled {
    /// Of the blocks that were equal everywhere.
    pub equal: Digest,
    /// The positions of the others.
    pub left: Vec<u32>,
    /// The most rows that a node has in all of them.
    pub most_rows: u64,
}

/// Compares each block of a range.
pub fn cancel(
    sessions: &mut [Session],
    source: &Source,
    range: u64,
    savings: &Savings,
) -> Result<Cancelled> {
    let blocks = Vec::from_iter((0..source.cut.blocks_in(range)).map(|at| (range, at)));
    for (node, session) in sessions.iter_mut().enumerate() {
        session.send(&source.digests_of(node, &blocks), &[])?;
    }
    let answers = sessions.iter_mut().map(Session::receive);
    compare(&answers.collect::<Result<Vec<_>>>()?, savings)
}

/// Whether enough of a few blocks, spread over the table, are equal. The sessions' transactions are
/// open, and the scan has no filter or condition.
pub fn line_up(sessions: &mut [Session], source: &Source) -> Result<bool> {
    let (ranges, savings) = (source.cut.ranges(), Savings::default());
    let blocks = (0..PROBED).map(|probe| {
        let (range, rest) = (probe * ranges / PROBED, probe * ranges % PROBED);
        let blocks = u64::from(source.cut.blocks_in(range));
        (range, (rest * blocks / PROBED) as u32)
    });
    let blocks = Vec::from_iter(blocks);
    let answers = node::script_on_all(sessions, |node, session| {
        sql!(
            "{settings}; {digests}",
            settings = source.settings(node, session),
            digests = source.digests_of(node, &blocks),
        )
    })?;
    compare(&answers, &savings).map(|_| savings.justify_trying())
}

fn compare(answers: &[pq::Rows], savings: &Savings) -> Result<Cancelled> {
    let read = |rows: &pq::Rows| rows.iter().map(|row| Digest::read(&row, 0)).collect();
    let digests: Vec<Vec<Digest>> = answers.iter().map(read).collect::<Result<_>>()?;
    let (mut equal, mut left, blocks) = (Digest::default(), Vec::new(), digests[0].len());
    for block in 0..blocks {
        match all_equal(&Vec::from_iter(digests.iter().map(|node| node[block]))) {
            true => equal += digests[0][block],
            false => left.push(block as u32),
        }
    }
    savings.count(blocks - left.len(), left.len());
    let rows = digests.iter().map(|node| node.iter().map(|d| d.rows).sum());
    Ok(Cancelled {
        equal,
        left,
        most_rows: rows.max().unwrap_or(0),
    })
}
