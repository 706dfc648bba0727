//! The policies that need no plan: which node's row wins.

use super::change::{NodeSet, ReasonKind};
use super::decide::{Allowed, Row, Source, Want};
use crate::node::copy;

#[derive(Clone, Debug)]
pub enum Policy {
    /// Every node gets what this one holds.
    Truth(usize),
    /// Nodes that lack a row get it.
    Bidirectional,
    FixNulls,
    Latest,
    /// What more than half of these nodes hold wins.
    Majority(Vec<usize>),
}

impl Policy {
    pub fn wants(&self, row: &Row, allowed: Allowed) -> Vec<Want> {
        let nodes = || 0..row.seen.len();
        let everyone = NodeSet::of(nodes().filter(|&node| row.seen[node].known));
        let holders = || nodes().filter(|&node| row.seen[node].held.exists());
        let leave = |why| {
            vec![Want::new(
                0,
                Source::Leave(ReasonKind::Undecided, why),
                everyone,
            )]
        };
        let from = |winner: usize, witnesses| {
            let losers = nodes().filter(|&node| !row.agree(node, winner));
            losers
                .map(|node| Want::new(node, Source::Node(winner), witnesses))
                .collect()
        };
        if nodes().all(|node| row.agree(node, 0)) {
            return Vec::new();
        }
        match self {
            &Self::Truth(node) => from(node, NodeSet::of([node])),
            Self::Bidirectional => {
                let copies = |node: &usize| row.seen[*node].held.copies;
                let most = nodes().max_by_key(copies).unwrap_or_default();
                match nodes().all(|node| copies(&node) < copies(&most) || row.agree(node, most)) {
                    true => from(most, everyone),
                    false => leave(
                        "--bidirectional copies missing rows, and does not choose between values",
                    ),
                }
            }
            Self::FixNulls => fix_nulls(row, everyone),
            Self::Latest => {
                let time = |node: &usize| row.seen[*node].stamp.time();
                let latest = holders().max_by_key(time).unwrap_or_default();
                let copies = row.seen[latest].held.copies;
                let agreed = holders().all(|node| row.agree(node, latest));
                if row.seen.iter().any(|seen| !seen.known) {
                    Vec::new()
                } else if allowed == Allowed::All
                    && row.seen.iter().any(|s| s.held.copies != copies)
                {
                    leave(
                        "a missing row has no commit time, and may have been deleted later; add --upsert-only to copy it",
                    )
                } else if !agreed && holders().any(|node| time(&node).is_none()) {
                    leave(
                        "a node has no commit time for the row; track_commit_timestamp records them",
                    )
                } else if holders().any(|n| time(&n) == time(&latest) && !row.agree(n, latest)) {
                    leave("different rows have the same commit time")
                } else {
                    from(latest, everyone)
                }
            }
            Self::Majority(voters) => {
                let backers = |node| voters.iter().copied().filter(move |&v| row.agree(v, node));
                match voters
                    .iter()
                    .find(|&&node| backers(node).count() * 2 > voters.len())
                {
                    Some(&winner) => from(winner, NodeSet::of(backers(winner))),
                    None => leave("no version of the row has a majority"),
                }
            }
        }
    }
}

/// Each NULL gets the value that the other nodes have there, where they have only one.
fn fix_nulls(row: &Row, witnesses: NodeSet) -> Vec<Want> {
    let lines = row.lines.iter().enumerate();
    let holders: Vec<(usize, Vec<&str>)> = lines
        .filter_map(|(node, line)| Some((node, copy::fields(line.as_ref()?).collect())))
        .collect();
    let filled = |(at, &field): (usize, &&'_ str)| -> String {
        let mut values = holders
            .iter()
            .map(|(_, f)| f[at])
            .filter(|f| *f != copy::NULL);
        match values.next() {
            Some(value) if field == copy::NULL && values.all(|other| other == value) => value,
            _ => field,
        }
        .to_owned()
    };
    let lines: Vec<_> = (holders.iter())
        .map(|(node, fields)| {
            (
                *node,
                Vec::from_iter(fields.iter().enumerate().map(filled)).join("\t"),
            )
        })
        .collect();
    let settled = lines.len() == row.lines.len() && lines.iter().all(|(_, l)| *l == lines[0].1);
    let mut wants: Vec<_> = (lines.into_iter())
        .map(|(node, line)| {
            let holder = row
                .lines
                .iter()
                .position(|held| held.as_ref() == Some(&line));
            Want::new(
                node,
                holder.map_or(Source::Line(line), Source::Node),
                witnesses,
            )
        })
        .collect();
    if !settled {
        let why = "--fix-nulls fills NULLs, and the row differs in more than those";
        wants.push(Want::new(
            0,
            Source::Leave(ReasonKind::Undecided, why),
            witnesses,
        ));
    }
    wants
}
