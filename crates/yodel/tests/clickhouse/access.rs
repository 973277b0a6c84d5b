//! Users, roles, row policies, quotas, profiles and grants, on an engine that has them.

use yodel_clickhouse::sql::split;
use yodel_testkit::clickhouse::{AccessServer, Database};

use crate::YODEL;
use crate::runs::APPLY;

const DRIFT: [&str; 2] = ["drift", "dev"];

const TABLES: &str = "CREATE TABLE events (id UInt8, kind String, secret_note String) ORDER BY id;
CREATE TABLE other (id UInt8) ORDER BY id;\n";

pub const VERSIONS: [&str; 3] = [
    "CREATE SETTINGS PROFILE modest SETTINGS max_memory_usage = '1G' READONLY;
     CREATE ROLE readers SETTINGS max_threads = 4;
     CREATE USER app NOT IDENTIFIED HOST IP '127.0.0.1' DEFAULT ROLE readers SETTINGS PROFILE 'modest';
     CREATE ROW POLICY clicks ON events FOR SELECT USING kind == 'click' TO readers;
     CREATE QUOTA hourly KEYED BY user_name FOR INTERVAL 1 HOUR MAX queries 1000, FOR INTERVAL 1 DAY TRACKING ONLY TO readers;
     GRANT SELECT(id, kind) ON events TO readers;
     GRANT UPDATE, ALTER COLUMN, INSERT ON other TO readers WITH GRANT OPTION;",
    "CREATE SETTINGS PROFILE modest SETTINGS max_memory_usage = 2000000000;
     CREATE ROLE readers; CREATE ROLE writers;
     CREATE USER app NOT IDENTIFIED DEFAULT ROLE readers, writers;
     CREATE ROW POLICY clicks ON events USING kind != 'click' AS PERMISSIVE TO writers, readers;
     CREATE QUOTA hourly FOR INTERVAL 1 HOUR MAX queries = 2000 TO app;
     GRANT SELECT ON * TO readers; REVOKE SELECT ON other FROM readers;
     GRANT ALTER COLUMN ON other TO readers; REVOKE DROP COLUMN ON other FROM readers;
     GRANT ALL ON other TO writers; REVOKE SELECT ON other FROM writers;",
    "CREATE ROLE readers; CREATE ROLE writers; CREATE USER app NOT IDENTIFIED;",
];

/// In the server's words, without the database's name.
fn access(database: &Database) -> Vec<String> {
    database
        .rows("SHOW ACCESS")
        .iter()
        .map(|sql| sql.replace(database.name(), "DATABASE"))
        .collect()
}

fn loaded(schema: &str) -> AccessServer {
    let server = AccessServer::start(YODEL);
    split(schema).into_iter().for_each(|range| server.database.execute(&schema[range]));
    server
}

#[test]
fn each_version_gives_what_loading_it_gives_and_the_user_sees_no_more() {
    let server = AccessServer::start(YODEL);
    let (database, project) = (&server.database, server.database.project("access = true"));
    project.migrate_to("v0", TABLES);
    project.run(&APPLY).exits(0);
    database.execute("INSERT INTO events VALUES (1, 'click', 'a'), (2, 'view', 'b')");
    let sees = |columns: &str, table: &str| {
        let rows = database
            .try_rows(&format!("EXECUTE AS app SELECT {columns} FROM {}.{table}", database.name()));
        rows.map_or_else(
            |error| if error.contains("ACCESS_DENIED") { "denied".to_owned() } else { error },
            |rows| rows.join(" "),
        )
    };
    let expected = [["1", "denied", "denied"], ["2", "b", "denied"], ["denied"; 3]];
    for (number, version) in [0, 1, 2, 1].into_iter().enumerate() {
        let schema = format!("{TABLES}{}", VERSIONS[version]);
        let id = project.migrate_to(&format!("v{}", number + 1), &schema);
        project.run(&APPLY).exits(0);
        assert_eq!(access(database), access(&loaded(&schema).database), "{}", project.sql_of(&id));
        assert_eq!(
            [sees("id", "events"), sees("secret_note", "events"), sees("id", "other")],
            expected[version]
        );
        project.run(&DRIFT).exits(0);
        // With no record of the server's words, yodel must see through its rewriting.
        database.execute(&format!("TRUNCATE TABLE {}.spellings", database.history()));
        project.run(&DRIFT).exits(0);
        project.run(&["new", "again"]).exits(0);
        assert_eq!(project.migrations().len(), number + 2);
    }
    let written: String = project.migrations().iter().map(|id| project.sql_of(id)).collect();
    for rule in 270..=276 {
        assert!(written.contains(&format!("SQLCH{rule} ")), "no step is SQLCH{rule}");
    }
    let first = project.sql_of(&project.migrations()[1]);
    assert!(first.find("ROW POLICY") < first.find("GRANT SELECT"), "{first}");
    project.run(&["lint"]).exits(3).says("ch-access");
}

