//! `mtree update` and `mtree listen`: keep trees current, once or until stopped.

use std::time::Instant;

use serde_json::json;

use super::{Patience, Tracked, each_table};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::job::{Target, Task};
use crate::name::TableName;
use crate::outcome::Outcome;
use crate::report::terminal::grid;
use crate::tree::{Ready, Trees, listen};
use crate::verdict::Verdict;
use crate::{parallel, text};

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct Update {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    #[command(flatten)]
    #[serde(flatten)]
    pub tables: Tracked,
    /// Apply only the changes that have been read already
    #[arg(short = 'U', long)]
    pub skip_cdc: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub patience: Patience,
    #[arg(short, long, hide = true)]
    #[serde(skip)]
    max_cpu_ratio: Option<f64>,
    #[arg(short = 'l', long, hide = true)]
    #[serde(skip)]
    rebalance: bool,
}

impl Task for Update {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, self.tables.subject())
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let started = Instant::now();
        let mut sessions = self.target.connect(cx)?;
        let tables = self.tables.resolve(cx, &mut sessions)?;
        let mut trees = Trees::open(cx, &mut sessions, self.patience.limit(cx))?;
        if !self.skip_cdc {
            trees.catch_up(cx, &mut sessions)?;
        }
        let (updated, failure) = each_table(tables, |name| trees.update(cx, &mut sessions, name))?;
        Ok(outcome("Updated", &updated, failure, started)
            .with_summary(json!({ "nodes_processed": sessions.len() })))
    }
}

/// Says what was done to each tree.
pub(super) fn outcome(
    verb: &str,
    tables: &[(TableName, Vec<Ready>)],
    failure: Option<Error>,
    started: Instant,
) -> Outcome {
    let line = |name: &TableName, tree: &Ready| {
        let work = match (&tree.work.rebuilt, tree.work.leaves_rehashed) {
            (Some(_), _) => "every row".to_owned(),
            (None, 0) => "nothing".to_owned(),
            (None, 1) => "1 leaf".to_owned(),
            (None, leaves) => format!("{} leaves", text::count(leaves)),
        };
        vec![
            name.to_string(),
            tree.node.clone(),
            text::count(tree.rows),
            work,
        ]
    };
    let lines = tables
        .iter()
        .flat_map(|(name, trees)| trees.iter().map(move |tree| line(name, tree)));
    let text = format!(
        "{} {verb} the trees of {}  ({})\n\n{}",
        if failure.is_some() { "?" } else { "✔" },
        text::plural(tables.len() as u64, "table"),
        text::seconds(started.elapsed()),
        grid(
            ["table", "node", "rows", "hashed"].map(String::from).into(),
            lines.collect()
        ),
    );
    let summaries: Vec<_> = tables
        .iter()
        .map(|(name, trees)| json!({ "table": name.to_string(), "trees": trees }))
        .collect();
    let trees = tables.iter().flat_map(|(_, trees)| trees);
    let block_size = trees.map(|tree| tree.leaf_rows).max();
    Outcome::new(failure.map_or(Verdict::Done, Verdict::Unknown), text)
        .with_summary(json!({ "tables": summaries, "block_size": block_size.unwrap_or(0) }))
}

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct Listen {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
}

impl Task for Listen {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, None)
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        // One node's lasting failure stops the others, so that it cannot go unnoticed.
        let cx = &Context {
            cancel: cx.cancel.child(),
            ..cx.clone()
        };
        parallel::each(&self.target.nodes(cx)?, |node| {
            listen::listen(cx, node).inspect_err(|_| cx.cancel.cancel())
        })?;
        Ok(Outcome::new(Verdict::Done, "Stopped listening"))
    }
}
