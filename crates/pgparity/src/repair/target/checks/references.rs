//! The checks of foreign keys, from the table and to it.

use super::Checks;
use crate::repair::change::ReasonKind;
use crate::repair::target::facts::ForeignKey;
use crate::sql;
use crate::sql::Sql;

/// A relation, and the condition that picks rows of it as `t`.
type Among = (Sql, Sql);

impl<'a> Checks<'a> {
    /// Rows that would refer to a row that is not there.
    pub(super) fn parents(&mut self, key: &'a ForeignKey) {
        let (stage, parents) = (self.stage, key.parent.source());
        let needs_parent = sql!(
            "{bound} and pg_catalog.num_nonnulls({columns}) >= {least}",
            bound = key.child.bound(),
            columns = Sql::list(key.child.of("r")),
            least = if key.match_full {
                1
            } else {
                key.child.columns.len()
            },
        );
        let lacking =
            |among: &[Among]| Sql::all([needs_parent.clone(), lacks_parent(key, "r", among)]);
        let all = [(parents.clone(), sql!("true"))];
        let written = sql!(
            "(select s.pgparity_n, t.* from {name} s join {source} t on {matches} where s.pgparity_op <> 'd')",
            name = stage.name,
            source = stage.relation.source(),
            matches = stage.matches(),
        );
        let orphans = sql!(
            "select distinct pgparity_n from {written} r where {lacking}",
            written,
            lacking = lacking(&all)
        );
        self.orphans.push((&key.name, orphans));
        if !stage.sets_any(&key.child.columns) {
            return;
        }
        let rows = stage.future(Some(&key.child.columns));
        let lacking = match key.parent.ours {
            false => lacking(&all),
            true => lacking(&self.future_parents(key, sql!("true"))),
        };
        self.locks.push(sql!(
            "select count(*) from (
                 select from {parents} t where exists (select from {rows} r where {refers}) for key share of t) locked",
            parents,
            rows,
            refers = joined(key, key.parent.of("t"), key.child.of("r"), false),
        ));
        let (name, parent) = (&key.name, &key.parent.table);
        let text =
            format!("the row refers, by {name}, to a row that is missing; repair {parent} first");
        let query = sql!(
            "select pgparity_n from {rows} r where {lacking}",
            rows,
            lacking
        );
        self.skip(ReasonKind::ForeignKey, text, [query]);
    }

    /// The parents that stay as they are, and those of the written ones that meet `counts`.
    fn future_parents(&self, key: &ForeignKey, counts: Sql) -> [Among; 2] {
        [
            (key.parent.source(), self.stage.untouched()),
            (self.stage.future(None), counts),
        ]
    }

    /// Rows that others refer to, and that would go. Where foreign keys fire, any that refers to
    /// the row as it is written counts, because it would cascade.
    pub(super) fn children(&mut self, key: &ForeignKey) {
        let (stage, fire) = (self.stage, self.setting.fire_triggers);
        let replaces = sql!("(not {fire} or t.pgparity_n = r.pgparity_n)", fire);
        // A row with a period can go in part, so it is each child that is judged.
        let (goes, is_stranded) = match key.period {
            true => (
                sql!("true"),
                sql!(
                    "(select {lacking} from (select {columns}) c)",
                    lacking = lacks_parent(key, "c", &self.future_parents(key, replaces)),
                    columns = Sql::list(key.child.of("t")),
                ),
            ),
            false => (
                sql!(
                    "not exists (select from {future} t where {same} and {replaces})",
                    future = stage.future(None),
                    same = joined(key, key.parent.of("t"), key.parent.of("r"), true),
                    replaces,
                ),
                sql!("true"),
            ),
        };
        let referred = |children: Sql, which: Sql| {
            sql!(
                "select pgparity_n from {present} r
                 where {bound} and {goes}
                   and exists (select from {children} t where {refers} and {which} and {is_stranded})",
                present = stage.present(),
                bound = key.parent.bound(),
                goes,
                children,
                which,
                refers = joined(key, key.parent.of("r"), key.child.of("t"), false),
                is_stranded,
            )
        };
        let mut queries = vec![referred(
            key.child.source(),
            if key.child.ours {
                stage.untouched()
            } else {
                sql!("true")
            },
        )];
        if key.child.ours {
            queries.push(referred(stage.future(None), sql!("true")));
        }
        if key.child.ours && fire {
            queries.push(referred(
                stage.present(),
                sql!("(t.pgparity_op, r.pgparity_op) <> ('d', 'd')"),
            ));
        }
        let (name, child) = (&key.name, &key.child.table);
        let text = format!("other rows refer to the row, by {name}; repair {child} first");
        self.skip(ReasonKind::ForeignKey, text, queries);
    }
}

/// That the row `child` has no parent among these or, with a period, none for some of it.
fn lacks_parent(key: &ForeignKey, child: &'static str, among: &[Among]) -> Sql {
    let (parent, child) = (key.parent.of("t"), key.child.of(child));
    let refers = joined(key, parent.clone(), child.clone(), false);
    let found = among.iter().map(|(rows, which)| {
        sql!(
            "select {last} from {rows} t where {refers} and {which}",
            last = parent.last(),
            rows,
            refers,
            which
        )
    });
    match key.period {
        false => Sql::all(found.map(|found| sql!("not exists ({found})", found))),
        true => sql!(
            "({period} operator(pg_catalog.<@) (
                 select pg_catalog.range_agg(part) from ({found}) parts(part))) is not true",
            period = child.last(),
            found = Sql::join(found, " union all "),
        ),
    }
}

fn joined(key: &ForeignKey, parent: Vec<Sql>, other: Vec<Sql>, other_is_parent: bool) -> Sql {
    let pairs = parent.iter().zip(&other).zip(&key.operators);
    Sql::all(pairs.map(|((a, b), (mixed, alike))| match other_is_parent {
        true => alike.apply(a, b),
        false => mixed.apply(a, b),
    }))
}
