//! A connection to one node, whose transactions run under pinned settings and whose errors name
//! the node.

use std::sync::Arc;
use std::time::Instant;

use pq::{Cancel, CopyData, CopyEvent, Rows};

use super::retry::{ATTEMPTS, is_conflict};
use super::{Columns, Node, Server};
use crate::error::{Error, Result};
use crate::sql;
use crate::sql::{Ident, Sql};

/// The settings that decide how values print and parse, and whether rows can be hidden.
const PINNED: [(&str, &str); 12] = [
    ("client_encoding", "UTF8"),
    ("timezone", "UTC"),
    ("datestyle", "ISO, YMD"),
    ("intervalstyle", "postgres"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("lc_monetary", "C"),
    ("array_nulls", "on"),
    ("xmloption", "content"),
    ("quote_all_identifiers", "off"),
    ("row_security", "off"),
    // Compiling costs more than it saves on statements as short as ours.
    ("jit", "off"),
];

const OLDEST_VERSION: u32 = 140000;

/// The kind of transaction to begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Read-only, with one snapshot, which the first query takes.
    Snapshot,
    /// Read-only, with a new snapshot for each statement.
    Read,
    /// Read-write, with a new snapshot for each statement.
    Write,
    /// Read-write, with one snapshot.
    WriteSnapshot,
}

pub struct Session {
    pub node: Arc<Node>,
    pub server: Arc<Server>,
    connection: pq::Connection,
}

impl Session {
    pub fn open(node: &Arc<Node>, cancel: &Cancel) -> Result<Self> {
        let mut attempts = (1..ATTEMPTS).map(|_| Self::open_once(node, cancel));
        let ended = attempts.find(|opened| !opened.as_ref().is_err_and(is_conflict));
        ended.unwrap_or_else(|| Self::open_once(node, cancel))
    }

    fn open_once(node: &Arc<Node>, cancel: &Cancel) -> Result<Self> {
        let mut session = Self::connect(node, Arc::default(), &node.params, cancel)?;
        let version = session.connection.server_version();
        if version < OLDEST_VERSION {
            let (name, major) = (&node.name, version / 10000);
            return Err(Error::database(format!("{name} runs PostgreSQL {major}"))
                .help("pgparity needs PostgreSQL 14 or later"));
        }
        session.server = Arc::new(session.script(&Sql::trusted(Server::QUERY))?.json()?);
        // Later connections must reach the same server, even if the node names several.
        let (mut pinned, address) = (Node::clone(node), session.connection.address());
        (pinned.params).retain(|(keyword, _)| address.iter().all(|(own, _)| own != keyword));
        pinned.params.extend(address);
        session.node = Arc::new(pinned);
        Ok(session)
    }

    /// Another session on the server that an open session's `node` and `server` stand for.
    pub fn join(node: &Arc<Node>, server: &Arc<Server>, cancel: &Cancel) -> Result<Self> {
        Self::connect(node, server.clone(), &node.params, cancel)
    }

    /// A session on the same server that speaks the replication protocol. It has no transactions
    /// to pin settings in, so they are pinned for its whole life. Only a drain's deadline limits it.
    pub fn replication(&self, cancel: &Cancel) -> Result<Self> {
        let mut params = self.node.params.clone();
        params.push(("replication".into(), "database".into()));
        let mut session = Self::connect(&self.node, self.server.clone(), &params, cancel)?;
        let mut settings = vec![
            pinned_settings(sql!("set")),
            sql!("set statement_timeout = 0; set idle_session_timeout = 0"),
        ];
        if self.server.version >= 170000 {
            settings.push(sql!("set transaction_timeout = 0"));
        }
        session.script(&Sql::join(settings, "; "))?;
        Ok(session)
    }

