//! What a node's trees and slot look like, without changing anything.

use jiff::Timestamp;
use serde::Serialize;

use super::record::Tree;
use super::survey;
use crate::cdc::{self, SlotStatus, Store};
use crate::context::Context;
use crate::error::{Kind, Result};
use crate::name::TableName;
use crate::node::{Access, Session};

#[derive(Debug, Serialize)]
pub struct NodeStatus {
    pub node: String,
    /// `None` where there are no trees.
    pub slot: Option<SlotStatus>,
    pub trees: Vec<TreeStatus>,
}

#[derive(Debug, Default, Serialize)]
pub struct TreeStatus {
    pub table: String,
    pub rows: Option<u64>,
    pub built_at: Option<Timestamp>,
    /// The time up to which its changes have been drained.
    pub as_of: Option<Timestamp>,
    pub pending_marks: u64,
    /// Why the next update will hash the whole table, if it will.
    pub stale: Option<String>,
}

pub fn of_node(cx: &Context, session: &mut Session) -> Result<NodeStatus> {
    let slot = cdc::slot_status(session, &cx.settings)?;
    let mut trees = Vec::new();
    if let Some(slot) = &slot {
        let store = Store::require(session, &cx.settings.mtree.schema)?;
        for name in super::tracked_in(session, &store)? {
            let mut status = of_tree(session, &store, &name)?;
            status.stale = status.stale.or(slot.gap.map(str::to_owned));
            trees.push(status);
        }
    }
    Ok(NodeStatus {
        node: session.name().to_owned(),
        slot,
        trees,
    })
}

fn of_tree(session: &mut Session, store: &Store, name: &TableName) -> Result<TreeStatus> {
    session.begin(Access::Snapshot)?;
    let survey = survey::survey(session, store, &Tree::new(store, name));
    session.rollback()?;
    let table = name.to_string();
    let stale = |reason: &str| TreeStatus {
        table: table.clone(),
        stale: Some(reason.to_owned()),
        ..TreeStatus::default()
    };
    match survey {
        Ok(survey) => Ok(TreeStatus {
            rows: survey.root.map(|root| root.rows),
            built_at: survey.built().map(|built| built.at),
            as_of: survey.as_of(),
            pending_marks: survey.marked_keys,
            stale: survey.distrust().map(str::to_owned).or(survey.stale),
            table,
        }),
        Err(error) if error.kind == Kind::Input => Ok(stale("the table is gone")),
        Err(error) if error.is(crate::error::sqlstate::LOCK_NOT_AVAILABLE) => {
            Ok(stale("it is being rebuilt"))
        }
        Err(error) => Err(error),
    }
}
