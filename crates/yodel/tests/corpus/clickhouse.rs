use std::fs;
use std::path::PathBuf;

use yodel_clickhouse::sql::split;
use yodel_testkit::clickhouse::oracle::{Oracle, Verdict, check_all};

use crate::{YODEL, entries};

fn check_each(check: impl Fn(&Oracle, &str) -> Verdict + Sync) {
    check_all(&entries("clickhouse"), |path: &PathBuf| {
        let schema = fs::read_to_string(path).unwrap();
        let mut oracle = Oracle::new(YODEL, &schema);
        oracle.has_stale_views = true;
        check(&oracle, &schema)
    });
}

#[test]
fn each_schema_is_built_from_its_file() {
    check_each(|oracle, schema| oracle.migrate_to(schema).map(drop));
}

#[test]
fn each_schema_is_adopted_from_a_server() {
    check_each(|oracle, schema| oracle.adopt(schema));
}

/// Takes the schema after every few statements as the next version. Where one leap would need a
/// manual step, such as a view dropped and made again for another table, it takes shorter ones.
#[test]
fn each_schema_is_reached_step_by_step() {
    check_each(|oracle, schema| {
        let ends: Vec<_> = split(schema).into_iter().map(|range| range.end).collect();
        let stride = (ends.len() / 25).max(3);
        let (mut reached, mut leap) = (0, stride);
        while reached < ends.len() {
            let next = (reached + leap).min(ends.len());
            let version = &schema[..ends[next - 1]];
            let at = |cause| format!("after statement {next}: {cause}");
            let sql = oracle.write_migration(version).map_err(at)?;
            if sql.contains("by hand") && leap > 1 {
                oracle.project.delete_migration(oracle.project.migrations().last().unwrap());
                leap /= 2;
                continue;
            }
            oracle.apply_and_check(version).map_err(|cause| at(format!("{cause}\n{sql}")))?;
            (reached, leap) = (next, stride);
        }
        Ok(())
    });
}
