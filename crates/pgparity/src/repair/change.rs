//! One row's change on one node, and what became of it.

use std::sync::Arc;

use super::rows::Stamp;
use super::spool::Held;

/// A set of nodes, by position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeSet(u64);

impl NodeSet {
    pub const CAPACITY: usize = 64;

    pub fn of(nodes: impl IntoIterator<Item = usize>) -> Self {
        Self(nodes.into_iter().fold(0, |set, node| set | 1 << node))
    }

    pub fn has(self, node: usize) -> bool {
        self.0 >> node & 1 == 1
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    pub row: u32,
    pub node: u8,
    /// What the node must still hold for the change to be made.
    pub old: Held,
    pub new: Held,
    /// The nodes that must still hold what the diff saw, because the choice rests on them.
    pub witnesses: NodeSet,
    /// The node whose commit time and origin the new row has.
    pub source: Option<u8>,
    /// The part of the plan that asked for it.
    pub step: Option<u32>,
    /// Whether the plan wants it made even if the row has changed since the diff.
    pub forced: bool,
    /// Whether replication will bring it, from the repair of a node upstream.
    pub carried: bool,
    pub status: Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Insert,
    Update,
    Delete,
}

#[derive(Clone, Debug, Default)]
pub enum Status {
    #[default]
    Pending,
    Committed,
    /// The node was found to hold the new row.
    Already,
    Skipped(Arc<Reason>),
}

/// Why a row was left as it is.
#[derive(Debug, PartialEq, Eq)]
pub struct Reason {
    pub kind: ReasonKind,
    /// It names nodes, tables and constraints, and no value.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReasonKind {
    #[serde(rename = "target_row_newer_than_diff")]
    TargetChanged,
    #[serde(rename = "source_row_newer_than_diff")]
    SourceChanged,
    ForeignKey,
    UniqueConflict,
    /// A link's row filter leaves the row out.
    Withheld,
    /// The row may be on its way, behind a link that cannot be waited for.
    PossiblyQueued,
    /// The row cannot be written as it should be.
    NotWritable,
    /// The policy has no winner for the row.
    Undecided,
    /// The flags or the plan say to leave it.
    LeftByRequest,
}

impl ReasonKind {
    pub fn because(self, text: impl Into<String>) -> Arc<Reason> {
        Arc::new(Reason {
            kind: self,
            text: text.into(),
        })
    }

    pub fn is_stale(self) -> bool {
        matches!(self, Self::TargetChanged | Self::SourceChanged)
    }
}

/// A row that differs, and for which no change was chosen.
#[derive(Clone, Debug)]
pub struct Left {
    pub row: u32,
    pub step: Option<u32>,
    pub reason: Arc<Reason>,
}

/// All that is to be done about a table, in the order of its rows.
#[derive(Debug, Default)]
pub struct Changes {
    pub list: Vec<Change>,
    pub left: Vec<Left>,
    /// The names of the plan's steps.
    pub steps: Vec<String>,
    /// Whether any new row was put together here, rather than copied from a node.
    pub composed: bool,
    pub ties: Vec<Tie>,
}

/// Two changes to one row, as positions in the list, of which replication will repeat the first on
/// the node of the second.
#[derive(Clone, Copy, Debug)]
pub struct Tie {
    pub upstream: usize,
    pub downstream: usize,
}

impl Change {
    pub fn new(row: usize, node: usize, old: Held, new: Held) -> Self {
        Self {
            row: row as u32,
            node: node as u8,
            old,
            new,
            witnesses: NodeSet::default(),
            source: None,
            step: None,
            forced: false,
            carried: false,
            status: Status::Pending,
        }
    }

    pub fn row(&self) -> usize {
        self.row as usize
    }

    pub fn node(&self) -> usize {
        self.node.into()
    }

    pub fn operation(&self) -> Operation {
        match self.new.copies.cmp(&self.old.copies) {
            std::cmp::Ordering::Greater => Operation::Insert,
            std::cmp::Ordering::Equal => Operation::Update,
            std::cmp::Ordering::Less => Operation::Delete,
        }
    }

    /// How many rows it writes.
    pub fn rows(&self) -> u32 {
        self.new.copies.abs_diff(self.old.copies).max(1)
    }

    /// The row that is written or, for a delete, removed.
    pub fn subject(&self) -> Held {
        match self.new.exists() {
            true => self.new,
            false => self.old,
        }
    }

    pub fn stamp(&self, rows: &super::rows::Rows) -> Option<Stamp> {
        Some(rows.seen(self.row())[usize::from(self.source?)].stamp)
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.status, Status::Pending)
    }

    /// The first reason to skip a change is the one that stands.
    pub fn skip(&mut self, reason: &Arc<Reason>) {
        if self.is_pending() {
            self.status = Status::Skipped(reason.clone());
        }
    }
}

/// Skips each change that would reach a node where its like is not to be made, and each that was to
/// come from one that is skipped. Returns whether there were any.
pub fn skip_tied(list: &mut [Change], ties: &[Tie]) -> bool {
    let unwanted = ReasonKind::NotWritable
        .because("replication would carry the change to a node where the row is skipped");
    let stranded = ReasonKind::NotWritable
        .because("the row was to come from a node upstream, which was not written");
    let mut any = false;
    loop {
        let mut found = false;
        for tie in ties {
            let (from, to) = (&list[tie.upstream], &list[tie.downstream]);
            let (at, reason) = match (&from.status, &to.status) {
                (Status::Pending, Status::Skipped(_)) => (tie.upstream, &unwanted),
                (Status::Pending, Status::Already) if to.carried => (tie.upstream, &unwanted),
                (Status::Skipped(_), Status::Pending) if to.carried => (tie.downstream, &stranded),
                _ => continue,
            };
            list[at].skip(reason);
            found = true;
        }
        if !found {
            return any;
        }
        any = true;
    }
}

impl Changes {
    pub fn pending(&self) -> impl Iterator<Item = &Change> + Clone {
        self.list.iter().filter(|change| change.is_pending())
    }

    /// The nodes that have a change pending.
    pub fn targets(&self) -> Vec<usize> {
        let set = NodeSet::of(self.pending().map(Change::node));
        (0..NodeSet::CAPACITY).filter(|&n| set.has(n)).collect()
    }

    /// The position of a node's pending change to a row.
    pub fn find(&self, row: u32, node: usize) -> Option<usize> {
        self.position(row, node)
            .filter(|&at| self.list[at].is_pending())
    }

    /// The position of a node's change to a row, whatever became of it.
    pub fn position(&self, row: u32, node: usize) -> Option<usize> {
        let start = self.list.partition_point(|change| change.row < row);
        let mut of_row = self.list[start..].iter().take_while(|c| c.row == row);
        let at = of_row.position(|c| c.node() == node)?;
        Some(start + at)
    }
}
