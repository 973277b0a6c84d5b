//! The one path that changes a database: plan, checks, gate, lock, plan again, run.

pub(crate) mod checks;
mod cleanup;
mod journal;
mod lock;
mod steps;

use std::time::Duration;

use serde::Serialize;
use yodel_core::{Error, Interrupt, Progress, Result};
use yodel_gate::{Entry, Ledger, PlanKind, Published, Subject};

pub(crate) use journal::Journal;
pub use lock::LockWait;
pub(crate) use lock::with_lock;

use crate::plan::{Plan, PlannedStep, Review, Work, review};
use crate::{Target, actor};

/// The person or the log that follows a run.
pub trait Observer {
    fn see(&self, event: Event);

    /// Whether there is a person to ask.
    fn is_attended(&self) -> bool;

    /// Shows the plan, and asks the person to approve it.
    fn confirm(&self, review: &Review) -> bool;

    fn interrupt(&self) -> &Interrupt;
}

pub enum Event<'a> {
    Warning(&'a str),
    WaitingForLock {
        holder: &'a str,
    },
    Locked {
        place: &'a str,
    },
    /// The plan has passed the gate, and starts now.
    Starting {
        plan: &'a Plan,
        digest: &'a str,
        approval: Option<&'a Entry>,
    },
    WorkStarted(&'a Work),
    StepStarted(&'a PlannedStep),
    Progress(Progress),
    StepEnded {
        step: &'a PlannedStep,
        how: Ending,
    },
    WorkEnded(&'a Work),
}

pub enum Ending {
    Ran(Duration),
    RanEarlier,
    /// A runner died before it could record that the step had run.
    FoundDone,
}

#[derive(Debug, Serialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub enum Outcome {
    UpToDate,
    /// Stopped at the gate, with nothing done.
    Waiting(Box<Review>),
    Done {
        kind: PlanKind,
        migrations: Vec<String>,
        digest: String,
        approval: Option<Entry>,
    },
}

#[derive(Debug, Serialize)]
pub struct RunReport {
    pub environment: String,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// Set if another run held the lock first.
    pub lock: Option<LockWait>,
}

/// Makes a plan from the target as it is now.
pub type Planner<'p> = &'p dyn Fn(&mut Target) -> Result<Plan>;

/// What the gate let through.
struct Passed {
    plan: Plan,
    approved: Option<(Subject, Entry)>,
}

impl Passed {
    fn approved(review: Review, approval: Entry) -> Self {
        Self { plan: review.plan, approved: review.subject.map(|subject| (subject, approval)) }
    }
}

/// Where a plan stands before anyone is asked.
enum Judged {
    UpToDate,
    Passed(Box<Passed>),
    Unapproved(Box<Review>),
}

pub fn execute(
    target: &mut Target,
    planner: Planner,
    observer: &dyn Observer,
) -> Result<RunReport> {
    let mut lock = None;
    let judged = loop {
        let plan = planner(target)?;
        plan.refuse_obstacles()?;
        let judged = judge(target, plan, observer);
        let stops = matches!(judged, Err(_) | Ok(Judged::Unapproved(_)));
        if !stops || !another_run_moved_it(target, observer, &mut lock)? {
            break judged?;
        }
    };
    let mut run = |target: &mut Target, passed| {
        let (outcome, waited) = with_lock(target, observer, true, |target| {
            run_locked(target, passed, planner, observer)
        })?;
        lock = waited.or(lock.take());
        Ok::<_, Error>(outcome)
    };
    let outcome = match judged {
        Judged::UpToDate => Outcome::UpToDate,
        Judged::Passed(passed) => run(target, *passed)?,
        Judged::Unapproved(review) => match ask(target, &review, observer)? {
            Some(approval) => run(target, Passed::approved(*review, approval))?,
            None => Outcome::Waiting(review),
        },
    };
    Ok(RunReport { environment: target.environment.name.clone(), outcome, lock })
}

fn judge(target: &mut Target, plan: Plan, observer: &dyn Observer) -> Result<Judged> {
    if plan.pending.is_empty() {
        return Ok(Judged::UpToDate);
    }
    checks::before_gate(&mut *target.server, &plan)?;
    let survey = crate::data::inspect(target, &plan)?;
    survey.obstacles.into_iter().next().map_or(Ok(()), Err)?;
    if !plan.needs_approval() {
        return Ok(Judged::Passed(Box::new(Passed { plan, approved: None })));
    }
    let mut review = review(target, plan)?;
    review.warnings.drain(..).for_each(|warning| observer.see(Event::Warning(&warning)));
    Ok(match review.approved_by().cloned() {
        Some(approval) => Judged::Passed(Box::new(Passed::approved(review, approval))),
        None => Judged::Unapproved(Box::new(review)),
    })
}

/// While another run works, the plan moves with each of its steps. That is no reason to refuse or
/// to ask for an approval, so this waits for such a run, and says whether to plan again.
fn another_run_moved_it(
    target: &mut Target,
    observer: &dyn Observer,
    lock: &mut Option<LockWait>,
) -> Result<bool> {
    let Ok(moved) = target.refresh() else { return Ok(false) };
    if target.history.last_seq == 0 {
        return Ok(false);
    }
    let (moved_later, waited) = with_lock(target, observer, false, |target| target.refresh())?;
    *lock = waited.or(lock.take());
    Ok(moved || moved_later)
}

/// Asks the person at the terminal. With none, or with a no, leaves a request in the ledger.
fn ask(target: &Target, review: &Review, observer: &dyn Observer) -> Result<Option<Entry>> {
    let Some(subject) = &review.subject else { return Ok(None) };
    // The review has said why there is no ledger, and the plan stays unapproved.
    let Ok(mut ledger) = Ledger::open(&target.project.root, &target.environment.name) else {
        return Ok(None);
    };
    let (approval, published) = if observer.is_attended() && observer.confirm(review) {
        let (approval, published) =
            ledger.approve(&subject.digest(), Some(subject), &actor(), false)?;
        (Some(approval), Some(published))
    } else {
        (None, ledger.request(subject, &actor())?)
    };
    if let Some(Published::Failed(cause)) = published {
        observer.see(Event::Warning(&cause.to_string()));
    }
    Ok(approval)
}

fn run_locked(
    target: &mut Target,
    passed: Passed,
    planner: Planner,
    observer: &dyn Observer,
) -> Result<Outcome> {
    let Passed { mut plan, approved } = passed;
    if target.refresh()? || plan.made_from.is_some() {
        plan = planner(target)?;
        plan.refuse_obstacles()?;
    }
    if plan.pending.is_empty() {
        return Ok(Outcome::UpToDate);
    }
    let live = plan.live(target)?;
    let subject = plan.subject(&target.history, &live);
    let approval = match approved {
        Some((approved, approval)) if approved == subject => Some(approval),
        approved if plan.needs_approval() => {
            return Err(moved(&plan, &subject, approved.map(|(s, _)| s)));
        }
        _ => None,
    };
    let digest = subject.digest();
    target.server.prepare_history()?;
    observer.see(Event::Starting { plan: &plan, digest: &digest, approval: approval.as_ref() });
    let run = |target: &mut Target| steps::run_plan(target, &plan, &digest, observer);
    crate::live::with_spellings(target, &plan, live, observer, run)?;
    let migrations = plan.pending.into_iter().map(|work| work.id).collect();
    Ok(Outcome::Done { kind: plan.kind, migrations, digest, approval })
}

fn moved(plan: &Plan, subject: &Subject, approved: Option<Subject>) -> Error {
    let changes = approved.map(|approved| subject.moved_since(&approved)).unwrap_or_default();
    let list: String = changes.iter().map(|change| format!("\n  {change}")).collect();
    Error::refused(format!(
        "the plan moved between the gate and the lock, so nothing was run{list}"
    ))
    .hint(format!("run `{}` again for the plan as it is now", plan.command))
}
