//! The `<cluster>.json` file of pgEdge's command line.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::cluster::Member;
use super::connection::Params;
use crate::error::{Error, Result};

type Fields = Map<String, Value>;

#[derive(Deserialize)]
struct File {
    cluster_name: String,
    pgedge: Pgedge,
    node_groups: Vec<Fields>,
}

#[derive(Deserialize)]
struct Pgedge {
    databases: Vec<Fields>,
}

const DATABASE_KEYWORDS: [(&str, &str); 7] = [
    ("db_name", "dbname"),
    ("db_user", "user"),
    ("db_password", "password"),
    ("ssl_mode", "sslmode"),
    ("ssl_cert", "sslcert"),
    ("ssl_key", "sslkey"),
    ("ssl_root_cert", "sslrootcert"),
];

/// The active nodes, on the named database or else the first.
pub fn members(path: &Path, cluster: &str, dbname: Option<&str>) -> Result<Vec<Member>> {
    let fault = |what: String| Error::input(format!("{}: {what}", path.display()));
    let json = crate::input::text(path, super::MOST_MIB)?;
    let file: File = serde_json::from_str(&json).map_err(|e| match e.is_data() {
        // Such a message quotes the value, which could be a password.
        true => fault(format!(
            "line {}: expected cluster_name, a list pgedge.databases and a list node_groups",
            e.line()
        )),
        false => fault(e.to_string()),
    })?;
    if file.cluster_name != cluster {
        let found = file.cluster_name;
        return Err(fault(format!("cluster_name is {found}, not {cluster}")));
    }
    let wanted = |db: &&Fields| dbname.is_none() || text(db, "db_name").as_deref() == dbname;
    let database = (file.pgedge.databases.iter().find(wanted)).ok_or_else(|| {
        fault(format!(
            "pgedge.databases does not list {}",
            dbname.unwrap_or("any")
        ))
    })?;
    let mut members = Vec::new();
    for node in &file.node_groups {
        let name = text(node, "name").ok_or_else(|| fault("a node has no name".into()))?;
        let active = text(node, "is_active").map(|word| word.to_lowercase());
        match active.as_deref() {
            Some("on" | "yes" | "true") => {}
            Some("off" | "no" | "false") => continue,
            // Leaving out a node in silence could call a cluster identical that is not.
            _ => return Err(fault(format!("is_active of {name} must be on or off"))),
        }
        if text(node, "public_ip").is_none() {
            return Err(fault(format!("{name} has no public_ip")));
        }
        let mut params = keywords(database, &DATABASE_KEYWORDS);
        params.extend(keywords(node, &[("public_ip", "host"), ("port", "port")]));
        members.push(Member { name, params });
    }
    Ok(members)
}

fn keywords(fields: &Fields, names: &[(&str, &str)]) -> Params {
    let pair = |(field, keyword): &(&str, &str)| Some((keyword.to_string(), text(fields, field)?));
    names.iter().filter_map(pair).collect()
}

/// A field's value as text, whether or not it was quoted.
fn text(fields: &Fields, name: &str) -> Option<String> {
    match fields.get(name)? {
        Value::String(text) if name == "db_password" => Some(text.clone()),
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Null => None,
        other => Some(other.to_string()),
    }
}
