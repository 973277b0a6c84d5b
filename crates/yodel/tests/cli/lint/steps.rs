//! The rules that a step trips, and the lines that silence them.

use super::{configure, lint, project, sql_file, trips};

const POSTGRES: &str = "
CREATE TABLE users (id int PRIMARY KEY);
CREATE TABLE orders (id int PRIMARY KEY, user_id int, total int, code varchar(20), note text);
CREATE INDEX orders_code ON orders (code);
CREATE FUNCTION twice(n int) RETURNS int LANGUAGE sql AS 'SELECT n * 2';
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER stamp BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION stamp();
CREATE POLICY own ON orders USING (true);
GRANT SELECT ON orders TO PUBLIC;";

/// A rule, SQL that trips it, and a near miss.
#[rustfmt::skip]
const POSTGRES_CASES: &[(&str, &str, &str)] = &[
    ("destructive", "ALTER TABLE orders DROP COLUMN note", "ALTER TABLE orders ALTER note DROP DEFAULT"),
    ("destructive", "DROP TABLE users", "DROP FUNCTION twice(int)"),
    ("destructive", "TRUNCATE orders", "INSERT INTO users VALUES (1)"),
    ("destructive", "DO $$ BEGIN PERFORM 1; END $$", "SET lock_timeout = '1s'"),
    ("destructive", "ALTER TABLE orders ALTER total TYPE smallint", "ALTER TABLE orders ALTER total TYPE bigint"),
    ("pg-rewrite", "ALTER TABLE orders ALTER total TYPE bigint", "ALTER TABLE orders ALTER code TYPE varchar(30)"),
    ("pg-rewrite", "ALTER TABLE orders ADD r float8 DEFAULT random()", "ALTER TABLE orders ADD r timestamptz DEFAULT now()"),
    ("pg-rewrite", "ALTER TABLE orders ADD CHECK (total > 0)", "ALTER TABLE orders ADD CHECK (total > 0) NOT VALID"),
    ("pg-rewrite", "ALTER TABLE orders ALTER total SET NOT NULL",
        "ALTER TABLE orders ADD CONSTRAINT c CHECK (total IS NOT NULL) NOT VALID; ALTER TABLE orders VALIDATE CONSTRAINT c; ALTER TABLE orders ALTER total SET NOT NULL"),
    ("pg-lock", "CREATE INDEX i ON orders (total)", "CREATE INDEX CONCURRENTLY i ON orders (total)"),
    ("pg-lock", "CREATE INDEX i ON orders (total)", "CREATE TABLE t (a int); CREATE INDEX i ON t (a)"),
    ("pg-lock", "DROP INDEX orders_code", "DROP INDEX CONCURRENTLY orders_code"),
    ("pg-lock", "ALTER TABLE orders ADD UNIQUE (code)",
        "CREATE UNIQUE INDEX CONCURRENTLY u ON orders (code); ALTER TABLE orders ADD UNIQUE USING INDEX u"),
    ("pg-lock", "ALTER TABLE orders ADD FOREIGN KEY (user_id) REFERENCES users",
        "ALTER TABLE orders ADD FOREIGN KEY (user_id) REFERENCES users NOT VALID"),
    ("pg-signature", "DROP FUNCTION twice(int); CREATE FUNCTION twice(n bigint) RETURNS bigint LANGUAGE sql AS 'SELECT n'",
        "CREATE OR REPLACE FUNCTION twice(n int) RETURNS int LANGUAGE sql AS 'SELECT n + n'"),
    ("pg-routine-in-use", "DROP FUNCTION stamp()", "DROP TRIGGER stamp ON orders; DROP FUNCTION stamp()"),
    ("pg-access", "REVOKE SELECT ON orders FROM PUBLIC", "CREATE TABLE t (a int); REVOKE ALL ON t FROM PUBLIC"),
    ("pg-access", "DROP POLICY own ON orders", "CREATE POLICY more ON orders USING (true)"),
    ("pg-access", "ALTER TABLE orders ENABLE ROW LEVEL SECURITY", "CREATE TABLE t (a int); ALTER TABLE t ENABLE ROW LEVEL SECURITY"),
    ("pg-rls-not-forced", "ALTER TABLE orders ENABLE ROW LEVEL SECURITY",
        "ALTER TABLE orders ENABLE ROW LEVEL SECURITY; ALTER TABLE orders FORCE ROW LEVEL SECURITY"),
    ("data-dependent", "CREATE UNIQUE INDEX CONCURRENTLY u ON orders (code)", "CREATE INDEX CONCURRENTLY u ON orders (note)"),
];

