//! The SQL that finds the staged rows that must not be written. The `replica` role turns foreign
//! keys and deferred unique constraints off, so they are checked here, before the write.

mod references;

use std::sync::Arc;

use super::facts::{Facts, Unique};
use super::stage::Stage;
use crate::repair::change::{Reason, ReasonKind};
use crate::sql;
use crate::sql::{Ident, Sql};

pub const SKIPPED: &str = "pg_temp.pgparity_skipped";

/// What else a node's writes depend on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setting {
    pub fire_triggers: bool,
    /// Whether a row may be deleted and inserted again, to let another have its unique value.
    pub may_move: bool,
}

pub struct Checks<'a> {
    stage: &'a Stage<'a>,
    setting: Setting,
    /// Indexed by the numbers in [`SKIPPED`].
    pub reasons: Vec<Arc<Reason>>,
    /// Queries for the numbers of the rows to skip, each with its reason.
    finders: Vec<(usize, Sql)>,
    /// Queries for the numbers of the rows that must move aside.
    movers: Vec<Sql>,
    /// Statements that keep referenced rows from being deleted.
    pub locks: Vec<Sql>,
    /// Per foreign key from the table, a query for written rows without a parent.
    pub orphans: Vec<(&'a str, Sql)>,
}

impl<'a> Checks<'a> {
    pub fn new(stage: &'a Stage<'a>, facts: &'a Facts, setting: Setting) -> Self {
        let mut checks = Self {
            stage,
            setting,
            reasons: Vec::new(),
            finders: Vec::new(),
            movers: Vec::new(),
            locks: Vec::new(),
            orphans: Vec::new(),
        };
        checks.filters();
        for key in &facts.foreign_keys {
            if key.child.ours {
                checks.parents(key);
            }
            if key.parent.ours && (stage.shape.deletes || stage.changes_any(&key.parent.columns)) {
                checks.children(key);
            }
        }
        let key_index = stage
            .table
            .key_index(stage.node)
            .filter(|_| stage.key_is_exact());
        for unique in &facts.uniques {
            if stage.sets_any(&unique.columns) && key_index.is_none_or(|i| i.index != unique.name) {
                checks.unique(unique);
            }
        }
        for name in facts
            .always_identity
            .iter()
            .filter(|name| stage.is_changed(name))
        {
            let rows = stage.future(Some(std::slice::from_ref(name)));
            let query = sql!(
                "select pgparity_n from {rows} r where pgparity_op <> 'i'",
                rows
            );
            checks.move_aside(query, &format!("{name} is always generated"));
        }
        checks
    }

    pub fn has_movers(&self) -> bool {
        !self.movers.is_empty()
    }

    fn skip(&mut self, kind: ReasonKind, text: String, queries: impl IntoIterator<Item = Sql>) {
        let reason = self.reasons.len();
        self.reasons.push(kind.because(text));
        self.finders
            .extend(queries.into_iter().map(|query| (reason, query)));
    }

    fn move_aside(&mut self, query: Sql, cause: &str) {
        if self.setting.may_move {
            return self.movers.push(query);
        }
        let text = format!(
            "{cause}, so the row would have to be deleted and inserted again, which would reach \
             its children or a subscriber"
        );
        self.skip(ReasonKind::NotWritable, text, [query]);
    }

    /// A subscriber may lose a withheld row only to one that is sent, and a publisher never.
    fn filters(&mut self) {
        let stage = self.stage;
        let Some(filter) = stage.table.scanned_if(stage.node) else {
            return;
        };
        let is_publisher = stage.table.present_if(stage.node).is_some();
        let outside = |rows: Sql, which: Sql| {
            sql!(
                "select pgparity_n from {rows} r where {which} and ({filter}) is not true",
                rows,
                which,
                filter
            )
        };
        let queries = [
            outside(stage.future(None), sql!("true")),
            outside(
                stage.present(),
                sql!("({is_publisher} or pgparity_op = 'd')", is_publisher),
            ),
        ];
        self.skip(
            ReasonKind::Withheld,
            "a link's row filter withholds the row".to_owned(),
            queries,
        );
    }

