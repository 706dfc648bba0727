//! The programs that are timed, and how each gives its answer.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::Args;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Pgparity,
    Reladiff,
    Ace,
}

#[derive(Clone, Debug)]
pub struct Tool {
    pub kind: Kind,
    pub program: PathBuf,
    /// Added to each timed command.
    pub extra: Vec<String>,
}

impl Tool {
    /// pgparity, then the peers that were named.
    pub fn all(args: &Args) -> Result<Vec<Self>> {
        let ace = std::env::var_os("ACE_BIN").filter(|path| !path.is_empty());
        let ace_args = std::env::var("ACE_ARGS").unwrap_or_default();
        let ace_args = ace_args.split_whitespace().map(String::from).collect();
        let named = [
            (Kind::Pgparity, Some(args.binary.clone()), args.with.clone()),
            (Kind::Reladiff, args.reladiff.clone(), Vec::new()),
            (Kind::Ace, ace.map(PathBuf::from), ace_args),
        ];
        let mut tools = Vec::new();
        for (kind, program, extra) in named {
            let Some(program) = program else { continue };
            ensure!(program.is_file(), "{} does not exist", program.display());
            let program = std::path::absolute(program)?;
            tools.push(Self {
                kind,
                program,
                extra,
            });
        }
        Ok(tools)
    }

    pub fn name(&self) -> &'static str {
        match self.kind {
            Kind::Pgparity => "pgparity",
            Kind::Reladiff => "reladiff",
            Kind::Ace => "ACE",
        }
    }

    /// How many rows a diff that ran in `dir` reported between `n1` and `n2`.
    pub fn differing(&self, dir: &Path, stdout: &str, stderr: &str) -> Result<u64> {
        if self.kind == Kind::Reladiff {
            let stats: serde_json::Value = serde_json::from_str(stdout)?;
            return stats["total"].as_u64().context("reladiff gave no total");
        }
        let Some(path) = newest_file(dir, "diffs-")? else {
            let phrases = ["TABLES MATCH", "Merkle trees are identical"];
            if phrases
                .iter()
                .any(|p| stdout.contains(p) || stderr.contains(p))
            {
                return Ok(0);
            }
            bail!("neither a match nor a diff file");
        };
        let file: DiffFile = serde_json::from_reader(BufReader::new(File::open(path)?))?;
        Ok(file
            .summary
            .diff_rows_count
            .get("n1/n2")
            .copied()
            .unwrap_or(0))
    }
}

#[derive(serde::Deserialize)]
struct DiffFile {
    summary: Summary,
}

#[derive(serde::Deserialize)]
struct Summary {
    diff_rows_count: BTreeMap<String, u64>,
}

/// The JSON file under `dir`, with `part` in its name, that was written last.
pub fn newest_file(dir: &Path, part: &str) -> Result<Option<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() {
            found.extend(newest_file(&entry.path(), part)?);
        } else if name.contains(part) && name.ends_with(".json") {
            found.push(entry.path());
        }
    }
    let written = |path: &PathBuf| path.metadata().and_then(|about| about.modified()).ok();
    Ok(found.into_iter().max_by_key(written))
}
