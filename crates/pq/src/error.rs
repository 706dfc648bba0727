//! What can go wrong on a connection.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The connection could not be made, or was lost.
    Connection,
    /// The server refused a statement.
    Server,
    /// The connection's [`Cancel`](crate::Cancel) token fired.
    Cancelled,
    /// The request could not be sent as given.
    Client,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub sqlstate: Option<String>,
    /// Where in a function the error arose, innermost first. It can quote row values.
    pub context: Option<Box<str>>,
    /// The file of the server's source that reported it.
    pub source_file: Option<Box<str>>,
    pub hint: Option<String>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            sqlstate: None,
            context: None,
            source_file: None,
            hint: None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
