//! From a plan's tree to a [`TablePlan`]: overrides, rules, and the names and values in them.

use std::collections::HashMap;

use super::when::{self, Operand};
use super::yaml::{Checked, Flaw, Node};
use super::{Action, DiffType, Input, KeyChoice, Plan, Rule, Side, TablePlan};
use crate::catalog::{Column, Table, ValueKind};
use crate::node::{Session, copy};
use crate::repair::input::value;
use crate::sql;
use crate::sql::Sql;

/// Without a table, only the plan's form is checked, and every name passes.
pub struct Parser<'a, 'b> {
    pub made: TablePlan<'a>,
    pub table: Option<&'b Table>,
    session: Option<&'b mut Session>,
}

pub fn table<'a>(
    plan: &'a Plan,
    body: &Node,
    bound: Option<(&mut Session, &Table)>,
) -> Checked<TablePlan<'a>> {
    let (session, table) = bound.unzip();
    let mut parser = Parser::new(plan, session, table);
    let [default, overrides, rules] = body.fields(["default_action", "row_overrides", "rules"])?;
    parser.overrides(overrides.map_or(&[], Node::items))?;
    for (at, rule) in rules.map_or(&[][..], Node::items).iter().enumerate() {
        parser.rule(at, rule)?;
    }
    // The form of the plan's default is checked once, and not for each table.
    let global = plan.default_action.as_ref().filter(|_| table.is_some());
    for (name, action) in [("global_default", global), ("table_default", default)] {
        if let Some(action) = action {
            parser.made.default = Some(parser.step(name.to_owned(), action)?);
        }
    }
    if let Some(session) = parser.session {
        parser.made.check_conditions(session)?;
    }
    Ok(parser.made)
}

/// Checks the form of an action.
pub fn action(plan: &Plan, action: &Node) -> Checked<()> {
    (Parser::new(plan, None, None).step(String::new(), action)).map(drop)
}

pub fn required<'n>(value: Option<&'n Node>, owner: &Node, name: &str) -> Checked<&'n Node> {
    value.ok_or_else(|| owner.flaw(format!("{name} is missing")))
}

fn label(name: Option<&Node>, kind: &str, at: usize) -> Checked<String> {
    let name = name
        .map(Node::text)
        .transpose()?
        .filter(|name| !name.is_empty());
    Ok(name.map_or_else(|| format!("{kind}_{at}"), str::to_owned))
}

impl<'a, 'b> Parser<'a, 'b> {
    fn new(plan: &'a Plan, session: Option<&'b mut Session>, table: Option<&'b Table>) -> Self {
        let made = TablePlan {
            plan,
            steps: Vec::new(),
            overrides: HashMap::new(),
            rules: Vec::new(),
            default: None,
            inputs: Vec::new(),
            conditions: Vec::new(),
        };
        Self {
            made,
            table,
            session,
        }
    }

    fn overrides(&mut self, overrides: &[Node]) -> Checked<()> {
        let (mut keys, mut steps) = (Vec::new(), Vec::new());
        for (at, entry) in overrides.iter().enumerate() {
            let [name, pk, action] = entry.fields(["name", "pk", "action"])?;
            keys.push(self.key_values(required(pk, entry, "pk")?)?);
            let name = label(name, "row_override", at)?;
            steps.push(self.step(name, required(action, entry, "action")?)?);
        }
        // Of two overrides for one row, the first stands.
        self.made.overrides = self.keys(&keys)?.into_iter().zip(steps).rev().collect();
        Ok(())
    }

    fn rule(&mut self, at: usize, entry: &Node) -> Checked<()> {
        let [name, keys, types, columns, condition, action] = entry.fields([
            "name",
            "pk_in",
            "diff_type",
            "columns_changed",
            "when",
            "action",
        ])?;
        let is_given = |list: &&Node| !list.items().is_empty();
        let (keys, types, columns) = (
            keys.filter(is_given),
            types.filter(is_given),
            columns.filter(is_given),
        );
        let condition = condition.filter(|c| !c.text().is_ok_and(|text| text.trim().is_empty()));
        if [keys, types, columns, condition]
            .iter()
            .all(Option::is_none)
        {
            return Err(entry.flaw("a rule needs pk_in, diff_type, columns_changed or when"));
        }
        let mut rule = Rule {
            step: self.step(label(name, "rule", at)?, required(action, entry, "action")?)?,
            keys: keys.map(|keys| self.key_choice(keys)).transpose()?,
            ..Rule::default()
        };
        if let Some(types) = types {
            let each = types
                .items()
                .iter()
                .map(|name| self.diff_type(name, rule.step));
            rule.diff_types = Some(each.collect::<Checked<_>>()?);
        }
        if let Some(columns) = columns {
            let each = columns.items().iter().map(|name| self.column(name));
            rule.columns_changed = Some(each.collect::<Checked<_>>()?);
        }
        if let Some(condition) = condition {
            let sql = when::translate(condition.text()?, &mut |side, quoted, column| {
                let side = if quoted {
                    self.node(side)?
                } else {
                    self.side(side)?
                };
                self.operand(side, column)
            });
            let sql = sql.map_err(|message| condition.flaw(message))?;
            rule.when = Some(self.condition(condition, sql));
        }
        self.made.rules.push(rule);
        Ok(())
    }

