//! Keeping a repair from stalling replication, and from undoing itself through it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Work;
use super::change::{Change, NodeSet, Operation, ReasonKind, Status, Tie, skip_tied};
use super::follower::Follower;
use super::spool::Cursor;
use super::view::{Now, View};
use crate::catalog::{self, Relation, Table};
use crate::error::{Error, Result};
use crate::link::{self, Link, Mechanism, Replication, Route, Stalled, State, hops_from};
use crate::node::Access;
use crate::text;

const OPERATIONS: [Operation; 3] = [Operation::Insert, Operation::Update, Operation::Delete];

/// The links that carry the table, among all the nodes that could be reached.
pub struct Links {
    routes: Vec<Route>,
    /// The source of each logical link, whatever it carries.
    publishers: Vec<usize>,
}

/// Per node that was not compared, its table, and the change that it will be sent for each row.
type Arrivals = BTreeMap<usize, (Relation, BTreeMap<u32, usize>)>;

impl Links {
    /// Finds the links, and waits for those that lead to a compared node.
    pub fn settle(work: &mut Work, limit: Duration, stalled: &mut Stalled) -> Result<Self> {
        let (table, compared) = (&work.table, work.table.nodes.len());
        let mut replication = table.replication.clone();
        if work.sessions.len() > compared {
            replication =
                Replication::of(work.sessions, std::slice::from_ref(&table.name))?.remove(0);
            if table
                .relations
                .iter()
                .any(|relation| relation.name != table.name)
            {
                replication.assume_every_link();
            }
        }
        stalled.mark(&mut replication.routes);
        let logical = (replication.links.iter()).filter(|l| l.mechanism != Mechanism::Physical);
        let mut links = Self {
            publishers: logical.filter_map(|link| link.source).collect(),
            routes: replication.routes,
        };
        if let Some(Route { link, .. }) = links.routes.iter().find(|r| !r.link.is_readable()) {
            return Err(Error::database(format!(
                "the role may not see what the link {link} carries"
            ))
            .help(format!(
                "grant it USAGE on the schema {0} and SELECT on its tables",
                link.mechanism.word()
            )));
        }
        let matters = |route: &Route| (0..compared).any(|node| links.feeds(&route.link, node));
        let awaited: Vec<_> = (0..links.routes.len())
            .filter(|&at| matters(&links.routes[at]))
            .collect();
        let mut waiting: Vec<_> = awaited
            .iter()
            .map(|&at| links.routes[at].link.clone())
            .collect();
        if !waiting.is_empty() {
            log::info!(
                "waiting for {} to catch up",
                text::plural(waiting.len() as u64, "link")
            );
            link::catch_up(work.cx, work.sessions, &mut waiting, limit)?;
        }
        for (at, link) in awaited.into_iter().zip(waiting) {
            links.routes[at].link = link;
        }
        stalled.note(&links.routes);
        Ok(links)
    }

    fn all(&self) -> impl Iterator<Item = &Link> + Clone {
        self.routes.iter().map(|route| &route.link)
    }

    /// Whether what comes over a link gets to a node.
    fn feeds(&self, link: &Link, node: usize) -> bool {
        hops_from(link.target, self.all().filter(|l| l.forwards_origins)).contains_key(&node)
    }

    /// Whether the node has a subscriber that leaves out changes made under an origin.
    pub fn heed_an_origin(&self, node: usize) -> bool {
        self.all().any(|l| {
            l.source == Some(node) && !l.forwards_origins && l.mechanism != Mechanism::Spock
        })
    }

    /// The subscribers that a repair's write on a node gets to, though it is disguised.
    pub fn reach(&self, node: usize, operation: Operation) -> Vec<usize> {
        let carries = |route: &&Route| {
            let Route { link, .. } = route;
            let suppressed = link.source == Some(node) && link.mechanism == Mechanism::Spock;
            (link.forwards_origins && !suppressed)
                && match operation {
                    Operation::Insert => route.inserts,
                    Operation::Update => route.updates,
                    Operation::Delete => route.deletes,
                }
        };
        let open = self.routes.iter().filter(carries).map(|route| &route.link);
        let subscribes = |node: &usize| {
            open.clone()
                .any(|l| l.target == *node && l.mechanism != Mechanism::Physical)
        };
        let mut reached: Vec<_> = hops_from(node, open.clone())
            .into_keys()
            .filter(subscribes)
            .collect();
        reached.retain(|&other| other != node);
        reached.sort();
        reached
    }

