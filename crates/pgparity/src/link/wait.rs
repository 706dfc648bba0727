//! Waiting until each link has applied what its source had committed.

use std::time::{Duration, Instant};

use super::facts::POSITION;
use super::{Link, Mechanism, State, hops_from};
use crate::context::Context;
use crate::error::{Error, Kind, Result, sqlstate};
use crate::node::{Access, Columns, Lsn, Session, marker};
use crate::sql::Sql;
use crate::{parallel, sql, text};

/// How long a link may neither stream nor move before it counts as failing. A worker that has
/// just been enabled needs a moment to connect.
const GRACE: Duration = Duration::from_secs(2);

/// A link from outside has no marker to reach. It is given at least this long, and is then taken
/// as caught up once it is idle.
const OUTSIDE_PAUSE: Duration = Duration::from_secs(1);

/// One wait on each of some links, for a caller that has other work to do meanwhile.
#[derive(Debug)]
pub struct Wait {
    started: Instant,
    /// Parallel to the links; `None` once a link is no longer waited for.
    goals: Vec<Option<Goal>>,
}

#[derive(Debug)]
struct Goal {
    position: u64,
    last: Option<Pulse>,
    alive: Instant,
}

/// What a look at a link shows.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
struct Pulse {
    applied: u64,
    /// The process that streams, if one does.
    worker: Option<u32>,
}

impl Wait {
    /// Commits a marker on each source.
    pub fn start(sessions: &mut [Session], links: &[Link]) -> Result<Self> {
        let marks = parallel::each(
            sessions.iter_mut().enumerate(),
            |(node, session)| match links.iter().any(|link| link.source == Some(node)) {
                true => mark(session),
                false => Ok(Lsn::default()),
            },
        )?;
        let started = Instant::now();
        let goal = |link: &Link| Goal {
            position: link.source.map_or(1, |source| marks[source].0),
            last: None,
            alive: started,
        };
        let goals = links.iter().map(goal).map(Some).collect();
        Ok(Self { started, goals })
    }

    /// Looks once, and says whether every link has caught up or is stalled.
    pub fn poll(&mut self, sessions: &mut [Session], links: &mut [Link]) -> Result<bool> {
        let pulses = look(sessions, links, self.started.elapsed())?;
        for ((link, slot), pulse) in links.iter_mut().zip(&mut self.goals).zip(pulses) {
            let Some(goal) = slot else {
                continue;
            };
            // A worker that keeps failing is seen now and then, each time as another process.
            let streaming = pulse.worker.is_some();
            let lives = |last: Pulse| {
                pulse.applied > last.applied || (streaming && pulse.worker == last.worker)
            };
            let looked_before = goal.last.is_some();
            if goal.last.replace(pulse).is_some_and(lives) {
                goal.alive = Instant::now();
            }
            let stopped = link.state == State::Disabled
                || (link.stalled && !streaming)
                || (looked_before && goal.alive.elapsed() > GRACE);
            if pulse.applied >= goal.position {
                if link.state == State::Failing && streaming {
                    link.state = State::Running;
                }
                (link.stalled, *slot) = (false, None);
            } else if stopped {
                if link.state == State::Running {
                    link.state = State::Failing;
                }
                (link.stalled, *slot) = (true, None);
            }
        }
        Ok(self.goals.iter().all(Option::is_none))
    }

    pub fn age(&self) -> Duration {
        self.started.elapsed()
    }

    /// How long to rest before the next poll.
    pub fn pause(&self) -> Duration {
        (self.started.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(100))
    }

    /// The links that are still waited for, in words.
    pub fn behind(&self, links: &[Link]) -> Vec<String> {
        let waited = links.iter().zip(&self.goals).filter(|(_, g)| g.is_some());
        waited.map(|(link, _)| link.to_string()).collect()
    }
}

/// Waits until what every source has committed by now has reached every node that it will reach,
/// through chains too. A stopped link is marked [`stalled`](Link::stalled) and not waited for.
pub fn catch_up(
    cx: &Context,
    sessions: &mut [Session],
    links: &mut [Link],
    limit: Duration,
) -> Result<()> {
    let started = Instant::now();
    let hops = |link: &Link| match link.source {
        Some(source) => hops_from(source, &*links).into_values().max(),
        None => (hops_from(link.target, &*links).into_values().max()).map(|hops| hops + 1),
    };
    for _ in 0..links.iter().filter_map(hops).max().unwrap_or(0) {
        let mut wait = Wait::start(sessions, links)?;
        while !wait.poll(sessions, links)? {
            if started.elapsed() > limit {
                let (limit, behind) = (text::seconds(limit), wait.behind(links).join("; "));
                let message = format!("replication did not catch up within {limit}: {behind}");
                return Err(Error::new(Kind::Timeout, message)
                    .help("run the command again when it has, or raise --settle-timeout"));
            }
            cx.sleep(wait.pause())?;
        }
    }
    Ok(())
}

