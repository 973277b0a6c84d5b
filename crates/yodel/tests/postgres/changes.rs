//! The cases of `changes.sql`, by the oracle.

use yodel_testkit::postgres::oracle::{Oracle, check_all};
use yodel_testkit::postgres::{server, server_of};

use crate::YODEL;

struct Case {
    old: String,
    new: String,
    rows: String,
    oldest_major: u32,
}

fn cases() -> Vec<(String, Case)> {
    let case = |text: &str| {
        let (name, text) = text.split_once('\n').unwrap();
        let (text, oldest) = text.split_once("-- only ").unwrap_or((text, "14"));
        let (schemas, rows) = text.split_once("-- rows\n").unwrap_or((text, ""));
        let side = |own: &str, other: &str| {
            let lines = schemas.lines().filter(|line| !line.starts_with(other));
            lines.map(|line| line.strip_prefix(own).unwrap_or(line)).collect::<Vec<_>>().join("\n")
        };
        (
            name.to_owned(),
            Case {
                old: side("- ", "+ "),
                new: side("+ ", "- "),
                rows: rows.to_owned(),
                oldest_major: oldest.trim().parse().unwrap(),
            },
        )
    };
    include_str!("changes.sql").split("-- case: ").skip(1).map(case).collect()
}

fn there_and_back(major: u32) {
    let mut cases = cases();
    cases.retain(|(_, case)| case.oldest_major <= major);
    check_all(&cases, |case| {
        let oracle = Oracle::new(server_of(major), YODEL);
        oracle.migrate_to(&case.old)?;
        oracle.database.execute(&case.rows);
        oracle.migrate_to(&case.new).map_err(|cause| format!("forwards: {cause}"))?;
        oracle.migrate_to(&case.old).map_err(|cause| format!("backwards: {cause}"))
    });
}

#[test]
fn each_case_migrates_both_ways_on_18() {
    there_and_back(18);
}

#[test]
fn each_case_migrates_both_ways_on_14() {
    there_and_back(14);
}

#[test]
fn each_case_is_adopted() {
    let mut cases = cases();
    cases.retain(|(_, case)| case.oldest_major <= server().major());
    check_all(&cases, |case| Oracle::new(server(), YODEL).adopt(&case.new));
}

#[test]
fn each_case_is_recognised_on_a_server_that_psql_loaded() {
    let mut cases = cases();
    cases.retain(|(_, case)| case.oldest_major <= server().major());
    check_all(&cases, |case| Oracle::new(server(), YODEL).recognise(&case.new));
}
