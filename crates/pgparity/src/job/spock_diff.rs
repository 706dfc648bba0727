//! `spock-diff`: whether the nodes are set up to replicate to each other in the same way.

use serde_json::{Map, json};

use super::options::Format;
use super::{Target, Task};
use crate::context::Context;
use crate::error::Result;
use crate::files;
use crate::files::write_json;
use crate::outcome::Outcome;
use crate::schema::setup::compare::Pair;
use crate::schema::setup::{self, Setup};
use crate::text::plural;
use crate::verdict::Verdict;

const FORMAT_VERSION: u32 = 1;

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct SpockDiff {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    /// Accepted as in ACE, where it has no effect either.
    #[arg(short, long, hide = true)]
    pub output: Option<Format>,
}

impl Task for SpockDiff {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, None)
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let mut sessions = self.target.connect_to_compare(cx)?;

        let (mechanism, setups) = setup::read(&mut sessions, &cx.settings)?;
        let nodes: Vec<_> = sessions.iter().map(|session| session.name()).collect();
        let sides: Vec<_> = nodes.iter().copied().zip(&setups).collect();

        let (mut diffs, mut lines, mut verdicts) = (Map::new(), Vec::new(), Vec::new());
        for (at, &left) in sides.iter().enumerate() {
            for &right in &sides[at + 1..] {
                let pair = Pair::of(mechanism, [left, right]);
                diffs.insert(format!("{}/{}", left.0, right.0), pair.to_json());
                lines.extend(pair.lines);
                verdicts.push(
                    pair.agreed
                        .map_or(Verdict::Different, |same| Verdict::Identical(same.into())),
                );
            }
        }
        let differing = verdicts
            .iter()
            .filter(|v| matches!(v, Verdict::Different))
            .count();
        let configs: Map<_, _> = sides
            .iter()
            .map(|(node, setup)| (node.to_string(), setup.to_json()))
            .collect();
        let file = write_json(
            &cx.out_dir,
            &format!("spock_diffs-{}", files::timestamp()),
            &json!({
                "format_version": FORMAT_VERSION,
                "mechanism": mechanism,
                "spock_config": configs,
                "diffs": diffs,
            }),
        )?;

        let (kind, count) = (mechanism.word(), plural(lines.len() as u64, "difference"));
        let mut text = match differing {
            0 => format!("✔ REPLICATION SET-UPS MATCH  {kind}\n"),
            _ => format!(
                "✘ REPLICATION SET-UPS DO NOT MATCH  {kind}  {count}\n\n  {}\n",
                lines.join("\n  ")
            ),
        };
        text.extend(sides.iter().map(|&(node, setup)| listing(node, setup)));
        let written = format!("Diff report written to {}", file.display());
        let mut outcome = Outcome::new(Verdict::overall(verdicts), format!("{text}\n{written}"))
            .with_summary(json!({"nodes": nodes, "mechanism": mechanism, "diff_pairs": differing, "diff_file": file}));
        (outcome.phrases, outcome.files) = (vec![written], vec![file]);
        Ok(outcome)
    }
}

fn listing(node: &str, setup: &Setup) -> String {
    let mut lines = vec![format!("\n{node}")];
    for subscription in &setup.subscriptions {
        lines.push(format!(
            "subscription {} to {}: {}",
            subscription.sub_name,
            subscription
                .provider_node
                .as_deref()
                .unwrap_or("another server"),
            Vec::from_iter(subscription.replication_sets.iter().cloned()).join(", "),
        ));
    }
    for set in &setup.sets {
        lines.push(format!(
            "offers {}: {}",
            set.name,
            plural(set.members.len() as u64, "table")
        ));
    }
    lines.extend(setup.hints().iter().map(|hint| format!("hint: {hint}")));
    lines.join("\n  ") + "\n"
}
