//! Moving a sequence forward to where another node's is. None is ever moved back.

use crate::error::Result;
use crate::link::{Link, hops_from};
use crate::name::TableName;
use crate::node::{Access, Columns, Session};
use crate::sql;
use crate::sql::Sql;

pub enum Moved {
    /// To this value; in a dry run, it would be.
    To(i64),
    /// It is no longer behind.
    Already,
    /// It is left as it is, for this reason.
    Not(&'static str),
}

#[derive(serde::Deserialize)]
struct State {
    last_value: i64,
    is_called: bool,
    increment: i64,
    /// Its start and its limits.
    range: [i64; 3],
}

fn state(session: &mut Session, name: &TableName) -> Result<State> {
    let query = sql!(
        "select json_build_object('last_value', last_value, 'is_called', is_called, 'increment', seqincrement,
                                  'range', array[seqstart, seqmin, seqmax])
         from {name} s join pg_sequence on seqrelid = s.tableoid",
        name
    );
    session.transact(Access::Read, &query)?.json()
}

/// Where both nodes take writes, each has values of its own, and levelling them would make the
/// nodes hand out the same ones.
pub fn advance(
    sessions: &mut [Session],
    links: &[Link],
    name: &TableName,
    (node, ahead): (usize, usize),
    dry_run: bool,
) -> Result<Moved> {
    if sessions[node].server.in_recovery {
        return Ok(Moved::Not("a standby is never written"));
    }
    let reaches = |from, to| hops_from(from, links).contains_key(&to);
    if reaches(node, ahead) && reaches(ahead, node) {
        return Ok(Moved::Not(
            "both nodes take writes, and would hand out the same values",
        ));
    }
    let (wanted, own) = (
        state(&mut sessions[ahead], name)?,
        state(&mut sessions[node], name)?,
    );
    let distance = i128::from(wanted.last_value) - i128::from(own.last_value);
    if (wanted.increment, wanted.range) != (own.increment, own.range)
        || distance % i128::from(own.increment) != 0
    {
        return Ok(Moved::Not("the nodes hand out different series of values"));
    }
    let is_behind = sql!(
        "last_value {short} {value} or last_value = {value} and is_called < {is_called}",
        short = Sql::trusted(if own.increment > 0 { "<" } else { ">" }),
        value = wanted.last_value,
        is_called = wanted.is_called,
    );
    let set = match dry_run {
        true => sql!(""),
        false => sql!(
            "setval(tableoid, {value}, {is_called})",
            value = wanted.last_value,
            is_called = wanted.is_called
        ),
    };
    let query = sql!(
        "select {set} from {name} where {is_behind}",
        set,
        name,
        is_behind
    );
    Ok(
        match sessions[node].transact(Access::Write, &query)?.is_empty() {
            true => Moved::Already,
            false => Moved::To(wanted.last_value),
        },
    )
}
