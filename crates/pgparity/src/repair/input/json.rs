//! Walking a JSON file of any size, with one of its small values in memory at a time.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Result};

const CHUNK: usize = 256 << 10;

/// The containers around a diff's rows. What lies deeper is skipped as one value.
const ROW_DEPTH: usize = 4;

/// The limits of one value. PostgreSQL sends no row over 1 GiB, which escapes can lengthen, and
/// Go, in which ACE writes its files, nests JSON no deeper than this.
const MOST_ROW_MIB: usize = 2048;
const MOST_OTHER_MIB: usize = 16;
const MOST_DEPTH: usize = 10_000;

pub struct JsonFile {
    path: PathBuf,
    file: File,
    buffer: Vec<u8>,
    at: usize,
    /// A place in the buffer, not past `at`, and the number of its line.
    counted: Cell<(usize, usize)>,
    ended: bool,
}

/// An object's members, with their values still as JSON.
pub struct Members<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

impl JsonFile {
    pub fn open(path: &Path) -> Result<Self> {
        let mut json = Self {
            path: path.to_owned(),
            file: File::open(path).map_err(|e| Error::io("read", path, e))?,
            buffer: Vec::new(),
            at: 0,
            counted: Cell::new((0, 1)),
            ended: false,
        };
        json.fill()?;
        if json.buffer.starts_with("\u{feff}".as_bytes()) {
            json.at = 3;
        }
        if matches!(json.buffer[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            return Err(json
                .malformed("the file is in UTF-16")
                .help("save it as UTF-8"));
        }
        Ok(json)
    }

    /// The number of the line that has been reached.
    fn line(&self) -> usize {
        let (from, line) = self.counted.get();
        let line = line + memchr::memchr_iter(b'\n', &self.buffer[from..self.at]).count();
        self.counted.set((self.at, line));
        line
    }

    /// An error about the value that comes next.
    pub fn malformed(&self, cause: impl std::fmt::Display) -> Error {
        self.malformed_at(self.line(), cause)
    }

    pub fn malformed_at(&self, line: usize, cause: impl std::fmt::Display) -> Error {
        Error::input(format!("{}, line {line}: {cause}", self.path.display()))
    }

    /// Drops what has been read, and at least doubles the rest.
    fn fill(&mut self) -> Result<()> {
        self.counted.set((0, self.line()));
        self.buffer.drain(..std::mem::take(&mut self.at));
        let wanted = CHUNK.max(self.buffer.len());
        self.buffer.reserve(wanted);
        let read = (&self.file)
            .take(wanted as u64)
            .read_to_end(&mut self.buffer);
        self.ended = read.map_err(|e| Error::io("read", &self.path, e))? < wanted;
        Ok(())
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let rest = self.buffer[self.at..].trim_ascii_start();
            self.at = self.buffer.len() - rest.len();
            if !rest.is_empty() || self.ended {
                return Ok(rest.first().copied());
            }
            self.fill()?;
        }
    }

    fn take(&mut self, byte: u8) -> Result<bool> {
        let found = self.peek()? == Some(byte);
        self.at += usize::from(found);
        Ok(found)
    }

    fn expect(&mut self, byte: u8) -> Result<()> {
        match (self.take(byte)?, self.peek()?) {
            (true, _) => Ok(()),
            (false, Some(_)) => Err(self.malformed(format!("expected `{}`", byte as char))),
            (false, None) => Err(self.malformed("the file ends too early")),
        }
    }

    pub fn end(&mut self) -> Result<()> {
        match self.peek()? {
            Some(_) => Err(self.malformed("text follows the JSON")),
            None => Ok(()),
        }
    }

    /// Calls `parse` with more and more of the file, until it has a whole value and its length.
    fn next<T>(&mut self, most_mib: usize, mut parse: impl FnMut(&[u8]) -> Parsed<T>) -> Result<T> {
        self.peek()?;
        let mut failed_at = None;
        loop {
            let rest = &self.buffer[self.at..];
            let allowed = &rest[..rest.len().min(most_mib << 20)];
            let parsed = parse(allowed);
            let extent = match &parsed {
                Some(Ok((_, length))) => *length,
                _ => allowed.len(),
            };
            if nests_too_deep(&allowed[..extent]) {
                return Err(self.malformed(format!("a value nests over {MOST_DEPTH} deep")));
            }
            match parsed {
                Some(Err(e)) if e.is_eof() && allowed.len() < rest.len() => {
                    return Err(self.malformed(format!("a value is larger than {most_mib} MiB")));
                }
                // A number may go on past the buffer. An object does not, so none is parsed twice.
                Some(Ok((value, length)))
                    if length < rest.len() || self.ended || rest[0] == b'{' =>
                {
                    self.at += length;
                    return Ok(value);
                }
                None if self.ended => return Err(self.malformed("the file ends too early")),
                // An error that more text does not move is no artefact of the buffer's end.
                Some(Err(e)) if self.ended || failed_at == Some((e.line(), e.column())) => {
                    let line = self.line() + e.line().saturating_sub(1);
                    return Err(self.malformed_at(line, cause(&e)));
                }
                Some(Err(e)) => failed_at = Some((e.line(), e.column())),
                _ => {}
            }
            self.fill()?;
        }
    }

