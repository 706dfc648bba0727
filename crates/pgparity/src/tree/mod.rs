//! Locating suspects by comparing stored trees of digests.
