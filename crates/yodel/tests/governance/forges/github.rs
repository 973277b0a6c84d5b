//! Against a mock of GitHub's REST API.

use serde_json::{Value, json};
use yodel_testkit::mock::{Call, Mock, Reply};
use yodel_testkit::{Project, Run};

use super::{PROD_WAVE, TOKEN, in_job, squashed};
use crate::shop::*;

const COMMENTS: &str = "/repos/o/r/issues/7/comments";
const MARKER: &str = "<!-- yodel:plan env=prod -->";

fn job(shop: &Shop, mock: &Mock) -> Project {
    let mut job = in_job(shop.job(), "github", &mock.url, "o/r");
    job.set_variable("GITHUB_REF", "refs/pull/7/merge");
    job
}

fn pending() -> Shop {
    let shop = Shop::new(PROD_WAVE, "");
    shop.release("orders", ORDERS);
    shop
}

fn comment(shop: &Shop, mock: &Mock) -> Run {
    job(shop, mock).run(&["plan", "prod", "--comment"]).never_says(TOKEN)
}

fn post(id: u64, kind: &str, body: &str) -> Value {
    json!({ "id": id, "body": body, "user": { "id": id, "login": "someone", "type": kind } })
}

/// Answers as GitHub does to a job's token, which may not ask who it is.
fn with_comments(call: &Call, comments: &[Value]) -> Reply {
    match call.route.split_once(' ').unwrap() {
        ("GET", COMMENTS) => Reply::page(call, comments),
        ("GET", "/repos/o/r/issues") => Reply::page(call, &[]),
        ("GET", "/user") => Reply::new(403, json!({ "message": "Resource not accessible" })),
        _ => Reply::new(200, json!({})),
    }
}

#[test]
fn its_own_comment_is_found_on_a_later_page_through_rate_limits_and_errors() {
    let mut setbacks = vec![
        Reply::new(403, json!({}))
            .with("x-ratelimit-remaining", "0")
            .with("x-ratelimit-reset", "1"),
        Reply::new(502, Value::Null),
        Reply::new(429, json!({})).with("retry-after", "1"),
    ];
    let mut comments = Vec::from_iter((1..5).map(|id| post(id, "User", MARKER)));
    comments.push(post(5, "Bot", MARKER));
    let mock =
        Mock::start(move |call| setbacks.pop().unwrap_or_else(|| with_comments(call, &comments)));
    comment(&pending(), &mock).exits(0).says("is updated");
    let edit = &mock.calls("PATCH /repos/o/r/issues/comments/5")[0];
    assert!(edit.json()["body"].as_str().unwrap().contains("CREATE TABLE"));
    assert_eq!(edit.header("authorization"), format!("Bearer {TOKEN}"));
    assert!(mock.calls("POST").is_empty());
}

#[test]
fn a_comment_whose_answer_was_lost_is_not_posted_twice() {
    let mut comments = Vec::new();
    let mock = Mock::start(move |call| {
        if call.route.starts_with("POST") {
            comments.push(post(1, "Bot", call.json()["body"].as_str().unwrap()));
            return Reply::new(504, Value::Null);
        }
        with_comments(call, &comments)
    });
    comment(&pending(), &mock).exits(0);
    assert_eq!(mock.calls("POST").len(), 1);
}

#[test]
fn a_refusal_names_the_next_step_and_never_the_token() {
    let shop = pending();
    for (status, wait, tries, said) in [
        (403, None, 1, "give the token in GITHUB_TOKEN the permission"),
        (401, None, 1, "is wrong, or has expired"),
        (429, Some("3000"), 1, "run this again in 3000 seconds"),
        (500, None, 4, "answered 500"),
    ] {
        let mock = Mock::start(move |call| {
            let reply = Reply::new(status, json!({ "message": call.header("authorization") }));
            wait.into_iter().fold(reply, |reply, wait| reply.with("retry-after", wait))
        });
        comment(&shop, &mock).exits(1).says("CREATE TABLE").says(said);
        assert_eq!(mock.calls("").len(), tries);
    }
}

#[test]
fn the_token_goes_to_no_other_server() {
    let (shop, other) = (pending(), Mock::start(|_| Reply::new(200, json!([]))));
    let elsewhere = format!("{}/list?page=2", other.url);
    let link = format!("<{elsewhere}>; rel=\"next\"");
    let redirects = Mock::start(move |_| Reply::new(307, Value::Null).with("location", &elsewhere));
    comment(&shop, &redirects).exits(1).says("follows no redirect");
    let links = Mock::start(move |call| match call.query.as_str() {
        "per_page=100" => Reply::new(200, json!([])).with("link", &link),
        _ => Reply::new(200, json!([])),
    });
    comment(&shop, &links).exits(0);
    let flagged = job(&shop, &links).run(&["plan", "prod", "--comment", "--api-url", &other.url]);
    flagged.exits(1).says("--token-env");
    assert!(other.calls("").is_empty());
}

