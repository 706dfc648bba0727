//! Which links carry a table, and how much of it.

use std::collections::{BTreeSet, HashMap, HashSet};

use pq::Rows;
use serde::Deserialize;

use super::{Link, Mechanism, Topology, hops_from};
use crate::error::Result;
use crate::name::TableName;
use crate::node::{Access, Columns, Session};
use crate::parallel;
use crate::sql;
use crate::sql::{ArrayText, Sql};

/// A link that carries a table. Where the role may not read the link's definition
/// ([`Link::is_readable`]), or its source is not among the nodes, it is taken to carry all of it.
#[derive(Clone, Debug)]
pub struct Route {
    pub link: Link,
    /// Whether the table's initial copy is still under way.
    pub copying: bool,
    /// The condition, on unqualified columns, that a row must meet to be sent.
    pub filter: Option<Sql>,
    /// The only columns that are sent.
    pub columns: Option<BTreeSet<String>>,
    pub inserts: bool,
    pub updates: bool,
    pub deletes: bool,
}

/// A table or one of its partitions, as one publication or replication set sends it.
#[derive(Debug, Deserialize)]
struct Sent {
    part: u32,
    /// The tables that it is a partition of, at any depth.
    ancestors: Vec<u32>,
    /// The rows of the table that the part holds, if not all.
    bound: Option<String>,
    filter: Option<String>,
    columns: Option<BTreeSet<String>>,
    actions: [bool; 3],
}

/// What the two ends of a link say about a table. `None` is an end that could not be asked.
#[derive(Debug, Default)]
struct Ends {
    sent: Option<Vec<Sent>>,
    /// For each part that the target expects, whether it is ready.
    ready: Option<Vec<bool>>,
}

impl Topology {
    /// For each table, the links that carry it. It takes one round trip per node, and none if
    /// there are no logical links.
    pub fn routes(
        &self,
        sessions: &mut [Session],
        tables: &[TableName],
    ) -> Result<Vec<Vec<Route>>> {
        let ask = |(node, session)| self.ask(node, session, tables);
        let answers = match self.links.iter().any(|link| link.subscribed.is_some()) {
            true => parallel::each(sessions.iter_mut().enumerate(), ask)?,
            false => Vec::new(),
        };
        let (mut sent, mut ready) = (HashMap::new(), HashMap::new());
        for rows in &answers {
            for row in rows.iter().flat_map(Rows::iter) {
                let key: (usize, usize) = (row.parse(1)?, row.parse(2)?);
                match row.flag(3) {
                    true => sent.entry(key).or_insert(Vec::new()).push(row.json()?),
                    false => ready.entry(key).or_insert(Vec::new()).push(row.json()?),
                }
            }
        }
        let mut routes_of = |table| {
            let route = |(at, link): (usize, &Link)| {
                let asked = link.subscribed.is_some();
                let ends = Ends {
                    sent: (asked && link.source.is_some())
                        .then(|| sent.remove(&(at, table)).unwrap_or_default()),
                    ready: asked.then(|| ready.remove(&(at, table)).unwrap_or_default()),
                };
                Route::new(link, ends)
            };
            let routes = self.links.iter().enumerate().filter_map(route).collect();
            Route::without_upstream(routes, sessions.len())
        };
        Ok((0..tables.len()).map(&mut routes_of).collect())
    }

