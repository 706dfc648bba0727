//! The user's choice of columns.

use super::Relation;
use crate::error::{Error, Result};
use crate::name::parse_name;

/// What to compare. The default is every column, by the table's own key.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The only columns to compare, apart from the key's.
    pub columns: Vec<String>,
    pub exclude: Vec<String>,
    /// The columns that identify a row, in place of the table's own key.
    pub key: Vec<String>,
    /// The columns whose values no output may show.
    pub mask: Vec<String>,
    /// Whether an empty `key` means that there is none, as in a diff file.
    pub exact: bool,
}

impl Selection {
    /// The same choice with each name as the table spells it. A typed name means what it spells
    /// or, failing that, what it would in SQL.
    pub(super) fn resolve(&self, relations: &[Relation]) -> Result<Self> {
        let exists = |name: &str| relations.iter().any(|r| r.column(name).is_some());
        let resolve = |typed: &String| {
            let parts = parse_name(typed).filter(|(schema, _)| schema.is_none());
            let spellings = parts.into_iter().flat_map(|(_, p)| [p.exact, p.folded]);
            let mut spellings = [typed.clone()].into_iter().chain(spellings);
            spellings.find(|name| exists(name)).ok_or_else(|| {
                let Relation { name, columns, .. } = &relations[0];
                let known: Vec<_> = columns.iter().take(40).map(|c| c.name.as_str()).collect();
                Error::input(format!("{name} has no column {:?}", typed.trim()))
                    .help(format!("its columns include: {}", known.join(", ")))
            })
        };
        let all = |typed: &[String]| {
            let mut names = Vec::new();
            for name in typed.iter().map(resolve) {
                let name = name?;
                if !names.contains(&name) {
                    names.push(name);
                }
            }
            Ok::<_, Error>(names)
        };
        Ok(Self {
            columns: all(&self.columns)?,
            exclude: all(&self.exclude)?,
            key: all(&self.key)?,
            mask: all(&self.mask)?,
            exact: self.exact,
        })
    }
}
