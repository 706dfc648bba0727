//! Hashing every row of a table into its leaves. The caller has locked the tree and holds one
//! snapshot.
//!
//! Following the key's index costs least while the heap is in key order. Otherwise each row is a
//! jump to another page, and it is cheaper to read the heap through and look each row's leaf up. So it
//! is with many partitions, all of which the server visits for each leaf. Where no such look-up can be
//! had, the rows are sorted, which beats jumps only once those are reads.

use std::time::Duration;

use super::layout::{self, HEAD_TAG, Layout, numbered};
use crate::catalog::{Order, with_partitions};
use crate::cdc::time_to_hash;
use crate::context::{Context, Unit};
use crate::digest::{Digest, HEAP_PLANNER};
use crate::error::{Error, Result, sqlstate};
use crate::node::{Columns, Session, copy};
use crate::sql;
use crate::sql::Sql;

/// Past this size, the array of first keys would take too much of the server's memory.
const LARGEST_FOR_AN_ARRAY: u64 = 16 << 30;

/// Parallel workers add a fifth to the work, which only a longer wait than this is worth.
const LONGEST_FOR_ONE_PROCESS: Duration = Duration::from_secs(2);

/// A sort takes up to twice the size of the key's index in temporary files.
const LARGEST_INDEX_TO_SORT: u64 = 2 << 30;

/// Why every row is being hashed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// The tree is new or cannot be trusted, so the index is checked as well.
    SetUp,
    /// Many rows have changed, and their new versions lie out of key order.
    Churn,
}

/// Fills the tree, and returns the number of rows. `bytes` is the size of the heap, and
/// `workers` how many processes the server may add.
pub fn rebuild(
    cx: &Context,
    session: &mut Session,
    layout: &Layout,
    occasion: Occasion,
    bytes: u64,
    workers: usize,
) -> Result<u64> {
    empty(session, layout)?;
    let label = format!("hashing {} on {}", layout.tree.name, session.name());
    // Behind the fence around many partitions, workers would only pass rows on.
    let is_shared = time_to_hash(layout.relation.rows, bytes) > LONGEST_FOR_ONE_PROCESS
        && !layout.relation.has_many_partitions();
    let workers = if is_shared { workers } else { 0 };
    // The server searches an array by halves only if its elements are of one width.
    let fits_array = layout.extremes().is_some() && bytes <= LARGEST_FOR_AN_ARRAY;
    let order = |session: &mut _| Order::of(session, &layout.relation, &layout.key[0].column.name);
    let reads_heap = match fits_array {
        true => {
            occasion == Occasion::Churn
                || layout.relation.has_many_partitions()
                || order(session)? != Order::Kept
        }
        false => order(session)? == Order::ShuffledAndLarge && has_room_to_sort(session, layout)?,
    };
    let (in_index, in_heap);
    if reads_heap {
        let _step = cx.progress.start(label, Unit::Tables, 1);
        in_heap = from_heap(session, layout, fits_array, workers)?;
        in_index = match occasion {
            Occasion::SetUp => count_by_index(session, layout)?,
            Occasion::Churn => in_heap,
        };
    } else {
        let step = cx.progress.start(label, Unit::Rows, layout.relation.rows);
        start_from_index(session, layout, fits_array)?;
        let mut counted = None;
        while let Some(row) = session.copy_row()? {
            let mut counts = copy::fields(copy::line(&row)?).map(|count| count.parse().ok());
            step.add(counts.next().flatten().unwrap_or(0));
            counted = counts.next().flatten();
        }
        in_heap = counted.ok_or_else(|| Error::database("the server sent no count of the rows"))?;
        in_index = step.done();
    }
    if in_index != in_heap {
        let (node, name) = (session.name(), &layout.tree.name);
        let message = format!(
            "{node}: the key's index finds {in_index} rows of {name}, but the table holds {in_heap}"
        );
        return Err(Error::database(message).help(format!(
            "the index is damaged: compare with table-diff, which does not use it, and run REINDEX TABLE {}",
            sql!("{name}", name).as_str()
        )));
    }
    session.script(&sql!(
        "set local enable_seqscan = on;
         insert into {groups} select grp, sum(rows), sum(sum) from {leaves} group by grp",
        groups = layout.tree.groups,
        leaves = layout.tree.leaves,
    ))?;
    Ok(in_heap)
}

fn has_room_to_sort(session: &mut Session, layout: &Layout) -> Result<bool> {
    let query = sql!(
        "select bytes <= {largest} and allowed not between 0 and 3 * bytes
         from (select sum(pg_relation_size(part)) from {parts}) index(bytes),
              pg_size_bytes(current_setting('temp_file_limit')) allowed",
        largest = LARGEST_INDEX_TO_SORT,
        parts = with_partitions(&layout.index),
    );
    Ok(session.script(&query)?.flag(0))
}

