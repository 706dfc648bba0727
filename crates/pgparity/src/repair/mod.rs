//! Repairing the rows of a diff file, and taking a repair back.
//!
//! `input` reads the file, a `policy` or a `plan` says what each node should hold, `decide` turns
//! that into changes, `preflight` refuses what would do harm, and `apply` writes under guard.

pub mod order;
pub mod sequences;

mod apply;
mod change;
mod decide;
mod follower;
mod guard;
mod input;
mod keyless;
mod links;
mod output;
mod plan;
mod policy;
mod preflight;
mod recovery;
mod rows;
mod spool;
mod start;
mod target;
mod view;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

pub use decide::Allowed;
pub use input::undo::UndoFile;
pub use input::{DiffFile, check_databases};
pub use output::report::Style;
pub use output::script::check_name as check_script_name;
pub use plan::Plan;
pub use start::{Choice, recheck};

use self::apply::{Done, Writer};
use self::change::{Changes, Status};
use self::links::Links;
use self::rows::Rows;
use self::spool::Cursor;
use self::view::View;
use crate::catalog::Table;
use crate::confirm::{self, Lookup};
use crate::context::{Context, Unit};
use crate::error::{Error, Result};
use crate::link::Stalled;
use crate::node::Session;
use crate::outcome::Outcome;
use crate::verdict::Verdict;

pub const MORE_REMAINS: &str =
    "The diff was cut short, or left rows unsettled, so more may remain. Compare the table again.";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Write,
    DryRun,
    /// Write a script to this file, and change nothing.
    Script(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub mode: Mode,
    pub allowed: Allowed,
    pub fire_triggers: bool,
    pub preserve_origin: bool,
    /// Whether a node has been lost for good.
    pub recovering: bool,
    pub undoes: bool,
    pub settle_timeout: Option<Duration>,
    /// If a report is wanted, the arguments to list in it.
    pub report: Option<Value>,
    pub style: Style,
}

impl Options {
    fn settle_timeout(&self) -> Duration {
        self.settle_timeout.unwrap_or(crate::link::SETTLE_TIMEOUT)
    }
}

/// One table's repair, decided and not yet begun.
pub struct Work<'a> {
    cx: &'a Context,
    /// The table's nodes, then the rest of the cluster.
    sessions: &'a mut [Session],
    table: Table,
    rows: Rows,
    changes: Changes,
    /// The diff file, unless this is an undo.
    diff: Option<&'a DiffFile>,
    may_omit_rows: bool,
    /// What the report says of how the source was chosen.
    choice: Map<String, Value>,
    started: Instant,
}

/// What the repair of one table leaves for the next.
#[derive(Default)]
pub struct Series {
    /// The sessions that wrote. A new one costs more than the repair of a few rows.
    writers: Vec<Session>,
    stalled: Stalled,
}

/// How a repair ended.
#[derive(Default)]
struct Ending {
    done: Done,
    /// The rows that differ after it, if they were compared.
    remaining: Option<u64>,
    more_remains: bool,
    /// Each file but the undo file, with what it is.
    files: Vec<(&'static str, PathBuf)>,
    failure: Option<Error>,
}

impl Work<'_> {
    /// Runs the repair. An error means that no node was written.
    pub fn run(self, options: &Options) -> Result<Outcome> {
        self.run_with(options, &mut Series::default())
    }

    /// The same for one of many tables.
    pub fn run_with(mut self, options: &Options, series: &mut Series) -> Result<Outcome> {
        let label = format!("repairing {}", self.table.name);
        let _step = self
            .cx
            .progress
            .start(label, Unit::Rows, self.changes.list.len() as u64);
        let more_remains = self.diff.is_some_and(DiffFile::is_partial);
        let mut ending = Ending {
            more_remains,
            ..Ending::default()
        };
        let applied = self.apply(options, series, &mut ending);
        let has_written = !ending.done.committed.is_empty() || ending.done.in_doubt.is_some();
        if let (Err(error), false) = (&applied, has_written) {
            _ = ending.done.undo.take().map(std::fs::remove_file);
            let mut error = error.clone();
            if options.mode == Mode::Write {
                error.message.push_str("; no node was written");
            }
            return Err(error);
        }
        let verified = applied.and_then(|()| {
            if options.mode == Mode::Write {
                ending.remaining = Some(
                    self.verify(options, &mut series.stalled)
                        .map_err(|e| e.context("the repair could not be verified"))?,
                );
            }
            Ok(())
        });
        let reported = self.write_reports(options, &mut ending);
        ending.failure = verified
            .and(reported)
            .err()
            .map(|error| self.account(&ending.done, error));
        Ok(output::summary::outcome(
            &self,
            options,
            ending,
            self.started.elapsed(),
        ))
    }

