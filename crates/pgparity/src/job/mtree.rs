//! Placeholder.

use super::{Outcome, Target, Task};
use crate::context::Context;
use crate::error::{Error, Result};

#[derive(
    Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(default)]
pub struct Init {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
}

impl Task for Init {
    fn operands(&mut self) -> (&mut Target, Option<&mut Option<String>>) {
        (&mut self.target, None)
    }

    fn run(&self, _cx: &Context) -> Result<Outcome> {
        Err(Error::input("this command is not built yet"))
    }
}

#[derive(Clone, Debug, clap::Subcommand)]
pub enum Mtree {
    Init(Init),
}

impl Mtree {
    pub fn task(&mut self) -> &mut dyn Task {
        match self {
            Self::Init(job) => job,
        }
    }
}
