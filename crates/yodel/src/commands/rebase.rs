use yodel_core::{Exit, Result, counted};
use yodel_engine::author::{self, RebaseOptions, RebaseReport};

use super::migration_id;
use crate::Context;
use crate::output::{GOOD, Page, Report};

/// Resolve a fork: move a migration, and those after it, to the end of the other branch
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  yodel rebase --env staging
  yodel rebase 20270102T1504-add-email --onto 20270102T1610-add-phone")]
pub struct Rebase {
    /// The migration to move [default: the newer one at each fork]
    #[arg(value_parser = migration_id)]
    id: Option<String>,
    /// Its new parent [default: the end of the other branch]
    #[arg(long, value_name = "PARENT", value_parser = migration_id, requires = "id")]
    onto: Option<String>,
    /// Refuse to move a migration that has run in this environment
    #[arg(long = "env", value_name = "ENV")]
    environments: Vec<String>,
    /// Move it even where it overrides a change of the other branch
    #[arg(long)]
    force: bool,
}

impl Rebase {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let Self { id, onto, environments, force } = self;
        let options = RebaseOptions { id, onto, environments, force };
        Ok(context.console.report(&author::rebase(&context.project()?, &options)?))
    }
}

impl Report for RebaseReport {
    fn text(&self, page: &mut Page) {
        if self.moved.is_empty() {
            page.line("Nothing to rebase. Nothing written.");
        }
        for moved in &self.moved {
            page.styled(GOOD, 0, format_args!("Rebased {} onto {}", moved.id, moved.parent));
            let silences = match moved.silences {
                0 => String::new(),
                count => format!(" and {}", counted(count, "silence")),
            };
            let steps = counted(moved.steps, "step");
            page.indented(2, format_args!("kept {steps}{silences}; checksum {}", moved.checksum));
        }
        self.warnings.iter().for_each(|warning| page.warning(warning));
        if !self.moved.is_empty() && self.environments.is_empty() {
            page.warning("no history was checked (--env): make sure that none of these has run");
        }
    }
}
