//! The options that say which nodes a job works on.

use std::sync::Arc;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::node::{self, Node, Session};

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct Target {
    /// The cluster, from the service file [default: the setting default_cluster]
    pub cluster: Option<String>,
}

impl Target {
    /// The nodes, sorted by name.
    pub fn nodes(&self, _cx: &Context) -> Result<Vec<Arc<Node>>> {
        Err(Error::input("no nodes"))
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
}
