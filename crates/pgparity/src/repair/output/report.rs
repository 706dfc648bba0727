//! The report of a repair and the lists of skipped rows, in ACE's shapes, streamed from the spool.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::catalog::Table;
use crate::confirm::changed_columns;
use crate::error::{Error, Result};
use crate::files::NewFile;
use crate::node::copy;
use crate::repair::Work;
use crate::repair::change::{Change, Operation, Reason, ReasonKind, Status};
use crate::repair::spool::{Cursor, Held};
use crate::report::json_row;

const FORMAT_VERSION: u32 = 1;

/// What decides the names of a report's lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Plain,
    InsertOnly,
    Bidirectional,
    FixNulls,
}

/// A row that was left as it is.
pub struct Skip<'a> {
    pub row: usize,
    pub change: Option<&'a Change>,
    pub step: Option<u32>,
    pub reason: &'a Reason,
}

pub fn skips<'a>(work: &'a Work) -> impl Iterator<Item = Skip<'a>> {
    let skipped = work
        .changes
        .list
        .iter()
        .filter_map(|change| match &change.status {
            Status::Skipped(reason) => Some(Skip {
                row: change.row(),
                change: Some(change),
                step: change.step,
                reason,
            }),
            _ => None,
        });
    let left = work.changes.left.iter();
    skipped.chain(left.map(|left| Skip {
        row: left.row as usize,
        change: None,
        step: left.step,
        reason: &left.reason,
    }))
}

struct Out<'a, 'b> {
    work: &'a Work<'b>,
    file: NewFile,
    cursor: Cursor,
    time: String,
}

impl<'a, 'b> Out<'a, 'b> {
    fn create(work: &'a Work<'b>) -> Result<Self> {
        let (directory, time) = super::reports(work.cx);
        Ok(Self {
            work,
            file: NewFile::create(&directory)?,
            cursor: Cursor::default(),
            time,
        })
    }

