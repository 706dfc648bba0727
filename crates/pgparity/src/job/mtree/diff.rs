//! `mtree table-diff`: compare tables by their trees.

use serde_json::json;

use super::{Patience, Tracked, each_table};
use crate::context::Context;
use crate::error::Result;
use crate::job::options::{DiffOptions, RowOptions};
use crate::job::{Target, Task, table_diff};
use crate::outcome::Outcome;
use crate::tree::Trees;
use crate::verdict::Verdict;

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct TreeDiff {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    #[command(flatten)]
    #[serde(flatten)]
    pub tables: Tracked,
    /// Compare the trees as they stand. That can find differences, but never proves there are none
    #[arg(short = 'U', long)]
    pub skip_cdc: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub patience: Patience,
    #[command(flatten)]
    #[serde(flatten)]
    pub options: DiffOptions,
    #[command(flatten)]
    #[serde(flatten)]
    pub rows: RowOptions,
}

impl Task for TreeDiff {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, self.tables.subject())
    }

    fn validate(&self, _: &Context) -> Result<()> {
        self.rows.apply(&mut Default::default())
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let mut request = self
            .options
            .request(cx, cx.settings.mtree.diff.max_diff_rows);
        self.rows.apply(&mut request)?;
        let mut sessions = self.target.connect_to_compare(cx)?;
        let tables = self.tables.resolve(cx, &mut sessions)?;
        let mut trees = Trees::open(cx, &mut sessions, self.patience.limit(cx))?;
        if !self.skip_cdc {
            trees.catch_up(cx, &mut sessions).map_err(|mut error| {
                match tables.as_slice() {
                    [(name, _)] => error.message += &format!(", so {name} was not compared"),
                    _ => error.message += ", so no table was compared",
                }
                error
            })?;
        }
        let skipped: Vec<_> = sessions
            .iter()
            .filter(|_| self.skip_cdc)
            .map(|s| s.name().to_owned())
            .collect();
        let (compared, failure) = each_table(tables, |name| {
            let comparison = trees.compare(cx, &mut sessions, name, &request)?;
            let pairs = comparison.differences.pairs().count();
            let outcome = table_diff::outcome(cx, &comparison, &self.options)?;
            Ok(outcome
                .with_summary(json!({ "mismatched_pairs": pairs, "cdc_skipped_nodes": skipped })))
        })?;
        let mut outcomes: Vec<_> = compared.into_iter().map(|(_, outcome)| outcome).collect();
        Ok(match self.tables.table {
            Some(_) => outcomes.remove(0),
            None => together(outcomes, failure.map(Verdict::Unknown)),
        })
    }
}

fn together(outcomes: Vec<Outcome>, failure: Option<Verdict>) -> Outcome {
    let verdicts = failure
        .into_iter()
        .chain(outcomes.iter().map(|outcome| outcome.verdict.clone()));
    let mut whole = Outcome::new(Verdict::overall(verdicts), "");
    let mut summaries = Vec::new();
    for mut outcome in outcomes {
        let gap = if outcome.text.contains('\n') {
            "\n\n"
        } else {
            "\n"
        };
        whole.text += &(outcome.text + gap);
        whole.phrases.append(&mut outcome.phrases);
        whole.tables.append(&mut outcome.tables);
        whole.files.append(&mut outcome.files);
        outcome
            .summary
            .insert("verdict".into(), json!(outcome.verdict));
        summaries.push(outcome.summary);
    }
    whole.text.truncate(whole.text.trim_end().len());
    whole.with_summary(json!({ "tables": summaries }))
}
