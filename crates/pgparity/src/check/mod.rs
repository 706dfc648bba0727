//! What `pgparity check` finds out about a node, and what each feature lacks there.

pub mod collation;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::link::{Link, Mechanism};
use crate::node::{Access, Columns, Session};
use crate::sql::{Ident, Sql};
use crate::{sql, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    Compare,
    CommitTimes,
    Repair,
    Trees,
}

impl Feature {
    pub const ALL: [Self; 4] = [Self::Compare, Self::CommitTimes, Self::Repair, Self::Trees];

    pub fn title(self) -> &'static str {
        match self {
            Self::Compare => "comparing (table-diff, schema-diff, database-diff)",
            Self::CommitTimes => "commit times and origins (--until, --winner latest)",
            Self::Repair => "repairing (table-repair)",
            Self::Trees => "trees (mtree)",
        }
    }
}

/// Something that a feature needs, and a node lacks.
#[derive(Clone, Debug, Serialize)]
pub struct Lack {
    pub feature: Feature,
    pub node: String,
    pub problem: String,
    pub remedy: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Survey {
    pub version: String,
    pub user: String,
    pub collations: Vec<collation::Collation>,
    unreadable: Tables,
    unwritable: Tables,
    row_secured: Tables,
    may_silence_triggers: bool,
    may_set_origin: bool,
}

/// How many of the user's tables something is true of, and the first of them.
#[derive(Clone, Debug, Deserialize)]
struct Tables(u64, Option<String>);

impl Tables {
    fn in_words(&self) -> Option<String> {
        let first = self.1.as_ref()?;
        Some(match self.0 {
            1 => first.clone(),
            many => format!("{first} and {}", text::plural(many - 1, "other table")),
        })
    }
}

pub fn survey(session: &mut Session, own_schema: &str) -> Result<Survey> {
    let tables = |condition| {
        let condition = Sql::trusted(condition);
        sql!(
            "(select json_build_array(count(*), min(name)) from tables where {condition})",
            condition
        )
    };
    let query = sql!(
        "with tables as (
             select c.oid, c.relnamespace, c.relrowsecurity, n.nspname || '.' || c.relname as name
             from pg_class c join pg_namespace n on n.oid = c.relnamespace
             where c.relkind in ('r', 'p') and not c.relispartition and n.nspname !~ '^pg_'
               and n.nspname not in ('information_schema', 'pglogical', 'spock', {own_schema})
               and not exists (select from pg_depend
                               where classid = c.tableoid and objid = c.oid and deptype = 'e'))
         select json_build_object(
             'version', split_part(current_setting('server_version'), ' ', 1), 'user', current_user,
             'collations', {collations},
             'unreadable', {unreadable}, 'unwritable', {unwritable}, 'row_secured', {row_secured},
             'may_silence_triggers', {may_silence_triggers},
             'may_set_origin', has_function_privilege('pg_replication_origin_session_setup(text)'::regprocedure, 'execute'))",
        own_schema,
        collations = collation::query(session.server.version),
        unreadable = tables(
            "not (has_schema_privilege(relnamespace, 'usage') and has_table_privilege(oid, 'select'))"
        ),
        unwritable = tables(
            "not (has_table_privilege(oid, 'insert') and has_table_privilege(oid, 'update')
                  and has_table_privilege(oid, 'delete'))"
        ),
        row_secured = tables("relrowsecurity and row_security_active(oid)"),
        may_silence_triggers = Sql::trusted(match session.server.version {
            150000.. => "has_parameter_privilege('session_replication_role', 'set')",
            _ => "current_setting('is_superuser')::bool",
        }),
    );
    session.transact(Access::Read, &query)?.json()
}

impl Survey {
    /// All that the node lacks, but for trees. `links` are those that leave or enter it.
    pub fn lacks(&self, session: &Session, links: &[&Link]) -> Vec<Lack> {
        let mut lacks = Vec::new();
        let mut lack = |feature, problem: String, remedy: String| {
            lacks.push(Lack {
                feature,
                node: session.name().to_owned(),
                problem,
                remedy,
            });
        };
        let role = sql!("{role}", role = Ident(&self.user));
        let (user, role) = (&self.user, role.as_str());
        if let Some(tables) = self.unreadable.in_words() {
            lack(
                Feature::Compare,
                format!("{user} may not read {tables}"),
                format!("GRANT pg_read_all_data TO {role}, or SELECT on the tables to compare"),
            );
        }
        if let Some(tables) = self.row_secured.in_words() {
            lack(
                Feature::Compare,
                format!("row-level security can hide rows of {tables} from {user}"),
                format!("ALTER ROLE {role} BYPASSRLS"),
            );
        }
        if let Some(link) = links.iter().find(|link| !link.is_readable()) {
            let schema = link.mechanism.word();
            lack(
                Feature::Compare,
                format!(
                    "the row filters and column lists of {} cannot be read",
                    link.ends()
                ),
                format!(
                    "GRANT USAGE ON SCHEMA {schema} TO {role}; GRANT SELECT ON {} TO {role}",
                    link.mechanism.catalogs().join(", ")
                ),
            );
        }
        if !session.server.commit_timestamps {
            lack(
                Feature::CommitTimes,
                "commit times are not recorded".into(),
                "set track_commit_timestamp = on, and restart".into(),
            );
        }
        if session.server.in_recovery {
            let remedy = "a standby that differs from its primary must be rebuilt";
            lack(
                Feature::Repair,
                "a standby is never written".into(),
                remedy.into(),
            );
            return lacks;
        }
        if let Some(tables) = self.unwritable.in_words() {
            lack(
                Feature::Repair,
                format!("{user} may not write {tables}"),
                format!("GRANT INSERT, UPDATE, DELETE on the tables to repair TO {role}"),
            );
        }
        if !self.may_silence_triggers {
            lack(
                Feature::Repair,
                format!("{user} may not keep triggers from firing"),
                match session.server.version {
                    150000.. => {
                        format!("GRANT SET ON PARAMETER session_replication_role TO {role}")
                    }
                    _ => "repair as a superuser, or with --fire-triggers".into(),
                },
            );
        }
        let needs_origin = |link: &&Link| {
            link.from.as_deref() == Some(session.name())
                && !link.forwards_origins
                && link.mechanism != Mechanism::Spock
        };
        if !self.may_set_origin && links.iter().any(needs_origin) {
            lack(
                Feature::Repair,
                format!("{user} may not keep a repair from being replicated"),
                format!("GRANT EXECUTE on the pg_replication_origin_* functions TO {role}"),
            );
        }
        lacks
    }
}
