//! Settings, and the nodes that a job names.

pub mod cluster;
pub mod connection;
mod legacy;
mod section;
mod service_file;
mod settings;

use std::path::{Path, PathBuf};

pub use section::{Described, Key};
pub use settings::*;

use crate::error::{Error, Result};
use crate::input;

/// The largest settings, service or cluster file that is read.
const MOST_MIB: u64 = 1;

/// The limits of the settings, with aliases expanded.
const MOST_DEPTH: usize = 64;
const MOST_VALUES: usize = 1_000_000;
const MOST_EXPANDED_MIB: usize = 64;

impl Settings {
    /// The file that holds the settings: the one named, else the first that exists of ours and
    /// then ACE's.
    pub fn locate(named: Option<&Path>) -> Option<PathBuf> {
        let usual = |name: &str| {
            let file = format!("{name}.yaml");
            let personal = in_home(&format!(".config/{name}/{file}"));
            let system = Path::new("/etc").join(name).join(&file);
            [Some(PathBuf::from(&file)), personal, Some(system)]
                .into_iter()
                .flatten()
                .find(|path| path.exists())
        };
        (named.map(Path::to_owned))
            .or_else(|| env_path("PGPARITY_CONFIG"))
            .or_else(|| usual("pgparity"))
            .or_else(|| env_path("ACE_CONFIG").filter(|path| path.exists()))
            .or_else(|| usual("ace"))
    }

    /// The settings in a file, or the defaults if there is none. An unknown key is logged.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else {
            return Ok(Self::default());
        };
        log::debug!("settings from {}", path.display());
        let (settings, unknown) =
            Self::parse(&input::text(path, MOST_MIB)?).map_err(|e| e.context(path.display()))?;
        for key in unknown {
            log::warn!("{}: unknown setting {key} is ignored", path.display());
        }
        Ok(settings)
    }

    /// The settings in YAML text, and the keys in it that mean nothing.
    pub fn parse(text: &str) -> Result<(Self, Vec<String>)> {
        let options = serde_saphyr::options! {
            // A snippet could show a secret from a neighbouring line.
            with_snippet: false,
            coerce_quoted_scalars: true,
            // Any number of jobs may share one anchor.
            budget: serde_saphyr::budget! {
                max_depth: MOST_DEPTH,
                max_nodes: MOST_VALUES,
                max_total_scalar_bytes: MOST_EXPANDED_MIB << 20,
                max_events: 2 * MOST_VALUES,
                max_aliases: MOST_VALUES,
                max_anchors: MOST_VALUES,
                max_merge_keys: MOST_VALUES,
                enforce_alias_anchor_ratio: false,
            },
        };
        let mut unknown = Vec::new();
        let mut note = |path: serde_ignored::Path| {
            let key = path.to_string().replace("?.", "");
            if !NEEDLESS_KEYS.contains(&key.as_str()) {
                unknown.push(key);
            }
        };
        let parsed: Option<Self> =
            serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| {
                serde_ignored::deserialize(yaml, &mut note)
            })
            .map_err(|e| {
                Error::input(e.to_string()).help(match e.budget_breach() {
                    Some(_) => format!(
                        "settings are limited to {MOST_DEPTH} levels, {} values and {MOST_EXPANDED_MIB} MiB, with aliases expanded",
                        crate::text::count(MOST_VALUES as u64)
                    ),
                    None => "`pgparity config init --stdout` shows every setting with its default".into(),
                })
            })?;
        Ok((parsed.unwrap_or_default(), unknown))
    }

    /// `table_diff.max_connections`, unless it leaves the number to the servers.
    pub fn connection_limit(&self) -> Option<usize> {
        Some(self.table_diff.max_connections).filter(|&most| most > 0)
    }
}

/// An environment variable that is set and not empty.
fn env(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn env_path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

pub fn in_home(path: &str) -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(path))
}
