//! A team's repository, its remote, and the databases `staging` and `prod`.

use std::cell::RefCell;

use yodel_testkit::postgres::{Database, database};
use yodel_testkit::{Project, Run};

use crate::YODEL;

pub const ORDERS: &str = "CREATE TABLE orders (id bigint PRIMARY KEY, note text);\n";
pub const WITH_TOTAL: &str = "CREATE TABLE orders (id bigint PRIMARY KEY, note text, total int);\n";
pub const WITHOUT_NOTE: &str = "CREATE TABLE orders (id bigint PRIMARY KEY);\n";

pub const SIGNERS: &str = ".yodel/allowed_signers";
pub const SEALED: &str = "approval = \"sealed\"";
pub const ON_DESTRUCTIVE: &str = "gate = \"on-destructive\"";
pub const WAVES: &str = "waves = [\"staging\", \"prod\"]";
pub const NO_DROPS: &str = "[policy]\noverriders = [\"ada\"]\n\
    [[policy.rules]]\nid = \"no-drops\"\nenvironments = [\"prod\"]\nrefuse.destructive = true\n";

pub struct Shop {
    pub staging: Database<'static>,
    pub prod: Database<'static>,
    /// A developer's clone.
    pub work: Project,
    /// Holds the bare remote and people's keys.
    outside: Project,
    /// Where `main` was before the last push.
    pub before: RefCell<String>,
}

impl Shop {
    /// `top` stands at the top of the config, and `prod` under `[environments.prod]`. Nothing is
    /// committed yet.
    pub fn uncommitted(top: &str, prod: &str) -> Self {
        let (work, outside) = (Project::new(YODEL, ""), Project::empty(YODEL));
        outside.git(&["init", "-q", "--bare", "--template=", "--initial-branch=main", "shop.git"]);
        let shop = Self {
            staging: database(),
            prod: database(),
            work,
            outside,
            before: "".to_owned().into(),
        };
        let remote = format!("file://{}/shop.git", shop.outside.path().display());
        shop.work.git(&["remote", "add", "origin", &remote]);
        shop.configure(top, prod);
        shop
    }

    /// With the config and the keys of `ada` and `bob` pushed, and no migration.
    pub fn new(top: &str, prod: &str) -> Self {
        let shop = Self::uncommitted(top, prod);
        if prod.contains(SEALED) {
            shop.work.write(SIGNERS, shop.signer("ada") + &shop.signer("bob"));
        }
        shop.push();
        shop
    }

    /// With [`ORDERS`] applied to both databases, so that their histories remember the rules.
    pub fn running(top: &str, prod: &str) -> Self {
        let shop = Self::new(top, prod);
        shop.release("orders", ORDERS);
        shop.work.run(&["apply", "staging"]).exits(0);
        match prod.contains(SEALED) {
            true => drop(shop.seal("ada", "ada").exits(0)),
            false => drop(shop.work.approve("prod")),
        }
        shop.work.run(&["apply", "prod"]).exits(0);
        shop
    }

    pub fn configure(&self, top: &str, prod: &str) {
        let (staging_url, prod_url) = (self.staging.url(), self.prod.url());
        let config = format!(
            "dialect = \"postgres\"\n{top}\n\
             [environments.staging]\nurl = {staging_url:?}\ngate = \"never\"\n\
             [environments.prod]\nurl = {prod_url:?}\n{prod}\n"
        );
        self.work.write("yodel.toml", config);
    }

    pub fn remote(&self) -> String {
        self.work.git(&["remote", "get-url", "origin"])
    }

    pub fn commit(&self) {
        self.work.git(&["add", "--all"]);
        self.work.git(&["commit", "-q", "--allow-empty", "-m", "Change"]);
    }

    /// To be called before `main` moves on the remote.
    pub fn note_tip(&self) {
        let listing = self.work.git(&["ls-remote", "origin", "refs/heads/main"]);
        self.before.replace(listing.split('\t').next().unwrap().to_owned());
    }

