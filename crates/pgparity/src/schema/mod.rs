//! Comparing a whole database, a schema or a replication set, object by object.

mod batch;
mod definitions;
mod findings;
mod inventory;
mod large_objects;
mod patterns;
mod record;
mod rows;
mod run;
mod sequences;
pub mod setup;
pub mod terminal;
mod units;

pub use inventory::{Choice, Scope};
pub use patterns::Patterns;
pub use record::object_of;
pub use run::{Check, Finished, Plan, run};
