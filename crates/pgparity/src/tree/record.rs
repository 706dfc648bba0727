//! What a node stores about a tree, and where.

use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use crate::catalog::KeyColumn;
use crate::cdc::{Store, Tracked};
use crate::digest::Recipe;
use crate::error::Result;
use crate::name::TableName;
use crate::node::Session;
use crate::sql::Sql;

/// A tree's tables, whose names are the same on every node.
#[derive(Clone, Debug)]
pub struct Tree {
    pub name: TableName,
    id: String,
    pub leaves: TableName,
    pub groups: TableName,
    /// It exists only within a build's transaction.
    pub scratch: TableName,
}

impl Tree {
    pub fn new(store: &Store, name: &TableName) -> Self {
        // FNV-1a, because the table's own name may already be as long as a name can be.
        let bytes = name.schema.bytes().chain([0]).chain(name.table.bytes());
        let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        let id = format!("{hash:016x}");
        Self {
            name: name.clone(),
            leaves: store.relation(&format!("leaves_{id}")),
            groups: store.relation(&format!("groups_{id}")),
            scratch: store.relation(&format!("scratch_{id}")),
            id,
        }
    }

    pub fn record(&self, session: &mut Session, store: &Store) -> Result<Option<Record>> {
        store.tree(session, &self.id)
    }

    /// The statement that stores the record.
    pub fn store(&self, record: &Record) -> Sql {
        Store::comment(&self.leaves, record)
    }
}

/// No text from a record is ever run as SQL; it is only compared with what the catalog says.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub format_version: u32,
    #[serde(flatten)]
    pub name: TableName,
    #[serde(flatten)]
    pub tracked: Tracked,
    /// The key columns of the table of leaves.
    pub layout: Vec<KeyPart>,
    /// `None` until the leaves have been filled.
    pub built: Option<Built>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyPart {
    #[serde(flatten)]
    pub column: KeyColumn,
    pub base_type: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Built {
    pub recipe: Recipe,
    #[serde(default = "leaf_rows_of_version_1")]
    pub leaf_rows: u64,
    pub fingerprint: Fingerprint,
    pub at: jiff::Timestamp,
}

fn leaf_rows_of_version_1() -> u64 {
    64
}
