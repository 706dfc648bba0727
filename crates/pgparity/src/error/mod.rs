//! The one error type: what happened, on which node, and what to do about it.

mod server;

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Decides whether an error is worth a retry, and which HTTP status it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The request or one of its files is wrong.
    Input,
    /// A node could not be reached, or the connection to it was lost.
    Connection,
    /// A node refused a statement, or is not in a state that allows the work.
    Database,
    /// A wait ran out.
    Timeout,
    Cancelled,
    /// A local file could not be read or written.
    Io,
}

/// Any error makes the verdict unknown.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub help: Option<String>,
    pub sqlstate: Option<String>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            help: None,
            sqlstate: None,
        }
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(Kind::Input, message)
    }

    pub fn database(message: impl Into<String>) -> Self {
        Self::new(Kind::Database, message)
    }

    pub fn cancelled() -> Self {
        Self::new(Kind::Cancelled, "cancelled")
    }

    /// A failure to read or write a file, as in `Error::io("write", path, cause)`.
    pub fn io(verb: &str, path: impl AsRef<std::path::Path>, cause: impl fmt::Display) -> Self {
        let path = path.as_ref().display();
        Self::new(Kind::Io, format!("cannot {verb} {path}: {cause}"))
    }

    /// Sets the remedy.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Puts what was being done in front of the message.
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    pub fn is(&self, sqlstate: &str) -> bool {
        self.sqlstate.as_deref() == Some(sqlstate)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.help {
            Some(help) => write!(f, "\n  help: {help}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

/// The server's error codes that change what happens next.
pub mod sqlstate {
    pub const DEADLOCK_DETECTED: &str = "40P01";
    pub const INSUFFICIENT_PRIVILEGE: &str = "42501";
    pub const LOCK_NOT_AVAILABLE: &str = "55P03";
    pub const OBJECT_IN_USE: &str = "55006";
    pub const SERIALIZATION_FAILURE: &str = "40001";
    pub const UNDEFINED_TABLE: &str = "42P01";
}
