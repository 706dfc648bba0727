//! Helpers for tests. Each panics on failure, a missing server included.
//!
//! ```ignore
//! let [n1, n2] = nodes();
//! on_all([&n1, &n2], "create table t (id int primary key)");
//! n1.sql("insert into t values (1)");
//! cli![n1, n2].run(&["table-diff", "t"]).exits(1).says("TABLES DO NOT MATCH");
//! ```

pub mod cases;
mod cli;
mod db;
pub mod oracle;
mod pool;
mod replication;
mod session;

use std::time::{Duration, Instant};

pub use cli::{Cli, Output, Running};
pub use db::{Db, on_all};
pub use pool::{newest_nodes, nodes, own_nodes};
pub use replication::Subscription;
pub use session::{Row, Session};

pub use crate::cli;

/// How long a test waits for something that should happen. Only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `happened` holds.
#[track_caller]
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting for: {what}");
        let pause = started.elapsed() / 20;
        std::thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}
