//! Settings, and the nodes that a job names.

#[derive(Clone, Debug, Default)]
pub struct Settings {}
