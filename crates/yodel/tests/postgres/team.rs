//! Lint and rebase against histories.

#[path = "../shared/team.rs"]
mod model;

use yodel_testkit::postgres::database;

const YODEL: &str = env!("CARGO_BIN_EXE_yodel");

#[test]
fn any_sequence_of_work_ends_at_the_declared_schema() {
    for seed in 1..=3 {
        let databases = [database(), database()];
        let setting = model::Setting {
            dialect: "postgres",
            engine: "",
            environments: databases
                .each_ref()
                .map(|database| format!("url = {:?}", database.url())),
            rows: &|environment, sql| databases[environment].rows(sql),
            columns: "SELECT table_name || '.' || column_name FROM information_schema.columns \
                      WHERE table_schema = 'public'",
        };
        model::work(YODEL, &setting, seed, 24);
    }
}

#[test]
fn an_edit_is_an_error_where_it_is_applied_and_a_warning_where_it_is_pending() {
    let database = database();
    let project = database.project(YODEL, "");
    let id = project.migrate_to("base", "CREATE TABLE t (id int PRIMARY KEY);");
    let edit = || {
        project.write(&format!("migrations/{id}/migration.sql"), project.sql_of(&id) + "-- more\n")
    };
    edit();
    let warned = project.run(&["lint", "--env", "dev"]).exits(0).says("warning [checksum]");
    project.follow(&warned, "lint").exits(0);
    project.run(&["apply", "dev"]).exits(0);

    edit();
    project.run(&["lint", "--env", "dev"]).exits(3).says("error [checksum]");
    project.run(&["lint", "--update-checksum", &id, "--env", "dev"]).exits(4);
    project.run(&["lint", "--update-checksum", &id]).exits(0);
    project.run(&["lint"]).exits(0);
    let refused = project.run(&["lint", "--env", "dev"]).exits(3).says("applied to dev");
    project.follow(&refused, "repair").exits(0);
    project.run(&["lint", "--env", "dev"]).exits(0).never_says("checksum");
}

#[test]
fn a_silence_is_kept_in_the_history() {
    let database = database();
    let project = database.project(YODEL, "");
    project.migrate_to("base", "CREATE TABLE t (id int PRIMARY KEY, a int);");
    let id = project
        .hand_written("drop", "-- yodel:allow destructive it's unused\nALTER TABLE t DROP a;");
    project.run(&["apply", "dev"]).exits(0);
    let kept = format!(
        "SELECT DISTINCT silences FROM yodeler.history WHERE migration_id = '{id}' AND kind = 'migration'"
    );
    let kept: serde_json::Value = serde_json::from_str(&database.value(&kept)).unwrap();
    assert_eq!(
        kept,
        serde_json::json!([{ "step": 0, "rule": "destructive", "reason": "it's unused" }])
    );
}

#[test]
fn a_migration_that_ran_is_not_rebased() {
    for is_checked in [true, false] {
        let database = database();
        let project = database.project(YODEL, "");
        project.migrate_to("base", "CREATE TABLE t (id int PRIMARY KEY);");
        let left = project.hand_written("a-left", "ALTER TABLE t ADD a int;");
        let right = project.beside(&[&left], || {
            let id = project.hand_written("b-right", "ALTER TABLE t ADD b int;");
            project.run(&["apply", "dev"]).exits(0);
            id
        });
        if is_checked {
            let refusal = project
                .run(&["rebase", "--env", "dev"])
                .exits(4)
                .says(&format!("{right} has run in dev"));
            project
                .follow(&refusal, "rebase")
                .exits(0)
                .says(&format!("Rebased {left}"))
                .never_says("no history");
            project.run(&["apply", "dev"]).exits(0);
        } else {
            project.run(&["rebase", &right, "--onto", &left]).exits(0);
            project.follow(&project.run(&["apply", "dev"]).exits(4), "repair").exits(0);
            let refusal = project.run(&["apply", "dev"]).exits(4).says("out of order");
            project.follow(&refusal, "apply dev --allow").exits(0);
        }
        database.execute("SELECT a, b FROM t");
        project.run(&["status", "dev"]).exits(0);
    }
}
