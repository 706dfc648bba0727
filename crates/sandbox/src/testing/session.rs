//! A connection that a test holds open.

use super::wait_until;

/// Each column's text, or `None` for NULL.
pub type Row = Vec<Option<String>>;

/// Dropping it rolls back its transaction.
#[derive(Debug)]
pub struct Session(pub pq::Connection);

impl Session {
    pub fn try_sql(&mut self, script: &str) -> pq::Result<Vec<Row>> {
        let rows = self.0.script(script)?;
        let owned = |row: pq::Row| {
            let columns = 0..rows.width();
            columns.map(|at| row.get(at).map(str::to_owned)).collect()
        };
        Ok(rows.iter().map(owned).collect())
    }

    /// Runs any number of statements, and returns the last one's rows.
    #[track_caller]
    pub fn sql(&mut self, script: &str) -> Vec<Row> {
        match self.try_sql(script) {
            Ok(rows) => rows,
            Err(error) => panic!("{error:?}\nin: {script}"),
        }
    }

    /// The first column of every row, with NULL as `NULL`.
    #[track_caller]
    pub fn column(&mut self, query: &str) -> Vec<String> {
        let first = |mut row: Row| row.swap_remove(0).unwrap_or_else(|| "NULL".into());
        self.sql(query).into_iter().map(first).collect()
    }

    /// The first column of the only row.
    #[track_caller]
    pub fn value(&mut self, query: &str) -> String {
        let mut values = self.column(query);
        assert_eq!(values.len(), 1, "not exactly one row from: {query}");
        values.remove(0)
    }

    /// Whether the query's first row is `true`.
    #[track_caller]
    pub fn holds(&mut self, query: &str) -> bool {
        self.column(query).first().is_some_and(|value| value == "t")
    }

    #[track_caller]
    pub fn wait_for(&mut self, query: &str) {
        wait_until(query, || self.holds(query));
    }

    /// Sends statements that may block, without waiting for them.
    pub fn start(&mut self, script: &str) {
        self.0.send_script(script).unwrap();
    }

    /// Waits for what [`start`](Self::start) sent.
    pub fn finish(&mut self) -> pq::Result<()> {
        self.0.receive_all().map(drop)
    }
}
