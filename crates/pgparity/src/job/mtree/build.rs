//! `mtree init` and `mtree build`: set nodes and tables up for trees, wholly or not at all.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{Patience, PerTable, each_table, maintain};
use crate::cdc::{Deadline, Store};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::job::options::required;
use crate::job::{Target, Task};
use crate::name::{self, TableName};
use crate::node::{Access, Columns, Session};
use crate::outcome::Outcome;
use crate::tree::{self, Trees, preflight};
use crate::verdict::Verdict;
use crate::{parallel, sql};

/// How long undoing a failed set-up may wait.
const UNDO_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct Init {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    #[command(flatten)]
    #[serde(flatten)]
    pub patience: Patience,
}

impl Task for Init {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, None)
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let deadline = Deadline::after(self.patience.limit(cx));
        let mut sessions = self.target.connect(cx)?;
        preflight::all_at_once(preflight::of_nodes(cx, &mut sessions)?)?;
        let before = Before::take(cx, &mut sessions)?;
        if let Err(error) = parallel::each(&mut sessions, |session| {
            tree::initialise(cx, session, deadline)
        }) {
            before.restore(cx, &mut sessions, &[]);
            return Err(error);
        }
        let lines = parallel::each(&mut sessions, |session| about_slot(cx, session))?;
        Ok(Outcome::new(
            Verdict::Done,
            format!("✔ Ready for mtree build\n\n{}", lines.join("\n")),
        ))
    }
}

/// What a DBA must know of a new slot.
fn about_slot(cx: &Context, session: &mut Session) -> Result<String> {
    let slot = Store::require(session, &cx.settings.mtree.schema)?.slot;
    let bound: String = session
        .transact(Access::Read, &sql!("show max_slot_wal_keep_size"))?
        .parse(0)?;
    let bound = match bound.as_str() {
        "-1" => "Nothing bounds that: set max_slot_wal_keep_size, so that it cannot fill the disk"
            .to_owned(),
        size => format!(
            "max_slot_wal_keep_size bounds that at {size}, past which the trees are rebuilt"
        ),
    };
    let node = session.name();
    Ok(format!(
        "{node}: the slot {slot} retains WAL until mtree update, table-diff or listen reads it. {bound}."
    ))
}

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct Build {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    /// The table, as table or schema.table, where * stands for any characters and ? for one
    pub table: Option<String>,
    /// Every table of this schema; a lone operand is then the cluster
    #[arg(long, value_name = "NAME")]
    pub schema: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub patience: Patience,
    #[command(flatten)]
    #[serde(skip)]
    ignored: IgnoredLayout,
}

/// ACE's flags for laying out blocks. Here the keys themselves decide where a leaf starts.
#[derive(Clone, Debug, Default, clap::Args)]
struct IgnoredLayout {
    #[arg(short, long, hide = true)]
    block_size: Option<u64>,
    #[arg(short, long, hide = true)]
    max_cpu_ratio: Option<f64>,
    #[arg(short = 'B', long, hide = true)]
    override_block_size: bool,
    #[arg(short, long, hide = true)]
    analyse: bool,
    #[arg(short = 'R', long, hide = true)]
    recreate_objects: bool,
    #[arg(short, long, hide = true)]
    write_ranges: bool,
    #[arg(short = 'k', long, hide = true)]
    ranges_file: Option<String>,
}

impl Task for Build {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (
            &mut self.target,
            self.schema.is_none().then_some(&mut self.table),
        )
    }

    fn validate(&self, _: &Context) -> Result<()> {
        match (&self.table, &self.schema) {
            (Some(_), Some(_)) => return Err(Error::input("give a table or --schema, not both")),
            (table, None) => _ = required(table, "a table, a pattern or --schema")?,
            (None, Some(_)) => {}
        }
        Ok(())
    }

    fn run(&self, cx: &Context) -> Result<Outcome> {
        let started = Instant::now();
        let mut sessions = self.target.connect(cx)?;
        let names = self.tables(cx, &mut sessions)?;
        let of_nodes = preflight::of_nodes(cx, &mut sessions)?;
        let of_tables: Vec<_> = names
            .iter()
            .map(|name| preflight::of_tables(cx, &mut sessions, name))
            .collect();
        if !of_nodes.is_empty() || of_tables.iter().all(|problems| !problems.is_empty()) {
            cx.check_cancel()?;
            preflight::all_at_once([of_nodes, of_tables.concat()].concat())?;
        }
        let tables = names
            .iter()
            .cloned()
            .zip(of_tables.into_iter().map(preflight::all_at_once))
            .collect();

        let before = Before::take(cx, &mut sessions)?;
        let result = self.build(cx, &mut sessions, tables);
        let built = result.as_ref().map_or(&[][..], |(built, _)| built);
        let failed: Vec<_> = names
            .into_iter()
            .filter(|name| built.iter().all(|(done, _)| done != name))
            .collect();
        if !failed.is_empty() {
            before.restore(cx, &mut sessions, &failed);
        }
        let (built, failure) = result?;

        let trees = || built.iter().flat_map(|(_, trees)| trees);
        let most_rows = trees().map(|tree| tree.rows).max().unwrap_or(0);
        let most_leaves = trees().map(|tree| tree.rows / tree.leaf_rows).max();
        let mut outcome =
            maintain::outcome("Built", &built, failure, started).with_summary(json!({
                "max_rows": most_rows,
                "num_blocks": most_leaves.unwrap_or(0) + 1,
                "block_ranges_provided": false,
            }));
        for (session, _) in sessions
            .iter_mut()
            .zip(&before.0)
            .filter(|(_, had)| had.is_none() && !built.is_empty())
        {
            outcome.text += &format!("\n\n{}", about_slot(cx, session)?);
        }
        Ok(outcome)
    }
}