/// A position in the node's WAL that is past every commit visible on it now.
fn mark(session: &mut Session) -> Result<Lsn> {
    let ask = |session: &mut Session, query| session.transact(Access::Read, &query)?.parse(0);
    if session.server.in_recovery {
        return ask(session, sql!("select pg_last_wal_replay_lsn()"));
    }
    match marker::emit(session) {
        // As safe, but on an idle server it can take 15 s to reach.
        Err(denied) if denied.is(sqlstate::INSUFFICIENT_PRIVILEGE) => {
            ask(session, sql!("select pg_current_wal_insert_lsn()"))
        }
        emitted => emitted,
    }
}

/// One round trip to each node.
fn look(sessions: &mut [Session], links: &mut [Link], waited: Duration) -> Result<Vec<Pulse>> {
    let probes: Vec<_> = links.iter().map(|link| probe(link, waited)).collect();
    let answers = parallel::each(sessions.iter_mut().enumerate(), |(node, session)| {
        let asked = probes.iter().map(|(on, probe)| match *on == node {
            true => sql!("({probe})", probe),
            false => sql!("null::json"),
        });
        let query = sql!(
            "select json_build_array({position}, array[{asked}]::json[])",
            position = Sql::trusted(POSITION),
            asked = Sql::list(asked),
        );
        let rows = session.transact(Access::Read, &query)?;
        rows.json::<(u64, Vec<Option<Pulse>>)>()
    })?;
    let pulse = |(at, link): (usize, &mut Link)| {
        let pulse = answers[probes[at].0].1[at];
        let lag = |(source, pulse): (usize, Pulse)| answers[source].0.saturating_sub(pulse.applied);
        link.lag_bytes = link.source.zip(pulse).map(lag);
        pulse.unwrap_or_default()
    };
    Ok(links.iter_mut().enumerate().map(pulse).collect())
}

/// The node to ask about a link, and the query for its [`Pulse`]. An origin's `remote_lsn` stalls
/// on an idle link and `sent_lsn` moves while apply is blocked, so neither is of use. For a link
/// from outside, `applied` is 1 when it seems to have caught up.
fn probe(link: &Link, waited: Duration) -> (usize, Sql) {
    let paused = waited >= OUTSIDE_PAUSE;
    let receiving = sql!("(pg_stat_get_wal_receiver()).pid");
    let (node, applied, worker, from) = match (link.mechanism, link.source, &link.subscribed) {
        (Mechanism::Physical, Some(_), _) => {
            (link.target, Sql::trusted(POSITION), receiving, sql!(""))
        }
        (_, Some(source), _) => (
            source,
            sql!("coalesce(confirmed_flush_lsn - '0/0', 0)"),
            sql!("active_pid"),
            sql!(
                "from pg_get_replication_slots() where slot_name = {slot}",
                slot = link.slot
            ),
        ),
        (Mechanism::Physical, None, _) => (
            link.target,
            sql!(
                "({paused} and coalesce(pg_last_wal_replay_lsn() >= pg_last_wal_receive_lsn()
                     or pg_last_xact_replay_timestamp() > now() - {ms} * interval '1 ms', true))::int",
                paused,
                ms = waited.as_millis(),
            ),
            receiving,
            sql!(""),
        ),
        // A sender says that it has nothing more to send with a keepalive, or with silence.
        (Mechanism::Native, None, Some((oid, _))) => (
            link.target,
            sql!(
                "({paused} and coalesce(latest_end_time > now() - {ms} * interval '1 ms'
                     or last_msg_receipt_time < now() - interval '1 s', false))::int",
                paused,
                ms = waited.as_millis(),
            ),
            sql!("pid"),
            sql!(
                "from pg_stat_get_subscription({oid}) where relid is null
                 order by latest_end_time desc nulls last limit 1",
                oid
            ),
        ),
        _ => (link.target, sql!("{paused}::int", paused), sql!("0"), sql!("")),
    };
    let query = sql!(
        "select json_build_object('applied', {applied}, 'worker', {worker}) {from}",
        applied,
        worker,
        from
    );
    (node, query)
}
