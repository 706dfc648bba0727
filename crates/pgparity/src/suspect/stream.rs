//! Reading hashed rows from all nodes in step, so that equal rows meet soon after they arrive.

use std::ops::ControlFlow;

use super::Hashed;
use crate::error::Result;
use crate::node::{Session, copy};

/// Rows read from each node before they are handed over.
const BATCH: usize = 512;

/// Some rows from each node.
pub struct Batch(Vec<Stream>);

#[derive(Clone, Default)]
struct Stream {
    lines: Vec<u8>,
    ended: bool,
    /// Whether most of its last rows were the first to show their keys.
    ahead: bool,
}

impl Batch {
    /// Calls `take` with each row and its node. It returns whether the row's key was new to it.
    pub fn each(&mut self, mut take: impl FnMut(usize, Hashed) -> bool) -> Result<()> {
        for (node, stream) in self
            .0
            .iter_mut()
            .enumerate()
            .filter(|(_, s)| !s.lines.is_empty())
        {
            let mut new = 0;
            for line in copy::line(&stream.lines)?.split('\n') {
                new += usize::from(take(node, Hashed::parse(line)?));
            }
            stream.ahead = new > BATCH / 2;
        }
        Ok(())
    }
}

/// Reads the COPY that each session was sent. If `visit` breaks off, the sessions stay busy.
///
/// A node that lacks rows gets ahead of the others. It waits for them, because rows that meet
/// within a batch or two are still in the processor's cache.
pub fn read_in_step(
    sessions: &mut [Session],
    mut visit: impl FnMut(&mut Batch) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    for session in sessions.iter_mut() {
        session.receive()?;
    }
    let mut batch = Batch(vec![Stream::default(); sessions.len()]);
    while batch.0.iter().any(|stream| !stream.ended) {
        let one_is_behind = batch.0.iter().any(|stream| !stream.ended && !stream.ahead);
        for (session, stream) in sessions.iter_mut().zip(&mut batch.0) {
            stream.lines.clear();
            if stream.ended || (stream.ahead && one_is_behind) {
                continue;
            }
            for _ in 0..BATCH {
                let Some(row) = session.copy_row()? else {
                    stream.ended = true;
                    break;
                };
                stream.lines.extend_from_slice(&row);
            }
        }
        if visit(&mut batch)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}
