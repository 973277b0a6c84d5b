//! Reading a live schema: with nothing changed, and with one column to add.

use yodel_testkit::Run;

use super::{
    ADD_COLUMN, MOST_TABLES_FOR_SLOW_PEERS, TABLE_COUNTS, client, database, project, tables, url,
    yodel,
};
use crate::race::{Contender, Goal, Standing, timed};
use crate::{Bench, Comparison, peers};

pub const DRIFT: Comparison = Comparison {
    name: "postgres/drift",
    unit: "tables",
    sizes: TABLE_COUNTS,
    run: |bench, count| run(bench, count, "drift", ""),
};

pub const PLAN: Comparison = Comparison {
    name: "postgres/plan",
    unit: "tables",
    sizes: TABLE_COUNTS,
    run: |bench, count| run(bench, count, "plan", ADD_COLUMN),
};

fn run(bench: &Bench, count: usize, command: &str, change: &str) -> Vec<Standing> {
    let (project, live, schema) = (project(bench), database(), tables(count));
    project.migrate_to("first", &schema);
    Run::from(yodel(&project, &live, &["apply", "dev"]).output().unwrap()).exits(0);
    live.execute("ANALYZE");
    let wanted = schema + change;
    if !change.is_empty() {
        project.migrate_to("second", &wanted);
    }
    let finds_change = |run: Run| match change {
        "" => run.exits(0).never_says("ALTER"),
        _ => run.says("added"),
    };
    let last_table = format!("CREATE TABLE public.t{} ", count - 1);
    let mut pg_dump = client(&live, "pg_dump");
    pg_dump.arg("--schema-only");
    let mut contenders = vec![
        Contender::new("yodel", || {
            timed(&yodel(&project, &live, &[command, "dev"]), |run| finds_change(run.exits(0)))
        }),
        Contender::new("pg_dump -s", || timed(&pg_dump, |run| run.exits(0).says(&last_table)))
            .goal(Goal::Within(1.0)),
    ];
    if count > MOST_TABLES_FOR_SLOW_PEERS {
        return bench.race(contenders);
    }
    // These compare two databases. Loading the second is not timed.
    let twin = database();
    twin.psql(wanted + "ANALYZE;").exits(0);
    let urls = [&live, &twin].map(url);
    let [from, to] = urls.each_ref().map(|url| url.replacen("postgres", "postgresql", 1));
    let results = peers::results(&project, &["dbdiff", "--schema", "public", &from, &to]);
    let [from, to] = urls.map(|url| url + "&search_path=public");
    let atlas = peers::atlas(&project, &["schema", "diff", "--from", &from, "--to", &to]);
    for (name, peer) in [("results", results), ("Atlas", atlas)] {
        let contender = Contender::new(name, move || timed(&peer, finds_change));
        contenders.push(contender.goal(Goal::TimesFaster(2.0)));
    }
    bench.race(contenders)
}
