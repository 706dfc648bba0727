//! COPY's text format, in which rows travel, wait and are compared.
//!
//! A line holds one row's fields with tabs between them. `\N` is NULL, and a backslash escapes
//! itself and control characters, so equal values have equal bytes.

use std::borrow::Cow;

use crate::error::{Error, Result};

pub const NULL: &str = "\\N";

/// A row as the server sent it, without its line break.
pub fn line(data: &[u8]) -> Result<&str> {
    str::from_utf8(data.strip_suffix(b"\n").unwrap_or(data))
        .map_err(|_| Error::database("the server sent a row that is not UTF-8"))
}

/// The fields of a line, still escaped.
pub fn fields(line: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    memchr::memchr_iter(b'\t', line.as_bytes())
        .chain([line.len()])
        .map(move |end| &line[std::mem::replace(&mut start, end + 1)..end])
}

/// The value that a field stands for, or `None` for NULL.
pub fn value(field: &str) -> Option<Cow<'_, str>> {
    if !field.contains('\\') {
        return Some(field.into());
    }
    if field == NULL {
        return None;
    }
    let mut text = String::with_capacity(field.len());
    let mut rest = field;
    while let Some((plain, escaped)) = rest.split_once('\\') {
        let mut chars = escaped.chars();
        text.push_str(plain);
        text.extend(chars.next().map(|c| match c {
            'b' => '\u{8}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\u{b}',
            other => other,
        }));
        rest = chars.as_str();
    }
    Some((text + rest).into())
}

/// Appends the field for a value, as the server would write it.
pub fn push_field(line: &mut String, value: Option<&str>) {
    let Some(value) = value else {
        return line.push_str(NULL);
    };
    if !value.bytes().any(|b| b == b'\\' || b < b' ') {
        return line.push_str(value);
    }
    for c in value.chars() {
        match c {
            '\\' => line.push_str("\\\\"),
            '\u{8}' => line.push_str("\\b"),
            '\u{c}' => line.push_str("\\f"),
            '\n' => line.push_str("\\n"),
            '\r' => line.push_str("\\r"),
            '\t' => line.push_str("\\t"),
            '\u{b}' => line.push_str("\\v"),
            other => line.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_survive_a_line() {
        let values = [
            None,
            Some(""),
            Some("\\N"),
            Some("a\tb\nc\\"),
            Some("é\u{b}\u{8}"),
        ];
        let mut line = String::new();
        for value in values {
            push_field(&mut line, value);
            line.push('\t');
        }
        line.pop();
        let read: Vec<_> = fields(&line).map(value).collect();
        assert_eq!(read, values.map(|v| v.map(Cow::from)));
    }
}
