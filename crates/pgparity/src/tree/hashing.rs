//! Filling a tree's leaves from the table: all of them, or those that hold marked keys. The caller
//! has locked the tree and holds one snapshot.

use super::layout::{self, HEAD_TAG, Layout, numbered};
use crate::context::{Context, Unit};
use crate::digest::Digest;
use crate::error::{Error, Result, sqlstate};
use crate::node::{Columns, Session, copy};
use crate::sql;
use crate::sql::Sql;

/// Plans that read the heap alone.
pub const HEAP_PLANNER: &str = "set local enable_seqscan = on; set local enable_indexscan = off;
    set local enable_indexonlyscan = off; set local enable_bitmapscan = off";

/// Hashes every row, and returns how many there are.
pub fn rebuild(cx: &Context, session: &mut Session, layout: &Layout) -> Result<u64> {
    let (tree, source) = (&layout.tree, &layout.source);
    empty(session, layout)?;
    let count = sql!(
        "{planner}; select count(*) from {source}",
        planner = Sql::trusted(HEAP_PLANNER),
        source
    );
    let in_heap: u64 = session.script(&count)?.parse(0)?;

    // First keys are picked from the heap: after many writes an index-only scan visits it anyway.
    let hash = layout.key_hash(|i| layout.row_key(i));
    session.script(&sql!(
        "{planner}; set local enable_indexonlyscan = off;
         copy (
             insert into {leaves} (tag, grp, rows, sum, {key})
             select b.tag, {group}, digest.rows, digest.sum, {lo}
             from (select tag, tag <> {head} as has_lo, {starts_as_lo},
                          lead(tag) over along is not null as has_hi, {next_as_hi}
                   from (select {hash} as tag, {row_key} from {source} t where {starts_leaf}
                         union all
                         select {head}, {no_key}
                         offset 0) starts(tag, {key})
                   window along as (order by {order})) b,
                  lateral {digest} digest
             returning rows
         ) to stdout",
        planner = Sql::trusted(layout::PLANNER),
        leaves = tree.leaves,
        key = layout.list(|i| sql!("k{i}", i)),
        group = layout::group_of(&sql!("b.tag")),
        lo = layout.list(numbered("b", "lo")),
        head = HEAD_TAG,
        starts_as_lo = layout.list(|i| sql!("k{i} as lo{i}", i)),
        next_as_hi = layout.list(|i| sql!("lead(k{i}) over along as hi{i}", i)),
        hash,
        row_key = layout.list(|i| layout.typed(i, &layout.row_key(i))),
        source,
        starts_leaf = layout::starts_leaf(&hash),
        no_key = layout.list(|i| layout.typed(i, &sql!("null"))),
        order = layout.list(|i| sql!("k{i} nulls first", i)),
        digest = layout.digest_of_range(),
    ))?;
    let step = cx.progress.start(
        format!("hashing {} on {}", tree.name, session.name()),
        Unit::Rows,
        in_heap,
    );
    while let Some(row) = session.copy_row()? {
        step.add(copy::line(&row)?.parse().unwrap_or(0));
    }
    if step.done() != in_heap {
        let (node, name, found) = (session.name(), &tree.name, step.done());
        let message = format!(
            "{node}: the key's index finds {found} rows of {name}, but the table holds {in_heap}"
        );
        return Err(Error::database(message).help(format!(
            "the index is damaged: compare with table-diff, which does not use it, and run REINDEX TABLE {}",
            sql!("{name}", name).as_str()
        )));
    }
    session.script(&sql!(
        "set local enable_seqscan = on;
         insert into {groups} select grp, sum(rows), sum(sum) from {leaves} group by grp",
        groups = tree.groups,
        leaves = tree.leaves,
    ))?;
    Ok(in_heap)
}

/// `TRUNCATE` leaves no dead rows, but must not wait for a reader, who may be waiting for us on
/// another node.
fn empty(session: &mut Session, layout: &Layout) -> Result<()> {
    let (leaves, groups) = (&layout.tree.leaves, &layout.tree.groups);
    let truncate = sql!(
        "savepoint emptying; lock table {leaves}, {groups} in access exclusive mode nowait;
         truncate {leaves}, {groups}; release emptying",
        leaves,
        groups
    );
    match session.script(&truncate) {
        Err(error) if error.is(sqlstate::LOCK_NOT_AVAILABLE) => {
            let delete = sql!(
                "rollback to emptying; delete from {leaves}; delete from {groups}",
                leaves,
                groups
            );
            session.script(&delete).map(drop)
        }
        other => other.map(drop),
    }
}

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
    let is_start = layout::starts_leaf(&layout.key_hash(mark));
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
        planner = Sql::trusted(layout::PLANNER),
        leaves,
        marked,
        is_leaf = layout.equal(width, numbered("l", "k"), mark),
        is_start,
        add_to_groups,
        key,
        group = layout::group_of(&sql!("tag")),
        row_hash,
        row_key = layout.list(|i| layout.typed(i, &row(i))),
        source = layout.source,
        is_row = layout.equal(width, row, mark),
        row_starts_leaf = layout::starts_leaf(&row_hash),
        ranges = layout.ranges_of(&dirty),
        digest = layout.digest_of_range(),
    );
    session.script(&script)?.parse(0)
}

/// The digest of the table's rows, read from the heap without any index.
pub fn heap_digest(session: &mut Session, layout: &Layout) -> Result<Digest> {
    let query = sql!(
        "{planner}; set local max_parallel_workers_per_gather to default;
         select count(*), sum({hash}) from {source} t",
        planner = Sql::trusted(HEAP_PLANNER),
        hash = layout.recipe.row_hash(),
        source = layout.source,
    );
    Digest::read(&session.script(&query)?, 0)
}
