//! Replication between test databases: native, pglogical and physical.

use std::sync::Arc;

use super::Db;

/// A logical link, whichever kind.
#[derive(Debug)]
pub struct Subscription {
    pub name: String,
    pub slot: String,
    source: Db,
}

impl Subscription {
    /// Waits until the subscriber has applied all that the source has committed.
    #[track_caller]
    pub fn catch_up(&self) {
        let mut source = self.source.session();
        let target = source.value("select pg_logical_emit_message(true, 'sandbox', '')");
        source.wait_for(&format!(
            "select confirmed_flush_lsn >= '{target}' from pg_replication_slots
             where slot_name = '{}'",
            self.slot
        ));
    }
}

impl Db {
    /// Publishes `what` (`all tables`, `table t where (…)`) on `source`, subscribes to it with
    /// `options` (`copy_data = false`, or none), and waits for the initial copy.
    ///
    /// The publication, the subscription and the slot all have the subscription's name.
    #[track_caller]
    pub fn subscribe(&self, source: &Db, what: &str, options: &str) -> Subscription {
        let name = format!("{}_{}_to_{}", source.dbname(), source.name, self.name);
        source.sql(&format!("create publication {name} for {what}"));
        source.sql(&format!(
            "select pg_create_logical_replication_slot('{name}', 'pgoutput')"
        ));
        let comma = if options.is_empty() { "" } else { "," };
        self.sql(&format!(
            "create subscription {name} connection '{}' publication {name}
             with (create_slot = false{comma} {options})",
            source.conninfo()
        ));
        // The last step of a copy needs some WAL to arrive, which an idle source does not send.
        super::wait_until("the initial copy", || {
            source.sql("select pg_logical_emit_message(true, 'sandbox', '')");
            self.count("pg_subscription_rel where srsubstate <> 'r'") == 0
        });
        Subscription {
            slot: name.clone(),
            name,
            source: source.clone(),
        }
    }

    /// Makes this a pglogical node whose `default` set holds the tables now in `public`. The
    /// server needs [`Options::pglogical`](crate::Options::pglogical).
    #[track_caller]
    pub fn pglogical_node(&self) {
        self.sql("create extension pglogical");
        self.sql(&format!(
            "select pglogical.create_node('{}', '{}');
             select pglogical.replication_set_add_all_tables('default', array['public'])",
            self.name,
            self.conninfo()
        ));
    }

    /// Subscribes to another pglogical node's own changes, without copying its rows.
    #[track_caller]
    pub fn pglogical_subscribe(&self, source: &Db) -> Subscription {
        let name = format!("{}_to_{}", source.name, self.name);
        self.sql(&format!(
            "select pglogical.create_subscription('{name}', '{}',
                 synchronize_data := false, forward_origins := '{{}}')",
            source.conninfo()
        ));
        let status = format!("pglogical.show_subscription_status('{name}')");
        self.wait_for(&format!("select status = 'replicating' from {status}"));
        Subscription {
            slot: self.value(&format!("select slot_name from {status}")),
            name,
            source: source.clone(),
        }
    }

    /// This database on a new physical standby. It copies the whole server, so it is quickest
    /// with [`own_nodes`](super::own_nodes).
    pub fn standby(&self, name: &str) -> Db {
        let server = Arc::new(self.server().standby().unwrap());
        Db::adopt(server, name, self.dbname())
    }

    /// Waits until this standby has replayed all that `primary` has committed.
    #[track_caller]
    pub fn replay(&self, primary: &Db) {
        let target = primary.value("select pg_current_wal_flush_lsn()");
        self.wait_for(&format!("select pg_last_wal_replay_lsn() >= '{target}'"));
    }
}
