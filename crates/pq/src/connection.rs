//! Opening a connection, sending statements and collecting their results.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{self, NonNull};

use pq_sys::{self as ffi, ConnStatusType, ExecStatusType, PGTransactionStatusType};

use crate::{Cancel, Error, ErrorKind, Result, Rows, c_string, owned};

/// One libpq connection. Dropping it cancels a statement that is still running.
#[derive(Debug)]
pub struct Connection {
    raw: NonNull<ffi::PGconn>,
    pub(crate) cancel: Cancel,
    pub(crate) params: Params,
}

// SAFETY: libpq connections may move between threads; `&mut self` keeps use to one at a time.
unsafe impl Send for Connection {}

/// Connection keywords and their values.
#[derive(Clone)]
pub(crate) struct Params(Vec<(CString, CString)>);

impl Params {
    /// Calls `call` with the two null-terminated arrays that libpq takes.
    pub(crate) fn with<T>(
        &self,
        call: impl FnOnce(*const *const c_char, *const *const c_char) -> T,
    ) -> T {
        let pairs = self.0.iter().map(|(k, v)| (k.as_ptr(), v.as_ptr()));
        let (keywords, values): (Vec<_>, Vec<_>) =
            pairs.chain([(ptr::null(), ptr::null())]).unzip();
        call(keywords.as_ptr(), values.as_ptr())
    }
}

impl std::fmt::Debug for Params {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Params(..)")
    }
}

/// Without a receiver, libpq prints the server's notices to standard error.
unsafe extern "C" fn ignore_notice(_: *mut c_void, _: *const ffi::PGresult) {}

// SAFETY of the calls below: `raw` is a live PGconn until `drop`, and every string passed is
// NUL-terminated and outlives its call.
impl Connection {
    /// Connects with libpq keywords. A later pair overrides an earlier one unless its value is
    /// empty, and the client encoding is always UTF-8.
    pub fn connect(params: &[(String, String)], cancel: Cancel) -> Result<Self> {
        let params = params
            .iter()
            .map(|(k, v)| (k.as_str(), v.as_str()))
            .chain([("client_encoding", "UTF8")])
            .map(|(k, v)| Ok((c_string(k)?, c_string(v)?)))
            .collect::<Result<_>>()
            .map(Params)?;
        let raw = params.with(|k, v| unsafe { ffi::PQconnectdbParams(k, v, 0) });
        let raw =
            NonNull::new(raw).ok_or_else(|| Error::new(ErrorKind::Client, "out of memory"))?;
        let connection = Self {
            raw,
            cancel,
            params,
        };
        if !connection.is_open() {
            return Err(connection.failure());
        }
        unsafe {
            ffi::PQsetNoticeReceiver(connection.raw(), Some(ignore_notice), ptr::null_mut());
            ffi::PQsetnonblocking(connection.raw(), 1);
        }
        Ok(connection)
    }

    pub(crate) fn raw(&self) -> *mut ffi::PGconn {
        self.raw.as_ptr()
    }

    pub fn is_open(&self) -> bool {
        unsafe { ffi::PQstatus(self.raw()) == ConnStatusType::CONNECTION_OK }
    }

    /// The last error of the connection itself, on one line.
    pub(crate) fn failure(&self) -> Error {
        let message = unsafe { owned(ffi::PQerrorMessage(self.raw())) }.unwrap_or_default();
        let words: Vec<_> = message.split_whitespace().collect();
        Error::new(ErrorKind::Connection, words.join(" "))
    }

    /// The server's version as a number, such as 170006.
    pub fn server_version(&self) -> u32 {
        unsafe { ffi::PQserverVersion(self.raw()) as u32 }
    }

    /// The keywords that lead another connection to this very server, whichever of several
    /// hosts or addresses libpq chose.
    pub fn address(&self) -> Vec<(String, String)> {
        let parts = unsafe {
            [
                ("host", owned(ffi::PQhost(self.raw()))),
                ("hostaddr", owned(ffi::PQhostaddr(self.raw()))),
                ("port", owned(ffi::PQport(self.raw()))),
            ]
        };
        parts
            .map(|(keyword, value)| (keyword.to_owned(), value.unwrap_or_default()))
            .into()
    }

    /// The role that logged in.
    pub fn user(&self) -> String {
        unsafe { owned(ffi::PQuser(self.raw())) }.unwrap_or_default()
    }

