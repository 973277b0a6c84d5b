//! Data steps against the one statement that would do the same under a lock.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use yodel_testkit::postgres::Database;
use yodel_testkit::{Project, Run};

use super::{client, database, project, yodel};
use crate::race::{Contender, Goal, Sample, Standing, timed};
use crate::{Bench, Comparison};

pub const BACKFILL: Comparison =
    Comparison { name: "postgres/backfill", unit: "rows", sizes: &[1_000_000], run: backfill };

/// Its time is the longest wait of a writer, not the time of the change.
pub const STALL: Comparison =
    Comparison { name: "postgres/bigint-stall", unit: "rows", sizes: &[1_000_000], run: stall };

const TABLE: &str = "CREATE TABLE orders (id integer PRIMARY KEY, total integer, region text);";
const FILL: &str = "UPDATE orders SET region = 'eu'";

fn backfill(bench: &Bench, rows: usize) -> Vec<Standing> {
    let project = project(bench);
    let base = project.migrate_to("base", TABLE);
    let form = format!(
        r#"{{"table": "orders", "key": "id", "batchSize": 10000,
            "sql": "{FILL} WHERE id >= {{from}} AND id < {{to}}"}}"#
    );
    project.write("backfills/fill.json", form);
    project.run(&["new", "fill", "--backfill"]).exits(0);
    let filling = |name, command: fn(&Project, &Database) -> Command| {
        let (project, base) = (&project, &base);
        Contender::new(name, move || {
            let database = filled(project, base, rows);
            let sample = timed(&command(project, &database), |run| run.exits(0));
            assert_eq!(database.value("SELECT count(region) FROM orders"), rows.to_string());
            sample
        })
    };
    bench.race(vec![
        filling("yodel", apply),
        filling("UPDATE", |_, database| psql(database, FILL)).goal(Goal::Within(1.5)),
    ])
}

fn stall(bench: &Bench, rows: usize) -> Vec<Standing> {
    let project = project(bench);
    let base = project.migrate_to("base", TABLE);
    project.migrate_to("wider", &TABLE.replace("id integer", "id bigint"));
    let widening = |name, command: fn(&Project, &Database) -> Command| {
        let (project, base) = (&project, &base);
        Contender::new(name, move || {
            let database = filled(project, base, rows);
            let sample = longest_wait(&database, rows, &command(project, &database));
            assert_eq!(database.value("SELECT pg_typeof(id) FROM orders LIMIT 1"), "bigint");
            sample
        })
    };
    bench.race(vec![
        widening("yodel", apply),
        widening("ALTER", |_, database| psql(database, "ALTER TABLE orders ALTER id TYPE bigint"))
            .goal(Goal::TimesFaster(10.0)),
    ])
}

fn apply(project: &Project, database: &Database) -> Command {
    yodel(project, database, &["apply", "dev"])
}

fn psql(database: &Database, sql: &str) -> Command {
    let mut psql = client(database, "psql");
    psql.args(["--no-psqlrc", "--command", sql]);
    psql
}

/// A database at the migration `base`, with its rows.
fn filled(project: &Project, base: &str, rows: usize) -> Database<'static> {
    let (database, all) = (database(), project.migrations());
    let later: Vec<_> = all.iter().map(String::as_str).filter(|id| *id != base).collect();
    project.beside(&later, || Run::from(apply(project, &database).output().unwrap()).exits(0));
    database.execute(&format!("INSERT INTO orders SELECT n, 1 FROM generate_series(1, {rows}) n"));
    database.execute("VACUUM ANALYZE orders");
    database.execute("CHECKPOINT");
    database
}

fn longest_wait(database: &Database, rows: usize, change: &Command) -> Sample {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let changing = scope.spawn(|| {
            let sample = timed(change, |run| run);
            is_over.store(true, Ordering::Relaxed);
            sample
        });
        let (mut session, mut time) = (database.session(), Duration::ZERO);
        let ids = (0..).map(|turn: usize| turn * 7919 % rows + 1);
        for id in ids.take_while(|_| !is_over.load(Ordering::Relaxed)) {
            let start = Instant::now();
            session.execute(&format!("UPDATE orders SET total = 2 WHERE id = {id}")).unwrap();
            time = time.max(start.elapsed());
            thread::sleep(Duration::from_millis(2));
        }
        Sample { time, ..changing.join().unwrap() }
    })
}
