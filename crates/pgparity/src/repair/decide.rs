//! From what is wanted for each row to the changes that bring it about. No server is involved.

use std::collections::HashMap;
use std::sync::Arc;

use super::change::{Change, Changes, Left, NodeSet, Operation, Reason, ReasonKind};
use super::rows::{Rows, Seen, same};
use super::spool::{Cursor, Held};
use crate::catalog::Table;
use crate::error::Result;
use crate::node::copy;

/// The kinds of write that the flags allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Allowed {
    #[default]
    All,
    Upserts,
    Inserts,
}

/// What each node held for one key.
pub struct Row {
    pub number: usize,
    pub seen: Vec<Seen>,
    pub lines: Vec<Option<String>>,
    /// Per node, the first node that holds the same.
    pub sides: Vec<usize>,
}

/// What a policy wants one node to hold.
pub struct Want {
    pub node: usize,
    pub source: Source,
    pub witnesses: NodeSet,
    pub step: Option<u32>,
    pub forced: bool,
}

pub enum Source {
    /// What this node holds, be that nothing.
    Node(usize),
    Nothing,
    Line(String),
    /// Nothing is to be done, for this reason.
    Leave(ReasonKind, &'static str),
}

pub struct Decider<'a> {
    pub table: &'a Table,
    pub rows: &'a mut Rows,
    pub changes: Changes,
    allowed: Allowed,
    cursor: Cursor,
    reasons: HashMap<&'static str, Arc<Reason>>,
}

/// A want, followed to the row that it means.
struct Outcome<'a> {
    line: Option<&'a str>,
    copies: u32,
    holder: Option<usize>,
    witnesses: NodeSet,
}

impl Row {
    pub fn agree(&self, a: usize, b: usize) -> bool {
        self.sides[a] == self.sides[b]
    }

    /// A COPY field of a node's row, if it has the row.
    pub fn field(&self, node: usize, column: usize) -> Option<&str> {
        copy::fields(self.lines[node].as_ref()?).nth(column)
    }

    /// Those of the pairs that are known to differ in this row.
    pub fn differing(&self, pairs: &[(usize, usize)]) -> impl Iterator<Item = (usize, usize)> {
        let known = |node: usize| self.seen[node].known;
        (pairs.iter().copied()).filter(move |&(a, b)| known(a) && known(b) && !self.agree(a, b))
    }
}

impl Want {
    pub fn new(node: usize, source: Source, witnesses: NodeSet) -> Self {
        Self {
            node,
            source,
            witnesses,
            step: None,
            forced: false,
        }
    }
}

impl<'a> Decider<'a> {
    pub fn new(table: &'a Table, rows: &'a mut Rows, allowed: Allowed) -> Self {
        let mut changes = Changes::default();
        // Growing by steps would leave as much memory again in holes.
        changes.list.reserve(rows.count());
        Self {
            table,
            rows,
            changes,
            allowed,
            cursor: Cursor::default(),
            reasons: HashMap::new(),
        }
    }

    pub fn row(&mut self, number: usize) -> Result<Row> {
        let seen = self.rows.seen(number).to_vec();
        let lines = seen
            .iter()
            .map(|seen| self.cursor.line(&self.rows.spool, seen.held));
        let lines = lines.collect::<Result<Vec<_>>>()?;
        let agree = |a: usize, b: usize| {
            (seen[a].known && seen[b].known && seen[a].held.copies == seen[b].held.copies)
                && same(self.table, lines[a].as_deref(), lines[b].as_deref())
        };
        let side = |node| (0..node).find(|&other| agree(node, other)).unwrap_or(node);
        let sides = (0..seen.len()).map(side).collect();
        Ok(Row {
            number,
            seen,
            lines,
            sides,
        })
    }

