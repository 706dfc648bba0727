//! The guarded write: lock and check the targets, write them, check the sources again, commit.
//!
//! Every target's transaction stays open until all are written, so a failure before the first
//! commit leaves every node untouched.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::Work;
use super::change::{Change, Operation, Status, Tie, skip_tied};
use super::follower::{self, Follower};
use super::guard::{self, Sources};
use super::output::undo;
use super::target::statements::Origin;
use super::target::{Target, Transaction};
use crate::catalog::SharedColumn;
use crate::error::{Error, Result, sqlstate};
use crate::parallel;

const ATTEMPTS: u32 = 8;

/// While an attempt is this quick, a source that changes under it is met by starting again. A
/// longer one would never finish on a busy table, so it takes back just those rows.
const QUICK: Duration = Duration::from_secs(1);
const QUICK_ATTEMPTS: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Goal {
    /// Find what would be skipped.
    Rehearse,
    /// The same, and write the undo file.
    Record,
    Commit,
    /// Commit, under the undo file that is there.
    CommitRecorded,
}

/// What a repair has done, even if it then failed.
#[derive(Debug, Default)]
pub struct Done {
    pub committed: Vec<usize>,
    /// The node whose commit got no answer.
    pub in_doubt: Option<usize>,
    pub undo: Option<PathBuf>,
    pub notes: Vec<String>,
}

pub struct Writer<'a, 'b> {
    work: &'a mut Work<'b>,
    targets: &'a mut [Target],
    followers: Vec<Follower>,
    done: &'a mut Done,
    /// The compared columns, then the targets' others.
    whole: Vec<SharedColumn>,
}

impl<'a, 'b> Writer<'a, 'b> {
    pub fn new(
        work: &'a mut Work<'b>,
        targets: &'a mut [Target],
        followers: Vec<Follower>,
        done: &'a mut Done,
    ) -> Self {
        let whole = undo::columns(&work.table, targets);
        Self {
            work,
            targets,
            followers,
            done,
            whole,
        }
    }

    fn pending(&self) -> Vec<usize> {
        let list = &self.work.changes.list;
        (0..list.len())
            .filter(|&at| list[at].is_pending())
            .collect()
    }

    /// Runs every guard, and neither locks nor writes.
    pub fn rehearse(&mut self) -> Result<()> {
        self.transact(&self.pending(), Goal::Rehearse)
    }

    pub fn commit(&mut self) -> Result<()> {
        self.transact(&self.pending(), Goal::Commit)
    }

    /// Commits the deletes, then one transaction for each origin and commit time, oldest first.
    pub fn commit_preserving_origins(&mut self) -> Result<()> {
        self.transact(&self.pending(), Goal::Record)?;
        let Work {
            changes,
            rows,
            table,
            ..
        } = &*self.work;
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for at in self.pending() {
            let change = &changes.list[at];
            let stamped = change
                .stamp(rows)
                .zip(change.source)
                .and_then(|(stamp, source)| {
                    let origin = rows.origin(stamp).filter(|origin| *origin != "local");
                    let origin = origin.unwrap_or(&table.nodes[usize::from(source)]);
                    Some((stamp.time()?, format!("node_{origin}")))
                });
            let is_delete = change.operation() == Operation::Delete;
            groups
                .entry((!is_delete, stamped.filter(|_| !is_delete)))
                .or_default()
                .push(at);
        }
        if let Some(unstamped) = groups.get(&(true, None)) {
            self.done.notes.push(format!(
                "The diff has no commit time for {}, so none was preserved.",
                crate::text::plural(unstamped.len() as u64, "row")
            ));
        }
        let plain: Vec<_> = self
            .targets
            .iter()
            .map(|t| t.disguise.origin.clone())
            .collect();
        for ((_, stamped), batch) in groups {
            for (target, plain) in self.targets.iter_mut().zip(&plain) {
                let preserved = stamped
                    .clone()
                    .map(|(time, name)| Origin::Preserved(name, time));
                target.disguise.origin = preserved.unwrap_or_else(|| plain.clone());
            }
            self.transact(&batch, Goal::CommitRecorded)?;
        }
        Ok(())
    }

