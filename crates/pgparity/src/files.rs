//! Output files, which are whole or absent. A new one is private to its owner, and is never
//! written over another.

use std::fs::Permissions;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

/// A file that gets its name only when it is complete. Dropping it unfinished removes it.
pub struct NewFile {
    writer: BufWriter<NamedTempFile>,
    directory: PathBuf,
}

impl NewFile {
    pub fn create(directory: &Path) -> Result<Self> {
        let file = std::fs::create_dir_all(directory)
            .and_then(|()| {
                tempfile::Builder::new()
                    .prefix(".pgparity-")
                    .tempfile_in(directory)
            })
            .map_err(|e| Error::io("write to", directory, e))?;
        Ok(Self {
            writer: BufWriter::with_capacity(1 << 18, file),
            directory: directory.to_owned(),
        })
    }

    /// The error to report for a failed write.
    pub fn failed(&self, cause: io::Error) -> Error {
        Error::io("write to", &self.directory, cause)
    }

    /// Names the file `<stem>.<extension>`, or `<stem>-2.<extension>` and so on if that is taken.
    pub fn finish(self, stem: &str, extension: &str) -> Result<PathBuf> {
        let failed = |cause| Error::io("write to", &self.directory, cause);
        let mut file = self
            .writer
            .into_inner()
            .map_err(|e| failed(e.into_error()))?;
        let mut name = format!("{stem}.{extension}");
        for next in 2.. {
            match file.persist_noclobber(self.directory.join(&name)) {
                Ok(_) => break,
                Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => {
                    file = taken.file
                }
                Err(other) => return Err(failed(other.error)),
            }
            name = format!("{stem}-{next}.{extension}");
        }
        let path = self.directory.join(name);
        Ok(path.strip_prefix(".").unwrap_or(&path).to_owned())
    }

    /// Gives the file a name in its directory that the user chose, unless that is taken.
    pub fn finish_as(self, path: &Path) -> Result<()> {
        let failed = |cause| Error::io("write", path, cause);
        let file = self
            .writer
            .into_inner()
            .map_err(|e| failed(e.into_error()))?;
        file.persist_noclobber(path)
            .map(drop)
            .map_err(|e| failed(e.error))
    }

    /// Like [`finish`](Self::finish), and the file survives a power cut once this returns.
    pub fn finish_durably(mut self, stem: &str, extension: &str) -> Result<PathBuf> {
        let directory = self.directory.clone();
        self.flush()
            .and_then(|()| self.writer.get_ref().as_file().sync_all())
            .map_err(|e| self.failed(e))?;
        let path = self.finish(stem, extension)?;
        std::fs::File::open(&directory)
            .and_then(|d| d.sync_all())
            .map_err(|e| Error::io("write to", directory, e))?;
        Ok(path)
    }
}

impl Write for NewFile {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writer.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Replaces a file whole, so that a reader never sees half of it.
pub fn replace(path: &Path, contents: &[u8], mode: u32) -> Result<()> {
    let replace = || {
        let mut file = (tempfile::Builder::new().prefix(".pgparity-"))
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(std::path::absolute(path)?.with_file_name(""))?;
        file.write_all(contents)?;
        io::Result::Ok(file.persist(path)?)
    };
    // The whole error would name the temporary file.
    (replace().map(drop)).map_err(|e| Error::io("write", path, e.kind()))
}

/// A user's name for something, made safe as part of a file name.
pub fn name_part(name: &str) -> String {
    let safe = |(at, c): (usize, char)| match c.is_alphanumeric() || (c == '-' && at > 0) {
        true => c,
        false => '_',
    };
    name.char_indices().map(safe).collect()
}

/// The local time as ACE puts it in file names.
pub fn timestamp() -> String {
    jiff::ZonedDateTime::now()
        .strftime("%Y%m%d%H%M%S")
        .to_string()
}

/// Writes a new JSON file, laid out to be read.
pub fn write_json(directory: &Path, stem: &str, value: &impl serde::Serialize) -> Result<PathBuf> {
    let mut file = NewFile::create(directory)?;
    serde_json::to_writer_pretty(&mut file, value)
        .map_err(io::Error::from)
        .and_then(|()| writeln!(file))
        .map_err(|e| file.failed(e))?;
    file.finish(stem, "json")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_took_the_name_meanwhile_is_kept() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("fix.sql");
        let ours = NewFile::create(directory.path()).unwrap();
        std::fs::write(&path, "theirs").unwrap();
        assert!(ours.finish_as(&path).is_err());
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "theirs");
    }
}
