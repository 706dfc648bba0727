//! Every setting, with its default and its comment.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::section::{self, Described, Key, sections};
use super::{env_path, in_home};
use crate::error::{Error, Result};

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
        /// The service that `start` and `server` run.
        server: Server,
        /// The record of tasks.
        history: History,
        /// A message for each change of a scheduled job's verdict.
        webhook: Webhook,
        /// The jobs that `start` can run, such as
        ///   - {name: nightly, type: database-diff, cluster_name: shop, args: {output: html}}
        schedule_jobs: Vec<ScheduleJob>,
        /// When they run, by `crontab_schedule` or by `run_frequency`, such as
        ///   - {job_name: nightly, enabled: true, crontab_schedule: "30 2 * * *"}
        schedule_config: Vec<ScheduleConfig>,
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

    pub struct Server {
        /// The address of the API and of the monitoring port.
        listen_address: String = "127.0.0.1".into(),
        /// The API's port.
        listen_port: u16 = 5000,
        /// A port that serves metrics, health and the status page, without TLS and without rows,
        /// to whoever can reach it; null is none.
        monitor_port: Option<u16>,
        /// The API's certificate, followed by any intermediates.
        tls_cert_file: PathBuf,
        /// Its private key.
        tls_key_file: PathBuf,
        /// The list of revoked client certificates, PEM or DER.
        client_crl_file: PathBuf,
        /// The certificate names that may call the API; if empty, all that the authority signed.
        allowed_common_names: Vec<String>,
        /// The certificate names that may also read and cancel scheduled jobs' tasks, whose files
        /// hold rows.
        operator_common_names: Vec<String>,
        /// Log in to the nodes as the API caller for every job, not only for one that carries SQL.
        log_in_as_caller: bool,
        /// Where tasks write their files, and the only place whose files a request can name; if
        /// empty, `files` beside the task history.
        files_directory: PathBuf,
        /// The task history; if empty, `$ACE_TASKS_DB` or `~/.local/state/pgparity/tasks.db`.
        taskstore_path: PathBuf,
        /// Jobs that run at once.
        max_concurrent_jobs: NonZeroUsize = NonZeroUsize::new(4).expect("not zero"),
        /// Jobs that may wait for their turn before the API answers 429.
        max_queued_jobs: usize = 100,
        /// Seconds between readings of the trees' replication slots, for the metrics.
        slot_poll_seconds: NonZeroU64 = NonZeroU64::new(15).expect("not zero"),
    }

    pub struct History {
        /// Record one-off commands too.
        record_commands: bool = true,
        /// Days that a task is kept, and with it the files of a scheduled or API task; 0 is no limit.
        max_days: u16 = 30,
        /// Tasks kept for each scheduled job, each API caller and the command line; 0 is no limit.
        max_tasks: u32 = 1000,
    }

    pub struct Webhook {
        /// The address to post to; if empty, nothing is sent.
        url: String,
        /// The value of the Authorization header, if the receiver needs one.
        authorization: String,
        /// Further attempts after a failed one, 1, 2, 4 and up to 60 seconds apart.
        retries: u32 = 5,
        /// Post for comparisons started through the API too.
        api_tasks: bool,
    }

    pub struct ScheduleJob {
        /// The job's name in the history, metrics and alerts.
        name: String,
        /// The command, such as `table-diff`; if empty, the diff of what is named below.
        r#type: String,
        /// The cluster; if empty, `default_cluster`.
        cluster_name: String,
        /// The table.
        table_name: String,
        /// The schema.
        schema_name: String,
        /// The replication set or publication.
        repset_name: String,
        /// The command's options, named as in the API.
        args: Map<String, Value>,
    }

    pub struct ScheduleConfig {
        /// The name of an entry in `schedule_jobs`.
        job_name: String,
        /// Whether the job runs.
        enabled: bool,
        /// The time between starts, such as `90s` or `1h15m`.
        run_frequency: String,
        /// Five cron fields, in local time.
        crontab_schedule: String,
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
    /// The file of the task history.
    pub fn history_path(&self) -> Result<PathBuf> {
        let state = || env_path("XDG_STATE_HOME").or_else(|| in_home(".local/state"));
        given(&self.server.taskstore_path)
            .map(Path::to_owned)
            .or_else(|| env_path("ACE_TASKS_DB"))
            .or_else(|| Some(state()?.join("pgparity/tasks.db")))
            .ok_or_else(|| {
                Error::input("there is no home directory for the task history")
                    .help("set server.taskstore_path")
            })
    }

    /// The directory of the service's files.
    pub fn files_directory(&self) -> Result<PathBuf> {
        match given(&self.server.files_directory) {
            Some(directory) => Ok(directory.to_owned()),
            None => Ok(self.history_path()?.with_file_name("files")),
        }
    }

    /// The file that `config init` writes.
    pub fn template() -> String {
        let keys = section::yaml(Self::KEYS, &serde_json::json!(Self::default()), "");
        format!(
            "# Settings of pgparity, each at its default. Any of them can be left out.\n\n{keys}"
        )
    }
}

/// A path that is set.
pub fn given(path: &Path) -> Option<&Path> {
    Some(path).filter(|path| !path.as_os_str().is_empty())
}
