//! Reading the rows of a diff file, ours or ACE's.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::JsonFile;
use super::objects::{self, Flaw, Member};
use super::{DiffFile, value};
use crate::catalog::{Column, Relation, Table, ValueKind};
use crate::context::Context;
use crate::error::{Kind, Result};
use crate::node::{Session, copy};
use crate::repair::rows::{Rows, Seen, Stamp, same};
use crate::repair::spool::Cursor;

/// How much text goes to the server at a time, to be respelled.
const BATCH_BYTES: usize = 2 << 20;

#[derive(Default, Deserialize)]
struct Metadata<'a> {
    #[serde(borrow)]
    commit_ts: Option<&'a RawValue>,
    #[serde(borrow)]
    node_origin: Option<&'a RawValue>,
    copies: Option<u32>,
}

struct Reader<'a> {
    table: &'a Table,
    /// The file's columns, each with its position in the table unless it is left out.
    names: Vec<(&'a str, Option<usize>)>,
    places: HashMap<&'a str, usize>,
    /// Each node's own description of the table's columns.
    declared: Vec<Vec<&'a Column>>,
    file: &'a DiffFile,
    /// The file's nodes, of which the table may have only some.
    nodes: BTreeSet<&'a str>,
    rows: Rows,
    cursor: Cursor,
    /// Rows that were read and not yet entered, with their stamps, copies and lines in the file.
    lines: Vec<String>,
    notes: Vec<((Stamp, Option<u32>), usize)>,
    /// Per column, whether one of those rows needs the server to spell its value.
    respelled: Vec<bool>,
    bytes: usize,
    /// Per row, how often each side of the present pair lists it.
    listed: Vec<[u32; 2]>,
    /// The rows that the file says two things about.
    contradicted: Vec<usize>,
}

/// `columns` are the names that each row must have; the table may leave some of them out.
/// With `unsettled`, the rows that were never found to differ or to agree are read too.
pub fn read<'a>(
    cx: &Context,
    file: &DiffFile,
    sessions: &mut [Session],
    table: &'a Table,
    columns: &[String],
    unsettled: bool,
) -> Result<Rows> {
    let place: HashMap<_, _> = table.columns.iter().map(|c| &c.name).zip(0..).collect();
    let declared = |relation: &'a Relation| {
        let own = table.columns.iter().map(|c| relation.column(&c.name));
        (own.collect::<Option<_>>()).expect("every node has the compared columns")
    };
    let mut reader = Reader {
        table,
        names: (columns.iter().map(|c| (c.as_str(), place.get(c).copied()))).collect(),
        places: columns.iter().map(String::as_str).zip(0..).collect(),
        declared: table.relations.iter().map(declared).collect(),
        file,
        nodes: file.subject.nodes.iter().map(String::as_str).collect(),
        rows: Rows::new(table),
        cursor: Cursor::default(),
        lines: Vec::new(),
        notes: Vec::new(),
        respelled: vec![false; table.columns.len()],
        bytes: 0,
        listed: Vec::new(),
        contradicted: Vec::new(),
    };
    let mut json = JsonFile::open(&file.path)?;
    let mut has_diffs = false;
    json.object(|json, name| match name {
        "diffs" => {
            has_diffs = true;
            reader.pairs(cx, json, sessions)
        }
        "unsettled" if unsettled => reader.pairs(cx, json, sessions),
        _ => json.skip(),
    })?;
    json.end()?;
    if !has_diffs {
        return Err(json.malformed("the file has no \"diffs\""));
    }
    for row in reader.contradicted {
        reader
            .rows
            .seen_mut(row)
            .iter_mut()
            .for_each(|s| s.known = false);
    }
    reader.rows.complete(sessions, table)
}

