//! Comparing whole schemas and databases.
