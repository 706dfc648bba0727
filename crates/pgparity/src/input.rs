//! Text files that users hand us, read whole, up to a limit. `docs/reference/limits.md` states each.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};

/// What is read of a stored record first, since a later version's may have another shape.
#[derive(serde::Deserialize)]
pub struct Versioned {
    pub format_version: u32,
}

/// A file's text, without its byte order mark. A pipe is read no further than the limit.
pub fn text(path: &Path, most_mib: u64) -> Result<String> {
    let failed = |cause| Error::io("read", path, cause);
    let (file, most) = (File::open(path).map_err(failed)?, most_mib << 20);
    let mut bytes = Vec::new();
    let mut size = file.metadata().map_err(failed)?.len();
    if size <= most {
        size = (file.take(most + 1).read_to_end(&mut bytes)).map_err(failed)? as u64;
    }
    if size > most {
        let cause = format!("it is larger than {most_mib} MiB");
        return Err(Error::io("read", path, cause));
    }
    let mut text = String::from_utf8(bytes).map_err(|e| {
        let valid = &e.as_bytes()[..e.utf8_error().valid_up_to()];
        let line = 1 + memchr::memchr_iter(b'\n', valid).count();
        Error::io("read", path, format!("line {line} is not in UTF-8"))
            .help("save the file as UTF-8")
    })?;
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
}

/// Each line with its number, whichever of LF, CRLF and CR ends it.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.split('\r')))
}
