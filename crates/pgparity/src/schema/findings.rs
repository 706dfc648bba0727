//! What the checks of a run have found so far, by object, and the verdict that it adds up to.

use std::collections::BTreeMap;
use std::fmt;

use crate::error::{Error, Result};
use crate::name::TableName;
use crate::report::manifest::{Object, Status};
use crate::text::plural;
use crate::verdict::{Evidence, Proof, Verdict};

const RELATION: &str = "relation";

/// Evidence that two or more nodes each gave a whole answer, and the same one.
pub struct Agreed(());

impl Evidence for Agreed {}

/// Takes one answer per node.
pub(super) fn agreed<T: PartialEq>(answers: &[T]) -> Option<Agreed> {
    (answers.len() > 1 && answers.iter().all(|a| *a == answers[0])).then_some(Agreed(()))
}

/// What makes objects on different nodes the same object. Tables, views and sequences share a
/// class, as they share their names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    class: String,
    /// Empty for an object that is in no schema.
    schema: String,
    pub name: String,
}

impl Key {
    pub fn new(class: &str, schema: &str, name: &str) -> Self {
        Self {
            class: class.to_owned(),
            schema: schema.to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn relation(&self) -> Option<TableName> {
        (self.class == RELATION).then(|| TableName {
            schema: self.schema.clone(),
            table: self.name.clone(),
        })
    }
}

impl From<&TableName> for Key {
    fn from(name: &TableName) -> Self {
        Self::new(RELATION, &name.schema, &name.table)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.relation() {
            Some(relation) => relation.fmt(f),
            None if self.schema.is_empty() => f.write_str(&self.name),
            None => write!(f, "{}.{}", self.schema, self.name),
        }
    }
}

/// The result of one check of one object.
#[derive(Clone, Debug)]
pub enum Finding {
    Same(Proof),
    /// Says what left it out.
    Skipped(String),
    /// Says how.
    Different(String),
    /// Names the nodes that lack it.
    Missing(Vec<String>),
    Unknown(Error),
}

/// The finding for an object that some node lacks.
pub fn absent(nodes: &[String], present: impl IntoIterator<Item = bool>) -> Option<Finding> {
    let lacking = nodes.iter().zip(present).filter(|(_, present)| !present);
    let lacking: Vec<_> = lacking.map(|(node, _)| node.clone()).collect();
    (!lacking.is_empty()).then_some(Finding::Missing(lacking))
}

#[derive(Default)]
pub struct Findings {
    objects: BTreeMap<Key, Object>,
    proof: Option<Proof>,
    first_error: Option<Error>,
}

impl Findings {
    /// Records a finding, and returns the object for the details to be added.
    pub fn add(&mut self, key: &Key, kind: &str, finding: Finding) -> &mut Object {
        let object = self.objects.entry(key.clone()).or_insert_with(|| Object {
            kind: kind.to_owned(),
            name: key.to_string(),
            status: Status::Identical,
            relation: key.relation(),
            ..Object::default()
        });
        let (status, note) = match finding {
            Finding::Same(proof) => {
                self.proof = Some(proof);
                (Status::Identical, None)
            }
            Finding::Skipped(why) => (Status::Skipped, Some(why)),
            Finding::Different(how) => (Status::Different, Some(how)),
            Finding::Missing(nodes) => {
                let note = format!("missing on {}", nodes.join(", "));
                object.missing_on = nodes;
                (Status::Missing, Some(note))
            }
            Finding::Unknown(error) => {
                object.help.clone_from(&error.help);
                let note = error.message.clone();
                self.first_error.get_or_insert(error.context(&object.name));
                (Status::Unknown, Some(note))
            }
        };
        object.status = object.status.max(status);
        object
            .notes
            .extend(note.filter(|note| !object.notes.contains(note)));
        object
    }

    /// Records that a whole kind of check failed, as one object that stands for all of its kind.
    pub fn failed(&mut self, what: &str, error: Error) {
        self.add(
            &Key::new("check", "", what),
            "check",
            Finding::Unknown(error),
        );
    }

    /// The objects in the order of their kinds and names, tables first.
    pub fn into_objects(self) -> Vec<Object> {
        let mut objects: Vec<_> = self.objects.into_values().collect();
        objects.sort_by(|a, b| (a.kind != "table", &a.kind).cmp(&(b.kind != "table", &b.kind)));
        objects
    }

    pub fn verdict(&self) -> Result<Verdict> {
        let count = |status| self.objects.values().filter(|o| o.status == status).count() as u64;
        Ok(match (self.first_error.clone(), self.proof.clone()) {
            (Some(mut first), _) => {
                let unknown = plural(count(Status::Unknown), "object");
                first.message = format!("{unknown} could not be compared: {}", first.message);
                Verdict::Unknown(first)
            }
            _ if count(Status::Different) + count(Status::Missing) > 0 => Verdict::Different,
            (None, Some(proof)) => Verdict::Identical(proof),
            (None, None) => {
                return Err(Error::input("there is nothing to compare").help(
                    "check the database and the name given, and what the options leave out",
                ));
            }
        })
    }
}
