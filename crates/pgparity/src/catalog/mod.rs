//! What the nodes say about a table, and the view of it that they share.

mod order;
mod relation;
mod selection;
mod table;

pub use order::Order;
pub use relation::{
    Column, KeyColumn, Relation, UniqueKey, describe, describe_all, with_partitions,
};
pub use selection::Selection;
pub use table::{ColumnMismatch, SharedColumn, Table, ValueKind};
