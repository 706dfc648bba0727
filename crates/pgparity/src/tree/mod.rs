//! Locating suspects by comparing stored trees of digests.
//!
//! A key starts a leaf when its hash has its low bits zero, so equal data gives equal trees on
//! every node, with no coordination and no rebalancing. Leaves are summed into groups by other
//! bits of that hash, and groups into the root. A tree is a cache: marks from the drain say which
//! leaves to hash again, and a fingerprint says when the stream cannot be trusted to.

mod build;
mod fingerprint;
mod layout;
pub mod listen;
mod locate;
pub mod preflight;
mod publish;
mod record;
mod refresh;
mod rehash;
pub mod status;
mod survey;
mod trees;
mod verify;
mod view;

pub use publish::{initialise, remove_all, remove_one};
pub use trees::{Ready, Trees};

use crate::cdc::Store;
use crate::config::Settings;
use crate::context::Context;
use crate::error::Result;
use crate::name::TableName;
use crate::node::Session;
use crate::parallel;
use record::Record;

/// Whether a relation is one of ours, rather than the user's.
pub fn is_ours(settings: &Settings, name: &TableName) -> bool {
    name.schema == settings.mtree.schema && Store::owns(&name.table)
}

/// Per node, the tables that have a tree there, in order. No transaction may be open.
pub fn tracked(cx: &Context, sessions: &mut [Session]) -> Result<Vec<Vec<TableName>>> {
    parallel::each(sessions, |session| {
        Ok(tracked_on(cx, session)?.unwrap_or_default())
    })
}

/// The same for one node, or `None` if it was never set up for trees.
pub fn tracked_on(cx: &Context, session: &mut Session) -> Result<Option<Vec<TableName>>> {
    let store = Store::find(session, &cx.settings.mtree.schema)?;
    store.map(|store| tracked_in(session, &store)).transpose()
}

fn tracked_in(session: &mut Session, store: &Store) -> Result<Vec<TableName>> {
    let mut names: Vec<_> = store
        .trees::<Record>(session)?
        .into_iter()
        .map(|record| record.name)
        .collect();
    names.sort();
    Ok(names)
}

/// The limit on each wait for a node, where a command gives none.
pub fn default_timeout(settings: &Settings) -> std::time::Duration {
    let seconds = match settings.mtree.cdc.cdc_processing_timeout {
        0 => Settings::default().mtree.cdc.cdc_processing_timeout,
        seconds => seconds,
    };
    std::time::Duration::from_secs(seconds)
}
