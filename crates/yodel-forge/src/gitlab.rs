//! Approvals and jobs on GitLab.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;
use ureq::http::Method;
use yodel_core::forge::{Opinion, PullRequest, Restart};
use yodel_core::{Error, Result};

use crate::Forge;
use crate::api::looking_first;
use crate::posts::User;

const DEVELOPER: u32 = 30;

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    state: String,
    author: User,
    sha: Option<String>,
    merge_commit_sha: Option<String>,
    squash_commit_sha: Option<String>,
}

#[derive(Deserialize)]
struct Settings {
    reset_approvals_on_push: Option<bool>,
}

#[derive(Deserialize)]
struct Approvals {
    approved_by: Vec<Reviewer>,
}

#[derive(Deserialize)]
struct Reviewer {
    user: User,
    state: Option<String>,
}

#[derive(Deserialize)]
struct Member {
    access_level: u32,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
    status: String,
}

impl MergeRequest {
    /// A fast-forward makes no merge commit: the branch then ends at the squash, or at the head.
    fn ended_at(&self, commit: &str) -> bool {
        let tips = [&self.merge_commit_sha, &self.squash_commit_sha, &self.sha];
        self.state == "merged" && tips.into_iter().flatten().next().is_some_and(|tip| tip == commit)
    }
}

pub(crate) fn pull_request(forge: &Forge, commit: &str) -> Result<Option<PullRequest>> {
    let api = &forge.api;
    let requests: Vec<MergeRequest> =
        api.list(&forge.path(format!("repository/commits/{commit}/merge_requests")))?;
    let Some(request) = requests.into_iter().find(|request| request.ended_at(commit)) else {
        return Ok(None);
    };
    // An approval names no commit, so only this setting ties it to the head. The free tier lacks it.
    let settings: Option<Settings> = api.find(&forge.path("approvals"), &[404])?;
    let approval = match settings.and_then(|settings| settings.reset_approvals_on_push) {
        Some(true) => Opinion::ApprovesHead,
        _ => Opinion::ApprovesUnknownCommit,
    };
    let path = forge.path(format!("merge_requests/{}", request.iid));
    let approvals: Approvals = api.get(&format!("{path}/approvals"))?;
    let mut objectors: Vec<Reviewer> = api.list(&format!("{path}/reviewers"))?;
    objectors.retain(|reviewer| reviewer.state.as_deref() == Some("requested_changes"));

    let standing: BTreeMap<_, _> = (approvals.approved_by.iter().map(|by| (by, approval)))
        .chain(objectors.iter().map(|by| (by, Opinion::RequestsChanges)))
        .map(|(by, opinion)| (by.user.id, (by.user.name(), opinion)))
        .collect();
    let mut opinions = Vec::new();
    for (id, opinion) in standing {
        let member: Option<Member> = api.find(&forge.path(format!("members/all/{id}")), &[404])?;
        opinions.extend(member.filter(|member| member.access_level >= DEVELOPER).map(|_| opinion));
    }
    Ok(Some(PullRequest {
        number: request.iid,
        author: request.author.name(),
        head: request.sha.unwrap_or_default(),
        opinions,
    }))
}

pub(crate) fn restart(
    forge: &Forge,
    pipeline: u64,
    name: &str,
    id: u64,
    insist: bool,
) -> Result<Restart> {
    looking_first(|| {
        // A retry is a new job of the same name, and the list leaves out the one that it replaced.
        let jobs: Vec<Job> = forge.api.list(&forge.path(format!("pipelines/{pipeline}/jobs")))?;
        let job = jobs.iter().filter(|job| job.name == name).max_by_key(|job| job.id);
        let job =
            job.ok_or_else(|| Error::new(format!("pipeline {pipeline} has no job {name}")))?;
        let is_later = job.id != id;
        Ok(match job.status.as_str() {
            "success" => Restart::Passed,
            "failed" | "canceled" if insist || !is_later => {
                forge.write(
                    Method::POST,
                    &forge.path(format!("jobs/{}/retry", job.id)),
                    json!({}),
                )?;
                Restart::Started
            }
            _ if is_later => Restart::StartedBefore,
            _ => Restart::StillRunning,
        })
    })
}
