//! Proves that PostgreSQL replicas hold the same data, finds every row that differs, and repairs
//! it. `ARCHITECTURE.md` is the map.
//!
//! The command line, the files and the REST API are the stable interfaces; this library is not.

pub mod catalog;
pub mod cdc;
pub mod check;
pub mod cli;
pub mod compare;
pub mod config;
pub mod confirm;
pub mod context;
pub mod demo;
pub mod digest;
pub mod error;
pub mod files;
pub mod input;
pub mod job;
pub mod link;
pub mod name;
pub mod node;
pub mod outcome;
pub mod parallel;
pub mod repair;
pub mod report;
pub mod scan;
pub mod schema;
pub mod service;
pub mod sql;
pub mod suspect;
pub mod text;
pub mod tree;
pub mod verdict;
