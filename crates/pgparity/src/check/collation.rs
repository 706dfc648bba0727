//! Collations whose library changed under their indexes, or differs between nodes.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::sql;
use crate::sql::Sql;

/// The database's own collation, or one that an index uses.
#[derive(Clone, Debug, Deserialize)]
pub struct Collation {
    pub name: String,
    /// The library's version when the collation was defined or last refreshed.
    recorded: Option<String>,
    /// The library's version now.
    actual: Option<String>,
}

/// An array of [`Collation`], the database's first.
pub(super) fn query(version: u32) -> Sql {
    sql!(
        "array(select json_build_object(
                   'name', coalesce(row->>'datlocale', row->>'daticulocale', datcollate),
                   'recorded', row->>'datcollversion', 'actual', {actual})
               from pg_database d, to_json(d) row where datname = current_database()
               union all
               select json_build_object('name', collname, 'recorded', collversion,
                                        'actual', pg_collation_actual_version(oid))
               from pg_collation
               where collversion is not null and oid in (select unnest(indcollation) from pg_index))",
        actual = Sql::trusted(match version {
            150000.. => "pg_database_collation_actual_version(d.oid)",
            _ => "pg_collation_actual_version('pg_catalog.default'::regcollation)",
        })
    )
}

/// What deserves a warning among the collations of the named nodes.
pub fn warnings<'a>(nodes: impl IntoIterator<Item = (&'a str, &'a [Collation])>) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut versions: BTreeMap<&str, BTreeMap<&str, &str>> = BTreeMap::new();
    for (node, collations) in nodes {
        for collation in collations {
            let (name, Some(actual)) = (&collation.name, &collation.actual) else {
                continue;
            };
            versions.entry(name).or_default().insert(node, actual);
            if let Some(recorded) = collation.recorded.as_ref().filter(|r| *r != actual) {
                warnings.push(format!(
                    "{node}: collation {name} changed from version {recorded} to {actual}, which \
                     can damage indexes on text; REINDEX them, then refresh the collation's version"
                ));
            }
        }
    }
    for (name, on_nodes) in versions {
        if on_nodes.values().min() != on_nodes.values().max() {
            let each: Vec<_> = on_nodes
                .iter()
                .map(|(n, v)| format!("{v} on {n}"))
                .collect();
            warnings.push(format!(
                "collation {name} has version {}, so the nodes can order text differently",
                each.join(", ")
            ));
        }
    }
    warnings
}
