//! Choosing the survivor that got furthest with what a lost node sent.

use serde_json::{Map, Value, json};

use super::input::DiffFile;
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::link::names_origin;
use crate::node::{Access, Columns, Lsn, Session};
use crate::sql;
use crate::sql::Sql;

/// The node, and for the report how it was chosen.
pub fn furthest(
    sessions: &mut [Session],
    table: &Table,
    file: &DiffFile,
) -> Result<(usize, Value)> {
    let named = ["against_origin_resolved", "against_origin"]
        .iter()
        .filter(|key| file.says(key));
    let spell = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let names: Vec<_> = named.map(|key| spell(&file.summary[*key])).collect();
    let choose = "name the source with --source-of-truth";
    let lost = names.first().ok_or_else(|| {
        Error::input("the diff does not say which node was lost")
            .help(format!("compare with --against-origin NODE, or {choose}"))
    })?;
    let (mut probes, mut positions) = (Map::new(), Vec::new());
    for (node, session) in sessions.iter_mut().take(table.nodes.len()).enumerate() {
        let numbers = table
            .replication
            .origins(node)
            .filter(|(_, name)| names_origin(name, lost));
        // An origin that a repair made is named after the node too, and says nothing of its stream.
        let query = sql!(
            "select max(remote_lsn) from pg_replication_origin_status
             where local_id = any(array[{numbers}]::oid[]) and remote_lsn > '0/0' and external_id not like 'node\\_%'",
            numbers = Sql::list(numbers.map(|(number, _)| number)),
        );
        let position: Option<Lsn> = session.transact(Access::Read, &query)?.optional(0)?;
        probes.insert(
            session.name().to_owned(),
            json!({ "origin_lsn": position.map(|p| p.to_string()), "slot_lsn": null }),
        );
        positions.push(position);
    }
    let best = positions.iter().flatten().max().ok_or_else(|| {
        Error::database(format!(
            "no node knows how far it got with the changes from {lost}"
        ))
        .help(choose)
    })?;
    let leaders: Vec<_> = (0..positions.len())
        .filter(|&node| positions[node] == Some(*best))
        .collect();
    if let [a, b, ..] = leaders[..] {
        let (a, b) = (&table.nodes[a], &table.nodes[b]);
        return Err(Error::database(format!(
            "{a} and {b} got equally far with the changes from {lost} ({best})"
        ))
        .help(choose));
    }
    let selected = &table.nodes[leaders[0]];
    log::info!("{selected} got furthest with the changes from {lost}, and is the source of truth");
    Ok((
        leaders[0],
        json!({ "selected": selected, "failed_node": lost, "lsn_probe": probes }),
    ))
}
