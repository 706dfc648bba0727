//! The SQL that begins a node's transaction, writes its staged rows, and ends it.

use super::Target;
use super::checks::SKIPPED;
use super::facts::Facts;
use super::stage::{Stage, own};
use crate::catalog::Column;
use crate::name::user_search_path;
use crate::sql;
use crate::sql::{Ident, Sql};

/// How a node's writes are kept from its subscribers, and what they are stamped with.
#[derive(Clone, Debug, Default)]
pub struct Disguise {
    pub spock: bool,
    pub origin: Origin,
}

#[derive(Clone, Debug, Default)]
pub enum Origin {
    #[default]
    None,
    /// One that exists only within the transaction. Decoding filters each change by its own
    /// origin, so the commit needs none, and nothing is left on the server or on the connection.
    Passing,
    /// The commit gets this origin and time.
    Preserved(String, jiff::Timestamp),
}

const PASSING: &str = "'pgparity_repair_' || pg_backend_pid()";
const RESET: &str =
    "select pg_replication_origin_session_reset() where pg_replication_origin_session_is_setup()";

impl Disguise {
    fn around(&self, writes: Vec<Sql>) -> Vec<Sql> {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        if self.spock {
            before.push(sql!("select spock.repair_mode(true)"));
            after.push(sql!("select spock.repair_mode(false)"));
        }
        let set_up = |name: &Sql| {
            sql!(
                "select pg_replication_origin_create({name}) where pg_replication_origin_oid({name}) is null;
                 select pg_replication_origin_session_setup({name})",
                name
            )
        };
        match &self.origin {
            Origin::None => {}
            Origin::Passing => {
                before.push(set_up(&Sql::trusted(PASSING)));
                after.push(Sql::trusted(RESET));
            }
            Origin::Preserved(name, time) => before.extend([
                set_up(&sql!("{name}", name)),
                sql!(
                    "select pg_replication_origin_xact_setup(pg_current_wal_lsn(), {time})",
                    time = time.to_string()
                ),
            ]),
        }
        [before, writes, after].concat()
    }

    /// These go as one message, so that a pooler cannot lend the connection out in between.
    pub fn commit(&self) -> Sql {
        match self.origin {
            Origin::None => sql!("commit"),
            Origin::Passing => sql!(
                "select pg_replication_origin_drop({name}) where pg_replication_origin_oid({name}) is not null; commit",
                name = Sql::trusted(PASSING)
            ),
            Origin::Preserved(..) => sql!("commit; {reset}", reset = Sql::trusted(RESET)),
        }
    }

    pub fn rollback(&self) -> Sql {
        match self.origin {
            Origin::None => sql!("rollback"),
            _ => sql!("rollback; {reset}", reset = Sql::trusted(RESET)),
        }
    }
}

/// Creates the temporary tables. The planner's settings suit joins of many rows by key.
pub fn prepare(stage: &Stage) -> Sql {
    sql!(
        "set local work_mem = '64MB'; set local enable_memoize = off;
         create temporary table {skipped} (n int4, reason int4) on commit drop;\n{create}",
        skipped = Sql::trusted(SKIPPED),
        create = stage.create(),
    )
}

/// The `FROM` and `WHERE` of a query for the rows that the changes are about.
pub fn located(stage: &Stage) -> Sql {
    sql!(
        "from {name} s join {source} t on {matches} where s.pgparity_copy = 1",
        name = stage.name,
        source = stage.relation.source(),
        matches = stage.matches(),
    )
}

/// The weakest row lock that the changes need, so that they block as little as they can.
pub fn row_lock(stage: &Stage, facts: &Facts) -> Sql {
    let rekeys = facts
        .uniques
        .iter()
        .any(|unique| stage.changes_any(&unique.columns));
    match stage.shape.deletes || rekeys {
        true => sql!("for update of t"),
        false => sql!("for no key update of t"),
    }
}

