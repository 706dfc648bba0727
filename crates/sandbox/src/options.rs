//! How a server is created and configured.

use std::path::PathBuf;

use crate::Binaries;

/// Enough of everything for many databases that each replicate and hold trees.
const DEFAULTS: &[(&str, &str)] = &[
    ("listen_addresses", "127.0.0.1"),
    ("unix_socket_directories", ""),
    ("timezone", "UTC"),
    ("wal_level", "logical"),
    ("track_commit_timestamp", "on"),
    ("max_connections", "200"),
    ("max_replication_slots", "64"),
    ("max_wal_senders", "64"),
    ("max_worker_processes", "64"),
    ("max_logical_replication_workers", "32"),
    ("max_prepared_transactions", "16"),
    ("wal_retrieve_retry_interval", "100ms"),
    ("fsync", "off"),
    ("log_checkpoints", "off"),
    ("log_line_prefix", "%m [%p] %d "),
];

/// Settings that only some versions have, and that the others refuse to start with.
const WHERE_KNOWN: [(&str, &str); 2] = [
    ("max_active_replication_origins", "64"),
    (
        "output_plugin_libraries",
        "pgoutput, test_decoding, pglogical_output, spock_output",
    ),
];

/// The default is a UTF-8 server with the C collation that trusts loopback and never syncs.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) binaries: Option<Binaries>,
    pub(crate) initdb: Vec<String>,
    pub(crate) password: Option<String>,
    pub(crate) kept_in: Option<PathBuf>,
    settings: Vec<(String, String)>,
}

impl Options {
    pub fn binaries(mut self, binaries: Binaries) -> Self {
        self.binaries = Some(binaries);
        self
    }

    /// Sets a server parameter.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }

    /// Adds an argument for `initdb`, such as `--encoding=LATIN1`.
    pub fn initdb(mut self, argument: &str) -> Self {
        self.initdb.push(argument.into());
        self
    }

    /// Makes every role log in with a password, and gives the superuser this one.
    pub fn password(mut self, password: &str) -> Self {
        self.password = Some(password.into());
        self
    }

    /// Keeps the data in `dir` after the server stops, and starts from what is already there.
    pub fn keep_in(mut self, dir: impl Into<PathBuf>) -> Self {
        self.kept_in = Some(dir.into());
        self
    }

    /// Loads pglogical, on an installation that has it.
    ///
    /// # Panics
    /// If none has.
    pub fn pglogical(self) -> Self {
        self.binaries(Binaries::with_extension("pglogical").unwrap())
            .set("shared_preload_libraries", "pglogical")
    }

    /// The settings as lines of `postgresql.conf`, where the last mention of a name wins.
    /// `stock` is that file as `initdb` wrote it, which mentions every setting of its version.
    pub(crate) fn configuration(&self, stock: &str) -> String {
        let known = WHERE_KNOWN
            .into_iter()
            .filter(|(name, _)| stock.contains(name));
        let chosen = self.settings.iter().map(|(n, v)| (n.as_str(), v.as_str()));
        (DEFAULTS.iter().copied().chain(known).chain(chosen))
            .map(|(name, value)| format!("{name} = '{}'\n", value.replace('\'', "''")))
            .collect()
    }
}
