//! `database-repair`: repair all that one run found, table by table.

use std::path::PathBuf;
use std::time::Instant;

use serde_json::json;

use super::options::{file, given};
use super::repair_options::RepairOptions;
use super::{Target, Task};
use crate::context::{Context, Unit};
use crate::error::{Error, Kind, Result};
use crate::link;
use crate::node::Session;
use crate::outcome::Outcome;
use crate::repair::sequences::{self, Moved};
use crate::repair::{self, DiffFile, Plan, Series, Work, order};
use crate::report::manifest::{Manifest, Object, Status};
use crate::text::{self, plural};
use crate::verdict::Verdict;

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct DatabaseRepair {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    /// The manifest that schema-diff, repset-diff or database-diff wrote
    #[arg(short = 'f', long, value_name = "FILE")]
    #[schema(value_type = Option<String>)]
    pub manifest: Option<PathBuf>,
    #[command(flatten)]
    #[serde(flatten)]
    pub options: RepairOptions,
}

struct Run<'a> {
    job: &'a DatabaseRepair,
    cx: &'a Context,
    plan: Option<&'a Plan>,
    sessions: Vec<Session>,
    /// How many of the sessions are the manifest's.
    own: usize,
    /// In the order in which they were written.
    undo_files: Vec<PathBuf>,
    rows: u64,
}

impl DatabaseRepair {
    fn path(&self) -> Result<&PathBuf> {
        file(&self.manifest).ok_or_else(|| Error::input("--manifest is required"))
    }
}

impl Task for DatabaseRepair {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, None)
    }

    fn validate(&self, _cx: &Context) -> Result<()> {
        self.path()?;
        self.options.validate()
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let (started, path) = (Instant::now(), self.path()?);
        let (manifest, plan) = (Manifest::read(path)?, self.options.plan()?);
        let (sessions, own) = self.target.connect_for_file(cx, &manifest.nodes)?;
        repair::check_databases(path, &manifest.databases, &sessions[..own])?;
        let (mut diffs, mut left) = (Vec::new(), Vec::new());
        for object in &manifest.objects {
            let has_rows = object.kind == "table"
                && object.rows.as_ref().is_some_and(|rows| rows.differing > 0);
            let diff = object
                .diff_file(path)
                .filter(|_| has_rows)
                .map(|path| DiffFile::open(&path));
            match diff.transpose()? {
                Some(diff)
                    if plan
                        .as_ref()
                        .is_none_or(|plan| plan.covers(&diff.subject.name)) =>
                {
                    diffs.push(diff)
                }
                Some(_) => left.push(format!("table {}: the plan does not name it", object.name)),
                None => {}
            }
            left.extend(beyond_repair(object, has_rows));
        }
        let mut run = Run {
            job: self,
            cx,
            plan: plan.as_ref(),
            sessions,
            own,
            undo_files: Vec::new(),
            rows: 0,
        };
        // A fault in any file or in the plan is found before anything is written.
        diffs.iter().try_for_each(|diff| run.work(diff).map(drop))?;
        let names: Vec<_> = diffs.iter().map(|diff| &diff.subject.name).collect();
        let order = order::parents_first(&mut run.sessions[..own], &names)?;
        // Sequences go first, so that no insert in between can take the key of a repaired row.
        let moved = run.sequences(&manifest, &mut left)?;
        let tables = run.tables(&diffs, order);
        Ok(run.outcome(tables, moved, left, started))
    }
}

/// What differs in an object, other than rows and a sequence's position.
fn beyond_repair(object: &Object, has_rows: bool) -> Option<String> {
    let what = match object.status {
        Status::Identical | Status::Skipped => return None,
        Status::Unknown => "it could not be compared".to_owned(),
        _ if !object.missing_on.is_empty() => {
            format!("it is missing on {}", object.missing_on.join(", "))
        }
        _ if !object.differences.is_empty() => "it differs in more than rows".to_owned(),
        _ if has_rows || !object.behind.is_empty() => return None,
        _ if object.kind == "materialized view" => "refresh it".to_owned(),
        _ => object.notes.join("; "),
    };
    Some(format!("{} {}: {what}", object.kind, object.name))
}

