//! Listing migrations that are all applied. dbmate has no checksums to compare.

use yodel_testkit::Run;

use super::{database, growing_project, url, yodel};
use crate::race::{Contender, Goal, Standing, timed};
use crate::{Bench, Comparison, peers};

pub const STATUS: Comparison =
    Comparison { name: "postgres/status", unit: "migrations", sizes: &[1000], run };

fn run(bench: &Bench, count: usize) -> Vec<Standing> {
    let project = growing_project(bench, count, 1);
    let [ours, dbmate, atlas] = [(); 3].map(|()| database());
    let atlas = |action| peers::atlas(&project, &["migrate", action, "--url", &url(&atlas)]);
    let dbmate = |action| peers::dbmate(&project, &url(&dbmate), action);
    let yodel = |action| yodel(&project, &ours, &[action, "dev"]);
    for mut apply in [yodel("apply"), dbmate("migrate"), atlas("apply")] {
        Run::from(apply.output().unwrap()).exits(0);
    }
    let listing = |name, command, expected: String| {
        Contender::new(name, move || timed(&command, |run| run.exits(0).says(&expected)))
    };
    bench.race(vec![
        listing("yodel", yodel("status"), format!("Applied ({count})")),
        listing("dbmate", dbmate("status"), format!("Applied: {count}")),
        listing("Atlas", atlas("status"), format!("Executed Files:  {count}"))
            .goal(Goal::TimesFaster(2.0)),
    ])
}
