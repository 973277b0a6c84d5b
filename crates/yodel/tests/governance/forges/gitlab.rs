//! Against a mock of GitLab's REST API.

use serde_json::{Value, json};
use yodel_testkit::Project;
use yodel_testkit::mock::{Mock, Reply};

use super::{PROD_WAVE, TOKEN, in_job, squashed};
use crate::shop::*;

const PROJECT: &str = "/projects/group%2Fteam%2Fshop/";

fn job(shop: &Shop, mock: &Mock) -> Project {
    in_job(shop.job(), "gitlab", &mock.url, "group/team/shop")
}

/// Ids go by the alphabet: `ada` is 1.
fn user(name: &str) -> Value {
    json!({ "id": name.as_bytes()[0] - b'a' + 1, "username": name })
}

#[test]
fn its_own_note_is_found_on_a_later_page() {
    let shop = Shop::new(PROD_WAVE, "");
    shop.release("orders", ORDERS);
    let note =
        |(id, by)| json!({ "id": id, "author": user(by), "body": "<!-- yodel:plan env=prod -->" });
    let notes = [(1, "eve"), (2, "eve"), (3, "yodel")].map(note);
    let mut setbacks =
        vec![Reply::new(503, Value::Null), Reply::new(429, json!({})).with("retry-after", "0")];
    let mock = Mock::start(move |call| match call.route.replace(PROJECT, "").as_str() {
        "GET merge_requests/7/notes" => setbacks.pop().unwrap_or_else(|| Reply::page(call, &notes)),
        "GET /user" => Reply::new(200, user("yodel")),
        "PUT merge_requests/7/notes/3" => Reply::new(200, json!({})),
        _ => Reply::new(404, json!({})),
    });
    let mut job = job(&shop, &mock);
    job.set_variable("CI_MERGE_REQUEST_IID", "7");
    job.run(&["plan", "prod", "--comment"]).exits(0).says("is updated");
    assert_eq!(mock.calls("PUT")[0].header("private-token"), TOKEN);
}

#[test]
fn an_approval_counts_only_from_a_developer_where_a_push_removes_it() {
    let (shop, head, merged) = squashed();
    for (resets, approver, objector, code, said) in [
        (false, "bob", "eve", 3, "does not remove approvals on a new push"),
        (true, "ada", "eve", 3, "no writer other than its author"),
        (true, "eve", "eve", 3, "no writer other than its author"),
        (true, "bob", "cy", 3, "cy has requested changes"),
        (true, "bob", "eve", 0, "approved by bob (review of #7)"),
    ] {
        let request = json!({
            "iid": 7, "state": "merged", "author": user("ada"), "sha": head,
            "merge_commit_sha": null, "squash_commit_sha": merged,
        });
        let reviewers =
            [("di", "unreviewed"), ("bob", "approved"), (objector, "requested_changes")]
                .map(|(name, state)| json!({ "user": user(name), "state": state }));
        let of_commit = format!("GET repository/commits/{merged}/merge_requests");
        let mock = Mock::start(move |call| match call.route.replace(PROJECT, "").as_str() {
            route if route == of_commit => Reply::new(200, json!([request])),
            "GET approvals" => Reply::new(200, json!({ "reset_approvals_on_push": resets })),
            "GET merge_requests/7/approvals" => {
                Reply::new(200, json!({ "approved_by": [{ "user": user(approver) }] }))
            }
            "GET merge_requests/7/reviewers" => Reply::page(call, &reviewers),
            "GET members/all/5" => Reply::new(200, json!({ "access_level": 20 })),
            route if route.starts_with("GET members/all/") => {
                Reply::new(200, json!({ "access_level": 30 }))
            }
            _ => Reply::new(404, json!({})),
        });
        job(&shop, &mock).run(&["apply", "prod"]).exits(code).says(said);
        assert_eq!(columns(&shop.prod).is_empty(), code == 3);
    }
}

#[test]
fn a_drift_issue_opens_and_closes_and_a_forge_error_does_not_hide_drift() {
    let shop = Shop::running(PROD_WAVE, "");
    let mut open = Vec::new();
    let mock = Mock::start(move |call| match call.route.replace(PROJECT, "").as_str() {
        "GET issues" => Reply::page(call, &open),
        "GET /user" => Reply::new(200, user("yodel")),
        "POST issues" => {
            let text = &call.json()["description"];
            open.push(json!({ "id": 900, "iid": 4, "author": user("yodel"), "description": text }));
            Reply::new(201, json!({}))
        }
        "POST issues/4/notes" | "PUT issues/4" => Reply::new(200, json!({})),
        _ => Reply::new(404, json!({})),
    });
    let broken = Mock::start(|_| Reply::new(403, json!({})));
    let watch = |mock| job(&shop, mock).run(&["drift", "prod", "--issue"]);
    shop.prod.execute("ALTER TABLE orders ADD debug text");
    watch(&broken).exits(2).says("answered 403");
    watch(&mock).exits(2).says("Opened an issue");
    shop.prod.execute("ALTER TABLE orders DROP debug");
    watch(&broken).exits(1);
    watch(&mock).exits(0).says("Closed the issue");
    assert_eq!(mock.calls("PUT")[0].json(), json!({ "state_event": "close" }));
}

/// A pipeline whose job has failed.
pub fn with_a_job() -> Mock {
    let job = |(id, name)| json!({ "id": id, "name": name, "status": "failed" });
    let jobs = [(698, "lint"), (699, "other"), (700, "yodel-wave")].map(job);
    Mock::start(move |call| match call.route.as_str() {
        "GET /projects/o%2Fr/pipelines/70/jobs" => Reply::page(call, &jobs),
        _ => Reply::new(200, json!([])),
    })
}
