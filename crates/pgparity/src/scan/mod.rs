//! Locating suspects by reading the whole table.
