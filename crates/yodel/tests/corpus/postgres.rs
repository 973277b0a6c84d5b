use std::fs;
use std::path::{Path, PathBuf};

use yodel_testkit::Project;
use yodel_testkit::postgres::oracle::{Oracle, Verdict, check_all, loaded};
use yodel_testkit::postgres::{Server, server_of};

use crate::{YODEL, entries};

/// They refer to themselves, so `pg_dump` cannot load them again either.
const CIRCULAR_VIEWS: &str = "DROP VIEW test.infinite_recursion, test.self_recursive_view;";

/// A file as a schema folder can hold it. One whose `DO` blocks decide things is taken as dumped.
fn schema(path: &Path) -> Verdict<String> {
    let text = fs::read_to_string(path).unwrap();
    Ok(match path.file_stem().unwrap().to_str().unwrap() {
        "supabase_auth" => loaded(server_of(18), &text)?.dump_with(&["--schema-only"]),
        "postgrest" => format!("{text}\n{CIRCULAR_VIEWS}"),
        _ => text,
    })
}

#[test]
fn each_schema_is_built_from_its_file() {
    check_all(&entries("postgres"), |path| {
        Oracle::new(server_of(18), YODEL).migrate_to(&schema(path)?)
    });
}

#[test]
fn each_schema_is_adopted_from_a_server() {
    check_all(&entries("postgres"), |path| Oracle::new(server_of(18), YODEL).adopt(&schema(path)?));
}

#[test]
fn each_schema_is_recognised_on_a_server_that_psql_loaded() {
    check_all(&entries("postgres"), |path| {
        Oracle::new(server_of(18), YODEL).recognise(&schema(path)?)
    });
}

#[test]
fn no_schema_gets_a_lint_error() {
    check_all(&entries("postgres"), |path| {
        let project = Project::new(YODEL, "dialect = 'postgres'\nworkflow = 'declarative'");
        project.write("schema/schema.sql", schema(path)?);
        let run = project.run(&["lint"]);
        if run.code == Some(0) {
            Ok(())
        } else {
            Err(run
                .text()
                .lines()
                .filter(|line| line.contains("error"))
                .collect::<Vec<_>>()
                .join("\n"))
        }
    });
}

fn pairs() -> Vec<(String, PathBuf)> {
    entries("pairs")
        .into_iter()
        .flat_map(|(source, _)| entries(&format!("pairs/{source}")))
        .collect()
}

fn sides(pair: &Path) -> [String; 2] {
    let read = |name: &str| fs::read_to_string(pair.join(name));
    ["old.sql", "new.sql"].map(|side| {
        format!("{}\n;\n{}", read("setup.sql").unwrap_or_default(), read(side).unwrap())
    })
}

fn there_and_back(server: &Server, sides: &[String; 2]) -> Verdict {
    let declarable = |side: &String| match side.contains("EXECUTE format(") {
        true => loaded(server, side).map(|database| database.dump_with(&["--schema-only"])),
        false => Ok(side.clone()),
    };
    let (old, new) = (&declarable(&sides[0])?, &declarable(&sides[1])?);
    let oracle = Oracle::new(server, YODEL);
    [("old", old), ("forwards", new), ("backwards", old)].into_iter().try_for_each(
        |(way, schema)| oracle.migrate_to(schema).map_err(|cause| format!("{way}: {cause}")),
    )
}

/// Its sides differ only in how the partitions came about. 18 then makes up other names for
/// their NOT NULLs, and refuses to rename them.
const ATTACHED_OR_CREATED: &str = "create_table__issue_495_partition_constraint_convergence";

fn only_names_differ(cause: &str) -> bool {
    let words = |part: usize| -> Vec<_> {
        let dump = cause.split("\n--- ").nth(part).unwrap_or_default().split_whitespace().skip(1);
        dump.filter(|word| *word != "CONSTRAINT" && !word.ends_with("_not_null")).collect()
    };
    cause.contains("the dumps differ") && words(1) == words(2)
}

#[test]
fn each_pair_migrates_both_ways_on_18() {
    check_all(&pairs(), |pair| match there_and_back(server_of(18), &sides(pair)) {
        Err(cause) if pair.ends_with(ATTACHED_OR_CREATED) && only_names_differ(&cause) => Ok(()),
        verdict => verdict,
    });
}

#[test]
fn each_pair_that_loads_on_14_migrates_both_ways_there() {
    check_all(&pairs(), |pair| {
        let sides = sides(pair);
        let loads = sides.iter().all(|side| loaded(server_of(14), side).is_ok());
        if loads { there_and_back(server_of(14), &sides) } else { Ok(()) }
    });
}
