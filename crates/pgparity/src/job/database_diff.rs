//! `schema-diff`, `repset-diff` and `database-diff`: one verdict on many objects.

use std::path::PathBuf;
use std::time::Instant;

use clap::ValueEnum;
use serde_json::{Value, json};

use super::options::{DiffOptions, Format, required};
use super::{Target, Task};
use crate::compare::Request;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::files;
use crate::outcome::{Outcome, TableVerdict};
use crate::report::html;
use crate::report::manifest::{Manifest, Status};
use crate::scan::Filter;
use crate::schema::{self, Check, Choice, Finished, Plan, Scope, terminal};

/// The diff files named in the result, and the objects in the summary. The manifest has them all.
const NAMED_FILES: usize = 20;
const SUMMARIZED: usize = 1000;

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct TableChoice {
    /// Compare only these tables: names or patterns with * and ?, separated by commas
    #[arg(long, value_name = "PATTERNS")]
    pub tables: Option<String>,
    /// Leave these tables out: names or patterns with * and ?, separated by commas
    #[arg(short = 'T', long, value_name = "PATTERNS")]
    pub skip_tables: Option<String>,
    /// Leave out the tables in this file, which has a name or pattern on each line
    #[arg(short, long, value_name = "FILE")]
    #[schema(value_type = Option<String>)]
    pub skip_file: Option<PathBuf>,
    /// Compare only the rows that meet this SQL condition, in every table
    #[arg(short = 'F', long, value_name = "SQL", allow_hyphen_values = true)]
    pub table_filter: Option<String>,
}

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct SchemaDiff {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    /// The schema
    pub schema: Option<String>,
    /// Compare the definitions instead of the rows, and print the result as JSON
    #[arg(short = 'L', long, conflicts_with = "table_filter")]
    pub ddl_only: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub choice: TableChoice,
    #[command(flatten)]
    #[serde(flatten)]
    pub options: DiffOptions,
}

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct RepsetDiff {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    /// A Spock or pglogical replication set, or a publication
    pub repset: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub choice: TableChoice,
    #[command(flatten)]
    #[serde(flatten)]
    pub options: DiffOptions,
}

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct DatabaseDiff {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    /// Leave these kinds out, separated by commas
    #[arg(long, value_name = "KINDS", value_delimiter = ',', ignore_case = true)]
    pub skip: Vec<Check>,
    #[command(flatten)]
    #[serde(flatten)]
    pub choice: TableChoice,
    #[command(flatten)]
    #[serde(flatten)]
    pub options: DiffOptions,
}

impl TableChoice {
    fn read(&self) -> Result<Choice> {
        let mut choice = Choice::default();
        if let Some(list) = &self.tables {
            choice.only.add_list(list, "--tables")?;
            if choice.only.is_empty() {
                return Err(Error::input("--tables names no table")
                    .help("leave it out to compare them all"));
            }
        }
        choice.skip.add_list(
            self.skip_tables.as_deref().unwrap_or_default(),
            "--skip-tables",
        )?;
        if let Some(file) = self
            .skip_file
            .as_ref()
            .filter(|file| !file.as_os_str().is_empty())
        {
            choice.skip.add_file(file)?;
        }
        Ok(choice)
    }

    /// A plan to compare the rows of the chosen tables.
    fn plan<'a>(&self, cx: &Context, scope: Scope<'a>, options: &DiffOptions) -> Result<Plan<'a>> {
        Ok(Plan {
            scope,
            choice: self.read()?,
            checks: &[Check::Tables],
            skip: &[],
            request: Request {
                filter: self.table_filter.as_deref().and_then(Filter::new),
                ..options.request(cx, cx.settings.table_diff.max_diff_rows)
            },
            html: options.output == Some(Format::Html),
        })
    }
}

impl Task for SchemaDiff {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, Some(&mut self.schema))
    }

    fn validate(&self, _cx: &Context) -> Result<()> {
        required(&self.schema, "a schema")?;
        self.choice.read().map(drop)
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let scope = Scope::Schema(required(&self.schema, "a schema")?);
        let mut plan = self.choice.plan(cx, scope, &self.options)?;
        if self.ddl_only {
            plan.checks = &[Check::Definitions, Check::Grants];
        }
        Ok(run(cx, &self.target, &plan)?.with_summary(json!({"ddl_only": self.ddl_only})))
    }
}

