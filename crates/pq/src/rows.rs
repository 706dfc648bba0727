//! The result of one statement.

use std::ffi::c_int;
use std::ptr::NonNull;

use pq_sys as ffi;

use crate::{Error, ErrorKind, owned};

/// Rows in PostgreSQL's text format.
#[derive(Debug)]
pub struct Rows(NonNull<ffi::PGresult>);

// SAFETY: a PGresult is immutable and independent of its connection.
unsafe impl Send for Rows {}

// SAFETY of the calls below: the pointer is a live PGresult until `drop`, and libpq checks row
// and column numbers itself.
impl Rows {
    pub(crate) fn new(result: *mut ffi::PGresult) -> Option<Self> {
        NonNull::new(result).map(Self)
    }

    pub(crate) fn status(&self) -> ffi::ExecStatusType {
        unsafe { ffi::PQresultStatus(self.0.as_ptr()) }
    }

    pub(crate) fn error(&self, kind: ErrorKind) -> Error {
        let field =
            |code: u8| unsafe { owned(ffi::PQresultErrorField(self.0.as_ptr(), code.into())) };
        let whole = || unsafe { owned(ffi::PQresultErrorMessage(self.0.as_ptr())) };
        Error {
            kind,
            message: field(b'M')
                .or_else(whole)
                .unwrap_or_default()
                .trim()
                .to_owned(),
            sqlstate: field(b'C'),
            context: field(b'W').map(Box::from),
            source_file: field(b'F').map(Box::from),
            hint: field(b'H'),
        }
    }

    pub fn len(&self) -> usize {
        unsafe { ffi::PQntuples(self.0.as_ptr()) as usize }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        unsafe { ffi::PQnfields(self.0.as_ptr()) as usize }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        (0..self.len() as c_int).map(|index| Row { rows: self, index })
    }

    pub fn first(&self) -> Option<Row<'_>> {
        self.iter().next()
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        unsafe { ffi::PQclear(self.0.as_ptr()) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    rows: &'a Rows,
    index: c_int,
}

impl<'a> Row<'a> {
    /// A column's text, or `None` for NULL.
    ///
    /// # Panics
    /// If the session's `client_encoding` was changed from UTF-8.
    pub fn get(&self, column: usize) -> Option<&'a str> {
        let (result, column) = (self.rows.0.as_ptr(), column as c_int);
        // SAFETY: a value that is not null has the stated length and lives as long as the result.
        let bytes = unsafe {
            if ffi::PQgetisnull(result, self.index, column) == 1 {
                return None;
            }
            std::slice::from_raw_parts(
                ffi::PQgetvalue(result, self.index, column).cast(),
                ffi::PQgetlength(result, self.index, column) as usize,
            )
        };
        Some(str::from_utf8(bytes).expect("the server sends UTF-8"))
    }
}
