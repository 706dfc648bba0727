//! The rows that differ, kept on disk once they outgrow a little memory.

use std::io::{self, BufReader, BufWriter, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::sync::Mutex;

use tempfile::SpooledTempFile;

use super::Found;
use crate::catalog::Table;
use crate::error::{Error, Result};

const IN_MEMORY: usize = 1 << 20;
const BUFFER: usize = 1 << 16;

pub struct Differences {
    /// The file has no name, and only its owner can read it.
    spool: Mutex<BufWriter<SpooledTempFile>>,
    nodes: usize,
    keyless: bool,
    limit: u64,
    keys: u64,
    rows: u64,
    /// The rows that differ between two nodes, at `a * nodes + b`.
    pairs: Vec<u64>,
    /// Per node, the rows in which it alone disagrees with all the others.
    alone: Vec<u64>,
    /// Per node, whether it holds a row for any of the keys.
    holds: Vec<bool>,
}

impl Differences {
    pub fn new(table: &Table, limit: u64) -> Self {
        let nodes = table.nodes.len();
        Self {
            spool: Mutex::new(BufWriter::with_capacity(
                BUFFER,
                SpooledTempFile::new(IN_MEMORY),
            )),
            nodes,
            keyless: table.key.is_empty(),
            limit,
            keys: 0,
            rows: 0,
            pairs: vec![0; nodes * nodes],
            alone: vec![0; nodes],
            holds: vec![false; nodes],
        }
    }

    /// Adds a key whose rows differ. Returns false if the limit left all or part of it out.
    pub fn push(&mut self, found: &Found) -> Result<bool> {
        let room = self.limit - self.rows;
        if room == 0 {
            return Ok(false);
        }
        let sides = found.sides();
        let mut most = 0;
        for (a, b) in (0..self.nodes).flat_map(|a| (a + 1..self.nodes).map(move |b| (a, b))) {
            let rows = self.between(found, a, b);
            self.pairs[a * self.nodes + b] += rows.min(room);
            most = most.max(rows);
        }
        let company = |node: usize| sides.iter().filter(|&&side| side == sides[node]).count();
        if self.nodes > 2 && (0..2).any(|node| company(node) == self.nodes - 1) {
            for node in (0..self.nodes).filter(|&node| company(node) == 1) {
                self.alone[node] += most.min(room);
            }
        }
        for (node, holds) in self.holds.iter_mut().enumerate() {
            *holds |= found.copies(node) > 0;
        }
        self.keys += 1;
        self.rows += most.min(room);
        found
            .write(self.spool.get_mut().expect("no panic holds the lock"))
            .map_err(failed)?;
        Ok(most <= room)
    }

    /// How many rows of a key differ between two nodes: one for a key, and without a key each
    /// surplus copy.
    pub fn between(&self, found: &Found, a: usize, b: usize) -> u64 {
        match (found.sides()[a] != found.sides()[b], self.keyless) {
            (false, _) => 0,
            (true, false) => 1,
            (true, true) => found.copies(a).abs_diff(found.copies(b)).max(1) as u64,
        }
    }

    /// The number of rows that differ anywhere.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn has_any_on(&self, node: usize) -> bool {
        self.holds[node]
    }

    /// The pairs of nodes that differ, each with its number of rows.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize, u64)> {
        let pairs = self.pairs.iter().enumerate().filter(|(_, rows)| **rows > 0);
        pairs.map(|(at, &rows)| (at / self.nodes, at % self.nodes, rows))
    }

    /// Per node, the rows in which it is the odd one out. All zero with two nodes.
    pub fn alone(&self) -> &[u64] {
        &self.alone
    }

    /// Visits the keys in the order in which they were added.
    pub fn each(&self, mut visit: impl FnMut(&Found) -> Result<ControlFlow<()>>) -> Result<()> {
        let mut spool = self.spool.lock().expect("no panic holds the lock");
        spool.rewind().map_err(failed)?;
        let mut input = BufReader::with_capacity(BUFFER, spool.get_mut());
        let mut found = Found::default();
        for _ in 0..self.keys {
            found.read(&mut input, self.nodes).map_err(failed)?;
            if visit(&found)?.is_break() {
                break;
            }
        }
        spool.seek(SeekFrom::End(0)).map(drop).map_err(failed)
    }
}

fn failed(cause: io::Error) -> Error {
    Error::io("keep the differing rows in", std::env::temp_dir(), cause)
        .help("make room there, or set TMPDIR to another directory")
}
