//! What the gate says of a plan.

use yodel_engine::gate::{Given, Promotion, Ruling, StepOutcome, Terms};
use yodel_engine::plan::{Approval, Review};
use yodel_gate::{Entry, Standing};

use super::{some_of, time};
use crate::output::{CAUTION, DANGER, FAINT, GOOD, Page};

/// The rules that hold, and what they make of the plan.
pub fn terms(page: &mut Page, terms: &Terms) {
    if terms.origin.is_empty() {
        return;
    }
    page.line(format_args!("Gate {}, approval {}, from {}", terms.gate, terms.mode, terms.origin));
    rules(page, terms);
    terms.promotion.iter().for_each(|required| promotion(page, required));
    terms.policy.iter().for_each(|rule| ruling(page, rule));
    terms.steps.iter().for_each(|outcome| step(page, outcome));
}

/// Where the rules that hold are not the work tree's, or not the last apply's.
pub fn rules(page: &mut Page, terms: &Terms) {
    terms.notes.iter().for_each(|note| page.styled(CAUTION, 0, format_args!("note: {note}")));
    if !terms.rule_changes.is_empty() {
        page.styled(
            DANGER,
            0,
            "The rules have changed since the last apply, whose rules hold too:",
        );
        terms.rule_changes.iter().for_each(|change| page.indented(2, change));
    }
}

fn promotion(page: &mut Page, promotion: &Promotion) {
    let Promotion { environment, applied, missing, error, .. } = promotion;
    match error {
        Some(cause) => page.styled(
            CAUTION,
            0,
            format_args!("Requires {environment}, which cannot be read: {cause}"),
        ),
        None if missing.is_empty() => {
            page.line(format_args!("Requires {environment}, which has applied all of this"))
        }
        None => {
            page.styled(CAUTION, 0, format_args!("Requires {environment}:"));
            let list = |ids: &[String], state| {
                Vec::from_iter(ids.iter().map(|id| format!("{id} {state}")))
            };
            some_of(
                page,
                2,
                &[list(missing, "has not run there"), list(applied, "has run there")].concat(),
            );
        }
    }
}

fn ruling(page: &mut Page, ruling: &Ruling) {
    let whose = if ruling.remembered { " (of the last apply)" } else { "" };
    let rule = format!("Policy {}{whose}", ruling.rule.id);
    match &ruling.overridden {
        _ if ruling.denials.is_empty() => page.line(format_args!("{rule}: allows")),
        Some(entry) => {
            let reason = entry.reason.as_deref().unwrap_or_default();
            page.styled(
                CAUTION,
                0,
                format_args!("{rule}: overridden {}: {reason}", signature(entry)),
            );
            some_of(page, 2, &ruling.denials);
        }
        None => page.styled(DANGER, 0, format_args!("{rule}: denies")),
    }
}

pub fn step(page: &mut Page, outcome: &StepOutcome) {
    let step = format!("Step {} ({})", outcome.name, outcome.phase);
    match outcome.passed {
        None => page.styled(FAINT, 0, format_args!("{step}: runs with the apply")),
        Some(true) => page.line(format_args!("{step}: passed")),
        Some(false) => page.styled(DANGER, 0, format_args!("{step}: {}", outcome.fault)),
    }
}

/// What stands between the plan and its run.
pub fn verdict(page: &mut Page, review: &Review) {
    let (plan, terms) = (&review.plan, &review.terms);
    review.warnings.iter().for_each(|warning| page.warning(warning));
    let refusals = [plan.obstacles.clone(), terms.refusals(plan)].concat();
    if !refusals.is_empty() {
        page.gap();
        return refusals.iter().for_each(|refusal| page.error(refusal));
    }
    match &review.approval {
        Some(approval) => standing(page, approval, &terms.asks, &plan.command),
        None if plan.pending.is_empty() => page.line("Nothing is pending."),
        None => page.line(format_args!(
            "The gate is `{}`, so no approval is needed. Run it with: {}",
            terms.gate, plan.command
        )),
    }
}

/// `by ada (sealed) at 2027-01-02 18:04:05`.
pub fn signature(entry: &Entry) -> String {
    format!("by {} at {}", Given::from(entry).signature(), time(&entry.at))
}

/// `asks` is why the plan needs an approval, and `command` runs it.
pub fn standing(page: &mut Page, approval: &Approval, asks: &[String], command: &str) {
    if let Some(entry) = approval.standing.approval() {
        let signature = signature(entry);
        return page.styled(GOOD, 0, format_args!("Approved {signature}. Run it with: {command}"));
    }
    page.gap();
    match &approval.standing {
        Standing::Approved { .. } | Standing::NeverApproved => {}
        Standing::Moved { approval, moved } => {
            let (signature, digest) = (signature(approval), &approval.digest);
            page.line(format_args!("The newest approval, {signature}, is of another plan: {digest}"));
            if !moved.is_empty() {
                page.line("What moved since:");
                some_of(page, 2, moved);
            }
        }
        Standing::Superseded { approval, request } => page.line(format_args!(
            "This plan was approved {}, but a run asked for another at {}, so it needs a new approval.",
            signature(approval),
            time(&request.at)
        )),
        Standing::Uncounted { approval, reason } => {
            page.line(format_args!("The approval {} does not count: {reason}.", signature(approval)))
        }
    }
    page.gap();
    page.line(format_args!("It needs an approval: {}.", asks.join("; ")));
    page.styled(CAUTION, 0, "This plan is not approved. Approve it at a terminal with:");
    page.indented(2, &approval.approve);
    page.line(format_args!("Then run: {command}"));
}
