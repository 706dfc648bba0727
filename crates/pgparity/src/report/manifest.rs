//! The file that lists every object of a run with its status. `database-repair` and the web page
//! are made from it. It holds no rows: those are in the diff files that it names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::files::write_json;
use crate::input::{self, Versioned};
use crate::link::{Link, State};
use crate::name::TableName;
use crate::node::Identity;

pub const FORMAT_VERSION: u32 = 1;
const MOST_MIB: u64 = 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    pub command: String,
    /// The schema, set or database that was compared.
    pub subject: String,
    pub verdict: String,
    pub nodes: Vec<String>,
    pub databases: BTreeMap<String, Identity>,
    pub start_time: String,
    pub end_time: String,
    /// The kinds of check that `--skip` left out.
    pub skipped_kinds: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table_filter: Option<String>,
    #[serde(default)]
    pub replication: Vec<Replication>,
    pub objects: Vec<Object>,
}

/// A replication link, as the run ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replication {
    /// Its ends, state and lag, in words.
    pub link: String,
    pub running: bool,
}

/// Of the findings on one object, the greatest is its status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Identical,
    Skipped,
    Different,
    Missing,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Object {
    /// As SQL calls it, in lower case: `table`, `sequence`, `large object`.
    pub kind: String,
    pub name: String,
    pub status: Status,
    /// What was found, or the cause of an unknown status, in a phrase each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// What to do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing_on: Vec<String>,
    /// The exact name of a table, view or sequence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relation: Option<TableName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<Rows>,
    /// The nodes on which a sequence is behind.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub behind: Vec<Behind>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<Difference>,
}

/// The result of comparing the rows of a table or materialized view.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rows {
    pub checked: u64,
    pub differing: u64,
    pub limit_reached: bool,
    #[serde(default)]
    pub by_trees: bool,
    /// The diff file's name, in the manifest's own directory.
    pub diff_file: Option<String>,
}

/// The arguments of the `setval` that brings one node's sequence level with the furthest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Behind {
    pub node: String,
    /// The node that is furthest ahead.
    pub ahead: String,
    pub last_value: i64,
    pub is_called: bool,
    /// The whole statement, for people to run.
    pub setval: String,
}

/// A part of an object that is not the same on every node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    /// Such as `column`, `index` or `definition`.
    pub part: String,
    /// Empty for a part that an object has only one of.
    pub name: String,
    /// By node; `None` where the part is missing.
    pub definitions: BTreeMap<String, Option<String>>,
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self> {
        let text = &input::text(path, MOST_MIB)?;
        let malformed = |e| {
            Error::input(format!("{} is not a manifest: {e}", path.display())).help(
                "give the file with _manifest- in its name that schema-diff, repset-diff or database-diff wrote",
            )
        };
        let Versioned { format_version } = serde_json::from_str(text).map_err(malformed)?;
        if format_version != FORMAT_VERSION {
            return Err(Error::input(format!(
                "{} has format version {format_version}, and this pgparity reads version {FORMAT_VERSION}",
                path.display()
            ))
            .help("use the pgparity that wrote it, or compare again"));
        }
        serde_json::from_str(text).map_err(malformed)
    }

    pub fn write(&self, directory: &Path, stem: &str) -> Result<PathBuf> {
        write_json(directory, stem, self)
    }

    /// How many objects have each status.
    pub fn tally(&self) -> BTreeMap<Status, u64> {
        let mut tally = BTreeMap::new();
        for object in &self.objects {
            *tally.entry(object.status).or_default() += 1;
        }
        tally
    }
}

impl From<&Link> for Replication {
    fn from(link: &Link) -> Self {
        Self {
            link: link.to_string(),
            running: link.state == State::Running,
        }
    }
}

impl Object {
    /// Where the object's diff file is, given where the manifest is.
    pub fn diff_file(&self, manifest: &Path) -> Option<PathBuf> {
        let name = Path::new(self.rows.as_ref()?.diff_file.as_ref()?).file_name()?;
        Some(manifest.with_file_name(name))
    }
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Self::Identical => "identical",
            Self::Skipped => "skipped",
            Self::Different => "different",
            Self::Missing => "missing",
            Self::Unknown => "unknown",
        }
    }
}

impl Difference {
    /// `column qty`, or `owner`.
    pub fn label(&self) -> String {
        match self.name.as_str() {
            "" => self.part.clone(),
            name => format!("{} {name}", self.part),
        }
    }

    /// `differs in column qty, index orders_at and 2 more`.
    pub fn summary(differences: &[Self]) -> String {
        let named: Vec<_> = differences.iter().take(3).map(Self::label).collect();
        match differences.len() - named.len() {
            0 => format!("differs in {}", named.join(", ")),
            more => format!("differs in {} and {more} more", named.join(", ")),
        }
    }
}