impl Reader<'_> {
    fn pairs(&mut self, cx: &Context, json: &mut JsonFile, sessions: &mut [Session]) -> Result<()> {
        json.object(|json, pair| self.pair(cx, json, sessions, pair))
    }

    fn pair(
        &mut self,
        cx: &Context,
        json: &mut JsonFile,
        sessions: &mut [Session],
        name: &str,
    ) -> Result<()> {
        let nodes = &self.table.nodes;
        let split = |(at, _)| [&name[..at], &name[at + 1..]];
        let is_pair = |[a, b]: &[&str; 2]| a != b && [a, b].iter().all(|n| self.nodes.contains(*n));
        let names = (name.match_indices('/').map(split).find(is_pair))
            .ok_or_else(|| json.malformed(format!("{name:?} is not a pair of the file's nodes")))?;
        let [Some(left), Some(right)] = names.map(|name| nodes.iter().position(|n| n == name))
        else {
            return json.skip();
        };
        let pair = [left, right];
        self.rows.pairs.push(pair.into());
        let mut has_rows = false;
        json.object(|json, member| {
            if member != "rows" {
                return json.skip();
            }
            has_rows = true;
            json.object(|json, holder| {
                let side =
                    (pair.iter().position(|&node| nodes[node] == holder)).ok_or_else(|| {
                        json.malformed(format!("{holder:?} is not in the pair {name}"))
                    })?;
                let session = &mut sessions[pair[side]];
                objects::each(json, |members, line| {
                    let note = self.parse(pair[side], members);
                    self.notes
                        .push((note.map_err(|cause| Flaw::At(line, cause))?, line));
                    if self.bytes > BATCH_BYTES {
                        cx.check_cancel()?;
                        self.enter(session, pair, side)?;
                    }
                    Ok(())
                })?;
                self.enter(session, pair, side)
                    .map_err(|flaw| flaw.into_error(json))
            })
        })?;
        if !has_rows {
            return Err(json.malformed(format!("the pair {name} has no \"rows\"")));
        }
        self.infer_unlisted(pair);
        Ok(())
    }

    fn parse(&mut self, node: usize, members: &[Member]) -> Result<(Stamp, Option<u32>), String> {
        const CHANGED: &str = "the table's columns are not those that were compared; compare again";
        let mut values: Vec<Option<Option<Cow<str>>>> = vec![None; self.table.columns.len()];
        let mut metadata = Metadata::default();
        let mut length = 0;
        for (guess, &(name, json)) in members.iter().enumerate() {
            let in_place = self.names.get(guess).filter(|(known, _)| *known == name);
            match in_place.or_else(|| self.places.get(name).map(|&at| &self.names[at])) {
                Some(&(_, Some(at))) => {
                    let (column, kind) = (self.declared[node][at], self.table.columns[at].kind);
                    let text = value::text(json, column, kind).map_err(|()| {
                        format!(
                            "the value of {name:?} is not one of type {}",
                            column.type_name
                        )
                    })?;
                    length += json.len() + 1;
                    // ACE spells most things in a way of its own.
                    self.respelled[at] |= match self.file.is_ours() {
                        true => value::may_be_respelled(json, kind),
                        false => kind != ValueKind::Text,
                    };
                    if values[at].replace(text).is_some() {
                        return Err(format!("the row has the column {name:?} twice"));
                    }
                }
                Some(_) => {}
                None if name == "_spock_metadata_" => {
                    let parsed: Option<_> = serde_json::from_str(json)
                        .map_err(|_| "the row's _spock_metadata_ is malformed")?;
                    metadata = parsed.unwrap_or_default();
                }
                None if name == "commit_ts" => metadata.commit_ts = serde_json::from_str(json).ok(),
                None if name == "node_origin" => {
                    metadata.node_origin = serde_json::from_str(json).ok()
                }
                None => return Err(format!("the row has a column {name:?}, so {CHANGED}")),
            }
        }
        let mut line = String::with_capacity(length + 4);
        for (value, column) in values.iter().zip(&self.table.columns) {
            let missing = || format!("the row has no column {:?}, so {CHANGED}", column.name);
            copy::push_field(&mut line, value.as_ref().ok_or_else(missing)?.as_deref());
            line.push('\t');
        }
        line.pop();
        if self.table.key.is_empty() && metadata.copies.is_none() {
            return Err("the row does not say how many copies of it the node holds".into());
        }
        let time = metadata.commit_ts.and_then(|t| value::string(t.get()).ok());
        let origin = metadata.node_origin.map(|origin| origin.get());
        let origin = origin.filter(|o| *o != "null");
        let origin = origin.map(|o| value::string(o).unwrap_or(o.into()));
        let stamp = (self.rows).stamp(time.and_then(|t| t.parse().ok()), origin.as_deref());
        self.bytes += line.len() + 64;
        self.lines.push(line);
        Ok((stamp, metadata.copies))
    }

    /// Enters the rows that were read for one side of a pair.
    fn enter(&mut self, session: &mut Session, pair: [usize; 2], side: usize) -> Result<(), Flaw> {
        let (table, node) = (self.table, pair[side]);
        let mut lines = std::mem::take(&mut self.lines);
        let respelled = std::mem::replace(&mut self.respelled, vec![false; table.columns.len()]);
        let columns: Vec<_> = ((0..table.columns.len()).filter(|&at| respelled[at]))
            .map(|at| (at, self.declared[node][at]))
            .collect();
        value::canonicalize(session, &columns, &mut lines).map_err(|(at, error)| {
            let cause = format!("a value does not fit its column: {}", error.message);
            match error.kind {
                Kind::Database => Flaw::At(self.notes[at].1, cause),
                _ => error.into(),
            }
        })?;
        for (line, ((stamp, copies), _)) in lines.iter().zip(std::mem::take(&mut self.notes)) {
            let row = self.rows.number(table, line);
            self.listed.resize(self.rows.count(), [0; 2]);
            self.listed[row][side] += 1;
            let copies = copies.filter(|_| table.key.is_empty()).unwrap_or(1);
            let earlier = self.rows.seen(row)[node];
            if !earlier.known {
                let held = self.rows.keep(table, (row, node), line)?.times(copies);
                let known = true;
                self.rows.seen_mut(row)[node] = Seen { held, known, stamp };
                continue;
            }
            let listed = self.cursor.line(&self.rows.spool, earlier.held)?;
            if earlier.held.copies == copies && same(table, listed.as_deref(), Some(line)) {
                continue;
            }
            if self.listed[row][side] > 1 && !table.key.is_empty() {
                self.rows.duplicates_on = Some(node);
            }
            self.contradicted.push(row);
        }
        self.bytes = 0;
        Ok(())
    }

    /// A side that does not list a row lacks it or, without a key, holds fewer by what the other
    /// side lists.
    fn infer_unlisted(&mut self, pair: [usize; 2]) {
        for (row, listed) in self.listed.iter_mut().enumerate() {
            let (holder, other, surplus) = match std::mem::take(listed) {
                [0, 0] | [(1..), (1..)] => continue,
                [0, surplus] => (pair[1], pair[0], surplus),
                [surplus, 0] => (pair[0], pair[1], surplus),
            };
            let seen = self.rows.seen_mut(row);
            let held = seen[holder].held;
            let held = held.times(held.copies.saturating_sub(surplus));
            if !seen[other].known {
                (seen[other].held, seen[other].known) = (held, true);
            } else if seen[other].held.copies != held.copies {
                self.contradicted.push(row);
            }
        }
    }
}
