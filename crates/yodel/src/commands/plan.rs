use yodel_core::{Exit, Result, Role};
use yodel_engine::{Target, plan};

use crate::Context;

/// Show what an apply would do, and its digest
#[derive(clap::Args)]
#[command(after_help = "Example:\n  yodel plan prod")]
pub struct Plan {
    #[arg(value_name = "ENV")]
    pub environment: String,
    /// Plan migrations that the chain puts before one that is applied
    #[arg(long)]
    pub allow_out_of_order: bool,
}

impl Plan {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let project = context.project()?;
        let planner = plan::applying(&project, self.allow_out_of_order)?;
        let mut target = Target::named(&project, &self.environment, Role::Reader)?;
        let plan = planner(&mut target)?;
        Ok(context.console.report(&plan::review(&mut target, plan)?))
    }
}
