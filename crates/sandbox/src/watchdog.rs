//! Cleaning up after a server, even when this process is killed.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use crate::binaries::{Binaries, as_owner};

/// Arguments: `pg_ctl`, the server's folder, and whether to keep that folder.
const SCRIPT: &str = r#"
trap '' HUP INT TERM
read -r _
if [ "$3" = true ]; then
    "$1" stop -D "$2/data" -m fast
else
    "$1" stop -D "$2/data" -m immediate
    rm -rf "$2"
    # An initdb that was still running may have written more.
    if [ -d "$2/data" ]; then sleep 2; rm -rf "$2"; fi
fi
"#;

/// A shell that waits on a pipe from this process, which the kernel closes when the process ends.
#[derive(Debug)]
pub(crate) struct Watchdog {
    shell: Child,
    dir: PathBuf,
}

impl Watchdog {
    pub fn start(binaries: &Binaries, dir: &Path, keep: bool) -> io::Result<Self> {
        as_owner("/bin/sh")?
            .args(["-c", SCRIPT, "pgparity-watchdog"])
            .arg(binaries.path("pg_ctl"))
            .arg(dir)
            .arg(keep.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(|shell| Self {
                shell,
                dir: dir.into(),
            })
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        _ = self.shell.wait();
        // The servers' user can empty the folder, but may lack the right to remove it.
        _ = std::fs::remove_dir(&self.dir);
    }
}
