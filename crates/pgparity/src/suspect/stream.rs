//! Reading hashed rows from all nodes in step, so that equal rows meet soon after they arrive.

use std::ops::ControlFlow;

use super::Hashed;
use crate::error::Result;
use crate::node::{Session, copy};

/// Rows read from each node before they are handed over.
const BATCH: usize = 512;

/// Some rows from each node.
pub struct Batch(Vec<Vec<u8>>);

impl Batch {
    /// Calls `take` with each row and its node.
    pub fn each(&self, mut take: impl FnMut(usize, Hashed)) -> Result<()> {
        for (node, lines) in self
            .0
            .iter()
            .enumerate()
            .filter(|(_, lines)| !lines.is_empty())
        {
            for line in copy::line(lines)?.split('\n') {
                take(node, Hashed::parse(line)?);
            }
        }
        Ok(())
    }
}

/// Reads the COPY that each session was sent. If `visit` breaks off, the sessions stay busy.
pub fn read_in_step(
    sessions: &mut [Session],
    mut visit: impl FnMut(&Batch) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    for session in sessions.iter_mut() {
        session.receive()?;
    }
    let mut batch = Batch(vec![Vec::new(); sessions.len()]);
    let mut open = vec![true; sessions.len()];
    while open.contains(&true) {
        for ((session, lines), open) in sessions.iter_mut().zip(&mut batch.0).zip(&mut open) {
            lines.clear();
            for _ in 0..if *open { BATCH } else { 0 } {
                let Some(row) = session.copy_row()? else {
                    *open = false;
                    break;
                };
                lines.extend_from_slice(&row);
            }
        }
        if visit(&batch)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}
