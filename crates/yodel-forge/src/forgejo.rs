//! Reviews and workflows on Forgejo and Gitea.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::json;
use ureq::http::Method;
use yodel_core::Result;
use yodel_core::forge::{Opinion, PullRequest, Restart};

use crate::Forge;
use crate::api::{looking_first, segment};
use crate::github::Pull;
use crate::posts::User;

#[derive(Deserialize)]
struct Review {
    id: u64,
    user: Option<User>,
    state: String,
    commit_id: String,
    /// By someone who may write. Only a reviewer's newest entry keeps this mark, even when that
    /// is the author's request for another review.
    official: bool,
    stale: bool,
    dismissed: bool,
}

pub(crate) fn pull_request(forge: &Forge, commit: &str) -> Result<Option<PullRequest>> {
    let pull: Option<Pull> =
        forge.api.find(&forge.path(format!("commits/{commit}/pull")), &[404])?;
    let Some(pull) = pull.filter(|pull| pull.ended_at(commit)) else { return Ok(None) };
    let mut reviews: Vec<Review> =
        forge.api.list(&forge.path(format!("pulls/{}/reviews", pull.number)))?;
    reviews.sort_by_key(|review| review.id);

    let (mut standing, mut writers) = (BTreeMap::new(), BTreeSet::new());
    for review in reviews {
        let Some(name) = review.user.map(|user| user.name()) else { continue };
        if review.official {
            writers.insert(name.clone());
        }
        let is_of_head = !review.stale && review.commit_id == pull.head.sha;
        match review.state.as_str() {
            "APPROVED" | "REQUEST_CHANGES" if review.dismissed => standing.remove(&name),
            "APPROVED" if !review.official => standing.remove(&name),
            "APPROVED" if is_of_head => standing.insert(name, Opinion::ApprovesHead),
            "APPROVED" => standing.insert(name, Opinion::ApprovesEarlierCommit),
            "REQUEST_CHANGES" => standing.insert(name, Opinion::RequestsChanges),
            _ => None,
        };
    }
    Ok(Some(pull.with(standing.into_iter().filter(|(name, _)| writers.contains(name)).collect())))
}

/// Forgejo cannot run a job again, so the whole workflow starts anew. Its earlier waves find
/// nothing to apply, which also makes a second dispatch harmless.
pub(crate) fn restart(forge: &Forge, workflow: &str, branch: &str) -> Result<Restart> {
    let path = forge.path(format!("actions/workflows/{}/dispatches", segment(workflow)));
    let body = json!({ "ref": format!("refs/heads/{branch}") });
    looking_first(|| forge.write(Method::POST, &path, body.clone()).map(|()| Restart::Started))
}
