//! What one node says about its own ends of links.

use serde::Deserialize;

use super::Mechanism;
use crate::error::Result;
use crate::node::{Access, Columns, Session};
use crate::sql;
use crate::sql::Sql;

#[derive(Debug, Default, Deserialize)]
pub struct Facts {
    pub position: u64,
    /// On a standby.
    pub replay: Option<Replay>,
    pub subscriptions: Vec<Subscription>,
    pub slots: Vec<Slot>,
    pub publications: Vec<String>,
    /// Every replication origin of the server, with its number.
    pub origins: Vec<(u32, String)>,
    /// The extensions whose tables the role may read.
    pub readable: Vec<Mechanism>,
    #[serde(default)]
    pub spock: SpockNodes,
}

#[derive(Debug, Deserialize)]
pub struct Replay {
    pub paused: bool,
    pub streaming: bool,
}

#[derive(Debug, Deserialize)]
pub struct Subscription {
    pub mechanism: Mechanism,
    pub oid: u32,
    pub name: Option<String>,
    pub slot: Option<String>,
    pub enabled: bool,
    pub working: bool,
    pub forwards_origins: bool,
    pub sets: Option<Vec<String>>,
    /// How far into its source's WAL it has read.
    pub received: Option<u64>,
}

#[derive(Debug, Deserialize)]
pub struct Slot {
    pub name: String,
    pub plugin: String,
    pub active: bool,
    pub confirmed: Option<u64>,
}

/// Spock stamps a commit with the number of the node that first made it.
#[derive(Debug, Default, Deserialize)]
pub struct SpockNodes {
    pub local: Option<u32>,
    pub names: Vec<(u32, String)>,
}

/// The end of a node's WAL, as a number.
pub const POSITION: &str = "(case when pg_is_in_recovery() then pg_last_wal_replay_lsn()
                                  else pg_current_wal_lsn() end - '0/0')";

/// One round trip, and one more for each replication extension.
pub fn read(session: &mut Session) -> Result<Facts> {
    let query = sql!(
        "select json_build_object(
            'position', {position},
            'replay', case when pg_is_in_recovery() then json_build_object(
                'paused', pg_is_wal_replay_paused(),
                'streaming', (pg_stat_get_wal_receiver()).pid is not null) end,
            'subscriptions', array(
                select json_build_object(
                    'mechanism', 'native', 'oid', s.oid::int8, 'name', subname, 'slot', subslotname,
                    'enabled', subenabled, 'working', w.received is not null or pg_is_in_recovery(),
                    'forwards_origins', {forwards}, 'sets', subpublications, 'received', w.received)
                from pg_subscription s, lateral (
                    select max(coalesce(received_lsn, '0/0') - '0/0') as received
                    from pg_stat_get_subscription(s.oid) where relid is null) w
                where subdbid = (select oid from pg_database where datname = current_database())
                order by subname),
            'slots', array(
                select json_build_object(
                    'name', slot_name, 'plugin', plugin, 'active', active,
                    'confirmed', confirmed_flush_lsn - '0/0')
                from pg_get_replication_slots()
                where datoid = (select oid from pg_database where datname = current_database())),
            'publications', array(select pubname from pg_publication),
            'origins', array(select json_build_array(roident::int8, roname) from pg_replication_origin),
            'readable', {readable})",
        position = Sql::trusted(POSITION),
        forwards = Sql::trusted(match session.server.version {
            160000.. => "lower(suborigin) is distinct from 'none'",
            _ => "true",
        }),
        readable = readable(session),
    );
    let mut facts: Facts = session.transact(Access::Read, &query)?.json()?;
    for extension in extensions(session) {
        match facts.readable.contains(&extension) {
            true => facts.read_extension(session, extension)?,
            false => facts.infer_extension(&session.server.identity.database, extension),
        }
    }
    Ok(facts)
}

fn extensions(session: &Session) -> Vec<Mechanism> {
    let mut installed = vec![Mechanism::Pglogical, Mechanism::Spock];
    installed.retain(|extension| session.server.has_extension(extension.word()));
    installed
}

fn readable(session: &Session) -> Sql {
    match extensions(session).as_slice() {
        [] => sql!("'[]'::json"),
        installed => sql!(
            "array(select n.nspname from pg_namespace n join pg_class c on c.relnamespace = n.oid
                   where n.nspname in ({schemas}) and has_schema_privilege(n.oid, 'usage')
                     and n.nspname || '.' || c.relname in ({catalogs})
                   group by 1 having bool_and(has_table_privilege(c.oid, 'select')))",
            catalogs = Sql::list(installed.iter().flat_map(|extension| extension.catalogs())),
            schemas = Sql::list(installed.iter().map(|extension| extension.word())),
        ),
    }
}

impl Facts {
    fn read_extension(&mut self, session: &mut Session, extension: Mechanism) -> Result<()> {
        let query = sql!(
            "select json_build_array(
                array(select json_build_object(
                          'mechanism', {word}, 'oid', sub_id::int8, 'name', sub_name, 'slot', sub_slot_name,
                          'enabled', sub_enabled, 'working', true,
                          'forwards_origins', coalesce(cardinality(sub_forward_origins), 0) > 0,
                          'sets', coalesce(sub_replication_sets, array[]::text[]))
                      from {schema}.subscription order by sub_name),
                json_build_object(
                    'local', (select min(node_id::int8) from {schema}.local_node),
                    'names', array(select json_build_array(node_id::int8, node_name) from {schema}.node)))",
            word = extension.word(),
            schema = extension.schema(),
        );
        let (subscriptions, nodes): (Vec<_>, _) = session.transact(Access::Read, &query)?.json()?;
        self.subscriptions.extend(subscriptions);
        if extension == Mechanism::Spock {
            self.spock = nodes;
        }
        Ok(())
    }

    /// Anyone may read the origins, and each subscription has one that is named like its slot:
    /// a prefix, then the subscriber's database, of which a long name keeps its start.
    fn infer_extension(&mut self, database: &str, extension: Mechanism) {
        let legal = |byte: u8| match byte {
            b'a'..=b'z' | b'0'..=b'9' => char::from(byte),
            _ => '_',
        };
        let kept: String = match database.len() {
            ..=16 => database.bytes().chain(*b"_").map(legal).collect(),
            _ => database.bytes().take(8).map(legal).collect(),
        };
        let prefix = match extension {
            Mechanism::Spock => format!("spk_{kept}"),
            _ => format!("pgl_{kept}"),
        };
        let names = self.origins.iter().map(|(_, name)| name);
        let found = names.filter(|name| name.starts_with(&prefix));
        self.subscriptions.extend(found.map(|slot| Subscription {
            mechanism: extension,
            oid: 0,
            name: None,
            slot: Some(slot.clone()),
            enabled: true,
            working: true,
            forwards_origins: true,
            sets: None,
            received: None,
        }));
    }
}
