//! `table-diff`: compare one table by scanning it.

use std::collections::BTreeMap;

use serde_json::json;

use super::options::{DiffOptions, Format, RowOptions, given, names, required};
use super::table_report::TableReport;
use super::{Target, Task};
use crate::compare::{self, Comparison, Request};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::link::Replication;
use crate::name::{self, TableName};
use crate::node::Session;
use crate::outcome::{Outcome, TableVerdict};
use crate::report::{diff_file, html, summary};
use crate::scan::Filter;
use crate::schema;
use crate::verdict::Verdict;

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct TableDiff {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    /// The table, as table or schema.table
    pub table: Option<String>,
    /// Compare only the rows that meet this SQL condition
    #[arg(short = 'F', long, value_name = "SQL", allow_hyphen_values = true)]
    pub table_filter: Option<String>,
    /// Compare only these columns, and the key
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub columns: Vec<String>,
    /// Leave these columns out
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub exclude_columns: Vec<String>,
    /// Match rows by these columns [default: the primary key, or another unique one]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub key: Vec<String>,
    /// The table's name on a node where it has another; repeat for each such node
    #[arg(long, value_name = "NODE=TABLE")]
    pub table_on: Vec<String>,
    /// Compare only this percentage of the keys, chosen at random
    #[arg(long, value_name = "PERCENT")]
    pub sample: Option<f64>,
    /// Compare only the rows that some node got from this origin: a node, a subscription or a number
    #[arg(long, value_name = "ORIGIN")]
    pub against_origin: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub rows: RowOptions,
    #[command(flatten)]
    #[serde(flatten)]
    pub options: DiffOptions,
}

impl Task for TableDiff {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, Some(&mut self.table))
    }

    fn validate(&self, cx: &Context) -> Result<()> {
        required(&self.table, "a table")?;
        self.other_names()?;
        self.request(cx).map(drop)
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let mut request = self.request(cx)?;
        let mut sessions = self.target.connect_to_compare(cx)?;
        let name = self.resolve(&mut sessions, &mut request)?;
        let replication = Replication::of(&mut sessions, std::slice::from_ref(&name))?.remove(0);
        if replication.scope().is_err() {
            return self.in_pairs(cx, sessions, &name, &request, &replication);
        }
        request.replication = Some(replication);
        let comparison = compare::table(cx, &mut sessions, &name, &request)?;
        drop(sessions);
        outcome(cx, &comparison, &self.options)
    }
}

impl TableDiff {
    fn request(&self, cx: &Context) -> Result<Request> {
        let mut request = self
            .options
            .request(cx, cx.settings.table_diff.max_diff_rows);
        self.rows.apply(&mut request)?;
        if self
            .sample
            .is_some_and(|percent| !(percent > 0.0 && percent <= 100.0))
        {
            return Err(Error::input(
                "--sample takes a percentage above 0 and up to 100",
            ));
        }
        request.sample = self.sample;
        request.filter = self.table_filter.as_deref().and_then(Filter::new);
        request.against_origin = given(&self.against_origin).map(Into::into);
        request.selection.columns = names(&self.columns);
        request.selection.exclude = names(&self.exclude_columns);
        request.selection.key = names(&self.key);
        Ok(request)
    }

    /// Each node of `--table-on`, with the name as typed.
    fn other_names(&self) -> Result<BTreeMap<&str, &str>> {
        let mut names = BTreeMap::new();
        for typed in &self.table_on {
            let (node, table) = typed.split_once('=').ok_or_else(|| {
                Error::input(format!("--table-on takes NODE=TABLE, not {typed:?}"))
            })?;
            if names.insert(node.trim(), table).is_some() {
                return Err(Error::input(format!("--table-on names {node} twice")));
            }
        }
        Ok(names)
    }

    /// Finds the table on the nodes that know it by the main name, and on each of the others.
    fn resolve(&self, sessions: &mut [Session], request: &mut Request) -> Result<TableName> {
        let others = self.other_names()?;
        for (&node, typed) in &others {
            let session = sessions
                .iter_mut()
                .find(|s| s.name() == node)
                .ok_or_else(|| {
                    Error::input(format!(
                        "--table-on names {node}, which is not among the nodes"
                    ))
                })?;
            let name = name::resolve(std::slice::from_mut(session), typed)?;
            request.table_names.insert(node.to_owned(), name);
        }
        let usual = match sessions.iter().position(|s| !others.contains_key(s.name())) {
            Some(first) if !others.is_empty() => &mut sessions[first..=first],
            _ => sessions,
        };
        name::resolve(usual, required(&self.table, "a table")?)
    }

