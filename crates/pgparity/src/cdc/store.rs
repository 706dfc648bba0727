//! Our objects in a database.
//!
//! The tables are unlogged, or a `FOR ALL TABLES` publication would send them to subscribers and
//! stop the user's replication. What must outlive a crash (which slot and publication are ours,
//! and which tables have trees) is therefore kept in the catalog, as comments on those tables.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Deadline, TRY_AGAIN, slot};
use crate::context::Context;
use crate::error::{Error, Kind, Result, sqlstate};
use crate::input::Versioned;
use crate::name::TableName;
use crate::node::{Access, Columns, Session};
use crate::sql;
use crate::sql::{Ident, Sql};

/// The version of all that is stored on a node, the row hash included.
pub const FORMAT_VERSION: u32 = 2;

/// Every relation of ours has a name that starts so.
pub const PREFIX: &str = "pgparity_";

/// The record that makes a slot and a publication ours.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Store {
    format_version: u32,
    #[serde(skip)]
    pub schema: String,
    pub slot: String,
    pub publication: String,
    /// Whether we made the schema, and so remove it.
    created_schema: bool,
}

/// What a drain needs to know of a tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tracked {
    /// The table or its leaf partitions, by OID.
    pub members: Vec<u32>,
    pub key: Vec<String>,
    /// The table's size when it was last hashed whole.
    pub rows: u64,
    pub bytes: u64,
}

impl Store {
    /// The database's store, if it has one.
    pub fn find(session: &mut Session, schema: &str) -> Result<Option<Self>> {
        let found = comments::<Self>(session, schema, "state")?.pop();
        Ok(found.map(|store| Self {
            schema: schema.to_owned(),
            ..store
        }))
    }

    pub fn require(session: &mut Session, schema: &str) -> Result<Self> {
        Self::find(session, schema)?.ok_or_else(|| {
            Error::input(format!("{} has no trees", session.name())).help("run mtree build first")
        })
    }

    /// The records of the database's trees.
    pub fn trees<T: DeserializeOwned>(&self, session: &mut Session) -> Result<Vec<T>> {
        comments(session, &self.schema, "leaves_")
    }

    /// The record of the tree whose leaves are `relation("leaves_<id>")`.
    pub fn tree<T: DeserializeOwned>(&self, session: &mut Session, id: &str) -> Result<Option<T>> {
        Ok(comments(session, &self.schema, &format!("leaves_{id}"))?.pop())
    }

    /// Whether a table in our schema has the name of one of ours. The schema may be the user's too.
    pub fn owns(table: &str) -> bool {
        let is_id = |id: &str| id.len() == 16 && id.bytes().all(|b| b.is_ascii_hexdigit());
        table
            .strip_prefix(PREFIX)
            .is_some_and(|rest| match rest.split_once('_') {
                Some(("leaves" | "groups", id)) => is_id(id),
                _ => matches!(rest, "state" | "marks"),
            })
    }

    /// One of our relations.
    pub fn relation(&self, name: &str) -> TableName {
        TableName {
            schema: self.schema.clone(),
            table: format!("{PREFIX}{name}"),
        }
    }

    pub fn state(&self) -> TableName {
        self.relation("state")
    }

    pub fn marks(&self) -> TableName {
        self.relation("marks")
    }

    /// Creates the tables and the publication. The first drain then creates the slot, whose
    /// decoding must find the publication already there.
    pub fn create(cx: &Context, session: &mut Session) -> Result<Self> {
        let settings = &cx.settings.mtree;
        let exists = sql!(
            "select exists(select from pg_namespace where nspname = {name})",
            name = settings.schema
        );
        let store = Self {
            format_version: FORMAT_VERSION,
            schema: settings.schema.clone(),
            slot: slot::free_name(cx, session)?,
            publication: settings.cdc.publication_name.clone(),
            created_schema: !session.transact(Access::Read, &exists)?.flag(0),
        };
        let create_schema = match store.created_schema {
            true => sql!("create schema {schema}", schema = Ident(&store.schema)),
            false => sql!("select"),
        };
        let script = sql!(
            "set local synchronous_commit = local;
             {create_schema};
             create unlogged table {state} (
                 server text not null, checkpoint pg_lsn not null, as_of timestamptz);
             create unlogged table {marks} (
                 member oid not null, xid xid8, key jsonb, reason text, unseen boolean not null default false);
             create publication {publication};
             {record}",
            create_schema,
            state = store.state(),
            marks = store.marks(),
            publication = Ident(&store.publication),
            record = store.record(),
        );
        const DUPLICATE_OBJECT: &str = "42710";
        session.transact(Access::Write, &script).map_err(|error| match error.is(DUPLICATE_OBJECT) {
            true => error.help("that publication is not ours, so it stays as it is; set mtree.cdc.publication_name to another name"),
            false => error,
        })?;
        Ok(store)
    }

