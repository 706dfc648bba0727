//! Draining a node's replication slot into marks on its trees.
