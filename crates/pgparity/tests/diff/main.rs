//! `table-diff`, through the real binary, against what plain SQL says.

mod blocks;
mod cases;
mod columns;
mod corpus;
mod demo;
mod errors;
mod file;
mod filter;
mod interruptions;
mod keys;
mod nodes;
mod output;
mod snapshot;
mod support;
mod types;
mod volume;