    fn apply(&mut self, options: &Options, series: &mut Series, ending: &mut Ending) -> Result<()> {
        let (mut targets, followers) = preflight::run(self, options, series)?;
        let mut writer = Writer::new(self, &mut targets, followers, &mut ending.done);
        let result = match options.mode {
            Mode::Write if options.preserve_origin => writer.commit_preserving_origins(),
            Mode::Write => writer.commit(),
            Mode::DryRun | Mode::Script(_) => writer.rehearse(),
        };
        result.map_err(|error| {
            let failed = targets.iter().find(|t| {
                error
                    .message
                    .starts_with(&format!("{}: ", t.session.name()))
            });
            failed
                .into_iter()
                .fold(error, |error, target| target.explain(&self.table, error))
        })?;
        if let Mode::Script(path) = &options.mode {
            ending
                .files
                .push(("the script", output::script::write(self, &targets, path)?));
        }
        series
            .writers
            .extend(targets.into_iter().map(|target| target.session));
        Ok(())
    }

    /// The number of the file's rows that still differ or, after an undo, are not as they were.
    fn verify(&mut self, options: &Options, stalled: &mut Stalled) -> Result<u64> {
        let compared = self.table.nodes.len();
        if let Some(diff) = self.diff {
            stalled.mark(&mut self.table.replication.routes);
            let sessions = &mut self.sessions[..compared];
            // Few are expected to differ, and hashes find those sooner than whole rows would.
            let unequal = |sessions: &mut [Session], table: &Table| {
                confirm::unequal(sessions, table, &self.rows.keys, Lookup::Index)
            };
            let (table, timeout) = (&self.table, options.settle_timeout);
            let comparison =
                start::compare_again(self.cx, sessions, diff, table, timeout, unequal)?;
            return match comparison.verdict {
                Verdict::Unknown(cause) => Err(cause),
                _ => Ok(comparison.differences.rows() + comparison.unsettled.rows()),
            };
        }
        if self.changes.list.iter().any(|change| change.carried) {
            Links::settle(self, options.settle_timeout(), stalled)?;
        }
        let (
            Self {
                table,
                rows,
                changes,
                sessions,
                ..
            },
            mut remaining,
        ) = (self, 0);
        for (node, session) in sessions.iter_mut().take(compared).enumerate() {
            let made = changes
                .list
                .iter()
                .filter(|c| c.node() == node && matches!(c.status, Status::Committed));
            let (wanted, restored): (Vec<_>, Vec<_>) = made.map(|c| (c.row, c.new)).unzip();
            let mut cursor = Cursor::default();
            View::new(table, node).read(session, rows, &wanted, None, |at, now| {
                remaining += u64::from(!now.is(table, rows, &mut cursor, restored[at])?);
                Ok(())
            })?;
        }
        Ok(remaining)
    }

    fn write_reports(&self, options: &Options, ending: &mut Ending) -> Result<()> {
        let dry_run = options.mode != Mode::Write;
        if !dry_run || options.report.is_some() {
            let lists = output::report::write_skips(self)?;
            ending
                .files
                .extend(lists.into_iter().map(|path| ("the skipped rows", path)));
        }
        if let Some(arguments) = &options.report {
            ending.files.push((
                "report",
                output::report::write(self, arguments, options.style, dry_run)?,
            ));
        }
        Ok(())
    }

    /// Adds to an error which nodes were committed, and which were not.
    fn account(&self, done: &Done, mut error: Error) -> Error {
        let unfinished = self.changes.targets();
        let state = |node: usize| match (done.committed.contains(&node), unfinished.contains(&node))
        {
            _ if done.in_doubt == Some(node) => {
                Some("lost its connection during the commit, and may have been committed")
            }
            (true, true) => Some("was committed in part; run the repair again to finish"),
            (true, false) => Some("was committed"),
            (false, true) => Some("was not written"),
            (false, false) => None,
        };
        for (node, name) in self.table.nodes.iter().enumerate() {
            error
                .message
                .extend(state(node).map(|state| format!("\n  {name} {state}")));
        }
        error
    }
}
