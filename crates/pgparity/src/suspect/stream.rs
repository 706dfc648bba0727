//! Reading hashed rows from all nodes in step. A row that all of them send at once is dropped
//! unparsed, and other equal rows meet soon after they arrive.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Deref};

use super::Hashed;
use crate::error::Result;
use crate::node::{Session, copy};

/// Rows read ahead on each node.
const BATCH: usize = 512;

/// The next rows of each node, as COPY lines.
pub struct Batch<L = pq::CopyData> {
    streams: Vec<Stream<L>>,
    /// The node whose row is taken next.
    turn: usize,
}

struct Stream<L> {
    lines: VecDeque<L>,
    ended: bool,
}

impl<L: Deref<Target = [u8]>> Batch<L> {
    fn new(nodes: usize) -> Self {
        let stream = |_| Stream {
            lines: VecDeque::new(),
            ended: false,
        };
        let streams = (0..nodes).map(stream).collect();
        Self { streams, turn: 0 }
    }

    fn is_done(&self) -> bool {
        self.streams.iter().all(|s| s.ended && s.lines.is_empty())
    }

    /// Calls `take` with each row that is not dropped, and its node, until a node needs more rows.
    /// `take` says whether the row's key was new to it. Returns the number of rows, dropped or not.
    ///
    /// A node whose key was not new is behind the others, and keeps the turn until it has caught up.
    pub fn each(&mut self, mut take: impl FnMut(usize, Hashed) -> bool) -> Result<u64> {
        let (nodes, mut rows) = (self.streams.len(), 0);
        let mut alike = Vec::new();
        while !self.is_done() && self.streams.iter().all(|s| s.ended || !s.lines.is_empty()) {
            let others = (self.turn + 1..nodes).chain(0..self.turn);
            let Some(line) = self.streams[self.turn].lines.pop_front() else {
                self.turn = (self.turn + 1) % nodes;
                continue;
            };
            let mut next = None;
            alike.clear();
            for node in others {
                match self.streams[node].lines.pop_front_if(|own| **own == *line) {
                    Some(_) => alike.push(node),
                    None => next = next.or(Some(node)),
                }
            }
            rows += 1 + alike.len() as u64;
            let Some(next) = next else { continue };
            let row = Hashed::parse(copy::line(&line)?)?;
            if take(self.turn, row) {
                self.turn = next;
            }
            alike.iter().for_each(|&node| _ = take(node, row));
        }
        Ok(rows)
    }
}

/// Reads the COPY that each session was sent. If `visit` breaks off, the sessions stay busy.
pub fn read_in_step(
    sessions: &mut [Session],
    mut visit: impl FnMut(&mut Batch) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    for session in sessions.iter_mut() {
        session.receive()?;
    }
    let mut batch = Batch::new(sessions.len());
    while !batch.is_done() {
        for (session, stream) in sessions.iter_mut().zip(&mut batch.streams) {
            while !stream.ended && stream.lines.len() < BATCH {
                match session.copy_row()? {
                    Some(line) => stream.lines.push_back(line),
                    None => stream.ended = true,
                }
            }
        }
        if visit(&mut batch)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::catalog::ValueKind;
    use crate::suspect::{KeyOf, Keys, Matcher};

    /// The unmatched keys of nodes that send these `(key, hash)`, and how many rows were parsed.
    fn matched(nodes: &[Vec<(u32, u32)>]) -> (BTreeSet<u32>, usize) {
        let mut batch = Batch::new(nodes.len());
        for (stream, rows) in batch.streams.iter_mut().zip(nodes) {
            let line = |(key, hash): &(u32, u32)| format!("{hash}\t0\t{key}\n").into_bytes();
            (stream.lines, stream.ended) = (rows.iter().map(line).collect(), true);
        }
        let (mut matcher, mut parsed) = (Matcher::new(nodes.len(), vec![ValueKind::Int4]), 0);
        let rows = batch.each(|node, row| {
            parsed += 1;
            matcher.add(node, row)
        });
        assert_eq!(rows.unwrap() as usize, nodes.concat().len());
        let mut keys = Keys::new(KeyOf::Columns(vec![0]), nodes.len());
        matcher.finish(&mut keys, |_| true);
        let keys = (0..keys.len()).map(|at| keys.get(at).parse().unwrap());
        (keys.collect(), parsed)
    }

    #[test]
    fn nodes_fall_back_into_step_after_every_difference() {
        let mut rng = fastrand::Rng::with_seed(3);
        for count in [2, 3, 5] {
            let mut nodes = vec![Vec::from_iter((0..20_000).map(|key| (key, key))); count];
            let mut expected = BTreeSet::new();
            for first in (0..20_000).step_by(500) {
                let (rows, length) = (&mut nodes[rng.usize(..count)], rng.u32(1..20));
                let keys = first..first + length;
                let hit = rows.iter_mut().filter(|row| keys.contains(&row.0));
                match rng.bool() {
                    true => hit.for_each(|row| row.1 += 1),
                    false => rows.retain(|row| !keys.contains(&row.0)),
                }
                expected.extend(keys);
            }
            let (found, parsed) = matched(&nodes);
            assert_eq!(found, expected);
            assert!(parsed < 2000 * count, "{parsed} on {count} nodes");

            nodes.iter_mut().for_each(|rows| rng.shuffle(rows));
            assert_eq!(matched(&nodes).0, expected);
        }
    }
}
