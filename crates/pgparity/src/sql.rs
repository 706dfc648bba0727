//! SQL text, and the only ways that names and values get into it.

use std::fmt::{self, Write};

/// A piece of SQL in which every name and value is quoted. Made by [`sql!`](crate::sql!).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sql(String);

/// Builds [`Sql`] from a template. Each argument is quoted according to its type: text becomes a
/// literal, an [`Ident`] an identifier, and `Sql` stays as it is.
///
/// ```
/// use pgparity::{sql, sql::Ident};
/// let name = "it's";
/// let query = sql!("select {column} from t where name = {name}", column = Ident("a b"), name);
/// assert_eq!(query.as_str(), r#"select "a b" from t where name = E'it''s'"#);
/// ```
#[macro_export]
macro_rules! sql {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    // `concat!` keeps the template from capturing a variable unquoted.
    ($template:literal $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::sql::Sql::trusted(format!(
            concat!($template)
            $(, $name = $crate::sql::Quoted(&$crate::sql!(@value $name $($value)?)))*
        ))
    };
}

impl Sql {
    /// Text that is SQL already: a constant, a name that the server quoted, or the user's filter.
    pub fn trusted(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn join(parts: impl IntoIterator<Item = impl Quote>, separator: &'static str) -> Self {
        let mut text = String::new();
        for (at, part) in parts.into_iter().enumerate() {
            let separator = if at == 0 { "" } else { separator };
            _ = write!(text, "{separator}{}", Quoted(&part));
        }
        Self(text)
    }

    /// The parts with commas between them.
    pub fn list(parts: impl IntoIterator<Item = impl Quote>) -> Self {
        Self::join(parts, ", ")
    }

    /// The conjunction of the conditions; `true` if there are none.
    pub fn all(conditions: impl IntoIterator<Item = Sql>) -> Self {
        match Self::join(conditions, " and ") {
            none if none.0.is_empty() => Self::trusted("true"),
            some => some,
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// How a value is written in SQL.
pub trait Quote {
    fn quote(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result;
}

#[doc(hidden)]
pub struct Quoted<'a, T: ?Sized>(pub &'a T);

impl<T: Quote + ?Sized> fmt::Display for Quoted<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.quote(f)
    }
}

/// The name of a column, table, schema or role.
#[derive(Clone, Copy, Debug)]
pub struct Ident<'a>(pub &'a str);

impl Quote for Ident<'_> {
    fn quote(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0.replace('"', "\"\""))
    }
}

impl Quote for Sql {
    fn quote(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// An `E''` literal reads the same whatever `standard_conforming_strings` is.
impl Quote for str {
    fn quote(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Each of the two is doubled, by ending one piece and starting the next.
        let mut start = 0;
        f.write_str("E'")?;
        for at in memchr::memchr2_iter(b'\\', b'\'', self.as_bytes()) {
            f.write_str(&self[std::mem::replace(&mut start, at)..=at])?;
        }
        write!(f, "{}'", &self[start..])
    }
}

impl Quote for String {
    fn quote(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().quote(f)
    }
}

impl<T: Quote + ?Sized> Quote for &T {
    fn quote(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).quote(f)
    }
}

impl<T: Quote> Quote for Option<T> {
    fn quote(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Some(value) => value.quote(f),
            None => f.write_str("null"),
        }
    }
}

macro_rules! quote_as_displayed {
    ($($type:ty),*) => {$(
        impl Quote for $type {
            fn quote(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{self}")
            }
        }
    )*};
}
quote_as_displayed!(bool, u32, u64, u128, usize);

/// A typed literal, so that a minus sign cannot join the operator before it.
impl Quote for i64 {
    fn quote(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{self}'::pg_catalog.int8")
    }
}

/// PostgreSQL's text for a one-dimensional array, to bind as a parameter or quote as a literal.
#[derive(Clone, Debug, Default)]
pub struct ArrayText(String);

impl ArrayText {
    pub fn of(elements: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        let mut array = Self::default();
        elements
            .into_iter()
            .for_each(|e| array.push(Some(e.as_ref())));
        array.finish()
    }

    pub fn push(&mut self, element: Option<&str>) {
        let text = &mut self.0;
        text.push(if text.is_empty() { '{' } else { ',' });
        let Some(element) = element else {
            return text.push_str("NULL");
        };
        text.push('"');
        let mut start = 0;
        for at in memchr::memchr2_iter(b'"', b'\\', element.as_bytes()) {
            text.extend([&element[std::mem::replace(&mut start, at)..at], "\\"]);
        }
        text.extend([&element[start..], "\""]);
    }

    /// The size of the text so far.
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn finish(self) -> String {
        match self.0 {
            empty if empty.is_empty() => "{}".to_owned(),
            open => open + "}",
        }
    }
}
