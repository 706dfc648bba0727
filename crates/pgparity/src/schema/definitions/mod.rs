//! Comparing definitions. Each node describes its objects part by part, in text that is the same
//! for equal schemas on every supported version.

mod ace;
mod wording;

use std::collections::BTreeMap;

use pq::Rows;

use super::findings::{Finding, Findings, Key, absent, agreed};
use super::inventory::Inventory;
use super::manifest::Difference;
use crate::error::Result;
use crate::node::{Access, Session};
use crate::parallel;
use crate::sql;
use crate::sql::{ArrayText, Sql};

/// Each gives an object's class, kind, schema and name, then a part's kind and name, then the
/// part's text or else its privileges.
const QUERIES: [&str; 4] = [
    include_str!("relations.sql"),
    include_str!("routines.sql"),
    include_str!("types.sql"),
    include_str!("others.sql"),
];

/// The parts that `--skip grants` leaves out.
const ACCESS_PARTS: [&str; 2] = ["owner", "grants"];

/// Every node's text for every part of every object.
pub struct Definitions {
    nodes: Vec<String>,
    objects: BTreeMap<Key, Described>,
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
        let answers = parallel::each(sessions.iter_mut(), |session| {
            let ask = |facts| session.transact(Access::Read, &query(facts, inventory, versions));
            QUERIES.into_iter().map(ask).collect::<Result<Vec<_>>>()
        })?;
        let mut definitions = Self {
            nodes: sessions.iter().map(|s| s.name().to_owned()).collect(),
            objects: BTreeMap::new(),
        };
        for (node, results) in answers.iter().enumerate() {
            for rows in results {
                definitions.take(node, rows, grants);
            }
        }
        definitions.objects.retain(|key, _| !inventory.skips(key));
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

    fn take(&mut self, node: usize, rows: &Rows, grants: bool) {
        let nodes = self.nodes.len();
        for row in rows.iter() {
            let [class, kind, schema, name, part, part_name] =
                std::array::from_fn(|at| row.get(at).unwrap_or_default());
            if !grants && ACCESS_PARTS.contains(&part) {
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
    }

    pub fn all_equal(&self) -> bool {
        let mut parts = self.objects.values().flat_map(|o| o.parts.values());
        parts.all(|texts| agreed(texts).is_some())
    }

    pub fn report(&self, findings: &mut Findings) {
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

fn query(facts: &str, inventory: &Inventory, (oldest, newest): (u32, u32)) -> Sql {
    sql!(
        "with run as (select {whole} as whole, {oldest} as oldest, {newest} as newest),
              scope as (select * from pg_namespace where nspname = any({schemas}::name[])),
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
        whole = inventory.whole,
        oldest,
        newest,
        schemas = ArrayText::of(&inventory.schemas),
        facts = Sql::trusted(facts),
    )
}