const CLICKHOUSE: &str = "
CREATE TABLE events (id UInt64, at DateTime, n UInt32, note String) ENGINE = MergeTree ORDER BY id;
CREATE ROLE analyst;
GRANT SELECT ON events TO analyst;";

#[rustfmt::skip]
const CLICKHOUSE_CASES: &[(&str, &str, &str)] = &[
    ("destructive", "ALTER TABLE events DROP COLUMN note", "ALTER TABLE events RENAME COLUMN note TO remark"),
    ("destructive", "ALTER TABLE events MODIFY COLUMN n UInt8", "ALTER TABLE events MODIFY COLUMN n UInt64"),
    ("destructive", "ALTER TABLE events MODIFY TTL at + INTERVAL 1 DAY", "ALTER TABLE events MODIFY COMMENT 'kept'"),
    ("ch-mutation", "ALTER TABLE events MODIFY COLUMN n UInt64", "ALTER TABLE events MODIFY COLUMN n UInt32 CODEC(ZSTD)"),
    ("ch-access", "REVOKE SELECT ON events FROM analyst", "GRANT INSERT ON events TO analyst"),
];

/// The findings for `sql` in a migration of its own, after one that makes `base`.
fn judged(dialect: &str, base: &str, sql: &str) -> Vec<String> {
    let project = project(dialect, "");
    project.hand_written("base", base);
    let id = project.run(&["new", "change", "--sql", "--json"]).json()["migration"]["id"].clone();
    project.write(&sql_file(id.as_str().unwrap()), format!("-- why\n\n{sql};\n"));
    project.run(&["lint", "--update-checksum", id.as_str().unwrap()]);
    lint(&project).into_iter().filter(|finding| finding.contains(" change:")).collect()
}

