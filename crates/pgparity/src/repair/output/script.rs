//! The repair as a script for `psql`, with the guards that one connection can keep.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::files::NewFile;
use crate::node::{Identity, copy};
use crate::repair::Work;
use crate::repair::change::{Change, Operation};
use crate::repair::target::checks::{Checks, SKIPPED, dollar_quoted};
use crate::repair::target::stage::{Shape, Stage};
use crate::repair::target::{Target, shape, staged_lines, statements};
use crate::sql;
use crate::sql::Sql;

const HEAD: &str = "\
-- A repair by pgparity, script format 1. Run it on each node that it has a section for:
--     psql -X -f FILE CONNECTION
-- A section runs only on its own database, in one transaction. It skips and lists each row that
-- has changed there, or would break a constraint. It does not check the source again, wait for
-- replication, or write an undo file.
\\set ON_ERROR_STOP on
\\set QUIET on
\\encoding UTF8
\\set pgparity_ran false
\\if :{?node}
\\else
\\set node ''
\\endif
";

/// Refuses a name that is taken, before any work is done.
pub fn check_name(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(_) => Err(Error::input(format!("{} exists", path.display()))
            .help("remove it, or choose another name")),
        Err(_) => Ok(()),
    }
}

pub fn write(work: &Work, targets: &[Target], path: &Path) -> Result<PathBuf> {
    let directory = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    let mut file = NewFile::create(directory.unwrap_or(Path::new(".")))?;
    let mut put = |text: &str| {
        file.write_all(text.as_bytes())
            .map_err(|e| Error::io("write", path, e))
    };
    put(HEAD)?;
    let mut names = Vec::new();
    for target in targets {
        let is_own = |change: &&Change| change.node() == target.node && !change.carried;
        let changes: Vec<_> = work.changes.pending().filter(is_own).collect();
        if !changes.is_empty() {
            names.push(target.session.name());
            section(work, target, &changes, &mut put)?;
        }
    }
    let refusal = sql!(
        "begin raise exception '%', {message}; end",
        message = format!(
            "this script repairs {}, and this database is another; where nodes began as copies of \
             one server, say which this is with -v node=NAME",
            names.join(" and ")
        )
    );
    if !names.is_empty() {
        put(sql!(
            "\n\\if :pgparity_ran\n\\else\ndo {refusal};\n\\endif\n",
            refusal = dollar_quoted(&refusal)
        )
        .as_str())?;
    }
    file.finish_as(path)?;
    Ok(path.to_owned())
}

fn section(
    work: &Work,
    target: &Target,
    changes: &[&Change],
    put: &mut impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let (table, rows, name) = (&work.table, &work.rows, target.session.name());
    let identity @ Identity {
        system_identifier,
        database,
    } = &target.session.server.identity;
    let has_twin = work
        .sessions
        .iter()
        .filter(|s| s.server.identity == *identity && !s.server.in_recovery)
        .count()
        > 1;
    let mut say = |statement: &Sql| put(statement.as_str());
    say(&sql!(
        "\nselect (pg_catalog.pg_control_system()).system_identifier::text = {system_identifier}
   and pg_catalog.current_database() = {database} and :'node' in ({name}{unnamed}) as pgparity_here \\gset
\\if :pgparity_here\n\\set pgparity_ran true\n{begin};\n",
        system_identifier,
        database,
        name,
        unnamed = Sql::trusted(if has_twin { "" } else { ", ''" }),
        begin = target.begin_sql(table),
    ))?;
    let stage = Stage::new(
        table,
        target.node,
        shape(table, rows, changes.iter().copied())?,
        "pgparity_change",
    );
    say(&sql!(
        "{prepare};\n\n-- The rows to insert (i), update (u) and delete (d).\n",
        prepare = statements::prepare(&stage)
    ))?;
    staged_lines(&stage, rows, changes.iter().copied().enumerate(), |lines| {
        say(&insert(&stage, lines))
    })?;

    let whole = Shape {
        inserts: true,
        ..stage.shape.clone()
    };
    let seen = Stage::new(table, target.node, whole, "pgparity_seen");
    say(&sql!(
        "\n-- What the diff saw, with the number of copies.\n{create};\n",
        create = seen.create()
    ))?;
    let mut cursor = crate::repair::spool::Cursor::default();
    for (first, batch) in (0..).step_by(1000).zip(changes.chunks(1000)) {
        let mut lines = String::new();
        for (n, change) in (first..).zip(batch) {
            if let Some(line) = cursor.line(&rows.spool, change.old)? {
                seen.push_line(&mut lines, n, Operation::Insert, change.old.copies, &line);
            }
        }
        if !lines.is_empty() {
            say(&insert(&seen, &lines))?;
        }
    }

    let checks = Checks::new(&stage, &target.facts, target.setting);
    let (skipped, changed) = (Sql::trusted(SKIPPED), checks.reasons.len());
    let mut script = vec![
        stage.analyze(),
        seen.analyze(),
        statements::find(&stage, &[], &statements::row_lock(&stage, &target.facts)),
        sql!(
            "insert into {skipped} select pgparity_n, {changed} from {stage}
             left join (select s.pgparity_n, count(*) as copies {located} group by 1) found using (pgparity_n)
             left join (select s.pgparity_n, s.pgparity_copy as copies from {seen} s) wanted using (pgparity_n)
             left join (select s.pgparity_n, count(*) as copies from {seen} s join {source} t on {matches} and {texts} group by 1) alike using (pgparity_n)
             where found.copies is distinct from wanted.copies or alike.copies is distinct from wanted.copies",
            skipped,
            changed,
            stage = stage.name,
            seen = seen.name,
            located = statements::located(&stage),
            source = stage.relation.source(),
            matches = seen.matches(),
            texts = Sql::join(seen.texts(), " = "),
        ),
        sql!("create temporary table pgparity_all on commit drop as table {stage}", stage = stage.name),
        sql!("delete from {stage} where pgparity_n in (select n from {skipped})", stage = stage.name, skipped),
    ];
    script.extend(checks.locks.iter().cloned());
    script.push(crate::name::user_search_path(&target.session));
    script.push(checks.script());
    script.push(statements::writes(&stage, target, checks.has_movers()));
    script.retain(|statement| !statement.as_str().is_empty());
    let reasons = checks.reasons.iter().map(|reason| reason.text.as_str());
    let key = table
        .key_columns()
        .filter_map(|column| stage.value(&column.name));
    say(&sql!(
        "\n\\o /dev/null\n{script};\n\\o
select distinct (array[{reasons}])[reason + 1] as skipped, row({key})::text as key
from {skipped} join pg_temp.pgparity_all s on pgparity_n = n order by 1, 2;
\\o /dev/null\n{commit};\n\\o\n\\endif\n",
        script = Sql::join(script, ";\n"),
        reasons = Sql::list(reasons.chain(["the row has changed since the diff"])),
        key = match table.key.is_empty() {
            true => sql!("n"),
            false => Sql::list(key),
        },
        skipped,
        commit = target.disguise.commit(),
    ))
}

/// COPY lines as an `INSERT`. Inline COPY data would be read as commands in a section that is skipped.
fn insert(stage: &Stage, lines: &str) -> Sql {
    let row = |line| {
        let values = copy::fields(line).map(|field| copy::value(field).map(String::from));
        sql!("({values})", values = Sql::list(values))
    };
    let rows = Sql::join(lines.split_terminator('\n').map(row), ",\n");
    sql!(
        "insert into {stage} values\n{rows};\n",
        stage = stage.filled(),
        rows
    )
}
