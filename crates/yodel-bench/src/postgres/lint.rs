//! Linting every migration. squawk reads each file by itself, with no schema.

use super::{database, growing_project, url};
use crate::race::{Contender, Goal, Standing, timed};
use crate::{Bench, Comparison, peers};

pub const LINT: Comparison =
    Comparison { name: "postgres/lint", unit: "migrations", sizes: &[1000], run };

fn run(bench: &Bench, count: usize) -> Vec<Standing> {
    let (project, latest) = (growing_project(bench, count, 1), count.to_string());
    // Its rules that every one of these files trips would time its printing.
    let quiet = "--exclude=require-timeout-settings,prefer-robust-stmts";
    let squawk = peers::squawk(&project, &[quiet, "atlas/*.sql"]);
    bench.race(vec![
        Contender::new("yodel", || {
            timed(&project.command(&["lint"]), |run| run.exits(0).says(&latest))
        }),
        Contender::new("squawk", || timed(&squawk, |run| run.exits(0).says(&latest)))
            .goal(Goal::Within(2.0)),
        Contender::new("Atlas", || {
            let scratch = database();
            let arguments = ["migrate", "lint", "--latest", &latest, "--dev-url", &url(&scratch)];
            timed(&peers::atlas(&project, &arguments), |run| run.exits(0).says(&latest))
        })
        .goal(Goal::TimesFaster(2.0)),
    ])
}
