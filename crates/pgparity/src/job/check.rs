//! `check`: the nodes, their links, and every missing setting or grant at once.

use std::fmt::Write;

use serde_json::json;

use super::{Target, Task};
use crate::check::{self, Feature, Lack, Survey, collation};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::link::{self, Link, State};
use crate::node::{self, Session};
use crate::outcome::Outcome;
use crate::tree::preflight;
use crate::verdict::Verdict;
use crate::{parallel, text};

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct Check {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
}

impl Task for Check {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, None)
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let (mut sessions, mut down) = (Vec::new(), Vec::new());
        let nodes = self.target.nodes(cx)?;
        for opened in parallel::each(&nodes, |node| Ok(Session::open(node, &cx.cancel)))? {
            match opened {
                Ok(session) => sessions.push(session),
                Err(error) => down.push(error),
            }
        }
        node::refuse_twins(&sessions)?;
        let links = link::discover(&mut sessions)?.links;
        let surveys = parallel::each(&mut sessions, |session| {
            check::survey(session, &cx.settings.mtree.schema)
        })?;
        let mut lacks = Vec::new();
        for (at, (session, survey)) in sessions.iter_mut().zip(&surveys).enumerate() {
            let touches = |link: &&Link| link.source == Some(at) || link.target == at;
            lacks.extend(survey.lacks(session, &links.iter().filter(touches).collect::<Vec<_>>()));
            let for_trees = preflight::of_node(session, &cx.settings).unwrap_or_else(|e| vec![e]);
            lacks.extend(for_trees.into_iter().map(|error| Lack {
                feature: Feature::Trees,
                node: session.name().to_owned(),
                problem: error.message,
                remedy: error.help.unwrap_or_default(),
            }));
        }
        cx.check_cancel()?;
        let surveyed = sessions.iter().zip(&surveys);
        let warnings = collation::warnings(surveyed.map(|(s, v)| (s.name(), &v.collations[..])));
        let findings = Findings {
            nodes: sessions.iter().zip(&surveys).map(NodeLine::new).collect(),
            unreachable: down.iter().map(|error| error.message.clone()).collect(),
            links,
            warnings,
            missing: lacks,
        };
        let verdict = match down.into_iter().next() {
            Some(first) => Verdict::Unknown(Error {
                message: format!(
                    "{} of {} could not be checked",
                    findings.unreachable.len(),
                    text::plural(nodes.len() as u64, "node")
                ),
                ..first
            }),
            None => Verdict::Done,
        };
        Ok(Outcome::new(verdict, findings.in_words()).with_summary(json!(findings)))
    }
}

#[derive(serde::Serialize)]
struct Findings {
    nodes: Vec<NodeLine>,
    unreachable: Vec<String>,
    links: Vec<Link>,
    warnings: Vec<String>,
    missing: Vec<Lack>,
}

#[derive(serde::Serialize)]
struct NodeLine {
    name: String,
    version: String,
    role: &'static str,
    database: String,
    user: String,
    encoding: String,
    collation: String,
}

impl NodeLine {
    fn new((session, survey): (&Session, &Survey)) -> Self {
        let server = &session.server;
        Self {
            name: session.name().to_owned(),
            version: survey.version.clone(),
            role: if server.in_recovery {
                "standby"
            } else {
                "primary"
            },
            database: server.identity.database.clone(),
            user: survey.user.clone(),
            encoding: server.encoding.clone(),
            collation: survey.collations[0].name.clone(),
        }
    }
}

impl Findings {
    fn in_words(&self) -> String {
        let mut out = String::from("Nodes\n");
        let width = self.nodes.iter().map(|n| n.name.chars().count()).max();
        let width = width.unwrap_or(0);
        for n in &self.nodes {
            _ = writeln!(
                out,
                "  ✔ {:width$}  PostgreSQL {} {}, database {} ({}, {}), as {}",
                n.name, n.version, n.role, n.database, n.encoding, n.collation, n.user
            );
        }
        for cause in &self.unreachable {
            _ = writeln!(out, "  ✘ {cause}");
        }
        if self.nodes.is_empty() {
            return out;
        }
        out += "\nReplication\n";
        if self.links.is_empty() {
            out += "  no links between these nodes\n";
        }
        for link in &self.links {
            _ = writeln!(out, "  {} {link}", mark(link.state == State::Running));
        }
        if !self.warnings.is_empty() {
            _ = writeln!(out, "\nCollations\n  ! {}", self.warnings.join("\n  ! "));
        }
        out += "\nFeatures\n";
        for feature in Feature::ALL {
            let lacks = self.missing.iter().filter(|lack| lack.feature == feature);
            _ = writeln!(
                out,
                "  {} {}",
                mark(lacks.clone().count() == 0),
                feature.title()
            );
            for lack in lacks {
                _ = writeln!(out, "      {}: {}", lack.node, lack.problem);
                _ = writeln!(out, "        help: {}", lack.remedy);
            }
        }
        out
    }
}

fn mark(good: bool) -> char {
    if good { '✔' } else { '✘' }
}
