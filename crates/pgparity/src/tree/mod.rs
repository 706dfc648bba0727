//! Locating suspects by comparing stored trees of digests.

/// Made only when trees that had caught up with their nodes were compared to the end.
pub struct Compared(());