    /// The subscribers that any kind of write on a node gets to.
    pub fn reach_at_all(&self, node: usize) -> Vec<usize> {
        let mut reached = OPERATIONS.map(|kind| self.reach(node, kind)).concat();
        reached.sort();
        reached.dedup();
        reached
    }

    /// Whether a row that is deleted on a node and inserted again is known to come out whole on
    /// each subscriber. One of the node's `slots` that no link accounts for may be any subscriber.
    pub fn carry_rows_whole(&self, table: &Table, node: usize, slots: usize) -> bool {
        let reached = self.reach_at_all(node);
        let is_sent = |name: &str| {
            (table.relations[node].column(name)).is_some_and(|column| !column.generated)
        };
        let is_whole = |other: usize| {
            let mut into = self.routes.iter().filter(|r| r.link.target == other);
            table.relations.get(other).is_some_and(|relation| {
                let own = relation.columns.iter().filter(|column| !column.generated);
                own.clone().all(|column| is_sent(&column.name))
                    && into.all(|route| {
                        (route.columns.as_ref())
                            .is_none_or(|sent| own.clone().all(|c| sent.contains(&c.name)))
                    })
            })
        };
        slots <= self.publishers.iter().filter(|&&p| p == node).count()
            && self.reach(node, Operation::Insert) == self.reach(node, Operation::Delete)
            && reached.into_iter().all(is_whole)
    }

    /// Skips the changes that could collide with, or throw away, what a link has yet to deliver.
    /// In recovery, a stopped link from outside is from the node that was lost.
    pub fn skip_queued(&self, work: &mut Work, recovering: bool) {
        let is_lost =
            |link: &Link| recovering && link.source.is_none() && link.state != State::Running;
        let held: Vec<_> = self
            .all()
            .filter(|l| l.may_hold_changes() && !is_lost(l))
            .collect();
        let nodes = 0..work.table.nodes.len();
        for link in &held {
            let behind = NodeSet::of(nodes.clone().filter(|&node| self.feeds(link, node)));
            let is_ahead = |&node: &usize| match link.source {
                Some(source) => hops_from(source, self.all().filter(|l| !std::ptr::eq(*l, *link)))
                    .contains_key(&node),
                None => held
                    .iter()
                    .any(|l| l.source.is_none() && !std::ptr::eq(*l, *link) && self.feeds(l, node)),
            };
            let ahead = NodeSet::of(nodes.clone().filter(is_ahead));
            let remedy = match link.source {
                Some(_) => "get the link running, and compare again",
                None => {
                    "add its publisher to the nodes or, if that is lost for good, add --recovery-mode"
                }
            };
            let reason = ReasonKind::PossiblyQueued.because(format!(
                "the row may still be queued on the link {link}; {remedy}"
            ));
            for change in &mut work.changes.list {
                let node = change.node();
                let rests_on_laggard =
                    |other| other != node && behind.has(other) && change.witnesses.has(other);
                if behind.has(node) || (ahead.has(node) && nodes.clone().any(rests_on_laggard)) {
                    change.skip(&reason);
                }
            }
        }
    }

    /// Refuses a repair whose writes would be sent on to a node where they do harm, and leaves to
    /// replication the rows that it will bring. Returns the other nodes that it will bring any to.
    pub fn check_forwarding(&self, work: &mut Work) -> Result<Vec<Follower>> {
        let mut arrivals = Arrivals::new();
        let mut targets = work.changes.targets();
        // Upstream first, so that what a node is brought is known before its own writes are judged.
        targets.sort_by_key(|&node| std::cmp::Reverse(self.reach(node, Operation::Insert).len()));
        for node in targets {
            for operation in OPERATIONS {
                for other in self.reach(node, operation) {
                    check_arrival(work, &mut arrivals, (node, operation, other))?;
                }
            }
        }
        skip_tied(&mut work.changes.list, &work.changes.ties);
        let open = |(other, (relation, sent)): (usize, (Relation, BTreeMap<u32, usize>))| {
            let node = (&work.sessions[other], relation);
            Follower::open(work.cx, &work.table, node, sent.into_values().collect())
        };
        arrivals.into_iter().map(open).collect()
    }
}

