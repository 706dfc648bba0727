//! Comparing a whole database, a schema or a replication set, object by object.

pub mod manifest;