    fn connect(
        node: &Arc<Node>,
        server: Arc<Server>,
        params: &[(String, String)],
        cancel: &Cancel,
    ) -> Result<Self> {
        let connection = pq::Connection::connect(params, cancel.clone())
            .map_err(|e| Error::from_node(&node.name, e))?;
        let node = node.clone();
        Ok(Self {
            node,
            server,
            connection,
        })
    }

    pub fn name(&self) -> &str {
        &self.node.name
    }

    /// The connection itself, for what a session has no method for.
    pub fn connection(&mut self) -> &mut pq::Connection {
        &mut self.connection
    }

    /// Calls the connection, and names the node in any error.
    pub fn call<T>(
        &mut self,
        call: impl FnOnce(&mut pq::Connection) -> pq::Result<T>,
    ) -> Result<T> {
        call(&mut self.connection).map_err(|e| Error::from_node(&self.node.name, e))
    }

    /// The statements that begin a transaction and pin its settings. None of them takes a
    /// snapshot, and `SET LOCAL` leaves nothing behind on a pooled connection.
    pub fn begin_sql(&self, access: Access) -> Sql {
        let mut script = vec![
            Sql::trusted(match access {
                Access::Snapshot => "begin isolation level repeatable read, read only",
                Access::Read => "begin isolation level read committed, read only",
                Access::Write => "begin isolation level read committed, read write",
                Access::WriteSnapshot => "begin isolation level repeatable read, read write",
            }),
            pinned_settings(sql!("set local")),
            sql!(
                "set local statement_timeout = {statement}; set local lock_timeout = {lock};
                 set local idle_in_transaction_session_timeout = 0",
                statement = self.node.statement_timeout_ms,
                lock = self.node.lock_timeout_ms,
            ),
        ];
        if self.server.version >= 170000 {
            script.push(sql!("set local transaction_timeout = 0"));
        }
        if self.server.watches_clients {
            script.push(sql!("set local client_connection_check_interval = 1000"));
        }
        if self.server.has_extension("spock") {
            script.push(sql!(
                "set local spock.enable_ddl_replication = off; set local spock.include_ddl_repset = off"
            ));
        }
        if let Some(role) = &self.node.role {
            script.push(sql!("set local role {role}", role = Ident(role)));
        }
        Sql::join(script, "; ")
    }

    pub fn begin(&mut self, access: Access) -> Result<()> {
        self.script(&self.begin_sql(access)).map(drop)
    }

    /// Citus prints and hashes on its workers, so the open transaction's settings must be pinned
    /// there too. It forwards the whole text of a script that holds a `SET`, so no other may be sent
    /// while forwarding is on.
    pub fn pin_workers(&mut self) -> Result<()> {
        if self.server.has_extension("citus") {
            let forward = |mode| sql!("set local citus.propagate_set_commands = {mode}", mode);
            self.script(&forward("local"))?;
            self.script(&pinned_settings(sql!("set local")))?;
            self.script(&forward("none"))?;
        }
        Ok(())
    }

    pub fn commit(&mut self) -> Result<()> {
        self.script(&sql!("commit")).map(drop)
    }

    /// Ends the open transaction, if there is one.
    pub fn rollback(&mut self) -> Result<()> {
        if self.connection.in_transaction() {
            self.script(&sql!("rollback"))?;
        }
        Ok(())
    }

    /// Stops whatever the session is doing, and ends its transaction.
    pub fn reset(&mut self) -> Result<()> {
        if self.connection.is_busy() {
            self.connection.cancel_statement();
            // The statement's own failure is the point; only a broken connection matters.
            while self.connection.is_busy() {
                let ended = self.connection.receive_all().and_then(|results| {
                    while !results.is_empty() && self.connection.is_busy() {
                        self.connection.copy_read(None)?;
                    }
                    Ok(())
                });
                match ended {
                    Err(error) if error.kind != pq::ErrorKind::Server => {
                        return Err(Error::from_node(self.name(), error));
                    }
                    _ => {}
                }
            }
        }
        self.rollback()
    }

