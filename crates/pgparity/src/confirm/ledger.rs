//! Telling drift from rows in flight, by what each node was seen to hold over time. No I/O.

use std::collections::{HashMap, HashSet};

/// A row that comes and goes can be missed by a read or two, so its absence counts only after
/// this many waits.
const WAITS_TO_BE_MISSING: u32 = 3;

/// What one read found on one node under one key. The default is no row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sighting {
    /// A hash of the values, which is zero only for no row.
    pub value: u64,
    /// Changes with every write, even one that restores the values.
    pub version: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Still in question.
    Open,
    Cleared,
    Drift,
}

#[derive(Clone, Copy, Debug)]
struct Row {
    fate: Fate,
    seen: bool,
    /// Whether any node's row changed since the last wait began.
    moved: bool,
    /// Whether the row ever appeared on a node, or vanished from one.
    came_or_went: bool,
}

/// The suspects of one table, numbered from zero.
#[derive(Debug)]
pub struct Ledger {
    nodes: usize,
    rows: Vec<Row>,
    /// For each row and node, the latest sighting.
    latest: Vec<Sighting>,
    /// For each row and node, a label that is shared by nodes which were seen to agree.
    camps: Vec<u32>,
    /// For the rows that moved, each node and value that has since been replaced.
    earlier: HashMap<usize, HashSet<(usize, u64)>>,
    waits: u32,
}

impl Ledger {
    pub fn new(rows: usize, nodes: usize) -> Self {
        let row = Row {
            fate: Fate::Open,
            seen: false,
            moved: false,
            came_or_went: false,
        };
        Self {
            nodes,
            rows: vec![row; rows],
            latest: vec![Sighting::default(); rows * nodes],
            camps: (0..rows).flat_map(|_| 0..nodes as u32).collect(),
            earlier: HashMap::new(),
            waits: 0,
        }
    }

    pub fn is_open(&self, row: usize) -> bool {
        self.rows[row].fate == Fate::Open
    }

    pub fn with_fate(&self, fate: Fate) -> Vec<usize> {
        let rows = 0..self.rows.len();
        rows.filter(|&row| self.rows[row].fate == fate).collect()
    }

    /// Records a read of an open row on every node, and says whether the row moved. It is cleared
    /// once each node has shown a value that another held at some time, and that joins them all.
    pub fn see(&mut self, at: usize, now: &[Sighting]) -> bool {
        let span = at * self.nodes..(at + 1) * self.nodes;
        let (row, latest) = (&mut self.rows[at], &mut self.latest[span.clone()]);
        let moved = row.seen && latest != now;
        if moved {
            let replaced = latest.iter().enumerate().map(|(node, s)| (node, s.value));
            self.earlier.entry(at).or_default().extend(replaced);
            row.moved = true;
            row.came_or_went |=
                (latest.iter().zip(now)).any(|(a, b)| (a.value == 0) != (b.value == 0));
        }
        row.seen = true;
        latest.copy_from_slice(now);

        let (camps, earlier) = (&mut self.camps[span], self.earlier.get(&at));
        for (node, sighting) in now.iter().enumerate() {
            for other in 0..self.nodes {
                let (from, to) = (camps[node], camps[other]);
                let held = |values: &HashSet<_>| values.contains(&(other, sighting.value));
                if from != to && (now[other].value == sighting.value || earlier.is_some_and(held)) {
                    (camps.iter_mut().filter(|camp| **camp == from)).for_each(|camp| *camp = to);
                }
            }
        }
        if camps.iter().all(|&camp| camp == camps[0]) {
            row.fate = Fate::Cleared;
            self.earlier.remove(&at);
        }
        moved
    }

