//! The facts about a server that a session reads once, as it opens.

use serde::{Deserialize, Serialize};

/// Tells one database from any other, across restarts. A physical standby shares its primary's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub system_identifier: String,
    pub database: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Server {
    #[serde(flatten)]
    pub identity: Identity,
    /// When the server started, in seconds since 1970.
    pub started: String,
    /// As in `server_version_num`.
    pub version: u32,
    pub encoding: String,
    /// Whether its machine keeps a number's highest byte first, which changes its hashes of bytes.
    pub big_endian: bool,
    pub in_recovery: bool,
    /// Whether `track_commit_timestamp` is on.
    pub commit_timestamps: bool,
    /// How many processes the server lets one parallel query use, its leader included.
    pub parallelism: usize,
    /// The `search_path` of the user's own sessions.
    pub search_path: String,
    /// Whether the server can notice, in mid-statement, that its client has gone.
    pub watches_clients: bool,
    pub extensions: Vec<String>,
}

impl Server {
    /// Runs before the settings are pinned, so every name in it is qualified.
    pub(super) const QUERY: &str = "
        select pg_catalog.json_build_object(
            'system_identifier', (pg_catalog.pg_control_system()).system_identifier::pg_catalog.text,
            'database', pg_catalog.current_database(),
            'started', extract(epoch from pg_catalog.pg_postmaster_start_time())::pg_catalog.text,
            'version', pg_catalog.current_setting('server_version_num')::pg_catalog.int4,
            'encoding', pg_catalog.current_setting('server_encoding'),
            'big_endian', pg_catalog.hashtext('a') operator(pg_catalog.<>) 1075015857,
            'in_recovery', pg_catalog.pg_is_in_recovery(),
            'commit_timestamps', pg_catalog.current_setting('track_commit_timestamp')::pg_catalog.bool,
            'parallelism', 1 operator(pg_catalog.+) least(
                pg_catalog.current_setting('max_parallel_workers_per_gather')::pg_catalog.int4,
                pg_catalog.current_setting('max_parallel_workers')::pg_catalog.int4),
            'search_path', pg_catalog.current_setting('search_path'),
            'watches_clients', pg_catalog.version() operator(pg_catalog.~) 'linux',
            'extensions', array(select extname from pg_catalog.pg_extension))";

    /// Whether both are the same database in the same running server.
    pub fn is(&self, other: &Server) -> bool {
        self.identity == other.identity && self.started == other.started
    }

    pub fn has_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|e| e == name)
    }
}
