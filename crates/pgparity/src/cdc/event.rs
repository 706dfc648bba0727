//! The replication stream's messages, cut down to what a drain acts on.

use pg_walstream::{LogicalReplicationMessage as Message, LogicalReplicationParser, TupleData};

use crate::error::{Error, Result};
use crate::node::{Lsn, marker};

#[derive(Debug)]
pub enum Event {
    Begin {
        xid: u32,
    },
    Commit {
        end: Lsn,
        time: i64,
    },
    /// A table's columns, each with whether it is part of the replica identity.
    Relation {
        id: u32,
        columns: Vec<(String, bool)>,
    },
    /// An insert has no old row and a delete no new one. An update has an old row only if its
    /// identity changed, is stored out of line, or is the whole row.
    Change {
        relation: u32,
        is_update: bool,
        old: Option<Tuple>,
        new: Option<Tuple>,
    },
    Truncate {
        relations: Vec<u32>,
    },
    /// Some run of ours is waiting for the transaction that this is in.
    Marker,
    /// The server has sent every transaction that committed before `position`.
    Keepalive {
        position: Lsn,
        wants_reply: bool,
    },
    /// Nothing arrived for a while.
    Silence,
    Other,
}

#[derive(Debug)]
pub struct Tuple(Box<TupleData>);

impl Tuple {
    /// A column's text. NULL, a value that was not sent and one that is not text give `None`.
    pub fn text(&self, column: usize) -> Option<&str> {
        let datum = self.0.get_column(column).filter(|datum| datum.is_text())?;
        str::from_utf8(datum.as_bytes()).ok()
    }

    /// Whether the column is stored out of line and kept its value.
    pub fn is_unchanged(&self, column: usize) -> bool {
        self.0
            .get_column(column)
            .is_some_and(|datum| datum.is_unchanged())
    }

    /// From each column's text, with "?" for unchanged and "" for NULL.
    #[cfg(test)]
    pub fn of(columns: &[&str]) -> Self {
        use pg_walstream::ColumnData;
        let datum = |text: &&str| match *text {
            "?" => ColumnData::unchanged(),
            "" => ColumnData::null(),
            text => ColumnData::text(text.into()),
        };
        Self(Box::new(TupleData::new(
            columns.iter().map(datum).collect(),
        )))
    }
}

pub struct Parser(LogicalReplicationParser);

impl Parser {
    pub fn new() -> Self {
        Self(LogicalReplicationParser::with_protocol_version(1))
    }

    pub fn parse(&mut self, data: &[u8]) -> Result<Event> {
        // After its tag, a data message has two positions and a time.
        let payload = match data {
            [b'k', ..] => {
                let keepalive = pg_walstream::parse_keepalive_message(data).map_err(unreadable)?;
                return Ok(Event::Keepalive {
                    position: Lsn(keepalive.wal_end),
                    wants_reply: keepalive.reply_requested,
                });
            }
            [b'w', rest @ ..] if rest.len() > 24 => &rest[24..],
            _ => return Err(unreadable("unknown kind of message")),
        };
        // Other programs' logical messages can hold anything, so they are not parsed.
        if let [b'M', rest @ ..] = payload {
            let prefix = rest
                .get(9..)
                .and_then(|rest| rest.split(|&byte| byte == 0).next());
            return Ok(if prefix == Some(marker::PREFIX.as_bytes()) {
                Event::Marker
            } else {
                Event::Other
            });
        }
        let change = |relation, is_update, old: Option<TupleData>, new: Option<TupleData>| {
            let tuple = |data| Tuple(Box::new(data));
            Event::Change {
                relation,
                is_update,
                old: old.map(tuple),
                new: new.map(tuple),
            }
        };
        Ok(
            match self
                .0
                .parse_wal_message(payload)
                .map_err(unreadable)?
                .message
            {
                Message::Begin { xid, .. } => Event::Begin { xid },
                Message::Commit {
                    end_lsn, timestamp, ..
                } => Event::Commit {
                    end: Lsn(end_lsn),
                    time: timestamp,
                },
                Message::Relation {
                    relation_id,
                    columns,
                    ..
                } => Event::Relation {
                    id: relation_id,
                    columns: columns
                        .iter()
                        .map(|c| (c.name.to_string(), c.is_key()))
                        .collect(),
                },
                Message::Insert { relation_id, tuple } => {
                    change(relation_id, false, None, Some(tuple))
                }
                Message::Update {
                    relation_id,
                    old_tuple,
                    new_tuple,
                    ..
                } => change(relation_id, true, old_tuple, Some(new_tuple)),
                Message::Delete {
                    relation_id,
                    old_tuple,
                    ..
                } => change(relation_id, false, Some(old_tuple), None),
                Message::Truncate { relation_ids, .. } => Event::Truncate {
                    relations: relation_ids,
                },
                Message::Type { .. } | Message::Origin { .. } => Event::Other,
                _ => return Err(unreadable("a kind of message that was not asked for")),
            },
        )
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::database(format!("the replication stream cannot be read: {cause}"))
}
