use serde::Serialize;
use yodel_core::{Exit, Result, Role, counted};
use yodel_engine::Target;
use yodel_engine::plan::{self, Review};

use crate::Context;
use crate::output::{FAINT, Page, Report, STRONG};
use crate::view::{self, time};

/// List an environment's migrations against its history; exits 3 while any is pending
#[derive(clap::Args)]
#[command(after_help = "Example:\n  yodel status prod")]
pub struct Status {
    #[arg(value_name = "ENV")]
    environment: String,
}

#[derive(Serialize)]
struct StatusReport(Review);

impl Status {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let project = context.project()?;
        let (planner, target) = rayon::join(
            || plan::applying(&project, false),
            || Target::named(&project, &self.environment, Role::Reader),
        );
        let (planner, mut target) = (planner?, target?);
        let plan = planner(&mut target)?;
        Ok(context.console.report(&StatusReport(Review::unjudged(&mut target, plan)?)))
    }
}

impl Report for StatusReport {
    fn text(&self, page: &mut Page) {
        let plan = &self.0.plan;
        page.styled(
            STRONG,
            0,
            format_args!(
                "Migrations in {}",
                view::plan::environment(&plan.environment, &plan.server)
            ),
        );
        heading(page, "Applied", plan.applied.len());
        for migration in &plan.applied {
            page.indented(
                2,
                format_args!(
                    "{}  {} by {}",
                    migration.id,
                    time(&migration.event.at),
                    migration.event.by
                ),
            );
            for repair in &migration.repairs {
                page.indented(
                    6,
                    format_args!("repaired {} by {}: {}", time(&repair.at), repair.by, repair.note),
                );
            }
        }
        if !plan.skipped.is_empty() {
            heading(page, "Skipped", plan.skipped.len());
        }
        for skipped in &plan.skipped {
            match &skipped.covered_by {
                Some(checkpoint) => {
                    page.indented(2, format_args!("{}  covered by {checkpoint}", skipped.id))
                }
                None => page.indented(
                    2,
                    format_args!(
                        "{}  a checkpoint that this environment did not start from",
                        skipped.id
                    ),
                ),
            }
        }
        heading(page, "Pending", plan.pending.len());
        for work in &plan.pending {
            let left: Vec<_> = work.steps.iter().filter(|step| !step.is_done()).collect();
            page.indented(
                2,
                format_args!(
                    "{}  {}{}",
                    work.id,
                    counted(left.len(), "step"),
                    view::plan::remarks(work)
                ),
            );
            if let Some(error) = &work.error {
                page.indented(6, format_args!("error: {error}"));
            }
            for step in left {
                page.line(format_args!("{:>7}  {}", step.index, view::plan::headline(step)));
                view::plan::footprint(step, &self.0.sizes)
                    .iter()
                    .for_each(|line| page.styled(FAINT, 11, line));
            }
        }
        page.gap();
        view::plan::digest(page, &self.0);
        plan.obstacles.iter().for_each(|obstacle| page.error(obstacle));
    }

    fn exit(&self) -> Exit {
        match self.0.exit() {
            Exit::Done if !self.0.plan.pending.is_empty() => Exit::Outstanding,
            exit => exit,
        }
    }
}

fn heading(page: &mut Page, title: &str, count: usize) {
    page.gap();
    match count {
        0 => page.line(format_args!("{title}: none")),
        _ => page.line(format_args!("{title} ({count}):")),
    }
}
