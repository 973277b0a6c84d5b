//! A team at work on one chain, at random: every environment must end at the declared schema,
//! with each step run exactly once.

use fastrand::Rng;
use yodel_testkit::{Project, Run};

/// What differs between the dialects.
pub struct Setting<'a> {
    pub dialect: &'a str,
    /// Ends a `CREATE TABLE`.
    pub engine: &'a str,
    /// The rest of each environment's section in `yodel.toml`.
    pub environments: [String; 2],
    /// Runs SQL in an environment, and returns its rows.
    pub rows: &'a dyn Fn(usize, &str) -> Vec<String>,
    /// Lists the columns as `table.column`.
    pub columns: &'a str,
}

const ENVIRONMENTS: [&str; 2] = ["one", "two"];

/// A migration that a branch holds, with its schema file.
struct Change {
    name: String,
    id: String,
    declaration: String,
    column: String,
}

struct Team<'a> {
    setting: &'a Setting<'a>,
    project: Project,
    random: Rng,
    written: usize,
    merged: Vec<Change>,
    branches: Vec<Change>,
}

pub fn work(binary: &str, setting: &Setting, seed: u64, actions: usize) {
    let mut config = format!("dialect = {:?}\n", setting.dialect);
    for (name, rest) in ENVIRONMENTS.iter().zip(&setting.environments) {
        config += &format!("[environments.{name}]\ngate = \"never\"\n{rest}\n");
    }
    let project = Project::new(binary, &config);
    let tables = ["ran", "traps", "shared"]
        .map(|name| format!("CREATE TABLE {name} (name text){};", setting.engine));
    project.migrate_to("base", &tables.join("\n"));
    let (merged, branches) = (Vec::new(), Vec::new());
    let mut team =
        Team { setting, project, random: Rng::with_seed(seed), written: 0, merged, branches };
    team.apply(0);
    for round in 0..actions {
        // The second environment joins late, so that it may start from a checkpoint.
        let environment = if round < actions / 2 { 0 } else { team.random.usize(..2) };
        let action = team.random.usize(..10);
        println!("seed {seed}, round {round}: action {action} in {environment}");
        match action {
            0 => team.commit(),
            1 | 2 => team.branch(),
            3 | 4 => team.merge(),
            5 => team.checkpoint(),
            6 => team.apply(environment),
            7 => team.fail(environment),
            8 => team.revert(environment),
            _ => team.repair(),
        }
    }
    while !team.branches.is_empty() {
        team.merge();
    }
    team.verify();
}