/// Judges the writes of one kind that `node` will send to `other`.
fn check_arrival(
    work: &mut Work,
    arrivals: &mut Arrivals,
    (node, operation, other): (usize, Operation, usize),
) -> Result<()> {
    let Work {
        table,
        rows,
        changes,
        sessions,
        ..
    } = work;
    let (keyless, is_compared) = (table.key.is_empty(), other < table.nodes.len());
    let is_sent =
        |c: &Change| c.is_pending() && !c.carried && c.node() == node && c.operation() == operation;
    let sent: Vec<_> = (0..changes.list.len())
        .filter(|&at| is_sent(&changes.list[at]))
        .collect();
    if sent.is_empty() {
        return Ok(());
    }
    let session = &mut sessions[other];
    let (view, mut arriving) = match is_compared {
        true => (View::new(table, other), None),
        false => {
            session.begin(Access::Read)?;
            let relation = catalog::describe(session, &table.relations[node].name);
            session.rollback()?;
            let (relation, arriving) = arrivals
                .entry(other)
                .or_insert((relation?, BTreeMap::new()));
            (
                View::of(table, session.name(), relation.clone()),
                Some(arriving),
            )
        }
    };
    let wanted: Vec<_> = sent.iter().map(|&at| changes.list[at].row).collect();
    let (mut cursor, mut harmful, mut stalls) = (Cursor::default(), 0, false);
    let multiplies = keyless || operation == Operation::Insert;
    view.read(session, rows, &wanted, None, |at, now| {
        let (upstream, change) = (sent[at], changes.list[sent[at]].clone());
        let fits = now.copies == change.old.copies;
        // A node that was not compared is there to follow its publisher, if its constraints allow.
        if let Some(arriving) = &mut arriving {
            if multiplies || now.copies > 0 {
                let downstream = *arriving.entry(change.row).or_insert(upstream);
                let is_second = downstream != upstream;
                harmful += u64::from(multiplies && (is_second || !fits));
                stalls = true;
                changes.ties.extend(is_second.then_some(Tie {
                    upstream,
                    downstream,
                }));
            }
            return Ok(());
        }
        let own = (changes.position(change.row, other))
            .filter(|&own| !matches!(changes.list[own].status, Status::Already));
        let is_safe = match own {
            Some(downstream) => {
                changes.ties.push(Tie {
                    upstream,
                    downstream,
                });
                let own = &mut changes.list[downstream];
                let line = cursor.line(&rows.spool, own.new)?;
                let intended = Now {
                    line: line.as_deref(),
                    copies: own.new.copies,
                };
                let comes_once = fits && !own.carried;
                own.carried |= multiplies && own.is_pending();
                intended.is(table, rows, &mut cursor, change.new)? && (comes_once || !multiplies)
            }
            None if multiplies => false,
            None => now.copies == 0 || now.is(table, rows, &mut cursor, change.new)?,
        };
        harmful += u64::from(!is_safe);
        stalls |= !is_safe && !fits;
        if rows.seen(change.row())[other].known && (multiplies || own.is_none()) {
            changes.list[upstream].witnesses = change.witnesses.with(NodeSet::of([other]));
        }
        Ok(())
    })?;
    if harmful == 0 {
        return Ok(());
    }
    let (from, to, count) = (
        &table.nodes[node],
        session.name(),
        text::plural(harmful, "row"),
    );
    let harm = match operation {
        Operation::Insert if keyless => {
            format!("inserting {count} on {from} would add copies on {to}")
        }
        Operation::Insert if !stalls => {
            format!(
                "inserting {count} on {from} would insert them on {to} too, through replication"
            )
        }
        Operation::Insert => {
            format!("inserting {count} on {from} would stop replication to {to}, which has them")
        }
        Operation::Update => {
            format!("updating {count} on {from} would overwrite {to}'s, through replication")
        }
        Operation::Delete => {
            format!("deleting {count} on {from} would delete them on {to} too, through replication")
        }
    };
    Err(Error::database(harm).help(format!(
        "repair {to} from {from} instead, or have the subscription leave out changes that have an \
         origin: origin = none (PostgreSQL 16 and later), or forward_origins = '{{}}' in pglogical"
    )))
}
