//! Applying a plan to the rows of a diff, pair by pair.

use super::yaml::Flaw;
use super::{Action, Cell, Custom, DiffType, Input, Rule, Side, TablePlan};
use crate::catalog::Table;
use crate::confirm::changed_columns;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::name::user_search_path;
use crate::node::{Access, Session, copy};
use crate::repair::change::{NodeSet, ReasonKind};
use crate::repair::decide::{Decider, Row, Source, Want};
use crate::repair::input::value::unnested;
use crate::repair::rows::{Rows, key_of};
use crate::sql;
use crate::sql::{ArrayText, Sql};

const BATCH_ROWS: usize = 20_000;
const BATCH_BYTES: usize = 8 << 20;

/// A row as one pair of nodes sees it.
struct Case<'a> {
    table: &'a Table,
    row: &'a Row,
    key: &'a str,
    pair: (usize, usize),
    /// Per condition: `t`, `f`, or `n` where it had to order a NULL.
    answers: &'a [u8],
}

impl TablePlan<'_> {
    pub fn step_names(&self) -> Vec<String> {
        self.steps.iter().map(|step| step.name.clone()).collect()
    }

    pub fn decide(&self, cx: &Context, session: &mut Session, decider: &mut Decider) -> Result<()> {
        let (table, count) = (decider.table, decider.rows.count());
        let mut start = 0;
        while start < count {
            cx.check_cancel()?;
            let (mut batch, mut inputs, mut bytes) = (Vec::new(), self.no_inputs(), 0);
            while start < count && batch.len() < BATCH_ROWS && bytes < BATCH_BYTES {
                let row = decider.row(start)?;
                for pair in row.differing(&decider.rows.pairs) {
                    self.push_inputs(decider.rows, &row, pair, &mut inputs);
                }
                bytes += row.lines.iter().flatten().map(String::len).sum::<usize>();
                batch.push(row);
                start += 1;
            }
            let answers = self.evaluate(session, &self.conditions, inputs)?;
            let mut answers = answers.iter().map(String::as_bytes);
            for row in &batch {
                let (key, mut wants) = (decider.rows.keys.get(row.number), Vec::new());
                for pair in row.differing(&decider.rows.pairs) {
                    let answers = answers.next().unwrap_or_default();
                    self.choose(
                        &Case {
                            table,
                            row,
                            key,
                            pair,
                            answers,
                        },
                        &mut wants,
                    )?;
                }
                decider.settle(row, wants)?;
            }
        }
        Ok(())
    }

    /// One more than there are inputs, so that there is always one to count the cases by.
    pub(super) fn no_inputs(&self) -> Vec<ArrayText> {
        vec![ArrayText::default(); self.inputs.len() + 1]
    }

    fn push_inputs(&self, rows: &Rows, row: &Row, pair: (usize, usize), arrays: &mut [ArrayText]) {
        let stamp = |side: Side| row.seen[side.node(pair)].stamp;
        for (input, array) in self.inputs.iter().zip(&mut *arrays) {
            let field = match *input {
                Input::Column(side, at) => row.field(side.node(pair), at),
                Input::Key(at) => row.field(pair.0, at).or(row.field(pair.1, at)),
                Input::CommitTime(side) => {
                    array.push(stamp(side).time().map(|time| time.to_string()).as_deref());
                    continue;
                }
                Input::Origin(side) => {
                    array.push(rows.origin(stamp(side)));
                    continue;
                }
            };
            array.push(field.and_then(copy::value).as_deref());
        }
        arrays[self.inputs.len()].push(None);
    }

    /// Per case, a letter for each condition.
    pub(super) fn evaluate(
        &self,
        session: &mut Session,
        conditions: &[(usize, Sql)],
        inputs: Vec<ArrayText>,
    ) -> Result<Vec<String>> {
        if conditions.is_empty() {
            return Ok(Vec::new());
        }
        let letters = conditions
            .iter()
            .map(|(_, one)| sql!("left({one}, 1)", one));
        // The user's path has the operators of extensions' types.
        let query = sql!(
            "{path}; select pg_catalog.array_to_string(array[{letters}], '') from {inputs} order by u.n",
            path = user_search_path(session),
            letters = Sql::list(letters),
            inputs = unnested(inputs),
        );
        let answers = session.transact(Access::Read, &query)?;
        Ok(answers
            .iter()
            .map(|row| row.get(0).unwrap_or_default().to_owned())
            .collect())
    }

    fn flaw(&self, line: usize, case: &Case, message: &str) -> Error {
        let (left, right) = (
            &case.table.nodes[case.pair.0],
            &case.table.nodes[case.pair.1],
        );
        let (name, number) = (&case.table.name, case.row.number + 1);
        let message = format!("{message} (row {number} of the diff of {name}, in {left}/{right})");
        self.plan.error(Flaw { line, message })
    }

    fn holds(&self, condition: usize, case: &Case) -> Result<bool> {
        match case.answers[condition] {
            b'n' => Err(self
                .flaw(
                    self.conditions[condition].0,
                    case,
                    "the condition orders a NULL",
                )
                .help("test for IS NOT NULL first, or limit the rule to diff_type row_mismatch")),
            answer => Ok(answer == b't'),
        }
    }

    fn matches(&self, rule: &Rule, case: &Case) -> Result<bool> {
        let (row, (left, right)) = (case.row, case.pair);
        let copies = |node: usize| row.seen[node].held.copies;
        let is = |diff_type: &DiffType| match *diff_type {
            DiffType::Mismatch => copies(left) == copies(right),
            DiffType::MissingOn(side) => {
                let node = side.node(case.pair);
                [left, right].contains(&node) && copies(node) < copies(left).max(copies(right))
            }
        };
        let any_changed = |columns: &Vec<usize>| match (&row.lines[left], &row.lines[right]) {
            (Some(a), Some(b)) => changed_columns(case.table, a, b).any(|at| columns.contains(&at)),
            _ => false,
        };
        if let Some(keys) = rule
            .keys
            .as_ref()
            .filter(|keys| !keys.equals.contains(case.key))
            && keys
                .ranges
                .is_none_or(|ranges| case.answers[ranges] != b't')
        {
            return Ok(false);
        }
        Ok(rule
            .diff_types
            .as_ref()
            .is_none_or(|types| types.iter().any(is))
            && rule.columns_changed.as_ref().is_none_or(any_changed)
            && rule.when.map_or(Ok(true), |when| self.holds(when, case))?)
    }

    fn step_for(&self, case: &Case) -> Result<usize> {
        if let Some(&step) = self.overrides.get(case.key) {
            return Ok(step);
        }
        for rule in &self.rules {
            if self.matches(rule, case)? {
                return Ok(rule.step);
            }
        }
        self.default.ok_or_else(|| {
            let line = self.plan.body(&case.table.name).map_or(1, |body| body.line);
            self.flaw(line, case, "no rule matches a row")
                .help("add a default_action; {type: skip} leaves such rows alone")
        })
    }

    fn choose(&self, case: &Case, wants: &mut Vec<Want>) -> Result<()> {
        let number = self.step_for(case)?;
        let (step, row, (left, right)) = (&self.steps[number], case.row, case.pair);
        let copies = |node: usize| row.seen[node].held.copies;
        let mut want = |node, source| {
            wants.push(Want {
                node,
                source,
                witnesses: NodeSet::of([left, right]),
                step: Some(number as u32),
                forced: step.allow_stale,
            })
        };
        let leave = |why| Source::Leave(ReasonKind::LeftByRequest, why);
        let from = match step.action {
            Action::Skip => {
                want(left, leave("the plan skips the row"));
                return Ok(());
            }
            Action::Delete => {
                want(left, Source::Nothing);
                want(right, Source::Nothing);
                return Ok(());
            }
            Action::Custom(ref custom) => {
                for node in [left, right] {
                    let line = compose(custom, case, node);
                    let mut key = String::new();
                    key_of(case.table, &line, &mut key);
                    if key != case.key {
                        return Err(self.flaw(step.line, case, "custom_row would change the key"));
                    }
                    want(node, Source::Line(line));
                }
                return Ok(());
            }
            Action::Bidirectional if copies(left) == copies(right) => {
                want(left, leave("bidirectional copies only missing rows"));
                return Ok(());
            }
            Action::Bidirectional if copies(left) > copies(right) => left,
            Action::Bidirectional => right,
            Action::Keep(node) => node,
            Action::Copy { from, insert_only } => {
                let from = from.node(case.pair);
                if row.seen[from].known && copies(from) == 0 {
                    let message = format!("{} lacks the row to copy", case.table.nodes[from]);
                    return Err(self.flaw(step.line, case, &message).help(
                        "limit the rule with diff_type, or use {type: keep, node: NAME}, which \
                         deletes what that node lacks",
                    ));
                }
                if insert_only && copies(left) == copies(right) {
                    return Err(self.flaw(
                        step.line,
                        case,
                        "mode insert cannot repair a row_mismatch",
                    ));
                }
                from
            }
        };
        for node in [left, right].into_iter().filter(|&node| node != from) {
            want(node, Source::Node(from));
        }
        Ok(())
    }
}

