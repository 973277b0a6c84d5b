//! What the gate costs: one migration over many tenants, and a plan beside a long ledger.

use std::cell::Cell;
use std::fmt::Write;

use yodel_testkit::Project;

use super::{client, database, url};
use crate::race::{Contender, Goal, Standing, timed};
use crate::{Bench, Comparison};

pub const TENANTS: Comparison =
    Comparison { name: "postgres/tenants", unit: "tenants", sizes: &[1000], run: tenants };

pub const LEDGER: Comparison =
    Comparison { name: "postgres/ledger", unit: "records", sizes: &[10_000], run: ledger };

/// As the ledger cuts its log into files.
const RECORDS_PER_FILE: usize = 500;

fn gated(bench: &Bench, url: &str, settings: &str) -> Project {
    let config = format!("dialect = \"postgres\"\n[environments.prod]\nurl = {url:?}\n{settings}");
    let project = Project::new(bench.yodel(), &config);
    project
        .migrate_to("orders", "CREATE SCHEMA app; CREATE TABLE app.orders (id int PRIMARY KEY);");
    project
}

/// Each run adds one more column to every tenant: planned, approved and applied.
fn tenants(bench: &Bench, count: usize) -> Vec<Standing> {
    let (database, runs) = (database(), Cell::new(0));
    let names = Vec::from_iter((0..count).map(|number| format!("t{number}")));
    let project = gated(bench, &url(&database), &format!("tenants = {names:?}"));
    project.approve("prod");
    project.run(&["apply", "prod"]).exits(0);
    let add = |schema: &str| format!("ALTER TABLE {schema}.orders ADD c{} text;\n", runs.get());
    let check = || {
        let added = format!("SELECT count(*) FROM pg_attribute WHERE attname = 'c{}'", runs.get());
        assert_eq!(database.value(&added), count.to_string());
    };
    let yodel = Contender::new("yodel", || {
        runs.update(|runs| runs + 1);
        project.hand_written(&format!("c{}", runs.get()), &add("app"));
        let mut digest = String::new();
        let planned = timed(&project.command(&["plan", "prod", "--json"]), |run| {
            digest = run.json()["digest"].as_str().unwrap().to_owned();
            run.exits(0)
        });
        let rest = [&["ledger", "approve", "prod", "--plan", &digest][..], &["apply", "prod"]];
        let all = rest.into_iter().fold(planned, |mut all, arguments| {
            let one = timed(&project.command(arguments), |run| run.exits(0));
            (all.time, all.peak_kib) = (all.time + one.time, all.peak_kib.max(one.peak_kib));
            all
        });
        check();
        all
    });
    let psql = Contender::new("psql", || {
        runs.update(|runs| runs + 1);
        project.write("bare.sql", names.iter().map(|name| add(name)).collect::<String>());
        let mut psql = client(&database, "psql");
        psql.args(["--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file"]);
        let sample = timed(psql.arg(project.path().join("bare.sql")), |run| run.exits(0));
        check();
        // So that yodel's next run meets no drift.
        database
            .psql(project.read("bare.sql").replace("ADD", "DROP").replace(" text", ""))
            .exits(0);
        sample
    });
    bench.race(vec![yodel, psql.goal(Goal::Within(3.0))])
}

fn ledger(bench: &Bench, count: usize) -> Vec<Standing> {
    let database = database();
    let planning = |name, records| {
        let project = gated(bench, &url(&database), "");
        project.write(".git/ledger", ledger_commits(records));
        project.shell("git fast-import --quiet < .git/ledger").exits(0);
        project.approve("prod");
        Contender::new(name, move || {
            timed(&project.command(&["plan", "prod"]), |run| run.exits(0).says("Approved by"))
        })
    };
    bench.race(vec![planning("yodel", count), planning("ten records", 10).goal(Goal::Within(1.5))])
}

/// A stream for `git fast-import`: a commit and a stored plan for each record.
fn ledger_commits(records: usize) -> String {
    let file =
        |path: String, text: &str| format!("M 644 inline {path}\ndata {}\n{text}\n", text.len());
    let (mut stream, mut log) = (String::new(), String::new());
    for number in 0..records {
        let hash = yodel_core::hash::of_bytes(number.to_string());
        let _ = writeln!(
            log,
            r#"{{"version":1,"kind":"approval","digest":"jcs1-{hash}","by":"ada","at":"2027"}}"#
        );
        stream += "commit refs/heads/yodel/lifecycle\ncommitter a <a@b> 1 +0000\ndata 0\n";
        stream += &file(format!("plans/{}/{}.json", &hash[7..9], &hash[9..]), &hash);
        if (number + 1) % RECORDS_PER_FILE == 0 || number + 1 == records {
            let path = format!("environments/prod/{:06}.jsonl", number / RECORDS_PER_FILE);
            stream += &file(path, &std::mem::take(&mut log));
        }
    }
    stream
}
