//! Whether two nodes replicate to each other in the same way, in ACE's terms.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::{Member, Set, Setup, Subscription};
use crate::link::Mechanism;
use crate::schema::findings::{Agreed, agreed};

const UNPLACED: &str = "Not in any repset";

/// A node's name and its set-up.
pub type Side<'a> = (&'a str, &'a Setup);

/// What differs between two nodes.
#[derive(Default)]
pub struct Pair<'a> {
    /// For each of the two, the other's name if it does not subscribe to it.
    missing: [Vec<&'a str>; 2],
    different: Vec<Unlike<'a>>,
    placements: Vec<Placement>,
    /// Each difference in words.
    pub lines: Vec<String>,
    pub agreed: Option<Agreed>,
}

#[derive(Serialize)]
struct Unlike<'a> {
    name: String,
    node1: &'a Subscription,
    node2: &'a Subscription,
}

#[derive(Serialize)]
struct Placement {
    table_name: String,
    node1_repset: String,
    node2_repset: String,
}

/// What one node receives from another and offers to it, without the names that may differ.
#[derive(PartialEq)]
struct Role<'a> {
    /// Whether each set or table that it subscribes to is in an enabled subscription.
    receives: BTreeSet<(Option<&'a String>, bool)>,
    offers: BTreeMap<String, Vec<String>>,
}

impl<'a> Pair<'a> {
    pub fn of(mechanism: Mechanism, sides: [Side<'a>; 2]) -> Self {
        let [(left, a), (right, b)] = sides;
        // Native publications are often named after their node; then only their contents count.
        let names = |setup: &'a Setup| setup.sets.iter().map(|set| &set.name);
        let named = mechanism != Mechanism::Native || names(a).eq(names(b));
        let feeds = [subscriptions(a, b), subscriptions(b, a)];
        let roles = [0, 1].map(|side| Role {
            receives: receives(&feeds[side], named),
            offers: offers(sides[side].1, named),
        });
        let mut pair = Self::default();
        for (side, (node, peer)) in [(left, right), (right, left)].into_iter().enumerate() {
            if feeds[side].is_empty() {
                pair.missing[side].push(peer);
                pair.lines
                    .push(format!("{node} does not subscribe to {peer}"));
            }
        }
        if let ([node1, ..], [node2, ..]) = (&feeds[0][..], &feeds[1][..])
            && roles[0].receives != roles[1].receives
        {
            let (here, there) = (
                described(&feeds[0], &feeds[1]),
                described(&feeds[1], &feeds[0]),
            );
            pair.lines.push(format!(
                "the subscriptions differ: {left} has {here}; {right} has {there}"
            ));
            let name = format!("{} / {}", node1.sub_name, node2.sub_name);
            pair.different.push(Unlike { name, node1, node2 });
        }
        let shown = [offers(a, true), offers(b, true)];
        let tables: BTreeSet<_> = shown.iter().flat_map(BTreeMap::keys).collect();
        for table in tables
            .into_iter()
            .filter(|&t| roles[0].offers.get(t) != roles[1].offers.get(t))
        {
            let [here, there] = shown
                .each_ref()
                .map(|offers| offers.get(table).map(|sets| sets.join(", ")));
            let said = |sets: &Option<String>| {
                sets.as_ref()
                    .map_or("not replicated".into(), |s| format!("in {s}"))
            };
            pair.lines.push(format!(
                "{table} is {} on {left}, and {} on {right}",
                said(&here),
                said(&there)
            ));
            pair.placements.push(Placement {
                table_name: table.clone(),
                node1_repset: here.unwrap_or(UNPLACED.into()),
                node2_repset: there.unwrap_or(UNPLACED.into()),
            });
        }
        pair.agreed = agreed(&roles).filter(|_| pair.lines.is_empty());
        pair
    }

    pub fn to_json(&self) -> Value {
        json!({
            "mismatch": self.agreed.is_none(),
            "message": match self.agreed {
                Some(_) => "the nodes replicate to each other in the same way".to_owned(),
                None => self.lines.join("; "),
            },
            "details": {
                "subscriptions": {
                    "missing_on_node1": or_null(&self.missing[0]),
                    "missing_on_node2": or_null(&self.missing[1]),
                    "different": or_null(&self.different),
                },
                "replication_sets": {"table_placement_differences": or_null(&self.placements)},
            },
        })
    }
}

impl Setup {
    pub fn to_json(&self) -> Value {
        let set = |set: &Set| {
            let tables: Vec<_> = set.members.iter().map(|m| m.name.to_string()).collect();
            json!({"SetName": set.name, "RelName": tables})
        };
        let used = self.sets.iter().filter(|set| !set.members.is_empty());
        json!({
            "node_name": self.node_name.as_deref().unwrap_or_default(),
            "subscriptions": or_null(&self.subscriptions),
            "rep_set_info": or_null(&used.map(set).collect::<Vec<_>>()),
            "hints": self.hints(),
        })
    }