    fn diff_type(&self, name: &Node, step: usize) -> Checked<DiffType> {
        let text = name.text()?.trim();
        let side = text
            .strip_prefix("missing_on_")
            .or(text.strip_prefix("deleted_on_"));
        let diff_type = match side {
            Some(side) => DiffType::MissingOn(self.side(side).map_err(|m| name.flaw(m))?),
            None if text == "row_mismatch" => DiffType::Mismatch,
            None => {
                let known = "row_mismatch, missing_on_n1 or missing_on_n2";
                return Err(name.flaw(format!("unknown diff_type {text}; expected {known}")));
            }
        };
        match (&self.made.steps[step].action, diff_type) {
            (Action::Copy { from, .. }, DiffType::MissingOn(side))
                if *from == side && (self.table.is_some() || !matches!(side, Side::Node(_))) =>
            {
                Err(name.flaw(format!(
                    "the action copies from the side that lacks a {text} row"
                )))
            }
            (
                Action::Copy {
                    insert_only: true, ..
                },
                DiffType::Mismatch,
            ) => Err(name.flaw("mode insert cannot repair a row_mismatch")),
            _ => Ok(diff_type),
        }
    }

    fn key_choice(&mut self, list: &Node) -> Checked<KeyChoice> {
        let (mut keys, mut ranges) = (Vec::new(), Vec::new());
        for entry in list.items() {
            if !entry.is_map() {
                keys.push(self.key_values(entry)?);
                continue;
            }
            let [equals, range] = entry.fields(["equals", "range"])?;
            required(equals.or(range), entry, "equals or range")?;
            for key in equals.map_or(&[][..], Node::items) {
                keys.push(self.key_values(key)?);
            }
            ranges.extend(range.map(|range| self.range(range)).transpose()?);
        }
        let any = (!ranges.is_empty()).then(|| when::condition(&Sql::join(ranges, " or ")));
        Ok(KeyChoice {
            equals: self.keys(&keys)?.into_iter().collect(),
            ranges: any.map(|any| self.condition(list, any)),
        })
    }

    fn range(&mut self, range: &Node) -> Checked<Sql> {
        let [from, to] = range.fields(["from", "to"])?;
        let (from, to) = (required(from, range, "from")?, required(to, range, "to")?);
        let key = match self.table.map_or(&[0][..], |table| &table.key) {
            &[key] => self.input(Input::Key(key)).sql,
            _ => return Err(range.flaw("a range needs a key of one column")),
        };
        let (from, to) = (from.text()?, to.text()?);
        Ok(sql!("{key} between {from} and {to}", key, from, to))
    }

