//! Pre-checks, migrations out of order, checkpoints and reverts.

use yodel_testkit::postgres::{Database, database};
use yodel_testkit::{Project, Run};

use crate::YODEL;

pub const APPLY: [&str; 2] = ["apply", "dev"];

pub fn applied(schema: &str, rows: &str) -> (Database<'static>, Project) {
    let database = database();
    let project = database.project(YODEL, "");
    project.migrate_to("base", schema);
    project.run(&APPLY).exits(0);
    database.execute(rows);
    (database, project)
}

/// Runs a command that always asks, approves it, and runs it again.
#[track_caller]
fn approved(project: &Project, arguments: &[&str]) -> Run {
    let approval =
        [vec!["ledger".to_owned()], project.run(arguments).exits(3).named_command("approve")]
            .concat();
    project.run(&approval.iter().map(String::as_str).collect::<Vec<_>>()).exits(0);
    project.run(arguments)
}

#[test]
fn each_generated_precheck_refuses_before_anything_runs_and_names_the_rows() {
    let base = "CREATE TYPE mood AS ENUM ('ok', 'odd'); CREATE DOMAIN amount AS int; CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE t (n int, a int, m mood, d amount, s text);";
    let rows = "INSERT INTO t VALUES (NULL, 70000, 'odd', -1, 'x'), (NULL, 70000, 'ok', 1, 'X')";
    for (old, new, count) in [
        ("n int", "n int NOT NULL", 2),
        ("a int", "a int CHECK (a < 9)", 2),
        ("a int", "a int UNIQUE", 1),
        ("a int", "a int REFERENCES p", 2),
        ("a int", "a smallint", 2),
        ("s text", "s int", 2),
        ("s text)", "s text, z int NOT NULL)", 2),
        ("s text);", "s text); CREATE UNIQUE INDEX ON t (lower(s));", 1),
        (", 'odd')", ")", 1),
        ("AS int", "AS int CHECK (VALUE > 0)", 1),
    ] {
        let (database, project) = applied(base, rows);
        let before = database.dump();
        project.migrate_to("stricter", &base.replace(old, new));
        let refusal = project.run(&APPLY).exits(4).text();
        assert_eq!(database.dump(), before, "{new}");
        let query =
            &refusal[refusal.rfind(": SELECT").unwrap_or_else(|| panic!("{refusal}")) + 2..];
        assert_eq!(database.rows(query.lines().next().unwrap()).len(), count, "{refusal}");
        database.execute("DELETE FROM t");
        project.run(&APPLY).exits(0);
    }
}

#[test]
fn a_written_check_holds_a_migration_back_and_cannot_write() {
    let (database, project) = applied(
        "CREATE TABLE legacy (a int); CREATE TABLE t (a int);",
        "INSERT INTO legacy VALUES (1)",
    );
    project.write("schema/schema.sql", "CREATE TABLE t (a int);");
    project
        .run(&[
            "new",
            "drop",
            "--check",
            "sneaky: WITH gone AS (DELETE FROM legacy RETURNING 1) SELECT FROM gone",
        ])
        .exits(0);
    assert_ne!(project.run(&APPLY).code, Some(0));
    project
        .run(&["new", "drop", "--replace", "--check", "legacy-empty: SELECT 1 FROM legacy"])
        .exits(0);
    project.run(&APPLY).exits(4).says("legacy-empty");
    assert_eq!(database.value("DELETE FROM legacy RETURNING a"), "1");
    project.run(&APPLY).exits(0);
}

#[test]
fn a_migration_that_lands_before_an_applied_one_needs_leave() {
    let (database, project) = applied("CREATE TABLE t (a int);", "");
    let early = project.hand_written("a-early", "CREATE TABLE early ();");
    let late = project.beside(&[&early], || {
        let late = project.hand_written("b-late", "CREATE TABLE late ();");
        project.run(&APPLY).exits(0);
        late
    });
    project.run(&["rebase", &late, "--onto", &early]).exits(0);
    let refusal = project.run(&APPLY).exits(4);
    let refusal = if refusal.text().contains("yodel repair") {
        project.follow(&refusal, "repair").exits(0);
        project.run(&APPLY).exits(4)
    } else {
        refusal
    };
    project.follow(&refusal.says("--allow-out-of-order"), "apply").exits(0);
    assert_eq!(database.value("SELECT to_regclass('early'), to_regclass('late')"), "early|late");
}

#[test]
fn a_new_environment_starts_at_the_checkpoint_and_an_old_one_passes_it() {
    let (old, project) = applied("CREATE TABLE t (a int);", "");
    project.hand_written("seed", "INSERT INTO t VALUES (1);");
    project.follow(&project.run(&["checkpoint", "squash"]).exits(4), "checkpoint").exits(0);
    project.run(&APPLY).exits(0);
    let new = database();
    project.edit("yodel.toml", &old.url(), &new.url());
    project.run(&APPLY).exits(0).never_says("-base");
    assert_eq!((new.dump(), new.rows("TABLE t")), (old.dump(), old.rows("TABLE t")));
}

#[test]
fn a_revert_takes_back_renames_types_and_columns_and_keeps_the_rows() {
    let base =
        "CREATE TABLE t (id int PRIMARY KEY, a text NOT NULL); CREATE VIEW v AS SELECT id FROM t;";
    let (database, project) = applied(base, "INSERT INTO t VALUES (1, 'kept')");
    let before = yodel_testkit::postgres::oracle::dump(&database);
    let id = project.migrate_to("change", "CREATE TABLE u ( -- previously: t\n id bigint PRIMARY KEY,\n b text NOT NULL, -- previously: a\n c int); CREATE VIEW v AS SELECT id FROM u;");
    project.run(&APPLY).exits(0);
    project.run(&["revert", "dev", &id, "--dry-run"]).says("RENAME");
    approved(&project, &["revert", "dev", &id]).exits(0);
    assert_eq!(yodel_testkit::postgres::oracle::dump(&database), before);
    assert_eq!(database.value("SELECT id, a FROM t"), "1|kept");
    project.run(&["drift", "dev"]).exits(0);
    approved(&project, &APPLY).exits(0);
}