impl Task for RepsetDiff {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, Some(&mut self.repset))
    }

    fn validate(&self, _cx: &Context) -> Result<()> {
        required(&self.repset, "a replication set or publication")?;
        self.choice.read().map(drop)
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let scope = Scope::Set(required(&self.repset, "a replication set or publication")?);
        run(
            cx,
            &self.target,
            &self.choice.plan(cx, scope, &self.options)?,
        )
    }
}

impl Task for DatabaseDiff {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, None)
    }

    fn validate(&self, _cx: &Context) -> Result<()> {
        self.choice.read().map(drop)
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let plan = Plan {
            checks: Check::value_variants(),
            skip: &self.skip,
            ..self.choice.plan(cx, Scope::Database, &self.options)?
        };
        run(cx, &self.target, &plan)
    }
}

/// Compares, writes the run's files, and puts its result into words.
fn run(cx: &Context, target: &Target, plan: &Plan) -> Result<Outcome> {
    let started = Instant::now();
    let Finished {
        verdict,
        manifest,
        compared,
        definitions,
    } = schema::run(cx, &mut target.connect_to_compare(cx)?, plan)?;
    let headline = terminal::headline(&manifest, &verdict, started.elapsed());

    let (subject, time) = (files::name_part(&manifest.subject), files::timestamp());
    let manifest_file = manifest.write(&cx.out_dir, &format!("{subject}_manifest-{time}"))?;
    let named = compared.diff_files.iter().take(NAMED_FILES);
    let mut closing: Vec<_> = named
        .map(|path| format!("Diff report written to {}", path.display()))
        .collect();
    closing.push(format!("Manifest written to {}", manifest_file.display()));
    let mut written = compared.diff_files;
    if plan.html {
        let stem = format!("{subject}_report-{time}");
        let page = html::run(
            cx,
            &manifest,
            &manifest_file,
            &headline,
            &compared.sections,
            &stem,
        )?;
        closing.push(format!("Wrote report to {}", page.display()));
        written.push(page);
    }

    let text = [
        vec![headline.clone()],
        terminal::details(&manifest),
        vec![closing.join("\n")],
    ]
    .concat();
    let mut outcome = Outcome::new(verdict, text.join("\n\n"))
        .with_summary(json!({"manifest": manifest_file}))
        .with_summary(summary(&manifest));
    outcome.phrases = [vec![headline], closing].concat();
    if let Some(definitions) = definitions.filter(|_| matches!(plan.scope, Scope::Schema(_))) {
        // Standard output is the JSON alone, as in ACE.
        log::info!("{}", outcome.text);
        (outcome.text, outcome.phrases) = (definitions.to_json(), Vec::new());
    }
    written.push(manifest_file);
    outcome.files = written;
    outcome.tables = (compared.tables.into_iter())
        .map(|(name, verdict, differing_rows, duration)| TableVerdict {
            table: name.to_string(),
            verdict,
            differing_rows,
            duration,
        })
        .collect();
    Ok(outcome)
}

/// ACE's counts of tables, then the counts of all objects and those that are not identical.
fn summary(manifest: &Manifest) -> Value {
    let tables = || {
        manifest
            .objects
            .iter()
            .filter(|object| object.kind == "table")
    };
    let with = |status| tables().filter(move |table| table.status == status);
    let failed: Vec<_> = with(Status::Unknown).map(|table| &table.name).collect();
    let others = manifest
        .objects
        .iter()
        .filter(|object| object.status != Status::Identical);
    let others: Vec<_> = others
        .take(SUMMARIZED)
        .map(|o| json!({"kind": o.kind, "name": o.name, "status": o.status, "notes": o.notes}))
        .collect();
    json!({
        "tables_total": tables().count(),
        "tables_diffed": tables().filter(|table| table.rows.is_some()).count(),
        "tables_failed": failed.len(),
        "tables_skipped": with(Status::Skipped).count(),
        "failed_tables": failed,
        "counts": manifest.tally(),
        "not_identical": others,
    })
}
