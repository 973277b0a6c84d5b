//! Against a real Gitea. `ada` writes each change, and `bob` and `cy` may review it.

use serde_json::{Value, json};
use yodel_testkit::gitea::{Repository, repository};
use yodel_testkit::{Project, Run, wait_until};

use super::{PROD_WAVE, REVIEWED, in_job};
use crate::shop::*;

struct Hosted {
    shop: Shop,
    forge: Repository,
}

impl Hosted {
    fn new(prod: &str) -> Self {
        let (shop, forge) = (Shop::uncommitted(PROD_WAVE, prod), repository());
        shop.work.git(&["remote", "set-url", "origin", &forge.git_url()]);
        let workflow =
            "on: workflow_dispatch\njobs:\n  a:\n    runs-on: none\n    steps: [run: ls]\n";
        shop.work.write(".gitea/workflows/yodel-apply.yml", workflow);
        shop.push();
        Self { shop, forge }
    }

    fn job(&self, clone: Project, git_ref: &str) -> Project {
        let mut job = in_job(clone, "forgejo", &self.forge.api_url(), &self.forge.name);
        job.set_variable("GITHUB_TOKEN", self.forge.token("ada"));
        job.set_variable("GITHUB_REF", git_ref);
        job.set_variable("YODEL_WORKFLOW", "yodel-apply.yml");
        job
    }

    /// Pushes the work tree to pull request 1, and runs its jobs.
    fn propose(&self) -> Run {
        let work = &self.shop.work;
        let is_new = work.git(&["branch", "--list", "feature"]).is_empty();
        work.git(&["switch", "-qC", "feature"]);
        self.shop.commit();
        work.git(&["push", "-q", "origin", "feature"]);
        let request = json!({ "title": "Orders", "head": "feature", "base": "main" });
        wait_until("the pull request opens", || {
            !is_new || self.forge.try_call("ada", "POST", "pulls", request.clone()).is_ok()
        });
        let head = work.git(&["rev-parse", "HEAD"]);
        wait_until("the pull request has the push", || {
            work.git(&["ls-remote", "origin", "refs/pull/1/head"]).starts_with(&head)
        });
        let mut job = self.job(self.shop.clone_with(&["--branch", "feature"]), "refs/pull/1/head");
        job.set_variable("GITHUB_BASE_REF", "main");
        job.shell("yodel plan prod --comment; yodel ledger record-plans")
    }

    fn review(&self, user: &str, event: &str) -> Result<Value, String> {
        let head = self.shop.work.git(&["rev-parse", "feature"]);
        let review = json!({ "event": event, "body": "Seen", "commit_id": head });
        self.forge.try_call(user, "POST", "pulls/1/reviews", review)
    }

    fn merge(&self, style: &str) {
        self.shop.note_tip();
        wait_until("the pull request can be merged", || {
            self.forge.try_call("ada", "POST", "pulls/1/merge", json!({ "Do": style })).is_ok()
        });
    }

    fn deploy(&self) -> Run {
        self.job(self.shop.job(), "refs/heads/main").run(&["apply", "prod"])
    }

    #[track_caller]
    fn held(&self, why: &str) {
        self.shop.unchanged(|| self.deploy().exits(3).says(why));
    }

    fn comments(&self) -> Vec<String> {
        let comments = self.forge.get("issues/1/comments");
        comments
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["body"].as_str().unwrap().into())
            .collect()
    }
}

fn proposed() -> Hosted {
    let hosted = Hosted::new(REVIEWED);
    hosted.shop.work.migrate_to("orders", ORDERS);
    hosted.propose().exits(0).says("The comment on #1 is posted");
    hosted
}

#[test]
fn a_reviewed_pull_request_is_applied_however_it_is_merged() {
    for style in ["merge", "squash", "rebase"] {
        let hosted = proposed();
        hosted.shop.work.migrate_to("total", WITH_TOTAL);
        hosted.propose().exits(0).says("is updated");
        let comments = hosted.comments();
        assert!(comments.len() == 1 && comments[0].contains("total int"), "{comments:?}");

        // Gitea gives these lists in pages of two.
        for (user, event) in [("bob", "REQUEST_CHANGES"), ("cy", "COMMENT"), ("bob", "APPROVED")] {
            hosted.review(user, event).unwrap();
        }
        hosted.shop.work.git(&["switch", "-q", "main"]);
        hosted.shop.push();
        hosted.merge(style);
        hosted.deploy().exits(0).says("approved by bob (review of #1)");
        assert_eq!(columns(&hosted.shop.prod), "id,note,total");
        hosted.shop.job().run(&["report", "prod"]).exits(0);
    }
}

#[test]
fn neither_the_author_nor_a_stranger_approves() {
    let hosted = proposed();
    assert!(hosted.review("ada", "APPROVED").is_err(), "Gitea refuses this itself");
    hosted.review("eve", "APPROVED").unwrap();
    hosted.merge("merge");
    hosted.held("no writer other than its author, ada, approved it");
}

