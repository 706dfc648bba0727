//! Replication links between nodes, and waiting for them.
//!
//! Nodes are positions in the slice of sessions that the links were discovered on. Every function
//! here runs transactions of its own, so none may be open.

mod discover;
mod facts;
mod replication;
mod route;
mod stalled;
mod wait;

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use discover::discover;
pub use replication::{Replication, Scope};
pub use route::Route;
pub use stalled::Stalled;
pub use wait::{Wait, catch_up};

use crate::sql::Sql;
use crate::text;

/// How long rows in flight are waited for, unless the user says otherwise.
pub const SETTLE_TIMEOUT: Duration = Duration::from_secs(60);

/// How the nodes replicate to each other.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    pub links: Vec<Link>,
    /// For each node, the names of the replication origins that its commits can carry.
    pub origins: Vec<Origins>,
}

pub type Origins = HashMap<u32, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mechanism {
    Native,
    Physical,
    Pglogical,
    Spock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    /// The subscription is disabled, or the standby's replay is paused.
    Disabled,
    /// It should run, but nothing is streaming.
    Failing,
}

/// One stream of changes into a node.
#[derive(Clone, Debug, Serialize)]
pub struct Link {
    pub mechanism: Mechanism,
    /// The subscription, where there is one and the role may see its name.
    pub name: Option<String>,
    /// `None` if the changes come from a server that is not among the nodes.
    #[serde(skip)]
    pub source: Option<usize>,
    #[serde(skip)]
    pub target: usize,
    /// The names of `source` and `target`.
    pub from: Option<String>,
    pub to: String,
    pub state: State,
    /// The WAL that the target has yet to confirm, when last looked at.
    pub lag_bytes: Option<u64>,
    /// Whether a wait gave up on the link, because it is stopped with changes still to apply.
    pub stalled: bool,
    /// Whether changes that reached the source by replication, or under any other replication
    /// origin, are sent on. It is taken to be so where the role may not see.
    #[serde(skip)]
    pub forwards_origins: bool,
    #[serde(skip)]
    pub slot: Option<String>,
    /// The subscription's OID, and its publications or replication sets, if the role may see them.
    #[serde(skip)]
    subscribed: Option<(u32, Vec<String>)>,
}

impl Mechanism {
    pub fn word(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Physical => "physical",
            Self::Pglogical => "pglogical",
            Self::Spock => "spock",
        }
    }

    /// The tables of an extension that say what its links carry.
    pub fn catalogs(self) -> [String; 6] {
        let tables = [
            "node",
            "local_node",
            "subscription",
            "local_sync_status",
            "replication_set",
            "replication_set_table",
        ];
        tables.map(|table| format!("{}.{table}", self.word()))
    }

    /// The schema of an extension, which has the extension's name.
    fn schema(self) -> Sql {
        Sql::trusted(self.word())
    }
}

impl Link {
    /// `east -> west`.
    pub fn ends(&self) -> String {
        let from = self.from.as_deref().unwrap_or("another server");
        format!("{from} -> {}", self.to)
    }

    /// Whether the target may lack changes even after a wait.
    pub fn may_hold_changes(&self) -> bool {
        self.stalled || self.source.is_none()
    }

    /// Whether the role may read which tables, rows and columns the link carries.
    pub fn is_readable(&self) -> bool {
        self.mechanism == Mechanism::Physical || self.subscribed.is_some()
    }
}

/// `east -> west (native orders_sub): disabled, 1.20 MB behind`.
impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}", self.ends(), self.mechanism.word())?;
        if let Some(name) = &self.name {
            write!(f, " {name}")?;
        }
        f.write_str(match self.state {
            State::Running => "): running",
            State::Disabled => "): disabled",
            State::Failing => "): failing",
        })?;
        match self.lag_bytes {
            Some(0) => f.write_str(", caught up"),
            Some(lag) => write!(f, ", {} behind", text::bytes(lag)),
            None => f.write_str(", lag unknown"),
        }
    }
}

/// For each node, how many of the links a change made on `start` crosses to get there.
pub fn hops_from<'a>(
    start: usize,
    links: impl IntoIterator<Item = &'a Link> + Clone,
) -> HashMap<usize, usize> {
    let mut hops = HashMap::from([(start, 0)]);
    for hop in 0.. {
        let known = hops.len();
        for link in links.clone() {
            let arrived = link.source.and_then(|source| hops.get(&source)) == Some(&hop);
            if arrived && (hop == 0 || link.forwards_origins) {
                hops.entry(link.target).or_insert(hop + 1);
            }
        }
        if hops.len() == known {
            break;
        }
    }
    hops
}

/// Whether an origin is that of a node which is not connected. The origin then goes by the name of
/// its subscription, which by custom has the node's name as a word.
pub fn names_origin(origin: &str, node: &str) -> bool {
    origin.match_indices(node).any(|(at, _)| {
        !origin[..at].ends_with(char::is_alphanumeric)
            && !origin[at + node.len()..].starts_with(char::is_alphanumeric)
    })
}
