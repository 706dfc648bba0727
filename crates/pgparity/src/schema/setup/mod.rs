//! How each node is set up to replicate: its sets or publications, and its subscriptions.

pub mod compare;

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use crate::cdc::Store;
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::link::{self, Mechanism};
use crate::name::TableName;
use crate::node::{Access, Columns, Session};
use crate::sql::{Ident, Sql};
use crate::{parallel, sql};

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Setup {
    /// What the other nodes call this one. `None` if the extension has no node here.
    pub node_name: Option<String>,
    pub subscriptions: Vec<Subscription>,
    pub sets: Vec<Set>,
}

/// The field names are ACE's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subscription {
    pub sub_name: String,
    pub provider_node: Option<String>,
    pub sub_enabled: bool,
    pub replication_sets: BTreeSet<String>,
    /// The tables that a native subscription knew of when it was last refreshed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tables: BTreeSet<String>,
}

/// A replication set or a publication.
#[derive(Clone, Debug, Deserialize)]
pub struct Set {
    pub name: String,
    /// The kinds of change that it does not send.
    pub withheld: Vec<String>,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Member {
    #[serde(flatten)]
    pub name: TableName,
    pub columns: Option<BTreeSet<String>>,
    pub filter: Option<String>,
}

/// Spock or pglogical, where the node has one.
fn extension(session: &Session) -> Option<Mechanism> {
    let installed = |m: &Mechanism| session.server.has_extension(m.word());
    [Mechanism::Spock, Mechanism::Pglogical]
        .into_iter()
        .find(installed)
}

/// Each node's set-up: the extension's if any node has made itself one of its nodes, else the
/// native one, without the publication that feeds the trees.
pub fn read(sessions: &mut [Session], settings: &Settings) -> Result<(Mechanism, Vec<Setup>)> {
    let setups = parallel::each(sessions.iter_mut(), read_extension)?;
    let used = setups.iter().position(|setup| setup.node_name.is_some());
    if let Some(mechanism) = used.and_then(|node| extension(&sessions[node])) {
        return Ok((mechanism, setups));
    }
    let mut setups = parallel::each(sessions.iter_mut(), read_native)?;
    let links = link::discover(sessions)?.links;
    for (node, setup) in setups.iter_mut().enumerate() {
        setup.node_name = Some(sessions[node].name().to_owned());
        if let Some(trees) = Store::find(&mut sessions[node], &settings.mtree.schema)? {
            setup.sets.retain(|set| set.name != trees.publication);
        }
        for subscription in &mut setup.subscriptions {
            let name = Some(&subscription.sub_name);
            let link = links
                .iter()
                .find(|l| l.target == node && l.name.as_ref() == name);
            subscription.provider_node = link.and_then(|link| link.from.clone());
        }
    }
    Ok((Mechanism::Native, setups))
}

/// The tables that any node has in the set of this name or, if none has such a set, in the
/// publication.
pub fn members(sessions: &mut [Session], name: &str) -> Result<HashSet<TableName>> {
    let mut known = BTreeSet::new();
    let mut denied = None;
    for read in [read_extension, read_native] {
        let setups = match parallel::each(sessions.iter_mut(), read) {
            Err(error) if error.is(crate::error::sqlstate::INSUFFICIENT_PRIVILEGE) => {
                denied = Some(error);
                continue;
            }
            setups => setups?,
        };
        let sets = || setups.iter().flat_map(|setup| &setup.sets);
        if sets().any(|set| set.name == name) {
            let members = sets()
                .filter(|set| set.name == name)
                .flat_map(|set| &set.members);
            return Ok(members.map(|member| member.name.clone()).collect());
        }
        known.extend(sets().map(|set| set.name.clone()));
    }
    let unknown = Error::input(format!(
        "no node has a replication set or publication named {name}"
    ));
    Err(denied.unwrap_or(match known.is_empty() {
        true => unknown.help("check the database, or use schema-diff or database-diff"),
        false => unknown.help(format!("there are: {}", Vec::from_iter(known).join(", "))),
    }))
}

fn read_extension(session: &mut Session) -> Result<Setup> {
    let Some(extension) = extension(session) else {
        return Ok(Setup::default());
    };
    let query = sql!(
        "select json_build_object(
            'node_name', (select node_name from {x}.node join {x}.local_node using (node_id)),
            'subscriptions', array(
                select json_build_object(
                    'sub_name', sub_name, 'provider_node', node_name, 'sub_enabled', sub_enabled,
                    'replication_sets', coalesce(sub_replication_sets, array[]::text[]))
                from {x}.subscription join {x}.node on node_id = sub_origin
                where sub_target in (select node_id from {x}.local_node) order by sub_name),
            'sets', array(
                select json_build_object(
                    'name', set_name,
                    'withheld', {withheld},
                    'members', array(
                        select json_build_object(
                            'schema', nspname, 'table', relname, 'columns', set_att_list,
                            'filter', pg_get_expr(set_row_filter, set_reloid))
                        from {x}.replication_set_table t
                        join pg_class c on c.oid = t.set_reloid join pg_namespace n on n.oid = c.relnamespace
                        where t.set_id = s.set_id order by nspname, relname))
                from {x}.replication_set s
                where set_nodeid in (select node_id from {x}.local_node) order by set_name))",
        x = Ident(extension.word()),
        withheld = withheld("replicate_"),
    );
    session.transact(Access::Read, &query)?.json()
}

/// The view of published tables has no filters and column lists on 14, hence `to_jsonb`.
fn read_native(session: &mut Session) -> Result<Setup> {
    let query = sql!(
        "select json_build_object(
            'subscriptions', array(
                select json_build_object(
                    'sub_name', subname, 'sub_enabled', subenabled, 'replication_sets', subpublications,
                    'tables', array(select srrelid::regclass::text from pg_subscription_rel where srsubid = s.oid))
                from pg_subscription s
                where subdbid = (select oid from pg_database where datname = current_database()) order by subname),
            'sets', array(
                select json_build_object(
                    'name', p.pubname,
                    'withheld', {withheld},
                    'members', array(
                        select json_build_object(
                            'schema', schemaname, 'table', tablename, 'filter', j -> 'rowfilter',
                            'columns', case when jsonb_array_length(nullif(j -> 'attnames', 'null')) < (
                                select count(*) from pg_attribute
                                where attnum > 0 and not attisdropped and attgenerated = '' and attrelid = (
                                    select oid from pg_class where relname = tablename and relnamespace = (
                                        select oid from pg_namespace where nspname = schemaname)))
                                then j -> 'attnames' end)
                        from pg_publication_tables t, to_jsonb(t) j
                        where t.pubname = p.pubname order by schemaname, tablename))
                from pg_publication p order by p.pubname))",
        withheld = withheld("pub"),
    );
    session.transact(Access::Read, &query)?.json()
}

/// The array of the changes that a set does not send, from the columns that start with `prefix`.
fn withheld(prefix: &str) -> Sql {
    let changes = ["insert", "update", "delete", "truncate"].map(|change| {
        let sent = format!("{prefix}{change}");
        sql!(
            "case when not {sent} then {change} end",
            sent = Ident(&sent),
            change
        )
    });
    sql!(
        "array_remove(array[{changes}], null)",
        changes = Sql::list(changes)
    )
}
