//! The cases of `changes.sql`, by the oracle.

use yodel_testkit::clickhouse::oracle::{Oracle, Verdict, check_all};

use crate::YODEL;

#[derive(Default)]
struct Case {
    old: String,
    new: String,
    rows: Vec<String>,
    /// The label of each step on the way there.
    steps: String,
    /// Queries, each with what it gives afterwards.
    gives: Vec<(String, String)>,
    is_manual: bool,
    is_one_way: bool,
}

fn cases() -> Vec<(String, Case)> {
    let case = |text: &str| {
        let (name, text) = text.split_once('\n').unwrap();
        let mut case = Case::default();
        for line in text.lines() {
            match line.split_once(' ').unwrap_or_default() {
                ("-", old) => case.old += &format!("{old}\n"),
                ("+", new) => case.new += &format!("{new}\n"),
                ("INSERT", _) => case.rows.push(line.to_owned()),
                ("--", "manual") => case.is_manual = true,
                ("--", "one way") => case.is_one_way = true,
                ("--", note) => match note.split_once(" gives ") {
                    Some((query, result)) => case.gives.push((query.to_owned(), result.to_owned())),
                    None => {
                        case.steps = note.strip_prefix("steps: ").unwrap().replace("CH", "SQLCH")
                    }
                },
                _ => [&mut case.old, &mut case.new]
                    .into_iter()
                    .for_each(|side| *side += &format!("{line}\n")),
            }
        }
        (name.to_owned(), case)
    };
    include_str!("changes.sql").split("-- case: ").skip(1).map(case).collect()
}

fn there_and_back(case: &Case) -> Verdict {
    let oracle = Oracle::new(YODEL, &format!("{}{}", case.old, case.new));
    oracle.migrate_to(&case.old)?;
    case.rows.iter().for_each(|insert| oracle.database.execute(insert));
    let sql = match case.is_manual {
        true => oracle.write_migration(&case.new)?,
        false => oracle.migrate_to(&case.new).map_err(|cause| format!("forwards: {cause}"))?,
    };
    let labels = sql.lines().filter_map(|line| Some(&line[line.find(": SQLCH")? + 2..]));
    let labels = labels.collect::<Vec<_>>().join(", ");
    if labels != case.steps {
        return Err(format!("the steps are {}\n{sql}", labels.replace("SQLCH", "CH")));
    }
    if case.is_manual {
        let (before, run) = (oracle.database.dump(), oracle.project.run(&["apply", "dev"]));
        return if run.code == Some(2) && oracle.database.dump() == before {
            Ok(())
        } else {
            Err(run.text())
        };
    }
    for (query, expected) in &case.gives {
        let found = oracle.database.try_rows(query)?.join(" ");
        if found != expected.replace("nothing", "") {
            return Err(format!("{query} gives {found}\n{sql}"));
        }
    }
    match case.is_one_way {
        true => Ok(()),
        false => {
            oracle.migrate_to(&case.old).map(drop).map_err(|cause| format!("backwards: {cause}"))
        }
    }
}

#[test]
fn each_case_is_classified_and_migrates_both_ways() {
    check_all(&cases(), there_and_back);
}

#[test]
fn each_case_is_adopted() {
    let mut cases = cases();
    // Adoption takes only the database in the URL.
    cases.retain(|(_, case)| !case.new.contains("CREATE DATABASE") && !case.is_manual);
    check_all(&cases, |case| Oracle::new(YODEL, &case.new).adopt(&case.new));
}

#[test]
fn every_rule_of_the_schema_has_a_case() {
    use yodel_core::Dialect;
    let (cases, rules) = (cases(), yodel_clickhouse::Clickhouse.rulebook().changes);
    let ids = rules.iter().map(|page| page.rule.id).filter(|id| !id.starts_with("SQLCH27"));
    let untried: Vec<_> =
        ids.filter(|id| cases.iter().all(|(_, case)| !case.steps.contains(id))).collect();
    assert_eq!(untried, [""; 0]);
}