    /// Writes the file with `body`, and names it.
    fn finish(
        mut self,
        prefix: &str,
        body: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> Result<PathBuf> {
        body(&mut self).map_err(|cause| self.file.failed(cause))?;
        self.file.finish(&format!("{prefix}_{}", self.time), "json")
    }

    fn line(&mut self, held: Held) -> io::Result<String> {
        let line = self.cursor.line(&self.work.rows.spool, held);
        line.map(Option::unwrap_or_default)
            .map_err(|e: Error| io::Error::other(e))
    }

    /// Some columns of a row, as members of an object.
    fn members(&mut self, line: &str, columns: impl Iterator<Item = usize>) -> io::Result<()> {
        let fields: Vec<_> = copy::fields(line).collect();
        for (place, at) in columns.enumerate() {
            let column = &self.work.table.columns[at];
            write!(
                self.file,
                "{}{}: ",
                if place == 0 { "" } else { ", " },
                json!(column.name)
            )?;
            json_row::value(&mut self.file, column.kind, fields[at])?;
        }
        Ok(())
    }

    fn row(&mut self, change: &Change, style: Style) -> io::Result<()> {
        let (table, line) = (&self.work.table, self.line(change.subject())?);
        write!(self.file, "{{")?;
        if style == Style::FixNulls {
            let old = self.line(change.old)?;
            self.members(&line, table.key.iter().copied())?;
            write!(self.file, ", \"updates\": {{")?;
            self.members(&line, changed_columns(table, &old, &line))?;
            return write!(self.file, "}}}}");
        }
        self.members(&line, 0..table.columns.len())?;
        write!(self.file, "}}")
    }
}

/// Where the report lists a change, as a path under `changes`.
fn place(table: &Table, change: &Change, style: Style, dry_run: bool) -> Option<Vec<String>> {
    let node = &table.nodes[change.node()];
    let is_delete = change.operation() == Operation::Delete;
    let list = match (&change.status, dry_run, style) {
        (Status::Skipped(why), true, _) if is_delete && why.kind == ReasonKind::LeftByRequest => {
            "skipped_deletes"
        }
        (Status::Skipped(_) | Status::Already, ..) | (Status::Pending, false, _) => return None,
        (_, _, Style::Bidirectional) => {
            let source = &table.nodes[usize::from(change.source?)];
            let pair = format!("{}/{}", node.min(source), node.max(source));
            return Some(match dry_run {
                true => vec![pair, format!("would_insert_into_{node}")],
                false => vec![pair, node.clone(), "inserted_rows".to_owned()],
            });
        }
        (_, true, _) if is_delete => "would_delete",
        (_, false, _) if is_delete => "deleted_rows",
        (_, true, Style::FixNulls) => "would_update_rows",
        (_, false, Style::FixNulls) => "updated_rows",
        (_, true, Style::InsertOnly) => "would_insert",
        (_, true, _) => "would_upsert",
        (_, false, _) => "upserted_rows",
    };
    Some(vec![node.clone(), list.to_owned()])
}

fn head(work: &Work, arguments: &Value, dry_run: bool) -> Value {
    let session = &work.sessions[0];
    let setting = |keyword| {
        crate::config::connection::value(&session.node.params, keyword).unwrap_or_default()
    };
    json!({
        "format_version": FORMAT_VERSION,
        "operation_type": if dry_run { "DRY_RUN" } else { "table-repair" },
        "mode": if dry_run { "DRY_RUN" } else { "LIVE_RUN" },
        "time_stamp": jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M:%S%.3f").to_string(),
        "supplied_args": arguments,
        "database_credentials_used": {
            "db_name": session.server.identity.database,
            "db_user": setting("user"),
            "db_password": "",
            "ssl_mode": setting("sslmode"),
            "ssl_cert": setting("sslcert"),
            "ssl_key": setting("sslkey"),
            "ssl_root_cert": setting("sslrootcert"),
        },
        "run_time": work.started.elapsed().as_secs_f64(),
    })
}

pub fn write(work: &Work, arguments: &Value, style: Style, dry_run: bool) -> Result<PathBuf> {
    let mut lists = BTreeMap::<_, Vec<&Change>>::new();
    for change in &work.changes.list {
        let Some(path) = place(&work.table, change, style, dry_run) else {
            continue;
        };
        if change.step.is_some() {
            lists
                .entry(vec![path[0].clone(), "rule_matches".to_owned()])
                .or_default()
                .push(change);
        }
        lists.entry(path).or_default().push(change);
    }
    let prefix = if dry_run {
        "dry_run_report"
    } else {
        "repair_report"
    };
    Out::create(work)?.finish(prefix, |out| {
        let head = format!("{:#}", head(work, arguments, dry_run));
        write!(
            out.file,
            "{},\n  \"changes\": {{",
            head.strip_suffix("\n}").unwrap_or(&head)
        )?;
        let mut separator = "";
        for (name, value) in &work.choice {
            write!(
                out.file,
                "{}\n    {}: {value}",
                std::mem::replace(&mut separator, ","),
                json!(name)
            )?;
        }
        let mut open: &[String] = &[];
        for (path, changes) in &lists {
            let (list, parents) = path.split_last().expect("a path is not empty");
            let shared = open.iter().zip(parents).take_while(|(a, b)| a == b).count();
            write!(
                out.file,
                "{}{}",
                "}".repeat(open.len() - shared),
                std::mem::replace(&mut separator, ",")
            )?;
            for parent in &parents[shared..] {
                write!(out.file, "\n    {}: {{", json!(parent))?;
            }
            open = parents;
            let is_matches = list == "rule_matches";
            write!(
                out.file,
                "\n      {}: {}",
                json!(list),
                if is_matches { '{' } else { '[' }
            )?;
            let copies = |change: &&Change| {
                if is_matches {
                    1
                } else {
                    change.rows() as usize
                }
            };
            let each = changes
                .iter()
                .flat_map(|change| std::iter::repeat_n(change, copies(change)));
            for (at, change) in each.enumerate() {
                write!(out.file, "{}\n        ", if at == 0 { "" } else { "," })?;
                match change.step.filter(|_| is_matches) {
                    Some(step) => write!(
                        out.file,
                        "{}: {}",
                        json!(key_text(work, change.row(), "|")),
                        json!(work.changes.steps[step as usize])
                    )?,
                    None => out.row(change, style)?,
                }
            }
            write!(out.file, "\n      {}", if is_matches { '}' } else { ']' })?;
        }
        writeln!(out.file, "{}\n  }}\n}}", "}".repeat(open.len()))
    })
}

pub fn key_text(work: &Work, row: usize, separator: &str) -> String {
    let key = work.rows.identity(&work.table, &mut Cursor::default(), row);
    let key = key.unwrap_or_else(|error| error.message);
    let values = copy::fields(&key).map(|f| copy::value(f).unwrap_or("NULL".into()));
    Vec::from_iter(values).join(separator)
}

/// Lists the rows that changed since the diff, and in a second file those skipped for other reasons.
pub fn write_skips(work: &Work) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for (stale, prefix) in [(true, "stale_repair_skips"), (false, "repair_skips")] {
        let mut chosen = skips(work)
            .filter(|skip| skip.reason.kind.is_stale() == stale)
            .peekable();
        if chosen.peek().is_none() {
            continue;
        }
        let now = jiff::Timestamp::now().to_string();
        files.push(Out::create(work)?.finish(prefix, |out| {
            for (at, skip) in chosen.enumerate() {
                write!(out.file, "{}\n  ", if at == 0 { "[" } else { "," })?;
                skip_entry(out, &skip, &now)?;
            }
            writeln!(out.file, "\n]")
        })?);
    }
    Ok(files)
}