    /// Ends a round. Every open row must have been read both before the wait began and after it
    /// ended. Nodes share a label in `islands` if running links join them.
    pub fn judge(&mut self, islands: &[usize]) {
        self.waits += 1;
        for at in self.with_fate(Fate::Open) {
            let span = at * self.nodes..(at + 1) * self.nodes;
            let (row, camps) = (&mut self.rows[at], &self.camps[span.clone()]);
            let missing = !row.came_or_went
                && self.waits >= WAITS_TO_BE_MISSING
                && self.latest[span].iter().any(|sighting| sighting.value == 0);
            let agree = |a: usize, b: usize| islands[a] != islands[b] || camps[a] == camps[b];
            let cut_off = (0..self.nodes).all(|a| (0..a).all(|b| agree(a, b)));
            if !row.moved || missing || cut_off {
                row.fate = Fate::Drift;
                self.earlier.remove(&at);
            }
            row.moved = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ABSENT: (u64, u64) = (0, 0);

    /// One row, read as `(value, version)` on each node.
    struct Story(Ledger);

    impl Story {
        fn on(nodes: usize) -> Self {
            Self(Ledger::new(1, nodes))
        }

        fn read(&mut self, nodes: &[(u64, u64)]) -> &mut Self {
            let sighting = |&(value, version)| Sighting { value, version };
            self.0
                .see(0, &nodes.iter().map(sighting).collect::<Vec<_>>());
            self
        }

        fn after_wait(&mut self, nodes: &[(u64, u64)]) -> &mut Self {
            self.read(nodes).0.judge(&vec![0; nodes.len()]);
            self
        }

        fn fate(&self) -> Fate {
            self.0.rows[0].fate
        }
    }

    #[test]
    fn a_row_that_differs_unchanged_across_a_wait_is_drift() {
        let row = [(1, 1), (2, 7)];
        assert_eq!(Story::on(2).read(&row).after_wait(&row).fate(), Fate::Drift);
    }

    #[test]
    fn a_replica_that_shows_an_earlier_value_of_the_source_is_cleared() {
        let mut story = Story::on(2);
        story.read(&[(5, 5), (3, 3)]).read(&[(7, 7), (4, 4)]);
        assert_eq!(story.fate(), Fate::Open);
        assert_eq!(story.read(&[(9, 9), (5, 5)]).fate(), Fate::Cleared);
    }

    #[test]
    fn a_value_that_was_changed_and_restored_goes_round_again() {
        let mut story = Story::on(2);
        story.read(&[(1, 1), (2, 2)]).after_wait(&[(1, 3), (2, 2)]);
        assert_eq!(story.fate(), Fate::Open);
        assert_eq!(story.after_wait(&[(1, 3), (2, 2)]).fate(), Fate::Drift);
    }

    #[test]
    fn a_busy_row_that_never_arrives_is_drift() {
        let mut story = Story::on(2);
        story.read(&[(1, 1), ABSENT]);
        story
            .after_wait(&[(2, 2), ABSENT])
            .after_wait(&[(3, 3), ABSENT]);
        assert_eq!(story.fate(), Fate::Open);
        assert_eq!(story.after_wait(&[(4, 4), ABSENT]).fate(), Fate::Drift);
    }

    #[test]
    fn a_chain_may_agree_link_by_link() {
        let mut story = Story::on(3);
        story
            .read(&[(5, 5), (3, 3), (1, 1)])
            .read(&[(7, 7), (5, 5), (2, 2)]);
        assert_eq!(story.fate(), Fate::Open);
        assert_eq!(story.read(&[(9, 9), (6, 6), (3, 3)]).fate(), Fate::Cleared);
    }

    #[test]
    fn a_busy_row_behind_a_stopped_link_is_not_waited_for() {
        let mut story = Story::on(2);
        story.read(&[(2, 2), (1, 1)]).read(&[(3, 3), (1, 1)]);
        story.0.judge(&[0, 1]);
        assert_eq!(story.fate(), Fate::Drift);
    }

    /// A source writes at random, and each node of a chain follows with a random lag.
    #[test]
    fn a_healthy_chain_is_never_drift() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let mut log = vec![(1, 1)];
            let mut applied = vec![0; rng.usize(2..5)];
            let mut story = Story::on(applied.len());
            for round in 0..8 {
                let marks = applied.clone();
                for _ in 0..rng.usize(0..3) {
                    log.push((rng.u64(1..4), log.len() as u64 + 1));
                }
                applied[0] = log.len() - 1;
                for node in 1..applied.len() {
                    let least = applied[node].max(marks[node - 1]);
                    applied[node] = rng.usize(least..=applied[node - 1]);
                }
                let shown: Vec<_> = applied.iter().map(|&at| log[at]).collect();
                match (round, story.fate()) {
                    (0, _) => story.read(&shown),
                    (_, Fate::Open) => story.after_wait(&shown),
                    _ => break,
                };
                assert_ne!(story.fate(), Fate::Drift, "{log:?} {applied:?}");
            }
        }
    }
}
