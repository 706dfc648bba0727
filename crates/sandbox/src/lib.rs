//! Throwaway PostgreSQL servers on loopback, for the demo, the tests and the benchmark.
//!
//! A [`Server`] never outlives the process that started it, however that process ends. The
//! [`testing`] module adds helpers that panic where the rest of the crate returns errors.

mod binaries;
mod options;
mod proxy;
mod server;
pub mod testing;
mod watchdog;

pub use binaries::Binaries;
pub use options::Options;
pub use proxy::Proxy;
pub use server::{SUPERUSER, Server};