    fn transact(&mut self, batch: &[usize], goal: Goal) -> Result<()> {
        for attempt in 1..=ATTEMPTS {
            let commits = self.done.committed.len();
            let result = self.attempt(batch, goal, attempt);
            for target in self.targets.iter_mut() {
                if !matches!(result, Ok(true)) || target.session.connection().in_transaction() {
                    target.abandon();
                }
            }
            self.followers.iter_mut().for_each(|f| f.target.abandon());
            let may_have_written =
                self.done.committed.len() > commits || self.done.in_doubt.is_some();
            if goal == Goal::Commit && !may_have_written {
                _ = self.done.undo.take().map(std::fs::remove_file);
            }
            match result {
                Ok(true) => return Ok(()),
                Ok(false) => log::info!(
                    "rows changed at their source during the repair; starting again without them"
                ),
                Err(error) if is_contention(&error) && attempt < ATTEMPTS && !may_have_written => {
                    log::info!("{}; trying again", error.message);
                    self.work.cx.sleep(Duration::from_millis(100) * attempt)?;
                }
                Err(error) => return Err(error),
            }
        }
        Err(Error::database("rows kept changing at their source while they were being written")
            .help("repair fewer rows at a time, with --table-filter on the diff, or at a quieter time"))
    }

    /// False if it has to be made again, because a source changed.
    fn attempt(&mut self, batch: &[usize], goal: Goal, attempt: u32) -> Result<bool> {
        let started = Instant::now();
        let Work {
            cx,
            table,
            rows,
            changes,
            sessions,
            ..
        } = &mut *self.work;
        let (table, rows, whole, list) = (&*table, &*rows, &self.whole, &mut changes.list);
        let ties = &changes.ties;
        let writes = matches!(goal, Goal::Commit | Goal::CommitRecorded);
        let mut sources = Sources::new(table, rows, sessions);
        let (stale, open) = std::thread::scope(|scope| {
            let list = &*list;
            let stale = scope.spawn(|| sources.stale(list, batch));
            let open = parallel::each(self.targets.iter_mut(), |target| {
                let is_own = |c: &Change| c.node() == target.node && c.is_pending();
                let own: Vec<_> = batch
                    .iter()
                    .copied()
                    .filter(|&at| is_own(&list[at]))
                    .collect();
                if own.is_empty() {
                    return Ok(None);
                }
                let locks = writes && own.iter().any(|&at| !list[at].carried);
                let transaction =
                    Transaction::begin(target, (table, whole), rows, (list, own), locks)?;
                let verdicts = guard::target(&transaction, rows, list)?;
                Ok(Some((transaction, verdicts)))
            });
            (
                stale
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                open,
            )
        });
        let (mut open, verdicts): (Vec<_>, Vec<_>) = open?.into_iter().flatten().unzip();
        for (at, status) in verdicts.into_iter().flatten() {
            list[at].status = status;
        }
        stale?
            .iter()
            .for_each(|(at, reason)| list[*at].skip(reason));
        let staged = parallel::each(&mut self.followers, |f| f.stage(rows, list, batch))?;
        let mut staged: Vec<_> = staged.into_iter().flatten().collect();
        check(&mut open, &mut staged, list, ties)?;
        let is_written = |change: &Change| change.is_pending() && !change.carried;
        open.retain(|transaction| transaction.changes.iter().any(|&at| is_written(&list[at])));
        let notes = parallel::each(&mut open, |transaction| transaction.sequences_behind())?;
        if open.is_empty() {
            return Ok(true);
        }
        let record =
            |open: &[Transaction], list: &[Change]| undo::write(cx, table, whole, rows, list, open);
        if goal == Goal::Record {
            self.done.undo = Some(record(&open, list)?);
        }
        if writes {
            open.iter_mut().try_for_each(|t| t.leave_carried(list))?;
            open.iter_mut().try_for_each(Transaction::start_writing)?;
            // Where the rows are known in advance, the file is written while the servers work.
            let records_early = goal == Goal::Commit && open.iter().all(|t| t.target.is_plain);
            if records_early {
                self.done.undo = Some(record(&open, list)?);
            }
            open.iter_mut()
                .try_for_each(|transaction| transaction.finish_writing(whole))?;
            if goal == Goal::Commit && !records_early {
                self.done.undo = Some(record(&open, list)?);
            }
            let stale = sources.stale(list, batch)?;
            let mut written: Vec<_> = batch
                .iter()
                .copied()
                .filter(|&at| is_written(&list[at]))
                .collect();
            let arriving = |list: &[Change]| {
                batch
                    .iter()
                    .filter(|&&at| list[at].carried && list[at].is_pending())
                    .count()
            };
            let expected = arriving(list);
            stale.iter().for_each(|(at, reason)| list[*at].skip(reason));
            skip_tied(list, ties);
            if arriving(list) < expected {
                return Ok(false);
            }
            written.retain(|&at| !list[at].is_pending());
            let is_quick = started.elapsed() < QUICK && attempt < QUICK_ATTEMPTS;
            for transaction in &mut open {
                let node = transaction.target.node;
                let own: Vec<_> = written
                    .iter()
                    .copied()
                    .filter(|&at| list[at].node() == node)
                    .collect();
                // A subscriber would be sent both the write and its reverse.
                let may_take_back =
                    !is_quick && transaction.target.is_plain && transaction.target.reaches == 0;
                if !(own.is_empty() || may_take_back && transaction.take_back(rows, list, &own)?) {
                    return Ok(false);
                }
            }
            cx.check_cancel()?;
            // Subscribers first: what is sent to them was checked against their own changes.
            open.sort_by_key(|transaction| transaction.target.reaches);
            for transaction in &mut open {
                commit(transaction.target, list, batch, self.done)?;
            }
            let carried = batch.iter().copied().filter(|&at| list[at].is_pending());
            Vec::from_iter(carried)
                .into_iter()
                .for_each(|at| list[at].status = Status::Committed);
        }
        for note in notes.into_iter().flatten() {
            if !self.done.notes.contains(&note) {
                self.done.notes.push(note);
            }
        }
        Ok(true)
    }
}

