//! However a run ends, the next one finishes the work, and nothing runs twice.

use yodel_testkit::postgres::{self, Database, Server};
use yodel_testkit::{Project, Relay, Running, wait_until};

use crate::YODEL;

const APPLY: [&str; 4] = ["apply", "dev", "--lock-wait", "1m"];
const TABLE: &str = "CREATE TABLE t (a int, b text); INSERT INTO t VALUES (0, 'x');";
const INVALID: &str = "SELECT indexrelid::regclass FROM pg_index WHERE NOT indisvalid";

const MIXED: &str = "
    CREATE SCHEMA app;
    SET search_path = app;
    CREATE TABLE t (a int, b varchar(9));
    INSERT INTO t VALUES (0, 'x');
    CREATE INDEX CONCURRENTLY ON t (lower(b)) WHERE b IN ('x', 'y');
    UPDATE t SET a = a + 1;
    CREATE INDEX CONCURRENTLY passing ON t (a);
    BEGIN;
    ALTER TABLE t ADD COLUMN c int;
    UPDATE t SET a = a + 10;
    COMMIT;
    DROP INDEX CONCURRENTLY passing;
    VACUUM t;
    UPDATE t SET a = a + 100;";

/// A project with [`TABLE`] applied and `sql` pending.
fn pending(database: &Database, sql: &str) -> Project {
    let project = database.project(YODEL, "lock_timeout = \"10m\"");
    project.hand_written("table", TABLE);
    project.run(&APPLY).exits(0);
    project.hand_written("change", sql);
    project
}

/// Kills a run once its statement waits for `blocker`, and waits until the server has noticed.
fn kill_behind(database: &Database, project: &Project, blocker: &str) {
    let _held = database.hold(blocker);
    let run = project.start(&APPLY);
    let pid = database.wait_until_blocked();
    run.kill();
    database.wait_for(&format!("SELECT WHERE {pid} NOT IN (SELECT pid FROM pg_stat_activity)"));
}

#[test]
fn a_kill_after_any_message_is_resumed_with_nothing_run_twice() {
    let config = "dialect = \"postgres\"\n[environments.dev]\nurl_env = \"URL\"\ngate = \"never\"";
    let project = Project::new(YODEL, config);
    project.hand_written("mixed", MIXED);
    let apply = |url: &str| {
        let mut command = project.command(&APPLY);
        command.env("URL", url);
        Running::start(command)
    };
    let reference = postgres::database();
    reference.psql(MIXED).exits(0);
    let (expected, mut found_done) = (reference.dump(), 0);
    let (database, port) = (postgres::database(), reference.server.cluster().port);
    for messages in 1.. {
        let relay = Relay::to(port);
        relay.fall_silent_after(messages);
        let relayed = database.url().replace(&format!(":{port}/"), &format!(":{}/", relay.port));
        let mut run = apply(&format!("{relayed}?sslmode=disable"));
        wait_until("it stops", || relay.is_silent() || run.has_ended());
        let was_whole = run.kill().code == Some(0);

        let resumed = apply(&database.url()).finish().exits(0);
        found_done += usize::from(resumed.text().contains("found done"));
        assert_eq!(database.rows("SELECT a FROM app.t"), ["111"], "after {messages} messages");
        assert_eq!(database.dump(), expected, "after {messages} messages");
        assert_eq!(database.rows(INVALID), [""; 0]);
        if was_whole {
            break;
        }
        database.execute("DROP SCHEMA app, yodeler CASCADE");
    }
    assert!(found_done >= 3, "both builds and the drop were cut off from their rows");
}

#[test]
fn a_kill_inside_an_update_adds_one_once() {
    let database = postgres::database();
    let project = pending(&database, "UPDATE t SET a = a + 1;");
    database.execute("INSERT INTO t VALUES (0, 'y')");
    kill_behind(&database, &project, "SELECT FROM t WHERE b = 'y' FOR UPDATE");
    project.run(&APPLY).exits(0);
    assert_eq!(database.rows("SELECT a FROM t"), ["1", "1"]);
}

#[test]
fn a_kill_inside_an_index_build_leaves_an_invalid_index_that_is_built_again() {
    for name in ["t_a_idx", "IF NOT EXISTS t_a_idx", ""] {
        let database = postgres::database();
        let project = pending(&database, &format!("CREATE INDEX CONCURRENTLY {name} ON t (a);"));
        kill_behind(&database, &project, "UPDATE t SET a = a");
        assert_eq!(database.rows(INVALID), ["t_a_idx"]);
        project.run(&APPLY).exits(0).says("dropped the INVALID index public.t_a_idx");
        let indexes =
            "SELECT indexrelid::regclass, indisvalid FROM pg_index WHERE indrelid = 't'::regclass";
        assert_eq!(database.rows(indexes), ["t_a_idx|t"]);
    }
}

