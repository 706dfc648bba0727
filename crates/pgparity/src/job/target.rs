//! The options that say which nodes a job works on.

use std::sync::Arc;

use crate::config::cluster::{self, HOW_TO_NAME, Member};
use crate::config::connection;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::node::{self, Node, Session};
use crate::parallel;

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct Target {
    /// The cluster, from the service file [default: the setting default_cluster]
    pub cluster: Option<String>,
    /// A node and any libpq connection string for it; repeat for each node
    #[arg(long, value_name = "NAME=CONNECTION")]
    #[serde(skip)]
    pub node: Vec<Secret>,
    /// Work on these nodes only, separated by commas [default: all]
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    pub nodes: Vec<String>,
    /// The database on every node [default: each node's own]
    #[arg(short, long, value_name = "NAME")]
    pub dbname: Option<String>,
    /// Log in as the API caller's role, instead of assuming it after logging in.
    #[arg(skip)]
    #[serde(skip)]
    pub log_in_as_caller: bool,
}

/// Text that can hold a password, and so cannot be printed.
#[derive(Clone)]
pub struct Secret(String);

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl Target {
    /// The cluster that is named, or else the default one unless `--node` gives the nodes.
    pub fn cluster_name<'a>(&'a self, cx: &'a Context) -> Option<&'a str> {
        let default = Some(cx.settings.default_cluster.as_str()).filter(|_| self.node.is_empty());
        let named = self.cluster.as_deref().filter(|name| !name.is_empty());
        named.or(default).filter(|name| !name.is_empty())
    }

    /// The nodes, sorted by name.
    pub fn nodes(&self, cx: &Context) -> Result<Vec<Arc<Node>>> {
        let members = self.chosen(self.members(cx)?)?;
        let nodes = members.into_iter().map(|member| self.to_node(member, cx));
        nodes.map(|node| node.map(Arc::new)).collect()
    }

    /// A session on each node.
    pub fn connect(&self, cx: &Context) -> Result<Vec<Session>> {
        node::connect_all(&self.nodes(cx)?, &cx.cancel)
    }

    /// A session on each node, of which there must be two or more.
    pub fn connect_to_compare(&self, cx: &Context) -> Result<Vec<Session>> {
        let nodes = self.nodes(cx)?;
        if nodes.len() < 2 {
            return Err(Error::input("a comparison needs at least two nodes")
                .help("name a cluster, or give --node NAME=CONNECTION for each node"));
        }
        node::connect_all(&nodes, &cx.cancel)
    }

    /// Sessions on those of a file's nodes that `--nodes` allows, and how many they are. After them
    /// come the cluster's other nodes that answer, whose links matter too.
    pub fn connect_for_file(
        &self,
        cx: &Context,
        names: &[String],
    ) -> Result<(Vec<Session>, usize)> {
        let chosen = self.nodes(cx)?;
        let cluster = Self {
            nodes: Vec::new(),
            ..self.clone()
        }
        .nodes(cx)?;
        let is_narrowed = chosen.len() < cluster.len();
        if let Some(name) = names
            .iter()
            .find(|name| !is_narrowed && cluster.iter().all(|n| n.name != **name))
        {
            return Err(Error::input(format!(
                "the file is about a node {name}, and there is none of that name"
            ))
            .help("name the cluster that was compared, or give --node for each of its nodes"));
        }
        let (own, others): (Vec<_>, Vec<_>) = (cluster.into_iter()).partition(|node| {
            names.contains(&node.name) && chosen.iter().any(|n| n.name == node.name)
        });
        if own.is_empty() {
            return Err(Error::input("--nodes names none of the file's nodes"));
        }
        let mut sessions = node::connect_all(&own, &cx.cancel)?;
        for opened in parallel::each(&others, |node| Ok(Session::open(node, &cx.cancel)))? {
            match opened {
                Ok(other) if sessions.iter().any(|s| s.server.is(&other.server)) => {}
                Ok(other) => sessions.push(other),
                Err(error) => log::warn!(
                    "going on without a node that was not compared: {}",
                    error.message
                ),
            }
        }
        Ok((sessions, own.len()))
    }

    fn dbname(&self) -> Option<&str> {
        self.dbname.as_deref().filter(|name| !name.is_empty())
    }

    fn members(&self, cx: &Context) -> Result<Vec<Member>> {
        let mut members = match self.cluster_name(cx) {
            Some(name) => cluster::members(name, self.dbname())?,
            None => Vec::new(),
        };
        for node in &self.node {
            members.push(Member::parse(&node.0)?);
        }
        members.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some(pair) = members.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return Err(Error::input(format!(
                "two nodes are named {}",
                pair[0].name
            )));
        }
        match members.is_empty() {
            true => Err(Error::input("no nodes are named").help(HOW_TO_NAME)),
            false => Ok(members),
        }
    }

    /// The members that `--nodes` picks.
    fn chosen(&self, mut members: Vec<Member>) -> Result<Vec<Member>> {
        let names = self.nodes.iter().flat_map(|list| list.split(','));
        let names: Vec<_> = names.map(str::trim).filter(|n| !n.is_empty()).collect();
        if names.is_empty() || names == ["all"] {
            return Ok(members);
        }
        let known: Vec<_> = members.iter().map(|m| m.name.as_str()).collect();
        if let Some(name) = names.iter().find(|name| !known.contains(name)) {
            return Err(Error::input(format!("there is no node named {name}"))
                .help(format!("the nodes are: {}", known.join(", "))));
        }
        members.retain(|member| names.contains(&member.name.as_str()));
        Ok(members)
    }

    fn to_node(&self, Member { name, params }: Member, cx: &Context) -> Result<Node> {
        let mut params =
            connection::complete(params, &cx.settings).map_err(|e| e.context(&name))?;
        params.extend(self.dbname().map(|db| ("dbname".into(), db.into())));
        if let Some(role) = cx.role.as_deref().filter(|_| self.log_in_as_caller)
            && connection::value(&params, "user") != Some(role)
        {
            // The database's name defaults to the user's, and must not change with it.
            let user = connection::value(&params, "user").map(str::to_owned);
            if std::env::var_os("PGDATABASE").is_none() {
                params.splice(..0, user.map(|user| ("dbname".into(), user)));
            }
            params.retain(|(keyword, _)| keyword != "password");
            params.push(("user".into(), role.into()));
        }
        Ok(Node {
            name,
            params,
            role: cx.role.clone(),
            statement_timeout_ms: cx.settings.postgres.statement_timeout,
            lock_timeout_ms: cx.settings.postgres.lock_timeout,
        })
    }
}
