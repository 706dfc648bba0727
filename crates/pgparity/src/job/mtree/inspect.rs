//! `mtree status` and `mtree verify`: look at trees, and check them.

use jiff::Timestamp;
use serde_json::json;

use super::{Patience, Tracked, each_table};
use crate::context::Context;
use crate::error::Result;
use crate::job::{Target, Task};
use crate::outcome::Outcome;
use crate::report::terminal::grid;
use crate::tree::status::{self, NodeStatus};
use crate::tree::{Trees, preflight};
use crate::verdict::Verdict;
use crate::{parallel, text};

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct Status {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
}

impl Task for Status {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, None)
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let nodes = parallel::each(&mut self.target.connect(cx)?, |session| {
            preflight::admit_caller(session)?;
            status::of_node(cx, session)
        })?;
        let paragraphs: Vec<_> = nodes.iter().map(describe).collect();
        Ok(Outcome::new(Verdict::Done, paragraphs.join("\n\n"))
            .with_summary(json!({ "nodes": nodes })))
    }
}

fn describe(NodeStatus { node, slot, trees }: &NodeStatus) -> String {
    let Some(slot) = slot else {
        return format!("{node}: no trees");
    };
    let age = |time: Option<Timestamp>| {
        time.map_or("-".to_owned(), |time| {
            let seconds = Timestamp::now().duration_since(time).as_secs().max(0);
            format!("{:#} ago", jiff::SignedDuration::from_secs(seconds))
        })
    };
    let lines = trees.iter().map(|tree| {
        vec![
            tree.table.clone(),
            tree.rows.map_or("-".to_owned(), text::count),
            age(tree.built_at),
            age(tree.as_of),
            text::count(tree.pending_marks),
            tree.stale
                .as_ref()
                .map_or("ok".to_owned(), |reason| format!("stale: {reason}")),
        ]
    });
    format!(
        "{node}: the slot {} retains {} of WAL, of which {} is unread{}\n{}",
        slot.name,
        text::bytes(slot.retained_bytes),
        text::bytes(slot.lag_bytes.min(slot.retained_bytes)),
        if slot.active {
            "; it is being read now"
        } else {
            ""
        },
        grid(
            [
                "table",
                "rows",
                "built",
                "drained",
                "pending marks",
                "state"
            ]
            .map(String::from)
            .into(),
            lines.collect()
        ),
    )
}

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct Verify {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    #[command(flatten)]
    #[serde(flatten)]
    pub tables: Tracked,
    #[command(flatten)]
    #[serde(flatten)]
    pub patience: Patience,
}

impl Task for Verify {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, self.tables.subject())
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let mut sessions = self.target.connect(cx)?;
        let tables = self.tables.resolve(cx, &mut sessions)?;
        let mut trees = Trees::open(cx, &mut sessions, self.patience.limit(cx))?;
        let (checked, failure) = each_table(tables, |name| {
            trees.catch_up(cx, &mut sessions)?;
            trees.verify(cx, &mut sessions, name)
        })?;
        let mut lines = Vec::new();
        for (name, tree) in checked
            .iter()
            .flat_map(|(name, trees)| trees.iter().map(move |tree| (name, tree)))
        {
            let (node, in_heap) = (&tree.node, text::plural(tree.heap_rows, "row"));
            lines.push(match tree.sound {
                true => format!("✔ {node}: the tree of {name} matches the table ({in_heap})"),
                false => format!(
                    "✘ {node}: the tree of {name} ({}) does not match the table ({in_heap})",
                    text::plural(tree.tree_rows, "row")
                ),
            });
        }
        let sound = checked
            .iter()
            .all(|(_, trees)| trees.iter().all(|tree| tree.sound));
        if !sound {
            lines.push(
                "\nRows changed without passing through the WAL, or the tree was damaged. It is now marked \
                 stale: run mtree table-diff to rebuild it and see whether rows differ."
                    .to_owned(),
            );
        }
        let verdict = failure.map_or(
            if sound {
                Verdict::Done
            } else {
                Verdict::Different
            },
            Verdict::Unknown,
        );
        let tables: Vec<_> = checked
            .iter()
            .map(|(name, trees)| json!({ "table": name.to_string(), "trees": trees }))
            .collect();
        Ok(Outcome::new(verdict, lines.join("\n")).with_summary(json!({ "tables": tables })))
    }
}
