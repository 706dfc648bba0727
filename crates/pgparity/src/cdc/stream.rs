//! The replication protocol on one connection.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use pq::{Cancel, CopyEvent};

use super::Store;
use super::event::{Event, Parser};
use crate::error::{Error, Kind, Result};
use crate::node::{Lsn, Session};
use crate::sql;
use crate::sql::{Ident, Sql};

/// How often the server hears from us: well within any workable `wal_sender_timeout`.
const HEARTBEAT: Duration = Duration::from_millis(200);

/// How long a server may go on sending after being asked to stop.
const GRACE: Duration = Duration::from_millis(200);

pub struct Stream<'a> {
    session: &'a mut Session,
    parser: Parser,
    last_status: Instant,
}

impl<'a> Stream<'a> {
    /// Starts at `from` or, without a word, at the slot's own position if that is later.
    pub fn start(session: &'a mut Session, store: &Store, from: Lsn) -> Result<Self> {
        // The replication grammar has no E'' literals and no casts.
        let publication = sql!("{name}", name = Ident(&store.publication));
        session.script(&sql!(
            "START_REPLICATION SLOT {slot} LOGICAL {from}
             (proto_version '1', messages 'true', publication_names '{publication}')",
            slot = Ident(&store.slot),
            from = Sql::trusted(from.to_string()),
            publication = Sql::trusted(publication.as_str().replace('\'', "''")),
        ))?;
        Ok(Self {
            session,
            parser: Parser::new(),
            last_status: Instant::now(),
        })
    }

    /// The next event, which is silence if none comes within `patience`.
    pub fn next(&mut self, patience: Duration, received: Lsn) -> Result<Event> {
        let now = Instant::now();
        if now - self.last_status > HEARTBEAT {
            self.status(received, false)?;
        }
        match self
            .session
            .copy_event(Some(now + patience.min(HEARTBEAT)))?
        {
            CopyEvent::Data(data) => self
                .parser
                .parse(&data)
                .map_err(|e| e.context(self.session.name())),
            CopyEvent::Silence => Ok(Event::Silence),
            CopyEvent::Done => {
                let message = format!("{} ended the replication stream", self.session.name());
                Err(Error::new(Kind::Connection, message)
                    .help("run the command again once the node is up"))
            }
        }
    }

    /// Reports what was received, and never a flush: under `synchronous_standby_names = '*'` that
    /// would make us the synchronous standby, acknowledging commits that no replica has.
    pub fn status(&mut self, received: Lsn, wants_reply: bool) -> Result<()> {
        let mut message = [0; 34];
        message[0] = b'r';
        message[1..9].copy_from_slice(&received.0.to_be_bytes());
        message[33] = wants_reply.into();
        self.last_status = Instant::now();
        self.session
            .call(|connection| connection.copy_write(&message))
    }

    /// Runs `work`, which may be slow, while status updates keep the stream alive.
    pub fn meanwhile<T: Send>(
        &mut self,
        received: Lsn,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        std::thread::scope(|scope| {
            let (done, result) = mpsc::channel();
            scope.spawn(move || _ = done.send(work()));
            loop {
                match result.recv_timeout(HEARTBEAT) {
                    Ok(result) => return result,
                    Err(RecvTimeoutError::Timeout) => self.status(received, false)?,
                    Err(RecvTimeoutError::Disconnected) => return Err(Error::cancelled()),
                }
            }
        })
    }

    /// Ends the stream and waits until the server has let go of the slot. A server that is in the
    /// middle of a large transaction would finish sending it first, so it is cancelled instead.
    pub fn close(self, cancel: &Cancel) -> Result<()> {
        let (session, impatient) = (self.session, cancel.child());
        let usual = session.connection().set_cancel(impatient.clone());
        let ended = std::thread::scope(|scope| {
            let (_done, finished) = mpsc::channel::<()>();
            scope.spawn(move || {
                _ = finished.recv_timeout(GRACE);
                impatient.cancel();
            });
            session.call(|connection| connection.copy_end())?;
            while session.copy_row()?.is_some() {}
            Ok(())
        });
        session.connection().set_cancel(usual);
        ended.or_else(|_: Error| session.reset())
    }
}