impl Team<'_> {
    /// A migration that adds a table or a column, between two steps that each leave a row.
    /// The second fails where `traps` holds its name.
    fn write(&mut self) -> Change {
        self.written += 1;
        let name = format!("m{:03}", self.written);
        let (declaration, column) = match self.random.bool() {
            true => (
                format!("CREATE TABLE {name} (name text){};", self.setting.engine),
                format!("{name}.name"),
            ),
            false => {
                (format!("ALTER TABLE shared ADD COLUMN {name} int;"), format!("shared.{name}"))
            }
        };
        self.project.write("schema/work.sql", &declaration);
        let written = self.project.run(&["new", &name, "--json"]).exits(0).json();
        let id = written["migration"]["id"].as_str().unwrap().to_owned();
        self.project.write("schema/work.sql", "");
        let sql = format!(
            "INSERT INTO ran VALUES ('{name}-first');\n{}\n\
             INSERT INTO ran SELECT '{name}-last' FROM traps WHERE name = '{name}' \
             HAVING 7 % (1 - count(*)) = 0;\n",
            self.project.sql_of(&id)
        );
        self.edit(&id, &sql);
        Change { name, id, declaration, column }
    }

    fn edit(&self, id: &str, sql: &str) {
        self.project.write(&format!("migrations/{id}/migration.sql"), sql);
        self.project.run(&["lint", "--update-checksum", id]).exits(0);
    }

    fn declare(&mut self, change: Change) {
        self.project.write(&format!("schema/t{:03}.sql", self.merged.len()), &change.declaration);
        self.merged.push(change);
    }

    fn commit(&mut self) {
        let change = self.write();
        self.declare(change);
    }

    fn branch(&mut self) {
        let change = self.write();
        self.project.rename_migration(&change.id, &format!(".{}", change.id));
        self.branches.push(change);
    }

    fn merge(&mut self) {
        if self.branches.is_empty() {
            return self.commit();
        }
        let change = self.branches.remove(self.random.usize(..self.branches.len()));
        self.project.rename_migration(&format!(".{}", change.id), &change.id);
        self.declare(change);
        let run = self.project.run(&["rebase", "--env", "one", "--env", "two"]);
        if run.code == Some(4) {
            self.project.follow(&run.says("move the other branch"), "rebase").exits(0);
        } else {
            run.exits(0);
        }
        self.settle_order();
    }

    /// ClickHouse keeps the order of columns, which a rebase may leave other than declared.
    fn settle_order(&mut self) {
        self.written += 1;
        let run =
            self.project.run(&["new", &format!("m{:03}-order", self.written), "--json"]).exits(0);
        let steps = run.json()["migration"]["steps"].as_array().cloned().unwrap_or_default();
        assert!(steps.iter().all(|step| step["rules"][0]["id"] == "SQLCH209"), "{}", run.text());
    }

    fn checkpoint(&mut self) {
        self.commit();
        self.written += 1;
        let name = format!("m{:03}-checkpoint", self.written);
        self.project.run(&["checkpoint", &name, "--carry-rows"]).exits(0);
    }

    /// Runs a command, and again once approved if the gate stops it.
    fn approved(&self, arguments: &[&str]) -> Run {
        let run = self.project.run(arguments);
        if run.code != Some(3) {
            return run;
        }
        let named = run.named_command("approve");
        let approval: Vec<_> =
            ["ledger"].into_iter().chain(named.iter().map(String::as_str)).collect();
        self.project.run(&approval).exits(0);
        self.project.run(arguments)
    }

    fn apply(&self, environment: usize) {
        self.approved(&["apply", ENVIRONMENTS[environment]]).exits(0);
    }

    /// Applies a new migration, which fails at its last step or not at all. Returns its index.
    fn apply_new(&mut self, environment: usize, fails: bool) -> usize {
        self.apply(environment);
        self.commit();
        let name = &self.merged.last().unwrap().name;
        if fails {
            (self.setting.rows)(environment, &format!("INSERT INTO traps VALUES ('{name}')"));
        }
        self.approved(&["apply", ENVIRONMENTS[environment]]).exits(i32::from(fails));
        (self.setting.rows)(environment, "TRUNCATE TABLE traps");
        self.merged.len() - 1
    }

    fn fail(&mut self, environment: usize) {
        self.apply_new(environment, true);
        self.project.run(&["status", ENVIRONMENTS[environment]]).exits(3);
    }

    fn revert(&mut self, environment: usize) {
        let fails = self.random.bool();
        let index = self.apply_new(environment, fails);
        let Change { name, id, column, .. } = &self.merged[index];
        self.project.write("undo.sql", format!("DELETE FROM ran WHERE name LIKE '{name}-%';"));
        self.approved(&["revert", ENVIRONMENTS[environment], id, "--step", "undo.sql"]).exits(0);
        assert!(!(self.setting.rows)(environment, self.setting.columns).contains(column));
    }

    fn repair(&mut self) {
        let Some(change) = self.random.choice(&self.merged) else { return };
        self.edit(&change.id, &(self.project.sql_of(&change.id) + "-- a remark\n"));
        for name in ENVIRONMENTS {
            let status = self.project.run(&["status", name]);
            if status.code == Some(4) {
                self.project.follow(&status, "repair").exits(0);
            }
        }
    }

    fn verify(&self) {
        let sorted = |mut rows: Vec<String>| {
            rows.sort();
            rows
        };
        let marks = |change: &Change| ["first", "last"].map(|end| format!("{}-{end}", change.name));
        let marks = sorted(self.merged.iter().flat_map(marks).collect());
        let added = self.merged.iter().map(|change| change.column.clone());
        let columns = sorted(
            added.chain(["ran.name", "traps.name", "shared.name"].map(Into::into)).collect(),
        );
        for (environment, name) in ENVIRONMENTS.into_iter().enumerate() {
            self.apply(environment);
            assert_eq!(sorted((self.setting.rows)(environment, "SELECT name FROM ran")), marks);
            assert_eq!(sorted((self.setting.rows)(environment, self.setting.columns)), columns);
            self.project.run(&["status", name]).exits(0);
            self.project.run(&["drift", name]).exits(0);
            self.project.run(&["lint", "--env", name]).exits(0).never_says("unmigrated");
        }
    }
}