#[test]
fn a_review_of_an_earlier_commit_holds_it_back() {
    let hosted = proposed();
    hosted.review("bob", "APPROVED").unwrap();
    hosted.shop.work.migrate_to("total", WITH_TOTAL);
    hosted.propose().exits(0);
    hosted.merge("merge");
    hosted.held("bob approved an earlier commit");
}

#[test]
fn a_standing_request_for_changes_holds_it_back() {
    let hosted = proposed();
    hosted.review("cy", "REQUEST_CHANGES").unwrap();
    hosted.review("bob", "APPROVED").unwrap();
    hosted.review("cy", "COMMENT").unwrap();
    hosted.merge("merge");
    hosted.held("cy has requested changes");
}

#[test]
fn a_plan_that_moved_after_its_review_waits_for_a_person_who_then_starts_the_job() {
    let hosted = proposed();
    hosted.review("bob", "APPROVED").unwrap();
    hosted.merge("squash");
    hosted.shop.prod.execute("CREATE TABLE stray ()");
    hosted.held("table public.stray appeared on the server");

    let runs = || hosted.forge.get("actions/runs")["total_count"].clone();
    let mut laptop = hosted.shop.clone_with(&[]);
    let untokened = laptop.at_terminal("yodel approve prod", "prod").exits(3);
    untokened.says("there is no token for Forgejo").never_says(hosted.forge.token("ada"));
    assert_eq!(runs(), 0);

    laptop.set_variable("FORGEJO_TOKEN", hosted.forge.token("bob"));
    laptop.run(&["ledger", "resume"]).exits(0).says("was started again");
    laptop.run(&["ledger", "resume"]).exits(0).says("No job waits");
    assert_eq!(runs(), 1);
    laptop.at_terminal("yodel approve prod", "prod").exits(0).says("was started again");
    assert_eq!(runs(), 2);
    hosted.deploy().exits(0);
}

#[test]
fn a_strangers_marker_is_left_alone_and_a_commit_with_no_plan_says_so() {
    let hosted = proposed();
    let own = &hosted.forge.get("issues/1/comments")[0]["id"];
    hosted.forge.call("ada", "DELETE", &format!("issues/comments/{own}"), Value::Null);
    let marker = "<!-- yodel:plan env=prod -->";
    hosted.forge.call("eve", "POST", "issues/1/comments", json!({ "body": marker }));
    hosted.propose().exits(0).says("is posted");

    let id = &hosted.shop.work.migrations()[0];
    hosted.shop.work.write(&format!("migrations/{id}/migration.sql"), "CREATE TABLE (");
    hosted.propose().exits(1);
    let comments = hosted.comments();
    assert!(comments[0] == marker && comments[1].contains("has no plan"), "{comments:?}");
}

#[test]
fn names_and_sql_stay_text_when_the_forge_renders_them() {
    let hosted = Hosted::new("");
    let name = "\"`<img src=x> @bob [a](/b) **c** #1\"";
    let sql = format!(
        "CREATE TABLE {name} ({name} int);\nCOMMENT ON TABLE {name} IS '\n```\n<img src=x> @bob\n';\n\
         -- yodel:allow destructive <img src=x> @bob ``[a](/b)`\nDROP TABLE {name};"
    );
    hosted.shop.work.hand_written("odd", &sql);
    hosted.propose().exits(0);
    let page = hosted.forge.page("pulls/1");
    let html = page.split_once("yodel plan: <code").unwrap().1.split_once("-raw\"").unwrap().0;
    assert!(html.matches("&lt;img").count() > 4, "{html}");
    assert!(!html.contains("<img") && !html.contains("<strong>c"), "{html}");
    let links: Vec<_> = html.split("<a ").skip(1).filter_map(|tag| tag.split('>').next()).collect();
    assert!(
        links.len() == 1 && links[0].contains("/commit/"),
        "only the base is a link: {links:?}"
    );
}

#[test]
fn a_drift_issue_opens_follows_the_drift_and_closes() {
    let hosted = Hosted::new("gate = \"never\"");
    hosted.shop.release("orders", ORDERS);
    hosted.deploy().exits(0);
    let watch = |sql: &str, code, change: &str| {
        hosted.shop.prod.execute(sql);
        let job = hosted.job(hosted.shop.job(), "refs/heads/main");
        assert_eq!(
            job.run(&["drift", "prod", "--issue", "--json"]).exits(code).json()["issue"],
            change
        );
    };
    watch("SELECT", 0, "none");
    watch("ALTER TABLE orders ADD debug text", 2, "opened");
    for _ in 0..3 {
        hosted.forge.call("eve", "POST", "issues", json!({ "title": "Something else" }));
    }
    watch("SELECT", 2, "unchanged");
    watch("ALTER TABLE orders ADD more text", 2, "updated");
    let issue = hosted.forge.get("issues/1");
    assert_eq!(issue["title"], "Drift in prod: public.orders");
    assert!(issue["body"].as_str().unwrap().contains("column more"), "{issue}");
    watch("ALTER TABLE orders DROP debug, DROP more", 0, "closed");
    assert_eq!(hosted.forge.get("issues/1")["state"], "closed");
    assert_eq!(hosted.comments(), ["The drift is gone."]);
}
