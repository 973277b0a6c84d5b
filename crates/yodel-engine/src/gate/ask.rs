//! A run has stopped at the gate: who is asked, and what the ledger is told.

use yodel_core::Result;
use yodel_core::config::ApprovalMode;
use yodel_gate::{EntryKind, Published, SigningKey, Subject};

use crate::run::Event;
use crate::{Observer, Project, actor};

/// Asks the forge for a review, and then the person at the terminal, if there is one. Returns
/// whether the ledger has gained an approval, which may or may not count.
pub(crate) fn ask(
    project: &Project,
    subject: &Subject,
    mode: ApprovalMode,
    confirm: impl FnOnce() -> bool,
    observer: &dyn Observer,
) -> Result<bool> {
    // The review has said why there is no ledger, and the plan stays unapproved.
    let has_ledger = project.with_ledger(subject.section(), |_| Ok(())).is_ok();
    if has_ledger && mode == ApprovalMode::PrReview {
        match super::pipeline::approve_by_review(project, subject) {
            Ok(published) => {
                warn_unless_pushed(Some(published), observer);
                return Ok(true);
            }
            Err(cause) => {
                let hints: String = cause.hints.iter().map(|hint| format!("; {hint}")).collect();
                observer.see(Event::Warning(&format!("no review approves it: {cause}{hints}")));
            }
        }
    }
    if !(has_ledger && observer.is_attended() && confirm()) {
        return Ok(false);
    }
    project.with_ledger(subject.section(), |ledger| {
        let mut approval = ledger.draft_for(EntryKind::Approval, subject, &actor());
        if mode == ApprovalMode::Sealed
            && let Err(cause) = ledger.seal(&mut approval, &SigningKey::Git)
        {
            observer.see(Event::Warning(&cause.message));
            return Ok(false);
        }
        warn_unless_pushed(Some(ledger.append(&approval, Some(subject))?), observer);
        Ok(true)
    })
}

/// Leaves word in the ledger that a run waits for an approval of `subject`.
pub(crate) fn request(project: &Project, subject: &Subject, observer: &dyn Observer) -> Result<()> {
    let base = project.rulebook()?.base.commit.clone();
    let requested = project.with_ledger(subject.section(), |ledger| {
        let mut request = ledger.draft_for(EntryKind::Request, subject, &actor());
        (request.base, request.job) = (base, project.pipeline.job.clone());
        Ok(ledger.append_once(&request, subject))
    });
    if let Ok(published) = requested {
        warn_unless_pushed(published?, observer);
    }
    Ok(())
}

fn warn_unless_pushed(published: Option<Published>, observer: &dyn Observer) {
    if let Some(Published::Failed(cause)) = published {
        observer.see(Event::Warning(&cause.to_string()));
    }
}