    /// Whether a statement has been sent whose answer was not read to its end.
    pub fn is_busy(&self) -> bool {
        unsafe { ffi::PQtransactionStatus(self.raw()) == PGTransactionStatusType::PQTRANS_ACTIVE }
    }

    /// Whether a transaction is open, failed or not.
    pub fn in_transaction(&self) -> bool {
        unsafe { ffi::PQtransactionStatus(self.raw()) != PGTransactionStatusType::PQTRANS_IDLE }
    }

    /// Replaces the token that interrupts this connection, and returns the old one.
    pub fn set_cancel(&mut self, cancel: Cancel) -> Cancel {
        std::mem::replace(&mut self.cancel, cancel)
    }

    /// Sends any number of statements, separated by semicolons.
    pub fn send_script(&mut self, sql: &str) -> Result<()> {
        self.check_cancel()?;
        let sql = c_string(sql)?;
        let sent = unsafe { ffi::PQsendQuery(self.raw(), sql.as_ptr()) };
        self.flush_if(sent == 1)
    }

    /// Sends exactly one statement, with text parameters. The server refuses a second one.
    pub fn send(&mut self, sql: &str, params: &[&str]) -> Result<()> {
        self.check_cancel()?;
        let sql = c_string(sql)?;
        let params = params
            .iter()
            .map(|p| c_string(p))
            .collect::<Result<Vec<_>>>()?;
        let pointers: Vec<_> = params.iter().map(|p| p.as_ptr()).collect();
        let sent = unsafe {
            ffi::PQsendQueryParams(
                self.raw(),
                sql.as_ptr(),
                pointers.len() as c_int,
                ptr::null(),
                pointers.as_ptr(),
                ptr::null(),
                ptr::null(),
                0,
            )
        };
        self.flush_if(sent == 1)
    }

    /// Waits for the result of every statement sent, or gives the first error. It returns early,
    /// with the COPY as the last result, when a statement starts one.
    pub fn receive_all(&mut self) -> Result<Vec<Rows>> {
        use ExecStatusType::*;
        let mut results = Vec::new();
        let mut failed = None;
        loop {
            while unsafe { ffi::PQisBusy(self.raw()) } == 1 {
                if let Err(lost) = self.read(None) {
                    // The server's last words say more than "connection closed".
                    return Err(match failed {
                        Some(said) => Error {
                            kind: lost.kind,
                            ..said
                        },
                        None => lost,
                    });
                }
            }
            let Some(rows) = Rows::new(unsafe { ffi::PQgetResult(self.raw()) }) else {
                return failed.map_or(Ok(results), Err);
            };
            match rows.status() {
                PGRES_COMMAND_OK | PGRES_TUPLES_OK | PGRES_EMPTY_QUERY => results.push(rows),
                PGRES_COPY_IN | PGRES_COPY_OUT | PGRES_COPY_BOTH => {
                    results.push(rows);
                    return Ok(results);
                }
                _ if self.is_open() => {
                    _ = failed.get_or_insert_with(|| rows.error(ErrorKind::Server))
                }
                _ => _ = failed.get_or_insert_with(|| rows.error(ErrorKind::Connection)),
            }
        }
    }

    /// Like [`receive_all`](Self::receive_all), for the last result alone.
    pub fn receive(&mut self) -> Result<Rows> {
        let last = self.receive_all()?.pop();
        last.ok_or_else(|| Error::new(ErrorKind::Client, "no statement is running"))
    }

    /// Runs any number of statements, and returns the last one's rows.
    pub fn script(&mut self, sql: &str) -> Result<Rows> {
        self.send_script(sql)?;
        self.receive()
    }

    /// Asks the server to stop the running statement.
    pub fn cancel_statement(&mut self) {
        struct Request(*mut ffi::PGcancel);
        // SAFETY: a PGcancel is made to be used from another thread.
        unsafe impl Send for Request {}

        let request = Request(unsafe { ffi::PQgetCancel(self.raw()) });
        let (done, finished) = std::sync::mpsc::channel::<()>();
        // PQcancel blocks for as long as the server does not answer, so it gets its own thread.
        std::thread::spawn(move || {
            let (request, _done) = (request, done);
            let mut message = [0; 256];
            unsafe {
                ffi::PQcancel(request.0, message.as_mut_ptr(), message.len() as c_int);
                ffi::PQfreeCancel(request.0);
            }
        });
        _ = finished.recv_timeout(std::time::Duration::from_secs(2));
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.is_busy() {
            self.cancel_statement();
        }
        unsafe { ffi::PQfinish(self.raw()) }
    }
}
