//! Reading an undo file, as the changes that take a repair back.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::json::{JsonFile, Members};
use super::{Subject, positions, value};
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::node::{Session, copy};
use crate::repair::change::{Change, Changes};
use crate::repair::rows::{Rows, key_of};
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
        let mut enter = |json: &mut JsonFile| {
            let mut read = None;
            json.members(|members| entry(&places, members).map(|entry| read = Some(entry)))?;
            let Entry {
                node,
                rows: [before, after],
            } = read.expect("the object was read");
            let Some(node) = table.nodes.iter().position(|name| *name == node) else {
                return match self.subject.nodes.contains(&node) {
                    true => Ok(()),
                    false => {
                        Err(json.malformed(format!("{node:?} is not one of the file's nodes")))
                    }
                };
            };
            let mut key = String::new();
            let line = after.0.as_ref().or(before.0.as_ref());
            key_of(
                &table,
                line.ok_or_else(|| json.malformed("a change has no row"))?,
                &mut key,
            );
            let row = rows.number(&key);
            let mut keep = |(line, copies): (Option<String>, u32)| match line {
                Some(line) => rows.spool.push(&line).map(|held| held.times(copies)),
                None => Ok(Held::default()),
            };
            changes
                .list
                .push(Change::new(row, node, keep(after)?, keep(before)?));
            Ok(())
        };
        let mut json = JsonFile::open(&self.path)?;
        json.object(|json, name| match name {
            "changes" => json.array(&mut enter),
            _ => json.skip(),
        })?;
        json.end()?;
        changes.list.sort_by_key(|change| (change.row, change.node));
        changes
            .list
            .dedup_by_key(|change| (change.row, change.node));
        Ok((table, rows, changes))
    }
}

fn entry(places: &HashMap<&str, usize>, Members(members): Members) -> Result<Entry, String> {
    const MALFORMED: &str = "a change is malformed";
    let member = |wanted| {
        members
            .iter()
            .find(|(name, _)| name == wanted)
            .map(|(_, json)| json.get())
    };
    // The row after an update lists only what changed, so it is laid over the row before.
    let mut values = vec![None; places.len()];
    let mut line = |name| {
        let row: Option<Members> =
            serde_json::from_str(member(name).ok_or(MALFORMED)?).map_err(|_| MALFORMED)?;
        let Some(Members(row)) = row else {
            return Ok::<_, String>(None);
        };
        for (column, json) in row {
            let at = *places
                .get(&*column)
                .ok_or_else(|| format!("unknown column {column:?}"))?;
            values[at] = match json.get() {
                "null" => None,
                text => Some(value::string(text).map_err(|()| MALFORMED)?),
            };
        }
        let mut line = String::new();
        for value in &values {
            copy::push_field(&mut line, value.as_deref());
            line.push('\t');
        }
        line.pop();
        Ok(Some(line))
    };
    let (before, after) = (line("before")?, line("after")?);
    let copies: [u32; 2] =
        serde_json::from_str(member("copies").unwrap_or("[1, 1]")).map_err(|_| MALFORMED)?;
    let node = member("node")
        .and_then(|node| value::string(node).ok())
        .ok_or(MALFORMED)?;
    Ok(Entry {
        node: node.into_owned(),
        rows: [(before, copies[0]), (after, copies[1])],
    })
}