/// Once commits have begun, an interrupt does not stop them half way.
fn commit(
    target: &mut Target,
    list: &mut [Change],
    batch: &[usize],
    done: &mut Done,
) -> Result<()> {
    let cancel = target
        .session
        .connection()
        .set_cancel(pq::Cancel::default());
    let committed = target.session.script(&target.disguise.commit());
    target.session.connection().set_cancel(cancel);
    if let Err(error) = committed {
        done.in_doubt = Some(target.node).filter(|_| error.kind == crate::error::Kind::Connection);
        return Err(error);
    }
    for &at in batch {
        if list[at].node() == target.node && list[at].is_pending() && !list[at].carried {
            list[at].status = Status::Committed;
        }
    }
    if !done.committed.contains(&target.node) {
        done.committed.push(target.node);
    }
    Ok(())
}

/// Skips the changes that would break a constraint, on their own node or on one that they are sent
/// to. A change skipped on one node's account can strand others on another, so it goes round.
fn check(
    open: &mut [Transaction],
    followers: &mut [Transaction],
    list: &mut [Change],
    ties: &[Tie],
) -> Result<()> {
    skip_tied(list, ties);
    loop {
        let own = parallel::each(&mut *open, |transaction| transaction.check(list))?;
        own.iter()
            .flatten()
            .for_each(|(at, reason)| list[*at].skip(reason));
        let mut again = skip_tied(list, ties);
        let sent = parallel::each(&mut *followers, |staged| follower::check(staged, list))?;
        for (at, reason) in sent.iter().flatten() {
            again |= list[*at].is_pending();
            list[*at].skip(reason);
        }
        if !(skip_tied(list, ties) || again) {
            return Ok(());
        }
    }
}

fn is_contention(error: &Error) -> bool {
    error.is(sqlstate::LOCK_NOT_AVAILABLE) || error.is(sqlstate::DEADLOCK_DETECTED)
}
