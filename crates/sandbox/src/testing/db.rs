//! One test's database on one server.

use std::process::Command;
use std::sync::Arc;

use super::pool::fresh_dbname;
use super::{Row, Session, wait_until};
use crate::{Proxy, SUPERUSER, Server};

/// From 16 on, even a build without ICU lists one collation of it, `unicode`.
const HAS_ICU: &str = "select exists (select from pg_collation where collname = 'en-x-icu')";

/// A node as the product sees it. The database goes, with its slots and subscriptions, when the
/// last clone does.
#[derive(Clone, Debug)]
pub struct Db {
    /// The node's name on the command line.
    pub name: String,
    pub user: String,
    pub port: u16,
    database: Arc<Database>,
}

#[derive(Debug)]
struct Database {
    server: Arc<Server>,
    name: String,
}

/// Runs a script on each node.
#[track_caller]
pub fn on_all<'a>(nodes: impl IntoIterator<Item = &'a Db>, script: &str) {
    for node in nodes {
        node.sql(script);
    }
}

impl Db {
    /// Creates a database. `clauses` are those of `CREATE DATABASE`.
    pub fn create(server: Arc<Server>, name: &str, dbname: &str, clauses: &str) -> Self {
        // Copying files keeps the template out of the WAL, which other tests' slots decode.
        let strategy = match server.major().unwrap() {
            ..15 => "",
            _ => "strategy file_copy",
        };
        let mut admin = Session(server.connect("postgres", pq::Cancel::default()).unwrap());
        admin.sql(&format!(
            "create database {dbname} template template0 {strategy} {clauses}"
        ));
        let db = Self::adopt(server, name, dbname);
        // Tests need a collation that sorts unlike C. Some builds have no ICU, and
        // there the C library's English takes its name.
        if clauses.is_empty() && !admin.holds(HAS_ICU) {
            db.sql(r#"create collation pg_catalog."en-x-icu" (locale = 'en_US.UTF-8')"#);
        }
        db
    }

    pub(super) fn adopt(server: Arc<Server>, name: &str, dbname: &str) -> Self {
        Self {
            name: name.into(),
            user: SUPERUSER.into(),
            port: server.port(),
            database: Arc::new(Database {
                server,
                name: dbname.into(),
            }),
        }
    }

    /// Another database on the same server.
    pub fn sibling(&self, name: &str, clauses: &str) -> Self {
        Self::create(self.server().clone(), name, &fresh_dbname(), clauses)
    }

    /// The same database under another node name.
    pub fn named(&self, name: &str) -> Self {
        let name = name.into();
        Self {
            name,
            ..self.clone()
        }
    }

    /// The same database, as another role.
    pub fn as_user(&self, role: &str) -> Self {
        let user = role.into();
        Self {
            user,
            ..self.clone()
        }
    }

    /// A proxy in front of the server, and the same database as reached through it.
    pub fn proxied(&self) -> (Proxy, Self) {
        let proxy = Proxy::start(self.port).unwrap();
        let mut behind = self.clone();
        behind.port = proxy.port();
        (proxy, behind)
    }

    pub fn server(&self) -> &Arc<Server> {
        &self.database.server
    }

    pub fn dbname(&self) -> &str {
        &self.database.name
    }

    pub fn major(&self) -> u32 {
        self.server().major().unwrap()
    }

    /// A `keyword=value` string, to which more can be appended.
    pub fn conninfo(&self) -> String {
        let (port, user, dbname) = (self.port, &self.user, self.dbname());
        format!("host=127.0.0.1 port={port} user={user} dbname={dbname}")
    }

    /// The value for `--node`.
    pub fn node_argument(&self) -> String {
        format!("{}={}", self.name, self.conninfo())
    }

    #[track_caller]
    pub fn session(&self) -> Session {
        let connection = self
            .server()
            .connect_by(&self.conninfo(), pq::Cancel::default());
        Session(connection.unwrap())
    }

    /// A session that has run `script` in a transaction, and keeps it open.
    ///
    /// While that transaction has written, no test on the server can create a logical slot.
    #[track_caller]
    pub fn begin(&self, script: &str) -> Session {
        let mut session = self.session();
        session.sql(&format!("begin; {script}"));
        session
    }

    /// Runs a script in a new session, as one transaction, and returns its last rows.
    #[track_caller]
    pub fn sql(&self, script: &str) -> Vec<Row> {
        self.session().sql(script)
    }

    pub fn try_sql(&self, script: &str) -> pq::Result<Vec<Row>> {
        self.session().try_sql(script)
    }

    #[track_caller]
    pub fn column(&self, query: &str) -> Vec<String> {
        self.session().column(query)
    }

    #[track_caller]
    pub fn value(&self, query: &str) -> String {
        self.session().value(query)
    }

    /// Counts the rows of a `FROM` clause, such as `t where v = 1`.
    #[track_caller]
    pub fn count(&self, from: &str) -> u64 {
        let count = self.value(&format!("select count(*) from {from}"));
        count.parse().unwrap()
    }

    #[track_caller]
    pub fn holds(&self, query: &str) -> bool {
        self.session().holds(query)
    }

    /// Waits until a query gives `true`.
    #[track_caller]
    pub fn wait_for(&self, query: &str) {
        self.session().wait_for(query);
    }

    /// Waits until some session of this database is blocked on a lock.
    #[track_caller]
    pub fn wait_for_blocked(&self) {
        self.wait_for(
            "select count(*) > 0 from pg_stat_activity
             where datname = current_database() and wait_event_type = 'Lock'",
        );
    }

    /// How many rows of a table were read through an index by sessions that have ended. Before
    /// PostgreSQL 15 the last may be missing for a moment.
    pub fn fetched_by_index(&self, table: &str) -> u64 {
        self.wait_for(
            "select not exists(select from pg_stat_activity
                               where datname = current_database() and application_name = 'pgparity')",
        );
        let query = format!(
            "select idx_tup_fetch from pg_stat_user_tables where relid = '{table}'::regclass"
        );
        self.value(&query).parse().unwrap()
    }

