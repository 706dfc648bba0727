//! Reading what one node holds now for some of the rows under repair.

use std::ops::ControlFlow;

use super::rows::{Rows, identity, same};
use super::spool::{Cursor, Held};
use crate::catalog::{Relation, Table};
use crate::confirm::{self, Lookup};
use crate::error::{Error, Result};
use crate::node::{Access, Columns, Session, copy};
use crate::sql;
use crate::suspect::{KeyOf, Keys};

/// The table as one node has it.
#[derive(Clone)]
pub struct View<'a> {
    whole: &'a Table,
    own: Table,
    /// Per column of the whole, whether the node has it. Only an undo has others.
    has: Vec<bool>,
    /// A node that was not compared may have other types, and so hash a row differently.
    is_compared: bool,
}

/// What a node holds for a key.
#[derive(Clone, Copy)]
pub struct Now<'a> {
    pub line: Option<&'a str>,
    pub copies: u32,
}

/// Stands for the transactions that a node had committed. While it stays the same, no row changes.
#[derive(Debug, PartialEq, Eq)]
pub struct Moment(String);

impl Now<'_> {
    pub fn is(self, table: &Table, rows: &Rows, cursor: &mut Cursor, held: Held) -> Result<bool> {
        Ok(self.copies == held.copies
            && same(table, self.line, cursor.line(&rows.spool, held)?.as_deref()))
    }
}

impl<'a> View<'a> {
    pub fn new(table: &'a Table, node: usize) -> Self {
        let mut view = Self::of(table, &table.nodes[node], table.relations[node].clone());
        let routes = table
            .replication
            .routes
            .iter()
            .filter(|r| r.link.source == Some(node));
        view.own.replication.routes = routes.cloned().collect();
        view.own
            .replication
            .routes
            .iter_mut()
            .for_each(|r| r.link.source = Some(0));
        view.is_compared = true;
        view
    }

    /// The view of a node that was not compared.
    pub fn of(table: &'a Table, node: &str, relation: Relation) -> Self {
        let names: std::collections::HashSet<_> =
            relation.columns.iter().map(|c| &c.name).collect();
        let has: Vec<_> = table
            .columns
            .iter()
            .map(|c| names.contains(&c.name))
            .collect();
        let mut own = table.clone();
        own.columns.retain(|column| names.contains(&column.name));
        own.key = table
            .key
            .iter()
            .map(|&at| has[..at].iter().filter(|has| **has).count())
            .collect();
        own.replication.routes.clear();
        (own.nodes, own.relations) = (vec![node.to_owned()], vec![relation]);
        Self {
            whole: table,
            own,
            has,
            is_compared: false,
        }
    }

    /// Calls `visit` with the position of each of `wanted`, and what the node holds for that row.
    /// Nothing is read if the node is still at the moment `since`.
    pub fn read(
        &self,
        session: &mut Session,
        rows: &Rows,
        wanted: &[u32],
        since: Option<&Moment>,
        visit: impl FnMut(usize, Now) -> Result<()>,
    ) -> Result<Option<Moment>> {
        let read = || {
            let moment = self.begin(session)?;
            if since.is_none() || since != moment.as_ref() {
                self.look_up(session, rows, wanted, Lookup::Index, visit)?;
            }
            Ok(moment)
        };
        let result = read();
        _ = session.reset();
        result
    }

    fn begin(&self, session: &mut Session) -> Result<Option<Moment>> {
        let relation = &self.own.relations[0];
        let lock = relation.heap && matches!(relation.kind, 'r' | 'p');
        let script = sql!(
            "{begin}; {lock}; select pg_current_snapshot()",
            begin = session.begin_sql(Access::Snapshot),
            lock = match lock {
                true => sql!(
                    "lock table {name} in access share mode",
                    name = relation.name
                ),
                false => sql!(""),
            },
        );
        let snapshot = session.script(&script)?.parse(0)?;
        // A standby's snapshot does not list the transactions under way.
        Ok((lock && !session.server.in_recovery).then_some(Moment(snapshot)))
    }

