//! The file from which a scan in slices goes on. It holds digests and the slices' bounds, and no rows.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Scan;
use super::buckets::Digests;
use super::cut::Cut;
use crate::context::Context;
use crate::digest::Recipe;
use crate::error::{Error, Result};
use crate::files::name_part;
use crate::node::Session;
use crate::sql::Sql;

const FORMAT_VERSION: u64 = 1;

/// What a kill can lose.
const SAVE_EVERY: Duration = Duration::from_secs(5);

/// All that a scan fixes when it starts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub started: Timestamp,
    pub seed: u64,
    pub cut: Cut,
}

#[derive(Serialize, Deserialize)]
struct Saved<D> {
    format_version: u64,
    question: Value,
    plan: Plan,
    digests: D,
}

pub struct Bookmark {
    path: PathBuf,
    /// Everything that must be the same for saved digests to count.
    question: Value,
    saved: Mutex<Instant>,
}

impl Bookmark {
    /// `files` tells, for each node, which files hold the table.
    pub fn new(cx: &Context, sessions: &[Session], scan: &Scan, files: &[String]) -> Self {
        let table = scan.table;
        let parts = [&table.name.schema, &table.name.table]
            .into_iter()
            .chain(&table.nodes);
        let mut stem = parts
            .map(|part| name_part(part))
            .collect::<Vec<_>>()
            .join("_");
        while stem.len() > 200 {
            stem.pop();
        }
        let conditions = scan
            .conditions
            .iter()
            .map(|all| Sql::list(all).as_str().to_owned());
        let question = json!({
            "the databases": sessions.iter().map(|s| &s.server.identity).collect::<Vec<_>>(),
            "the table's files": files,
            "the columns": Recipe::new(table, 0).row_hash().as_str(),
            "the key": table.key_names(),
        "the masks": table.masked,
            "the choice of rows": (scan.filter.map(|f| f.text()), conditions.collect::<Vec<_>>(), scan.sample),
        });
        Self {
            path: cx.out_dir.join(stem + "_resume.json"),
            question,
            saved: Mutex::new(Instant::now()),
        }
    }

    /// What an earlier scan saved, if it asked the same of the same files.
    pub fn load(&self, scan: &Scan) -> Result<Option<(Plan, Digests)>> {
        let path = self.path.display();
        let text = match std::fs::read(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                log::info!(
                    "there is no {path} to resume from, so the scan starts at the beginning"
                );
                return Ok(None);
            }
            read => read.map_err(|cause| Error::io("read", &self.path, cause))?,
        };
        let unusable = |why: String| {
            Error::input(format!("cannot resume from {path}: {why}"))
                .help("remove the file to start again")
        };
        let saved: Value = serde_json::from_slice(&text).map_err(|e| unusable(e.to_string()))?;
        if saved["format_version"] != FORMAT_VERSION {
            let version = &saved["format_version"];
            return Err(unusable(format!(
                "its format is version {version}, not {FORMAT_VERSION}"
            )));
        }
        let saved: Saved<Digests> =
            serde_json::from_value(saved).map_err(|e| unusable(e.to_string()))?;
        let mut asked = self.question.as_object().into_iter().flatten();
        if let Some((what, _)) = asked.find(|(what, now)| saved.question.get(what) != Some(now)) {
            log::warn!(
                "{what} changed since {path} was saved, so the scan starts at the beginning"
            );
            return Ok(None);
        }
        let ranges = saved.plan.cut.ranges();
        if !saved.plan.cut.fits(scan) || !saved.digests.is_for(scan.table.nodes.len()) {
            return Err(unusable("it is damaged".into()));
        }
        log::info!(
            "resuming after {} of {ranges} slices",
            saved.digests.ranges_done()
        );
        Ok(Some((saved.plan, saved.digests)))
    }

    pub fn save_if_due(&self, plan: &Plan, digests: &Digests) {
        let mut saved = self.saved.lock().expect("no panic holds the lock");
        if saved.elapsed() >= SAVE_EVERY {
            self.save(plan, digests);
            *saved = Instant::now();
        }
    }

    /// Says whether it worked. A scan that cannot save its place is still worth finishing.
    pub fn save(&self, plan: &Plan, digests: &Digests) -> bool {
        let saved = Saved {
            format_version: FORMAT_VERSION,
            question: self.question.clone(),
            plan: plan.clone(),
            digests,
        };
        let write = || {
            let directory = self.path.parent().unwrap_or(&self.path);
            std::fs::create_dir_all(directory)?;
            let mut file = tempfile::NamedTempFile::with_prefix_in(".pgparity-", directory)?;
            file.write_all(&serde_json::to_vec(&saved)?)?;
            io::Result::Ok(file.persist(&self.path)?)
        };
        let failed = |cause: &io::Error| log::warn!("{}", Error::io("write", &self.path, cause));
        write().inspect_err(failed).is_ok()
    }

    pub fn remove(&self) {
        _ = std::fs::remove_file(&self.path);
    }
}
