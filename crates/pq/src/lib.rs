//! A safe wrapper over libpq, and the workspace's only unsafe code.
//!
//! Sending a statement and receiving its answer are separate steps, so that one thread can keep
//! several servers busy. Every wait can be cancelled.

mod cancel;
mod connection;
mod conninfo;
mod copy;
mod error;
mod memory;
mod rows;
mod wait;

pub use cancel::Cancel;
pub use connection::Connection;
pub use conninfo::parse_conninfo;
pub use copy::{CopyData, CopyEvent};
pub use error::{Error, ErrorKind, Result};
pub use memory::return_large_blocks;
pub use rows::{Row, Rows};

use std::ffi::{CStr, CString, c_char};

/// Copies a string that libpq owns. A null pointer gives `None`.
///
/// # Safety
/// `pointer` is null or points to a NUL-terminated string.
unsafe fn owned(pointer: *const c_char) -> Option<String> {
    (!pointer.is_null()).then(|| {
        unsafe { CStr::from_ptr(pointer) }
            .to_string_lossy()
            .into_owned()
    })
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| {
        Error::new(
            ErrorKind::Client,
            "text for PostgreSQL cannot hold a NUL character",
        )
    })
}
