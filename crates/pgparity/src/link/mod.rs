//! Replication links between nodes, and waiting for them.
