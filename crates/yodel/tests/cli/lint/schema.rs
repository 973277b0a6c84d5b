//! The schema rules, and where their findings stand.

use super::schema_cases::{CLICKHOUSE, POSTGRES};
use super::{configure, lint, project, sql_file, trips};

fn hold(dialect: &str, settings: &str, cases: &[(&str, &str, &str, &str)]) {
    let project = project(dialect, &format!("workflow = 'declarative'\n{settings}"));
    let mut wrong = Vec::new();
    for (rule, template, tripping, near_miss) in cases {
        for (filling, should_trip) in [(tripping, true), (near_miss, false)] {
            let sql = template.replace('@', filling);
            project.write("schema/schema.sql", &sql);
            let found = lint(&project);
            let is_placed = found.iter().all(|finding| finding.ends_with("schema/schema.sql:1"));
            let blocks = found.iter().any(|finding| finding.contains(" error "));
            if trips(&found, rule) != should_trip || !is_placed || (blocks && !should_trip) {
                wrong.push(format!("{rule} should trip: {should_trip}, but {found:?} in: {sql}"));
            }
        }
    }
    let listed = project.run(&["lint", "--rules", "--json"]).json();
    let ids = listed["rules"].as_array().unwrap().iter().map(|rule| rule["id"].as_str().unwrap());
    let untried = ids.filter(|id| id.starts_with("SQL") && cases.iter().all(|case| case.0 != *id));
    wrong.extend(untried.map(|id| format!("{id} has no case")));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn each_postgres_rule_trips_and_spares_its_near_miss() {
    hold("postgres", "lint.postgres_version = 17\nlint.provider = 'rds'", POSTGRES);
}

#[test]
fn each_clickhouse_rule_trips_and_spares_its_near_miss() {
    hold("clickhouse", "", CLICKHOUSE);
}

#[test]
fn a_flaw_is_reported_once_where_it_came_in_until_it_is_put_right() {
    let project = project("postgres", "lint.rules.unmigrated = 'off'");
    project.hand_written("first", "CREATE TABLE p (id int PRIMARY KEY);\nCREATE TABLE t (\n  id int PRIMARY KEY,\n  p int REFERENCES p\n);");
    project.hand_written("second", "ALTER TABLE t ADD n int;\nALTER TABLE t ADD at timestamp;");
    project.run(&["checkpoint", "squash"]).exits(0);
    assert_eq!(lint(&project), ["SQLPG102 warning first:4", "SQLPG104 warning second:2"]);
    project.hand_written("third", "CREATE INDEX CONCURRENTLY i ON t (p);");
    assert_eq!(lint(&project), ["SQLPG104 warning second:2"]);
    let id = project.hand_written("fourth", "DROP INDEX CONCURRENTLY i;");
    assert_eq!(lint(&project)[1..], ["SQLPG102 warning fourth:1"]);
    project.edit(&sql_file(&id), "DROP", "-- yodel:allow SQLPG102 p never loses rows\nDROP");
    project.run(&["lint", "--update-checksum", &id]).exits(0);
    assert_eq!(lint(&project)[1..], ["SQLPG102 silenced fourth:2"]);
}

#[test]
fn a_rule_that_cannot_be_sure_does_not_block() {
    let project = project("postgres", "workflow = 'declarative'");
    let table = "CREATE TABLE t (id int PRIMARY KEY, at geometry DEFAULT st_point(0, 0));";
    project.write("schema/schema.sql", table);
    assert!(lint(&project).contains(&"SQLPG119 error schema/schema.sql:1".to_owned()));
    project.write("schema/extensions.sql", "CREATE EXTENSION postgis;");
    project.run(&["lint"]).exits(0);
}

#[test]
fn naming_judges_only_new_names_that_a_person_chose() {
    let conventions = "[lint]\nrules.unmigrated = 'off'\n[lint.naming]\ntable = 'PascalCase'\n\
        column = 'snake_case'\nindex = 'ix_.+'\nconstraint = 'ck_.+|pk_.+'";
    let project = project("postgres", conventions);
    let good = "CREATE TABLE \"Orders\" (id int PRIMARY KEY, net_total int CHECK (net_total > 0));\n\
        CREATE INDEX ON \"Orders\" (net_total);";
    project.migrate_to("good", good);
    assert_eq!(lint(&project), [""; 0]);
    project.hand_written(
        "bad",
        "CREATE TABLE items (\nid int CONSTRAINT pk_items PRIMARY KEY,\n\"unitPrice\" int,\n\
         CONSTRAINT positive CHECK (id > 0));\nCREATE INDEX my_ix_price ON items (\"unitPrice\");",
    );
    assert_eq!(lint(&project), [1, 3, 4, 5].map(|line| format!("naming error bad:{line}")));

    let project = super::project("clickhouse", "");
    project.migrate_to("bad", "CREATE TABLE e (userId Int32) ENGINE = MergeTree ORDER BY userId;");
    for (convention, misses) in [("camelCase", false), ("snake_case", true)] {
        configure(&project, "clickhouse", &format!("lint.naming.column = '{convention}'"));
        assert_eq!(trips(&lint(&project), "naming"), misses);
    }
}
