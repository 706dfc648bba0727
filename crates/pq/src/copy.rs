//! The COPY sub-protocol, which also carries the replication stream.

use std::ffi::{c_char, c_int};
use std::ptr;
use std::time::Instant;

use pq_sys as ffi;

use crate::{Connection, Error, ErrorKind, Result};

/// One row of a `COPY TO`, or one message of a replication stream.
#[derive(Debug)]
pub struct CopyData {
    buffer: *mut c_char,
    length: usize,
}

impl std::ops::Deref for CopyData {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: libpq allocated `length` bytes, which are ours until `drop`.
        unsafe { std::slice::from_raw_parts(self.buffer.cast(), self.length) }
    }
}

impl Drop for CopyData {
    fn drop(&mut self) {
        // SAFETY: the buffer came from PQgetCopyData and is freed once.
        unsafe { ffi::PQfreemem(self.buffer.cast()) }
    }
}

#[derive(Debug)]
pub enum CopyEvent {
    Data(CopyData),
    /// Nothing arrived by the deadline.
    Silence,
    /// The COPY ended, and its statement succeeded.
    Done,
}

// SAFETY of the calls below: the connection is live, and libpq copies the data that it is given.
impl Connection {
    /// The next message of a COPY that [`receive`](Self::receive) reported as started.
    pub fn copy_read(&mut self, deadline: Option<Instant>) -> Result<CopyEvent> {
        loop {
            let mut buffer = ptr::null_mut();
            match unsafe { ffi::PQgetCopyData(self.raw(), &mut buffer, 1) } {
                0 if !self.read(deadline)? => return Ok(CopyEvent::Silence),
                0 => {}
                -1 => return self.receive_all().map(|_| CopyEvent::Done),
                ..-1 => return Err(self.failure()),
                length => {
                    let length = length as usize;
                    return Ok(CopyEvent::Data(CopyData { buffer, length }));
                }
            }
        }
    }

    /// Sends one COPY message.
    pub fn copy_write(&mut self, data: &[u8]) -> Result<()> {
        let length = c_int::try_from(data.len())
            .map_err(|_| Error::new(ErrorKind::Client, "a COPY message is limited to 2 GB"))?;
        let queued = unsafe { ffi::PQputCopyData(self.raw(), data.as_ptr().cast(), length) };
        self.flush_if(queued == 1)
    }

    /// Ends our side of a COPY. The statement's result is still to be received.
    pub fn copy_end(&mut self) -> Result<()> {
        let queued = unsafe { ffi::PQputCopyEnd(self.raw(), ptr::null()) };
        self.flush_if(queued == 1)
    }
}