impl Build {
    fn build(
        &self,
        cx: &Context,
        sessions: &mut [Session],
        tables: Vec<(TableName, Result<()>)>,
    ) -> Result<PerTable<Vec<tree::Ready>>> {
        let timeout = self.patience.limit(cx);
        let fresh = parallel::each(sessions.iter_mut(), |session| {
            tree::initialise(cx, session, Deadline::after(timeout))
        })?;
        let mut trees = Trees::open(cx, sessions, timeout)?;
        // A backlog that is read after the build would only undo it.
        if fresh.contains(&false) {
            trees.catch_up(cx, sessions)?;
        }
        each_table(tables, |name| trees.build(cx, sessions, name))
    }

    /// The tables that are meant. A partition is hashed with its parent, so patterns pass it by.
    fn tables(&self, cx: &Context, sessions: &mut [Session]) -> Result<Vec<TableName>> {
        let (typed, origin) = match (&self.schema, &self.table) {
            (Some(schema), _) => (format!("{schema}.*"), "--schema"),
            (None, table) => match (required(table, "a table")?, "mtree build") {
                (pattern, origin) if pattern.contains(['*', '?']) => (pattern.to_owned(), origin),
                (name, _) => return Ok(vec![name::resolve(sessions, name)?]),
            },
        };
        let query = sql!(
            "select n.nspname, c.relname from pg_class c join pg_namespace n on n.oid = c.relnamespace
             where c.relkind in ('r', 'p') and not c.relispartition and c.relpersistence <> 't'
               and n.nspname !~ '^pg_' and n.nspname <> 'information_schema'
               and not exists(select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')"
        );
        let name = |row: pq::Row| {
            Ok(TableName {
                schema: row.parse(0)?,
                table: row.parse(1)?,
            })
        };
        let listed = parallel::each(sessions, |session| {
            session
                .transact(Access::Read, &query)?
                .iter()
                .map(name)
                .collect::<Result<Vec<_>>>()
        })?;
        let mut patterns = crate::schema::Patterns::default();
        patterns.add_list(&typed, origin)?;
        let users = listed
            .iter()
            .flatten()
            .filter(|name| !tree::is_ours(&cx.settings, name));
        let mut names: Vec<_> = patterns.matches(users)?.into_iter().collect();
        names.sort();
        Ok(names)
    }
}

/// Per node, the tables that had trees before a set-up, or `None` if it had no store.
struct Before(Vec<Option<Vec<TableName>>>);

impl Before {
    fn take(cx: &Context, sessions: &mut [Session]) -> Result<Self> {
        parallel::each(sessions, |session| tree::tracked_on(cx, session)).map(Self)
    }

    /// Removes the new trees of the tables that failed, and a new store that is then empty. It has
    /// sessions of its own, so that it also works after Ctrl-C.
    fn restore(&self, cx: &Context, sessions: &mut [Session], failed: &[TableName]) {
        let cx = &Context {
            cancel: pq::Cancel::default(),
            ..cx.clone()
        };
        let deadline = Deadline::after(UNDO_TIMEOUT);
        let undo = |session: &mut Session, had: &Option<Vec<TableName>>| {
            session.connection().set_cancel(cx.cancel.clone());
            _ = session.reset();
            let session = &mut Session::join(&session.node, &session.server, &cx.cancel)?;
            for name in failed
                .iter()
                .filter(|name| !had.iter().flatten().any(|old| old == *name))
            {
                tree::remove_one(cx, session, name, deadline)?;
            }
            if had.is_none() && tree::tracked_on(cx, session)?.is_some_and(|left| left.is_empty()) {
                tree::remove_all(cx, session, deadline)?;
            }
            Ok(())
        };
        if let Err(error) = parallel::each(sessions.iter_mut().zip(&self.0), |(session, had)| {
            undo(session, had)
        }) {
            log::warn!(
                "the set-up could not be undone ({}); run mtree teardown or teardown-table",
                error.message
            );
        }
    }
}