    pub fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.next(MOST_OTHER_MIB, |text| first(text))
    }

    /// Hands the next value, which must be an object, to `read`, whose error is about that object.
    /// Returns what that gives, and the object's line.
    pub fn members<T>(
        &mut self,
        mut read: impl FnMut(Members) -> Result<T, String>,
    ) -> Result<(T, usize)> {
        self.peek()?;
        let line = self.line();
        let outcome = self.next(MOST_ROW_MIB, |text| {
            Some(first(text)?.map(|(members, length)| (read(members), length)))
        })?;
        let made = outcome.map_err(|cause| self.malformed_at(line, cause))?;
        Ok((made, line))
    }

    /// Calls `member` with each name, which may stand only once, to read its value. `null` is an
    /// empty object.
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        let mut names = HashSet::new();
        self.each_member(|json, name| match names.insert(name.to_owned()) {
            true => member(json, name),
            false => Err(json.malformed(format!("{name:?} is given twice"))),
        })
    }

    fn each_member(&mut self, mut member: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        self.container(b'{', b'}', |json| {
            let name: String = json.value()?;
            json.expect(b':')?;
            member(json, &name)
        })
    }

    /// Calls `element` to read each element. `null` is an empty array.
    pub fn array(&mut self, element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.container(b'[', b']', element)
    }

    fn container(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if self.peek()? == Some(b'n') {
            return self.value();
        }
        self.expect(open)?;
        if self.take(close)? {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.take(b',')? {
                return self.expect(close);
            }
        }
    }

    pub fn skip(&mut self) -> Result<()> {
        self.skip_within(ROW_DEPTH)
    }

    fn skip_within(&mut self, depth: usize) -> Result<()> {
        match self.peek()? {
            Some(b'{') if depth > 0 => self.each_member(|json, _| json.skip_within(depth - 1)),
            Some(b'[') if depth > 0 => self.array(|json| json.skip_within(depth - 1)),
            _ => (self.next(MOST_ROW_MIB, |text| first(text))).map(|IgnoredAny| ()),
        }
    }

    /// The file's member `name`, wherever it is, if the file's `format_version` is ours or absent.
    /// It reads no further than it has to.
    pub fn head<T: DeserializeOwned>(path: &Path, name: &str) -> Result<Option<T>> {
        let mut json = Self::open(path)?;
        let (mut version, mut head) = (None, None::<serde_json::Value>);
        json.expect(b'{')?;
        while json.peek()? != Some(b'}') && (version.is_none() || head.is_none()) {
            let member: String = json.value()?;
            json.expect(b':')?;
            match member.as_str() {
                "format_version" => version = Some(json.value::<serde_json::Value>()?.to_string()),
                _ if member == name => head = Some(json.value()?),
                _ => json.skip()?,
            }
            json.take(b',')?;
        }
        if let Some(version) = version.filter(|v| !matches!(v.trim_matches('"'), "1" | "1.0")) {
            let path = path.display();
            return Err(Error::input(format!(
                "{path} has format version {version}, and this pgparity reads version 1"
            ))
            .help("use the pgparity that wrote it"));
        }
        let head = head.map(serde_json::from_value).transpose();
        let malformed = |e| Error::input(format!("{}: its {name} is wrong: {e}", path.display()));
        head.map_err(malformed)
    }
}

type Parsed<T> = Option<serde_json::Result<(T, usize)>>;

fn first<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Parsed<T> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter();
    Some(values.next()?.map(|value| (value, values.byte_offset())))
}

/// Whether the value that starts the text, which may be cut short, passes the limit.
fn nests_too_deep(text: &[u8]) -> bool {
    if text.len() <= MOST_DEPTH || memchr::memchr2_iter(b'[', b'{', text).count() <= MOST_DEPTH {
        return false;
    }
    let (mut depth, mut quoted, mut bytes) = (0, false, text.iter());
    while let Some(byte) = bytes.next() {
        match (quoted, byte) {
            (_, b'"') => quoted = !quoted,
            (true, b'\\') => _ = bytes.next(),
            (false, b'[' | b'{') if depth == MOST_DEPTH => return true,
            (false, b'[' | b'{') => depth += 1,
            (false, b']' | b'}') if depth <= 1 => break,
            (false, b']' | b'}') => depth -= 1,
            _ => {}
        }
    }
    false
}

/// The error without its position, which counts from the value's start, and without any value.
fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let text = text.rsplit_once(" at line ").map_or(&*text, |(t, _)| t);
    match text.rsplit_once(", expected ") {
        _ if error.is_eof() => "the file ends too early".to_owned(),
        Some((_, wanted)) => format!("expected {wanted}"),
        None => text.to_owned(),
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);
        struct Collect;
        impl<'de> Visitor<'de> for Collect {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(16);
                while let Some((Name(name), value)) = map.next_entry()? {
                    members.push((name, value));
                }
                Ok(Members(members))
            }
        }
        deserializer.deserialize_map(Collect)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_is_read_once_and_whole_wherever_the_buffer_ends() {
        let tail = "{\"a\": \"é\"},\n12345]";
        for cut in 0..=tail.len() {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, format!("[{}{tail}", "\n".repeat(CHUNK - 1 - cut))).unwrap();
            let (mut json, mut objects) = (JsonFile::open(file.path()).unwrap(), 0);
            json.expect(b'[').unwrap();
            let count = |_: Members| {
                objects += 1;
                Ok(())
            };
            let ((), line) = json.members(count).unwrap();
            json.expect(b',').unwrap();
            let number: u32 = json.value().unwrap();
            assert_eq!((objects, line, number), (1, CHUNK - cut, 12345));
        }
    }
}