/// Starts the statement that fills the leaves in key order. For each, it sends its number of rows
/// and the heap's.
fn start_from_index(session: &mut Session, layout: &Layout, fits_array: bool) -> Result<()> {
    let (tree, source) = (&layout.tree, &layout.relation.source());
    // First keys are picked from the heap: after many writes an index-only scan visits it anyway.
    let hash = layout.key_hash(|i| layout.row_key(i));
    let row_key = layout.list(|i| layout.typed(i, &layout.row_key(i)));
    let starts_leaf = layout.starts_leaf(&hash);
    // An array lets one pass both count the rows and pick the keys.
    let (picked, starts) = match fits_array {
        true => (
            sql!(
                "array_agg({row_key}) filter (where {starts_leaf})",
                row_key,
                starts_leaf
            ),
            sql!(
                "select {hash}, k0 from heap, unnest(keys) k0",
                hash = layout.key_hash(|_| sql!("k0"))
            ),
        ),
        false => (
            sql!("null"),
            sql!(
                "select {hash}, {row_key} from {source} t where {starts_leaf}",
                hash,
                row_key,
                source,
                starts_leaf
            ),
        ),
    };
    session.script(&sql!(
        "{planner}; set local enable_indexonlyscan = off;
         copy (
             with heap(rows, keys) as materialized (select count(*), {picked} from {source} t)
             insert into {leaves} (tag, grp, rows, sum, {key})
             select b.tag, {group}, digest.rows, digest.sum, {lo}
             from (select tag, tag <> {head} as has_lo, {starts_as_lo},
                          lead(tag) over along is not null as has_hi, {next_as_hi}
                   from ({starts} union all select {head}, {no_key} offset 0) starts(tag, {key})
                   window along as (order by {order})) b,
                  lateral {digest} digest
             returning rows, (select rows from heap)
         ) to stdout",
        planner = layout.planner(),
        picked,
        starts,
        leaves = tree.leaves,
        key = layout.list(|i| sql!("k{i}", i)),
        group = layout::group_of(&sql!("b.tag")),
        lo = layout.list(numbered("b", "lo")),
        head = HEAD_TAG,
        starts_as_lo = layout.list(|i| sql!("k{i} as lo{i}", i)),
        next_as_hi = layout.list(|i| sql!("lead(k{i}) over along as hi{i}", i)),
        source,
        no_key = layout.list(|i| layout.typed(i, &sql!("null"))),
        order = layout.list(|i| sql!("k{i} nulls first", i)),
        digest = layout.digest_of_range(),
    ))?;
    Ok(())
}

/// Fills the leaves from two passes over the heap, and returns its rows. The first finds the keys
/// that start a leaf, and the second numbers each row by how many of them are at or before it.
fn from_heap(
    session: &mut Session,
    layout: &Layout,
    fits_array: bool,
    workers: usize,
) -> Result<u64> {
    let (key, source) = (layout.list(|i| sql!("k{i}", i)), layout.relation.source());
    let row_key = layout.list(|i| layout.typed(i, &layout.row_key(i)));
    let starts_leaf = layout.starts_leaf(&layout.key_hash(|i| layout.row_key(i)));
    let (hash, fenced) = (
        layout.recipe.row_hash(),
        layout.relation.fenced(source.clone()),
    );
    let numbered = match fits_array {
        true => sql!(
            "select width_bucket({row_key}, array(select k0 from starts order by leaf)), {hash}
             from {fenced} t offset 0",
            row_key,
            hash,
            fenced
        ),
        false => sql!(
            "select count(*) filter (where is_start) over (order by {key} rows unbounded preceding), hash
             from (select {hash}, {starts_leaf}, {row_key} from {fenced} t offset 0) t(hash, is_start, {key})",
            key,
            hash,
            starts_leaf,
            row_key,
            fenced
        ),
    };
    let tag = sql!(
        "case when leaf > 0 then {hash} else {head} end",
        hash = layout.key_hash(|i| sql!("k{i}", i)),
        head = HEAD_TAG
    );
    // An INSERT gets no parallel workers, hence the table in between.
    let script = sql!(
        "{planner}; set local work_mem = '64MB'; set local enable_nestloop = off; set local enable_hashjoin = on;
         set local max_parallel_workers_per_gather = {workers}; set local parallel_tuple_cost = 0;
         create unlogged table {scratch} as
         with starts as materialized (
             select row_number() over (order by {key}) as leaf, *
             from (select {row_key} from {source} t where {starts_leaf}) picked({key})),
         digests as (
             select leaf, count(*) as rows, sum(hash) as sum from ({numbered}) numbered(leaf, hash) group by leaf)
         select * from digests left join starts using (leaf) order by leaf;

         set local enable_nestloop = on; set local max_parallel_workers_per_gather = 0;
         insert into {leaves} (tag, grp, rows, sum, {key}) select {tag}, {group}, rows, sum, {key} from {scratch};
         drop table {scratch};
         insert into {leaves} (tag, grp, rows, sum)
         select {head}, 0, 0, 0 where not exists(select from {leaves} where tag = {head});
         select sum(rows) from {leaves}",
        planner = Sql::trusted(HEAP_PLANNER),
        key,
        row_key,
        source,
        starts_leaf,
        numbered,
        workers,
        scratch = layout.tree.scratch,
        leaves = layout.tree.leaves,
        tag,
        group = layout::group_of(&tag),
        head = HEAD_TAG,
    );
    session.script(&script)?.parse(0)
}

fn count_by_index(session: &mut Session, layout: &Layout) -> Result<u64> {
    let count = sql!(
        "{planner}; select count(*) from (select {key}{collate} from {source} t order by 1 offset 0) keys",
        planner = layout.planner(),
        key = layout.row_key(0),
        collate = layout.key[0].column.collate(),
        source = layout.relation.source(),
    );
    session.script(&count)?.parse(0)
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

/// The digest of the table's rows, read from the heap without any index.
pub fn heap_digest(session: &mut Session, layout: &Layout) -> Result<Digest> {
    let query = sql!(
        "{planner}; set local max_parallel_workers_per_gather to default;
         select count(*), sum({hash}) from {source} t",
        planner = Sql::trusted(HEAP_PLANNER),
        hash = layout.recipe.row_hash(),
        source = layout.relation.source(),
    );
    Digest::read(&session.script(&query)?, 0)
}
