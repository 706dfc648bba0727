//! The second pass: the key and hash of each row in the buckets that differ.

use std::ops::ControlFlow;
use std::sync::Mutex;

use super::buckets::{self, Differing};
use super::{Lanes, Source};
use crate::context::{Context, Unit};
use crate::error::Result;
use crate::sql;
use crate::sql::{Ident, Sql};
use crate::suspect::{Hashed, Keys, Matcher, read_in_step};

/// The memory for unmatched keys when few rows differ, and when any number may.
const SPARSE_BUDGET: usize = 14 << 20;
const DENSE_BUDGET: usize = 72 << 20;

/// Nodes whose rows lie in different orders leave many keys unmatched for a while. When those
/// outgrow the budget, the last buckets are put off to another pass.
struct Matching {
    matcher: Matcher,
    buckets: Vec<u32>,
    budget: usize,
}

impl Matching {
    /// Returns false if the row met one that was waiting for it.
    fn add(&mut self, node: usize, row: Hashed) -> bool {
        let wanted = self.buckets.last().is_some_and(|&last| row.bucket <= last);
        let is_new = !wanted || self.matcher.add(node, row);
        if self.matcher.bytes() > self.budget && self.buckets.len() > 1 {
            self.buckets.truncate(self.buckets.len() * 3 / 4);
            let last = self.buckets[self.buckets.len() - 1];
            self.matcher.retain(|bucket| bucket <= last);
        }
        is_new
    }
}

/// Matches the first buckets, as many as memory allows and `wanted` suspects need. It takes them
/// out of `differing`, and adds their suspects to `keys`.
pub fn match_some(
    cx: &Context,
    lanes: &mut Lanes,
    source: &Source,
    differing: &mut Differing,
    wanted: u64,
    keys: &mut Keys,
) -> Result<()> {
    let table = source.table;
    let mut certain = 0;
    let needed = differing.buckets.iter().take_while(|bucket| {
        certain += bucket.certain;
        certain - bucket.certain < wanted
    });
    let (numbers, rows): (Vec<u32>, Vec<u64>) = needed.map(|b| (b.number, b.rows)).unzip();
    let condition = buckets::is_in(source, differing.mask, &numbers);
    let key = table
        .key_columns()
        .map(|c| sql!("t.{name}", name = Ident(&c.name)));
    let columns = [
        source.row_hash.clone(),
        buckets::bucket_of(source, differing.mask),
    ];
    let columns = Sql::list(columns.into_iter().chain(key));
    let matching = Mutex::new(Matching {
        matcher: Matcher::new(table.nodes.len(), keys.of.kinds(table)),
        buckets: numbers,
        budget: if differing.dense {
            DENSE_BUDGET
        } else {
            SPARSE_BUDGET
        },
    });

    let total = rows.iter().sum();
    let step = cx.progress.start(
        format!("matching rows of {}", table.name),
        Unit::Rows,
        total,
    );
    let ranges = differing.left.ranges(source);
    lanes.each_range(&ranges, |sessions, range| {
        for (node, session) in sessions.iter_mut().enumerate() {
            let query = sql!(
                "copy (select {columns} from {rows} where {condition}) to stdout",
                columns,
                rows = source.rows_of(node, range, differing.left.of(range)),
                condition,
            );
            session.send(&query, &[])?;
        }
        _ = read_in_step(sessions, |batch| {
            let mut matching = matching.lock().expect("no panic holds the lock");
            batch
                .each(|node, row| matching.add(node, row))
                .map(|_| ControlFlow::Continue(()))
        })?;
        step.add(total / ranges.len() as u64);
        Ok(0)
    })?;

    let matching = matching.into_inner().expect("no panic holds the lock");
    differing.buckets.drain(..matching.buckets.len());
    matching.matcher.finish(keys, |_| true);
    Ok(())
}
