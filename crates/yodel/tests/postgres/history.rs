//! The history, resuming from it, and who may read it.

use yodel_testkit::{Project, Relay, postgres};

use crate::YODEL;

const APPLY: [&str; 2] = ["apply", "dev"];

#[test]
fn a_failed_migration_resumes_at_its_statement_and_rows_are_only_added() {
    let database = postgres::database();
    let project = database.project(YODEL, "");
    let id = project.hand_written(
        "first",
        "CREATE TABLE t (a int);\nINSERT INTO t VALUES (1), (1);\n\
         CREATE UNIQUE INDEX CONCURRENTLY i ON t (a);\n",
    );
    project.edit(&format!("migrations/{id}/migration.sql"), "(1), (1)", "(1), (1), (2)");
    project.run(&["lint", "--update-checksum", &id]).exits(0);
    project.run(&APPLY).exits(1).says("migration.sql:3").says("is duplicated");
    assert_eq!(database.value("SELECT to_regclass('i')"), "", "no INVALID index stays");
    project.run(&["status", "dev"]).exits(3).says("could not create unique index");
    let whole = "SELECT xmin, * FROM yodeler.history ORDER BY seq";
    let before = database.rows(whole);

    database.execute("DELETE FROM t WHERE a = 1");
    project.run(&APPLY).exits(0).says("resuming at statement 2");
    assert_eq!(database.rows("SELECT a FROM t"), ["2"]);
    assert!(database.rows(whole).starts_with(&before));
    let events = "SELECT kind, statement_index, status FROM yodeler.history \
        WHERE statement_index IN (-1, 2) AND migration_id <> '' ORDER BY seq";
    let run = |end| {
        ["migration|-1|started".into(), "statement|2|started".into()]
            .into_iter()
            .chain([format!("statement|2|{end}"), format!("migration|-1|{end}")])
    };
    assert_eq!(database.rows(events), run("failed").chain(run("succeeded")).collect::<Vec<_>>());
    let shared = "SELECT DISTINCT migration_id, format_version, environment, \
        applied_by LIKE 'tester@%', checksum LIKE 'sha256:%', plan_digest LIKE '%sha256:%' \
        FROM yodeler.history WHERE migration_id <> ''";
    assert_eq!(database.value(shared), format!("{id}|1|dev|t|t|t"));
}

#[test]
fn a_changed_checksum_is_refused_until_it_is_repaired() {
    let database = postgres::database();
    let project = database.project(YODEL, "");
    let id = project.migrate_to("first", "CREATE TABLE t (a int);");
    project.run(&APPLY).exits(0);
    project.migrate_to("second", "CREATE TABLE t (a int, b int);");
    let file = format!("migrations/{id}/migration.sql");
    let sql = project.read(&file);
    project.write(&file, format!("\u{feff}{}", sql.replace('\n', "\r\n")));
    project.run(&["status", "dev"]).exits(3);

    project.write(&file, sql + "-- a remark\n");
    project.run(&APPLY).exits(4).says(&id);
    project.run(&["lint", "--update-checksum", &id]).exits(0);
    project.run(&["status", "dev"]).exits(4);
    let repair = project.run(&APPLY).exits(4).says(&id).named_command("repair");
    assert!(database.session().execute("SELECT b FROM t").is_err());
    project.run(&repair.iter().map(String::as_str).collect::<Vec<_>>()).exits(0);
    project.run(&APPLY).exits(0);
    database.execute("SELECT b FROM t");
}

#[test]
fn a_history_of_a_newer_format_is_refused() {
    let database = postgres::database();
    let project = database.project(YODEL, "");
    project.migrate_to("first", "CREATE TABLE t (a int);");
    project.run(&APPLY).exits(0);
    database.execute("UPDATE yodeler.history SET format_version = 99 WHERE seq = 2");
    project.run(&["status", "dev"]).exits(4).says("format version 99");
}

#[test]
fn a_reader_needs_only_the_grants_that_yodel_names() {
    let database = postgres::database();
    let [reader, writer] = ["Reader", "writer"].map(|role| format!("{role}_{}", database.name));
    database.execute(&format!(
        "CREATE ROLE \"{reader}\" LOGIN; CREATE ROLE {writer} LOGIN; \
         ALTER ROLE \"{reader}\" SET default_transaction_read_only = on; \
         GRANT CREATE ON SCHEMA public TO {writer}"
    ));
    let config = format!(
        "dialect = \"postgres\"\n[environments.dev]\ngate = \"never\"\nreader.url = {:?}\n\
         writer.url = {:?}\nhistory.database = \"My 'history'\"",
        database.url_as(&reader),
        database.url_as(&writer)
    );
    let project = Project::new(YODEL, &config);
    let obey = |run: yodel_testkit::Run| {
        database.execute(run.stderr.split_once("owner, run: ").unwrap().1.lines().next().unwrap())
    };
    project.migrate_to("first", "CREATE TABLE t (a int);");
    project.run(&["status", "dev"]).exits(3);
    obey(project.run(&APPLY).exits(1).says("permission denied"));
    project.run(&APPLY).exits(0);

    database.execute("INSERT INTO t SELECT generate_series(1, 1000); ANALYZE t");
    project.migrate_to("second", "CREATE TABLE t (a int, b int);");
    obey(project.run(&["status", "dev"]).exits(1).says("permission denied"));
    let status = project.run(&["status", "dev", "--json"]).exits(3).json();
    assert_eq!(status["sizes"]["public.t"]["rows"], 1000, "{status}");
    let digest = project.run(&["apply", "dev", "--digest"]).exits(0).stdout;
    project.run(&["apply", "dev", "--plan"]).says(digest.trim());

    let as_reader = config.replace(&database.url_as(&writer), &database.url_as(&reader));
    project.write("yodel.toml", &as_reader);
    project.run(&APPLY).exits(4).says("are one user");
    let alone = as_reader.lines().filter(|line| !line.starts_with("reader."));
    project.write("yodel.toml", alone.collect::<Vec<_>>().join("\n").replace("writer.url", "url"));
    project.run(&APPLY).exits(1).says("is read-only");
    project.write("yodel.toml", config);
    project.run(&APPLY).exits(0).says(digest.trim());
}

#[test]
fn a_statement_and_its_rows_take_one_round_trip() {
    let messages = |tables: usize| {
        let database = postgres::database();
        let relay = Relay::to(database.server.cluster().port);
        let url = format!("postgres://postgres@127.0.0.1:{}/{}", relay.port, database.name);
        let project = Project::ungated(YODEL, "postgres", &url, "lock_timeout = \"10m\"");
        let schema: String = (0..tables).map(|n| format!("CREATE TABLE t{n} (a int);")).collect();
        project.migrate_to("first", &schema);
        project.run(&APPLY).exits(0);
        relay.messages()
    };
    let (few, many) = (messages(1), messages(101));
    // A loaded machine adds a look at a slow statement's progress.
    assert!((few + 90..few + 120).contains(&many), "{few}, then {many}");
}
