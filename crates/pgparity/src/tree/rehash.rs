//! Hashing again the leaves that hold marked keys. The caller has locked the tree and holds one
//! snapshot.

use super::layout::{self, Layout, numbered};
use crate::error::Result;
use crate::node::{Columns, Session};
use crate::sql;
use crate::sql::Sql;

/// Hashes the leaves that the keys in `marks`, a query for JSON objects, fall in. Returns how many.
///
/// Only a marked key can have become a leaf's first key or ceased to be one. Such a leaf is taken
/// out, and put back if its key is there; its predecessor is hashed again either way.
pub fn rehash(session: &mut Session, layout: &Layout, marks: &Sql) -> Result<u64> {
    let (leaves, groups) = (&layout.tree.leaves, &layout.tree.groups);
    let (mark, row, width) = (numbered("m", "k"), |i| layout.row_key(i), layout.key.len());
    let key = layout.list(|i| sql!("k{i}", i));
    let field =
        |i: usize| layout.typed(i, &sql!("key ->> {name}", name = layout.key[i].column.name));
    let marked = sql!(
        "(select {fields} from ({marks}) marks(key) offset 0) m({key})",
        fields = layout.list(field),
        marks,
        key
    );
    let is_start = layout.starts_leaf(&layout.key_hash(mark));
    let row_hash = layout.key_hash(row);
    let add_to_groups = sql!(
        "insert into {groups} as g select grp, sum(rows), sum(sum) from change group by grp
         on conflict (grp) do update set rows = g.rows + excluded.rows, sum = g.sum + excluded.sum",
        groups
    );
    let dirty = sql!(
        "array(select id from (select * from {marked} order by {key}) m, lateral {holder} l
               union
               select id from {marked}, lateral {predecessor} l where {is_start})",
        marked,
        key,
        holder = layout.leaf_at(false),
        predecessor = layout.leaf_at(true),
        is_start,
    );
    let script = sql!(
        "{planner};
         with change as (
             delete from {leaves} where ctid = any(array(
                 select l.ctid from {marked}, lateral (select ctid from {leaves} l where {is_leaf} offset 0) l
                 where {is_start}))
             returning grp, -rows as rows, -sum as sum)
         {add_to_groups};

         insert into {leaves} (tag, grp, rows, sum, {key})
         select distinct on ({key}) tag, {group}, 0, 0, {key}
         from (select t.* from {marked}, lateral (
                   select {row_hash}, {row_key} from {source} t where {is_row} and {row_starts_leaf} offset 0) t
               where {is_start}) starts(tag, {key});

         with hashed as materialized (
             select b.id, b.grp, digest.rows, digest.sum, b.rows as old_rows, b.sum as old_sum
             from ({ranges} offset 0) b, lateral {digest} digest),
         change as (
             update {leaves} l set rows = h.rows, sum = h.sum from hashed h
             where l.ctid = h.id and (h.rows, h.sum) <> (h.old_rows, h.old_sum)
             returning h.grp, h.rows - h.old_rows as rows, h.sum - h.old_sum as sum),
         added as ({add_to_groups})
         select count(*) from hashed",
        planner = layout.planner(),
        leaves,
        marked,
        is_leaf = layout.equal(width, numbered("l", "k"), mark),
        is_start,
        add_to_groups,
        key,
        group = layout::group_of(&sql!("tag")),
        row_hash,
        row_key = layout.list(|i| layout.typed(i, &row(i))),
        source = layout.relation.source(),
        is_row = layout.equal(width, row, mark),
        row_starts_leaf = layout.starts_leaf(&row_hash),
        ranges = layout.ranges_of(&dirty),
        digest = layout.digest_of_range(),
    );
    session.script(&script)?.parse(0)
}
