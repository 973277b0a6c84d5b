//! GitHub, GitLab and Forgejo: comments, reviews, jobs, pipelines and notifications.
//!
//! This crate knows no database and runs no `git`.

mod api;
mod forgejo;
mod github;
mod gitlab;
mod locate;
pub mod markdown;
pub mod notify;
pub mod pipeline;
mod posts;
mod runner;

use yodel_core::Result;
use yodel_core::forge::{ForgeKind, Job, Jobs, PullRequest, Restart, Reviews};

pub use locate::Locator;
pub use posts::{Finding, IssueChange, Posted};
pub use runner::Runner;

/// One repository on a forge, with a token for it.
pub struct Forge {
    kind: ForgeKind,
    api: api::Api,
    /// `owner/name`.
    repository: String,
}

impl Forge {
    /// A path under the repository's own.
    fn path(&self, rest: impl std::fmt::Display) -> String {
        match self.kind {
            ForgeKind::Gitlab => format!("projects/{}/{rest}", api::segment(&self.repository)),
            ForgeKind::Github | ForgeKind::Forgejo => format!("repos/{}/{rest}", self.repository),
        }
    }
}

impl Reviews for Locator {
    fn pull_request(&self, commit: &str) -> Result<Option<PullRequest>> {
        let forge = self.forge(None)?;
        match forge.kind {
            ForgeKind::Github => github::pull_request(&forge, commit),
            ForgeKind::Gitlab => gitlab::pull_request(&forge, commit),
            ForgeKind::Forgejo => forgejo::pull_request(&forge, commit),
        }
    }
}

impl Jobs for Locator {
    fn restart(&self, job: &Job, insist: bool) -> Result<Restart> {
        let forge = self.forge(Some(job.forge()))?;
        match job {
            Job::Github { run, attempt } => github::restart(&forge, *run, *attempt, insist),
            Job::Gitlab { pipeline, name, id } => {
                gitlab::restart(&forge, *pipeline, name, *id, insist)
            }
            Job::Forgejo { workflow, branch, .. } => forgejo::restart(&forge, workflow, branch),
        }
    }
}

/// A variable's value. An empty one is unset, as CI systems give for a missing secret.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
