//! The objects that hold the trees, which differ from node to node and are no user's concern.

use crate::catalog::TableName;
use crate::context::Context;
use crate::error::Result;
use crate::node::Session;

pub struct Ours {
    pub schema: String,
    /// The publication of the trees on each node that has one.
    pub publications: Vec<Option<String>>,
}

impl Ours {
    pub fn find(cx: &Context, sessions: &mut [Session]) -> Result<Self> {
        Ok(Self {
            schema: cx.settings.mtree.schema.clone(),
            publications: vec![None; sessions.len()],
        })
    }

    pub fn has(&self, name: &TableName) -> bool {
        name.schema == self.schema && name.table.starts_with("pgparity_")
    }
}
