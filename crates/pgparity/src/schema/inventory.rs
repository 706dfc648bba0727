//! The relations that a run covers, on any node, and those of them that the user left out.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Deserialize;

use super::findings::Key;
use super::patterns::Patterns;
use super::setup;
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::name::{TableName, parse_name};
use crate::node::{Access, Columns, Session};
use crate::sql::{ArrayText, Sql};
use crate::{parallel, sql, tree};

#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    Database,
    /// As the user typed it.
    Schema(&'a str),
    /// A replication set or a publication.
    Set(&'a str),
}

/// The user's choice of tables.
#[derive(Debug, Default)]
pub struct Choice {
    pub only: Patterns,
    pub skip: Patterns,
}

/// What one node says about a relation, without locking it.
#[derive(Clone, Debug, Deserialize)]
pub struct Listed {
    #[serde(flatten)]
    name: TableName,
    /// As in `pg_class.relkind`.
    pub kind: char,
    /// The table that it is a partition of, or that owns it if it is a sequence.
    pub parent: Option<TableName>,
    /// The size when it was last vacuumed or analyzed.
    pub bytes: u64,
    pub populated: bool,
}

#[derive(Debug)]
pub struct Entry {
    pub on_nodes: Vec<Option<Listed>>,
    /// What left it out, if anything did.
    pub skipped: Option<&'static str>,
}

#[derive(Debug)]
pub struct Inventory {
    pub nodes: Vec<String>,
    /// Whether the run covers objects that are in no schema.
    pub whole: bool,
    pub schemas: BTreeSet<String>,
    pub relations: BTreeMap<TableName, Entry>,
    /// The schema of the trees, if it holds no relation of the user's.
    pub own_schema: Option<Key>,
}

impl Entry {
    pub fn listed(&self) -> impl Iterator<Item = &Listed> {
        self.on_nodes.iter().flatten()
    }

    /// Whether it is one of these kinds on any node.
    pub fn is(&self, kinds: &str) -> bool {
        self.listed().any(|listed| kinds.contains(listed.kind))
    }

    pub fn present(&self) -> impl Iterator<Item = bool> {
        self.on_nodes.iter().map(Option::is_some)
    }
}

impl Inventory {
    /// Lists the scope, but for the members of extensions and the relations that hold trees.
    pub fn take(
        sessions: &mut [Session],
        scope: Scope,
        settings: &Settings,
        choice: &Choice,
    ) -> Result<Self> {
        let mut inventory = Self {
            nodes: sessions.iter().map(|s| s.name().to_owned()).collect(),
            whole: matches!(scope, Scope::Database),
            schemas: user_schemas(sessions)?,
            relations: BTreeMap::new(),
            own_schema: None,
        };
        let mut members = None;
        match scope {
            Scope::Database => {}
            Scope::Schema(typed) => inventory.schemas = [inventory.schema(typed)?].into(),
            Scope::Set(name) => {
                let tables = members.insert(setup::members(sessions, name)?);
                inventory.schemas = tables.iter().map(|t| t.schema.clone()).collect();
            }
        }
        let query = sql!(
            "{list} and (n.nspname = any({schemas}::name[]) or c.relispartition)",
            list = Sql::trusted(LIST),
            schemas = ArrayText::of(&inventory.schemas),
        );
        let lists = parallel::each(sessions.iter_mut(), |session| {
            let rows = session.transact(Access::Read, &query)?;
            rows.iter()
                .map(|row| row.json())
                .collect::<Result<Vec<Listed>>>()
        })?;
        for (node, list) in lists.into_iter().enumerate() {
            for listed in list
                .into_iter()
                .filter(|listed| !tree::is_ours(settings, &listed.name))
            {
                let entry = inventory
                    .relations
                    .entry(listed.name.clone())
                    .or_insert_with(|| Entry {
                        on_nodes: vec![None; sessions.len()],
                        skipped: None,
                    });
                entry.on_nodes[node] = Some(listed);
            }
        }
        if !inventory
            .relations
            .keys()
            .any(|name| name.schema == settings.mtree.schema)
        {
            inventory.own_schema = Some(Key::new("schema", "", &settings.mtree.schema));
        }
        let is_in_scope = |(name, entry): &(&TableName, &Entry)| match &members {
            Some(members) => members.contains(name) && entry.is("rpf"),
            None => inventory.schemas.contains(&name.schema),
        };
        let in_scope = inventory.relations.iter().filter(is_in_scope);
        inventory.keep(&in_scope.map(|(name, _)| name.clone()).collect());
        inventory.choose(choice)?;
        Ok(inventory)
    }

    fn schema(&self, typed: &str) -> Result<String> {
        let part = parse_name(typed).filter(|(before, _)| before.is_none());
        let spellings = part
            .into_iter()
            .flat_map(|(_, part)| [part.exact, part.folded]);
        let mut spellings = spellings.chain([typed.to_owned()]);
        spellings
            .find(|name| self.schemas.contains(name))
            .ok_or_else(|| {
                Error::input(format!(
                    "there is no schema {typed} on {}",
                    self.nodes.join(" or ")
                ))
                .help("check the name and the database")
            })
    }

    /// Narrows the inventory to some relations and their partitions, whatever schema those are in.
    fn keep(&mut self, names: &HashSet<TableName>) {
        let is_kept = |name: &&TableName| self.is_within(name, names);
        let kept: HashSet<_> = self.relations.keys().filter(is_kept).cloned().collect();
        self.relations.retain(|name, _| kept.contains(name));
    }

    /// A choice of a table extends to its partitions and its sequences.
    fn choose(&mut self, choice: &Choice) -> Result<()> {
        let only = choice.only.matches(self.relations.keys())?;
        let skip = choice.skip.matches(self.relations.keys())?;
        let reason = |(name, entry): (&TableName, &Entry)| {
            if self.is_within(name, &skip) {
                Some("skipped by request")
            } else if entry.is("S") && entry.listed().all(|listed| listed.parent.is_none()) {
                None
            } else {
                (!choice.only.is_empty() && !self.is_within(name, &only))
                    .then_some("not named by --tables")
            }
        };
        let reasons: Vec<_> = self.relations.iter().map(reason).collect();
        for (entry, reason) in self.relations.values_mut().zip(reasons) {
            entry.skipped = reason;
        }
        Ok(())
    }

    /// Whether the relation is one of `names`, or on some node belongs to one.
    fn is_within(&self, name: &TableName, names: &HashSet<TableName>) -> bool {
        let below = |node| {
            self.ancestors(name, node)
                .any(|above| names.contains(above))
        };
        names.contains(name) || (0..self.nodes.len()).any(below)
    }

    /// The tables above a relation on one node, the nearest first.
    pub fn ancestors(&self, name: &TableName, node: usize) -> impl Iterator<Item = &TableName> {
        let parent = move |name: &TableName| {
            self.relations.get(name)?.on_nodes[node]
                .as_ref()?
                .parent
                .as_ref()
        };
        std::iter::successors(parent(name), move |name| parent(name))
    }

    pub fn is_on_every_node(&self) -> bool {
        self.relations
            .values()
            .flat_map(Entry::present)
            .all(|present| present)
    }
}

/// What SQL calls the relation, on the first node that has it.
pub fn kind_of(entry: &Entry) -> &'static str {
    kind_name(entry.listed().next().map_or('r', |listed| listed.kind))
}

