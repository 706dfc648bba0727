//! The keys that hashes nominate. A scan or a tree finds them; only `confirm` reports them.

mod keys;
mod matcher;
mod stream;

pub use keys::{KeyOf, Keys};
pub use matcher::{Hashed, Matcher};
pub use stream::read_in_step;

use crate::error::Error;
use crate::verdict::Proof;

/// What a scan or a comparison of trees found.
pub struct Suspects {
    /// In key order.
    pub keys: Keys,
    pub coverage: Coverage,
    /// How many rows each node holds.
    pub rows: Vec<u64>,
}

/// What is known of the rows that are not suspects.
pub enum Coverage {
    /// They are the same on every node.
    Proven(Proof),
    /// The search stopped at the limit on differing rows.
    Cut,
    /// They may differ, for this reason.
    Unproven(Error),
}
