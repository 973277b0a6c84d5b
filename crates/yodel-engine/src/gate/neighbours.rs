//! A new history remembers no rules, so naming one must not shed those of the old.

use std::collections::HashMap;
use std::sync::Mutex;

use yodel_core::Result;
use yodel_core::config::{ApprovalMode, Environment, Gate};
use yodel_gate::Rules;

use super::locked;
use crate::Target;

/// The name of another history, and the rules that it makes hold.
type Stricter = Option<(String, Rules)>;

/// By the environment's section, so that a set's tenants look once.
#[derive(Default)]
pub(super) struct Neighbours(Mutex<HashMap<String, Result<Stricter>>>);

impl Neighbours {
    /// For a history with no rows: another in the same database that remembers stricter rules
    /// than `own`, and `own` made as strict.
    pub fn stricter(&self, target: &mut Target, own: &Rules) -> Result<Stricter> {
        if target.history.last_seq > 0 {
            return Ok(None);
        }
        let section = target.environment.section().to_owned();
        locked(&self.0).entry(section).or_insert_with(|| find(target, own)).clone()
    }
}

fn find(target: &mut Target, own: &Rules) -> Result<Stricter> {
    let mut strictest: Stricter = None;
    let mut other = Environment { tenant: None, ..target.environment.clone() };
    let family = target.project.config.environment(other.section())?.history.clone() + "_";
    let mut seen_sibling = false;
    for name in target.server.histories()? {
        // One of a set's histories speaks for the rest, of which there may be thousands.
        if name.starts_with(&family) && std::mem::replace(&mut seen_sibling, true) {
            continue;
        }
        other.history = name;
        let mut neighbour = Target::connect(target.project, &other, target.role)?;
        // One that this user cannot read was never this environment's.
        let theirs = neighbour.read_history().ok().and(neighbour.history.rules);
        let Some(held) = theirs.map(|theirs| as_strict_as(own, theirs)) else { continue };
        let rank = |rules: &Rules| (rules.approval, rules.gate);
        if held != *own && strictest.as_ref().is_none_or(|(_, rules)| rank(&held) < rank(rules)) {
            strictest = Some((other.history.clone(), held));
        }
    }
    Ok(strictest)
}

/// Another project's policy is not this one's, so a rule that is gone only makes the gate ask.
fn as_strict_as(own: &Rules, theirs: Rules) -> Rules {
    let keeps_policy = theirs.policy.rules.iter().all(|rule| own.policy.rules.contains(rule));
    let keeps_order = theirs.requires.is_subset(&own.requires);
    let gate = if keeps_policy && keeps_order { own.gate.min(theirs.gate) } else { Gate::Always };
    match theirs.approval {
        ApprovalMode::Sealed => {
            Rules { gate, approval: theirs.approval, signers: theirs.signers, ..own.clone() }
        }
        _ => Rules { gate, ..own.clone() },
    }
}