pub fn kind_name(relkind: char) -> &'static str {
    match relkind {
        'v' => "view",
        'm' => "materialized view",
        'S' => "sequence",
        'f' => "foreign table",
        _ => "table",
    }
}

fn user_schemas(sessions: &mut [Session]) -> Result<BTreeSet<String>> {
    let query = sql!(
        "select json_agg(nspname) from pg_namespace
         where nspname !~ '^pg_' and nspname <> 'information_schema'"
    );
    let lists = parallel::each(sessions.iter_mut(), |session| {
        session
            .transact(Access::Read, &query)?
            .json::<Option<Vec<String>>>()
    })?;
    Ok(lists.into_iter().flatten().flatten().collect())
}

const LIST: &str = "
    select json_build_object(
        'schema', n.nspname, 'table', c.relname, 'kind', c.relkind, 'populated', c.relispopulated,
        'bytes', current_setting('block_size')::int8 * (greatest(c.relpages, 0)::int8 + case when c.reltoastrelid = 0 then 0
                     else (select relpages from pg_class where oid = c.reltoastrelid) end),
        'parent', case when c.relispartition or c.relkind = 'S' then (
            select json_build_object('schema', (select nspname from pg_namespace where oid = p.relnamespace), 'table', p.relname)
            from pg_class p
            where p.oid = case when c.relispartition then (select inhparent from pg_inherits where inhrelid = c.oid) else (
                select refobjid from pg_depend
                where classid = 'pg_class'::regclass and objid = c.oid and refobjsubid > 0 and deptype in ('a', 'i')) end) end)
    from pg_class c join pg_namespace n on n.oid = c.relnamespace
    where c.relkind in ('r', 'p', 'v', 'm', 'S', 'f')
      and c.oid not in (select objid from pg_depend
                        where classid = 'pg_class'::regclass and refclassid = 'pg_extension'::regclass and deptype = 'e')";