    /// Pushes `main` as it is committed.
    pub fn publish(&self) {
        self.note_tip();
        self.work.git(&["push", "-q", "origin", "main"]);
    }

    pub fn push(&self) {
        self.commit();
        self.publish();
    }

    /// Writes the migration to `schema` and pushes it. Returns its id.
    pub fn release(&self, name: &str, schema: &str) -> String {
        let id = self.work.migrate_to(name, schema);
        self.push();
        id
    }

    pub fn clone_with(&self, flags: &[&str]) -> Project {
        let clone = Project::empty(YODEL);
        clone.git(&[&["clone", "-q", "--template="], flags, &[&self.remote(), "."]].concat());
        clone
    }

    /// The fresh clone of a CI job that the last push started.
    pub fn job(&self) -> Project {
        let mut job = self.clone_with(&[]);
        job.git(&["checkout", "-q", "--detach"]);
        job.set_variable("CI_COMMIT_REF_NAME", "main");
        job.set_variable("CI_COMMIT_BEFORE_SHA", &self.before.borrow());
        job
    }

    /// `yodel apply prod` in such a job.
    pub fn deploy(&self) -> Run {
        self.job().run(&["apply", "prod"])
    }

    /// The path of a person's private key, which is made at its first use.
    pub fn key(&self, name: &str) -> String {
        let kind = if name == "bob" { "ecdsa" } else { "ed25519" };
        let make = format!("[ -e {name} ] || ssh-keygen -q -t {kind} -N '' -f {name}");
        self.outside.shell(&make).exits(0);
        format!("{}/{name}", self.outside.path().display())
    }

    pub fn public_key(&self, name: &str) -> String {
        std::fs::read_to_string(self.key(name) + ".pub").unwrap()
    }

    /// A person's line in the signers file.
    pub fn signer(&self, name: &str) -> String {
        format!("{name} {}", self.public_key(name))
    }

    pub fn digest(&self, environment: &str) -> String {
        self.work.run(&["apply", environment, "--digest"]).exits(0).stdout.trim().to_owned()
    }

    /// Approves prod's plan in the name of `actor`, sealed with the key called `key`.
    pub fn seal(&self, actor: &str, key: &str) -> Run {
        let (digest, key) = (self.digest("prod"), self.key(key));
        self.work
            .run(&["ledger", "approve", "prod", "--plan", &digest, "--actor", actor, "--key", &key])
    }

    /// An environment's ledger, as the remote has it.
    pub fn ledger(&self, environment: &str) -> Vec<serde_json::Value> {
        let file = format!("yodel/lifecycle:environments/{environment}/000000.jsonl");
        let text = self.outside.git(&["-C", "shop.git", "show", &file]);
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Changes the ledger's files as anyone can who may push.
    pub fn edit_ledger(&self, edit: impl FnOnce(&Project)) {
        let clone = self.clone_with(&["--branch", "yodel/lifecycle"]);
        edit(&clone);
        clone.git(&["add", "--all"]);
        clone.git(&["commit", "-q", "-m", "Edit"]);
        clone.git(&["push", "-q"]);
    }

    /// Runs `attempt`, and fails if prod's schema is not as it was.
    #[track_caller]
    pub fn unchanged<T>(&self, attempt: impl FnOnce() -> T) -> T {
        let before = columns(&self.prod);
        let outcome = attempt();
        assert_eq!(columns(&self.prod), before, "prod was changed");
        outcome
    }

    /// Deploys, which must end with `code` and leave prod alone.
    #[track_caller]
    pub fn held(&self, code: i32) -> Run {
        self.unchanged(|| self.deploy().exits(code))
    }
}

/// The columns of the table `orders`, joined by commas.
pub fn columns(database: &Database) -> String {
    database.value(
        "SELECT string_agg(column_name, ',' ORDER BY ordinal_position) \
         FROM information_schema.columns WHERE (table_schema, table_name) = ('public', 'orders')",
    )
}

/// The printed `yodel approve …` command, as a line of shell.
#[track_caller]
pub fn approve_line(run: &Run) -> String {
    format!("yodel {}", run.named_command("approve").join(" "))
}
