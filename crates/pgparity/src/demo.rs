//! A tour of the real commands on throwaway nodes.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use sandbox::{Options, Server};

use crate::error::{Error, Kind, Result};
use crate::files::NewFile;

/// Like `println!`, but a closed pipe does not cut the clean-up short with a panic.
macro_rules! say {
    ($($line:tt)*) => {
        _ = writeln!(std::io::stdout(), $($line)*)
    };
}

const DATABASE: &str = "postgres";
const ROWS: &str = "300,000";

const LOAD: &str = "
    create table orders (
        id bigint primary key, customer text not null, qty int not null,
        price numeric(10, 2), placed_at timestamptz not null, note text);
    insert into orders
    select n, 'customer-' || n % 9973, 1 + n % 7, n * 37 % 50000 / 100.0,
           timestamptz '2025-01-01 00:00+00' + n * interval '1 minute',
           case when n % 5 = 0 then 'gift' end
    from generate_series(1, 300000) n;
    analyze orders";

const DRIFT: &str = "
    update orders set qty = qty + 1 where id = 1042;
    update orders set note = '' where id = 250001;
    delete from orders where id = 7310";

/// Starts two nodes, lets one drift, and finds and repairs the damage. Nothing is left behind.
pub fn run(cancel: &pq::Cancel) -> Result<()> {
    say!("Starting two throwaway PostgreSQL nodes, east and west, with {ROWS} orders each.");
    let tour = Tour::start(cancel)?;
    tour.sql(&[&tour.east, &tour.west], LOAD)?;
    let (scan, trees) = (["table-diff", "orders"], ["mtree", "table-diff", "orders"]);
    tour.show(
        "A scan needs no set-up. The nodes start out equal.",
        &scan,
        0,
    )?;
    let build = ["mtree", "build", "orders"];
    tour.show(
        "Trees of digests let later checks read only what changed.",
        &build,
        0,
    )?;

    tour.drift(DRIFT)?;
    tour.show("A scan finds every row that differs.", &scan, 1)?;
    let file = tour.diff_file()?;
    tour.show(
        "So do the trees, without reading the whole table.",
        &trees,
        1,
    )?;

    let repair = [
        "table-repair",
        "orders",
        "--diff-file",
        &file,
        "--source-of-truth",
        "east",
    ];
    tour.show(
        "Make west match east, in one guarded transaction.",
        &repair,
        0,
    )?;
    tour.show("The nodes are equal again.", &trees, 0)?;

    say!("\nStopping the nodes and removing their files.");
    Ok(())
}

struct Tour<'a> {
    east: Server,
    west: Server,
    /// Where the commands run. It holds the service file that names the nodes.
    dir: tempfile::TempDir,
    cancel: &'a pq::Cancel,
}

impl<'a> Tour<'a> {
    fn start(cancel: &'a pq::Cancel) -> Result<Self> {
        // Without a password, any user of this machine could act as the nodes' superuser.
        let password = uuid::Uuid::new_v4().simple().to_string();
        let options = Options::default()
            .password(&password)
            .set("max_slot_wal_keep_size", "1GB");
        let servers = Server::start_all(&[options.clone(), options]).map_err(|cause| {
            Error::new(Kind::Io, format!("cannot start the demo's nodes: {cause}")).help(
                "install the PostgreSQL server, version 14 or later, or set PGPARITY_PG_BIN to \
                 the folder that holds initdb",
            )
        })?;
        let [east, west] = servers.try_into().expect("two were started");
        let dir = tempfile::tempdir().map_err(|e| Error::io("create", std::env::temp_dir(), e))?;
        let services = format!(
            "[demo]\nhost=127.0.0.1\ndbname={DATABASE}\nuser={}\npassword={password}\n\
             [demo.east]\nport={}\n[demo.west]\nport={}\n",
            sandbox::SUPERUSER,
            east.port(),
            west.port()
        );
        write_conf(dir.path(), "pg_service", "conf", &services)?;
        write_conf(dir.path(), "pgparity", "yaml", "default_cluster: demo\n")?;
        Ok(Self {
            east,
            west,
            dir,
            cancel,
        })
    }

    /// Runs a script on several servers at once.
    fn sql(&self, servers: &[&Server], script: &str) -> Result<()> {
        let run = || {
            let mut connections = Vec::new();
            for server in servers {
                let mut connection = server.connect(DATABASE, self.cancel.clone())?;
                connection.send_script(script)?;
                connections.push(connection);
            }
            connections
                .iter_mut()
                .try_for_each(|c| c.receive().map(drop))
        };
        run().map_err(|error| Error::from_node("demo", error))
    }

    fn drift(&self, script: &str) -> Result<()> {
        say!("\n# Someone writes to west alone:{script};");
        self.sql(&[&self.west], script)
    }

    /// The name of the only diff file so far.
    fn diff_file(&self) -> Result<String> {
        let entries = std::fs::read_dir(&self.dir).map_err(|e| Error::io("read", &self.dir, e))?;
        let names = entries.flatten().map(|entry| entry.file_name());
        (names.filter_map(|name| name.into_string().ok()))
            .find(|name| name.contains("_diffs-"))
            .ok_or_else(|| Error::io("find a diff file in", &self.dir, "none was written"))
    }

    /// Prints a command, runs it, and checks its exit status.
    fn show(&self, remark: &str, args: &[&str], expected: i32) -> Result<()> {
        let line = args.join(" ");
        say!("\n# {remark}\n$ pgparity {line}");
        let cannot_run = |cause| Error::io("run", "pgparity", cause);
        let mut command = Command::new(std::env::current_exe().map_err(cannot_run)?);
        // The user's own settings describe real servers, which the demo must not touch.
        for (name, _) in std::env::vars_os() {
            let name = name.to_string_lossy();
            if name.starts_with("PG") || name.starts_with("ACE_") {
                command.env_remove(&*name);
            }
        }
        command.env("XDG_STATE_HOME", self.dir.path());
        command.args(args).current_dir(&self.dir);
        let status = command.status().map_err(cannot_run)?;
        if self.cancel.is_cancelled() {
            return Err(Error::cancelled());
        }
        if status.code() != Some(expected) {
            return Err(Error::database(format!(
                "`pgparity {line}` ended with {status}, where the demo expects {expected}"
            )));
        }
        Ok(())
    }
}

fn write_conf(dir: &Path, stem: &str, extension: &str, text: &str) -> Result<()> {
    let mut file = NewFile::create(dir)?;
    file.write_all(text.as_bytes())
        .map_err(|e| file.failed(e))?;
    file.finish(stem, extension).map(drop)
}
