//! The databases being compared, and sessions on them.

mod columns;
pub mod copy;
mod lsn;
pub mod marker;
mod retry;
mod server;
mod session;

use std::sync::Arc;

pub use columns::Columns;
pub use lsn::Lsn;
pub use retry::{Retry, renew};
pub use server::{Identity, Server};
pub use session::{Access, Session};

use crate::config::connection;
use crate::error::{Error, Result};
use crate::parallel;
use crate::sql::Sql;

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

impl Node {
    /// Must pass before the node runs SQL that a user could have written. Such SQL can undo
    /// `SET ROLE`, so an API caller's runs only in a session that the caller's role logged in to.
    pub fn admit_sql(&self, what: &str) -> Result<()> {
        match &self.role {
            Some(role) if connection::value(&self.params, "user") != Some(role) => {
                Err(needs_own_login(what, role).context(&self.name))
            }
            _ => Ok(()),
        }
    }
}

pub fn needs_own_login(what: &str, role: &str) -> Error {
    Error::input(format!(
        "{what} is SQL, which can undo SET ROLE, so it is accepted only where the service \
         logs in as {role} itself"
    ))
    .help(format!(
        "let the service log in as {role}, through .pgpass or a certificate"
    ))
}

impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

/// Opens a session on each node, all at once, and refuses a database that is named twice.
pub fn connect_all(nodes: &[Arc<Node>], cancel: &pq::Cancel) -> Result<Vec<Session>> {
    let sessions = parallel::each(nodes, |node| Session::open(node, cancel))?;
    refuse_twins(&sessions)?;
    Ok(sessions)
}

pub fn refuse_twins(sessions: &[Session]) -> Result<()> {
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
    Ok(())
}

/// Runs a script on every node at once, without threads, and returns each one's last rows.
pub fn script_on_all(
    sessions: &mut [Session],
    script: impl Fn(usize, &Session) -> Sql,
) -> Result<Vec<pq::Rows>> {
    for (node, session) in sessions.iter_mut().enumerate() {
        session.send_script(&script(node, session))?;
    }
    sessions.iter_mut().map(Session::receive).collect()
}

/// Begins a transaction on every node, and on any workers behind them.
pub fn begin_on_all(sessions: &mut [Session], access: Access) -> Result<()> {
    script_on_all(sessions, |_, session| session.begin_sql(access))?;
    sessions.iter_mut().try_for_each(Session::pin_workers)
}
