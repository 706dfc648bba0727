//! The options that every kind of diff shares, and reading options that are blank or clash.

use std::path::PathBuf;
use std::time::Duration;

use crate::compare::Request;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::scan::Manners;

/// More than any server has cores for, and few enough to count ranges by.
const MOST_CONNECTIONS: usize = 1024;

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
    /// Wait at most this long for rows that are still being replicated [default: 60]
    #[arg(long, value_name = "SECONDS")]
    pub settle_timeout: Option<Seconds>,
    /// Scan at most this many rows a second on each node; 0 is no limit
    #[arg(long, value_name = "ROWS")]
    pub max_rate: Option<u64>,
    /// Pause a scan while a replication link is further behind than this; 0 is no limit
    #[arg(long, value_name = "SECONDS")]
    pub max_lag: Option<Seconds>,
    /// Scan in short transactions, and go on from where an interrupted scan stopped
    #[arg(long)]
    pub resume: bool,
    #[command(flatten)]
    #[serde(skip)]
    pub ignored: IgnoredTuning,
}

/// A length of time, as a number of seconds.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(try_from = "f64")]
pub struct Seconds(f64);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        let valid = Duration::try_from_secs_f64(seconds).map(|_| Self(seconds));
        valid.map_err(|_| "expected a number of seconds, such as 30 or 0.5")
    }
}

impl std::str::FromStr for Seconds {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.trim().strip_suffix('s').unwrap_or(text);
        number.trim().parse().unwrap_or(f64::NAN).try_into()
    }
}

impl From<Seconds> for Duration {
    fn from(seconds: Seconds) -> Self {
        Self::from_secs_f64(seconds.0)
    }
}

/// The options on one table's rows that scans and trees share.
#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct RowOptions {
    /// Compare only the rows that some node committed by this time, in RFC 3339
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,
    /// Keep the values of these columns out of every output; such a diff cannot drive a repair
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub mask_columns: Vec<String>,
}

impl RowOptions {
    pub fn apply(&self, request: &mut Request) -> Result<()> {
        let parse = |text: &str| {
            text.parse().map_err(|_| {
                Error::input(format!("--until {text:?} is not a time"))
                    .help("write it in RFC 3339, with its offset: 2025-03-09T10:00:00Z")
            })
        };
        request.until = given(&self.until).map(parse).transpose()?;
        request.selection.mask = names(&self.mask_columns);
        Ok(())
    }
}

/// An option's text, unless it is blank.
pub fn given(option: &Option<String>) -> Option<&str> {
    option
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

/// A file option, unless it is blank, as ACE's API clients send one that is not set.
pub fn file(option: &Option<PathBuf>) -> Option<&PathBuf> {
    option.as_ref().filter(|path| !path.as_os_str().is_empty())
}

/// Refuses two flags of which both are set.
pub fn exclusive(flags: &[(bool, &str)]) -> Result<()> {
    let mut set = flags.iter().filter(|(is_set, _)| *is_set);
    match (set.next(), set.next()) {
        (Some((_, a)), Some((_, b))) => {
            Err(Error::input(format!("{a} and {b} cannot be used together")))
        }
        _ => Ok(()),
    }
}

/// A list of names, without the blanks that a stray comma leaves.
pub fn names(list: &[String]) -> Vec<String> {
    list.iter()
        .filter(|name| !name.trim().is_empty())
        .cloned()
        .collect()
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
pub fn required<'a>(subject: &'a Option<String>, what: &str) -> Result<&'a str> {
    let named = subject.as_deref().filter(|name| !name.is_empty());
    named.ok_or_else(|| Error::input(format!("{what} is required")))
}

impl DiffOptions {
    /// The request that these options make. Scans and trees each have a setting for the limit.
    pub fn request(&self, cx: &Context, max_diff_rows: u64) -> Request {
        Request {
            max_diff_rows: self.max_diff_rows.unwrap_or(max_diff_rows),
            max_connections: self
                .max_connections
                .filter(|&n| n > 0)
                .or(cx.settings.connection_limit())
                .map(|n| n.min(MOST_CONNECTIONS)),
            settle_timeout: self.settle_timeout.map(Into::into),
            manners: Manners {
                max_rate: self.max_rate.filter(|&rate| rate > 0),
                max_lag: self
                    .max_lag
                    .map(Duration::from)
                    .filter(|lag| !lag.is_zero()),
                resume: self.resume,
            },
            ..Request::default()
        }
    }
}
