//! Privileges as roles meet them, the least grants for yodel's own users, and credentials.

use std::fs;

use yodel_testkit::Project;
use yodel_testkit::postgres::{Database, Server, database, installation};

use crate::YODEL;

const APPLY: [&str; 2] = ["apply", "dev"];

/// The result of a query as a role, or the server's error.
fn as_role(database: &Database, role: &str, sql: &str) -> String {
    match database.session().query(&format!("SET ROLE {role}; {sql}")) {
        Ok(rows) => rows.iter().map(|row| row.text(0)).collect::<Vec<_>>().join(","),
        Err(failure) => failure.message,
    }
}

const TICKETS: &str = "
CREATE ROLE agent;
CREATE TABLE tickets (id int, tenant text, secret text);
ALTER TABLE tickets ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY own ON tickets TO agent USING (tenant = 'a' AND id > 0);
GRANT SELECT (id, tenant) ON tickets TO agent;
CREATE VIEW ids AS SELECT id FROM tickets;
CREATE FUNCTION reveal(n int) RETURNS text LANGUAGE sql SECURITY DEFINER AS 'SELECT max(secret) FROM tickets';
REVOKE EXECUTE ON FUNCTION reveal FROM PUBLIC;
";

#[test]
fn a_role_can_do_what_is_declared_and_no_more_after_each_kind_of_change() {
    let database = database();
    let project = database.project(YODEL, "access = true");
    let sql = project.sql_of(&project.migrate_to("base", TICKETS));
    assert!(sql.find("ENABLE ROW LEVEL").unwrap() < sql.find("GRANT").unwrap());
    project.run(&APPLY).exits(0);
    database.execute("INSERT INTO tickets VALUES (1, 'a', 's'), (2, 'b', 's'); CREATE ROLE keeper SUPERUSER; ALTER VIEW ids OWNER TO keeper");
    let remade = TICKETS.replace("id int", "id bigint").replace("(n int)", "(m int)");
    for (name, schema) in [("same", TICKETS), ("remade", &remade)] {
        project.write("schema/schema.sql", schema);
        project.run(&["new", name]).exits(0);
        project.run(&APPLY).exits(0);
        assert_eq!(as_role(&database, "agent", "SELECT id FROM tickets"), "1");
        for denied in [
            "SELECT secret FROM tickets",
            "DELETE FROM tickets",
            "SELECT * FROM ids",
            "SELECT reveal(1)",
        ] {
            assert!(
                as_role(&database, "agent", denied).starts_with("permission denied"),
                "{denied}"
            );
        }
        assert_eq!(
            database.value("SELECT viewowner FROM pg_views WHERE viewname = 'ids'"),
            "keeper"
        );
    }
    project.migrate_to(
        "other-tenant",
        &remade.replace("TO agent USING (tenant = 'a'", "FOR SELECT TO agent USING (tenant = 'b'"),
    );
    project.run(&["plan", "dev"]).says("Access: 1 change").says("pg-access");
    project.run(&APPLY).exits(0);
    assert_eq!(as_role(&database, "agent", "SELECT id FROM tickets"), "2");
}

#[test]
fn a_grant_by_hand_is_drift_moves_the_digest_and_is_revoked_by_a_declarative_apply() {
    let database = database();
    let project = database.project(YODEL, "access = true");
    project
        .write("yodel.toml", format!("workflow = 'declarative'\n{}", project.read("yodel.toml")));
    project.write("schema/schema.sql", "CREATE TABLE t (a int);");
    project.run(&APPLY).exits(0);
    project.write("schema/more.sql", "CREATE TABLE u (a int);");
    let digest = || project.run(&["apply", "dev", "--digest"]).stdout;
    let before = digest();
    database.execute("GRANT INSERT ON t TO pg_monitor");
    assert_ne!(digest(), before);
    project
        .run(&["drift", "dev"])
        .exits(2)
        .says("REVOKE INSERT ON TABLE public.t FROM pg_monitor;");
    project.run(&["plan", "dev"]).says("Granted by hand");
    project.run(&APPLY).exits(0);
    assert_eq!(database.value("SELECT has_table_privilege('pg_monitor', 't', 'INSERT')"), "f");
}

#[test]
fn a_grant_to_a_role_that_the_server_lacks_stops_before_anything_runs() {
    let database = database();
    let project = database.project(YODEL, "");
    project.migrate_to(
        "base",
        "CREATE TABLE t (a int); COMMENT ON SCHEMA public IS 'x'; GRANT SELECT ON t TO made_late;",
    );
    project.run(&APPLY).exits(4).says("made_late");
    assert_eq!(database.value("SELECT to_regclass('t')"), "");
    database.execute("CREATE ROLE made_late");
    project.run(&APPLY).exits(0);
}

fn two_users(database: &Database, reader: &str, writer: &str) -> Project {
    let config = "dialect = 'postgres'\n[environments.dev]\nreader.url_env = 'R'\nwriter.url_env = 'W'\naccess = true\n";
    let mut project = Project::new(YODEL, config);
    project.set_variable("R", &database.url_as(reader));
    project.set_variable("W", &database.url_as(writer));
    project
}

