//! The row hash, and digests of sets of rows.

mod recipe;

pub use recipe::{Recipe, printed};

use crate::error::Result;
use crate::node::Columns;

/// Plans that read the heap alone, so that a damaged index cannot hide rows from a digest.
pub const HEAP_PLANNER: &str = "set local enable_seqscan = on; set local enable_indexscan = off;
    set local enable_indexonlyscan = off; set local enable_bitmapscan = off";

/// The number of rows in a set and the sum of their hashes, modulo 2^64. Digests of disjoint sets
/// add up, in any order.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Digest {
    pub rows: u64,
    pub sum: u64,
}

impl Digest {
    /// Reads a count and a sum from two columns. The sum of no rows is NULL.
    pub fn read(row: &impl Columns, first: usize) -> Result<Self> {
        Ok(Self {
            rows: row.optional(first)?.unwrap_or(0),
            sum: row.optional::<i128>(first + 1)?.unwrap_or(0) as u64,
        })
    }
}

impl std::ops::AddAssign for Digest {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.sum = self.sum.wrapping_add(other.sum);
    }
}

/// Whether every node gave the same answer.
pub fn all_equal<T: PartialEq>(answers: &[T]) -> bool {
    answers.windows(2).all(|pair| pair[0] == pair[1])
}

#[cfg(test)]
mod tests;
