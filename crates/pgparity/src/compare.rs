//! The pipeline for one table: locate suspects, then confirm them.