    /// What looks wrong on this node, whatever the others have.
    pub fn hints(&self) -> Vec<String> {
        if self.node_name.is_none() {
            return vec!["the database is not set up as a node".to_owned()];
        }
        let mut hints = Vec::new();
        for subscription in &self.subscriptions {
            let name = &subscription.sub_name;
            if !subscription.sub_enabled {
                hints.push(format!("the subscription {name} is disabled"));
            }
            if subscription.replication_sets.is_empty() {
                hints.push(format!("the subscription {name} has no replication sets"));
            }
        }
        if self.sets.iter().all(|set| set.members.is_empty()) {
            hints.push("no table is offered to other nodes".to_owned());
        }
        hints
    }
}

/// ACE writes an empty list as null.
fn or_null<T>(list: &[T]) -> Option<&[T]> {
    (!list.is_empty()).then_some(list)
}

fn subscriptions<'a>(of: &'a Setup, to: &Setup) -> Vec<&'a Subscription> {
    let is_fed = |s: &&Subscription| s.provider_node.is_some() && s.provider_node == to.node_name;
    of.subscriptions.iter().filter(is_fed).collect()
}

fn receives<'a>(feeds: &[&'a Subscription], named: bool) -> BTreeSet<(Option<&'a String>, bool)> {
    let of = |feed: &&'a Subscription| {
        let (sets, enabled) = (
            feed.replication_sets.iter().filter(move |_| named),
            feed.sub_enabled,
        );
        let items = sets.chain(&feed.tables).map(Some).chain([None]);
        items.map(move |item| (item, enabled))
    };
    feeds.iter().flat_map(of).collect()
}

/// `orders_sub (enabled; default; alone in having public.t)`.
fn described(feeds: &[&Subscription], others: &[&Subscription]) -> String {
    let list = |items: Vec<&String>| {
        items
            .into_iter()
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let one = |feed: &&Subscription| {
        let state = if feed.sub_enabled {
            "enabled"
        } else {
            "disabled"
        };
        let is_alone = |table: &&String| others.iter().all(|other| !other.tables.contains(*table));
        let alone = match list(feed.tables.iter().filter(is_alone).collect()) {
            none if none.is_empty() => none,
            tables => format!("; alone in having {tables}"),
        };
        format!(
            "{} ({state}; {}{alone})",
            feed.sub_name,
            list(feed.replication_sets.iter().collect())
        )
    };
    feeds.iter().map(one).collect::<Vec<_>>().join(" and ")
}

/// For each table, the sets that it is in, each with what it withholds.
fn offers(setup: &Setup, named: bool) -> BTreeMap<String, Vec<String>> {
    let mut offers = BTreeMap::<_, Vec<_>>::new();
    for set in &setup.sets {
        for member in &set.members {
            let name = if named { set.name.as_str() } else { "" };
            let sets = offers.entry(member.name.to_string()).or_default();
            sets.push(format!("{name}{}", limits(set, member)));
            sets.sort();
        }
    }
    offers
}

fn limits(set: &Set, member: &Member) -> String {
    let columns = member
        .columns
        .as_ref()
        .map(|c| Vec::from_iter(c.iter().cloned()).join(", "));
    let limits = [
        (!set.withheld.is_empty()).then(|| format!("no {}", set.withheld.join(", "))),
        columns.map(|columns| format!("columns {columns}")),
        member
            .filter
            .as_ref()
            .map(|filter| format!("where {filter}")),
    ];
    match limits.into_iter().flatten().collect::<Vec<_>>() {
        none if none.is_empty() => String::new(),
        limits => format!(" ({})", limits.join("; ")),
    }
}
