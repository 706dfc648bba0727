//! What the nodes say about a table, and the view of it that they share.

mod name;
mod relation;
mod table;

pub use name::{Part, TableName, parse_name, resolve, user_search_path};
pub use relation::{Column, KeyColumn, Relation, UniqueKey, describe, describe_all};
pub use table::{
    ColumnMismatch, Selection, SharedColumn, Table, ValueKind, without_trailing_zeros,
};
