//! Writing the undo file: each row before and after the repair, whole and as PostgreSQL's text.

use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::json;

use crate::catalog::{SharedColumn, Table, ValueKind};
use crate::context::Context;
use crate::error::Result;
use crate::files::{self, NewFile};
use crate::node::copy;
use crate::repair::change::Change;
use crate::repair::input::Subject;
use crate::repair::rows::Rows;
use crate::repair::spool::Cursor;
use crate::repair::target::{Target, Transaction};
use crate::report::json_row;

const FORMAT_VERSION: u32 = 1;

/// The compared columns, then any others that a target has.
pub fn columns(table: &Table, targets: &[Target]) -> Vec<SharedColumn> {
    let mut whole = table.columns.clone();
    let mut names: std::collections::HashSet<_> = table.columns.iter().map(|c| &c.name).collect();
    for column in targets
        .iter()
        .flat_map(|target| &table.relations[target.node].columns)
    {
        if names.insert(&column.name) {
            whole.push(SharedColumn {
                name: column.name.clone(),
                kind: ValueKind::Mixed,
            });
        }
    }
    whole
}

struct Entries<'a> {
    file: NewFile,
    table: &'a Table,
    /// Per column, its name as JSON and a colon.
    labels: Vec<String>,
    written: usize,
}

/// Records the pending changes. The file is durable once this returns.
pub fn write(
    cx: &Context,
    table: &Table,
    whole: &[SharedColumn],
    rows: &Rows,
    list: &[Change],
    open: &[Transaction],
) -> Result<PathBuf> {
    let (directory, time) = super::reports(cx);
    let labels = whole
        .iter()
        .map(|c| format!("{}:", json!(c.name)))
        .collect();
    let mut entries = Entries {
        file: NewFile::create(&directory)?,
        table,
        labels,
        written: 0,
    };
    let head = format!(
        "{:#}",
        json!({ "format_version": FORMAT_VERSION, "undo": subject(table, whole, open) })
    );
    write!(
        entries.file,
        "{},\n  \"changes\": [",
        head.strip_suffix("\n}").unwrap_or(&head)
    )
    .map_err(|e| entries.file.failed(e))?;
    let mut of_diff = Cursor::default();
    for transaction in open {
        let (mut of_before, mut of_after) = (Cursor::default(), Cursor::default());
        for (n, change) in transaction.changes.iter().map(|&at| &list[at]).enumerate() {
            if !change.is_pending() || change.carried {
                continue;
            }
            let before = of_before.line(&transaction.before.spool, transaction.before.rows[n])?;
            let (after, copies) = match &transaction.after {
                Some(read) => (
                    of_after.line(&read.spool, read.rows[n])?,
                    read.rows[n].copies,
                ),
                None => (of_diff.line(&rows.spool, change.new)?, change.new.copies),
            };
            let copies = [change.old.copies, copies];
            entries
                .push(change.node(), before.as_deref(), after.as_deref(), copies)
                .map_err(|e| entries.file.failed(e))?;
        }
    }
    for change in list
        .iter()
        .filter(|change| change.carried && change.is_pending())
    {
        let (before, after) = (
            of_diff.line(&rows.spool, change.old)?,
            of_diff.line(&rows.spool, change.new)?,
        );
        let copies = [change.old.copies, change.new.copies];
        entries
            .push(change.node(), before.as_deref(), after.as_deref(), copies)
            .map_err(|e| entries.file.failed(e))?;
    }
    let mut file = entries.file;
    writeln!(file, "\n  ]\n}}").map_err(|e| file.failed(e))?;
    let (schema, name) = (
        files::name_part(&table.name.schema),
        files::name_part(&table.name.table),
    );
    file.finish_durably(&format!("{schema}_{name}_undo_{time}"), "json")
}

fn subject(table: &Table, whole: &[SharedColumn], open: &[Transaction]) -> Subject {
    let nodes = || table.nodes.iter().cloned().zip(&table.relations);
    let types = |r: &crate::catalog::Relation| {
        r.columns
            .iter()
            .map(|c| (c.name.clone(), c.type_name.clone()))
            .collect()
    };
    let database = |t: &Transaction| {
        (
            table.nodes[t.target.node].clone(),
            t.target.session.server.identity.clone(),
        )
    };
    Subject {
        name: table.name.clone(),
        nodes: table.nodes.clone(),
        primary_key: table.key_names(),
        columns: whole.to_vec(),
        column_types: nodes()
            .map(|(node, relation)| (node, types(relation)))
            .collect(),
        databases: open.iter().map(database).collect(),
        table_names: nodes()
            .filter(|(_, r)| r.name != table.name)
            .map(|(n, r)| (n, r.name.clone()))
            .collect(),
    }
}

impl Entries<'_> {
    fn push(
        &mut self,
        node: usize,
        before: Option<&str>,
        after: Option<&str>,
        copies: [u32; 2],
    ) -> io::Result<()> {
        let start: &[u8] = if self.written == 0 {
            b"\n    {\"node\":"
        } else {
            b",\n    {\"node\":"
        };
        self.written += 1;
        self.file.write_all(start)?;
        serde_json::to_writer(&mut self.file, &self.table.nodes[node])?;
        self.file.write_all(b",\"before\":")?;
        self.row(before, None)?;
        self.file.write_all(b",\"after\":")?;
        self.row(after, before)?;
        if self.table.key.is_empty() {
            write!(self.file, ",\"copies\":{copies:?}")?;
        }
        self.file.write_all(b"}")
    }

    /// A row, less the values that it shares with `base`.
    fn row(&mut self, line: Option<&str>, base: Option<&str>) -> io::Result<()> {
        let Some(line) = line else {
            return self.file.write_all(b"null");
        };
        let (mut base, mut separator) = (base.map(copy::fields), &b""[..]);
        self.file.write_all(b"{")?;
        for (label, field) in self.labels.iter().zip(copy::fields(line)) {
            if base.as_mut().and_then(Iterator::next) != Some(field) {
                self.file
                    .write_all(std::mem::replace(&mut separator, b","))?;
                self.file.write_all(label.as_bytes())?;
                json_row::value(&mut self.file, ValueKind::Text, field)?;
            }
        }
        self.file.write_all(b"}")
    }
}
