//! One definition of a group of settings gives its struct, its defaults, its parser and its
//! comments in `config init` and in the manual.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use serde_json::{Map, Value};

/// A setting, or a section of them.
#[derive(Debug)]
pub struct Key {
    pub name: &'static str,
    /// The lines of its comment, each with a leading space.
    pub comment: &'static [&'static str],
    pub children: &'static [Key],
}

/// A type that a setting can have. Only a section has keys.
pub trait Described {
    const KEYS: &'static [Key] = &[];
}

impl Described for bool {}
impl Described for f64 {}
impl Described for u16 {}
impl Described for u32 {}
impl Described for u64 {}
impl Described for NonZeroU64 {}
impl Described for NonZeroUsize {}
impl Described for usize {}
impl Described for String {}
impl Described for PathBuf {}
impl Described for Map<String, Value> {}
impl<T> Described for Option<T> {}
impl<T> Described for Vec<T> {}

/// Defines sections. A key that is left out, or has no value, takes its default.
macro_rules! sections {
    ($(pub struct $section:ident {
        $($(#[doc = $comment:literal])+ $key:ident: $type:ty $(= $default:expr)?,)+
    })+) => {$(
        #[derive(Clone, Debug, PartialEq, serde::Serialize)]
        pub struct $section {
            $($(#[doc = $comment])+ pub $key: $type,)+
        }

        impl Default for $section {
            fn default() -> Self {
                Self { $($key: sections!(@default $($default)?),)+ }
            }
        }

        impl<'de> serde::Deserialize<'de> for $section {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                #[derive(serde::Deserialize)]
                struct Section { $($key: Option<$type>,)+ }
                let (given, default) = (Section::deserialize(input)?, Self::default());
                Ok(Self { $($key: given.$key.unwrap_or(default.$key),)+ })
            }
        }

        impl Described for $section {
            const KEYS: &'static [Key] = &[$(Key {
                name: stringify!($key),
                comment: &[$($comment),+],
                children: <$type as Described>::KEYS,
            }),+];
        }
    )+};
    (@default $default:expr) => { $default };
    (@default) => { Default::default() };
}
pub(super) use sections;

/// YAML for these keys with their comments, taking each value from `values`.
pub(super) fn yaml(keys: &[Key], values: &Value, indent: &str) -> String {
    let entry = |key: &Key| {
        let (name, value) = (key.name, &values[key.name]);
        let comment = key.comment.iter().map(|line| format!("{indent}#{line}\n"));
        let value = match key.children {
            [] => format!(" {value}\n"),
            children => format!("\n{}", yaml(children, value, &format!("{indent}  "))),
        };
        format!("{}{indent}{name}:{value}", comment.collect::<String>())
    };
    let gap = if indent.is_empty() { "\n" } else { "" };
    keys.iter().map(entry).collect::<Vec<_>>().join(gap)
}
