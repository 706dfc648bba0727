//! Finding PostgreSQL's programs, and running them as a user that they accept.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use nix::unistd::{Uid, User};

const CHOSEN: &str = "PGPARITY_PG_BIN";

/// The folder that holds one PostgreSQL installation's programs.
#[derive(Clone, Debug)]
pub struct Binaries(PathBuf);

impl Binaries {
    pub fn at(dir: impl AsRef<Path>) -> io::Result<Self> {
        let dir = std::path::absolute(dir)?;
        if !dir.join("initdb").is_file() {
            return not_found(&dir.join("initdb").to_string_lossy());
        }
        Ok(Self(dir))
    }

    /// The folder that an environment variable names, if it is set.
    pub fn from_env(variable: &str) -> Option<io::Result<Self>> {
        env::var_os(variable)
            .filter(|dir| !dir.is_empty())
            .map(Self::at)
    }

    /// `PGPARITY_PG_BIN`, else what `pg_config` says, `PATH`, or where packages put the server.
    pub fn find() -> io::Result<Self> {
        let found = Self::from_env(CHOSEN).or_else(|| Self::installed().next().map(Ok));
        found.unwrap_or_else(|| not_found("PostgreSQL's server (initdb, postgres)"))
    }

    /// Like [`find`](Self::find), among the installations that have an extension.
    pub fn with_extension(name: &str) -> io::Result<Self> {
        let has_it = |binaries: &Self| {
            output(Command::new(binaries.path("pg_config")).arg("--sharedir")).is_ok_and(|share| {
                Path::new(&format!("{}/extension/{name}.control", share.trim())).exists()
            })
        };
        let chosen = Self::from_env(CHOSEN).transpose()?;
        let found = chosen.into_iter().chain(Self::installed()).find(has_it);
        found.map_or_else(|| not_found(&format!("a PostgreSQL with {name}")), Ok)
    }

    fn installed() -> impl Iterator<Item = Self> {
        let configured = output(Command::new("pg_config").arg("--bindir"));
        let path = env::var_os("PATH").unwrap_or_default();
        (configured.map(|dir| PathBuf::from(dir.trim())).into_iter())
            .chain(Vec::from_iter(env::split_paths(&path)))
            .chain(packaged())
            .filter_map(|dir| Self::at(dir).ok())
    }

    /// `PGPARITY_PG_BIN_NEWEST`, else the default installation.
    pub fn newest() -> io::Result<Self> {
        Self::from_env("PGPARITY_PG_BIN_NEWEST").unwrap_or_else(Self::find)
    }

    pub fn path(&self, program: &str) -> PathBuf {
        self.0.join(program)
    }
}

fn not_found<T>(what: &str) -> io::Result<T> {
    let message = format!("{what} was not found");
    Err(io::Error::new(io::ErrorKind::NotFound, message))
}

/// Where Debian, the PGDG RPMs and Homebrew install each version, newest first.
fn packaged() -> Vec<PathBuf> {
    let homes = [
        ("/usr/lib/postgresql", ""),
        ("/usr", "pgsql-"),
        ("/opt/homebrew/opt", "postgresql@"),
        ("/usr/local/opt", "postgresql@"),
    ];
    let mut found = Vec::new();
    for (home, prefix) in homes {
        for entry in fs::read_dir(home).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let version = name.to_str().and_then(|name| name.strip_prefix(prefix));
            if let Some(Ok(major)) = version.map(str::parse::<u32>) {
                found.push((major, entry.path().join("bin")));
            }
        }
    }
    found.sort();
    found.into_iter().rev().map(|(_, dir)| dir).collect()
}

/// PostgreSQL refuses to run as root, so root's servers run as `nobody`.
fn stand_in() -> io::Result<Option<User>> {
    if !Uid::effective().is_root() {
        return Ok(None);
    }
    let user = User::from_name("nobody")?;
    let missing = || io::Error::other("PostgreSQL cannot run as root, and there is no user nobody");
    user.ok_or_else(missing).map(Some)
}

/// Gives a file or folder to the user that the servers run as.
pub(crate) fn hand_over(path: &Path) -> io::Result<()> {
    stand_in()?.map_or(Ok(()), |user| {
        std::os::unix::fs::chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
    })
}

/// A command that sees none of the caller's `PG*` settings.
pub(crate) fn isolated(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("LC_ALL", "C").stdin(Stdio::null());
    for kept in ["PATH", "LD_LIBRARY_PATH"] {
        command.envs(env::var_os(kept).map(|value| (kept, value)));
    }
    command
}

/// A command that runs as the servers' user, out of reach of the terminal's Ctrl-C.
pub(crate) fn as_owner(program: impl AsRef<Path>) -> io::Result<Command> {
    let mut command = isolated(program);
    command.current_dir("/").process_group(0);
    if let Some(user) = stand_in()? {
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    Ok(command)
}

/// Runs a command to its end. A failure carries what the command printed.
pub(crate) fn output(command: &mut Command) -> io::Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let ended = command
        .output()
        .map_err(|cause| io::Error::new(cause.kind(), format!("cannot run {program}: {cause}")))?;
    if !ended.status.success() {
        let said = String::from_utf8_lossy(&ended.stderr);
        let message = format!("{program} failed: {}", said.trim());
        return Err(io::Error::other(message));
    }
    Ok(String::from_utf8_lossy(&ended.stdout).into_owned())
}
