//! The driver that takes a node's checkpoint to a target, for one command or for a listener.

use std::time::{Duration, Instant};

use super::cost::Shortcuts;
use super::machine::{Action, Machine, Watch};
use super::slot::{self, LITTLE_WAL, Release, State};
use super::stream::Stream;
use super::{Deadline, Store, TRY_AGAIN, Tracked, marks};
use crate::context::{Context, Unit};
use crate::error::{Error, Kind, Result, sqlstate};
use crate::node::{Access, Columns, Lsn, Session, marker};
use crate::sql::Ident;
use crate::{sql, text};

/// Proof that every change committed on a node before the drain began has left its mark.
pub struct CaughtUp(());

pub struct Drain<'a> {
    pub cx: &'a Context,
    pub session: &'a mut Session,
    pub store: &'a mut Store,
    pub deadline: Deadline,
    /// How long to stay on the stream before fixing a last target; zero but for a listener.
    pub linger: Duration,
}

/// How a stream ended.
enum Ended {
    At(Lsn),
    /// It could not continue from the checkpoint, for this reason.
    Gap(&'static str),
}

impl Drain<'_> {
    /// Drains up to now. If another process has the slot, its checkpoint serves as well as ours.
    pub fn run(mut self) -> Result<(CaughtUp, Option<Release>)> {
        let mut target = marker::emit(self.session)?;
        let mut replication = self.session.replication(&self.cx.cancel)?;
        while !slot::try_turn(&mut replication, self.store)? {
            if self.linger.is_zero() && self.state()?.checkpoint() >= Some(target) {
                return Ok((CaughtUp(()), None));
            }
            slot::pause(self.cx, self.session, self.store, self.deadline)?;
        }
        // The last holder of the turn may have removed the store, or renamed the slot.
        *self.store = Store::require(self.session, &self.store.schema)?;
        let state = self.state()?;
        let checkpoint = match (&state.slot, state.checkpoint(), state.gap()) {
            (Some(slot), Some(checkpoint), None) => {
                target = self.aim(target, slot.restart())?;
                let trees = self.trees()?;
                let (old, new) = (checkpoint.since(slot.restart()), target.since(checkpoint));
                if new > 0 && Shortcuts::new(&self.cx.settings).should_skip(old, new, &trees) {
                    let size = text::bytes(old + new);
                    self.restore_publication()?;
                    self.skip(&format!(
                        "hashing it again is cheaper than decoding {size} of WAL"
                    ))?
                } else {
                    match self.stream(&mut replication, checkpoint, target, &trees)? {
                        Ended::At(checkpoint) => checkpoint,
                        Ended::Gap(reason) => self.recover(reason)?,
                    }
                }
            }
            (_, _, gap) => self.recover(gap.unwrap_or_default())?,
        };
        let release = Release::start(replication, self.store, checkpoint)?;
        if checkpoint < target {
            let (node, limit) = (self.session.name(), self.deadline);
            let left = text::bytes(target.since(checkpoint));
            let message = format!("{node} did not catch up within {limit} ({left} of WAL left)");
            return Err(Error::new(Kind::Timeout, message).help(TRY_AGAIN));
        }
        Ok((CaughtUp(()), Some(release)))
    }

    fn state(&mut self) -> Result<State> {
        State::read(self.session, self.store)
    }

    /// With much WAL behind the target, a later one that lets the slot leave all of it behind.
    fn aim(&mut self, target: Lsn, restart: Lsn) -> Result<Lsn> {
        if target.since(restart) <= LITTLE_WAL {
            return Ok(target);
        }
        slot::log_running_transactions(self.session)?;
        marker::emit(self.session)
    }

    /// The trees, with sizes from the statistics where those are larger. Asking for a table's real
    /// size would queue behind a lock on it.
    fn trees(&mut self) -> Result<Vec<Tracked>> {
        let mut trees: Vec<Tracked> = self.store.trees(self.session)?;
        let members: Vec<_> = trees
            .iter()
            .flat_map(|tree| tree.members.iter().copied())
            .collect();
        let query = sql!(
            "select coalesce(greatest(c.reltuples, 0)::int8, 0),
                    coalesce(c.relpages::int8 * current_setting('block_size')::int, 0)
             from unnest({members}) with ordinality m(oid, n)
             left join lateral (select reltuples, relpages from pg_class where oid = m.oid offset 0) c on true
             order by m.n",
            members = marks::oids(&members),
        );
        let sizes = self.session.transact(Access::Read, &query)?;
        let mut sizes = sizes.iter();
        for tree in &mut trees {
            let (mut rows, mut bytes) = (0, 0);
            for size in sizes.by_ref().take(tree.members.len()) {
                rows += size.parse::<u64>(0)?;
                bytes += size.parse::<u64>(1)?;
            }
            (tree.rows, tree.bytes) = (tree.rows.max(rows), tree.bytes.max(bytes));
        }
        Ok(trees)
    }

    fn watches(&self, trees: &[Tracked]) -> Vec<Watch> {
        let shortcuts = Shortcuts::new(&self.cx.settings);
        let watch = |tree: &Tracked| Watch {
            members: tree.members.clone(),
            key: tree.key.clone(),
            most_updates: shortcuts.most_updates(tree),
        };
        trees.iter().map(watch).collect()
    }

