//! One server's life: creating, starting and stopping it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::binaries::{Binaries, as_owner, hand_over, isolated, output};
use crate::options::Options;
use crate::watchdog::Watchdog;

pub const SUPERUSER: &str = "postgres";
const HOST: &str = "127.0.0.1";
const START_TIMEOUT: Duration = Duration::from_secs(300);

/// A running server. Dropping it stops the server and removes its data.
#[derive(Debug)]
pub struct Server {
    binaries: Binaries,
    options: Options,
    dir: PathBuf,
    port: u16,
    postmaster: Mutex<Option<Child>>,
    _watchdog: Watchdog,
}

impl Server {
    pub fn start(options: &Options) -> io::Result<Self> {
        Self::create(options, Self::initdb)
    }

    /// Starts several servers at once.
    pub fn start_all(options: &[Options]) -> io::Result<Vec<Self>> {
        thread::scope(|scope| {
            let starts = options.iter().map(|o| scope.spawn(|| Self::start(o)));
            let starts: Vec<_> = starts.collect();
            let ends = starts.into_iter().map(|start| start.join());
            ends.map(|end| end.expect("starting does not panic"))
                .collect()
        })
    }

    /// Starts a physical standby of this server.
    pub fn standby(&self) -> io::Result<Self> {
        let mut options = self.options.clone().binaries(self.binaries.clone());
        options.kept_in = None;
        Self::create(&options, |standby| {
            let mut backup = as_owner(self.binaries.path("pg_basebackup"))?;
            backup.args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]);
            backup.envs(self.environment("postgres"));
            output(backup.arg("-D").arg(standby.data_dir())).map(drop)
        })
    }

    fn create(options: &Options, fill: impl FnOnce(&Self) -> io::Result<()>) -> io::Result<Self> {
        let binaries = options.binaries.clone().map_or_else(Binaries::find, Ok)?;
        let dir = match &options.kept_in {
            Some(dir) => fs::create_dir_all(dir).and_then(|()| dir.canonicalize())?,
            None => tempfile::Builder::new()
                .prefix("pgparity-node-")
                .permissions(fs::Permissions::from_mode(0o700))
                .tempdir()?
                .keep(),
        };
        if dir.join("data/postmaster.pid").exists() {
            let message = format!("a server is already running in {}", dir.display());
            return Err(io::Error::other(message));
        }
        hand_over(&dir)?;
        let mut server = Self {
            _watchdog: Watchdog::start(&binaries, &dir, options.kept_in.is_some())?,
            binaries,
            options: options.clone(),
            dir,
            port: 0,
            postmaster: Mutex::default(),
        };
        if !server.data_dir().exists() {
            fill(&server)?;
        }
        let stock = fs::read_to_string(server.data_dir().join("postgresql.conf"))?;
        server.write_file("sandbox.conf", options.configuration(&stock))?;
        server.port = free_port()?;
        // Another process can take the port before the server does.
        if server.resume().is_err() {
            server.port = free_port()?;
            server.resume()?;
        }
        Ok(server)
    }

    fn initdb(&self) -> io::Result<()> {
        let mut initdb = as_owner(self.binaries.path("initdb"))?;
        initdb.args(["-U", SUPERUSER, "--no-sync", "-EUTF8", "--locale=C"]);
        match &self.options.password {
            Some(password) => initdb
                .args(["--auth=scram-sha-256", "--pwfile"])
                .arg(self.write_file("password", password)?),
            None => initdb.arg("--auth=trust"),
        };
        initdb.args(&self.options.initdb);
        output(initdb.arg("-D").arg(self.data_dir()))?;
        File::options()
            .append(true)
            .open(self.data_dir().join("postgresql.conf"))?
            .write_all(b"include '../sandbox.conf'\n")
    }

    fn postmaster(&self) -> MutexGuard<'_, Option<Child>> {
        self.postmaster.lock().expect("no panic holds the lock")
    }

    /// Starts a stopped server on its old port, and waits until it takes connections.
    pub fn resume(&self) -> io::Result<()> {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.dir.join("log"))?;
        let mut slot = self.postmaster();
        if slot.is_some() {
            return Ok(());
        }
        let child = as_owner(self.binaries.path("postgres"))?
            .args(["-p", &self.port.to_string(), "-D"])
            .arg(self.data_dir())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        let child = slot.insert(child);
        let deadline = Instant::now() + START_TIMEOUT;
        while !self.is_ready() {
            if child.try_wait()?.is_some() || Instant::now() > deadline {
                _ = child.kill();
                *slot = None;
                let message = format!("PostgreSQL did not start:\n{}", self.log());
                return Err(io::Error::other(message));
            }
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    /// The postmaster keeps its state on the last line of its lock file.
    fn is_ready(&self) -> bool {
        fs::read_to_string(self.data_dir().join("postmaster.pid"))
            .is_ok_and(|lock| lock.trim_end().ends_with("\nready"))
    }

    /// Shuts down cleanly.
    pub fn stop(&self) -> io::Result<()> {
        self.end(Signal::SIGINT)
    }

    /// Stops without a checkpoint, so that the next start goes through crash recovery.
    pub fn crash(&self) -> io::Result<()> {
        self.end(Signal::SIGQUIT)
    }

    pub fn restart(&self) -> io::Result<()> {
        self.stop()?;
        self.resume()
    }

    fn end(&self, signal: Signal) -> io::Result<()> {
        let Some(mut child) = self.postmaster().take() else {
            return Ok(());
        };
        kill(Pid::from_raw(child.id() as i32), signal)?;
        child.wait().map(drop)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The major version, such as 17.
    pub fn major(&self) -> io::Result<u32> {
        let version = fs::read_to_string(self.data_dir().join("PG_VERSION"))?;
        version.trim().parse().map_err(io::Error::other)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir.join("data")
    }

    /// Everything that the server has logged.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join("log")).unwrap_or_default()).into_owned()
    }

    /// Writes a file that only the server can read, such as a TLS key or `data/pg_hba.conf`.
    pub fn write_file(
        &self,
        name: impl AsRef<Path>,
        contents: impl AsRef<[u8]>,
    ) -> io::Result<PathBuf> {
        let path = self.dir.join(name);
        fs::write(&path, contents)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
        hand_over(&path)?;
        Ok(path)
    }

    /// A connection string for the superuser. It leaves out the password.
    pub fn uri(&self, database: &str) -> String {
        format!("postgresql://{SUPERUSER}@{HOST}:{}/{database}", self.port)
    }

    pub fn connect(&self, database: &str, cancel: pq::Cancel) -> pq::Result<pq::Connection> {
        self.connect_by(&self.uri(database), cancel)
    }

    pub(crate) fn connect_by(
        &self,
        conninfo: &str,
        cancel: pq::Cancel,
    ) -> pq::Result<pq::Connection> {
        // These override what the caller's environment says about real servers. libpq takes an
        // empty value for none, hence the space.
        let pinned = [
            ("hostaddr", HOST),
            ("sslmode", "disable"),
            ("channel_binding", "disable"),
            ("target_session_attrs", "any"),
            ("options", " "),
        ];
        let password = self.options.password.as_deref().map(|p| ("password", p));
        let extra = pinned.into_iter().chain(password);
        let mut params = pq::parse_conninfo(conninfo)?;
        params.extend(extra.map(|(keyword, value)| (keyword.into(), value.into())));
        pq::Connection::connect(&params, cancel)
    }

    /// One of the server's client programs, such as `psql` or `pgbench`, aimed at a database.
    pub fn client(&self, program: &str, database: &str) -> Command {
        let mut command = isolated(self.binaries.path(program));
        command.envs(self.environment(database));
        command
    }

    /// Runs a [`client`](Self::client) to its end, and returns its standard output.
    pub fn run(&self, program: &str, database: &str, args: &[&str]) -> io::Result<String> {
        output(self.client(program, database).args(args))
    }

    fn environment(&self, database: &str) -> impl Iterator<Item = (&'static str, String)> {
        let address = [
            ("PGHOST", HOST.into()),
            ("PGPORT", self.port.to_string()),
            ("PGUSER", SUPERUSER.into()),
            ("PGDATABASE", database.into()),
        ];
        let password = self.options.password.clone().map(|p| ("PGPASSWORD", p));
        address.into_iter().chain(password)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = match self.options.kept_in {
            Some(_) => self.stop(),
            None => self.crash(),
        };
    }
}

/// A port below the range that outgoing connections use, so that it stays free over a restart.
fn free_port() -> io::Result<u16> {
    (0..100)
        .map(|_| fastrand::u16(15_000..32_000))
        .find(|&port| TcpListener::bind((HOST, port)).is_ok())
        .ok_or_else(|| io::Error::other("no port on 127.0.0.1 is free"))
}
