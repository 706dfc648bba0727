//! Watching the trees' replication slots, since one that is not read fills its node's disk.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Service, locked};
use crate::cdc::{self, SlotStatus};
use crate::config::connection;
use crate::context::Context;
use crate::error::Result;
use crate::job::Target;
use crate::node::Session;
use crate::parallel;

#[derive(Clone, Debug)]
pub struct Slot {
    pub cluster: String,
    pub node: String,
    pub database: String,
    /// `None` where the node has no trees.
    pub status: Result<Option<SlotStatus>>,
}

impl Slot {
    pub fn found(&self) -> Option<&SlotStatus> {
        self.status.as_ref().ok()?.as_ref()
    }
}

/// The slot of each node of these targets.
pub fn read(targets: &[Target], cx: &Context) -> Vec<Slot> {
    let mut nodes = BTreeMap::new();
    for target in targets {
        let cluster = target.cluster_name(cx).unwrap_or_default();
        for node in target.nodes(cx).unwrap_or_default() {
            let database = connection::value(&node.params, "dbname").unwrap_or_default();
            nodes.insert(
                (cluster.to_owned(), node.name.clone(), database.to_owned()),
                node,
            );
        }
    }
    let slots = parallel::each(nodes, |((cluster, name, database), node)| {
        let status = Session::open(&node, &cx.cancel)
            .and_then(|mut session| cdc::slot_status(&mut session, &cx.settings))
            .inspect_err(|error| log::debug!("cannot read the slot: {error}"));
        Ok(Slot {
            cluster,
            node: name,
            database,
            status,
        })
    });
    slots.unwrap_or_default()
}

/// Keeps the service's readings fresh, for the default cluster and the scheduled tree jobs.
pub fn poll(service: &Service) {
    loop {
        let (current, cx) = (service.current(), service.context());
        let trees = current.schedule.iter().filter(|job| job.kind.uses_trees());
        let mut targets =
            Vec::from_iter(trees.map(|job| job.job.clone().task().operands().0.clone()));
        targets.push(Target::default());
        let slots = read(&targets, &cx);
        *locked(&service.slots) = slots;
        let pause = cx
            .settings
            .server
            .slot_poll_seconds
            .get()
            .min(u32::MAX.into());
        if cx.sleep(Duration::from_secs(pause)).is_err() {
            return;
        }
    }
}