    fn unique(&mut self, unique: &Unique) {
        let stage = self.stage;
        let covered = Sql::trusted(unique.predicate.as_deref().unwrap_or("true"));
        let term = |at: usize| {
            sql!(
                "({term})",
                term = Sql::trusted(&unique.terms[at].expression)
            )
        };
        let of = |alias: &'static str, at: usize| {
            sql!(
                "{alias}.{name}",
                alias = Ident(alias),
                name = Ident(&format!("pgparity_{at}"))
            )
        };
        let entries = |rows: Sql| {
            let terms = (0..unique.terms.len())
                .map(|at| sql!("{term} as pgparity_{at}", term = term(at), at));
            sql!(
                "(select pgparity_n, pgparity_op, {terms} from {rows} r where {covered})",
                terms = Sql::list(terms),
                rows,
                covered,
            )
        };
        // Whether the entry `a` collides with the one whose terms are given.
        let collides = |other: &dyn Fn(usize) -> Sql| {
            Sql::all(unique.terms.iter().enumerate().map(|(at, term)| {
                let (a, b) = (of("a", at), other(at));
                let equal = term.operator.apply(&b, &a);
                match unique.nulls_conflict {
                    true => sql!("({equal} or {a} is null and {b} is null)", equal, a, b),
                    false => equal,
                }
            }))
        };
        let new = entries(stage.future(Some(&unique.columns)));
        let found = |these: &Sql, others: Sql| {
            sql!(
                "select pgparity_n from {these} a where exists (select from {others})",
                these,
                others
            )
        };
        let among = |rows: &Sql, which: Sql| {
            sql!(
                "{rows} b where {collides} and {which}",
                rows,
                collides = collides(&|at| of("b", at)),
                which
            )
        };
        let with_stayers = sql!(
            "{source} t where {covered} and {collides} and {untouched}",
            source = stage.relation.source(),
            covered,
            collides = collides(&term),
            untouched = stage.untouched(),
        );
        // Of two rows that want one value, the one that has it keeps it; or else the first.
        let with_others = among(
            &entries(stage.future(None)),
            sql!(
                "b.pgparity_n <> a.pgparity_n and (b.pgparity_n < a.pgparity_n
                     or not exists (select from {new} c where c.pgparity_n = b.pgparity_n))",
                new
            ),
        );
        let name = &unique.name;
        let text = format!("another row, which stays, has the same value in {name}");
        self.skip(
            ReasonKind::UniqueConflict,
            text,
            [found(&new, with_stayers), found(&new, with_others)],
        );
        if unique.immediate && stage.changes_any(&unique.columns) {
            let takers = sql!(
                "a.pgparity_op <> 'd' and b.pgparity_op <> 'i' and b.pgparity_n <> a.pgparity_n"
            );
            let holders = found(&entries(stage.present()), among(&new, takers));
            self.move_aside(holders, &format!("another row takes its value in {name}"));
        }
    }

    /// Statements that take the rows to skip out of the stage, and mark those that must move.
    /// Skipping one row can strand another, so it goes round until none is found.
    pub fn script(&self) -> Sql {
        let (name, skipped) = (&self.stage.name, Sql::trusted(SKIPPED));
        let finders = self.finders.iter().map(|(reason, query)| {
            sql!(
                "insert into {skipped} select pgparity_n, {reason} from ({query}) q;",
                skipped,
                reason,
                query
            )
        });
        let body = sql!(
            "\n#variable_conflict use_column\nbegin loop\n{finders}
             delete from {name} where pgparity_n in (select n from {skipped});
             exit when not found;\nend loop; end",
            finders = Sql::join(finders, "\n"),
            name,
            skipped,
        );
        let movers = self.movers.iter().map(|query| {
            sql!(
                "update {name} set pgparity_op = 'm' where pgparity_n in ({query})",
                name,
                query
            )
        });
        let rounds =
            (!self.finders.is_empty()).then(|| sql!("do {body}", body = dollar_quoted(&body)));
        Sql::join(rounds.into_iter().chain(movers), ";\n")
    }
}

/// A block of code as a literal that stays readable.
pub fn dollar_quoted(body: &Sql) -> Sql {
    let mut tag = "$pgparity".to_owned();
    while body.as_str().contains(&tag) {
        tag.push('_');
    }
    sql!("{tag}${body} {tag}$", tag = Sql::trusted(tag), body)
}