/// The query for each change's number, and `columns` of the rows that it is about. Without a key it
/// also gives each staged delete one of the equal rows, which spares a second pass over the table.
pub fn find(stage: &Stage, columns: &[Sql], lock: &Sql) -> Sql {
    let named = columns.iter().zip(0usize..);
    let named = Sql::join(named.map(|(c, at)| sql!(", {c} as c{at}", c, at)), "");
    let (name, located) = (&stage.name, located(stage));
    if !(stage.is_keyless() && stage.shape.deletes) {
        return sql!(
            "select s.pgparity_n{named} {located} {lock}",
            named,
            located,
            lock
        );
    }
    sql!(
        "with found as (select s.pgparity_n, t.tableoid, t.ctid{named} {located} {lock}),
         addressed as (
             update {name} s set pgparity_part = f.tableoid, pgparity_tid = f.ctid
             from (select pgparity_n, tableoid, ctid, row_number() over (partition by pgparity_n) from found) f
             where s.pgparity_op = 'd' and (s.pgparity_n, s.pgparity_copy) = (f.pgparity_n, f.row_number))
         select pgparity_n{names} from found",
        names = Sql::join((0..columns.len()).map(|at| sql!(", c{at}", at)), ""),
        named,
        located,
        lock,
        name,
    )
}

/// Deletes, then updates in place, then inserts.
pub fn writes(stage: &Stage, target: &Target, moves: bool) -> Sql {
    let (facts, fire_triggers) = (&target.facts, target.setting.fire_triggers);
    let (name, table, source) = (&stage.name, &stage.relation.name, stage.relation.source());
    let (shape, over) = (&stage.shape, stage.writes_over());
    let writable = || {
        stage
            .relation
            .columns
            .iter()
            .filter(|column| !column.generated)
    };
    let delete = |letter: &str| {
        sql!(
            "delete from {source} t using {name} s where s.pgparity_op = {letter} and {over}",
            source,
            name,
            letter,
            over
        )
    };
    let insert = |values: Vec<(&Column, Sql)>, from: Sql| {
        sql!(
            "insert into {table} ({columns}) overriding system value\nselect {values} from {from}",
            table,
            columns = Sql::list(values.iter().map(|(column, _)| Ident(&column.name))),
            values = Sql::list(values.iter().map(|(_, value)| value)),
            from,
        )
    };
    let assignments: Vec<_> = writable()
        .filter(|c| stage.is_changed(&c.name) && !facts.always_identity.contains(&c.name))
        .map(|c| {
            sql!(
                "{name} = {value}",
                name = Ident(&c.name),
                value = stage.future_value(&c.name)
            )
        })
        .collect();
    let update = (!assignments.is_empty()).then(|| {
        sql!(
            "update {source} t set {assignments}\nfrom {name} s where s.pgparity_op = 'u' and {over}",
            source,
            assignments = Sql::list(assignments),
            name,
            over,
        )
    });
    let new_rows = |condition: Sql| {
        let values = writable().filter_map(|c| Some((c, stage.value(&c.name)?)));
        insert(
            values.collect(),
            sql!(
                "{name} s where s.pgparity_op = 'i'{condition}",
                name,
                condition
            ),
        )
    };
    // Triggers, and functions in constraints and indexes, find names as they do for the application.
    let mut script = vec![
        user_search_path(&target.session),
        stage.prefer_index(!facts.runs_triggers(fire_triggers)),
    ];
    script.extend(shape.deletes.then(|| delete("d")));
    script.extend(moves.then(|| {
        sql!(
            "create temporary table pgparity_moved on commit drop as
             with gone as ({delete} returning t.*) select * from gone",
            delete = delete("m")
        )
    }));
    let refers_to_itself = facts
        .foreign_keys
        .iter()
        .any(|key| key.child.ours && key.parent.ours);
    match update {
        // Foreign keys that fire are checked as each statement ends.
        Some(update) if shape.inserts && fire_triggers && refers_to_itself => script.push(sql!(
            "with updated as ({update} returning 1) {insert}",
            update,
            insert = new_rows(sql!(" and (select count(*) from updated) >= 0")),
        )),
        update => script.extend(
            update
                .into_iter()
                .chain(shape.inserts.then(|| new_rows(sql!("")))),
        ),
    }
    if moves {
        let value = |name: &str| match stage.is_changed(name) {
            true => stage.future_value(name),
            false => own(name),
        };
        script.push(insert(
            writable().map(|c| (c, value(&c.name))).collect(),
            sql!(
                "{name} s join pg_temp.pgparity_moved t on {over}",
                name,
                over
            ),
        ));
        script.push(sql!("drop table pg_temp.pgparity_moved"));
    }
    script.push(sql!(
        "set constraints all immediate; set local search_path = pg_catalog, pg_temp"
    ));
    script.push(stage.prefer_index(false));
    Sql::join(target.disguise.around(script), ";\n")
}
