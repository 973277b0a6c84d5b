use serde::Serialize;
use yodel_core::{Exit, Result, counted};
use yodel_engine::author::{self, Recorded};

use super::migration_id;
use crate::Context;
use crate::output::{Page, Report};

/// Check the migrations, with no database
#[derive(clap::Args)]
#[command(after_help = "Example:\n  yodel lint --update-checksum 20270102T1504-seed-countries")]
pub struct Lint {
    /// Record an edited migration again: its schema and its checksum
    #[arg(long, value_name = "ID", value_parser = migration_id, num_args = 1.., required = true)]
    update_checksum: Vec<String>,
}

#[derive(Serialize)]
struct Updated {
    updated: Vec<Recorded>,
}

impl Lint {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let updated = author::update_checksums(&context.project()?, &self.update_checksum)?;
        Ok(context.console.report(&Updated { updated }))
    }
}

impl Report for Updated {
    fn text(&self, page: &mut Page) {
        for recorded in &self.updated {
            let Recorded { id, checksum, .. } = recorded;
            let state = if *checksum == recorded.old_checksum { "unchanged" } else { "recorded" };
            page.line(format_args!(
                "{id}: {state} ({}, {checksum})",
                counted(recorded.steps, "step")
            ));
            if recorded.from_declared_schema {
                page.indented(2, "yodel cannot see into one of its statements, so it takes schema/ as the result.");
                page.indented(2, "Check that with: yodel lint --replay");
            }
        }
    }
}