    /// Where links send different parts of the table, only a link's two ends should be equal. A node
    /// that no link reaches is compared with the first that one does.
    fn in_pairs(
        &self,
        cx: &Context,
        sessions: Vec<Session>,
        name: &TableName,
        request: &Request,
        replication: &Replication,
    ) -> Result<Outcome> {
        let mut pairs: Vec<_> = replication
            .pairs()
            .into_keys()
            .map(<[usize; 2]>::from)
            .collect();
        for node in 0..sessions.len() {
            if !pairs.iter().any(|pair| pair.contains(&node)) {
                pairs.push([pairs[0][0].min(node), pairs[0][0].max(node)]);
            }
        }
        let mut idle: Vec<_> = sessions.into_iter().map(Some).collect();
        let mut parts = Vec::new();
        for pair in pairs {
            let mut ends: Vec<_> = pair.iter().filter_map(|&node| idle[node].take()).collect();
            parts.push(outcome(
                cx,
                &compare::table(cx, &mut ends, name, request)?,
                &self.options,
            )?);
            for (node, session) in pair.into_iter().zip(ends) {
                idle[node] = Some(session);
            }
        }
        Ok(together(name, parts))
    }
}

/// The outcomes for several pairs of nodes, as one.
fn together(name: &TableName, mut parts: Vec<Outcome>) -> Outcome {
    // The answer comes first, so a pair that matches must not lead.
    parts.sort_by_key(|part| std::cmp::Reverse(part.verdict.exit_status()));
    let verdict = Verdict::overall(parts.iter().map(|part| part.verdict.clone()));
    let tables = || parts.iter().flat_map(|part| &part.tables);
    let table = TableVerdict {
        table: name.to_string(),
        verdict: verdict.clone(),
        differing_rows: tables().map(|table| table.differing_rows).sum(),
        duration: tables().map(|table| table.duration).sum(),
    };
    let texts: Vec<_> = parts.iter().map(|part| part.text.as_str()).collect();
    let mut whole = Outcome::new(verdict, texts.join("\n\n")).with_summary(json!({
        "table": table.table,
        "differing_rows": table.differing_rows,
        "diff_pairs": tables().filter(|table| table.differing_rows > 0).count(),
        "pairs": parts.iter().map(|part| &part.summary).collect::<Vec<_>>(),
    }));
    whole.tables.push(table);
    let status = whole.verdict.exit_status();
    for part in parts {
        if status == 0 || part.verdict.exit_status() > 0 {
            whole.phrases.extend(part.phrases);
        }
        whole.files.extend(part.files);
    }
    whole
}

/// Writes a comparison's files, and puts its result into words.
pub fn outcome(cx: &Context, comparison: &Comparison, options: &DiffOptions) -> Result<Outcome> {
    let is_empty = comparison.rows.iter().all(|&rows| rows == 0);
    if is_empty && comparison.table.children() > 0 && comparison.verdict.exit_status() == 0 {
        let message = format!(
            "{} holds no rows of its own, and the tables that inherit from it were not compared",
            comparison.table.name
        );
        return Err(Error::input(message).help("compare those tables with database-diff or schema-diff, or compare a view that selects from this one"));
    }
    let summary = summary::of(comparison);
    let has_rows =
        matches!(comparison.verdict, Verdict::Different) || !comparison.unsettled.is_empty();
    let file = has_rows
        .then(|| diff_file::write(cx, comparison, &summary, "diffs"))
        .transpose()?;
    let page = (options.output == Some(Format::Html))
        .then(|| {
            let objects = schema::object_of(comparison, file.as_deref());
            html::table(cx, comparison, &objects, file.as_deref())
        })
        .transpose()?;
    let mut report = TableReport::new(comparison, summary, file)?;
    report.page = page;
    Ok(report.outcome())
}
