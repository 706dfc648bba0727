//! The pipeline for one table: take the snapshots, locate suspects, confirm them, give a verdict.

mod open;
mod request;

use std::time::Duration;

use jiff::Timestamp;

pub use open::open;
pub use request::Request;

use crate::catalog::{Table, ValueKind};
use crate::confirm::{self, Confirmed, Differences, Nominator};
use crate::context::Context;
use crate::error::{Error, Kind, Result};
use crate::name::TableName;
use crate::node::{Identity, Retry, Session};
use crate::scan::{self, Scan};
use crate::sql::Sql;
use crate::suspect::{Coverage, Keys, Suspects};
use crate::verdict::Verdict;
use crate::{parallel, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Scan,
    Trees,
    /// Only the keys that an earlier comparison reported.
    Keys,
}

/// The answer for one table.
pub struct Comparison {
    pub table: Table,
    pub request: Request,
    pub method: Method,
    pub verdict: Verdict,
    pub differences: Differences,
    /// The rows that were neither cleared nor confirmed within the time limit.
    pub unsettled: Differences,
    /// Whether more rows may differ than `differences` holds.
    pub limit_reached: bool,
    /// How many rows each node holds.
    pub rows: Vec<u64>,
    pub databases: Vec<Identity>,
    /// The nodes whose key index hides rows.
    pub damaged_indexes: Vec<usize>,
    /// When the first slice was read, if the table was not read under one snapshot.
    pub sliced_since: Option<Timestamp>,
    pub started: Timestamp,
    pub elapsed: Duration,
}

/// Compares a table by scanning it. No transaction may be open, and none is afterwards.
pub fn table(
    cx: &Context,
    sessions: &mut [Session],
    name: &TableName,
    request: &Request,
) -> Result<Comparison> {
    let started = Timestamp::now();
    let result = Retry::around(cx, sessions, |sessions| {
        let table = open(sessions, name, request, &Sql::default())?;
        by_scan(cx, sessions, table, request, started)
    });
    close(sessions, result)
}

/// Like [`table`], for the rows of some keys alone. It says nothing of the others, so where none
/// differs the verdict is [`Verdict::Done`].
pub fn keys(
    cx: &Context,
    sessions: &mut [Session],
    name: &TableName,
    request: &Request,
    keys: impl FnOnce(&mut [Session], &Table) -> Result<Keys>,
) -> Result<Comparison> {
    let started = Timestamp::now();
    let opened = Retry::around(cx, sessions, |s| open(s, name, request, &Sql::default()));
    let result = opened.and_then(|table| {
        let keys = keys(sessions, &table)?.sorted(&table);
        let mut comparison = judge(cx, sessions, table, request, &keys, Method::Keys, started)?;
        comparison.rows = vec![keys.len() as u64; sessions.len()];
        Ok(comparison)
    });
    close(sessions, result)
}

/// Scans and confirms, in the transactions that [`open()`] began.
pub fn by_scan(
    cx: &Context,
    sessions: &mut [Session],
    table: Table,
    request: &Request,
    started: Timestamp,
) -> Result<Comparison> {
    let scan = Scan {
        table: &table,
        filter: request.filter.as_ref(),
        conditions: &request.conditions(&table)?,
        sample: request.sample,
        limit: request.suspect_limit(&table),
        max_connections: request.max_connections,
        manners: request.manners,
    };
    scan::locate(cx, sessions, scan, |sessions, suspects, sliced_since| {
        let table = table.clone();
        let comparison = conclude(
            cx,
            sessions,
            table,
            request,
            suspects,
            Method::Scan,
            started,
        )?;
        Ok(Comparison {
            sliced_since,
            ..comparison
        })
    })
}

