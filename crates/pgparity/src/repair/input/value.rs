//! From the ways that files spell a value to PostgreSQL's own text for it.

use std::borrow::Cow;

use base64::Engine;
use serde_json::value::RawValue;

use crate::catalog::{Column, ValueKind};
use crate::error::{Error, Kind, Result};
use crate::node::{Access, Session, copy};
use crate::sql;
use crate::sql::{ArrayText, Sql};

/// Text that the server reads as the value that `json` spells, or `None` for NULL. For what
/// pgparity wrote, it is the very text that the server printed.
pub fn text<'a>(
    json: &'a str,
    column: &Column,
    kind: ValueKind,
) -> Result<Option<Cow<'a, str>>, ()> {
    // A tool has moved it to its own zone, and the server would ignore the offset.
    if matches!(kind, ValueKind::Date | ValueKind::Timestamp) && has_offset(json) {
        return Err(());
    }
    typed_text(json, column, kind)
}

/// Whether it is a time in RFC 3339 that is not in UTC.
fn has_offset(json: &str) -> bool {
    let bytes = json.as_bytes();
    bytes.get(11) == Some(&b'T')
        && matches!(
            bytes,
            [.., b'+' | b'-', _, _, b':', _, _, b'"'] | [.., b'+' | b'-', _, _, _, _, b'"']
        )
        && !(json.ends_with("00:00\"") || json.ends_with("0000\""))
}

/// The same for a value that somebody typed, which means what it would in SQL.
pub fn typed_text<'a>(
    json: &'a str,
    column: &Column,
    kind: ValueKind,
) -> Result<Option<Cow<'a, str>>, ()> {
    let is_json = matches!(column.base_oid, 114 | 3802);
    Ok(Some(match json.as_bytes().first() {
        Some(b'n') => return Ok(None),
        Some(b'"') => respell(string(json)?, kind)?,
        Some(b't' | b'f') if kind == ValueKind::Bool => json[..1].into(),
        Some(b'[' | b'{') if !is_json => structured(json, kind)?.into(),
        _ if matches!(kind, ValueKind::Int2 | ValueKind::Int4 | ValueKind::Int8) => {
            // A tool that writes `7.0` has passed it through a float, which keeps 15 digits.
            let whole = json.strip_suffix(".0").filter(|whole| whole.len() <= 15);
            whole.unwrap_or(json).into()
        }
        _ => json.into(),
    }))
}

/// Whether a value of one of our files may have been spelled anew by a tool that the file passed
/// through, so that only the server can say what its text is.
pub fn may_be_respelled(json: &str, kind: ValueKind) -> bool {
    use ValueKind::*;
    match kind {
        _ if json == "null" => false,
        Float4 | Float8 => true,
        Bool => !matches!(json, "true" | "false"),
        Int2 | Int4 | Int8 => !json.bytes().all(|b| b.is_ascii_digit() || b == b'-'),
        Date => !json.ends_with("T00:00:00Z\""),
        Timestamp | Timestamptz => match json.as_bytes() {
            [head @ .., b'Z', b'"'] if head.get(11) == Some(&b'T') => match head.len() {
                20 => false,
                22..=27 => head.ends_with(b"0"),
                _ => true,
            },
            _ => true,
        },
        _ => false,
    }
}

/// The text of a JSON string.
pub fn string(json: &str) -> Result<Cow<'_, str>, ()> {
    match json.strip_prefix('"').and_then(|j| j.strip_suffix('"')) {
        Some(plain) if !plain.contains('\\') => Ok(plain.into()),
        _ => match serde_json::from_str::<String>(json) {
            Ok(text) if !text.contains('\0') => Ok(text.into()),
            _ => Err(()),
        },
    }
}

