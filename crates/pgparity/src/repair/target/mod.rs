//! A node that a repair writes, and the SQL that it is sent.

pub mod checks;
pub mod facts;
pub mod stage;
pub mod statements;
mod transaction;

pub use transaction::Transaction;

use self::checks::Setting;
use self::facts::Facts;
use self::stage::{Shape, Stage};
use self::statements::Disguise;
use super::change::{Change, Operation};
use super::rows::Rows;
use super::spool::Cursor;
use crate::catalog::Table;
use crate::confirm::changed_columns;
use crate::error::{Error, Result, sqlstate};
use crate::node::{Access, Session};
use crate::sql;
use crate::sql::{Ident, Sql};
use crate::suspect::KeyOf;

const COPY_BYTES: usize = 256 << 10;

/// A node that is to be written.
pub struct Target {
    pub node: usize,
    pub facts: Facts,
    pub setting: Setting,
    pub disguise: Disguise,
    /// Whether the rows will hold just what is staged, and are whole in the diff.
    pub is_plain: bool,
    /// How many subscribers its writes are sent to.
    pub reaches: usize,
    /// Its own, so that the node can be read as others see it while the transaction is open.
    pub session: Session,
}

/// The kinds of write among some changes, and the columns that they change.
pub fn shape<'a>(
    table: &Table,
    rows: &Rows,
    changes: impl Iterator<Item = &'a Change>,
) -> Result<Shape> {
    let mut shape = Shape {
        changed: vec![false; table.columns.len()],
        ..Shape::default()
    };
    let mut cursor = Cursor::default();
    for change in changes {
        shape.changes += 1;
        match change.operation() {
            Operation::Insert => shape.inserts = true,
            Operation::Delete => shape.deletes = true,
            Operation::Update => {
                shape.updates = true;
                let old = cursor.line(&rows.spool, change.old)?.unwrap_or_default();
                let new = cursor.line(&rows.spool, change.new)?.unwrap_or_default();
                changed_columns(table, &old, &new).for_each(|at| shape.changed[at] = true);
            }
        }
    }
    Ok(shape)
}

/// Calls `emit` with the COPY lines that stage some changes, a batch at a time.
pub fn staged_lines<'a>(
    stage: &Stage,
    rows: &Rows,
    changes: impl Iterator<Item = (usize, &'a Change)>,
    mut emit: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let (mut cursor, mut lines) = (Cursor::default(), String::new());
    for (n, change) in changes {
        let line = cursor
            .line(&rows.spool, change.subject())?
            .unwrap_or_default();
        for copy in 1..=change.rows() {
            if stage.hash.is_some() {
                lines.extend([rows.keys.get(change.row()), "\t"]);
            }
            stage.push_line(&mut lines, n, change.operation(), copy, &line);
            if lines.len() > COPY_BYTES {
                emit(&std::mem::take(&mut lines))?;
            }
        }
    }
    if lines.is_empty() {
        Ok(())
    } else {
        emit(&lines)
    }
}

impl Target {
    /// The stage for some changes. A row that may not hold just what the file says, once it is
    /// written, would not be found by the file's hash.
    fn stage<'a, 'c>(
        &self,
        table: &'a Table,
        rows: &Rows,
        changes: impl Iterator<Item = &'c Change>,
    ) -> Result<Stage<'a>> {
        let shape = shape(table, rows, changes)?;
        let mut stage = Stage::new(table, self.node, shape, "pgparity_change");
        if let (KeyOf::RowHash(recipe), true) = (&rows.keys.of, self.is_plain) {
            stage.hash = Some(recipe.row_hash());
        }
        Ok(stage)
    }

    /// The statements that begin a transaction that may write.
    pub fn begin_sql(&self, table: &Table) -> Sql {
        let role = match self.setting.fire_triggers {
            true => sql!(""),
            false => sql!("set local session_replication_role = replica;\n"),
        };
        sql!(
            "{begin};\n{role}lock table {source} in row exclusive mode",
            begin = self.session.begin_sql(Access::Write),
            role,
            source = table.relations[self.node].source(),
        )
    }

    /// Adds what to grant to an error for want of a privilege.
    pub fn explain(&self, table: &Table, error: Error) -> Error {
        if !error.is(sqlstate::INSUFFICIENT_PRIVILEGE) {
            return error;
        }
        let role = sql!("{role}", role = Ident(&self.facts.role));
        let (role, name) = (role.as_str(), &table.relations[self.node].name);
        let help = if error.message.contains("session_replication_role") {
            let grant = match self.session.server.version {
                ..150000 => "repair as a superuser".to_owned(),
                _ => format!("run GRANT SET ON PARAMETER session_replication_role TO {role}"),
            };
            format!(
                "a repair keeps triggers quiet with it: {grant}, or let them run with --fire-triggers"
            )
        } else if error.message.contains("pg_replication_origin") {
            let functions = [
                "create",
                "drop",
                "oid",
                "session_setup",
                "session_reset",
                "session_is_setup",
                "xact_setup",
            ];
            let functions = functions
                .map(|f| format!("pg_replication_origin_{f}"))
                .join(", ");
            format!(
                "an origin keeps the repair from being replicated: run GRANT EXECUTE ON FUNCTION {functions} TO {role}"
            )
        } else {
            format!(
                "{role} needs SELECT, INSERT, UPDATE and DELETE on {name}, TEMPORARY on the database, \
                 SELECT on the tables that refer to it, SELECT and UPDATE on those it refers to \
                 and, under row-level security, BYPASSRLS"
            )
        };
        error.help(help)
    }

    /// Ends whatever is under way, even if the job has been cancelled.
    pub fn abandon(&mut self) {
        let connection = self.session.connection();
        let cancel = connection.set_cancel(pq::Cancel::default());
        if connection.is_busy() {
            connection.cancel_statement();
            _ = connection.receive_all();
        }
        // A connection that is still busy is in a COPY, and is closed with its transaction open.
        if !self.session.connection().is_busy() {
            _ = self.session.script(&self.disguise.rollback());
        }
        self.session.connection().set_cancel(cancel);
    }
}
