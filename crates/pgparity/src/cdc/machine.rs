//! The drain's logic, without any I/O: events in, actions out.

use std::collections::HashMap;

use super::event::{Event, Tuple};
use super::marks::{Batch, KeyMark};
use crate::node::Lsn;

const NO_KEY: &str = "a change arrived without its key";
const TOO_MANY: &str = "so many rows changed that hashing all of them is cheaper";
const TRUNCATED: &str = "the table was truncated";

/// Updates are taken to be scattered, each dirtying a leaf of its own. Inserts and deletes mostly
/// come in runs, and cost about a tenth of that.
const UPDATE_WEIGHT: u64 = 10;

/// Long keys are flushed before the batch is full.
const BATCH_BYTES: usize = 4 << 20;

/// What the driver must do before the next event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Nothing,
    /// Send a status update.
    Reply,
    /// Send a status update that asks where the server is.
    Poll,
    /// Store the batch.
    Flush,
    /// Read the trees' records again: one may have been built since.
    LookUp,
}

/// A tree, as the drain sees it.
#[derive(Clone, Debug)]
pub struct Watch {
    pub members: Vec<u32>,
    pub key: Vec<String>,
    /// Past this many updates, keys are no longer collected.
    pub most_updates: u64,
}

#[derive(Default)]
struct Member {
    /// The position in `Machine::trees`.
    tree: Option<usize>,
    columns: Vec<(String, bool)>,
    /// Each key column's name as JSON and its place in a row, if the stream has them all.
    key: Option<Vec<(String, usize)>>,
    identity_covers_key: bool,
}

pub struct Machine {
    /// Each with the weight of the changes seen so far.
    trees: Vec<(Watch, u64)>,
    members: HashMap<u32, Member>,
    /// A recent 64-bit transaction number, to widen the stream's 32-bit ones by.
    recent_xid: u64,
    transaction: Option<u64>,
    holds_marker: bool,
    batch: Batch,
    batch_size: usize,
    buffered: (usize, usize),
    received: Lsn,
}

impl Machine {
    pub fn new(checkpoint: Lsn, recent_xid: u64, batch_size: usize, trees: Vec<Watch>) -> Self {
        let mut machine = Self {
            trees: Vec::new(),
            members: HashMap::new(),
            recent_xid,
            transaction: None,
            holds_marker: false,
            batch: Batch {
                checkpoint,
                ..Batch::default()
            },
            batch_size,
            buffered: (0, 0),
            received: Lsn::default(),
        };
        machine.watch(trees);
        machine
    }

    /// Replaces the list of trees.
    pub fn watch(&mut self, trees: Vec<Watch>) {
        self.members
            .values_mut()
            .for_each(|member| member.tree = None);
        for (at, tree) in trees.iter().enumerate() {
            tree.members
                .iter()
                .for_each(|&id| self.members.entry(id).or_default().tree = Some(at));
        }
        self.trees = trees.into_iter().map(|tree| (tree, 0)).collect();
        self.members
            .values_mut()
            .for_each(|member| member.locate_key(&self.trees));
    }

    /// Every transaction that committed before this position has been turned into marks.
    pub fn checkpoint(&self) -> Lsn {
        self.batch.checkpoint
    }

    /// The furthest position that the server has named.
    pub fn received(&self) -> Lsn {
        self.received
    }

    /// Only a commit, or a keepalive between transactions, gets here. Silence never does.
    pub fn has_reached(&self, target: Lsn) -> bool {
        self.checkpoint() >= target
    }

    /// The marks so far. Those of an unfinished transaction are among them, which is harmless:
    /// the checkpoint is still before it, so a later drain would only repeat them.
    pub fn take_batch(&mut self) -> Batch {
        self.buffered = (0, 0);
        let empty = Batch {
            checkpoint: self.checkpoint(),
            ..Batch::default()
        };
        std::mem::replace(&mut self.batch, empty)
    }

