//! Reading a plan's actions.

use super::parse::{Parser, required};
use super::when::{Operand, condition};
use super::yaml::{Checked, Node};
use super::{Action, Cell, Custom, Freshest, Side, Step};
use crate::sql;

const TYPES: &str = "keep_n1, keep_n2, keep, apply_from, bidirectional, custom, delete or skip";

impl Parser<'_, '_> {
    /// Adds a step, and returns its number.
    pub fn step(&mut self, name: String, action: &Node) -> Checked<usize> {
        const KEYS: [&str; 7] = [
            "type",
            "allow_stale_repairs",
            "from",
            "mode",
            "node",
            "custom_row",
            "helpers",
        ];
        let given = action.fields(KEYS)?;
        let [kind, stale, from, mode, node, row, helpers] = given;
        let kind = required(kind, action, "type")?;
        let (made, takes): (_, &[&str]) = match kind.word()?.as_str() {
            "skip" => (Action::Skip, &[]),
            "delete" => (Action::Delete, &[]),
            "bidirectional" => (Action::Bidirectional, &[]),
            "apply_from" => {
                let from = self.side_at(required(from, action, "from")?)?;
                let insert_only = one_of(mode, &["replace", "upsert", "insert"])? == 2;
                (Action::Copy { from, insert_only }, &["from", "mode"])
            }
            "keep" => {
                let node = required(node, action, "node")?;
                let side = self
                    .node(node.text()?)
                    .map_err(|message| node.flaw(message))?;
                (Action::Keep(side.node((0, 0))), &["node"])
            }
            "custom" => {
                required(row.or(helpers), action, "custom_row or helpers")?;
                (
                    Action::Custom(self.custom(action, row, helpers)?),
                    &["custom_row", "helpers"],
                )
            }
            _ => {
                let typed = kind.text()?.trim();
                let unknown = || kind.flaw(format!("unknown action {typed}; expected {TYPES}"));
                let side = typed
                    .split_once('_')
                    .filter(|(verb, _)| verb.eq_ignore_ascii_case("keep"));
                let (_, side) = side.ok_or_else(unknown)?;
                let from = self.side(side).map_err(|message| kind.flaw(message))?;
                (
                    Action::Copy {
                        from,
                        insert_only: false,
                    },
                    &[],
                )
            }
        };
        for (key, value) in KEYS.iter().zip(given).skip(2) {
            if let Some(value) = value.filter(|_| !takes.contains(key)) {
                return Err(value.flaw(format!("{key} does not go with type {}", kind.text()?)));
            }
        }
        self.made.steps.push(Step {
            name,
            line: action.line,
            action: made,
            allow_stale: one_of(stale, &["false", "true"])? == 1,
        });
        Ok(self.made.steps.len() - 1)
    }

    fn side_at(&self, name: &Node) -> Checked<Side> {
        self.side(name.text()?)
            .map_err(|message| name.flaw(message))
    }

    fn custom(
        &mut self,
        action: &Node,
        row: Option<&Node>,
        helpers: Option<&Node>,
    ) -> Checked<Custom> {
        if let Some(table) = self.table.filter(|table| table.key.is_empty()) {
            return Err(action.flaw(format!("custom needs a key, and {} has none", table.name)));
        }
        let mut custom = Custom::default();
        for (name, value) in row.map_or(Ok(&[][..]), Node::entries)? {
            let column = self.column(name)?;
            custom.cells.push((column, self.cell(column, value)?));
        }
        let Some(helpers) = helpers else {
            return Ok(custom);
        };
        let [coalesce, freshest] = helpers.fields(["coalesce_priority", "pick_freshest"])?;
        for side in coalesce.map_or(&[][..], Node::items) {
            custom.coalesce.push(self.side_at(side)?);
        }
        custom.freshest = freshest
            .map(|freshest| self.freshest(freshest))
            .transpose()?;
        Ok(custom)
    }

    fn cell(&mut self, column: usize, value: &Node) -> Checked<Cell> {
        let text = value.text().unwrap_or_default().trim();
        let template = text.strip_prefix("{{").and_then(|t| t.strip_suffix("}}"));
        // `{{1.5,2},{3,4}}` is an array.
        let is_name =
            |t: &&str| t.trim_start().starts_with(char::is_alphabetic) && !t.contains([',', '{']);
        if let Some((side, name)) = template.filter(is_name).and_then(|t| t.split_once('.')) {
            let named = self
                .side(side)
                .and_then(|s| Ok(Cell::From(s, self.column_named(name.trim())?)));
            return named.map_err(|message| value.flaw(message));
        }
        Ok(Cell::Field(
            self.lines(&[column], &[vec![value]])?.remove(0),
        ))
    }

    fn freshest(&mut self, helper: &Node) -> Checked<Freshest> {
        let [key, tie] = helper.fields(["key", "tie"])?;
        let key = required(key, helper, "key")?;
        let mut operand = |side| {
            let Operand { sql, .. } = self.operand(side, key.text()?).map_err(|m| key.flaw(m))?;
            Ok(sql)
        };
        let (left, right) = (operand(Side::Left)?, operand(Side::Right)?);
        let conditions = [(&left, &right), (&right, &left)].map(|(a, b)| {
            let fresher = sql!("coalesce({a} > {b}, {a} is not null)", a, b);
            self.condition(key, condition(&fresher))
        });
        let tie = tie.map(|tie| self.side_at(tie)).transpose()?;
        Ok(Freshest { conditions, tie })
    }
}

/// Which of some words a value is; the first if it is not given.
fn one_of(value: Option<&Node>, words: &[&str]) -> Checked<usize> {
    let Some(value) = value else {
        return Ok(0);
    };
    let word = value.word()?;
    (words.iter().position(|known| *known == word))
        .ok_or_else(|| value.flaw(format!("expected {}", words.join(" or "))))
}
