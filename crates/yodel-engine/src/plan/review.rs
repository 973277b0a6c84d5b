//! A plan as a person needs it to decide: with sizes, its digest, and what the ledger says.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use yodel_core::{Result, Size};
use yodel_gate::{Entry, Ledger, PlanKind, Standing, Subject};

use super::Plan;
use crate::run::checks;
use crate::{Target, data};

#[derive(Debug, Serialize)]
pub struct Review {
    #[serde(flatten)]
    pub plan: Plan,
    /// Of the tables that the steps touch.
    pub sizes: BTreeMap<String, Size>,
    /// What steps will do to today's rows, such as how many a new TTL deletes.
    pub forecasts: Vec<String>,
    /// `None` when nothing is pending.
    pub digest: Option<String>,
    /// `None` when the plan needs none.
    pub approval: Option<Approval>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub subject: Option<Subject>,
}

#[derive(Debug, Serialize)]
pub struct Approval {
    #[serde(flatten)]
    pub standing: Standing,
    pub approve: String,
    pub scripted_approve: String,
}

impl Approval {
    pub(crate) fn new(plan: &Plan, digest: &str, standing: Standing) -> Self {
        let arguments =
            format!("approve {} --plan {digest}{}", plan.environment, plan.approve_flags);
        Self {
            standing,
            approve: format!("yodel {arguments}"),
            scripted_approve: format!("yodel ledger {arguments}"),
        }
    }
}

pub fn review(target: &mut Target, plan: Plan) -> Result<Review> {
    let mut review = Review::unjudged(target, plan)?;
    if let (Some(subject), Some(digest), true) =
        (&review.subject, &review.digest, review.plan.needs_approval())
    {
        let standing = match Ledger::open(&target.project.root, &target.environment.name) {
            Ok(ledger) => {
                review.warnings.extend(ledger.stale.as_ref().map(stale_warning));
                ledger.standing(subject)?
            }
            Err(error) => {
                review.warnings.push(error.to_string());
                Standing::NeverApproved
            }
        };
        review.approval = Some(Approval::new(&review.plan, digest, standing));
    }
    Ok(review)
}

fn stale_warning(cause: &yodel_core::Error) -> String {
    format!("the remote's approvals could not be fetched, so only local ones count: {cause}")
}

impl Review {
    /// With the digest, but no word from the ledger.
    pub fn unjudged(target: &mut Target, mut plan: Plan) -> Result<Self> {
        let survey = data::inspect(target, &plan)?;
        plan.obstacles.extend(survey.obstacles);
        data::note_progress(target, &mut plan)?;
        if plan.kind == PlanKind::Apply {
            plan.kept = super::leftovers(target)?;
        }
        let subject =
            (!plan.pending.is_empty()).then(|| plan.current_subject(target)).transpose()?;
        let left = plan.steps().filter(|step| !step.is_done());
        let tables: BTreeSet<_> = left.filter_map(|step| step.effect.table.clone()).collect();
        let sizes = if tables.is_empty() {
            BTreeMap::new()
        } else {
            target.server.sizes(&Vec::from_iter(tables))?
        };
        Ok(Self {
            sizes,
            forecasts: [checks::forecasts(&mut *target.server, &plan), survey.notes].concat(),
            digest: subject.as_ref().map(Subject::digest),
            approval: None,
            warnings: Vec::new(),
            subject,
            plan,
        })
    }

    /// The approval that holds for this plan, if one does.
    pub fn approved_by(&self) -> Option<&Entry> {
        match &self.approval.as_ref()?.standing {
            Standing::Approved { approval } => Some(approval),
            _ => None,
        }
    }
}
