//! The pipeline for one table: take the snapshots, locate suspects, confirm them, give a verdict.

use std::time::Duration;

use jiff::Timestamp;

use crate::catalog::{self, Relation, Selection, Table, TableName};
use crate::confirm::{self, Differences, Nominator};
use crate::context::Context;
use crate::error::{Error, Result, sqlstate};
use crate::node::{Access, Identity, Session};
use crate::scan::{self, Filter, Scan};
use crate::sql::Sql;
use crate::suspect::{Coverage, Suspects};
use crate::verdict::Verdict;
use crate::{parallel, sql, text};

/// The question, apart from the table.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub filter: Option<Filter>,
    pub selection: Selection,
    /// Zero is no limit.
    pub max_diff_rows: u64,
    pub max_connections: Option<usize>,
}

impl Request {
    /// The most differing rows to report.
    pub fn limit(&self) -> u64 {
        match self.max_diff_rows {
            0 => u64::MAX,
            limit => limit,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Scan,
    Trees,
}

/// The answer for one table.
pub struct Comparison {
    pub table: Table,
    pub request: Request,
    pub method: Method,
    pub verdict: Verdict,
    pub differences: Differences,
    /// Whether more rows may differ than `differences` holds.
    pub limit_reached: bool,
    /// How many rows each node holds.
    pub rows: Vec<u64>,
    pub databases: Vec<Identity>,
    /// The nodes whose key index hides rows.
    pub damaged_indexes: Vec<usize>,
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
    let result = open(sessions, name, request, &Sql::default())
        .and_then(|table| by_scan(cx, sessions, table, request, started));
    close(sessions, result)
}

/// Scans and confirms, in the transactions that [`open`] began.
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
        limit: request.limit(),
        max_connections: request.max_connections,
    };
    let suspects = scan::locate(cx, sessions, scan)?;
    conclude(
        cx,
        sessions,
        table,
        request,
        suspects,
        Method::Scan,
        started,
    )
}

/// Begins a read-only snapshot on every node and describes the table as it sees it. `before` runs
/// after the table is locked and before the snapshot is taken.
pub fn open(
    sessions: &mut [Session],
    name: &TableName,
    request: &Request,
    before: &Sql,
) -> Result<Table> {
    let relations = parallel::each(sessions.iter_mut(), |session| {
        let relation = snapshot(session, name, before)?;
        if let Some(filter) = &request.filter {
            filter.check(session, &relation)?;
        }
        Ok(relation)
    })?;
    Table::new(sessions, relations, &request.selection)
}

/// A snapshot older than a rewrite sees an empty table, and two empty tables match. So the lock
/// comes first. What `LOCK` refuses (materialized views, foreign tables, a grant on columns only)
/// is locked by reading it, which takes the snapshot too early; `rewritten` then tells.
fn snapshot(session: &mut Session, name: &TableName, before: &Sql) -> Result<Relation> {
    const WRONG_OBJECT_TYPE: &str = "42809";
    const INVALID_SCHEMA_NAME: &str = "3F000";
    let begin = session.begin_sql(Access::Snapshot);
    let locked = session.script(&sql!(
        "{begin}; lock table {name} in access share mode; {before}",
        begin,
        name,
        before
    ));
    if let Err(error) = locked {
        let described = [
            WRONG_OBJECT_TYPE,
            sqlstate::INSUFFICIENT_PRIVILEGE,
            sqlstate::UNDEFINED_TABLE,
            INVALID_SCHEMA_NAME,
        ];
        if !described.iter().any(|code| error.is(code)) {
            return Err(error.context(format!("cannot read {name}")));
        }
        session.rollback()?;
        session.script(&sql!("{begin}; {before}", begin, before))?;
        catalog::describe(session, name)?;
        session.script(&sql!("select from {name} limit 0", name))?;
    }
    let relation = catalog::describe(session, name)?;
    if relation.rewritten {
        return Err(Error::database(format!(
            "{name} was rewritten on {} as the comparison began",
            session.name()
        ))
        .help("run the command again"));
    }
    Ok(relation)
}

/// Confirms the suspects by value, in the transactions that [`open`] began, and gives the verdict.
pub fn conclude(
    cx: &Context,
    sessions: &mut [Session],
    table: Table,
    request: &Request,
    suspects: Suspects,
    method: Method,
    started: Timestamp,
) -> Result<Comparison> {
    let nominator = match method {
        Method::Scan => Nominator::Heap,
        Method::Trees => Nominator::Other,
    };
    let confirmed = confirm::by_value(
        cx,
        sessions,
        &table,
        &suspects.keys,
        nominator,
        request.limit(),
    )?;
    let limit_reached = confirmed.cut || matches!(suspects.coverage, Coverage::Cut);
    let verdict = match suspects.coverage {
        _ if !confirmed.differences.is_empty() || !table.mismatches.is_empty() => {
            Verdict::Different
        }
        Coverage::Proven(proof) => Verdict::Identical(proof),
        Coverage::Unproven(cause) => Verdict::Unknown(cause),
        Coverage::Cut => Verdict::Unknown(
            Error::database(format!(
                "the first {} of {} proved equal, and the rest were not read",
                text::plural(suspects.keys.len() as u64, "suspect row"),
                table.name,
            ))
            .help("raise --max-diff-rows"),
        ),
    };
    Ok(Comparison {
        table,
        request: request.clone(),
        method,
        verdict,
        differences: confirmed.differences,
        limit_reached,
        rows: suspects.rows,
        databases: sessions.iter().map(|s| s.server.identity.clone()).collect(),
        damaged_indexes: confirmed.damaged_indexes,
        started,
        elapsed: Timestamp::now().duration_since(started).unsigned_abs(),
    })
}

/// Ends the sessions' transactions and passes the result on. After an error, statements that
/// other nodes are still running are cancelled, so that the sessions can serve another table.
pub fn close<T>(sessions: &mut [Session], result: Result<T>) -> Result<T> {
    _ = parallel::each(sessions, |session| Ok(session.reset()));
    result
}