    /// The statement that stores this record.
    pub(super) fn record(&self) -> Sql {
        Self::comment(&self.state(), self)
    }

    /// The statement that keeps a record with one of our tables.
    pub fn comment(table: &TableName, record: &impl Serialize) -> Sql {
        sql!(
            "comment on table {table} is {json}",
            table,
            json = serde_json::json!(record).to_string()
        )
    }

    /// Removes the slot, the publication and the tables, even those whose records are damaged.
    pub fn remove(&self, cx: &Context, session: &mut Session, deadline: Deadline) -> Result<()> {
        let _turn = slot::remove(cx, session, self, deadline)?;
        while !self.try_drop(session)? {
            if deadline.has_passed() {
                let node = session.name();
                let message =
                    format!("{node}: another process was still using the trees after {deadline}");
                return Err(Error::new(Kind::Timeout, message).help(TRY_AGAIN));
            }
            cx.sleep(Duration::from_millis(10))?;
        }
        if self.created_schema {
            const DEPENDENT_OBJECTS: &str = "2BP01";
            let drop = sql!(
                "set local synchronous_commit = local; drop schema if exists {name}",
                name = Ident(&self.schema)
            );
            match session.transact(Access::Write, &drop) {
                Err(error) if error.is(DEPENDENT_OBJECTS) => {
                    log::info!(
                        "{}: the schema {} holds other objects, and stays",
                        session.name(),
                        self.schema
                    );
                }
                other => _ = other?,
            }
        }
        Ok(())
    }

    /// Drops the tables and the publication, unless one is in use. Waiting for one table while
    /// holding another would deadlock with a reader that takes them in another order.
    fn try_drop(&self, session: &mut Session) -> Result<bool> {
        let names = sql!(
            "select relname from pg_class
             where relnamespace = (select oid from pg_namespace where nspname = {schema}) and relkind = 'r'",
            schema = self.schema,
        );
        let names = session.transact(Access::Read, &names)?;
        let names = names
            .iter()
            .filter_map(|row| row.text(0).map(str::to_owned));
        let ours = names.filter(|name| Self::owns(name));
        let tables = Vec::from_iter(ours.map(|name| self.relation(&name[PREFIX.len()..])));
        if tables.is_empty() {
            return Ok(true);
        }
        let script = sql!(
            "set local synchronous_commit = local; lock table {tables} nowait;
             drop table {tables}; drop publication if exists {publication}",
            tables = Sql::list(&tables),
            publication = Ident(&self.publication),
        );
        match session.transact(Access::Write, &script) {
            Err(error) if error.is(sqlstate::LOCK_NOT_AVAILABLE) => Ok(false),
            Err(error) if error.is(sqlstate::UNDEFINED_TABLE) => Ok(false),
            dropped => dropped.map(|_| true),
        }
    }
}

/// The records on our tables whose names go on with `stem`.
fn comments<T: DeserializeOwned>(
    session: &mut Session,
    schema: &str,
    stem: &str,
) -> Result<Vec<T>> {
    let query = sql!(
        "select d.description, c.relname
         from pg_class c, lateral (
             select description from pg_description
             where objoid = c.oid and classoid = 'pg_class'::regclass and objsubid = 0 offset 0) d
         where c.relname >= {first} and c.relname < {last} and c.relkind = 'r'
           and c.relnamespace = (select oid from pg_namespace where nspname = {schema})",
        first = format!("{PREFIX}{stem}"),
        last = format!("{PREFIX}{stem}~"),
        schema,
    );
    let rows = match session.connection().in_transaction() {
        true => session.script(&query)?,
        false => session.transact(Access::Read, &query)?,
    };
    let read = |row: pq::Row| {
        let place = format!(
            "{}: the comment on {schema}.{}",
            session.name(),
            row.text(1).unwrap_or_default()
        );
        let damaged = |_| {
            Error::database(format!("{place} is not a record of ours"))
                .help("drop that table, or set mtree.schema to another schema")
        };
        if row.json::<Versioned>().map_err(damaged)?.format_version > FORMAT_VERSION {
            return Err(
                Error::database(format!("{place} was written by a later pgparity"))
                    .help("upgrade pgparity"),
            );
        }
        row.json().map_err(damaged)
    };
    rows.iter().map(read).collect()
}
