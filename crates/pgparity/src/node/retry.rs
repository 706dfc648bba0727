//! Trying again after a standby cancels a query to get on with its replay.

use std::time::Duration;

use super::Session;
use crate::context::Context;
use crate::error::{Error, Kind, Result, sqlstate};
use crate::parallel;

/// A standby that is further behind than `max_standby_streaming_delay` cancels at once, and often.
pub(super) const ATTEMPTS: u32 = 60;

/// Whether a standby ended a statement or a session. Nothing else gives a reader these errors.
pub(super) fn is_conflict(error: &Error) -> bool {
    // An error while connecting comes without its code.
    let in_connecting =
        error.kind == Kind::Connection && error.message.contains("conflict with recovery");
    error.is(sqlstate::SERIALIZATION_FAILURE)
        || error.is(sqlstate::DEADLOCK_DETECTED)
        || in_connecting
}

/// Counts the failures of one piece of work.
#[derive(Debug, Default)]
pub struct Retry(u32);

impl Retry {
    /// Does work again for as long as [`after`](Self::after) allows.
    pub fn around<T>(
        cx: &Context,
        sessions: &mut [Session],
        mut work: impl FnMut(&mut [Session]) -> Result<T>,
    ) -> Result<T> {
        let mut retry = Self::default();
        loop {
            match work(sessions) {
                Ok(value) => return Ok(value),
                Err(error) => retry.after(cx, sessions, error)?,
            }
        }
    }

    /// Makes the sessions ready for another attempt, with no transaction open, or gives the error
    /// back if it is not a conflict with recovery or has come too often.
    pub fn after(&mut self, cx: &Context, sessions: &mut [Session], error: Error) -> Result<()> {
        let mut standbys = sessions.iter_mut().filter(|s| s.server.in_recovery);
        // A standby ends the session of an idle transaction, and its reason can get lost.
        let conflict = standbys.any(|standby| {
            is_conflict(&error)
                || (error.kind == Kind::Connection && !standby.connection().is_open())
        });
        if !conflict {
            return Err(error);
        }
        self.0 += 1;
        if self.0 == ATTEMPTS {
            // As a new error, it is not tried again by a caller.
            return Err(Error::database(error.message).help(
                "raise max_standby_streaming_delay on the standby, or turn hot_standby_feedback on",
            ));
        }
        if self.0 == 1 {
            log::info!("{}; trying again", error.message);
        }
        cx.sleep(Duration::from_millis(fastrand::u64(
            ..=10 * u64::from(self.0),
        )))?;
        parallel::each(sessions, |session| renew(cx, session)).map(drop)
    }
}

/// Ends whatever the session is doing or, if it is broken, opens another on the same database.
pub fn renew(cx: &Context, session: &mut Session) -> Result<()> {
    if session.reset().is_ok() && session.connection().is_open() {
        return Ok(());
    }
    session.reopen(&cx.cancel)
}