    /// `psql`, `pgbench`, `pg_dump` or another client, aimed at this database as the superuser.
    pub fn client(&self, program: &str) -> Command {
        self.server().client(program, self.dbname())
    }

    /// Runs a [`client`](Self::client) to its end, and returns its standard output.
    #[track_caller]
    pub fn run(&self, program: &str, args: &[&str]) -> String {
        self.server().run(program, self.dbname(), args).unwrap()
    }
}

impl Database {
    fn remove(&self) -> pq::Result<()> {
        let connect = |name| self.server.connect(name, pq::Cancel::default());
        let mut inside = Session(connect(&self.name)?);
        let leftovers = inside.try_sql(
            "select format('rollback prepared %L', gid) from pg_prepared_xacts
             where database = current_database()
             union all
             select format(step, subname) from pg_subscription, unnest(array[
                 'alter subscription %I disable',
                 'alter subscription %I set (slot_name = none)',
                 'drop subscription %I']) step
             where subdbid = (select oid from pg_database where datname = current_database())",
        )?;
        for statement in leftovers.into_iter().flatten().flatten() {
            inside.try_sql(&statement)?;
        }
        drop(inside);

        // Dropping a database drops its idle slots, but a walsender has to go first.
        let (name, mut outside) = (&self.name, Session(connect("postgres")?));
        outside.try_sql(&format!("alter database {name} allow_connections false"))?;
        let evict = format!(
            "select pg_terminate_backend(active_pid) from pg_replication_slots
             where database = '{name}' and active"
        );
        wait_until("idle slots", || {
            !outside.try_sql(&evict).is_ok_and(|rows| !rows.is_empty())
        });
        outside.try_sql(&format!("drop database {name} (force)"))?;
        Ok(())
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // A server that nobody else holds is about to go whole. One that is down cannot be tidied.
        if Arc::strong_count(&self.server) > 1 {
            _ = self.remove();
        }
    }
}