/// The grants are those of docs/access.md.
#[test]
fn the_least_grants_serve_a_reader_and_a_writer() {
    let database = database();
    let page = include_str!("../../../../docs/access.md");
    let grants = page
        .split("```sql\n")
        .find(|block| block.contains("yodel_reader"))
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    database.execute(&grants.replace("DATABASE shop", &format!("DATABASE {}", database.name)));
    let project = two_users(&database, "yodel_reader", "yodel_writer");
    let schema = "ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO yodel_reader; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO yodel_reader;
        CREATE SCHEMA app; CREATE TABLE app.t (a varchar(5) CHECK (a IN ('x'))); CREATE VIEW v AS SELECT a FROM app.t;";
    for (name, schema) in [("base", schema), ("required", &schema.replace("(5)", "(5) NOT NULL"))] {
        project.migrate_to(name, schema);
        // The reader's digest is the one that the writer runs.
        project.approve("dev");
        project.run(&APPLY).exits(0);
        project.run(&["drift", "dev"]).exits(0);
        project.run(&["status", "dev"]).exits(0);
    }
    project
        .run(&["config", "check", "dev", "--write-probe"])
        .exits(0)
        .says("user yodel_reader")
        .says("permission denied");
    database.execute("GRANT CREATE ON SCHEMA app TO yodel_reader");
    project.run(&["config", "check", "dev", "--write-probe"]).exits(4).says("can create a table");
    two_users(&database, "yodel_writer", "yodel_writer")
        .run(&["plan", "dev"])
        .exits(4)
        .says("are one user");
}

#[test]
fn a_token_logs_in_and_no_secret_gets_out() {
    const SECRET: &str = "s3cr3t-Hunter2";
    let server = Server::stopped(installation());
    server.start("");
    let database = server.database();
    database.execute(&format!("CREATE ROLE minted LOGIN SUPERUSER PASSWORD '{SECRET}'"));
    let rules = database.value("SHOW hba_file");
    fs::write(
        &rules,
        format!(
            "host all minted 127.0.0.1/32 scram-sha-256\n{}",
            fs::read_to_string(&rules).unwrap()
        ),
    )
    .unwrap();
    database.execute("SELECT pg_reload_conf()");

    // The first token that it prints is one that the server rejects.
    let mint = "if [ -e \"$HOME/asked\" ]; then printenv TOKEN; else touch \"$HOME/asked\"; echo stale; fi";
    let config = format!(
        "dialect = 'postgres'\n[environments.dev]\nurl = '{}'\ntoken = {{ source = 'command', command = ['sh', '-c', {mint:?}] }}\n\
         [environments.broken]\nurl = '{0}'\ntoken = {{ source = 'command', command = ['sh', '-c', 'printenv TOKEN; printenv TOKEN >&2; exit 7'] }}\n\
         [environments.plain]\nurl_env = 'PLAIN'\n[environments.dead]\nurl_env = 'DEAD'\n[environments.garbled]\nurl_env = 'GARBLED'\n",
        database.url_as("minted")
    );
    let mut project = Project::new(YODEL, &config);
    let home = Project::empty(YODEL);
    project.set_variable("HOME", home.path().to_str().unwrap());
    project.set_variable("TOKEN", SECRET);
    project.set_variable("PLAIN", &database.url_as(&format!("minted:{SECRET}x")));
    project.set_variable("DEAD", &format!("postgres://minted:{SECRET}@%2Fnowhere/db"));
    project.set_variable("GARBLED", &format!("postgres://minted:{SECRET}/?@[/db?sslmode={SECRET}"));
    let id = project.migrate_to("base", "CREATE TABLE t (a int);");
    project.approve("dev");
    project.run(&APPLY).exits(0).never_says(SECRET);
    project.run(&["status", "broken"]).exits(1).says("no `command` token");
    for environment in ["dev", "broken", "plain", "dead", "garbled"] {
        for command in [
            "plan",
            "status",
            "drift",
            "apply",
            "cleanup",
            "config check",
            "lint --env",
            "init --from",
            "emulator status --env",
        ] {
            let arguments: Vec<_> = command.split(' ').chain([environment]).collect();
            project.run(&arguments).never_says(SECRET);
            project.run(&[&arguments[..], &["--json"]].concat()).never_says(SECRET);
        }
        project.run(&["revert", environment, &id]).never_says(SECRET);
    }
    assert!(
        !database.dump_with(&[]).contains(SECRET)
            && !database.rows("TABLE yodeler.history").concat().contains(SECRET)
    );
    assert!(!project.git(&["log", "--all", "--patch"]).contains(SECRET));
    let found = std::process::Command::new("grep")
        .args(["-rq", SECRET])
        .arg(project.path())
        .status()
        .unwrap();
    assert_eq!(found.code(), Some(1));
}