    /// Starts afresh after a gap, with a new slot if the old one is of no use.
    fn recover(&mut self, reason: &str) -> Result<Lsn> {
        let state = &self.state()?;
        self.restore_publication()?;
        if !state
            .slot
            .as_ref()
            .is_some_and(|slot| slot.here && slot.usable)
        {
            slot::create(self.cx, self.session, self.store, state, self.deadline)?;
        }
        self.skip(reason)
    }

    /// Marks every tree stale and moves the checkpoint to now.
    fn skip(&mut self, reason: &str) -> Result<Lsn> {
        let position = marker::emit(self.session)?;
        marks::skip_to(self.session, self.store, position, reason)?;
        Ok(position)
    }

    /// Decoding looks the publication up as it was when each change was made, so it must exist
    /// before the position that a stream goes on from.
    fn restore_publication(&mut self) -> Result<()> {
        let name = &self.store.publication;
        let exists = sql!(
            "select exists(select from pg_publication where pubname = {name})",
            name
        );
        if !self.session.transact(Access::Read, &exists)?.flag(0) {
            let create = sql!(
                "set local synchronous_commit = local; create publication {name}",
                name = Ident(name)
            );
            self.session.transact(Access::Write, &create)?;
        }
        Ok(())
    }

    /// Streams until the target or the deadline, and stores what was read.
    fn stream(
        &mut self,
        replication: &mut Session,
        from: Lsn,
        target: Lsn,
        trees: &[Tracked],
    ) -> Result<Ended> {
        const UNDEFINED_OBJECT: &str = "42704";
        const NOT_UTF8: [&str; 2] = ["22021", "22P05"];
        let mut stream = loop {
            match Stream::start(replication, self.store, from) {
                Err(error) if error.is(sqlstate::OBJECT_IN_USE) => {
                    slot::pause(self.cx, self.session, self.store, self.deadline)?;
                }
                // The slot may have been dropped or invalidated since it was looked at.
                Err(error) => return self.state()?.gap().map(Ended::Gap).ok_or(error),
                Ok(stream) => break stream,
            }
        };
        // Only now that the slot is held can nothing move it any more.
        let state = stream.meanwhile(Lsn::default(), || self.state())?;
        let ended = match (state.gap(), &state.slot) {
            (None, Some(slot)) => {
                let size = self.cx.settings.mtree.cdc.cdc_flush_batch_size;
                let mut machine = Machine::new(from, state.recent_xid, size, self.watches(trees));
                match self.follow(&mut stream, &mut machine, target, slot.restart()) {
                    Err(error) if error.is(UNDEFINED_OBJECT) => {
                        return Ok(Ended::Gap("the publication was dropped or renamed"));
                    }
                    Err(error) if NOT_UTF8.iter().any(|code| error.is(code)) => {
                        return Ok(Ended::Gap(
                            "a changed row holds text that is not valid UTF-8",
                        ));
                    }
                    followed => followed.map(|()| Ended::At(machine.checkpoint()))?,
                }
            }
            (gap, _) => Ended::Gap(gap.unwrap_or_default()),
        };
        stream.close(&self.cx.cancel)?;
        Ok(ended)
    }

    fn follow(
        &mut self,
        stream: &mut Stream,
        machine: &mut Machine,
        target: Lsn,
        restart: Lsn,
    ) -> Result<()> {
        let label = format!("reading changes on {}", self.session.name());
        let step = self
            .cx
            .progress
            .start(label, Unit::WalBytes, target.since(restart));
        self.pump(stream, machine, |machine| {
            step.set(machine.received().since(restart));
            machine.has_reached(target)
        })?;
        drop(step);
        if !self.linger.is_zero() {
            let end = Instant::now() + self.linger;
            self.pump(stream, machine, |_| Instant::now() >= end)?;
            let now = stream.meanwhile(machine.received(), || {
                let now = marker::emit(self.session)?;
                self.aim(now, restart)
            })?;
            self.pump(stream, machine, |machine| machine.has_reached(now))?;
        }
        Ok(())
    }

    /// Feeds the machine until `done` or the deadline, and leaves nothing unstored.
    fn pump(
        &mut self,
        stream: &mut Stream,
        machine: &mut Machine,
        done: impl Fn(&Machine) -> bool,
    ) -> Result<()> {
        let mut stored = true;
        while !done(machine) && !self.deadline.has_passed() {
            self.cx.check_cancel()?;
            let event = stream.next(self.deadline.left(), machine.received())?;
            let action = machine.on(event);
            stored = action == Action::Flush;
            match action {
                Action::Nothing => {}
                Action::Reply => stream.status(machine.received(), false)?,
                Action::Poll => stream.status(machine.received(), true)?,
                Action::Flush => self.flush(stream, machine)?,
                Action::LookUp => {
                    let trees = stream.meanwhile(machine.received(), || self.trees())?;
                    machine.watch(self.watches(&trees));
                }
            }
        }
        if stored {
            Ok(())
        } else {
            self.flush(stream, machine)
        }
    }

    fn flush(&mut self, stream: &mut Stream, machine: &mut Machine) -> Result<()> {
        let batch = machine.take_batch();
        stream.meanwhile(machine.received(), || {
            marks::save(self.session, self.store, &batch)
        })
    }
}
