//! Finding the nodes of a cluster, and reading a node from the command line.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::connection::Params;
use super::service_file::ServiceFile;
use super::{env_path, in_home, legacy};
use crate::error::{Error, Result};

/// The file that `cluster init` writes.
pub const TEMPLATE: &str = "\
# The nodes of a cluster, in PostgreSQL's service file format. Any libpq keyword can be used.
# Passwords are best kept in ~/.pgpass.

# What the nodes of the cluster \"shop\" share.
[shop]
dbname=app
user=postgres
port=5432

# A section for each node, named cluster.node. Its values override the shared ones.
[shop.east]
host=east.example.com

[shop.west]
host=west.example.com
";

pub const HOW_TO_NAME: &str = "give --node NAME=CONNECTION for each node, or describe a cluster \
                               in pg_service.conf (`pgparity cluster init` writes one)";

/// A node as the user described it.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub params: Params,
}

impl Member {
    /// Parses `NAME=CONNECTION`. The text can hold a password, so no message quotes any of it
    /// but a well-formed name.
    pub fn parse(text: &str) -> Result<Self> {
        let example =
            "write --node east=postgresql://user@host/db or --node 'east=host=db1 dbname=app'";
        let (name, connection) = (text.split_once('=').filter(|(name, _)| is_name(name)))
            .ok_or_else(|| Error::input("--node takes NAME=CONNECTION").help(example))?;
        let params = pq::parse_conninfo(connection).map_err(|_| {
            Error::input(format!("{name}: libpq cannot parse the connection string")).help(format!(
                "{example}; in a URI, percent-encode the password's special characters"
            ))
        })?;
        // libpq takes what follows an unencoded @ or / in a password for the address, which its
        // messages then show.
        let misread = |(key, value): &(String, String)| match key.as_str() {
            "host" => value.contains('@') && !value.starts_with(['/', '@']),
            "port" => !value.chars().all(|c| c.is_ascii_digit() || c == ','),
            "dbname" => value.contains('@') && is_uri(connection) && !connection.contains("%40"),
            _ => false,
        };
        if params.iter().any(misread) {
            return Err(
                Error::input(format!("{name}: the host, port or database is malformed")).help(
                    "in a URI, percent-encode special characters, such as @ as %40 and / as %2F",
                ),
            );
        }
        let name = name.to_owned();
        Ok(Self { name, params })
    }
}

fn is_uri(connection: &str) -> bool {
    connection.starts_with("postgres://") || connection.starts_with("postgresql://")
}

/// Whether text can name a node or a cluster. A diff file joins names with `/`, and `--nodes`
/// with commas.
fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c.is_control() || "/\\,=".contains(c))
}

/// The service file that describes clusters: the first that exists of ACE's places.
pub(super) fn service_file() -> Option<PathBuf> {
    let places = [
        env_path("ACE_PGSERVICEFILE"),
        env_path("PGSERVICEFILE"),
        Some("pg_service.conf".into()),
        in_home(".pg_service.conf"),
        Some("/etc/pg_service.conf".into()),
    ];
    places.into_iter().flatten().find(|path| path.exists())
}

/// The nodes of a cluster, from the service file or else from `<cluster>.json`.
pub fn members(cluster: &str, dbname: Option<&str>) -> Result<Vec<Member>> {
    if !is_name(cluster) {
        let rule = "a cluster's name cannot hold a slash, a comma or an equals sign";
        return Err(Error::input(rule).help(HOW_TO_NAME));
    }
    let path = service_file();
    let file = path.as_deref().map(ServiceFile::read).transpose()?;
    let mut members = match &file {
        Some(file) => from_service_file(file, cluster)?,
        None => Vec::new(),
    };
    let json = PathBuf::from(format!("{cluster}.json"));
    if members.is_empty() && json.exists() {
        members = legacy::members(&json, cluster, dbname)?;
        if members.is_empty() {
            return Err(Error::input(format!("{cluster}.json has no active node")));
        }
    }
    if let Some(Member { name, .. }) = members.iter().find(|member| !is_name(&member.name)) {
        return Err(Error::input(format!(
            "\"{name}\" cannot name a node: it is empty, or holds a slash, a comma or an equals sign"
        )));
    }
    match members.is_empty() {
        true => Err(not_found(cluster, path.zip(file))),
        false => Ok(members),
    }
}

fn from_service_file(file: &ServiceFile, cluster: &str) -> Result<Vec<Member>> {
    let shared = file.section(cluster)?.unwrap_or_default();
    let prefix = format!("{cluster}.");
    let mut members = Vec::new();
    for section in file.names() {
        if let Some(name) = section.strip_prefix(&prefix).map(str::to_owned) {
            let params = [shared.clone(), file.section(section)?.unwrap_or_default()].concat();
            members.push(Member { name, params });
        }
    }
    Ok(members)
}

fn not_found(cluster: &str, searched: Option<(PathBuf, ServiceFile)>) -> Error {
    let Some((path, file)) = searched else {
        let missing = format!("there is no pg_service.conf and no {cluster}.json");
        return Error::input(format!("unknown cluster {cluster}: {missing}")).help(HOW_TO_NAME);
    };
    let path = path.display();
    let known: BTreeSet<_> = (file.names())
        .filter_map(|name| Some(name.split_once('.')?.0))
        .collect();
    let help = match known.is_empty() {
        true => HOW_TO_NAME.to_owned(),
        false => format!("its clusters are: {}", Vec::from_iter(known).join(", ")),
    };
    let missing = format!("{path} has no section [{cluster}.NODE]");
    Error::input(format!("unknown cluster {cluster}: {missing}")).help(help)
}
