//! The names and patterns with which users choose tables.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use wildmatch::WildMatch;

use crate::error::{Error, Result};
use crate::input;
use crate::name::{Part, TableName, parse_name};

const MOST_MIB: u64 = 16;
const WILDCARDS: [char; 2] = ['*', '?'];

type ByTable<'a> = HashMap<&'a str, Vec<&'a TableName>>;

/// The patterns of one option.
#[derive(Debug, Default)]
pub struct Patterns(Vec<Pattern>);

#[derive(Debug)]
struct Pattern {
    /// The pattern as typed, and where.
    shown: String,
    schema: Option<Part>,
    table: Part,
}

impl Patterns {
    /// Adds a list with commas between its patterns. `origin` names it in errors.
    pub fn add_list(&mut self, list: &str, origin: &str) -> Result<()> {
        let mut quoted = false;
        let items = list.split(|c| {
            quoted ^= c == '"';
            c == ',' && !quoted
        });
        for typed in items.map(str::trim).filter(|typed| !typed.is_empty()) {
            let shown = format!("{typed} ({origin})");
            let (schema, table) = parse_name(typed).ok_or_else(|| {
                Error::input(format!("{shown} is not a table name or pattern")).help(
                    "write table or schema.table, where * stands for any characters and ? for one",
                )
            })?;
            self.0.push(Pattern {
                shown,
                schema,
                table,
            });
        }
        Ok(())
    }

    /// Adds a file of lists, one to a line. A line that starts with `#` is a comment.
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        for (number, line) in input::lines(&input::text(path, MOST_MIB)?) {
            if !line.trim_start().starts_with('#') {
                self.add_list(line, &format!("line {number} of {}", path.display()))?;
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names that any pattern matches. Each pattern must match one.
    pub fn matches<'a>(
        &self,
        names: impl Iterator<Item = &'a TableName>,
    ) -> Result<HashSet<TableName>> {
        let (mut all, mut by_schema) = (ByTable::new(), HashMap::<_, ByTable>::new());
        for name in names {
            for index in [&mut all, by_schema.entry(&*name.schema).or_default()] {
                index.entry(&name.table).or_default().push(name);
            }
        }
        let (mut matched, mut tried) = (HashSet::new(), HashSet::new());
        for pattern in (self.0.iter()).filter(|p| tried.insert((&p.schema, &p.table))) {
            let spellings: [fn(&Part) -> &str; 2] = [|part| &part.exact, |part| &part.folded];
            let found = spellings.into_iter().map(|spelled| {
                // With a schema for each tenant, a file can have a line for each.
                let schema = pattern.schema.as_ref().map(spelled);
                let own = schema
                    .filter(|name| !name.contains(WILDCARDS))
                    .and_then(|name| by_schema.get(name));
                pattern.find(own.unwrap_or(&all), spelled)
            });
            let found = found
                .into_iter()
                .find(|found| !found.is_empty())
                .ok_or_else(|| {
                    Error::input(format!("{} matches no table of this run", pattern.shown))
                        .help("correct it or remove it; * stands for any characters and ? for one")
                })?;
            matched.extend(found.into_iter().cloned());
        }
        Ok(matched)
    }
}

impl Pattern {
    /// A table whose name holds a wildcard character is taken at its word.
    fn find<'a>(&self, by_table: &ByTable<'a>, spelled: fn(&Part) -> &str) -> Vec<&'a TableName> {
        let schema = WildMatch::new(self.schema.as_ref().map_or("*", spelled));
        let in_schema = |name: &&TableName| schema.matches(&name.schema);
        let table = spelled(&self.table);
        let named = by_table.get(table).into_iter().flatten().copied();
        let named: Vec<_> = named.filter(in_schema).collect();
        if !named.is_empty() || !table.contains(WILDCARDS) {
            return named;
        }
        let table = WildMatch::new(table);
        let alike = by_table.iter().filter(|(name, _)| table.matches(name));
        alike
            .flat_map(|(_, names)| names)
            .copied()
            .filter(in_schema)
            .collect()
    }
}
