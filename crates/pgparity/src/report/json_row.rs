//! A row as ACE's diff file spells it. Values are respelled as text, and never pass through a
//! number or a date type.

use std::io::{self, Write};

use crate::catalog::{Table, ValueKind};
use crate::confirm::Version;
use crate::node::copy;

const METADATA: &str = "_spock_metadata_";
const ROW: &str = "\n          ";

/// What comes before a column, before a member of the metadata, and before a row's closing brace.
type Spacing = [&'static str; 3];
const INDENTED: Spacing = ["\n            ", "\n              ", ROW];
const ON_ONE_LINE: Spacing = [""; 3];

/// Nobody reads more rows than this, and indenting them can double the file.
const MOST_INDENTED: u64 = 10_000;

pub struct RowWriter {
    /// Per column, all that comes before its value.
    columns: Vec<(String, ValueKind)>,
    /// All that comes before the commit time, unless a column has taken the name.
    metadata: Option<String>,
    keyless: bool,
    spacing: Spacing,
}

impl RowWriter {
    /// A writer for a file of so many differing rows.
    pub fn new(table: &Table, rows: u64) -> Self {
        let spacing = if rows > MOST_INDENTED {
            ON_ONE_LINE
        } else {
            INDENTED
        };
        let [column, meta, _] = spacing;
        let label = |at: usize, name: &str| {
            let comma = if at == 0 { "" } else { "," };
            format!("{comma}{column}{}: ", serde_json::Value::from(name))
        };
        let columns = table.columns.iter().enumerate();
        let taken = table.columns.iter().any(|c| c.name == METADATA);
        Self {
            columns: columns
                .map(|(at, c)| (label(at, &c.name), c.kind))
                .collect(),
            metadata: (!taken).then(|| {
                format!(
                    "{}{{{meta}\"commit_ts\": ",
                    label(table.columns.len(), METADATA)
                )
            }),
            keyless: table.key.is_empty(),
            spacing,
        }
    }

    /// `origin` is the name for the origin of the row's commit, if it has one.
    pub fn write(
        &self,
        out: &mut impl Write,
        row: Version,
        origin: Option<&str>,
    ) -> io::Result<()> {
        let [column, meta, end] = self.spacing;
        put(out, [ROW, "{"])?;
        for ((label, kind), field) in self.columns.iter().zip(copy::fields(row.values)) {
            put(out, [label])?;
            value(out, *kind, field)?;
        }
        if let Some(metadata) = &self.metadata {
            put(out, [metadata])?;
            value(
                out,
                ValueKind::Timestamptz,
                row.stamp().map_or(copy::NULL, |stamp| stamp.time),
            )?;
            put(out, [",", meta, "\"node_origin\": "])?;
            serde_json::to_writer(&mut *out, &origin)?;
            if self.keyless {
                write!(out, ",{meta}\"copies\": {}", row.copies)?;
            }
            put(out, [column, "}"])?;
        }
        put(out, [end, "}"])
    }
}

#[inline]
fn put<const N: usize>(out: &mut impl Write, parts: [&str; N]) -> io::Result<()> {
    parts
        .iter()
        .try_for_each(|part| out.write_all(part.as_bytes()))
}

/// Writes a COPY field as JSON.
pub fn value(out: &mut impl Write, kind: ValueKind, field: &str) -> io::Result<()> {
    use ValueKind::*;
    // RFC 3339 has four digits for a year and no era; other dates keep PostgreSQL's text.
    let is_common_date = || field.as_bytes().get(4) == Some(&b'-') && !field.ends_with("BC");
    match kind {
        _ if field == copy::NULL => put(out, ["null"]),
        Bool => put(out, [if field == "t" { "true" } else { "false" }]),
        Int2 | Int4 | Int8 => put(out, [field]),
        Float4 | Float8 if field.ends_with(|c: char| c.is_ascii_digit()) => put(out, [field]),
        Date if is_common_date() => put(out, ["\"", field, "T00:00:00Z\""]),
        Timestamp | Timestamptz if is_common_date() => {
            let time = field[11..].strip_suffix("+00").unwrap_or(&field[11..]);
            put(out, ["\"", &field[..10], "T", time, "Z\""])
        }
        Time => put(out, ["\"", field, &"00:00:00.000000"[field.len()..], "\""]),
        _ if field.bytes().fold(true, |plain, b| {
            plain & (b >= b' ') & (b != b'"') & (b != b'\\')
        }) =>
        {
            put(out, ["\"", field, "\""])
        }
        _ => Ok(serde_json::to_writer(out, &copy::value(field))?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_spelled_as_ace_reads_them() {
        use ValueKind::*;
        for (kind, field, json) in [
            (Int8, "9007199254740993", "9007199254740993"),
            (Float8, "1e+21", "1e+21"),
            (Float8, "-Infinity", r#""-Infinity""#),
            (Numeric, "12.50", r#""12.50""#),
            (Date, "2024-03-09", r#""2024-03-09T00:00:00Z""#),
            (Date, "12024-03-09", r#""12024-03-09""#),
            (
                Timestamptz,
                "2024-03-09 10:00:00.25+00",
                r#""2024-03-09T10:00:00.25Z""#,
            ),
            (
                Timestamp,
                "0044-03-15 12:00:00 BC",
                r#""0044-03-15 12:00:00 BC""#,
            ),
            (Timestamp, "-infinity", r#""-infinity""#),
            (Time, "10:00:00.5", r#""10:00:00.500000""#),
            (Bytea, r"\\x00ff", r#""\\x00ff""#),
            (Text, r"\\N", r#""\\N""#),
            (Text, r"\N", "null"),
        ] {
            let mut out = Vec::new();
            value(&mut out, kind, field).unwrap();
            assert_eq!(String::from_utf8(out).unwrap(), json);
        }
    }
}