impl<'a> Run<'a> {
    fn work<'w>(&'w mut self, diff: &'w DiffFile) -> Result<(Work<'w>, repair::Options)> {
        let (job, nodes) = (self.job, &diff.subject.nodes);
        let is_compared = |session: &Session| nodes.iter().any(|node| node == session.name());
        let own = &mut self.sessions[..self.own];
        own.sort_by_cached_key(|session| (!is_compared(session), session.name().to_owned()));
        let compared = own.iter().filter(|session| is_compared(session)).count();
        let options = job.options.resolve(
            self.cx,
            &job.target,
            &diff.subject.name.to_string(),
            Some(&diff.path),
        );
        let choice = job.options.choice(self.plan, diff)?;
        let work = Work::from_diff(
            self.cx,
            (&mut self.sessions, compared),
            diff,
            choice,
            options.allowed,
        );
        Ok((work.map_err(|e| e.context(&diff.subject.name))?, options))
    }

    /// Parents go first, so that inserts find them. Deletes need the children gone, so the tables
    /// that a foreign key held up go again in the other order, for as long as that gets further.
    fn tables(&mut self, diffs: &[DiffFile], mut order: Vec<usize>) -> Vec<Outcome> {
        let step = self
            .cx
            .progress
            .start("repairing tables", Unit::Tables, diffs.len() as u64);
        let mut outcomes: Vec<Option<Outcome>> = vec![None; diffs.len()];
        let (listed, mut stop, mut series) = (order.clone(), None, Series::default());
        while !order.is_empty() {
            let (before, mut held_up) = (self.rows, Vec::new());
            for &at in &order {
                let result = match &stop {
                    Some(error) => Err(Error::clone(error)),
                    None => self
                        .work(&diffs[at])
                        .and_then(|(work, options)| work.run_with(&options, &mut series)),
                };
                let mut outcome = result.unwrap_or_else(|error| {
                    let line = format!("? NOT REPAIRED  {}  {error}", diffs[at].subject.name);
                    Outcome::new(Verdict::Unknown(error), line)
                });
                if let Verdict::Unknown(
                    error @ Error {
                        kind: Kind::Cancelled | Kind::Connection,
                        ..
                    },
                ) = &outcome.verdict
                {
                    stop = Some(error.clone());
                }
                let count = |key| {
                    outcome
                        .summary
                        .get(key)
                        .and_then(|n| n.as_u64())
                        .unwrap_or(0)
                };
                self.rows += count("repaired_rows");
                self.undo_files.extend(
                    outcome
                        .summary
                        .get("undo_file")
                        .and_then(|f| f.as_str())
                        .map(PathBuf::from),
                );
                if outcome
                    .summary
                    .get("skip_reasons")
                    .is_some_and(|r| r.get("foreign_key").is_some())
                {
                    held_up.push(at);
                }
                match outcomes[at].take() {
                    Some(earlier) => supersede(earlier, &mut outcome),
                    None => step.add(1),
                }
                outcomes[at] = Some(outcome);
            }
            held_up.reverse();
            order = if self.rows > before && !self.job.options.dry_run {
                held_up
            } else {
                Vec::new()
            };
        }
        listed
            .into_iter()
            .filter_map(|at| outcomes[at].take())
            .collect()
    }

    /// A line for each sequence that is moved.
    fn sequences(&mut self, manifest: &Manifest, left: &mut Vec<String>) -> Result<Vec<String>> {
        let (options, mut moved) = (&self.job.options, Vec::new());
        if manifest
            .objects
            .iter()
            .all(|object| object.behind.is_empty())
        {
            return Ok(moved);
        }
        let links = link::discover(&mut self.sessions)?.links;
        for (object, name) in manifest
            .objects
            .iter()
            .filter_map(|o| Some((o, o.relation.as_ref()?)))
        {
            for behind in &object.behind {
                let place = |name: &str| {
                    self.sessions[..self.own]
                        .iter()
                        .position(|s| s.name() == name)
                };
                let result = match place(&behind.node).zip(place(&behind.ahead)) {
                    None => Moved::Not("--nodes leaves a node out"),
                    Some(_) if given(&options.source_of_truth) == Some(&behind.node) => {
                        Moved::Not("the source of truth is never written")
                    }
                    Some(nodes) => {
                        sequences::advance(&mut self.sessions, &links, name, nodes, options.dry_run)
                            .map_err(|e| {
                                e.context(format!(
                            "no table was repaired, because the sequence {name} cannot be set"
                        ))
                            })?
                    }
                };
                let (node, verb) = (
                    &behind.node,
                    if options.dry_run {
                        "would be moved"
                    } else {
                        "moved"
                    },
                );
                match result {
                    Moved::To(value) => moved.push(format!(
                        "Sequence {name} on {node} {verb} forward to {value}"
                    )),
                    Moved::Already => {}
                    Moved::Not(why) => left.push(format!("sequence {name} on {node}: {why}")),
                }
            }
        }
        Ok(moved)
    }

    fn outcome(
        self,
        tables: Vec<Outcome>,
        moved: Vec<String>,
        left: Vec<String>,
        started: Instant,
    ) -> Outcome {
        let dry_run = self.job.options.dry_run;
        let verdicts = tables.iter().map(|table| table.verdict.clone());
        let verdict = Verdict::overall(verdicts.chain(left.iter().map(|_| Verdict::Different)));
        let word = match verdict {
            Verdict::Unknown(_) => "? REPAIR FAILED",
            _ if dry_run => "NOTHING WRITTEN",
            Verdict::Different => "✘ REPAIR INCOMPLETE",
            _ => "✔ REPAIRED",
        };
        let headline = format!(
            "{word}  {} in {}, and {}{}  ({})",
            plural(self.rows, "row"),
            plural(tables.len() as u64, "table"),
            plural(moved.len() as u64, "sequence"),
            if dry_run { ", would be repaired" } else { "" },
            text::seconds(started.elapsed())
        );
        let list = |title: &str, items: Vec<String>| {
            (!items.is_empty()).then(|| format!("{title}\n  {}", items.join("\n  ")))
        };
        let mut paragraphs = vec![headline.clone()];
        paragraphs.extend((!moved.is_empty()).then(|| moved.join("\n")));
        paragraphs.extend(tables.iter().map(|table| table.text.replace("\n\n", "\n")));
        paragraphs.extend(list("Not repaired:", left.clone()));
        let undo_order = self
            .undo_files
            .iter()
            .rev()
            .map(|path| path.display().to_string());
        paragraphs.extend(list(
            "To undo, give these files to table-repair --undo in this order:",
            undo_order.collect(),
        ));
        if dry_run
            && tables.iter().any(|t| {
                t.summary
                    .get("skip_reasons")
                    .is_some_and(|r| r.get("foreign_key").is_some())
            })
        {
            paragraphs.push("A dry run checks each table against the others as they are now, so a repair may skip fewer rows.".to_owned());
        }
        let mut outcome = Outcome::new(verdict, paragraphs.join("\n\n")).with_summary(json!({
            "dry_run": dry_run,
            "repaired_rows": self.rows,
            "sequences_moved": moved.len(),
            "not_repaired": left,
            "undo_files": self.undo_files,
            "tables": Vec::from_iter(tables.iter().map(|table| &table.summary).filter(|s| !s.is_empty())),
        }));
        outcome.phrases.push(headline);
        for table in tables {
            outcome.files.extend(table.files);
            outcome.tables.extend(table.tables);
        }
        outcome
    }
}

/// A later pass over a table lists anew what is skipped. The earlier one's other files stay.
fn supersede(earlier: Outcome, later: &mut Outcome) {
    let is_skips = |path: &PathBuf| {
        path.file_name().is_some_and(|name| {
            ["repair_skips_", "stale_repair_skips_"]
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
        })
    };
    for path in earlier.files.into_iter().rev() {
        match is_skips(&path) {
            true => _ = std::fs::remove_file(path),
            false => later.files.insert(0, path),
        }
    }
}
