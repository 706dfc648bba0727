//! From a file to the work that it calls for: the rows, and the choice for each row.

use std::time::{Duration, Instant};

use serde_json::Map;

use super::decide::{Allowed, Decider};
use super::input::{DiffFile, Subject, duplicate_key};
use super::plan::Plan;
use super::policy::Policy;
use super::rows::{Rows, identity};
use super::{UndoFile, Work, recovery, view};
use crate::catalog::Table;
use crate::compare::{self, Comparison, Request};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::node::Session;
use crate::suspect::Keys;

/// Whose rows win.
#[derive(Clone, Copy)]
pub enum Choice<'a> {
    Truth(&'a str),
    /// The survivor that got furthest with a lost node's changes.
    Furthest,
    Latest,
    Majority,
    Bidirectional,
    FixNulls,
    Plan(&'a Plan),
}

/// Compares the rows of a diff file again, as a diff would confirm them.
pub fn recheck(
    cx: &Context,
    sessions: &mut [Session],
    file: &DiffFile,
    table: &Table,
    rows: &Rows,
    settle_timeout: Option<Duration>,
) -> Result<Comparison> {
    let all = |_: &mut [Session], _: &Table| Ok(rows.keys.clone());
    compare_again(cx, sessions, file, table, settle_timeout, all)
}

/// The same for the rows that `suspects` picks, under the snapshots in which they are compared.
pub(super) fn compare_again(
    cx: &Context,
    sessions: &mut [Session],
    file: &DiffFile,
    table: &Table,
    settle_timeout: Option<Duration>,
    suspects: impl FnOnce(&mut [Session], &Table) -> Result<Keys>,
) -> Result<Comparison> {
    let request = Request {
        settle_timeout,
        replication: Some(table.replication.clone()),
        distrust_indexes: file.says("damaged_indexes"),
        ..file.subject.request()
    };
    compare::keys(
        cx,
        sessions,
        &table.name,
        &request,
        |sessions, now| match now.columns == table.columns && identity(now) == identity(table) {
            true => suspects(sessions, now),
            false => Err(Error::database(format!(
                "the columns of {} have just changed",
                table.name
            ))
            .help("compare the table again")),
        },
    )
}

impl Subject {
    /// Refuses a file that is about another table than the one the user named.
    pub fn check_table(&self, sessions: &mut [Session], typed: &str) -> Result<()> {
        let name = &self.name;
        if typed == name.to_string() || crate::name::resolve(sessions, typed)? == *name {
            return Ok(());
        }
        Err(
            Error::input(format!("the file is about {name}, not {typed}"))
                .help("name that table, or give the right file"),
        )
    }
}

impl<'a> Work<'a> {
    /// Reads the diff and chooses each row's changes. The first `compared` sessions are the file's.
    pub fn from_diff(
        cx: &'a Context,
        (sessions, compared): (&'a mut [Session], usize),
        file: &'a DiffFile,
        choice: Choice,
        allowed: Allowed,
    ) -> Result<Self> {
        let started = Instant::now();
        if compared < 2 {
            return Err(Error::input(
                "a repair needs at least two of the diff's nodes",
            ));
        }
        if let Some(damaged) = file
            .summary
            .get("damaged_indexes")
            .and_then(|list| list.get(0))
        {
            let text = |key| {
                damaged
                    .get(key)
                    .and_then(|value| value.as_str())
                    .unwrap_or("?")
            };
            return Err(view::damaged_index(text("node"), text("index")));
        }
        let (table, mut rows) = file.load(cx, &mut sessions[..compared])?;
        if let Some(node) = rows.duplicates_on {
            return Err(duplicate_key(&table, node));
        }
        let mut report = Map::new();
        let policy = match choice {
            Choice::Truth(name) => Some(Policy::Truth(source(&table, name)?)),
            Choice::Furthest => {
                let (node, how) = recovery::furthest(sessions, &table, file)?;
                report.insert("auto_source_of_truth".into(), how);
                Some(Policy::Truth(node))
            }
            Choice::Latest => Some(Policy::Latest),
            Choice::Majority => Some(Policy::Majority(voters(&sessions[..compared])?)),
            Choice::Bidirectional => Some(Policy::Bidirectional),
            Choice::FixNulls if table.key.is_empty() => {
                return Err(Error::input(format!(
                    "--fix-nulls needs a key, and {} has none",
                    table.name
                )));
            }
            Choice::FixNulls => Some(Policy::FixNulls),
            Choice::Plan(_) => None,
        };
        let mut decider = Decider::new(&table, &mut rows, allowed);
        if let Choice::Plan(plan) = choice {
            let plan = plan.bind(&mut sessions[0], &table)?;
            decider.changes.steps = plan.step_names();
            plan.decide(cx, &mut sessions[0], &mut decider)?;
        }
        if let Some(policy) = policy {
            for number in 0..decider.rows.count() {
                let row = decider.row(number)?;
                decider.settle(&row, policy.wants(&row, allowed))?;
            }
        }
        let (changes, may_omit_rows) = (decider.changes, file.may_omit_rows());
        Ok(Self {
            cx,
            sessions,
            table,
            rows,
            changes,
            diff: Some(file),
            may_omit_rows,
            choice: report,
            started,
        })
    }

    pub fn from_undo(
        cx: &'a Context,
        (sessions, own): (&'a mut [Session], usize),
        file: &UndoFile,
    ) -> Result<Self> {
        let started = Instant::now();
        let (table, rows, changes) = file.load(&mut sessions[..own])?;
        Ok(Self {
            cx,
            sessions,
            table,
            rows,
            changes,
            diff: None,
            may_omit_rows: false,
            choice: Map::new(),
            started,
        })
    }
}

fn source(table: &Table, name: &str) -> Result<usize> {
    table
        .nodes
        .iter()
        .position(|node| node == name)
        .ok_or_else(|| {
            Error::input(format!(
                "the source of truth, {name}, is not a node of the diff"
            ))
            .help(format!("its nodes are: {}", table.nodes.join(", ")))
        })
}

/// A standby repeats its primary, so the two have one vote.
fn voters(sessions: &[Session]) -> Result<Vec<usize>> {
    let repeats = |node: usize| {
        let server = &sessions[node].server;
        let speaks_for_it = |(at, other): (usize, &Session)| {
            other.server.identity == server.identity && (!other.server.in_recovery || at < node)
        };
        server.in_recovery && sessions.iter().enumerate().any(speaks_for_it)
    };
    let voters: Vec<_> = (0..sessions.len()).filter(|&node| !repeats(node)).collect();
    match voters.len() {
        3.. => Ok(voters),
        _ => Err(Error::input(
            "--winner majority needs a diff of three or more nodes, not counting standbys",
        )),
    }
}