    fn look_up(
        &self,
        session: &mut Session,
        rows: &Rows,
        wanted: &[u32],
        lookup: Lookup,
        mut visit: impl FnMut(usize, Now) -> Result<()>,
    ) -> Result<()> {
        if identity(self.whole).iter().any(|&at| !self.has[at]) {
            let (node, name) = (session.name(), &self.whole.name);
            return Err(Error::database(format!(
                "{node} lacks a column of the key of {name}"
            )));
        }
        let of = match &rows.keys.of {
            KeyOf::RowHash(_) if self.is_compared => rows.keys.of.clone(),
            _ => KeyOf::Columns(identity(&self.own)),
        };
        let (is_whole, mut cursor, mut done) = (!self.has.contains(&false), Cursor::default(), 0);
        while done < wanted.len() {
            // Whole rows would not all fit in memory.
            let (mut keys, mut bytes) = (Keys::new(of.clone(), 1), 0);
            for &row in &wanted[done..] {
                if self.is_compared {
                    keys.push(rows.keys.get(row as usize));
                } else if bytes < confirm::PASS_BYTES / 2 {
                    let key = rows.identity(self.whole, &mut cursor, row as usize)?;
                    bytes += key.len();
                    keys.push(&key);
                } else {
                    break;
                }
            }
            let session = std::slice::from_mut(session);
            confirm::read(session, &self.own, &keys, lookup, |at, found| {
                let line = found.versions(0).next().map(|version| version.values);
                let widened = line.filter(|_| !is_whole).map(|line| self.widen(line));
                let (line, copies) = (widened.as_deref().or(line), found.copies(0) as u32);
                visit(done + at, Now { line, copies }).map(ControlFlow::Continue)
            })?;
            done += keys.len();
        }
        Ok(())
    }

    fn widen(&self, line: &str) -> String {
        let mut fields = copy::fields(line);
        let field = |has: &bool| has.then(|| fields.next()).flatten().unwrap_or(copy::NULL);
        Vec::from_iter(self.has.iter().map(field)).join("\t")
    }

    /// Refuses a key index that does not find what the heap holds. Only the order of text changes
    /// under an index, so other keys are spared the pass over the table.
    pub fn check_index(&self, session: &mut Session, rows: &Rows, wanted: &[u32]) -> Result<()> {
        let may_shift =
            |collation: &String| !["\"C\"", "\"POSIX\"", "ucs_basic"].contains(&collation.as_str());
        let Some(key) = (self.own.key_index(0)).filter(|key| {
            key.columns
                .iter()
                .any(|c| c.collation.as_ref().is_some_and(may_shift))
        }) else {
            return Ok(());
        };
        let mut narrow = self.clone();
        narrow.own.columns = self.own.key_columns().cloned().collect();
        narrow.own.key = (0..self.own.key.len()).collect();
        let mut count = || {
            self.begin(session)?;
            let mut copies = [Vec::new(), Vec::new()];
            for (lookup, copies) in [Lookup::Index, Lookup::Heap].into_iter().zip(&mut copies) {
                narrow.look_up(session, rows, wanted, lookup, |_, now| {
                    copies.push(now.copies);
                    Ok(())
                })?;
            }
            Ok(copies)
        };
        let result: Result<_> = count();
        _ = session.reset();
        match result? {
            [_, heap] if heap.iter().any(|&copies| copies > 1) => {
                Err(super::input::duplicate_key(&self.own, 0))
            }
            [index, heap] if index != heap => Err(damaged_index(session.name(), &key.index)),
            _ => Ok(()),
        }
    }
}

pub fn damaged_index(node: &str, index: &str) -> Error {
    Error::database(format!(
        "the index {index} on {node} is damaged, and hides rows"
    ))
    .help(format!(
        "run REINDEX INDEX {index} there, and compare again"
    ))
}