/// Confirms the suspects and gives the verdict. It may end the transactions that [`open()`] began.
pub fn conclude(
    cx: &Context,
    sessions: &mut [Session],
    table: Table,
    request: &Request,
    suspects: Suspects,
    method: Method,
    started: Timestamp,
) -> Result<Comparison> {
    let Suspects {
        mut keys,
        coverage,
        rows,
    } = suspects;
    let nominated = keys.len() as u64;
    if let (Method::Trees, Some(until)) = (method, request.until) {
        keys = confirm::committed_by(sessions, &table, &keys, until)?;
    }
    let mut comparison = judge(cx, sessions, table, request, &keys, method, started)?;
    comparison.rows = rows;
    comparison.limit_reached |= matches!(coverage, Coverage::Cut);
    if let Verdict::Done = comparison.verdict {
        comparison.verdict = match coverage {
            Coverage::Proven(_) if request.sample.is_some() => Verdict::Done,
            Coverage::Proven(proof) => Verdict::Identical(proof),
            Coverage::Unproven(cause) => Verdict::Unknown(cause),
            Coverage::Cut => Verdict::Unknown(
                Error::database(format!(
                    "the first {} of {} proved equal, and the rest were not read",
                    text::plural(nominated, "suspect row"),
                    comparison.table.name,
                ))
                .help("raise --max-diff-rows"),
            ),
        };
    }
    Ok(comparison)
}

/// What the keys alone show: different, unknown or, if all of them are cleared, done.
fn judge(
    cx: &Context,
    sessions: &mut [Session],
    mut table: Table,
    request: &Request,
    keys: &Keys,
    method: Method,
    started: Timestamp,
) -> Result<Comparison> {
    let confirmed = Retry::around(cx, sessions, |sessions| {
        confirm(cx, sessions, &mut table, request, keys, method)
    })?;
    let verdict = if !confirmed.differences.is_empty() || !table.mismatches.is_empty() {
        Verdict::Different
    } else if !confirmed.unsettled.is_empty() {
        let message = format!(
            "{} of {} did not settle within {}: replication is far behind, or they keep changing",
            text::plural(confirmed.unsettled.rows(), "row"),
            table.name,
            text::seconds(request.settle_timeout()),
        );
        Verdict::Unknown(
            Error::new(Kind::Timeout, message)
                .help("run the command again, or raise --settle-timeout"),
        )
    } else {
        Verdict::Done
    };
    // What stands in for a masked value is text, whatever the column holds.
    for &at in &table.masked {
        table.columns[at].kind = ValueKind::Text;
    }
    Ok(Comparison {
        table,
        request: request.clone(),
        method,
        verdict,
        differences: confirmed.differences,
        unsettled: confirmed.unsettled,
        limit_reached: confirmed.cut,
        rows: Vec::new(),
        databases: sessions.iter().map(|s| s.server.identity.clone()).collect(),
        damaged_indexes: confirmed.damaged_indexes,
        sliced_since: None,
        started,
        elapsed: Timestamp::now().duration_since(started).unsigned_abs(),
    })
}

/// Compares the keys' rows by value and, where links carry the table, lets them settle.
fn confirm(
    cx: &Context,
    sessions: &mut [Session],
    table: &mut Table,
    request: &Request,
    keys: &Keys,
    method: Method,
) -> Result<Confirmed> {
    if !keys.is_empty() && !sessions[0].connection().in_transaction() {
        open::reopen(sessions, table)?;
    }
    let nominator = match method {
        Method::Scan => Nominator::Heap,
        _ if request.distrust_indexes => Nominator::Heap,
        Method::Trees | Method::Keys => Nominator::Other,
    };
    if table.replication.routes.is_empty() {
        return confirm::by_value(cx, sessions, table, keys, nominator, request.limit());
    }
    let routes = &table.replication.routes;
    let mut links: Vec<_> = routes.iter().map(|route| route.link.clone()).collect();
    let settling = confirm::Settling {
        table,
        nominator,
        limit: request.limit(),
        timeout: request.settle_timeout(),
    };
    let confirmed = settling.run(cx, sessions, keys, &mut links)?;
    for (route, link) in table.replication.routes.iter_mut().zip(links) {
        route.link = link;
    }
    Ok(confirmed)
}

/// Ends the sessions' transactions and passes the result on. After an error, statements that
/// other nodes are still running are cancelled, so that the sessions can serve another table.
pub fn close<T>(sessions: &mut [Session], result: Result<T>) -> Result<T> {
    _ = parallel::each(sessions, |session| Ok(session.reset()));
    result
}