fn skip_entry(out: &mut Out, skip: &Skip, now: &str) -> io::Result<()> {
    let Work {
        table,
        rows,
        changes,
        ..
    } = out.work;
    let seen = rows.seen(skip.row);
    let operation = skip.change.map(Change::operation);
    let source = skip
        .change
        .and_then(|change| change.source)
        .map(usize::from);
    let pair = rows
        .pairs
        .iter()
        .find(|(a, b)| seen[*a].held.copies != seen[*b].held.copies);
    let entry = json!({
        "format_version": FORMAT_VERSION,
        "timestamp": now,
        "table": table.name.to_string(),
        "node": skip.change.map(|change| &table.nodes[change.node()]),
        "operation": operation.map(|o| if o == Operation::Delete { "delete" } else { "upsert" }),
        "action": match (operation, source) {
            (None, _) => json!({ "type": "skip" }),
            (Some(Operation::Delete), _) => json!({ "type": "delete" }),
            (_, Some(source)) => json!({ "type": "apply_from", "from": table.nodes[source] }),
            (_, None) => json!({ "type": "custom" }),
        },
        "rule": skip.step.map(|step| &changes.steps[step as usize]),
        "diff_type": pair.map_or("row_mismatch", |&(a, b)| match seen[a].held.copies < seen[b].held.copies {
            true => "missing_on_n1",
            false => "missing_on_n2",
        }),
        "reason": skip.reason.kind,
        "detail": skip.reason.text,
        "diff_commit_ts": skip.change.and_then(|change| seen[change.node()].stamp.time()),
    })
    .to_string();
    let held = skip
        .change
        .map(Change::subject)
        .or(seen.iter().map(|s| s.held).find(|held| held.exists()));
    let line = out.line(held.unwrap_or_default())?;
    write!(
        out.file,
        "{}, \"pk\": {{",
        entry.strip_suffix('}').unwrap_or(&entry)
    )?;
    out.members(&line, table.key.iter().copied())?;
    write!(out.file, "}}, \"row\": {{")?;
    out.members(&line, 0..table.columns.len())?;
    write!(out.file, "}}}}")
}
