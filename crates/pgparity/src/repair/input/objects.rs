//! Reading a long array of objects on two threads: one parses the JSON, and the other makes rows
//! of what it finds. The two take about as long.

use std::sync::mpsc;

use super::json::{JsonFile, Members};
use crate::error::{Error, Result};

const BATCH_BYTES: usize = 2 << 20;

/// A name, and its value as JSON.
pub type Member<'a> = (&'a str, &'a str);

/// Why an object was not taken.
pub enum Flaw {
    /// The line of the file, and what is wrong there.
    At(usize, String),
    Other(Error),
}

impl From<Error> for Flaw {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Flaw {
    pub fn into_error(self, json: &JsonFile) -> Error {
        match self {
            Self::At(line, cause) => json.malformed_at(line, cause),
            Self::Other(error) => error,
        }
    }
}

#[derive(Default)]
struct Batch {
    text: String,
    /// The length of each member's name and value.
    members: Vec<(usize, usize)>,
    /// Each object's number of members, and its line.
    objects: Vec<(usize, usize)>,
}

impl Batch {
    fn push(&mut self, Members(members): Members) -> usize {
        for (name, value) in &members {
            self.text.extend([name, value.get()]);
            self.members.push((name.len(), value.get().len()));
        }
        members.len()
    }

    fn bytes(&self) -> usize {
        self.text.len() + size_of::<(usize, usize)>() * (self.members.len() + self.objects.len())
    }

    fn each(&self, mut take: impl FnMut(&[Member], usize) -> Result<(), Flaw>) -> Result<(), Flaw> {
        let mut rest = self.text.as_str();
        let mut members = self.members.iter().map(|&(name, value)| {
            let member;
            (member, rest) = rest.split_at(name + value);
            member.split_at(name)
        });
        let mut object = Vec::new();
        self.objects.iter().try_for_each(|&(count, line)| {
            object.clear();
            object.extend(members.by_ref().take(count));
            take(&object, line)
        })
    }
}

/// Calls `take` with the members and the line of each object of the array that comes next.
pub fn each(
    json: &mut JsonFile,
    mut take: impl FnMut(&[Member], usize) -> Result<(), Flaw> + Send,
) -> Result<()> {
    let (sender, batches) = mpsc::sync_channel::<Batch>(1);
    let (taken, read) = std::thread::scope(|scope| {
        let taker = scope.spawn(move || batches.iter().try_for_each(|batch| batch.each(&mut take)));
        let mut batch = Batch::default();
        let read = json.array(|json| {
            let object = json.members(|members| Ok(batch.push(members)))?;
            batch.objects.push(object);
            if batch.bytes() > BATCH_BYTES {
                // The other thread stops listening only if it fails, and then its error counts.
                (sender.send(std::mem::take(&mut batch))).map_err(|_| Error::cancelled())?;
            }
            Ok(())
        });
        _ = sender.send(batch);
        drop(sender);
        (taker.join(), read)
    });
    let taken = taken.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    taken.map_err(|flaw| flaw.into_error(json)).and(read)
}
