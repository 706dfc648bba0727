//! Matching each node's subscriptions to the other nodes' slots, and standbys to their primaries.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::facts::{self, Facts, Slot, Subscription};
use super::{Link, Mechanism, State, Topology};
use crate::error::Result;
use crate::node::{Identity, Session};
use crate::parallel;

struct Site<'a> {
    name: &'a str,
    identity: &'a Identity,
    facts: Facts,
}

/// Finds every link into the nodes. It needs no privilege, and writes nothing.
pub fn discover(sessions: &mut [Session]) -> Result<Topology> {
    let facts = parallel::each(sessions.iter_mut(), facts::read)?;
    let site = |(session, facts)| {
        let session: &Session = session;
        Site {
            name: &session.node.name,
            identity: &session.server.identity,
            facts,
        }
    };
    let sites: Vec<_> = sessions.iter().zip(facts).map(site).collect();
    let mut links = logical_links(&sites);
    links.extend(physical_links(&sites));
    let origins = sites.iter().map(|s| origins(s, &sites, &links)).collect();
    Ok(Topology { links, origins })
}

fn primary_of(sites: &[Site], standby: &Site) -> Option<usize> {
    standby.facts.replay.as_ref()?;
    let is_primary = |s: &Site| s.identity == standby.identity && s.facts.replay.is_none();
    sites.iter().position(is_primary)
}

/// Without their primary, two standbys of it are each other's source: both replay the same WAL.
fn physical_links(sites: &[Site]) -> Vec<Link> {
    let mut links = Vec::new();
    for (target, site) in sites.iter().enumerate() {
        let Some(replay) = &site.facts.replay else {
            continue;
        };
        let mut sources: Vec<_> = match primary_of(sites, site) {
            Some(primary) => vec![Some(primary)],
            None => (0..sites.len())
                .filter(|&other| other != target && sites[other].identity == site.identity)
                .map(Some)
                .collect(),
        };
        if sources.is_empty() {
            sources.push(None);
        }
        links.extend(sources.into_iter().map(|source| Link {
            mechanism: Mechanism::Physical,
            name: None,
            source,
            target,
            from: source.map(|s| sites[s].name.to_owned()),
            to: site.name.to_owned(),
            state: state(!replay.paused, replay.streaming),
            lag_bytes: source.map(|s| sites[s].facts.position.saturating_sub(site.facts.position)),
            stalled: false,
            forwards_origins: true,
            slot: None,
            subscribed: None,
        }));
    }
    links
}

fn state(enabled: bool, streaming: bool) -> State {
    match (enabled, streaming) {
        (false, _) => State::Disabled,
        (true, false) => State::Failing,
        (true, true) => State::Running,
    }
}

/// A slot's name is unique only on its server, and every link of a chain may use the same one. So
/// the subscription with the fewest slots to choose from goes first, and takes the likeliest.
fn logical_links(sites: &[Site]) -> Vec<Link> {
    let mut open: Vec<_> = (sites.iter().enumerate())
        .filter(|(_, site)| primary_of(sites, site).is_none())
        .flat_map(|(at, site)| site.facts.subscriptions.iter().map(move |s| (at, s)))
        .map(|(target, subscription)| (target, subscription, slots(sites, target, subscription)))
        .collect();
    let mut links = Vec::new();
    while let Some(next) = (0..open.len()).min_by_key(|&at| open[at].2.len()) {
        let (target, subscription, choices) = open.remove(next);
        let chosen = choices.first().copied();
        if let Some((_, taken)) = chosen {
            for (_, _, choices) in &mut open {
                choices.retain(|&(_, slot)| !std::ptr::eq(slot, taken));
            }
        }
        let streaming = subscription.working && chosen.is_none_or(|(_, slot)| slot.active);
        let readable = subscription.mechanism == Mechanism::Native
            || chosen
                .is_none_or(|(at, _)| sites[at].facts.readable.contains(&subscription.mechanism));
        links.push(Link {
            mechanism: subscription.mechanism,
            name: subscription.name.clone(),
            source: chosen.map(|(source, _)| source),
            target,
            from: chosen.map(|(source, _)| sites[source].name.to_owned()),
            to: sites[target].name.to_owned(),
            state: state(subscription.enabled, streaming),
            lag_bytes: chosen.and_then(|(source, slot)| {
                Some(sites[source].facts.position.saturating_sub(slot.confirmed?))
            }),
            stalled: false,
            forwards_origins: subscription.forwards_origins,
            slot: subscription.slot.clone(),
            subscribed: (subscription.sets.clone().filter(|_| readable))
                .map(|sets| (subscription.oid, sets)),
        });
    }
    links.sort_by(|a, b| (a.source, a.target, &a.name).cmp(&(b.source, b.target, &b.name)));
    links
}

/// The slots on other nodes that could feed a subscription, the likeliest first.
fn slots<'a>(sites: &'a [Site], target: usize, wanted: &Subscription) -> Vec<(usize, &'a Slot)> {
    let plugin = match wanted.mechanism {
        Mechanism::Native => "pgoutput",
        other => other.word(),
    };
    let mut found: Vec<_> = (sites.iter().enumerate())
        .filter(|&(at, site)| at != target && !same_wal(site, &sites[target]))
        .flat_map(|(at, site)| site.facts.slots.iter().map(move |slot| (at, slot)))
        .filter(|(_, slot)| Some(&slot.name) == wanted.slot.as_ref())
        .filter(|(_, slot)| slot.plugin.starts_with(plugin))
        .collect();
    found.sort_by_key(|&(at, slot)| {
        let published = |set| sites[at].facts.publications.contains(set);
        let distance = wanted.received.zip(slot.confirmed);
        (
            Reverse(wanted.sets.iter().flatten().all(published)),
            Reverse(slot.active == wanted.working),
            distance.map_or(u64::MAX, |(a, b)| a.abs_diff(b)),
        )
    });
    found
}

/// A subscriber that began as a copy of its publisher shares its identity, but is not in recovery.
fn same_wal(a: &Site, b: &Site) -> bool {
    a.identity == b.identity && (a.facts.replay.is_some() || b.facts.replay.is_some())
}

/// Origins are numbered by each server for itself. One that belongs to a link is named after the
/// link's source.
fn origins(site: &Site, sites: &[Site], links: &[Link]) -> HashMap<u32, String> {
    let owner = primary_of(sites, site).map_or(site.name, |primary| sites[primary].name);
    let source = |origin: &str| {
        let link = links.iter().find(|link| {
            link.to == owner
                && match (link.mechanism, &link.subscribed) {
                    (Mechanism::Native, Some((oid, _))) => origin == format!("pg_{oid}"),
                    _ => link.slot.as_deref() == Some(origin),
                }
        })?;
        link.from.as_ref().or(link.name.as_ref())
    };
    let mut names = HashMap::new();
    for (number, origin) in &site.facts.origins {
        // A repair that preserves origins writes under `node_<name>`.
        let own = origin.strip_prefix("node_").unwrap_or(origin);
        names.insert(*number, source(origin).map_or(own, |s| s).to_owned());
    }
    for (number, name) in &site.facts.spock.names {
        let node = sites.iter().find(|s| s.facts.spock.local == Some(*number));
        names.insert(*number, node.map_or(name.as_str(), |n| n.name).to_owned());
    }
    names
}
