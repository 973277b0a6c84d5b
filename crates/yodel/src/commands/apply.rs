use serde::Serialize;
use yodel_core::{Exit, Result, Role};
use yodel_engine::{Target, plan, run};

use super::LockWait;
use crate::Context;
use crate::output::{Page, Report};

/// Run the pending migrations, once their plan has passed the gate
#[derive(clap::Args)]
#[command(after_help = "Example:\n  yodel apply prod --lock-wait 10m")]
pub struct Apply {
    #[arg(value_name = "ENV")]
    environment: String,
    /// Only show the plan
    #[arg(long, conflicts_with = "digest")]
    plan: bool,
    /// Only print the plan's digest
    #[arg(long)]
    digest: bool,
    /// Also run migrations that the chain puts before one that is applied
    #[arg(long)]
    allow_out_of_order: bool,
    #[command(flatten)]
    lock: LockWait,
}

#[derive(Serialize)]
struct Digest {
    digest: String,
}

impl Apply {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Self { environment, allow_out_of_order, .. } = self;
        if self.plan {
            return super::plan::Plan { environment, allow_out_of_order }.run(context);
        }
        let project = context.project()?;
        let environment = self.lock.environment(&project, &environment)?;
        let planner = plan::applying(&project, allow_out_of_order)?;
        if self.digest {
            let mut target = Target::open(&project, &environment, Role::Reader)?;
            let plan = planner(&mut target)?;
            plan.refuse_obstacles()?;
            let digest = plan::digest(&mut target, plan)?;
            return Ok(context.console.report(&Digest { digest }));
        }
        let mut target = Target::open(&project, &environment, Role::Writer)?;
        Ok(context.console.report(&run::execute(&mut target, &planner, &context.console)?))
    }
}

impl Report for Digest {
    fn text(&self, page: &mut Page) {
        page.line(&self.digest);
    }
}
