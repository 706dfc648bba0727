//! Repair plans: rules that choose an action for each differing row.

mod action;
mod choose;
mod parse;
mod when;
mod yaml;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use self::yaml::{Checked, Flaw, Node};
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::input;
use crate::name::TableName;
use crate::node::Session;
use crate::sql::Sql;

const MOST_MIB: u64 = 64;

/// A plan whose form has been checked. Its columns and values are checked against each table by
/// [`Plan::bind`].
pub struct Plan {
    path: PathBuf,
    text: String,
    default_action: Option<Node>,
    /// What it says about each table, by the name as typed.
    tables: HashMap<String, Node>,
}

/// What a plan says about one table.
pub struct TablePlan<'a> {
    plan: &'a Plan,
    steps: Vec<Step>,
    /// The step for each key that has an override.
    overrides: HashMap<String, usize>,
    rules: Vec<Rule>,
    default: Option<usize>,
    /// The values that `conditions` read, as `u.v0`, `u.v1` and so on.
    inputs: Vec<Input>,
    /// What only the server can work out, each with its line.
    conditions: Vec<(usize, Sql)>,
}

/// A node, as a plan names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Side {
    /// `n1`, the left node of a pair.
    Left,
    /// `n2`.
    Right,
    Node(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Input {
    Column(Side, usize),
    /// A column of the key, from whichever node has the row.
    Key(usize),
    CommitTime(Side),
    Origin(Side),
}

struct Step {
    name: String,
    line: usize,
    action: Action,
    allow_stale: bool,
}

enum Action {
    Skip,
    Delete,
    /// Each side gets the row if it lacks it.
    Bidirectional,
    /// The pair gets a node's row, which must exist.
    Copy {
        from: Side,
        insert_only: bool,
    },
    /// The pair gets a node's row, or loses its own if the node has none.
    Keep(usize),
    Custom(Custom),
}

#[derive(Default)]
struct Custom {
    cells: Vec<(usize, Cell)>,
    coalesce: Vec<Side>,
    freshest: Option<Freshest>,
}

enum Cell {
    /// A COPY field.
    Field(String),
    From(Side, usize),
}

struct Freshest {
    /// The conditions that say that the left, and that the right, is fresher.
    conditions: [usize; 2],
    tie: Option<Side>,
}

#[derive(Default)]
struct Rule {
    step: usize,
    keys: Option<KeyChoice>,
    diff_types: Option<Vec<DiffType>>,
    columns_changed: Option<Vec<usize>>,
    when: Option<usize>,
}

struct KeyChoice {
    equals: HashSet<String>,
    /// A condition that holds within any of the ranges.
    ranges: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum DiffType {
    Mismatch,
    MissingOn(Side),
}

impl Side {
    fn node(self, (left, right): (usize, usize)) -> usize {
        match self {
            Self::Left => left,
            Self::Right => right,
            Self::Node(node) => node,
        }
    }
}

impl Plan {
    pub fn read(path: &Path) -> Result<Self> {
        let mut plan = Self {
            path: path.to_owned(),
            text: input::text(path, MOST_MIB)?,
            default_action: None,
            tables: HashMap::new(),
        };
        plan.parse().map_err(|flaw| plan.error(flaw))?;
        Ok(plan)
    }

    fn parse(&mut self) -> Checked<()> {
        let document = yaml::parse(&self.text)?;
        let [version, default_action, tables, _, _] =
            document.fields(["version", "default_action", "tables", "metadata", "notes"])?;
        if let Some(version) = version
            && !matches!(version.text()?.trim(), "0" | "1" | "1.0")
        {
            return Err(version.flaw("this pgparity reads plans of version 1"));
        }
        let tables = tables.ok_or_else(|| document.flaw("the plan has no tables"))?;
        if let Some(action) = default_action {
            parse::action(self, action)?;
        }
        self.default_action = default_action.cloned();
        for (name, body) in tables.entries()? {
            parse::table(self, body, None)?;
            self.tables.insert(name.text()?.to_owned(), body.clone());
        }
        Ok(())
    }

    /// The error for a flaw, which shows its line.
    fn error(&self, Flaw { line, message }: Flaw) -> Error {
        let text = input::lines(&self.text).find_map(|(at, text)| (at == line).then_some(text));
        let text: String = text.unwrap_or_default().chars().take(160).collect();
        let path = self.path.display();
        Error::input(format!(
            "{path}, line {line}: {message}\n  {line} | {}",
            text.trim_end()
        ))
    }

    fn body(&self, name: &TableName) -> Option<&Node> {
        let spellings = [
            name.to_string(),
            format!("{}.{}", name.schema, name.table),
            crate::sql!("{name}", name).as_str().to_owned(),
        ];
        let bodies = spellings.iter().filter_map(|name| self.tables.get(name));
        bodies.min_by_key(|body| body.line)
    }

    pub fn covers(&self, name: &TableName) -> bool {
        self.body(name).is_some()
    }

    /// Checks the table's part of the plan against the table, with the first node's help.
    pub fn bind(&self, session: &mut Session, table: &Table) -> Result<TablePlan<'_>> {
        let body = self.body(&table.name).ok_or_else(|| {
            let (path, name) = (self.path.display(), &table.name);
            Error::input(format!("{path} says nothing about {name}"))
                .help(format!("add {name} under its tables"))
        })?;
        parse::table(self, body, Some((session, table))).map_err(|flaw| self.error(flaw))
    }
}
