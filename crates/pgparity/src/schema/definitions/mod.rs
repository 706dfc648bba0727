//! Comparing definitions. Each node describes its objects part by part, in text that is the same
//! for equal schemas on every supported version.

mod ace;
mod wording;

use std::collections::BTreeMap;

use super::findings::{Finding, Findings, Key, absent, agreed};
use super::inventory::{Inventory, kind_of};
use crate::error::{Error, Kind, Result};
use crate::name::TableName;
use crate::node::{Access, Session};
use crate::parallel;
use crate::report::manifest::Difference;
use crate::sql;
use crate::sql::{ArrayText, Sql};

/// Each gives an object's class, kind, schema and name, then a part's kind and name, then the
/// part's text or else its privileges.
const RELATIONS: &str = include_str!("relations.sql");
const OTHER_OBJECTS: [&str; 3] = [
    include_str!("routines.sql"),
    include_str!("types.sql"),
    include_str!("others.sql"),
];

/// The relations described in one transaction, which can hold a lock for each.
const BATCH: usize = 500;

/// The parts that `--skip grants` leaves out.
const ACCESS_PARTS: [&str; 2] = ["owner", "grants"];

/// Every node's text for every part of every object.
pub struct Definitions {
    nodes: Vec<String>,
    grants: bool,
    objects: BTreeMap<Key, Described>,
    /// The relations that some node could not describe, each with its kind and the cause.
    unread: Vec<(Key, &'static str, Error)>,
}

struct Described {
    kind: String,
    /// Whether each node has the object.
    present: Vec<bool>,
    parts: BTreeMap<(String, String), Vec<Option<String>>>,
}

impl Definitions {
    /// Reads the definitions of the inventory's schemas, but for the relations it skips.
    pub fn read(sessions: &mut [Session], inventory: &Inventory, grants: bool) -> Result<Self> {
        let majors = || sessions.iter().map(|s| s.server.version / 10000);
        let versions = (majors().min().unwrap_or(0), majors().max().unwrap_or(0));
        let ask = |facts, relations: &[&TableName]| query(facts, inventory, relations, versions);
        let mut definitions = Self {
            nodes: inventory.nodes.clone(),
            grants,
            objects: BTreeMap::new(),
            unread: Vec::new(),
        };
        for facts in OTHER_OBJECTS {
            definitions.take(sessions, &ask(facts, &[]))?;
        }
        let chosen = inventory
            .relations
            .iter()
            .filter(|(_, entry)| entry.skipped.is_none());
        let chosen: Vec<_> = chosen.map(|(name, _)| name).collect();
        // A batch that a server refuses is halved, until the relations at fault stand alone.
        let mut batches: Vec<_> = chosen.chunks(BATCH).collect();
        while let Some(batch) = batches.pop() {
            match (definitions.take(sessions, &ask(RELATIONS, batch)), batch) {
                (Ok(()), _) => {}
                (Err(error), _) if error.kind != Kind::Database => return Err(error),
                (Err(error), [name]) => {
                    let kind = kind_of(&inventory.relations[name]);
                    definitions.unread.push(((*name).into(), kind, error));
                }
                (Err(_), _) => batches.extend(batch.chunks(batch.len().div_ceil(2))),
            }
        }
        definitions
            .objects
            .retain(|key, _| Some(key) != inventory.own_schema.as_ref());
        if versions.0 != versions.1 {
            for object in definitions.objects.values_mut() {
                let unequal = object
                    .parts
                    .iter_mut()
                    .filter(|(_, texts)| agreed(texts).is_none());
                for ((part, _), texts) in unequal {
                    for text in texts.iter_mut().flatten() {
                        *text = wording::neutral(text, part == "query");
                    }
                }
            }
        }
        Ok(definitions)
    }