#[test]
fn another_index_of_the_same_name_does_not_count_as_the_killed_build() {
    let database = postgres::database();
    let project = pending(&database, "CREATE UNIQUE INDEX CONCURRENTLY i ON t (a);");
    kill_behind(&database, &project, "UPDATE t SET a = a");
    database.execute("DROP INDEX i; CREATE INDEX i ON t (a)");
    project.run(&APPLY).exits(1).says("\"i\" already exists");
    assert_eq!(
        database.value("SELECT indisunique FROM pg_index WHERE indexrelid = 'i'::regclass"),
        "f"
    );
}

#[test]
fn a_killed_reindex_leaves_no_copy() {
    let database = postgres::database();
    let project = pending(&database, "CREATE INDEX i ON t (a);");
    project.run(&APPLY).exits(0);
    project.hand_written("reindex", "REINDEX INDEX CONCURRENTLY i;");
    kill_behind(&database, &project, "UPDATE t SET a = a");
    assert_eq!(database.rows(INVALID), ["i_ccnew"]);
    project.run(&APPLY).exits(0);
    assert_eq!(database.rows(INVALID), [""; 0]);
}

#[test]
fn a_killed_detach_is_finished() {
    let database = postgres::database();
    let project = pending(
        &database,
        "CREATE TABLE p (a int) PARTITION BY LIST (a); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);",
    );
    project.run(&APPLY).exits(0);
    project.hand_written("detach", "ALTER TABLE p DETACH PARTITION p1 CONCURRENTLY;");
    kill_behind(&database, &project, "SELECT FROM p");
    assert_eq!(database.rows("SELECT inhdetachpending FROM pg_inherits"), ["t"]);
    project.run(&APPLY).exits(0);
    assert_eq!(database.rows("SELECT 1 FROM pg_inherits"), [""; 0]);
}

#[test]
fn a_killed_block_that_commits_is_never_sent_again_blindly() {
    let database = postgres::database();
    let project = pending(
        &database,
        "DO $$ BEGIN UPDATE t SET a = a + 1; COMMIT; PERFORM pg_advisory_xact_lock(1); END $$;",
    );
    kill_behind(&database, &project, "SELECT pg_advisory_xact_lock(1)");
    let refusal = project.run(&APPLY).exits(4).says("cannot tell whether it ran");
    let repair = refusal.named_command("repair");
    project.run(&repair.iter().map(String::as_str).collect::<Vec<_>>()).exits(0);
    project.run(&APPLY).exits(0);
    assert_eq!(database.value("SELECT a FROM t"), "1");
}

#[test]
fn ctrl_c_cancels_the_statement_records_it_and_frees_the_lock() {
    for statement in ["ALTER TABLE t ADD COLUMN c int;", "CREATE INDEX CONCURRENTLY i ON t (a);"] {
        let database = postgres::database();
        let project = pending(&database, &format!("{statement} UPDATE t SET a = a + 1;"));
        let held = database.hold("UPDATE t SET a = a");
        let run = project.start(&APPLY);
        database.wait_until_blocked();
        run.interrupt().exits(1).says("interrupted").says("resumes at statement 0");
        assert_eq!(database.rows("SELECT 1 FROM pg_locks JOIN pg_database d ON d.oid = database WHERE datname = current_database() AND (locktype = 'advisory' OR NOT granted)"), [""; 0]);
        let last = "SELECT kind, status FROM yodeler.history ORDER BY seq DESC LIMIT 2";
        assert_eq!(database.rows(last), ["migration|failed", "statement|failed"]);
        drop(held);
        project.run(&["apply", "dev"]).exits(0);
        assert_eq!(database.value("SELECT a FROM t"), "1");
    }
}

#[test]
fn a_session_that_the_server_ends_is_resumed() {
    let database = postgres::database();
    let project = pending(&database, "UPDATE t SET a = a + 1;");
    let held = database.hold("UPDATE t SET a = a");
    let run = project.start(&APPLY);
    database.execute(&format!("SELECT pg_terminate_backend({})", database.wait_until_blocked()));
    run.finish().exits(1).says("terminating connection");
    drop(held);
    project.run(&APPLY).exits(0);
    assert_eq!(database.value("SELECT a FROM t"), "1");
}

#[test]
fn what_apply_reported_survives_a_crash_of_the_server() {
    // The server's own flushes come too late to help.
    let settings = "wal_writer_delay = 10s\nbgwriter_lru_maxpages = 0\nsynchronous_commit = off";
    let server = Server::stopped(postgres::installation());
    server.start(settings);
    let database = server.database();
    let project = pending(&database, "UPDATE t SET a = a + 1;");
    project.run(&APPLY).exits(0);
    server.cluster().stop("immediate").unwrap();
    project.run(&APPLY).exits(1).says("cannot connect to 127.0.0.1").says("that the server runs");
    server.start(settings);
    assert_eq!(database.value("SELECT a FROM t"), "1");
    project.run(&["status", "dev"]).exits(0);
}
