//! The files that drive a repair: diff files, ours and ACE's, and undo files.

mod diff;
mod json;
mod objects;
pub mod undo;
pub mod value;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use self::json::JsonFile;
use super::change::NodeSet;
use super::rows::Rows;
use crate::catalog::{Selection, SharedColumn, Table};
use crate::compare::{self, Request};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::name::TableName;
use crate::node::{Identity, Session};
use crate::sql::Sql;

/// What a file says about the table and the databases that it was made from.
#[derive(Clone, Debug, Deserialize, serde::Serialize)]
pub struct Subject {
    #[serde(flatten)]
    pub name: TableName,
    pub nodes: Vec<String>,
    pub primary_key: Vec<String>,
    /// ACE's files have none of the rest.
    #[serde(default)]
    pub columns: Vec<SharedColumn>,
    #[serde(default)]
    pub column_types: BTreeMap<String, BTreeMap<String, String>>,
    #[serde(default)]
    pub databases: BTreeMap<String, Identity>,
    #[serde(default)]
    pub table_names: BTreeMap<String, TableName>,
}

pub struct DiffFile {
    pub path: PathBuf,
    pub subject: Subject,
    pub summary: Map<String, Value>,
}

impl Subject {
    /// The comparison that the file was made by, less its choice of rows.
    pub fn request(&self) -> Request {
        Request {
            selection: Selection {
                columns: self.columns.iter().map(|c| c.name.clone()).collect(),
                key: self.primary_key.clone(),
                exact: true,
                ..Selection::default()
            },
            table_names: self.table_names.clone(),
            ..Request::default()
        }
    }

    /// Describes the table, and refuses databases or columns other than the file's.
    pub fn open(
        &self,
        path: &Path,
        sessions: &mut [Session],
        mut request: Request,
    ) -> Result<Table> {
        if sessions.len() > NodeSet::CAPACITY {
            return Err(Error::input(format!(
                "a repair takes at most {} nodes",
                NodeSet::CAPACITY
            )));
        }
        check_databases(path, &self.databases, sessions)?;
        let path = path.display();
        // The columns are chosen below, so that one that has gone is reported as a change.
        let chosen = std::mem::take(&mut request.selection.columns);
        let opened = compare::open(sessions, &self.name, &request, &Sql::default());
        let mut table = compare::close(sessions, opened)?;
        for (node, relation) in table.nodes.iter().zip(&table.relations) {
            let Some(then) = self.column_types.get(node) else {
                continue;
            };
            let now: BTreeMap<_, _> = relation
                .columns
                .iter()
                .map(|c| (&c.name, &c.type_name))
                .collect();
            let mut names = then.keys().chain(now.keys().copied());
            if let Some(column) = names.find(|name| then.get(*name) != now.get(name).copied()) {
                return Err(Error::input(format!(
                    "{path} is from before a change of columns: {column} of {} has been added, dropped or retyped on {node}",
                    self.name
                ))
                .help("compare the table again"));
            }
        }
        if !chosen.is_empty() {
            let key = table.key_names();
            table
                .columns
                .retain(|c| chosen.contains(&c.name) || key.contains(&c.name));
            table.key = positions(&table, &key);
        }
        Ok(table)
    }
}

/// Refuses nodes that are not the databases that a file was made from.
pub fn check_databases(
    path: &Path,
    databases: &BTreeMap<String, Identity>,
    sessions: &[Session],
) -> Result<()> {
    let path = path.display();
    for session in sessions {
        let (node, now) = (session.name(), &session.server.identity);
        if let Some(then) = databases.get(node).filter(|then| *then != now) {
            let [then, now] = [then, now].map(|db| {
                format!(
                    "database {} on system {}",
                    db.database, db.system_identifier
                )
            });
            return Err(Error::input(format!(
                "{path} was made from other databases: {node} was {then}, and is now {now}"
            ))
            .help("check the cluster and --dbname, or compare these databases afresh"));
        }
    }
    Ok(())
}