    /// Runs a query on every node, and keeps the answers if all give one.
    fn take(&mut self, sessions: &mut [Session], query: &Sql) -> Result<()> {
        let nodes = self.nodes.len();
        let answers = parallel::each(sessions, |session| session.transact(Access::Read, query))?;
        let rows = answers
            .iter()
            .enumerate()
            .flat_map(|(node, rows)| rows.iter().map(move |row| (node, row)));
        for (node, row) in rows {
            let [class, kind, schema, name, part, part_name] =
                std::array::from_fn(|at| row.get(at).unwrap_or_default());
            if !self.grants && ACCESS_PARTS.contains(&part) {
                continue;
            }
            let key = Key::new(class, schema, name);
            let object = self.objects.entry(key).or_insert_with(|| Described {
                kind: kind.to_owned(),
                present: vec![false; nodes],
                parts: BTreeMap::new(),
            });
            object.present[node] = true;
            let texts = object.parts.entry((part.into(), part_name.into()));
            texts.or_insert_with(|| vec![None; nodes])[node] = row.get(6).map(str::to_owned);
        }
        Ok(())
    }

    pub fn all_equal(&self) -> bool {
        let mut parts = self.objects.values().flat_map(|o| o.parts.values());
        parts.all(|texts| agreed(texts).is_some())
    }

    pub fn report(&self, findings: &mut Findings) {
        for (key, kind, error) in &self.unread {
            findings.add(key, kind, Finding::Unknown(error.clone()));
        }
        for (key, object) in &self.objects {
            let holders = || (0..self.nodes.len()).filter(|&node| object.present[node]);
            let differences: Vec<_> = (object.parts.iter())
                .filter(|(_, texts)| {
                    let mut held = holders().map(|node| &texts[node]);
                    let first = held.next();
                    held.any(|text| Some(text) != first)
                })
                .map(|((part, name), texts)| Difference {
                    part: part.clone(),
                    name: name.clone(),
                    definitions: holders()
                        .map(|node| (self.nodes[node].clone(), texts[node].clone()))
                        .collect(),
                })
                .collect();
            let finding = match absent(&self.nodes, object.present.iter().copied()) {
                Some(missing) => missing,
                None => match agreed(&object.texts_by_node()) {
                    Some(same) => Finding::Same(same.into()),
                    None => Finding::Different(Difference::summary(&differences)),
                },
            };
            let listed = findings.add(key, &object.kind, finding);
            listed.differences.extend(differences);
        }
    }
}

impl Described {
    fn texts_by_node(&self) -> Vec<Vec<&Option<String>>> {
        let of = |node: usize| self.parts.values().map(|texts| &texts[node]).collect();
        (0..self.present.len()).map(of).collect()
    }
}

fn query(
    facts: &str,
    inventory: &Inventory,
    relations: &[&TableName],
    (oldest, newest): (u32, u32),
) -> Sql {
    sql!(
        "set local standard_conforming_strings = on; {hurry}
         with run as (select {whole} as whole, {oldest} as oldest, {newest} as newest),
              scope as (select * from pg_namespace where nspname = any({schemas}::name[])),
              wanted(schema, name) as (select * from unnest({of_schemas}::name[], {names}::name[])),
              member as (select classid, objid from pg_depend
                         where refclassid = 'pg_extension'::regclass and deptype = 'e')
         select class, kind, schema, name, part, part_name, case when acl is null then text else (
             select string_agg(grantee || ': ' || privileges, E'\\n' order by grantee collate \"C\")
             from (select coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') as grantee,
                          string_agg(distinct privilege_type collate \"C\"
                              || case when is_grantable then ' WITH GRANT OPTION' else '' end, ', ') as privileges
                   from unnest(acl) item, aclexplode(array[item])
                   -- Only 17 and later have it.
                   where privilege_type <> 'MAINTAIN' or {oldest} >= 17
                   group by 1) granted) end
         from ({facts}) fact(class, kind, schema, name, part, part_name, text, acl)",
        // Only a relation on its own waits out the whole lock timeout.
        hurry = Sql::trusted(if relations.len() > 1 { "set local lock_timeout = 20;" } else { "" }),
        of_schemas = ArrayText::of(relations.iter().map(|name| &name.schema)),
        names = ArrayText::of(relations.iter().map(|name| &name.table)),
        whole = inventory.whole,
        oldest,
        newest,
        schemas = ArrayText::of(&inventory.schemas),
        facts = Sql::trusted(facts),
    )
}
