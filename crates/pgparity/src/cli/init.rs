//! `config init` and `cluster init`.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::args::Init;
use super::done;
use crate::error::{Error, Result};
use crate::outcome::Outcome;

/// Writes a template. The file is private, since users go on to put secrets in it.
pub fn write(to: &Init, usual_name: &str, template: &str) -> Result<Outcome> {
    let path = to.path.as_deref().unwrap_or(Path::new(usual_name));
    if to.stdout || path == Path::new("-") {
        return Ok(done(template));
    }
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true);
    std::fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| options.create_new(!to.force).mode(0o600).open(path))
        .and_then(|mut file| file.write_all(template.as_bytes()))
        .map_err(|e| match e.kind() {
            ErrorKind::AlreadyExists if path.exists() => {
                Error::input(format!("{} exists", path.display())).help("--force replaces it")
            }
            _ => Error::io("write", path, e),
        })?;
    let mut outcome = done(format!("Wrote {}", path.display()));
    outcome.files.push(path.to_owned());
    Ok(outcome)
}