fn hold(dialect: &str, base: &str, cases: &[(&str, &str, &str)]) {
    let mut wrong = Vec::new();
    for (rule, tripping, near_miss) in cases {
        let found = judged(dialect, base, tripping);
        if !found.iter().any(|finding| finding.starts_with(rule) && finding.ends_with(":3")) {
            wrong.push(format!("no {rule} on line 3 of: {tripping}: {found:?}"));
        }
        let found = judged(dialect, base, near_miss);
        if trips(&found, rule) || trips(&found, "unreadable-object") {
            wrong.push(format!("{found:?} in: {near_miss}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn each_postgres_rule_trips_and_spares_its_near_miss() {
    hold("postgres", POSTGRES, POSTGRES_CASES);
}

#[test]
fn each_clickhouse_rule_trips_and_spares_its_near_miss() {
    hold("clickhouse", CLICKHOUSE, CLICKHOUSE_CASES);
}

#[test]
fn a_new_sorting_key_is_a_rebuild_and_a_longer_one_is_not() {
    for (columns, key, rebuilds) in [("", "(at, id)", true), (", z UInt8", "(id, z)", false)] {
        let project = project("clickhouse", "");
        let table = |more, key| {
            format!(
                "CREATE TABLE e (id UInt64, at DateTime{more}) ENGINE = MergeTree PRIMARY KEY {} ORDER BY {key};",
                if key == "(at, id)" { "at" } else { "id" }
            )
        };
        project.migrate_to("base", &table("", "id"));
        project.migrate_to("key", &table(columns, key));
        assert_eq!(trips(&lint(&project), "ch-rebuild"), rebuilds);
    }
}

#[test]
fn a_manual_step_is_refused_and_cannot_be_silenced() {
    let project = project("clickhouse", "");
    project.migrate_to("base", "CREATE DATABASE d ENGINE = Atomic;");
    assert!(lint(&project).is_empty());
    let id = project.migrate_to("engine", "CREATE DATABASE d ENGINE = Memory;");
    project.edit(
        &sql_file(&id),
        "-- yodel:step",
        "-- yodel:allow refused-step by hand\n-- yodel:step",
    );
    project.run(&["lint", "--update-checksum", &id]).exits(0);
    let run = project.run(&["lint"]).exits(3).says("error [refused-step]");
    run.says("`refused-step` cannot be silenced");
}

#[test]
fn a_finding_says_where_what_happens_and_the_safe_form() {
    let project = project("postgres", "");
    project.hand_written("base", POSTGRES);
    let id = project.hand_written("index", "\nCREATE UNIQUE INDEX u ON orders (total);");
    let run =
        project.run(&["lint"]).exits(3).says(&format!("{}:2: error [pg-lock]", sql_file(&id)));
    run.says("CONCURRENTLY").says("SELECT count(*)").says("-- yodel:allow pg-lock <reason>");
}

#[test]
fn a_silence_covers_one_rule_of_the_next_step() {
    let project = project("postgres", "[lint.rules]\nunmigrated = 'off'");
    project.hand_written("base", "CREATE TABLE t (id int PRIMARY KEY, a int, b int, c int);");
    project.hand_written(
        "drop",
        "\u{feff}--yodel:allow destructive copied, OPS-88\r\n-- a comment\r\nALTER TABLE t DROP a;\r\n\
         ALTER TABLE t DROP b;\r\n\
         -- yodel:allow pg-rewrite small\r\nALTER TABLE t ALTER c TYPE smallint;\r\n",
    );
    let found = lint(&project);
    for expected in [
        "destructive silenced drop:3",
        "destructive error drop:4",
        "pg-rewrite silenced drop:6",
        "destructive error drop:6",
    ] {
        assert!(found.iter().any(|finding| finding == expected), "{expected} in {found:?}");
    }
    assert!(!trips(&found, "silence"));
    project.run(&["lint"]).says("reason: copied, OPS-88");
}

#[test]
fn a_line_that_silences_nothing_is_an_error() {
    for (line, cause) in [
        ("", "does not name one rule"),
        ("destructive,pg-lock both", "does not name one rule"),
        ("destructive", "gives no reason"),
        ("destructive <reason>", "gives no reason"),
        ("destructiv typo", "did you mean `destructive`?"),
        ("checksum mine", "`checksum` cannot be silenced"),
        ("pg-lock just in case", "no `pg-lock` finding to silence"),
    ] {
        let project = project("postgres", "");
        project.migrate_to("base", "CREATE TABLE t (id int PRIMARY KEY, a int);");
        project.hand_written("drop", &format!("\n-- yodel:allow {line}\nALTER TABLE t DROP a;"));
        assert_eq!(lint(&project)[..2], ["destructive error drop:3", "silence error drop:2"]);
        project.run(&["lint"]).says(cause);
    }
}

#[test]
fn levels_come_from_the_config() {
    let project = project("postgres", "");
    project.migrate_to("base", "CREATE TABLE t (id int PRIMARY KEY, a int, b int);");
    let id = project.migrate_to("drop", "CREATE TABLE t (id int PRIMARY KEY, b int);");
    assert_eq!(lint(&project), ["destructive error drop:5"]);
    configure(&project, "postgres", "lint.rules.destructive = 'warning'");
    assert_eq!(lint(&project), ["destructive warning drop:5"]);
    let listed = project.run(&["lint", "--rules"]).exits(0).says("warning (set)").says("SQLPG101");
    listed.never_says("SQLCH101");

    // A rule that is turned off leaves its silences alone.
    project.edit(&sql_file(&id), "ALTER TABLE", "-- yodel:allow destructive unused\nALTER TABLE");
    project.run(&["lint", "--update-checksum", &id]).exits(0);
    configure(&project, "postgres", "lint.rules.destructive = 'off'");
    assert!(lint(&project).is_empty());

    for (setting, cause) in [
        ("rules.fork = 'off'", "the level of `fork` is fixed"),
        ("rules.pg-lok = 'off'", "did you mean `pg-lock`?"),
        ("rules.pg-lock = 'warn'", "did you mean `warning`?"),
        ("naming.table = 'snakecase'", "expected snake_case"),
        ("naming.table = '(a'", "not a regex"),
    ] {
        configure(&project, "postgres", &format!("lint.{setting}"));
        project.run(&["lint"]).exits(1).says("yodel.toml:2").says(cause);
    }
}
