//! Every setting, with its default and its comment.

use std::path::PathBuf;

use super::section::{self, Described, Key, sections};

sections! {
    pub struct Settings {
        /// The cluster of a command that names none.
        default_cluster: String,
        /// Sessions on the nodes. A node's own connection keywords override these.
        postgres: Postgres,
        /// Comparisons that scan tables.
        table_diff: TableDiff,
        /// Trees of digests.
        mtree: Mtree,
        /// Certificates.
        cert_auth: CertAuth,
    }

    pub struct Postgres {
        /// Milliseconds that one statement may run; 0 is no limit.
        statement_timeout: u64,
        /// Milliseconds that a statement may queue for a lock; 0 is no limit.
        lock_timeout: u64 = 2000,
        /// Seconds to wait for a connection; 0 is no limit.
        connection_timeout: u64 = 10,
        /// The name that `pg_stat_activity` shows.
        application_name: String = "pgparity".into(),
        /// Seconds of silence before a connection is probed.
        tcp_keepalives_idle: u64 = 30,
        /// Seconds between probes.
        tcp_keepalives_interval: u64 = 10,
        /// Unanswered probes after which a connection is lost.
        tcp_keepalives_count: u64 = 5,
    }

    pub struct TableDiff {
        /// Stop after this many differing rows of a table; 0 is no limit.
        max_diff_rows: u64 = 1_000_000,
        /// Connections to each node; 0 is as many as the servers allow a parallel query.
        max_connections: usize,
    }

    pub struct Mtree {
        /// The schema that holds the trees on each node.
        schema: String = "pgparity".into(),
        /// Following changes through logical decoding.
        cdc: Cdc,
        /// Comparing trees.
        diff: MtreeDiff,
    }

    pub struct Cdc {
        /// The replication slot; if empty, its name is made from the database's.
        slot_name: String,
        /// The publication of the tables that have trees.
        publication_name: String = "pgparity".into(),
        /// Seconds to wait for a node's changes to be read before the verdict is unknown.
        cdc_processing_timeout: u64 = 300,
        /// Seconds between the times that `mtree listen` moves the slot.
        cdc_metadata_flush_seconds: u64 = 10,
        /// Changed keys held in memory before they are written to the node.
        cdc_flush_batch_size: usize = 10_000,
        /// Hash a whole table again once more than this share of its rows changed; a negative
        /// number is never.
        adaptive_drain_fraction: f64 = 0.01,
        /// The fewest changes for which a whole table is hashed again.
        adaptive_drain_min_changes: u64 = 1000,
    }

    pub struct MtreeDiff {
        /// Stop after this many differing rows of a table; 0 is no limit.
        max_diff_rows: u64 = 1_000_000,
    }

    pub struct CertAuth {
        /// Log in to the nodes with the files below and `sslmode=verify-full`, where a node does
        /// not say otherwise.
        use_cert_auth: bool,
        /// The client certificate for the nodes.
        ace_user_cert_file: PathBuf,
        /// Its private key.
        ace_user_key_file: PathBuf,
        /// The authority that signs the certificates of the nodes and of API callers.
        ca_cert_file: PathBuf,
    }
}

/// ACE's keys that have nothing to set here.
pub const NEEDLESS_KEYS: [&str; 13] = [
    "debug_mode",
    "auto_repair_config",
    "table_diff.concurrency_factor",
    "table_diff.diff_block_size",
    "table_diff.compare_unit_size",
    "table_diff.min_diff_block_size",
    "table_diff.max_diff_block_size",
    "table_diff.diff_batch_size",
    "table_diff.max_diff_batch_size",
    "table_diff.max_cpu_ratio",
    "mtree.diff.min_block_size",
    "mtree.diff.max_block_size",
    "mtree.diff.block_size",
];

impl Settings {
    /// The file that `config init` writes.
    pub fn template() -> String {
        let keys = section::yaml(Self::KEYS, &serde_json::json!(Self::default()), "");
        format!(
            "# Settings of pgparity, each at its default. Any of them can be left out.\n\n{keys}"
        )
    }
}
