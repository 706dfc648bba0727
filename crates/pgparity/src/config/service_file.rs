//! PostgreSQL's connection service file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::connection::Params;
use crate::error::{Error, Result};
use crate::input;

pub struct ServiceFile {
    path: PathBuf,
    /// The lines of each section, with their numbers. They are parsed only when asked for, so
    /// that another program's section cannot fail a job.
    sections: BTreeMap<String, Vec<(usize, String)>>,
}

impl ServiceFile {
    pub fn read(path: &Path) -> Result<Self> {
        let mut sections = BTreeMap::<_, Vec<_>>::new();
        let mut section = None;
        for (number, line) in input::lines(&input::text(path, super::MOST_MIB)?) {
            let line = line.trim();
            if line.is_empty() || line.starts_with(['#', ';']) {
                continue;
            }
            if let Some(header) = line.strip_prefix('[') {
                let (name, _) = header
                    .split_once(']')
                    .ok_or_else(|| fault(path, number, "the section's name has no closing ]"))?;
                section = Some(sections.entry(name.trim().to_owned()).or_default());
            } else if let Some(lines) = &mut section {
                lines.push((number, line.to_owned()));
            } else {
                return Err(fault(path, number, "expected a [section] before this line"));
            }
        }
        let path = path.to_owned();
        Ok(Self { path, sections })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.sections.keys().map(String::as_str)
    }

    /// The connection keywords of a section, if the file has it.
    pub fn section(&self, name: &str) -> Result<Option<Params>> {
        let Some(lines) = self.sections.get(name) else {
            return Ok(None);
        };
        let mut params = Params::new();
        for (number, line) in lines {
            let fault = |what: &str| fault(&self.path, *number, what);
            // A line that is not understood may be a password, so no message quotes it.
            let (key, value) = line
                .split_once('=')
                .map(|(key, value)| (key.trim().to_ascii_lowercase(), value.trim()))
                .filter(|(key, _)| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
                .ok_or_else(|| fault("expected keyword=value"))?;
            if pq::parse_conninfo(&format!("{key}=x")).is_err() {
                // Ignoring a misspelt host or sslmode would reach the wrong server, or in clear.
                return Err(fault(&format!("libpq has no keyword {key}")));
            }
            let is_dressed = value.starts_with(['"', '\''])
                || [" #", " ;", "\t#"].iter().any(|c| value.contains(c));
            if is_dressed && !key.contains("password") && key != "options" {
                let what = format!("libpq would take the quotes or the comment as part of {key}");
                return Err(fault(&what).help("leave out quotes, and give a comment its own line"));
            }
            match params.iter().find(|(earlier, _)| *earlier == key) {
                None => params.push((key, value.to_owned())),
                Some((_, earlier)) if earlier == value => {}
                Some(_) => {
                    return Err(fault(&format!("[{name}] sets {key} twice")));
                }
            }
        }
        params.retain(|(_, value)| !value.is_empty());
        Ok(Some(params))
    }
}

fn fault(path: &Path, line: usize, what: &str) -> Error {
    Error::input(format!("{}, line {line}: {what}", path.display()))
}
