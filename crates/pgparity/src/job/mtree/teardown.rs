//! `mtree teardown` and `mtree teardown-table`: leave nothing behind.

use serde_json::json;

use super::Patience;
use crate::cdc::Deadline;
use crate::context::Context;
use crate::error::{Error, Kind, Result};
use crate::job::options::required;
use crate::job::{Target, Task};
use crate::name::{self, TableName};
use crate::node::Session;
use crate::outcome::Outcome;
use crate::parallel;
use crate::tree::{self, preflight};
use crate::verdict::Verdict;

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct Teardown {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    #[command(flatten)]
    #[serde(flatten)]
    pub patience: Patience,
}

impl Task for Teardown {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, None)
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let deadline = Deadline::after(self.patience.limit(cx));
        let lines = parallel::each(&mut self.target.connect(cx)?, |session| {
            preflight::admit_caller(session)?;
            Ok(match tree::remove_all(cx, session, deadline)? {
                Some(store) => format!(
                    "{}: removed the trees, the publication {} and the slot {}",
                    session.name(),
                    store.publication,
                    store.slot
                ),
                None => format!("{}: there was nothing to remove", session.name()),
            })
        })?;
        Ok(Outcome::new(Verdict::Done, lines.join("\n")))
    }
}

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct TeardownTable {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    /// The table, as table or schema.table; it need not exist any more
    pub table: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub patience: Patience,
}

impl Task for TeardownTable {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, Some(&mut self.table))
    }

    fn validate(&self, _cx: &Context) -> Result<()> {
        required(&self.table, "a table").map(drop)
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let deadline = Deadline::after(self.patience.limit(cx));
        let mut sessions = self.target.connect(cx)?;
        let name = resolve_even_if_dropped(cx, &mut sessions, required(&self.table, "a table")?)?;
        let lines = parallel::each(&mut sessions, |session| {
            preflight::admit_caller(session)?;
            Ok(match tree::remove_one(cx, session, &name, deadline)? {
                true => format!("{}: removed the tree of {name}", session.name()),
                false => format!("{}: {name} had no tree", session.name()),
            })
        })?;
        let mut text = lines.join("\n");
        if tree::tracked(cx, &mut sessions)?.concat().is_empty() {
            text += "\nNo tree is left, but a slot retains WAL until mtree teardown removes it.";
        }
        Ok(Outcome::new(Verdict::Done, text).with_summary(json!({ "table": name.to_string() })))
    }
}

fn resolve_even_if_dropped(
    cx: &Context,
    sessions: &mut [Session],
    typed: &str,
) -> Result<TableName> {
    let missing = match name::resolve(sessions, typed) {
        Err(error) if error.kind == Kind::Input => error,
        found => return found,
    };
    let (schema, table) = name::parse_name(typed).ok_or(missing.clone())?;
    let means = |part: &name::Part, name: &String| [&part.exact, &part.folded].contains(&name);
    let mut names = tree::tracked(cx, sessions)?.concat();
    names.retain(|name| {
        means(&table, &name.table)
            && schema
                .as_ref()
                .is_none_or(|schema| means(schema, &name.schema))
    });
    names.sort();
    names.dedup();
    match names.as_slice() {
        [] => Err(missing),
        [only] => Ok(only.clone()),
        [a, b, ..] => {
            Err(Error::input(format!("{typed} could mean {a} or {b}")).help("give the exact name"))
        }
    }
}