    /// Runs statements in a transaction of their own, in one round trip, and returns the last
    /// one's rows. After an error the session is ready for the next transaction. Statements that a
    /// standby cancels are run again.
    pub fn transact(&mut self, access: Access, statements: &Sql) -> Result<Rows> {
        for _ in 1..ATTEMPTS {
            match self.transact_once(access, statements) {
                Err(error) if self.server.in_recovery && is_conflict(&error) => {
                    self.reconnect_if_closed()?
                }
                ended => return ended,
            }
        }
        self.transact_once(access, statements)
    }

    fn reconnect_if_closed(&mut self) -> Result<()> {
        if !self.connection.is_open() {
            let cancel = self.connection.set_cancel(Cancel::default());
            self.reopen(&cancel)?;
        }
        Ok(())
    }

    /// Replaces the connection with a new one to the same database.
    pub(super) fn reopen(&mut self, cancel: &Cancel) -> Result<()> {
        let new = Self::open(&self.node, cancel)?;
        if new.server.identity != self.server.identity {
            let name = self.name();
            return Err(Error::database(format!("{name} is now another database")));
        }
        *self = new;
        Ok(())
    }

    fn transact_once(&mut self, access: Access, statements: &Sql) -> Result<Rows> {
        let begin = self.begin_sql(access);
        self.send_script(&sql!("{begin}; {statements}; commit", begin, statements))?;
        match self.call(|c| c.receive_all()) {
            Ok(mut results) => Ok(results.swap_remove(results.len() - 2)),
            Err(error) => {
                _ = self.rollback();
                Err(error)
            }
        }
    }

    /// Runs any number of statements, and returns the last one's rows. Never give it a user's SQL.
    pub fn script(&mut self, statements: &Sql) -> Result<Rows> {
        self.send_script(statements)?;
        self.receive()
    }

    /// Runs exactly one statement.
    pub fn query(&mut self, statement: &Sql, params: &[&str]) -> Result<Rows> {
        self.send(statement, params)?;
        self.receive()
    }

    /// Starts [`script`](Self::script) without waiting for the answer.
    pub fn send_script(&mut self, statements: &Sql) -> Result<()> {
        self.trace(statements);
        self.call(|c| c.send_script(statements.as_str()))
    }

    /// Starts [`query`](Self::query) without waiting for the answer.
    pub fn send(&mut self, statement: &Sql, params: &[&str]) -> Result<()> {
        self.trace(statement);
        self.call(|c| c.send(statement.as_str(), params))
    }

    /// The answer to what was sent; for a COPY, the word that it has started.
    pub fn receive(&mut self) -> Result<Rows> {
        self.call(|c| c.receive())
    }

    /// The next row of a `COPY TO` that has started, or `None` once it has succeeded.
    pub fn copy_row(&mut self) -> Result<Option<CopyData>> {
        match self.copy_event(None)? {
            CopyEvent::Data(row) => Ok(Some(row)),
            CopyEvent::Done | CopyEvent::Silence => Ok(None),
        }
    }

    pub fn copy_event(&mut self, deadline: Option<Instant>) -> Result<CopyEvent> {
        self.call(|c| c.copy_read(deadline))
    }

    /// Logs how a statement starts, up to its first literal, which can hold a user's rows.
    fn trace(&self, statement: &Sql) {
        if log::log_enabled!(log::Level::Debug) {
            let start = statement.as_str().split("E'").next().unwrap_or_default();
            let words: Vec<_> = start.split_whitespace().take(16).collect();
            log::debug!("{}: {}", self.name(), words.join(" "));
        }
    }
}

fn pinned_settings(set: Sql) -> Sql {
    let settings =
        PINNED.map(|(name, value)| sql!("{set} {name} = {value}", set, name = Ident(name), value));
    let settings = Sql::join(settings, "; ");
    sql!(
        "{settings}; {set} search_path = pg_catalog, pg_temp",
        settings,
        set
    )
}
