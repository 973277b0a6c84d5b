use yodel_core::{Exit, Result, Role};
use yodel_engine::plan::{self, RevertOptions};
use yodel_engine::{Target, run};

use super::{LockWait, migration_id, step_file};
use crate::Context;

/// Undo the newest migration in an environment, always behind an approval
#[derive(clap::Args)]
#[command(after_help = "Example:\n  yodel revert staging 20270102T1504-add-email --dry-run")]
pub struct Revert {
    #[arg(value_name = "ENV")]
    environment: String,
    /// The newest migration that ran there, in whole or in part
    #[arg(value_parser = migration_id)]
    id: String,
    /// Only show the plan
    #[arg(long)]
    dry_run: bool,
    /// SQL that undoes what the migration did to rows; it runs first
    #[arg(long, value_name = "FILE")]
    step: Option<String>,
    #[command(flatten)]
    lock: LockWait,
}

impl Revert {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let project = context.project()?;
        let environment = self.lock.environment(&project, &self.environment)?;
        let chain = project.chain()?;
        let options =
            RevertOptions { id: self.id, step: step_file(context, self.step.as_deref())? };
        let planner = |target: &mut Target| plan::revert_plan(target, &chain, &options);
        if self.dry_run {
            let mut target = Target::open(&project, &environment, Role::Reader)?;
            let plan = planner(&mut target)?;
            return Ok(context.console.report(&plan::review(&mut target, plan)?));
        }
        let mut target = Target::open(&project, &environment, Role::Writer)?;
        Ok(context.console.report(&run::execute(&mut target, &planner, &context.console)?))
    }
}
