//! Applying statements to an empty database: a migration each, or all in one.

use std::process::Command;

use yodel_testkit::postgres::Database;

use super::{client, database, growing_project, url, yodel};
use crate::race::{Contender, Goal, Standing, timed};
use crate::{Bench, Comparison, peers};

pub const MANY: Comparison = Comparison {
    name: "postgres/apply-many",
    unit: "migrations",
    sizes: &[1000],
    run: |bench, count| run(bench, count, false),
};

pub const ONE: Comparison = Comparison {
    name: "postgres/apply-one",
    unit: "statements",
    sizes: &[1000],
    run: |bench, count| run(bench, count, true),
};

fn run(bench: &Bench, count: usize, as_one: bool) -> Vec<Standing> {
    let project = growing_project(bench, count, if as_one { count } else { 1 });
    let psql = |database: &Database| {
        let mut psql = client(database, "psql");
        psql.args(["--no-psqlrc", "--set=ON_ERROR_STOP=1"]).args(as_one.then_some("-1"));
        psql.arg("--file").arg(project.path().join("schema/schema.sql"));
        psql
    };
    let psql = applying(if as_one { "psql -1" } else { "psql" }, count, psql);
    let dbmate = applying("dbmate", count, |db| peers::dbmate(&project, &url(db), "migrate"));
    let [psql, dbmate] = match as_one {
        true => [psql.goal(Goal::Within(2.0)), dbmate],
        false => [psql, dbmate.goal(Goal::TimesFaster(2.0))],
    };
    bench.race(vec![
        applying("yodel", count, |database| yodel(&project, database, &["apply", "dev"])),
        psql,
        dbmate,
        applying("Atlas", count, |db| {
            peers::atlas(&project, &["migrate", "apply", "--url", &url(db)])
        }),
    ])
}

/// Each statement makes one column, so counting those shows that all of them ran.
fn applying<'a>(
    name: &'static str,
    count: usize,
    command: impl Fn(&Database) -> Command + 'a,
) -> Contender<'a> {
    let columns = "SELECT count(*) FROM information_schema.columns \
        WHERE table_schema = 'public' AND table_name ~ '^t[0-9]+$'";
    Contender::new(name, move || {
        let database = database();
        let sample = timed(&command(&database), |run| run.exits(0));
        assert_eq!(database.value(columns), count.to_string());
        sample
    })
}