    pub fn on(&mut self, event: Event) -> Action {
        match event {
            Event::Begin { xid } => {
                let ahead = xid.wrapping_sub(self.recent_xid as u32) as i32;
                self.transaction = Some(self.recent_xid.wrapping_add_signed(ahead.into()));
            }
            Event::Commit { end, time } => {
                self.transaction = None;
                self.batch.as_of = Some(time);
                self.pass(end);
                if std::mem::take(&mut self.holds_marker) {
                    return Action::Flush;
                }
            }
            Event::Keepalive {
                position,
                wants_reply,
            } => {
                self.pass(position);
                if wants_reply {
                    return Action::Reply;
                }
            }
            Event::Relation { id, columns } => {
                let member = self.members.entry(id).or_default();
                member.columns = columns;
                member.locate_key(&self.trees);
                if member.tree.is_none() {
                    return Action::LookUp;
                }
            }
            Event::Change {
                relation,
                is_update,
                old,
                new,
            } => {
                if let Err(reason) = self.mark_keys(relation, is_update, old, new) {
                    self.mark_whole(relation, reason);
                }
            }
            Event::Truncate { relations } => relations
                .into_iter()
                .for_each(|id| self.mark_whole(id, TRUNCATED)),
            Event::Marker => self.holds_marker = true,
            Event::Silence => return Action::Poll,
            Event::Other => {}
        }
        let (marks, bytes) = self.buffered;
        if marks >= self.batch_size.max(1) || bytes >= BATCH_BYTES {
            Action::Flush
        } else {
            Action::Nothing
        }
    }

    fn pass(&mut self, position: Lsn) {
        self.received = self.received.max(position);
        if self.transaction.is_none() {
            self.batch.checkpoint = self.batch.checkpoint.max(position);
        }
    }

    /// Marks the old key and the new, or says why the whole table must be marked instead.
    fn mark_keys(
        &mut self,
        id: u32,
        is_update: bool,
        old: Option<Tuple>,
        new: Option<Tuple>,
    ) -> Result<(), &'static str> {
        let member = self.members.get(&id).ok_or(NO_KEY)?;
        let (tree, weight) = &mut self.trees[member.tree.ok_or(NO_KEY)?];
        *weight += if is_update { UPDATE_WEIGHT } else { 1 };
        if *weight > tree.most_updates.saturating_mul(UPDATE_WEIGHT) {
            return Err(TOO_MANY);
        }
        if is_update && !member.identity_covers_key {
            return Err(NO_KEY);
        }
        let key_of = |row: &Tuple| member.key_of(row, old.as_ref()).ok_or(NO_KEY);
        let before = old.as_ref().map(key_of).transpose()?;
        let after = new
            .as_ref()
            .map(key_of)
            .transpose()?
            .filter(|key| Some(key) != before.as_ref());
        let xid = self.transaction.ok_or(NO_KEY)?;
        for key in before.into_iter().chain(after) {
            self.buffered = (self.buffered.0 + 1, self.buffered.1 + key.len());
            self.batch.keys.push(KeyMark {
                member: id,
                xid,
                key,
            });
        }
        Ok(())
    }

    fn mark_whole(&mut self, id: u32, reason: &'static str) {
        let xid = self.transaction.unwrap_or(self.recent_xid);
        self.buffered.0 += usize::from(
            self.batch
                .whole
                .entry((id, reason))
                .or_default()
                .insert(xid),
        );
    }
}

impl Member {
    fn locate_key(&mut self, trees: &[(Watch, u64)]) {
        let locate = |name: &String| {
            let at = self.columns.iter().position(|(column, _)| column == name)?;
            Some((serde_json::json!(name).to_string(), at))
        };
        self.key = self
            .tree
            .and_then(|tree| trees[tree].0.key.iter().map(locate).collect());
        self.identity_covers_key = self.key.iter().flatten().all(|&(_, at)| self.columns[at].1);
    }

    /// A key that is stored out of line and did not change is only in the old row.
    fn key_of(&self, row: &Tuple, old: Option<&Tuple>) -> Option<String> {
        let mut json = Vec::with_capacity(32);
        for (name, at) in self.key.as_ref()? {
            let holder = if row.is_unchanged(*at) { old? } else { row };
            json.push(if json.is_empty() { b'{' } else { b',' });
            json.extend_from_slice(name.as_bytes());
            json.push(b':');
            serde_json::to_writer(&mut json, holder.text(*at)?).ok()?;
        }
        json.push(b'}');
        String::from_utf8(json).ok()
    }
}

#[cfg(test)]
mod tests;