    /// Rows of JSON, the link, the table, and whether this node is the source.
    fn ask(
        &self,
        node: usize,
        session: &mut Session,
        tables: &[TableName],
    ) -> Result<Option<Rows>> {
        let mut questions = Vec::new();
        for (at, link) in self.links.iter().enumerate() {
            let Some((oid, sets)) = &link.subscribed else {
                continue;
            };
            if link.source == Some(node) {
                let (sent, from) = sent(link.mechanism, session.server.version, sets);
                questions.push(sql!(
                    "select {sent}, {at}, place, true from {from}",
                    sent,
                    at,
                    from
                ));
            } else if link.target == node {
                let (ready, from) = ready(link.mechanism, *oid);
                questions.push(sql!(
                    "select {ready}, {at}, place, false from {from}",
                    ready,
                    at,
                    from
                ));
            }
        }
        if questions.is_empty() {
            return Ok(None);
        }
        // A nested loop would list a publication's tables again for each of ours.
        let query = sql!(
            "set local enable_nestloop = {few};
             with family as materialized (
                 select place - 1 as place, c.oid as whole, p.oid as part, n.nspname, p.relname, kin.inside
                 from unnest({schemas}::name[], {names}::name[]) with ordinality wanted(schema, name, place),
                 lateral (select oid from pg_class where relname = wanted.name
                            and relnamespace = (select oid from pg_namespace where nspname = wanted.schema)
                          offset 0) c,
                 lateral (select c.oid, false
                          union select relid, false from pg_partition_ancestors(c.oid)
                          union select relid, true from pg_partition_tree(c.oid) where level > 0) kin(oid, inside),
                 lateral (select oid, relname, relnamespace from pg_class where oid = kin.oid offset 0) p,
                 lateral (select nspname from pg_namespace where oid = p.relnamespace offset 0) n)
             {questions}",
            schemas = ArrayText::of(tables.iter().map(|t| &t.schema)),
            names = ArrayText::of(tables.iter().map(|t| &t.table)),
            few = tables.len() == 1,
            questions = Sql::join(questions, " union all "),
        );
        session.transact(Access::Read, &query).map(Some)
    }
}

/// The column and the `FROM` clause that give a [`Sent`] for each member of `family` in one of the sets.
fn sent(mechanism: Mechanism, version: u32, sets: &[String]) -> (Sql, Sql) {
    let sets = ArrayText::of(sets);
    let published = sql!(
        "family join pg_publication_tables t on t.schemaname = nspname and t.tablename = relname
         join pg_publication p using (pubname) where t.pubname = any({sets}::name[])",
        sets
    );
    let actions = "pubinsert, pubupdate, pubdelete";
    let (filter, columns, actions, from) = match (mechanism, version) {
        (Mechanism::Native, ..150000) => ("null", "null", actions, published),
        (Mechanism::Native, _) => (
            "t.rowfilter",
            "(select t.attnames from pg_publication_rel
              where prpubid = p.oid and prrelid = part and prattrs is not null)",
            actions,
            published,
        ),
        (extension, _) => (
            "pg_get_expr(set_row_filter, set_reloid)",
            "set_att_list",
            "replicate_insert, replicate_update, replicate_delete",
            sql!(
                "family join {schema}.replication_set_table on set_reloid = part
                 join {schema}.replication_set using (set_id) where set_name = any({sets}::name[])",
                schema = extension.schema(),
                sets
            ),
        ),
    };
    let sent = sql!(
        "json_build_object(
             'part', part::int8, 'filter', {filter}, 'columns', {columns},
             'ancestors', array(select relid::oid::int8 from pg_partition_ancestors(part) where relid <> part),
             'bound', case when inside then pg_get_partition_constraintdef(part) end,
             'actions', json_build_array({actions}))",
        filter = Sql::trusted(filter),
        columns = Sql::trusted(columns),
        actions = Sql::trusted(actions),
    );
    (sent, from)
}

/// The column and the `FROM` clause that say, for each member of `family` that a subscription knows
/// of, whether its initial copy is done.
fn ready(mechanism: Mechanism, oid: u32) -> (Sql, Sql) {
    if mechanism == Mechanism::Native {
        let from = sql!(
            "family join pg_subscription_rel on srrelid = part where srsubid = {oid}",
            oid
        );
        return (sql!("to_json(srsubstate in ('r', 's'))"), from);
    }
    let ready = sql!(
        "to_json(not exists(
             select from {schema}.local_sync_status
             where sync_subid = {oid} and sync_status not in ('r', 'y')
               and (sync_relname is null or (sync_nspname, sync_relname) = (nspname, relname))))",
        schema = mechanism.schema(),
        oid
    );
    (ready, sql!("family"))
}

impl Route {
    pub(super) fn whole(link: &Link) -> Self {
        Self::new(link, Ends::default()).expect("an end that was not asked rules nothing out")
    }

