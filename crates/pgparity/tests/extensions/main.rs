//! Citus and Spock, which have no common packages. This target runs only when asked for:
//!
//!     PGPARITY_PG_BIN_CITUS=… PGPARITY_PG_BIN_SPOCK=… cargo test --test extensions
//!
//! Each variable names the `bin` folder of a PostgreSQL installation that has the extension.

mod citus;
mod spock;
mod spock_diff;
mod spock_repair;
#[allow(dead_code)]
#[path = "../live/support.rs"]
mod support;

use sandbox::{Binaries, Options};

fn with(extension: &str) -> Options {
    let variable = format!("PGPARITY_PG_BIN_{}", extension.to_uppercase());
    let binaries = Binaries::from_env(&variable).unwrap_or_else(|| panic!("set {variable}"));
    (Options::default().binaries(binaries.unwrap())).set("shared_preload_libraries", extension)
}
