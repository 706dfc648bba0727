//! Proves that PostgreSQL replicas hold the same data, finds every row that differs, and repairs
//! it. `ARCHITECTURE.md` is the map.
//!
//! The command line, the files and the REST API are the stable interfaces; this library is not.

mod catalog;
mod cdc;
mod check;
pub mod cli;
mod compare;
pub mod config;
mod confirm;
mod context;
mod demo;
mod digest;
mod error;
mod files;
mod input;
mod job;
mod link;
pub mod name;
mod node;
mod outcome;
mod parallel;
pub mod repair;
mod report;
mod scan;
pub mod schema;
pub mod service;
pub mod sql;
mod suspect;
mod text;
mod tree;
mod verdict;