    /// Drops a link from outside whose target passes its changes on to every other node. To those
    /// nodes they are as good as the target's own writes.
    pub(super) fn without_upstream(mut routes: Vec<Route>, nodes: usize) -> Vec<Route> {
        let links = routes.iter().map(|route| &route.link);
        let forwarding: Vec<_> = links.filter(|l| l.forwards_origins).cloned().collect();
        routes.retain(|Route { link, .. }| {
            link.source.is_some() || hops_from(link.target, &forwarding).len() < nodes
        });
        routes
    }

    fn new(link: &Link, ends: Ends) -> Option<Self> {
        if ends.sent.as_ref().is_some_and(Vec::is_empty)
            || ends.ready.as_ref().is_some_and(Vec::is_empty)
        {
            return None;
        }
        let mut sent = ends.sent.unwrap_or_default();
        sent.sort_by_key(|s| s.part);
        let parts = deciding_parts(link.mechanism, &sent);
        let does = |action: usize| sent.is_empty() || sent.iter().any(|s| s.actions[action]);
        Some(Self {
            link: link.clone(),
            copying: ends.ready.is_some_and(|ready| ready.contains(&false)),
            filter: table_filter(link.mechanism, &parts),
            columns: (parts.iter())
                .filter_map(|part| part_columns(link.mechanism, part))
                .reduce(|a, b| &a & &b),
            inserts: does(0),
            updates: does(1),
            deletes: does(2),
        })
    }
}

/// Where a table and its partitions are both listed, a publication goes by the filters and columns
/// of the topmost, and a replication set by those of the leaves. `sent` is sorted by part.
fn deciding_parts(mechanism: Mechanism, sent: &[Sent]) -> Vec<&[Sent]> {
    let listed: HashSet<_> = sent.iter().map(|s| s.part).collect();
    let above: HashSet<_> = sent.iter().flat_map(|s| &s.ancestors).collect();
    let decides = |part: &&[Sent]| match mechanism {
        Mechanism::Native => !part[0].ancestors.iter().any(|oid| listed.contains(oid)),
        _ => !above.contains(&part[0].part),
    };
    sent.chunk_by(|a, b| a.part == b.part)
        .filter(decides)
        .collect()
}

/// Publications send a row that passes any filter; replication sets, one that passes them all.
fn part_filter(mechanism: Mechanism, part: &[Sent]) -> Option<Sql> {
    let filters: BTreeSet<_> = part.iter().map(|s| s.filter.as_ref()).collect();
    let joint = match mechanism {
        Mechanism::Native if filters.contains(&None) => return None,
        Mechanism::Native => " or ",
        _ => " and ",
    };
    let each = |filter| sql!("({filter})", filter = Sql::trusted(filter));
    let filters: Vec<_> = filters.into_iter().flatten().map(each).collect();
    (!filters.is_empty()).then(|| sql!("({all})", all = Sql::join(filters, joint)))
}

/// Where partitions are filtered differently, each filter holds within its partition's bounds.
fn table_filter(mechanism: Mechanism, parts: &[&[Sent]]) -> Option<Sql> {
    let filters: Vec<_> = parts.iter().map(|p| part_filter(mechanism, p)).collect();
    if filters.iter().all(|filter| *filter == filters[0]) {
        return filters.into_iter().next().flatten();
    }
    let bounded = parts.iter().zip(filters).filter_map(|(part, filter)| {
        let bound = Sql::trusted(part[0].bound.as_deref().unwrap_or("true"));
        Some(sql!(
            "(({bound}) is not true or {filter})",
            bound,
            filter = filter?
        ))
    });
    Some(sql!("({all})", all = Sql::all(bounded)))
}

/// A publication without a column list sends every column; a replication set without one adds none
/// to the others' lists.
fn part_columns(mechanism: Mechanism, part: &[Sent]) -> Option<BTreeSet<String>> {
    if mechanism == Mechanism::Native && part.iter().any(|s| s.columns.is_none()) {
        return None;
    }
    let lists = part.iter().filter_map(|s| s.columns.clone());
    lists.reduce(|a, b| &a | &b)
}
