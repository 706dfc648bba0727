//! Sparing the servers: a limit on the rate, and pauses while replication lags.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::context::Context;
use crate::error::Result;
use crate::link::{Link, Wait};
use crate::node::Session;
use crate::text;

/// How gently to scan. Any of these has the table read in slices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Manners {
    /// Rows a second, on each node.
    pub max_rate: Option<u64>,
    pub max_lag: Option<Duration>,
    /// Go on from where an earlier scan stopped, if one did.
    pub resume: bool,
}

/// Shared by all lanes, which call it between their transactions.
pub struct Pace {
    rate: Option<u64>,
    gauge: Option<Mutex<Gauge>>,
}

/// Lag is the time that a marker takes to arrive, which any role can measure.
struct Gauge {
    limit: Duration,
    links: Vec<Link>,
    wait: Option<Wait>,
    /// Whether the last marker arrived in time.
    keeps_up: bool,
}

impl Pace {
    pub fn new(manners: Manners, links: &[Link]) -> Self {
        let links: Vec<_> = links
            .iter()
            .filter(|l| l.source.is_some())
            .cloned()
            .collect();
        let gauge = manners
            .max_lag
            .filter(|_| !links.is_empty())
            .map(|limit| Gauge {
                limit,
                links,
                wait: None,
                keeps_up: false,
            });
        Self {
            rate: manners.max_rate,
            gauge: gauge.map(Mutex::new),
        }
    }

    /// Returns once no running link lags past the limit.
    pub fn before(&self, cx: &Context, sessions: &mut [Session]) -> Result<()> {
        match &self.gauge {
            Some(gauge) => gauge
                .lock()
                .expect("no panic holds the lock")
                .pass(cx, sessions),
            None => Ok(()),
        }
    }

    /// Rests for as long as reading the rows should have taken.
    pub fn after(&self, cx: &Context, began: Instant, rows: u64) -> Result<()> {
        let due = self.rate.map_or(0.0, |rate| rows as f64 / rate as f64);
        cx.sleep(Duration::from_secs_f64(due).saturating_sub(began.elapsed()))
    }
}

impl Gauge {
    fn pass(&mut self, cx: &Context, sessions: &mut [Session]) -> Result<()> {
        let mut said = false;
        loop {
            let mut wait = match self.wait.take() {
                Some(wait) => wait,
                None => Wait::start(sessions, &self.links)?,
            };
            let in_time = wait.age() <= self.limit;
            if wait.poll(sessions, &mut self.links)? {
                self.keeps_up = in_time;
            } else {
                self.keeps_up &= in_time;
                if !in_time && !std::mem::replace(&mut said, true) {
                    let (limit, behind) = (text::seconds(self.limit), wait.behind(&self.links));
                    log::info!(
                        "pausing while the lag is over {limit}: {}",
                        behind.join("; ")
                    );
                }
                if !self.keeps_up {
                    cx.sleep(wait.pause())?;
                }
                self.wait = Some(wait);
            }
            if self.keeps_up {
                return Ok(());
            }
        }
    }
}
