//! Waiting on the socket, while watching the cancel token and the server's pulse.

use std::time::{Duration, Instant};

use pq_sys as ffi;

use crate::{Connection, Error, ErrorKind, Result};

/// How often a wait looks at the cancel token.
const TICK: Duration = Duration::from_millis(20);

/// After this much silence a wait checks that the server still answers new connections. TCP
/// keepalives do not notice a frozen server or proxy, whose kernel goes on acknowledging them.
const SILENCE: Duration = Duration::from_secs(5);

// SAFETY of the calls below: the connection is live, and `poll` gets one valid descriptor.
impl Connection {
    pub(crate) fn check_cancel(&self) -> Result<()> {
        match self.cancel.is_cancelled() {
            true => Err(Error::new(ErrorKind::Cancelled, "cancelled")),
            false => Ok(()),
        }
    }

    /// Reads more of the server's answer. Returns false if none came by the deadline.
    pub(crate) fn read(&mut self, deadline: Option<Instant>) -> Result<bool> {
        let ready = self.wait(libc::POLLIN, deadline)?;
        if ready {
            self.consume()?;
        }
        Ok(ready)
    }

    /// Sends all that libpq has queued, if queueing it worked.
    pub(crate) fn flush_if(&mut self, queued: bool) -> Result<()> {
        if !queued {
            return Err(self.failure());
        }
        loop {
            match unsafe { ffi::PQflush(self.raw()) } {
                0 => return Ok(()),
                1 => _ = self.wait(libc::POLLIN | libc::POLLOUT, None)?,
                _ => return Err(self.failure()),
            }
            self.consume()?;
        }
    }

    fn consume(&mut self) -> Result<()> {
        match unsafe { ffi::PQconsumeInput(self.raw()) } {
            1 => Ok(()),
            _ => Err(self.failure()),
        }
    }

    fn wait(&mut self, events: libc::c_short, deadline: Option<Instant>) -> Result<bool> {
        let fd = unsafe { ffi::PQsocket(self.raw()) };
        if fd < 0 {
            return Err(self.failure());
        }
        let heard = Instant::now();
        loop {
            self.check_cancel()?;
            let left = deadline.map_or(TICK, |d| d.saturating_duration_since(Instant::now()));
            let timeout = left.min(TICK).as_micros().div_ceil(1000) as libc::c_int;
            let mut socket = libc::pollfd {
                fd,
                events,
                revents: 0,
            };
            if unsafe { libc::poll(&mut socket, 1, timeout) } > 0 {
                return Ok(true);
            }
            if left.is_zero() {
                return Ok(false);
            }
            if heard.elapsed() >= SILENCE {
                // Before its releases of August 2026, libpq can leave decrypted bytes where `poll`
                // does not see them. A read that finds nothing does no harm.
                return self.check_pulse().map(|()| true);
            }
        }
    }

    fn check_pulse(&self) -> Result<()> {
        match self
            .params
            .with(|k, v| unsafe { ffi::PQpingParams(k, v, 0) })
        {
            ffi::PGPing::PQPING_NO_RESPONSE => Err(Error::new(
                ErrorKind::Connection,
                "the server stopped answering",
            )),
            _ => Ok(()),
        }
    }
}
