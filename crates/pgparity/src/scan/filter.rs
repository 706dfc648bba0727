//! The user's condition on the rows to compare.

use crate::catalog::Relation;
use crate::error::{Error, Kind, Result};
use crate::name::user_search_path;

use crate::node::Session;
use crate::sql;
use crate::sql::{Ident, Sql};

/// SQL that the user wrote. It runs read-only, and only ever within a single statement.
#[derive(Clone, Debug)]
pub struct Filter(String);

impl Filter {
    /// `None` for blank text.
    pub fn new(text: &str) -> Option<Self> {
        let text = text.trim();
        (!text.is_empty()).then(|| Self(text.to_owned()))
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// Whether an index that a change of collation has damaged could be used to answer it.
    pub fn reads_text(&self, relation: &Relation) -> bool {
        relation
            .columns
            .iter()
            .any(|c| c.collatable && c.is_named_in(&self.0))
    }

    /// The line break ends any `--` comment.
    fn condition(&self) -> Sql {
        sql!("{text}\n", text = Sql::trusted(&self.0))
    }

    /// The rows that pass, as a subquery in which the table goes by its own name, as it would in
    /// the user's own `WHERE` clause.
    pub fn rows(&self, relation: &Relation, within: &Sql) -> Sql {
        sql!(
            "(select * from {source} as {alias} where {within} and ({condition}))",
            source = relation.source(),
            alias = Ident(&relation.name.table),
            within,
            condition = self.condition(),
        )
    }

    /// Checks that the text is one boolean expression over the table. Text such as `a) or (b`
    /// would slip out of the parentheses that [`rows`](Self::rows) puts around it, but cannot fit
    /// in both of the places tried here.
    pub fn check(&self, session: &mut Session, relation: &Relation) -> Result<()> {
        session.node.admit_sql("the table filter")?;
        session.script(&user_search_path(session))?;
        let (source, condition) = (relation.source(), self.condition());
        for trial in [
            sql!(
                "select from {source} where ({condition}) limit 0",
                source,
                condition
            ),
            sql!(
                "select from {source} where case when {condition} then true end limit 0",
                source,
                condition
            ),
        ] {
            session.query(&trial, &[]).map_err(|error| match error.kind {
                Kind::Database => Error { kind: Kind::Input, ..error }
                    .context("--table-filter is not valid")
                    .help("write what would follow WHERE in a query on the table, such as \"id < 1000\""),
                _ => error,
            })?;
        }
        Ok(())
    }
}
