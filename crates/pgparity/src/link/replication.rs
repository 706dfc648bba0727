//! How one table is replicated, and so which of its rows and columns should be equal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Link, Route, Topology, discover};
use crate::error::{Error, Result};
use crate::name::TableName;
use crate::node::Session;
use crate::sql;
use crate::sql::Sql;

#[derive(Clone, Debug, Default)]
pub struct Replication {
    /// Every link into the nodes, whatever it carries.
    pub links: Arc<Vec<Link>>,
    /// The links that carry the table.
    pub routes: Vec<Route>,
    origins: Arc<Vec<super::Origins>>,
}

/// The part of a table that its links send. The default is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    pub filter: Option<Sql>,
    pub columns: Option<BTreeSet<String>>,
}

impl Scope {
    /// What either of two links sends.
    fn or(self, other: Self) -> Self {
        let either = |(a, b): (Sql, Sql)| match a == b {
            true => a,
            false => sql!("({a} or {b})", a, b),
        };
        Self {
            filter: self.filter.zip(other.filter).map(either),
            columns: self.columns.zip(other.columns).map(|(a, b)| &a | &b),
        }
    }
}

impl Replication {
    /// Discovers the links once, for any number of tables.
    pub fn of(sessions: &mut [Session], tables: &[TableName]) -> Result<Vec<Self>> {
        let topology = discover(sessions)?;
        let routes = topology.routes(sessions, tables)?;
        let Topology { links, origins } = topology;
        let (links, origins) = (Arc::new(links), Arc::new(origins));
        let of_table = |routes| Self {
            links: links.clone(),
            routes,
            origins: origins.clone(),
        };
        Ok(routes.into_iter().map(of_table).collect())
    }

    /// For a view, or a table that goes by other names: any link may bear on its rows.
    pub fn assume_every_link(&mut self) {
        let routes = self.links.iter().map(Route::whole).collect();
        self.routes = Route::without_upstream(routes, self.origins.len());
    }

    /// The name for a node's origin number: `local`, a node's name, or else the number.
    pub fn origin_name<'a>(&'a self, node: usize, number: &'a str) -> &'a str {
        let known = || self.origins.get(node)?.get(&number.parse().ok()?);
        match number {
            "0" => "local",
            _ => known().map_or(number, String::as_str),
        }
    }

    /// A node's origin numbers, each with its name.
    pub fn origins(&self, node: usize) -> impl Iterator<Item = (u32, &str)> {
        let origins = self.origins.get(node).into_iter().flatten();
        origins.map(|(number, name)| (*number, name.as_str()))
    }

    /// Whether a link that carries the table starts at the node.
    pub fn is_sent_by(&self, node: usize) -> bool {
        self.routes.iter().any(|r| r.link.source == Some(node))
    }

    /// Each pair of linked nodes, lower first, with what is sent between them.
    pub fn pairs(&self) -> BTreeMap<(usize, usize), Scope> {
        let mut pairs = BTreeMap::<_, Scope>::new();
        for route in &self.routes {
            let (Some(source), target) = (route.link.source, route.link.target) else {
                continue;
            };
            let pair = (source.min(target), source.max(target));
            let scope = Scope {
                filter: route.filter.clone(),
                columns: route.columns.clone(),
            };
            let both = pairs.remove(&pair).into_iter().fold(scope, Scope::or);
            pairs.insert(pair, both);
        }
        pairs
    }

    /// The part of the table that should be equal on all nodes. There is none if one link
    /// withholds what another sends.
    pub fn scope(&self) -> Result<Scope> {
        let pairs = self.pairs();
        let first = pairs.values().next().cloned().unwrap_or_default();
        let linked: BTreeSet<_> = pairs.keys().flat_map(|&(a, b)| [a, b]).collect();
        let covers_all = linked.len() == self.origins.len() || first == Scope::default();
        if covers_all && pairs.values().all(|scope| *scope == first) {
            return Ok(first);
        }
        Err(
            Error::input("its links send different rows or columns to different nodes")
                .help("compare it with table-diff, or two nodes at a time with --nodes"),
        )
    }
}
