//! The row hash, and digests of sets of rows.
