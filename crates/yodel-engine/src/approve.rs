//! Recording approvals: by a person who has seen the plan, or by a script.

use serde::Serialize;
use yodel_core::{Error, Result, Role};
use yodel_gate::{Entry, Ledger, PlanKind, Published, Subject};

use crate::plan::{Plan, RevertOptions, Review, baseline_plan, revert_plan};
use crate::run::Planner;
use crate::{Observer, Project, Target};

pub struct ApproveOptions<'a> {
    pub environment: &'a str,
    pub actor: &'a str,
    pub planner: Planner<'a>,
}

#[derive(Debug, Serialize)]
pub struct ApproveReport {
    pub environment: String,
    /// `None` if there was nothing to approve.
    pub approval: Option<Entry>,
    pub pushed_to: Option<String>,
    /// Why the approval is only on the local branch.
    pub push_error: Option<Error>,
    /// The command that runs the plan, where yodel knows it.
    pub next: Option<String>,
    pub warnings: Vec<String>,
}

impl ApproveReport {
    fn new(environment: &str, recorded: Option<(Entry, Published)>) -> Self {
        let (approval, published) = recorded.unzip();
        let (pushed_to, push_error) = match published {
            Some(Published::Pushed(remote)) => (Some(remote), None),
            Some(Published::Failed(error)) => (None, Some(error)),
            Some(Published::NoRemote) | None => (None, None),
        };
        Self {
            environment: environment.to_owned(),
            approval,
            pushed_to,
            push_error,
            next: None,
            warnings: Vec::new(),
        }
    }
}

/// Shows the plan to the person at the terminal, and records their yes.
pub fn approve(
    project: &Project,
    meant: Option<&str>,
    options: &ApproveOptions,
    observer: &dyn Observer,
) -> Result<ApproveReport> {
    let name = options.environment;
    project.config.environment(name)?;
    if !observer.is_attended() {
        let digest = meant.unwrap_or("<digest>");
        return Err(Error::refused(
            "approving needs a person at a terminal, so nothing was approved",
        )
        .hint(format!(
            "a script records its own approval with `yodel ledger approve {name} --plan {digest}`"
        )));
    }
    let mut ledger = Ledger::open(&project.root, name)?;
    let mut target = Target::named(project, name, Role::Reader)?;
    let requested = meant.map(|digest| ledger.subject(digest)).transpose()?.flatten();
    let plan = plan_like(&mut target, requested.as_ref(), options.planner)?;
    plan.refuse_obstacles()?;
    let review = Review::unjudged(&mut target, plan)?;
    if let Some(meant) = meant.filter(|meant| Some(*meant) != review.digest.as_deref()) {
        return Err(not_the_plan(meant, requested.as_ref(), &review));
    }
    let Some(subject) = review.subject.as_ref().filter(|_| review.plan.needs_approval()) else {
        return Ok(ApproveReport::new(name, None));
    };
    if !observer.confirm(&review) {
        return Err(Error::refused("nothing was approved")
            .hint(format!("to approve, run `yodel approve {name}` and type {name}")));
    }
    let recorded = ledger.approve(&subject.digest(), Some(subject), options.actor, false)?;
    Ok(ApproveReport {
        next: Some(review.plan.command),
        ..ApproveReport::new(name, Some(recorded))
    })
}

/// The plan that is meant, as it is now. The digest of a revert that was asked for is enough to find it.
fn plan_like(target: &mut Target, requested: Option<&Subject>, planner: Planner) -> Result<Plan> {
    let plan = planner(target)?;
    match requested
        .filter(|subject| subject.kind != plan.kind)
        .map(|subject| (subject.kind, subject.pending.first()))
    {
        Some((PlanKind::Revert, Some(work))) => revert_plan(
            target,
            &target.project.chain()?,
            &RevertOptions { id: work.id.clone(), step: None },
        ),
        Some((PlanKind::Baseline, _)) => baseline_plan(target, &target.project.chain()?),
        Some((PlanKind::Cleanup, _)) => crate::plan::cleanup_plan(target, &Default::default()),
        _ => Ok(plan),
    }
}

fn not_the_plan(meant: &str, requested: Option<&Subject>, review: &Review) -> Error {
    let name = &review.plan.environment;
    let (Some(subject), Some(digest)) = (&review.subject, &review.digest) else {
        return Error::refused(format!(
            "nothing is pending in {name}, so {meant} was not approved"
        ))
        .hint(format!("`yodel status {name}` shows what is applied"));
    };
    let moved = requested.map(|requested| subject.moved_since(requested)).unwrap_or_default();
    let list: String = moved.iter().map(|change| format!("\n  {change}")).collect();
    Error::refused(format!(
        "the plan that waits is {digest}, not {meant}, so nothing was approved{list}"
    ))
    .hint(format!("`{}` prints the command that approves it", review.plan.command))
}

/// Records an approval of a digest with no question. It needs no server: where one answers, the
/// plan is stored too, so that yodel can later say what moved.
pub fn approve_scripted(
    project: &Project,
    digest: &str,
    options: &ApproveOptions,
) -> Result<ApproveReport> {
    let name = options.environment;
    project.config.environment(name)?;
    let mut ledger = Ledger::open(&project.root, name)?;
    let mut warnings = Vec::new();
    let mut subject = ledger.subject(digest)?;
    if subject.is_none() {
        let current = Target::named(project, name, Role::Reader)
            .and_then(|mut target| (options.planner)(&mut target)?.current_subject(&mut target));
        match current {
            Ok(current) if current.digest() == digest => subject = Some(current),
            Ok(current) => warnings.push(format!(
                "this is not the digest of the apply that is planned now, {}",
                current.digest()
            )),
            Err(cause) => {
                warnings.push(format!("the digest was not compared with the plan: {cause}"))
            }
        }
    }
    let recorded = ledger.approve(digest, subject.as_ref(), options.actor, true)?;
    Ok(ApproveReport { warnings, ..ApproveReport::new(name, Some(recorded)) })
}
