//! Draining a node's replication slot into marks on its trees.
//!
//! Each database has one publication and one `pgoutput` slot. A drain turns the changes in the
//! slot into marks, which name the keys whose leaves need hashing again, and stores them together
//! with a checkpoint. The slot never moves past the checkpoint. Nothing here knows what a leaf is.

mod cost;
mod drain;
mod event;
mod machine;
pub mod marks;
mod slot;
mod store;
mod stream;

use std::time::{Duration, Instant};

pub use cost::time_to_hash;
pub use drain::{CaughtUp, Drain};
pub use slot::{Release, SlotStatus, slot_status};
pub use store::{FORMAT_VERSION, PREFIX, Store, Tracked};

use crate::sql;
use crate::sql::Sql;

/// The end of the time that a command may wait for a node.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    start: Instant,
    pub limit: Duration,
}

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        Self {
            start: Instant::now(),
            limit,
        }
    }

    pub fn has_passed(self) -> bool {
        self.left().is_zero()
    }

    pub fn left(self) -> Duration {
        self.limit.saturating_sub(self.start.elapsed())
    }

    /// Lets the transaction queue until the deadline, for locks that no application waits behind.
    pub fn lock_timeout(self) -> Sql {
        let ms = self.left().as_millis().clamp(1, i32::MAX as u128);
        sql!("set local lock_timeout = {ms}", ms)
    }
}

impl std::fmt::Display for Deadline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} s", self.limit.as_secs_f64())
    }
}

/// The remedy for any wait that ran out.
pub const TRY_AGAIN: &str = "run the command again to go on from here, or raise --cdc-timeout";