#[test]
fn a_change_by_hand_is_drift_and_a_declarative_apply_takes_it_back() {
    let server = AccessServer::start(YODEL);
    let (database, project) = (&server.database, server.database.project("access = true"));
    project.edit("yodel.toml", "[environments", "workflow = \"declarative\"\n[environments");
    project.write("schema/schema.sql", format!("{TABLES}{} CREATE ROLE idle;", VERSIONS[0]));
    project.run(&APPLY).exits(0);
    let declared = access(database);
    for (by_hand, said) in [
        ("GRANT SELECT(secret_note) ON events TO readers", "secret_note"),
        ("GRANT INSERT ON *.* TO idle", "INSERT ON *.*"),
        ("GRANT idle TO app", "idle"),
        ("ALTER ROW POLICY clicks ON events USING 1", "condition"),
        ("ALTER USER app HOST ANY", "hosts"),
        ("ALTER QUOTA hourly FOR INTERVAL 1 HOUR MAX queries = 1001", "1001"),
    ] {
        project.run(&DRIFT).exits(0);
        database.execute(by_hand);
        project.run(&DRIFT).exits(2).says(said);
        project.run(&APPLY).exits(0);
        assert_eq!(access(database), declared, "{by_hand}");
    }
}

#[test]
fn with_access_off_declarations_run_and_are_not_compared() {
    let server = AccessServer::start(YODEL);
    let project = server.database.project("");
    let schema = format!("{TABLES}{}", VERSIONS[0]);
    project.migrate_to("all", &schema);
    project.run(&APPLY).exits(0);
    assert_eq!(access(&server.database), access(&loaded(&schema).database));
    server.database.execute("GRANT INSERT ON events TO readers");
    project.run(&DRIFT).exits(0);
}

#[test]
fn a_password_is_never_declared_and_its_user_is_never_made() {
    let server = AccessServer::start(YODEL);
    let (database, project) = (&server.database, server.database.project("access = true"));
    project.write("schema/schema.sql", "CREATE USER app IDENTIFIED BY 'planted-hunter5';");
    project.run(&["new", "user"]).exits(1).says("schema/schema.sql:1").never_says("hunter5");
    project
        .migrate_to("user", &format!("{TABLES} CREATE USER app; GRANT SELECT ON events TO app;"));
    project.run(&APPLY).exits(4).says("missing user 'app'");
    assert_eq!(database.dump(), "");
    database.execute("CREATE USER app IDENTIFIED BY 'planted-hunter5'");
    project.run(&APPLY).exits(0);
    project.run(&DRIFT).exits(0);
    assert!(database.value("SHOW CREATE USER app").contains("sha256_password"));
}

#[test]
fn adoption_takes_the_row_policies_and_the_roles_that_use_the_database() {
    let original = loaded(&format!("{TABLES}{} CREATE ROLE unrelated;", VERSIONS[1]));
    let project = original.database.project("access = true");
    project.run(&["init", "--from", "dev"]).exits(0);
    project.run(&DRIFT).exits(0);
    project.run(&["new", "nothing"]).exits(0);
    assert_eq!(project.migrations().len(), 1);
    let adopted = project.read("schema/access.sql");
    assert!(
        adopted.contains("REVOKE SELECT ON other FROM readers")
            && adopted.contains("ROW POLICY clicks ON events")
    );
    assert!(!adopted.contains("unrelated") && !adopted.contains("USER app"), "{adopted}");
}