fn respell(text: Cow<'_, str>, kind: ValueKind) -> Result<Cow<'_, str>, ()> {
    use ValueKind::*;
    let rfc3339 = || {
        let (date, time) = text.strip_suffix('Z')?.split_once('T')?;
        Some((date, time))
    };
    Ok(match kind {
        Date | Timestamp | Timestamptz => match (kind, rfc3339()) {
            (_, None) => text,
            (Date, Some((date, _))) => date.to_owned().into(),
            (Timestamp, Some((date, time))) => [date, " ", time].concat().into(),
            (_, Some((date, time))) => [date, " ", time, "+00"].concat().into(),
        },
        Time => Numeric.significant(&text).to_owned().into(),
        // ACE quotes NaN twice.
        Numeric if text.starts_with('"') => text.trim_matches('"').to_owned().into(),
        Bytea if !text.starts_with("\\x") => {
            let bytes = base64::engine::general_purpose::STANDARD.decode(text.as_bytes());
            ("\\x".to_owned() + &hex::encode(bytes.map_err(drop)?)).into()
        }
        _ => text,
    })
}

/// An array, or what ACE's `table-rerun` makes of a `uuid` or a `time`.
fn structured(json: &str, kind: ValueKind) -> Result<String, ()> {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Time {
        microseconds: u64,
    }
    match kind {
        ValueKind::Uuid => Ok(hex::encode(
            serde_json::from_str::<[u8; 16]>(json).map_err(drop)?,
        )),
        ValueKind::Time => {
            let Time { microseconds } = serde_json::from_str(json).map_err(drop)?;
            let (s, fraction) = (microseconds / 1_000_000, microseconds % 1_000_000);
            Ok(format!(
                "{}:{}:{}.{fraction:06}",
                s / 3600,
                s / 60 % 60,
                s % 60
            ))
        }
        ValueKind::Other => array(json, 1),
        _ => Err(()),
    }
}

fn array(json: &str, dimension: usize) -> Result<String, ()> {
    const MOST_DIMENSIONS: usize = 6;
    let elements: Vec<&RawValue> = serde_json::from_str(json).map_err(drop)?;
    let elements = elements.iter().map(|element| element.get());
    if dimension < MOST_DIMENSIONS && elements.clone().any(|e| e.starts_with('[')) {
        let inner: Result<Vec<_>, ()> = elements.map(|e| array(e, dimension + 1)).collect();
        return Ok(format!("{{{}}}", inner?.join(",")));
    }
    let mut array = ArrayText::default();
    for element in elements {
        match element {
            "null" => array.push(None),
            _ if element.starts_with('"') => array.push(Some(&string(element)?)),
            _ => array.push(Some(element)),
        }
    }
    Ok(array.finish())
}

/// A `FROM` item `u(v0, v1, …, n)` of text columns, one per array.
pub fn unnested(arrays: Vec<ArrayText>) -> Sql {
    let names = Sql::list((0..arrays.len()).map(|i| sql!("v{i}", i)));
    let unnest = |a: ArrayText| sql!("pg_catalog.unnest({a}::pg_catalog.text[])", a = a.finish());
    let arrays = Sql::list(arrays.into_iter().map(unnest));
    sql!(
        "rows from ({arrays}) with ordinality u({names}, n)",
        arrays,
        names
    )
}

/// Has the server read and print some fields of each line, given as their positions and columns.
/// An error comes with the position of the first line that the server cannot read.
pub fn canonicalize(
    session: &mut Session,
    columns: &[(usize, &Column)],
    lines: &mut [String],
) -> Result<(), (usize, Error)> {
    let Err(error) = reprint(session, columns, lines) else {
        return Ok(());
    };
    if lines.len() == 1 || error.kind != Kind::Database {
        return Err((0, error));
    }
    let (front, back) = lines.split_at_mut(lines.len() / 2);
    canonicalize(session, columns, front)?;
    canonicalize(session, columns, back).map_err(|(at, error)| (front.len() + at, error))
}

fn reprint(
    session: &mut Session,
    columns: &[(usize, &Column)],
    lines: &mut [String],
) -> Result<()> {
    if columns.is_empty() || lines.is_empty() {
        return Ok(());
    }
    let mut arrays = vec![ArrayText::default(); columns.len()];
    for line in lines.iter() {
        let fields: Vec<_> = copy::fields(line).collect();
        for (array, (at, _)) in arrays.iter_mut().zip(columns) {
            array.push(copy::value(fields[*at]).as_deref());
        }
    }
    let values = (columns.iter().enumerate()).map(|(i, (_, c))| c.parse(&sql!("u.v{i}", i)));
    let query = sql!(
        "select {values} from {arrays} order by u.n",
        values = Sql::list(values),
        arrays = unnested(arrays)
    );
    let printed = session.transact(Access::Read, &query)?;
    for (line, printed) in lines.iter_mut().zip(printed.iter()) {
        let mut next = columns.iter().enumerate().peekable();
        let mut new = String::with_capacity(line.len());
        for (at, field) in copy::fields(line).enumerate() {
            match next.next_if(|(_, (column, _))| *column == at) {
                Some((i, _)) => copy::push_field(&mut new, printed.get(i)),
                None => new.push_str(field),
            }
            new.push('\t');
        }
        new.pop();
        *line = new;
    }
    Ok(())
}
