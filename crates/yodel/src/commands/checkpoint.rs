use yodel_core::{Exit, Result};
use yodel_engine::author::{self, CheckpointOptions};

use crate::Context;

/// Write a migration that new environments start from, in place of all before it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  yodel checkpoint squash-2026")]
pub struct Checkpoint {
    /// Lower-case words joined by - or _
    name: String,
    /// Repeat the covered migrations' data statements in it
    #[arg(long, conflicts_with = "waive_rows")]
    carry_rows: bool,
    /// Leave out the rows that the covered migrations insert
    #[arg(long)]
    waive_rows: bool,
}

impl Checkpoint {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let options = CheckpointOptions {
            name: self.name,
            carry_rows: self.carry_rows,
            waive_rows: self.waive_rows,
        };
        Ok(context.console.report(&author::checkpoint(&context.project()?, &options)?))
    }
}
