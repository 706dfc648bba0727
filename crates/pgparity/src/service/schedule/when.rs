//! When a job runs, and so when it is next due.

use std::time::{Duration, Instant};

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum When {
    Every(Duration),
    Cron(Box<Cron>),
    /// A listener, which is started again whenever it ends.
    Always,
}

/// Intervals ignore changes to the clock, and cron follows them.
#[derive(Clone, Copy, Debug)]
pub enum Due {
    After(Instant, Duration),
    At(Timestamp),
}

impl Due {
    pub fn now() -> Self {
        Self::After(Instant::now(), Duration::ZERO)
    }

    pub fn remaining(self) -> Duration {
        match self {
            Self::After(start, wait) => wait.saturating_sub(start.elapsed()),
            Self::At(time) => {
                (time.duration_since(Timestamp::now()).try_into()).unwrap_or_default()
            }
        }
    }
}

impl When {
    pub fn every(text: &str) -> Result<Self> {
        let time = text.trim().parse::<SignedDuration>().ok();
        (time.filter(SignedDuration::is_positive))
            .map(|time| Self::Every(time.unsigned_abs()))
            .ok_or_else(|| {
                Error::input(format!("\"{text}\" is not a length of time above zero"))
                    .help("write it in hours, minutes and seconds, such as 90s, 1h15m or 24h")
            })
    }

    pub fn cron(text: &str) -> Result<Self> {
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed);
        let parsed = parser.sloppy_ranges(true).build().parse(text.trim());
        parsed
            .and_then(|cron| {
                cron.find_next_occurrence(&ZonedDateTime::now(), false)
                    .map(|_| cron)
            })
            .map(|cron| Self::Cron(cron.into()))
            .map_err(|e| {
                Error::input(format!(
                    "\"{text}\" is not a cron schedule that comes round: {e}"
                ))
                .help("write minute, hour, day, month and weekday, such as \"30 2 * * *\"")
            })
    }

    /// The next start of a job that has just ended. Starts that fell within its run are skipped.
    pub fn next(&self, started: Instant, last_pause: Duration) -> Due {
        const LONGEST_PAUSE: Duration = Duration::from_secs(60);
        match self {
            Self::Every(time) => {
                let turns = started.elapsed().div_duration_f64(*time).floor() + 1.0;
                Due::After(started, time.mul_f64(turns))
            }
            Self::Cron(cron) => {
                let next = cron.find_next_occurrence(&ZonedDateTime::now(), false);
                Due::At(next.map_or(Timestamp::MAX, |next| next.timestamp()))
            }
            Self::Always if started.elapsed() > LONGEST_PAUSE => Due::now(),
            Self::Always => {
                let pause = (last_pause * 2).clamp(Duration::from_secs(1), LONGEST_PAUSE);
                Due::After(Instant::now(), pause)
            }
        }
    }
}

impl std::fmt::Display for When {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Every(time) => {
                write!(
                    f,
                    "every {:#}",
                    SignedDuration::try_from(*time).unwrap_or_default()
                )
            }
            Self::Cron(cron) => write!(f, "at {}", cron.as_str()),
            Self::Always => f.write_str("always"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_read_as_go_writes_them() {
        for (text, millis) in [
            ("90s", 90_000),
            ("1h15m", 4_500_000),
            ("1.5h", 5_400_000),
            ("1h0m0s", 3_600_000),
            ("250ms", 250),
        ] {
            assert_eq!(
                When::every(text).unwrap(),
                When::Every(Duration::from_millis(millis))
            );
        }
        for text in ["", "0s", "-5m", "10", "soon"] {
            assert!(When::every(text).is_err(), "{text}");
        }
    }

    #[test]
    fn starts_that_fell_within_a_run_are_skipped() {
        let started = Instant::now() - Duration::from_secs(25);
        let next = When::Every(Duration::from_secs(10)).next(started, Duration::ZERO);
        assert!(matches!(next, Due::After(from, wait) if from == started && wait.as_secs() == 30));
    }

    #[test]
    fn cron_is_in_local_time_with_five_fields() {
        let Due::At(next) = When::cron("30 2 * * *")
            .unwrap()
            .next(Instant::now(), Duration::ZERO)
        else {
            panic!("cron follows the clock");
        };
        let wait = next.duration_since(Timestamp::now());
        assert!(wait.is_positive() && wait.as_hours() < 48);
        assert!(crate::text::local_time(next).ends_with(":30:00"));
        for text in ["* * * *", "0 30 2 * * *", "61 * * * *", "0 0 30 2 *"] {
            assert!(When::cron(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_listener_that_keeps_failing_is_started_less_and_less_often() {
        let pause = |last| match When::Always.next(Instant::now(), Duration::from_secs(last)) {
            Due::After(_, wait) => wait.as_secs(),
            Due::At(_) => panic!("a pause does not follow the clock"),
        };
        assert_eq!([0, 1, 2, 32, 60].map(pause), [1, 2, 4, 60, 60]);
    }
}
