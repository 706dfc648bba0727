//! Reading an undo file, as the changes that take a repair back.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::json::{JsonFile, Members};
use super::objects::{self, Flaw, Member};
use super::{Subject, positions, value};
use crate::catalog::{Table, ValueKind};
use crate::error::{Error, Result};
use crate::node::{Session, copy};
use crate::repair::change::{Change, Changes};
use crate::repair::rows::Rows;
use crate::repair::spool::Held;

pub struct UndoFile {
    path: PathBuf,
    pub subject: Subject,
}

/// One entry: its node, and the row before and after the repair, each with its copies.
struct Entry {
    node: String,
    rows: [(Option<String>, u32); 2],
}

impl UndoFile {
    pub fn open(path: &Path) -> Result<Self> {
        let subject = JsonFile::head(path, "undo")?.ok_or_else(|| {
            Error::input(format!("{} is not an undo file", path.display()))
                .help("give the file with undo in its name that table-repair wrote under reports/")
        })?;
        Ok(Self {
            path: path.to_owned(),
            subject,
        })
    }

    /// Its rows are whole, whatever was compared, and whatever the links send.
    pub fn load(&self, sessions: &mut [Session]) -> Result<(Table, Rows, Changes)> {
        let mut table = self
            .subject
            .open(&self.path, sessions, self.subject.request())?;
        table.columns = self.subject.columns.clone();
        table.key = positions(&table, &self.subject.primary_key);
        table.scope = Default::default();
        table
            .mismatches
            .retain(|m| m.types.iter().flatten().count() > 1);
        let places: HashMap<_, _> = table
            .columns
            .iter()
            .map(|c| c.name.as_str())
            .zip(0..)
            .collect();
        let (mut rows, mut changes) = (Rows::new(&table), Changes::default());
        let mut enter = |members: &[Member], at| {
            let read = entry(&table, &places, members).map_err(|cause| Flaw::At(at, cause))?;
            let Entry {
                node,
                rows: [before, after],
            } = read;
            let Some(node) = table.nodes.iter().position(|name| *name == node) else {
                return match self.subject.nodes.contains(&node) {
                    true => Ok(()),
                    false => Err(Flaw::At(
                        at,
                        format!("{node:?} is not one of the file's nodes"),
                    )),
                };
            };
            let line = after.0.as_ref().or(before.0.as_ref());
            let line = line.ok_or_else(|| Flaw::At(at, "a change has no row".into()))?;
            let row = rows.number(&table, line);
            let mut keep = |(line, copies): (Option<String>, u32)| match line {
                Some(line) => Ok::<_, Error>(rows.keep(&table, (row, node), &line)?.times(copies)),
                None => Ok(Held::default()),
            };
            changes
                .list
                .push(Change::new(row, node, keep(after)?, keep(before)?));
            Ok(())
        };
        let mut json = JsonFile::open(&self.path)?;
        let mut has_changes = false;
        json.object(|json, name| match name {
            "changes" => {
                has_changes = true;
                objects::each(json, &mut enter)
            }
            _ => json.skip(),
        })?;
        json.end()?;
        if !has_changes {
            return Err(json.malformed("the file has no \"changes\""));
        }
        changes.list.sort_by_key(|change| (change.row, change.node));
        changes
            .list
            .dedup_by_key(|change| (change.row, change.node));
        let rows = rows.complete(sessions, &table)?;
        Ok((table, rows, changes))
    }
}

fn entry(
    table: &Table,
    places: &HashMap<&str, usize>,
    members: &[Member],
) -> Result<Entry, String> {
    let member = |wanted| {
        let found = members.iter().find(|(name, _)| *name == wanted);
        (found.map(|&(_, json)| json)).ok_or_else(|| format!("a change has no {wanted:?}"))
    };
    // The row after an update lists only what changed, so it is laid over the row before.
    let mut values = vec![None; table.columns.len()];
    let mut line = |name| {
        let row: Option<Members> = serde_json::from_str(member(name)?)
            .map_err(|_| format!("{name:?} is neither a row nor null"))?;
        let Some(Members(row)) = row else {
            return Ok::<_, String>(None);
        };
        for (column, json) in row {
            let at = *places
                .get(&*column)
                .ok_or_else(|| format!("unknown column {column:?}"))?;
            let not_text =
                |()| format!("the value of {column:?} is not PostgreSQL's text in quotes");
            values[at] = Some(match json.get() {
                "null" => None,
                text => Some(value::string(text).map_err(not_text)?),
            });
        }
        let mut line = String::new();
        for (value, column) in values.iter().zip(&table.columns) {
            // A row that replication was to insert has only the columns that were compared.
            if value.is_none() && (name == "before" || column.kind != ValueKind::Mixed) {
                return Err(format!("the row {name} has no column {:?}", column.name));
            }
            copy::push_field(&mut line, value.as_ref().and_then(|text| text.as_deref()));
            line.push('\t');
        }
        line.pop();
        Ok(Some(line))
    };
    let (before, after) = (line("before")?, line("after")?);
    let copies: [u32; 2] = serde_json::from_str(member("copies").unwrap_or("[1, 1]"))
        .map_err(|_| "\"copies\" is not a list of two counts")?;
    let node = value::string(member("node")?).map_err(|()| "\"node\" is not a name")?;
    Ok(Entry {
        node: node.into_owned(),
        rows: [(before, copies[0]), (after, copies[1])],
    })
}
