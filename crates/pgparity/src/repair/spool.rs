//! Rows kept on disk, so that memory holds only where each one is.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use crate::error::{Error, Result};

const IN_MEMORY: usize = 1 << 20;
const WINDOW: usize = 16 << 10;
const WINDOWS: usize = 8;

/// What a node holds for a key: a COPY line in a [`Spool`], some number of times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(Rust, packed(4))]
pub struct Held {
    at: u64,
    length: u32,
    /// Zero if the row is absent. Only a table without a key holds more than one.
    pub copies: u32,
}

impl Held {
    pub fn exists(self) -> bool {
        self.copies > 0
    }

    pub fn times(self, copies: u32) -> Self {
        Self { copies, ..self }
    }
}

#[derive(Debug, Default)]
pub struct Spool {
    /// It has no name, and only its owner can read it.
    file: Option<File>,
    written: u64,
    tail: Vec<u8>,
}

impl Spool {
    pub fn push(&mut self, line: &str) -> Result<Held> {
        let held = Held {
            at: self.written + self.tail.len() as u64,
            length: u32::try_from(line.len()).map_err(|e| failed(io::Error::other(e)))?,
            copies: 1,
        };
        self.tail.extend(line.as_bytes());
        if self.tail.len() > IN_MEMORY {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile().map_err(failed)?),
            };
            file.write_all(&self.tail).map_err(failed)?;
            self.written += self.tail.len() as u64;
            self.tail.clear();
        }
        Ok(held)
    }
}

/// Reads one spool. Lines are mostly wanted in a few interleaved runs, so it keeps a few windows.
#[derive(Debug, Default)]
pub struct Cursor {
    /// The most recently used first.
    windows: Vec<(u64, Vec<u8>)>,
}

impl Cursor {
    /// The line, or `None` if the row is absent.
    pub fn line(&mut self, spool: &Spool, held: Held) -> Result<Option<String>> {
        if !held.exists() {
            return Ok(None);
        }
        let length = held.length as usize;
        let bytes = match &spool.file {
            Some(file) if held.at < spool.written => {
                let (start, window) = self.window(file, spool.written, held).map_err(failed)?;
                &window[(held.at - start) as usize..][..length]
            }
            _ => &spool.tail[(held.at - spool.written) as usize..][..length],
        };
        let line = str::from_utf8(bytes).map_err(|e| failed(io::Error::other(e)))?;
        Ok(Some(line.to_owned()))
    }

    fn window(&mut self, file: &File, size: u64, held: Held) -> io::Result<&(u64, Vec<u8>)> {
        let end = held.at + u64::from(held.length);
        let covers =
            |(at, bytes): &(u64, Vec<u8>)| *at <= held.at && end <= at + bytes.len() as u64;
        match self.windows.iter().position(covers) {
            Some(hit) => self.windows[..=hit].rotate_right(1),
            None => {
                // Reading ahead pays only where a run goes on.
                let is_near = |(at, bytes): &(u64, Vec<u8>)| {
                    (*at..at + (bytes.len() + WINDOW) as u64).contains(&{ held.at })
                };
                let ahead = match self.windows.iter().any(is_near) {
                    true => WINDOW as u64,
                    false => 0,
                };
                self.windows.retain(|(_, bytes)| bytes.len() <= WINDOW);
                self.windows.truncate(WINDOWS - 1);
                let end = end.max(size.min(held.at + ahead));
                let mut bytes = vec![0; (end - held.at) as usize];
                file.read_exact_at(&mut bytes, held.at)?;
                self.windows.insert(0, (held.at, bytes));
            }
        }
        Ok(&self.windows[0])
    }
}

fn failed(cause: io::Error) -> Error {
    Error::io("keep the rows to repair in", std::env::temp_dir(), cause)
        .help("make room there, or set TMPDIR to another directory")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_come_back_in_any_order_from_memory_and_from_disk() {
        let mut rng = fastrand::Rng::with_seed(7);
        let (mut spool, mut cursor) = (Spool::default(), Cursor::default());
        let mut kept = Vec::new();
        for n in 0..600 {
            let line = format!("{n}é").repeat(rng.usize(0..if n % 7 == 0 { 20_000 } else { 50 }));
            kept.push((spool.push(&line).unwrap(), line));
            let (held, line) = &kept[rng.usize(..kept.len())];
            assert_eq!(cursor.line(&spool, *held).unwrap().as_ref(), Some(line));
        }
        assert!(spool.written > 0);
    }
}
