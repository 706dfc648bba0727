//! The options that every kind of diff shares.

use crate::compare::Request;
use crate::context::Context;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    clap::ValueEnum,
    serde::Serialize,
    serde::Deserialize,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Html,
}

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct DiffOptions {
    /// With html, write a web page beside the JSON file [default: json]
    #[arg(short, long)]
    pub output: Option<Format>,
    /// Stop after this many differing rows of a table; 0 is no limit [default: the setting max_diff_rows]
    #[arg(long, value_name = "N")]
    pub max_diff_rows: Option<u64>,
    /// Open at most this many connections to each node [default: what the servers allow a parallel query]
    #[arg(short = 'M', long, value_name = "N")]
    pub max_connections: Option<usize>,
    #[command(flatten)]
    #[serde(skip)]
    pub ignored: IgnoredTuning,
}

/// ACE's tuning flags, which have nothing to tune here.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct IgnoredTuning {
    #[arg(short, long, hide = true)]
    block_size: Option<u64>,
    #[arg(short, long, hide = true)]
    concurrency_factor: Option<f64>,
    #[arg(short = 'u', long, hide = true)]
    compare_unit_size: Option<u64>,
    #[arg(short = 'B', long, hide = true)]
    override_block_size: bool,
    #[arg(short, long, hide = true)]
    max_cpu_ratio: Option<f64>,
    #[arg(long, hide = true)]
    ensure_pgcrypto: bool,
}

/// The table, schema or set that a job cannot do without.
pub fn required<'a>(subject: &'a Option<String>, what: &str) -> crate::error::Result<&'a str> {
    let named = subject.as_deref().filter(|name| !name.is_empty());
    named.ok_or_else(|| crate::error::Error::input(format!("{what} is required")))
}

impl DiffOptions {
    /// The request that these options make. Scans and trees each have a setting for the limit.
    pub fn request(&self, cx: &Context, max_diff_rows: u64) -> Request {
        let configured = cx.settings.table_diff.max_connections;
        Request {
            max_diff_rows: self.max_diff_rows.unwrap_or(max_diff_rows),
            max_connections: self
                .max_connections
                .into_iter()
                .chain([configured])
                .find(|&n| n > 0),
            ..Request::default()
        }
    }
}
