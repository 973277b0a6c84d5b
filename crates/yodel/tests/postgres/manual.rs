//! The examples of the README and the docs, run as they stand.

use yodel_testkit::Project;

use crate::YODEL;

fn block<'a>(page: &'a str, language: &str, holding: &str) -> &'a str {
    let blocks = page
        .split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .collect::<Vec<_>>();
    blocks.into_iter().find(|block| block.contains(holding)).unwrap()
}

#[test]
fn the_readme_takes_a_new_user_to_an_applied_migration() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    // Not the usual port, which a developer's own emulator may have.
    let script = block(include_str!("../../../../README.md"), "sh", "yodel create")
        .replace("cd shop\n", &format!("cd shop\nsed -i s/:5439/:{port}/ yodel.toml\n"));
    let folder = Project::empty(YODEL);
    let (yodel, mut shell) = (folder.command(&[]), std::process::Command::new("bash"));
    shell
        .args([
            "-c",
            &format!(
                "yodel() {{ {YODEL:?} \"$@\"; }}; set -e; trap 'yodel emulator down' ERR\n{script}"
            ),
        ])
        .current_dir(folder.path());
    shell.envs(yodel.get_envs().filter_map(|(name, value)| Some((name, value?))));
    yodel_testkit::Run::from(shell.output().unwrap())
        .exits(0)
        .says("CREATE INDEX CONCURRENTLY")
        .says("No drift");
}

#[test]
fn a_test_case_sees_the_rows_after_a_backfill_and_can_fail() {
    let project = Project::new(YODEL, "dialect = 'postgres'");
    project.migrate_to("first-tables", "CREATE TABLE orders (id int PRIMARY KEY);");
    project.write("schema/schema.sql", "CREATE TABLE orders (id int PRIMARY KEY, region text);");
    project.write(
        "backfills/fill-region.json",
        block(include_str!("../../../../docs/data-steps.md"), "json", "batchSize"),
    );
    project.run(&["new", "fill-region", "--backfill"]).exits(0);
    let case = block(include_str!("../../../../docs/tools.md"), "toml", "[[case]]");
    project.write("tests/a.toml", case);
    project.run(&["test"]).exits(0).says("1 of 1 case passed");

    let wrong = case
        .replace("value = 2", "value = 3")
        .replace("duplicate key", "other words")
        .replace("[2, \"eu\"]", "[2, \"<us>\"]");
    project.write(
        "tests/b.toml",
        format!(
            "{wrong}{}",
            case.replace("INTO orders (id) VALUES (1), (2)", "INTO nowhere VALUES (1)")
        ),
    );
    project
        .run(&["test", "--junit", "report.xml"])
        .exits(3)
        .says("FAIL")
        .says("ERROR")
        .says("1 of 3 cases passed");
    let report = project.read("report.xml");
    assert_eq!(
        (
            report.matches("<failure ").count(),
            report.matches("<error ").count(),
            report.contains("<us>")
        ),
        (3, 1, false)
    );
}
