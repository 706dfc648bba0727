//! What state a tree is in, as of one snapshot, and so what it needs.

use super::fingerprint::{self, Observed};
use super::layout::Layout;
use super::record::{Built, Record, Tree};
use crate::cdc::{Store, marks};
use crate::digest::Digest;
use crate::error::Result;
use crate::node::{Columns, Session};
use crate::sql;
use crate::sql::ArrayText;

#[derive(Clone, Debug)]
pub struct Survey {
    pub observed: Observed,
    pub record: Option<Record>,
    /// `None` if the tree's tables are empty, as they are after a crash.
    pub root: Option<Digest>,
    pub marked_keys: u64,
    /// Why a mark asks for the whole table, if one does.
    pub stale: Option<String>,
    /// The time up to which changes have left their marks, in seconds since 1970.
    drained: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// Hash the leaves that hold marked keys.
    Rehash,
    /// Hash every row.
    Rebuild(String),
    /// Publish the table, wait for its writers, then hash every row.
    SetUp(String),
}

/// Reads in the session's open transaction.
pub fn survey(session: &mut Session, store: &Store, tree: &Tree) -> Result<Survey> {
    let observed = fingerprint::observe(session, store, &tree.name)?;
    let record = tree.record(session, store)?;
    let mut survey = Survey {
        observed,
        record,
        root: None,
        marked_keys: 0,
        stale: None,
        drained: None,
    };
    let Some(record) = &survey.record else {
        return Ok(survey);
    };
    let row = session.script(&sql!(
        "select g.*, m.*, (select floor(extract(epoch from as_of)) from {state})
         from (select sum(rows), sum(sum) from {groups}) g,
              (select count(key), coalesce(min(reason), min('the key was changed') filter (where not key ?& {key}::text[]))
               from {marks} where member = any({members})) m",
        state = store.state(),
        groups = tree.groups,
        key = ArrayText::of(&record.tracked.key),
        marks = store.marks(),
        members = marks::oids(&record.tracked.members),
    ))?;
    survey.root = row.text(0).map(|_| Digest::read(&row, 0)).transpose()?;
    (survey.marked_keys, survey.stale, survey.drained) =
        (row.parse(2)?, row.optional(3)?, row.optional(4)?);
    Ok(survey)
}

impl Survey {
    pub fn built(&self) -> Option<&Built> {
        self.record.as_ref()?.built.as_ref()
    }

    /// Why the stream cannot have kept the tree current, if it cannot.
    pub fn distrust(&self) -> Option<&'static str> {
        let (Some(record), Some(built)) = (&self.record, self.built()) else {
            return Some("it has not been built");
        };
        let listed = self.observed.published && record.tracked.members == self.observed.members;
        (self.observed.fingerprint.change_since(&built.fingerprint))
            .or((!listed).then_some("the publication was changed"))
            .or(self
                .root
                .is_none()
                .then_some("the server crashed, failed over or was restored"))
    }

    /// What it takes to have a current tree of this layout.
    pub fn need(&self, layout: &Layout) -> Need {
        if let Some(reason) = self.distrust() {
            return Need::SetUp(reason.to_owned());
        }
        if self
            .record
            .as_ref()
            .is_some_and(|record| record.layout != layout.key)
        {
            return Need::SetUp("the key was changed".to_owned());
        }
        if self.built().is_some_and(|built| {
            (&built.recipe, built.leaf_rows) != (&layout.recipe, layout.leaf_rows)
        }) {
            return Need::SetUp("it hashes rows differently from the other nodes".to_owned());
        }
        let is_first_format = self.record.as_ref().is_some_and(|r| r.format_version == 1);
        if is_first_format && layout.relation.compound_ranges {
            return Need::SetUp(
                "version 0.1.0 could skip rows of partitions like these".to_owned(),
            );
        }
        match (&self.stale, self.marked_keys) {
            (Some(reason), _) => Need::Rebuild(reason.clone()),
            (None, 0) => Need::Nothing,
            (None, _) => Need::Rehash,
        }
    }

    /// The time up to which a tree that needs nothing has every change.
    pub fn as_of(&self) -> Option<jiff::Timestamp> {
        let drained = self
            .drained
            .and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
        drained.max(self.built().map(|built| built.at))
    }
}