    /// One value per column of the key, from a map by name, a list in order, or a lone value.
    fn key_values<'n>(&self, key: &'n Node) -> Checked<Vec<&'n Node>> {
        let Some(table) = self.table else {
            return Ok(Vec::new());
        };
        let mut values: Vec<_> = key.items().iter().map(Some).collect();
        if key.is_map() {
            values = vec![None; table.key.len()];
            for (name, value) in key.entries()? {
                let column = self.column(name)?;
                let place = table.key.iter().position(|&at| at == column);
                values[place.ok_or_else(|| name.flaw("the column is not in the key"))?] =
                    Some(value);
            }
        }
        let whole: Option<Vec<_>> = values.into_iter().collect();
        whole
            .filter(|v| !v.is_empty() && v.len() == table.key.len())
            .ok_or_else(|| {
                key.flaw(match table.key_names().join(", ") {
                    none if none.is_empty() => format!("{} has no key", table.name),
                    names => format!("a key of {} has one value for each of: {names}", table.name),
                })
            })
    }

    /// Keys as [`Keys`](crate::suspect::Keys) spells them.
    fn keys(&mut self, keys: &[Vec<&Node>]) -> Checked<Vec<String>> {
        let Some(table) = self.table else {
            return Ok(Vec::new());
        };
        let spell = |line: String| {
            let fields = copy::fields(&line).zip(table.key_columns());
            Vec::from_iter(fields.map(|(field, c)| c.kind.significant(field))).join("\t")
        };
        Ok(self
            .lines(&table.key, keys)?
            .into_iter()
            .map(spell)
            .collect())
    }

    /// Has the server read rows of values for some columns, and returns them as COPY lines.
    pub fn lines(&mut self, columns: &[usize], rows: &[Vec<&Node>]) -> Checked<Vec<String>> {
        let (Some(table), Some(session)) = (self.table, &mut self.session) else {
            return Ok(vec![String::new(); rows.len()]);
        };
        let typed: Vec<_> = columns
            .iter()
            .map(|&at| first_column(table, at))
            .enumerate()
            .collect();
        let mut lines = Vec::new();
        for row in rows {
            let mut line = String::new();
            for ((node, &at), (_, column)) in row.iter().zip(columns).zip(&typed) {
                let json = node.json();
                let text =
                    value::typed_text(&json, column, table.columns[at].kind).map_err(|()| {
                        node.flaw(format!("this is not a value of type {}", column.type_name))
                    })?;
                copy::push_field(&mut line, text.as_deref());
                line.push('\t');
            }
            line.pop();
            lines.push(line);
        }
        value::canonicalize(session, &typed, &mut lines)
            .map_err(|(at, error)| rows[at][0].flaw(error.message))?;
        Ok(lines)
    }

    pub fn side(&self, name: &str) -> Result<Side, String> {
        match name.trim() {
            "n1" | "N1" => Ok(Side::Left),
            "n2" | "N2" => Ok(Side::Right),
            name => self.node(name),
        }
    }

    pub fn node(&self, name: &str) -> Result<Side, String> {
        let Some(Table { nodes, .. }) = self.table else {
            return Ok(Side::Node(0));
        };
        let unknown = || {
            format!(
                "unknown node {name}; the diff's nodes are {}",
                nodes.join(", ")
            )
        };
        nodes
            .iter()
            .position(|node| node == name)
            .map(Side::Node)
            .ok_or_else(unknown)
    }

    pub fn column(&self, name: &Node) -> Checked<usize> {
        self.column_named(name.text()?)
            .map_err(|message| name.flaw(message))
    }

    pub fn column_named(&self, name: &str) -> Result<usize, String> {
        let Some(table) = self.table else {
            return Ok(0);
        };
        let unknown = || format!("unknown column {name}: the diff of {} has none", table.name);
        table
            .columns
            .iter()
            .position(|c| c.name == name)
            .ok_or_else(unknown)
    }

    pub fn operand(&mut self, side: Side, name: &str) -> Result<Operand, String> {
        Ok(self.input(match (self.column_named(name), name) {
            (Ok(column), _) => Input::Column(side, column),
            (_, "commit_ts") => Input::CommitTime(side),
            (_, "node_origin") => Input::Origin(side),
            (Err(unknown), _) => return Err(unknown),
        }))
    }

    fn input(&mut self, input: Input) -> Operand {
        let inputs = &mut self.made.inputs;
        let at = inputs
            .iter()
            .position(|known| *known == input)
            .unwrap_or_else(|| {
                inputs.push(input);
                inputs.len() - 1
            });
        let (text, mut is_real) = (sql!("u.v{at}", at), false);
        let sql = match (input, self.table) {
            (Input::Column(_, at) | Input::Key(at), Some(table))
                if table.columns[at].kind != ValueKind::Mixed =>
            {
                is_real = table.columns[at].kind == ValueKind::Float4;
                first_column(table, at).parse(&text)
            }
            (Input::CommitTime(_), _) => sql!("{text}::pg_catalog.timestamptz", text),
            _ => text,
        };
        Operand { sql, is_real }
    }

    pub fn condition(&mut self, node: &Node, sql: Sql) -> usize {
        self.made.conditions.push((node.line, sql));
        self.made.conditions.len() - 1
    }
}

fn first_column(table: &Table, at: usize) -> &Column {
    let column = table.relations[0].column(&table.columns[at].name);
    column.expect("every node has the compared columns")
}

impl TablePlan<'_> {
    /// Has the server check each condition's types.
    fn check_conditions(&self, session: &mut Session) -> Checked<()> {
        let mut check = |conditions| {
            self.evaluate(session, conditions, self.no_inputs())
                .map(drop)
        };
        if check(&self.conditions).is_ok() {
            return Ok(());
        }
        self.conditions.chunks(1).try_for_each(|one| {
            check(one).map_err(|error| Flaw {
                line: one[0].0,
                message: error.message,
            })
        })
    }
}
