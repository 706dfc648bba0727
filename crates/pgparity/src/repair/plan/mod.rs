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
use crate::name::TableName;
use crate::node::Session;
use crate::sql::Sql;

const MOST_BYTES: u64 = 64 << 20;

/// A plan whose form has been checked. Its columns and values are checked against each table by
/// [`Plan::bind`].
pub struct Plan {
    path: PathBuf,
    text: String,
    default_action: Option<Node>,
    tables: Vec<(Node, Node)>,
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
        let failed = |cause| Error::io("read", path, cause);
        if std::fs::metadata(path).map_err(failed)?.len() > MOST_BYTES {
            let (path, most) = (path.display(), MOST_BYTES >> 20);
            return Err(Error::input(format!(
                "{path} is over {most} MB, the limit for a plan"
            )));
        }
        let text = std::fs::read_to_string(path).map_err(failed)?;
        let mut plan = Self {
            path: path.to_owned(),
            text: text.trim_start_matches('\u{feff}').to_owned(),
            default_action: None,
            tables: Vec::new(),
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
        self.tables = tables.entries()?.to_vec();
        self.default_action = default_action.cloned();
        (self.tables.iter()).try_for_each(|(_, body)| parse::table(self, body, None).map(drop))
    }

    /// The error for a flaw, which shows its line.
    fn error(&self, Flaw { line, message }: Flaw) -> Error {
        let text = self.text.lines().nth(line.saturating_sub(1));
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
        let names = |key: &Node| {
            key.text()
                .is_ok_and(|key| spellings.iter().any(|s| s == key))
        };
        self.tables
            .iter()
            .find(|(key, _)| names(key))
            .map(|(_, body)| body)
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