    /// Turns the wants for one row into changes. Wants that contradict each other change nothing.
    pub fn settle(&mut self, row: &Row, wants: Vec<Want>) -> Result<()> {
        const SILENT: &str = "the diff file does not say what every node held";
        const CONTRARY: &str = "the actions for different pairs of nodes contradict each other";
        let is_known = |want: &Want| {
            row.seen[want.node].known
                && !matches!(want.source, Source::Node(from) if !row.seen[from].known)
        };
        let (mut left, mut chosen) = (None, Vec::<(&Want, Outcome)>::new());
        if row.seen.iter().any(|seen| !seen.known) {
            left = Some((ReasonKind::Undecided, SILENT, None));
        }
        for want in &wants {
            if let Source::Leave(kind, why) = want.source {
                left = left.or(Some((kind, why, want.step)));
                continue;
            }
            if !is_known(want) {
                continue;
            }
            let earlier = chosen.iter().position(|(other, _)| other.node == want.node);
            match (follow(row, &wants, want), earlier) {
                (Some(outcome), None) => chosen.push((want, outcome)),
                (Some(outcome), Some(at)) if self.same(&outcome, &chosen[at].1) => {
                    chosen[at].1.witnesses = chosen[at].1.witnesses.with(outcome.witnesses);
                }
                _ => {
                    left = Some((ReasonKind::Undecided, CONTRARY, want.step));
                    chosen.clear();
                    break;
                }
            }
        }
        for (want, outcome) in chosen {
            self.change(row, want, &outcome)?;
        }
        if let Some((kind, why, step)) = left {
            let (row, reason) = (row.number as u32, self.reason(kind, why));
            self.changes.left.push(Left { row, step, reason });
        }
        Ok(())
    }

    fn same(&self, a: &Outcome, b: &Outcome) -> bool {
        a.copies == b.copies && same(self.table, a.line, b.line)
    }

    fn change(&mut self, row: &Row, want: &Want, outcome: &Outcome) -> Result<()> {
        let old = row.seen[want.node].held;
        let line = row.lines[want.node].as_deref();
        if old.copies == outcome.copies && same(self.table, line, outcome.line) {
            return Ok(());
        }
        let new = match (outcome.holder, outcome.line) {
            (Some(holder), _) => row.seen[holder].held,
            (None, Some(line)) => {
                self.changes.composed = true;
                self.rows.spool.push(line)?
            }
            (None, None) => Held::default(),
        };
        let mut change = Change {
            witnesses: outcome.witnesses,
            source: outcome.holder.map(|node| node as u8),
            step: want.step,
            forced: want.forced,
            ..Change::new(row.number, want.node, old, new)
        };
        if let Some(why) = self.allowed.forbids(change.operation()) {
            change.skip(&self.reason(ReasonKind::LeftByRequest, why));
        }
        self.changes.list.push(change);
        Ok(())
    }

    fn reason(&mut self, kind: ReasonKind, why: &'static str) -> Arc<Reason> {
        self.reasons
            .entry(why)
            .or_insert_with(|| kind.because(why))
            .clone()
    }
}

impl Allowed {
    /// Why a kind of write is not allowed, if it is not.
    pub fn forbids(self, operation: Operation) -> Option<&'static str> {
        match (self, operation) {
            (Self::Inserts, Operation::Update) => Some("--insert-only updates nothing"),
            (Self::Inserts, Operation::Delete) => Some("--insert-only deletes nothing"),
            (Self::Upserts, Operation::Delete) => Some("--upsert-only deletes nothing"),
            _ => None,
        }
    }
}

/// A node that is to copy another gets what that one is itself to get. `None` if they go round.
fn follow<'a>(row: &'a Row, wants: &'a [Want], mut want: &'a Want) -> Option<Outcome<'a>> {
    let mut witnesses = want.witnesses;
    for _ in 0..row.seen.len() {
        let (line, copies, holder) = match &want.source {
            Source::Line(line) => (Some(line.as_str()), 1, None),
            Source::Nothing | Source::Leave(..) => (None, 0, None),
            &Source::Node(from) => {
                witnesses = witnesses.with(NodeSet::of([from]));
                let moves = |other: &&Want| match other.source {
                    _ if other.node != from => false,
                    Source::Node(further) => row.seen[further].known && !row.agree(from, further),
                    Source::Leave(..) => false,
                    _ => true,
                };
                if let Some(next) = wants.iter().find(moves) {
                    want = next;
                    continue;
                }
                (
                    row.lines[from].as_deref(),
                    row.seen[from].held.copies,
                    Some(from),
                )
            }
        };
        return Some(Outcome {
            line,
            copies,
            holder,
            witnesses,
        });
    }
    None
}
