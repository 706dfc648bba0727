//! Reading a server's answer as Rust values.

use std::str::FromStr;

use pq::{Row, Rows};
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// Typed access to a row, or to the first row of a result.
pub trait Columns {
    /// A column's text, or `None` for NULL.
    fn text(&self, column: usize) -> Option<&str>;

    fn optional<T: FromStr>(&self, column: usize) -> Result<Option<T>> {
        let parse = |text: &str| text.parse().map_err(|_| unexpected(column));
        self.text(column).map(parse).transpose()
    }

    fn parse<T: FromStr>(&self, column: usize) -> Result<T> {
        self.optional(column)?.ok_or_else(|| unexpected(column))
    }

    /// Whether a boolean column is true.
    fn flag(&self, column: usize) -> bool {
        self.text(column) == Some("t")
    }

    /// The first column, which holds JSON. No row, or NULL, reads as JSON's null.
    fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.text(0).unwrap_or("null"))
            .map_err(|e| Error::database(format!("unexpected answer from the server: {e}")))
    }
}

fn unexpected(column: usize) -> Error {
    Error::database(format!(
        "unexpected answer from the server in column {column}"
    ))
}

impl Columns for Row<'_> {
    fn text(&self, column: usize) -> Option<&str> {
        self.get(column)
    }
}

impl Columns for Rows {
    fn text(&self, column: usize) -> Option<&str> {
        self.first()?.get(column)
    }
}
