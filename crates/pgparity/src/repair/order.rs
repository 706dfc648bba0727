//! The order in which to repair tables that refer to each other.

use std::collections::{BTreeSet, HashMap};

use crate::error::Result;
use crate::name::TableName;
use crate::node::{Access, Columns, Session};
use crate::{parallel, sql};

/// The positions of the tables, each after those that it refers to on any node.
pub fn parents_first(sessions: &mut [Session], tables: &[&TableName]) -> Result<Vec<usize>> {
    let query = sql!(
        "select distinct cn.nspname, c.relname, pn.nspname, p.relname
         from pg_constraint
         join pg_class c on c.oid in (conrelid, pg_partition_root(conrelid))
         join pg_class p on p.oid in (confrelid, pg_partition_root(confrelid))
         join pg_namespace cn on cn.oid = c.relnamespace join pg_namespace pn on pn.oid = p.relnamespace
         where contype = 'f'"
    );
    let places: HashMap<_, _> = tables.iter().copied().zip(0..).collect();
    let mut parents = vec![BTreeSet::new(); tables.len()];
    for keys in parallel::each(sessions, |session| session.transact(Access::Read, &query))? {
        for key in keys.iter() {
            let place = |at: usize| -> Result<Option<usize>> {
                let (schema, table) = (key.parse(at)?, key.parse(at + 1)?);
                Ok(places.get(&TableName { schema, table }).copied())
            };
            if let Some((child, parent)) = place(0)?.zip(place(2)?) {
                parents[child].insert(parent);
            }
        }
    }
    Ok(sort(parents))
}

/// Depth first. A cycle is cut where it is entered.
fn sort(mut parents: Vec<BTreeSet<usize>>) -> Vec<usize> {
    let (mut order, mut entered) = (Vec::new(), vec![false; parents.len()]);
    for start in 0..parents.len() {
        let mut path =
            Vec::from_iter((!std::mem::replace(&mut entered[start], true)).then_some(start));
        while let Some(&table) = path.last() {
            match parents[table].pop_first() {
                Some(parent) if !std::mem::replace(&mut entered[parent], true) => path.push(parent),
                Some(_) => {}
                None => order.extend(path.pop()),
            }
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_come_first_and_a_cycle_lists_each_table_once() {
        let graph =
            |edges: &[&[usize]]| edges.iter().map(|e| e.iter().copied().collect()).collect();
        assert_eq!(sort(graph(&[&[2, 1], &[2], &[2], &[]])), [2, 1, 0, 3]);
        assert_eq!(sort(graph(&[&[1], &[2], &[0]])), [2, 1, 0]);
    }
}