#[test]
fn only_a_writers_standing_approval_of_the_head_counts() {
    let (shop, head, merged) = squashed();
    // Each review is its author, its state, and `old` if it is of an earlier commit.
    for (reviews, code, said) in [
        ("ada APPROVED", 3, "no writer other than its author"),
        ("eve APPROVED", 3, "no writer other than its author"),
        ("bob APPROVED old", 3, "an earlier commit"),
        ("bob APPROVED, bob DISMISSED", 3, "no writer"),
        (
            "bob APPROVED, eve COMMENTED, cy CHANGES_REQUESTED old, cy COMMENTED",
            3,
            "cy has requested",
        ),
        (
            "bob CHANGES_REQUESTED, eve CHANGES_REQUESTED, bob APPROVED, bob COMMENTED",
            0,
            "review of #7",
        ),
    ] {
        let review = |review: &str| {
            let words: Vec<_> = review.split(' ').collect();
            let commit = words.get(2).map_or(head.as_str(), |_| "0ld");
            json!({ "user": { "id": 1, "login": words[0] }, "state": words[1], "commit_id": commit })
        };
        let reviews: Vec<_> = reviews.split(", ").map(review).collect();
        let pull = |number, merged_at: Value| {
            json!({
                "number": number, "user": { "id": 2, "login": "ada" }, "head": { "sha": head },
                "merged_at": merged_at, "merge_commit_sha": merged,
            })
        };
        let pulls = [pull(6, Value::Null), pull(7, "2027-01-02T00:00:00Z".into())];
        let of_commit = format!("commits/{merged}/pulls");
        let mock =
            Mock::start(move |call| match call.route.trim_start_matches("GET /repos/o/r/") {
                path if path == of_commit => Reply::page(call, &pulls),
                "pulls/7/reviews" => Reply::page(call, &reviews),
                "collaborators/eve/permission" => Reply::new(200, json!({ "permission": "read" })),
                path if path.ends_with("/permission") => {
                    Reply::new(200, json!({ "permission": "write" }))
                }
                _ => Reply::new(404, json!({ "message": "Not Found" })),
            });
        job(&shop, &mock).run(&["apply", "prod"]).exits(code).says(said);
        assert_eq!(columns(&shop.prod).is_empty(), code == 3);
    }
}

#[test]
fn a_forge_that_cannot_be_read_approves_nothing() {
    let (shop, mock) = (squashed().0, Mock::start(|_| Reply::new(403, json!({}))));
    let apply = || job(&shop, &mock).run(&["apply", "prod"]);
    shop.unchanged(apply).exits(3).says("no review approves it: GitHub answered 403");
}

/// A run that has failed, and runs once it is started again.
pub fn with_a_run() -> Mock {
    let mut attempt = 1;
    Mock::start(move |call| match call.route.as_str() {
        "GET /repos/o/r/actions/runs/70" if attempt == 1 => Reply::new(
            200,
            json!({ "status": "completed", "conclusion": "failure", "run_attempt": 1 }),
        ),
        "GET /repos/o/r/actions/runs/70" => Reply::new(
            200,
            json!({ "status": "queued", "conclusion": null, "run_attempt": attempt }),
        ),
        "POST /repos/o/r/actions/runs/70/rerun-failed-jobs" => {
            attempt += 1;
            Reply::new(201, json!({}))
        }
        _ => with_comments(call, &[]),
    })
}

#[test]
fn the_scheduled_job_starts_a_run_once_and_only_after_its_approval() {
    let (shop, mock) = (pending(), with_a_run());
    let resume = || job(&shop, &mock).run(&["ledger", "resume"]).exits(0);
    job(&shop, &mock).run(&["apply", "prod"]).exits(3);
    resume().says("No job waits");
    shop.work.at_terminal("yodel approve prod --no-resume", "prod").exits(0);
    assert!(mock.calls("").is_empty());
    resume().says("run 70 on GitHub, was started again.");
    resume().says("already");
    assert_eq!(mock.calls("POST").len(), 1);
}

#[test]
fn a_review_does_not_count_where_the_last_apply_needed_more() {
    let shop = Shop::running(PROD_WAVE, "");
    shop.configure(PROD_WAVE, super::REVIEWED);
    shop.push();
    shop.release("total", WITH_TOTAL);
    shop.work.run(&["ledger", "record-plans"]).exits(0).says("Recorded for prod");
    let commit = shop.work.git(&["rev-parse", "HEAD"]);
    let mock = Mock::start(move |call| {
        let pull = json!({
            "number": 7, "head": { "sha": commit }, "merged_at": "2027", "merge_commit_sha": commit
        });
        let review = json!({ "user": { "id": 1, "login": "bob" }, "state": "APPROVED", "commit_id": commit });
        match call.route.rsplit('/').next().unwrap() {
            "pulls" => Reply::new(200, json!([pull])),
            "reviews" => Reply::new(200, json!([review])),
            _ => Reply::new(200, json!({ "permission": "write" })),
        }
    });
    let apply = || job(&shop, &mock).run(&["apply", "prod"]);
    shop.unchanged(apply).exits(3).says("needs an approval by a person");
}
