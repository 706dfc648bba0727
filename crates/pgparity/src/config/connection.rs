//! Completing a node's connection keywords, so that it is reached as `psql` would reach it.

use std::path::{Path, PathBuf};

use super::service_file::ServiceFile;
use super::{Settings, cluster, env, env_path, in_home};
use crate::error::Result;

/// libpq keywords, of which a later one overrides an earlier.
pub type Params = Vec<(String, String)>;

/// Where distributions move PostgreSQL's sockets. The bundled libpq looks only in `/tmp`.
const SOCKET_DIRECTORY: &str = "/var/run/postgresql";

/// Where distributions keep the system's service file, which the bundled libpq does not know.
const SYSTEM_DIRECTORIES: [&str; 3] = ["/etc/postgresql-common", "/etc/sysconfig/pgsql", "/etc"];

/// The value of a keyword.
pub fn value<'a>(params: &'a Params, keyword: &str) -> Option<&'a str> {
    let set = |(key, value): &&(String, String)| key == keyword && !value.is_empty();
    params.iter().rfind(set).map(|(_, value)| value.as_str())
}

/// Adds what a node leaves unsaid: first from its service, then from the settings, except where a
/// `PG*` variable tells libpq itself.
pub fn complete(own: Params, settings: &Settings) -> Result<Params> {
    let mut params = with_service(own)?;
    let (postgres, tls) = (&settings.postgres, &settings.cert_auth);
    let mut defaults = vec![
        (
            "fallback_application_name",
            None,
            postgres.application_name.clone(),
        ),
        (
            "connect_timeout",
            Some("PGCONNECT_TIMEOUT"),
            postgres.connection_timeout.to_string(),
        ),
    ];
    let keepalives = [
        ("keepalives_idle", postgres.tcp_keepalives_idle),
        ("keepalives_interval", postgres.tcp_keepalives_interval),
        ("keepalives_count", postgres.tcp_keepalives_count),
    ];
    // Zero asks for the system's default, but libpq passes it on to a kernel that refuses it.
    for (keyword, number) in keepalives.into_iter().filter(|(_, number)| *number > 0) {
        defaults.push((keyword, None, number.to_string()));
    }
    if tls.use_cert_auth {
        let text = |path: &Path| path.display().to_string();
        defaults.extend([
            ("sslmode", None, "verify-full".to_owned()),
            ("sslcert", None, text(&tls.ace_user_cert_file)),
            ("sslkey", None, text(&tls.ace_user_key_file)),
            ("sslrootcert", None, text(&tls.ca_cert_file)),
        ]);
    }
    if uses_distribution_socket(&params) {
        defaults.push(("host", None, SOCKET_DIRECTORY.to_owned()));
    }
    for (keyword, variable, default) in defaults {
        if value(&params, keyword).is_none() && variable.and_then(env).is_none() {
            params.push((keyword.to_owned(), default));
        }
    }
    Ok(params)
}

fn uses_distribution_socket(params: &Params) -> bool {
    let given = |keyword, variable| value(params, keyword).map(str::to_owned).or(env(variable));
    let port = given("port", "PGPORT").unwrap_or("5432".into());
    given("host", "PGHOST")
        .or(given("hostaddr", "PGHOSTADDR"))
        .is_none()
        && Path::new(SOCKET_DIRECTORY)
            .join(format!(".s.PGSQL.{port}"))
            .exists()
}

/// Puts the keywords of the node's service under its own. A service that no file has is left for
/// libpq to report.
fn with_service(mut own: Params) -> Result<Params> {
    let Some(service) = (value(&own, "service").map(str::to_owned)).or_else(|| env("PGSERVICE"))
    else {
        return Ok(own);
    };
    let known_to_libpq = [
        (value(&own, "servicefile").map(PathBuf::from))
            .or_else(|| env_path("PGSERVICEFILE"))
            .or_else(|| in_home(".pg_service.conf")),
        env_path("PGSYSCONFDIR").map(|directory| directory.join("pg_service.conf")),
    ];
    let system = SYSTEM_DIRECTORIES.map(|directory| Path::new(directory).join("pg_service.conf"));
    let files = (known_to_libpq.iter().flatten().cloned())
        .chain(system)
        .chain(cluster::service_file());
    for path in files.filter(|path| path.exists()) {
        if let Some(shared) = ServiceFile::read(&path)?.section(&service)? {
            if !known_to_libpq.contains(&Some(path)) {
                own.retain(|(keyword, _)| keyword != "service");
            }
            return Ok([shared, own].concat());
        }
    }
    Ok(own)
}
