//! The file from which a scan in slices goes on. It holds digests and the slices' bounds, and no rows.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use ring::digest;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::Scan;
use super::buckets::Digests;
use super::cut::Cut;
use crate::context::Context;
use crate::digest::Recipe;
use crate::error::{Error, Result};
use crate::files::{self, name_part};
use crate::input::{self, Versioned};
use crate::node::Session;
use crate::sql::Sql;

const FORMAT_VERSION: u32 = 1;
const MOST_MIB: u64 = 1024;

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
struct Saved {
    format_version: u32,
    question: Value,
    plan: Box<RawValue>,
    digests: Box<RawValue>,
    /// Of the plan and the digests, in which one wrong digit could hide a difference.
    checksum: Option<String>,
}

impl Saved {
    fn new(question: &Value, plan: &Plan, digests: &Digests) -> serde_json::Result<Self> {
        let mut saved = Self {
            format_version: FORMAT_VERSION,
            question: question.clone(),
            plan: to_raw_value(plan)?,
            digests: to_raw_value(digests)?,
            checksum: None,
        };
        saved.checksum = Some(saved.sum());
        Ok(saved)
    }

    /// Spacing does not count.
    fn sum(&self) -> String {
        let mut sum = digest::Context::new(&digest::SHA256);
        let parts = [self.plan.get(), self.digests.get()];
        for word in parts.into_iter().flat_map(str::split_ascii_whitespace) {
            sum.update(word.as_bytes());
        }
        hex::encode(sum.finish())
    }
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
        if !self.path.exists() {
            log::info!("there is no {path} to resume from, so the scan starts at the beginning");
            return Ok(None);
        }
        let remedy = "remove the file to start again";
        let text = input::text(&self.path, MOST_MIB).map_err(|e| e.help(remedy))?;
        let unusable =
            |why: &str| Error::input(format!("cannot resume from {path}: {why}")).help(remedy);
        let malformed = |e: serde_json::Error| unusable(&e.to_string());
        let Versioned { format_version } = serde_json::from_str(&text).map_err(malformed)?;
        if format_version != FORMAT_VERSION {
            return Err(unusable(&format!(
                "its format is version {format_version}, not {FORMAT_VERSION}"
            )));
        }
        let saved: Saved = serde_json::from_str(&text).map_err(malformed)?;
        let mut asked = self.question.as_object().into_iter().flatten();
        if let Some((what, _)) = asked.find(|(what, now)| saved.question.get(what) != Some(now)) {
            log::warn!(
                "{what} changed since {path} was saved, so the scan starts at the beginning"
            );
            return Ok(None);
        }
        let is_intact = saved
            .checksum
            .as_ref()
            .is_none_or(|sum| *sum == saved.sum());
        let plan = serde_json::from_str::<Plan>(saved.plan.get()).ok();
        let digests = serde_json::from_str::<Digests>(saved.digests.get()).ok();
        let fits = |(plan, digests): &(Plan, Digests)| {
            is_intact && plan.cut.fits(scan) && digests.fits(scan.table.nodes.len(), &plan.cut)
        };
        let (plan, digests) =
            (plan.zip(digests).filter(fits)).ok_or_else(|| unusable("it is damaged"))?;
        let (done, ranges) = (digests.ranges_done(), plan.cut.ranges());
        log::info!("resuming after {done} of {ranges} slices");
        Ok(Some((plan, digests)))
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
        let write = || {
            let directory = self.path.parent().unwrap_or(&self.path);
            std::fs::create_dir_all(directory).map_err(|e| Error::io("write to", directory, e))?;
            let json = Saved::new(&self.question, plan, digests)
                .and_then(|saved| serde_json::to_vec(&saved))
                .map_err(|e| Error::io("write", &self.path, e))?;
            files::replace(&self.path, &json, 0o600)
        };
        write().inspect_err(|error| log::warn!("{error}")).is_ok()
    }

    pub fn remove(&self) {
        _ = std::fs::remove_file(&self.path);
    }
}
