//! The question, apart from the table.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::catalog::{Selection, Table};
use crate::error::{Error, Result};
use crate::link::{self, Replication};
use crate::name::TableName;
use crate::scan::{Filter, Manners};
use crate::sql;
use crate::sql::Sql;

/// How many suspects beyond the limit are taken on where some may be only in flight.
const ROOM_FOR_ROWS_IN_FLIGHT: u64 = 250_000;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub filter: Option<Filter>,
    pub selection: Selection,
    /// The table's name on the nodes where it has another.
    pub table_names: BTreeMap<String, TableName>,
    /// The percentage of keys to compare.
    pub sample: Option<f64>,
    /// Only rows that were committed by this time on some node.
    pub until: Option<Timestamp>,
    /// Only rows that came from this origin on some node: a name, or a number.
    pub against_origin: Option<String>,
    /// Zero is no limit.
    pub max_diff_rows: u64,
    pub max_connections: Option<usize>,
    pub manners: Manners,
    pub settle_timeout: Option<Duration>,
    /// Whether an index is known to have been damaged, so that what it does not find may be there.
    pub distrust_indexes: bool,
    /// The table's links, if they are known already.
    pub replication: Option<Replication>,
}

impl Request {
    /// The most differing rows to report.
    pub fn limit(&self) -> u64 {
        match self.max_diff_rows {
            0 => u64::MAX,
            limit => limit,
        }
    }

    /// Whether it asks for every row and column, at full speed.
    pub fn is_plain(&self) -> bool {
        let Selection {
            columns,
            exclude,
            key,
            mask,
            exact,
        } = &self.selection;
        [columns, exclude, key, mask]
            .iter()
            .all(|names| names.is_empty())
            && !exact
            && self.filter.is_none()
            && self.table_names.is_empty()
            && self.sample.is_none()
            && self.until.is_none()
            && self.against_origin.is_none()
            && self.manners == Manners::default()
    }

    /// The number of suspects at which a search may stop.
    pub fn suspect_limit(&self, table: &Table) -> u64 {
        match table.replication.routes.is_empty() {
            true => self.limit(),
            false => self.limit().saturating_add(ROOM_FOR_ROWS_IN_FLIGHT),
        }
    }

    pub fn settle_timeout(&self) -> Duration {
        self.settle_timeout.unwrap_or(link::SETTLE_TIMEOUT)
    }

    /// For each node, what a row must meet to be scanned, apart from the user's filter.
    pub(super) fn conditions(&self, table: &Table) -> Result<Vec<Vec<Sql>>> {
        let origin = self.origin(table)?;
        let on_node = |node: usize| {
            let until = self.until.map(|time| {
                sql!(
                    "coalesce(pg_catalog.pg_xact_commit_timestamp(xmin) <= {time}::pg_catalog.timestamptz, true)",
                    time = time.to_string()
                )
            });
            let from = origin.as_ref().map(|origin| {
                sql!(
                    "(pg_catalog.pg_xact_commit_timestamp_origin(xmin)).roident = any(array[{numbers}]::pg_catalog.oid[])",
                    numbers = Sql::list(origin_numbers(table, node, origin))
                )
            });
            let sent = table.scanned_if(node).cloned();
            [sent, until, from].into_iter().flatten().collect()
        };
        Ok((0..table.nodes.len()).map(on_node).collect())
    }

    /// The name that `against_origin` stands for. Each node numbers its origins itself, so a number
    /// means the origin that has it on the first such node. One that no node knows stays a number,
    /// since Spock forgets a node that is dropped.
    pub fn origin(&self, table: &Table) -> Result<Option<String>> {
        let Some(typed) = self.against_origin.as_deref().map(str::trim) else {
            return Ok(None);
        };
        let replication = &table.replication;
        let origins = || (0..table.nodes.len()).flat_map(|node| replication.origins(node));
        let mut names: Vec<_> = origins().map(|(_, name)| name).collect();
        names.extend(table.nodes.iter().map(String::as_str).chain(["local"]));
        let by_link = || {
            let mut links = replication.links.iter();
            links.find_map(|l| {
                l.from
                    .as_deref()
                    .filter(|_| l.name.as_deref() == Some(typed))
            })
        };
        let by_number = || {
            let number: u16 = typed.parse().ok()?;
            let known = origins().find(|&(known, _)| known == u32::from(number));
            Some(known.map_or(typed, |(_, name)| name))
        };
        let named = names.contains(&typed).then_some(typed);
        let by_word = || {
            origins()
                .any(|(_, name)| link::names_origin(name, typed))
                .then_some(typed)
        };
        if let Some(name) = named.or_else(by_link).or_else(by_number).or_else(by_word) {
            return Ok(Some(name.to_owned()));
        }
        names.sort_unstable();
        names.dedup();
        Err(Error::input(format!("no node knows the origin {typed:?}"))
            .help(format!("the origins are: {}", names.join(", "))))
    }
}

/// The numbers that a node stamps on the commits of an origin. Its own have zero.
fn origin_numbers(table: &Table, node: usize, origin: &str) -> Vec<u32> {
    let own = (origin == "local" || origin == table.nodes[node]).then_some(0);
    let is_connected = |name: &str| table.nodes.iter().any(|node| node == name);
    let is_meant = |name| {
        name == origin
            || (!is_connected(name) && !is_connected(origin) && link::names_origin(name, origin))
    };
    let named = table
        .replication
        .origins(node)
        .filter(|(_, name)| is_meant(*name));
    (named
        .map(|(number, _)| number)
        .chain(own)
        .chain(origin.parse().ok()))
    .collect()
}
