//! Placeholder.

use super::{Outcome, Target, Task};
use crate::context::Context;
use crate::error::{Error, Result};

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct TableRepair {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
}

impl Task for TableRepair {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, None)
    }

    fn run(&self, _cx: &Context) -> Result<Outcome> {
        Err(Error::input("this command is not built yet"))
    }
}
