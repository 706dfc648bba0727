//! Table names as users type them, and the tables they mean.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::node::{Access, Columns, Session};
use crate::sql;
use crate::sql::{Ident, Quote, Sql};

/// A table's exact name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub table: String,
}

/// Shows the name so that it can be typed back, also in a list or a skip file.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (part, end) in [(&self.schema, "."), (&self.table, "")] {
            match part.contains(|c: char| ".\",#".contains(c) || c.is_whitespace()) {
                true => Ident(part).quote(f)?,
                false => f.write_str(part)?,
            }
            f.write_str(end)?;
        }
        Ok(())
    }
}

impl Quote for TableName {
    fn quote(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ident(&self.schema).quote(f)?;
        f.write_str(".")?;
        Ident(&self.table).quote(f)
    }
}

/// One part of a typed name. Unquoted, it means what it spells (as in ACE) or, failing that, its
/// lower case (as in SQL).
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Part {
    pub exact: String,
    pub folded: String,
}

/// Splits `table` or `schema.table`, each part of which may be in double quotes.
pub fn parse_name(typed: &str) -> Option<(Option<Part>, Part)> {
    let (first, rest) = parse_part(typed.trim())?;
    if rest.is_empty() {
        return Some((None, first));
    }
    let (second, rest) = parse_part(rest.strip_prefix('.')?)?;
    rest.is_empty().then_some((Some(first), second))
}

fn parse_part(text: &str) -> Option<(Part, &str)> {
    let (exact, folded, rest) = if text.starts_with('"') {
        let (name, rest) = quoted(text, '"')?;
        (name.clone(), name, rest)
    } else {
        let (name, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
        (name.to_owned(), name.to_ascii_lowercase(), rest)
    };
    (!exact.is_empty()).then_some((Part { exact, folded }, rest))
}

/// The text between the quotes that start `text`, in which two of them stand for one, and the rest.
pub fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut inside, mut rest) = (String::new(), text.strip_prefix(quote)?);
    loop {
        let (piece, after) = rest.split_once(quote)?;
        inside.push_str(piece);
        match after.strip_prefix(quote) {
            Some(more) => rest = more,
            None => return Some((inside, after)),
        }
        inside.push(quote);
    }
}

/// The table that a typed name means, on the first node that has one. An unqualified name follows
/// the user's own `search_path`. No transaction may be open.
pub fn resolve(sessions: &mut [Session], typed: &str) -> Result<TableName> {
    let (schema, table) = parse_name(typed).ok_or_else(|| {
        Error::input(format!("{typed:?} is not a table name")).help(
            "write table or schema.table, with double quotes around a part that holds a dot or a quote",
        )
    })?;
    let (in_schema, schema_order) = match &schema {
        Some(Part { exact, folded }) => (
            sql!("n.nspname in ({exact}, {folded})", exact, folded),
            sql!("n.nspname <> {exact}", exact),
        ),
        None => (
            sql!("n.nspname = any(current_schemas(false))"),
            sql!("array_position(current_schemas(false), n.nspname)"),
        ),
    };
    for session in sessions.iter_mut() {
        let query = sql!(
            "{user_path};
             select n.nspname, c.relname
             from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace
             where c.relname in ({exact}, {folded}) and {in_schema} and c.relkind in ('r', 'p', 'v', 'm', 'f')
             order by c.relname <> {exact}, {schema_order}
             limit 1",
            user_path = user_search_path(session),
            exact = table.exact,
            folded = table.folded,
            in_schema,
            schema_order,
        );
        if let Some(row) = session.transact(Access::Read, &query)?.first() {
            let (schema, table) = (row.parse(0)?, row.parse(1)?);
            return Ok(TableName { schema, table });
        }
    }
    let nodes: Vec<_> = sessions.iter().map(Session::name).collect();
    Err(Error::input(format!(
        "there is no table {typed} on {}",
        nodes.join(" or ")
    ))
    .help("check the name and the database, and name the schema if it is not on the search path"))
}

/// The statement that lets the rest of a transaction find names as the user's own session would,
/// but for `pg_catalog`, which stays first.
pub fn user_search_path(session: &Session) -> Sql {
    let path = match session.server.search_path.trim() {
        "" => "pg_catalog".to_owned(),
        path => format!("pg_catalog, {path}"),
    };
    sql!(
        "select pg_catalog.set_config('search_path', {path}, true)",
        path
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exact(typed: &str) -> Option<(Option<String>, String)> {
        parse_name(typed).map(|(schema, table)| (schema.map(|s| s.exact), table.exact))
    }

    #[test]
    fn parts_may_be_quoted_or_bare() {
        assert_eq!(exact("orders"), Some((None, "orders".into())));
        assert_eq!(
            exact(r#"My-S."a""b.c""#),
            Some((Some("My-S".into()), r#"a"b.c"#.into()))
        );
    }

    #[test]
    fn malformed_names_are_refused() {
        for typed in [
            "", ".", "a.", ".a", "a.b.c", "\"a", "\"a\"b", "\"\"", "a.\"b\"c",
        ] {
            assert_eq!(exact(typed), None, "{typed}");
        }
    }

    #[test]
    fn a_shown_name_can_be_typed_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut part = || {
            (0..rng.usize(1..5))
                .map(|_| rng.choice(['a', 'B', '.', '"', ' ', 'é']).unwrap())
                .collect()
        };
        for _ in 0..2000 {
            let name = TableName {
                schema: part(),
                table: part(),
            };
            assert_eq!(
                exact(&name.to_string()),
                Some((Some(name.schema), name.table))
            );
        }
    }
}