fn positions(table: &Table, names: &[String]) -> Vec<usize> {
    let position = |name: &String| table.columns.iter().position(|c| c.name == *name);
    names.iter().filter_map(position).collect()
}

impl DiffFile {
    /// Reads the summary alone.
    pub fn open(path: &Path) -> Result<Self> {
        let shown = path.display();
        let not_a_diff = |cause: &dyn std::fmt::Display| {
            Error::input(format!("{shown} is not a diff file: {cause}"))
                .help("give the JSON file that table-diff wrote; an undo file goes with --undo")
        };
        let summary: Map<_, _> =
            JsonFile::head(path, "summary")?.ok_or_else(|| not_a_diff(&"it has no summary"))?;
        let subject = serde_json::from_value(summary.clone().into()).map_err(|e| not_a_diff(&e))?;
        let file = Self {
            path: path.to_owned(),
            subject,
            summary,
        };
        if file.says("masked_columns") {
            return Err(Error::input(format!(
                "{shown} has masked columns, so it does not hold the rows"
            ))
            .help("compare the table again without --mask-columns"));
        }
        Ok(file)
    }

    pub fn is_ours(&self) -> bool {
        !self.subject.columns.is_empty()
    }

    /// Whether the summary has a key, with anything but an empty value.
    pub fn says(&self, key: &str) -> bool {
        match self.summary.get(key) {
            None | Some(Value::Null | Value::Bool(false)) => false,
            Some(Value::String(text)) => !text.is_empty(),
            Some(Value::Array(items)) => !items.is_empty(),
            Some(other) => other != 0,
        }
    }

    /// Whether more rows may differ than the file lists.
    pub fn is_partial(&self) -> bool {
        self.says("diff_row_limit_reached") || self.says("unsettled_rows")
    }

    /// Whether a row may be missing from one side of the file and yet be on that node.
    pub fn may_omit_rows(&self) -> bool {
        let narrowing = [
            "table_filter",
            "effective_filter",
            "until",
            "against_origin",
        ];
        self.is_partial() || narrowing.iter().any(|key| self.says(key))
    }

    /// Describes the table and reads the rows that differ, on sessions with some of the file's nodes.
    pub fn load(&self, cx: &Context, sessions: &mut [Session]) -> Result<(Table, Rows)> {
        self.read(cx, sessions, false)
    }

    /// The same with the unsettled rows, which are to be compared again and never written.
    pub fn load_with_unsettled(
        &self,
        cx: &Context,
        sessions: &mut [Session],
    ) -> Result<(Table, Rows)> {
        self.read(cx, sessions, true)
    }

    fn read(
        &self,
        cx: &Context,
        sessions: &mut [Session],
        unsettled: bool,
    ) -> Result<(Table, Rows)> {
        let table = self
            .subject
            .open(&self.path, sessions, self.subject.request())?;
        if let Some(mismatch) = table.mismatches.first().filter(|_| !self.is_ours()) {
            return Err(Error::input(format!(
                "{} is from before a change of columns: {} is not the same on every node",
                self.path.display(),
                mismatch.column
            ))
            .help("compare the table again"));
        }
        let names: Vec<_> = match self.is_ours() {
            true => self
                .subject
                .columns
                .iter()
                .map(|c| c.name.clone())
                .collect(),
            false => table.relations[0]
                .columns
                .iter()
                .map(|c| c.name.clone())
                .collect(),
        };
        let rows = diff::read(cx, self, sessions, &table, &names, unsettled)?;
        Ok((table, rows))
    }
}

/// The error for a key that a node holds more than once.
pub fn duplicate_key(table: &Table, node: usize) -> Error {
    let (name, node_name) = (&table.name, &table.nodes[node]);
    let error = Error::database(format!(
        "{node_name} holds several rows for one key of {name}"
    ));
    match table.key_index(node) {
        Some(key) => error.help(format!(
            "its index is damaged: delete the surplus rows, run REINDEX INDEX {}, and compare again",
            key.index
        )),
        None => error.help("compare it again by a key that is unique"),
    }
}
