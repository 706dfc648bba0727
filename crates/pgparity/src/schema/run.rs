//! One run over many objects: each check in turn, none of which can stop the others.

use jiff::Timestamp;

use super::definitions::Definitions;
use super::findings::{Finding, Findings};
use super::inventory::{Choice, Inventory, Scope, kind_of};
use super::rows::{self, Compared};
use super::{large_objects, sequences};
use crate::compare::Request;
use crate::context::Context;
use crate::error::{Kind, Result};
use crate::link::{self, Mechanism};
use crate::node::Session;
use crate::report::manifest::{FORMAT_VERSION, Manifest, Replication};
use crate::verdict::Verdict;

/// A kind of thing that is compared.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    clap::ValueEnum,
    serde::Serialize,
    serde::Deserialize,
    utoipa::ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    /// The rows of tables
    #[value(aliases = ["table", "rows", "data"])]
    Tables,
    /// The rows of materialized views
    #[value(aliases = ["materialized-view", "materialized_views", "matviews"])]
    #[serde(alias = "materialized_views")]
    MaterializedViews,
    /// How far each sequence has got
    #[value(alias = "sequence")]
    Sequences,
    /// The contents of large objects
    #[value(aliases = ["large-object", "large_objects"])]
    #[serde(alias = "large_objects")]
    LargeObjects,
    /// The definition of every object
    #[value(aliases = ["definition", "ddl"])]
    Definitions,
    /// Owners and privileges, within definitions and large objects
    #[value(alias = "grant")]
    Grants,
}

impl Check {
    fn name(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self);
        value
            .map(|value| value.get_name().to_owned())
            .unwrap_or_default()
    }
}

pub struct Plan<'a> {
    pub scope: Scope<'a>,
    pub choice: Choice,
    /// What the command compares, and what of that the user left out.
    pub checks: &'a [Check],
    pub skip: &'a [Check],
    pub request: Request,
    /// Whether to keep what the web page needs.
    pub html: bool,
}

impl Plan<'_> {
    pub fn has(&self, check: Check) -> bool {
        self.checks.contains(&check) && !self.skip.contains(&check)
    }
}

pub struct Finished {
    pub verdict: Verdict,
    pub manifest: Manifest,
    pub compared: Compared,
    pub definitions: Option<Definitions>,
}

pub fn run(cx: &Context, sessions: &mut [Session], plan: &Plan) -> Result<Finished> {
    let start_time = Timestamp::now();
    let settle = |sessions: &mut [Session]| settle(cx, sessions, &plan.request);
    let mut inventory = Inventory::take(sessions, plan.scope, &cx.settings, &plan.choice)?;
    if !inventory.is_on_every_node() && settle(sessions)? {
        inventory = Inventory::take(sessions, plan.scope, &cx.settings, &plan.choice)?;
    }
    let mut findings = Findings::default();
    for (name, entry) in &inventory.relations {
        let reason = entry
            .skipped
            .filter(|_| inventory.whole || plan.has(Check::Definitions) || entry.is("rp"));
        let unread = (entry.is("S") && plan.skip.contains(&Check::Sequences))
            .then_some("position left out by --skip");
        if let Some(reason) = reason.or(unread) {
            findings.add(
                &name.into(),
                kind_of(entry),
                Finding::Skipped(reason.into()),
            );
        }
    }

    let grants = plan.has(Check::Grants);
    let mut definitions = None;
    for check in [Check::Definitions, Check::Sequences, Check::LargeObjects] {
        if !plan.has(check) {
            continue;
        }
        let result = rows::reconnect(cx, sessions).and_then(|()| match check {
            Check::Sequences => sequences::compare(sessions, &inventory, &mut findings, settle),
            Check::LargeObjects => large_objects::compare(sessions, grants, &mut findings, settle),
            _ => {
                let mut read = Definitions::read(sessions, &inventory, grants)?;
                if !read.all_equal() && settle(sessions)? {
                    read = Definitions::read(sessions, &inventory, grants)?;
                }
                definitions.insert(read).report(&mut findings);
                Ok(())
            }
        });
        match result {
            Err(error) if error.kind == Kind::Cancelled => return Err(error),
            Err(error) => findings.failed(&check.name(), error),
            Ok(()) => {}
        }
    }
    let compared = rows::compare(cx, sessions, &inventory, plan, &mut findings)?;

    // The links are only shown, so a node that has been lost must not cost the findings.
    let links = link::discover(sessions).map(|topology| topology.links);
    let verdict = findings.verdict()?;
    let identity = |s: &Session| (s.name().to_owned(), s.server.identity.clone());
    let manifest = Manifest {
        format_version: FORMAT_VERSION,
        command: match plan.scope {
            Scope::Database => "database-diff",
            Scope::Schema(_) if plan.has(Check::Definitions) => "schema-diff --ddl-only",
            Scope::Schema(_) => "schema-diff",
            Scope::Set(_) => "repset-diff",
        }
        .to_owned(),
        subject: match plan.scope {
            Scope::Database => sessions[0].server.identity.database.clone(),
            Scope::Schema(_) => inventory.schemas.iter().cloned().collect(),
            Scope::Set(name) => name.to_owned(),
        },
        verdict: verdict.word().to_owned(),
        nodes: inventory.nodes,
        databases: sessions.iter().map(identity).collect(),
        start_time: start_time.to_string(),
        end_time: Timestamp::now().to_string(),
        skipped_kinds: plan.skip.iter().map(|check| check.name()).collect(),
        table_filter: plan
            .request
            .filter
            .as_ref()
            .map(|filter| filter.text().to_owned()),
        replication: match links {
            Ok(links) => links.iter().map(Replication::from).collect(),
            Err(error) => vec![Replication {
                link: format!("not known: {}", error.message),
                running: false,
            }],
        },
        objects: findings.into_objects(),
    };
    Ok(Finished {
        verdict,
        manifest,
        compared,
        definitions,
    })
}

/// Waits for the links that carry more than rows, and says whether there are any.
fn settle(cx: &Context, sessions: &mut [Session], request: &Request) -> Result<bool> {
    let mut links = link::discover(sessions)?.links;
    links.retain(|link| matches!(link.mechanism, Mechanism::Physical | Mechanism::Spock));
    link::catch_up(cx, sessions, &mut links, request.settle_timeout())?;
    Ok(!links.is_empty())
}
