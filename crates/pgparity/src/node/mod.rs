//! The databases being compared, and sessions on them.

pub mod copy;
mod lsn;
pub mod marker;
mod server;
mod session;

use std::sync::Arc;

pub use lsn::Lsn;
pub use server::{Identity, Server};
pub use session::{Access, Columns, Session};

use crate::error::{Error, Result};
use crate::parallel;

/// A named database and the way to reach it.
#[derive(Clone)]
pub struct Node {
    pub name: String,
    /// libpq keywords, of which a later one overrides an earlier. They can hold a password.
    pub params: Vec<(String, String)>,
    /// The role that every transaction assumes, where it is not the one that logs in.
    pub role: Option<String>,
    /// Zero is no limit.
    pub statement_timeout_ms: u64,
    /// How long a statement may queue for a lock.
    pub lock_timeout_ms: u64,
}

impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

/// Opens a session on each node, all at once, and refuses a database that is named twice.
pub fn connect_all(nodes: &[Arc<Node>], cancel: &pq::Cancel) -> Result<Vec<Session>> {
    let sessions = parallel::each(nodes, |node| Session::open(node, cancel))?;
    for (at, session) in sessions.iter().enumerate() {
        if let Some(twin) = sessions[..at].iter().find(|s| s.server.is(&session.server)) {
            let (a, b) = (twin.name(), session.name());
            return Err(Error::input(format!(
                "{a} and {b} are the same database on the same server"
            ))
            .help(
                "give each node its own address; comparing a database with itself proves nothing",
            ));
        }
    }
    Ok(sessions)
}