/// The row that a `custom` action gives a node. What the action does not name stays as it is.
fn compose(custom: &Custom, case: &Case, node: usize) -> String {
    let (row, pair) = (case.row, case.pair);
    let split = |line| copy::fields(line).collect::<Vec<_>>();
    let fields: Vec<_> = row
        .lines
        .iter()
        .map(|line| line.as_deref().map(split))
        .collect();
    let field = |node: usize, at: usize| fields[node].as_ref().map(|fields| fields[at]);
    let freshest = custom.freshest.as_ref().and_then(|freshest| {
        match freshest.conditions.map(|condition| case.answers[condition]) {
            [b't', _] => Some(pair.0),
            [_, b't'] => Some(pair.1),
            _ => freshest.tie.map(|side| side.node(pair)),
        }
    });
    let value = |at: usize| {
        let named = custom.cells.iter().find(|(column, _)| *column == at);
        let named = named.and_then(|(_, cell)| match cell {
            Cell::Field(field) => Some(field.as_str()),
            Cell::From(side, column) => field(side.node(pair), *column),
        });
        let mut coalesced = custom
            .coalesce
            .iter()
            .filter_map(|side| field(side.node(pair), at));
        named
            .or_else(|| coalesced.find(|field| *field != copy::NULL))
            .or_else(|| field(freshest?, at))
            .or_else(|| {
                [node, pair.0, pair.1]
                    .into_iter()
                    .find_map(|node| field(node, at))
            })
            .unwrap_or(copy::NULL)
    };
    Vec::from_iter((0..case.table.columns.len()).map(value)).join("\t")
}
