//! Judges a plan by a policy rule.

use std::sync::Arc;

use cel::{Context, Program, Value};
use regex_lite::Regex;
use serde::Serialize;
use yodel_core::config::{DialectName, PolicyRule};
use yodel_core::{Class, Error, Result};

use crate::PlanKind;

/// What a rule sees. A `check` has it as `plan`.
#[derive(Serialize)]
pub struct Plan<'a> {
    pub kind: PlanKind,
    pub environment: &'a str,
    pub tenant: Option<&'a str>,
    pub dialect: DialectName,
    pub now: Now,
    pub pending: Vec<Migration<'a>>,
    pub revert: Option<Revert<'a>>,
}

/// The time at which a rule is judged, as a CEL timestamp.
pub struct Now;

impl Serialize for Now {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let now = chrono::DateTime::<chrono::Utc>::from(std::time::SystemTime::now());
        cel::Timestamp(now.fixed_offset()).serialize(serializer)
    }
}

#[derive(Serialize)]
pub struct Revert<'a> {
    pub migration: &'a str,
    /// The migration that it goes back to.
    pub to: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Migration<'a> {
    pub id: &'a str,
    pub checksum: &'a str,
    /// Those that have not run.
    pub steps: Vec<Step<'a>>,
    pub silences: Vec<Silence<'a>>,
}

#[derive(Serialize)]
pub struct Step<'a> {
    /// Signed, as CEL's integer literals are.
    pub index: i64,
    pub classes: Vec<Class>,
    pub destructive: bool,
    /// yodel cannot see what it does, as with `DO`.
    pub opaque: bool,
    pub rules: Vec<&'a str>,
    pub hazards: Vec<&'a str>,
    pub object: String,
    pub sql: String,
    /// The kind of a step that is not SQL, or nothing.
    pub data_step: String,
}

#[derive(Serialize)]
pub struct Silence<'a> {
    pub step: i64,
    pub rule: &'a str,
    pub reason: &'a str,
}

/// A rule with its pattern and its expression compiled.
pub struct Judge {
    pub rule: PolicyRule,
    pattern: Option<Result<Regex>>,
    program: Option<Result<Arc<Program>>>,
}

impl Judge {
    pub fn new(rule: &PolicyRule) -> Self {
        let pattern = rule.silences.as_ref().map(|silences| {
            Regex::new(&silences.reason)
                .map_err(|cause| Error::new(format!("`silences.reason` is no pattern: {cause}")))
        });
        let program = rule.check.as_ref().map(|check| {
            Program::compile(check)
                .map(Arc::new)
                .map_err(|cause| Error::new(format!("`check` is no CEL expression: {cause}")))
        });
        Self { rule: rule.clone(), pattern, program }
    }

    /// Why the rule cannot be judged, and so denies every plan.
    pub fn fault(&self) -> Option<&Error> {
        let pattern = self.pattern.as_ref().and_then(|pattern| pattern.as_ref().err());
        pattern.or(self.program.as_ref().and_then(|program| program.as_ref().err()))
    }

    /// Why the rule denies the plan. Empty if it allows it.
    pub fn denials(&self, plan: &Plan) -> Vec<String> {
        if let Some(fault) = self.fault() {
            return vec![fault.message.clone()];
        }
        let mut denials = Vec::new();
        for migration in &plan.pending {
            denials.extend(self.refused_steps(migration));
            denials.extend(self.refused_silences(migration));
        }
        if let Some(Ok(program)) = &self.program {
            let failed = |cause| vec![format!("its check could not be evaluated: {cause}")];
            denials.extend(evaluate(program, plan).unwrap_or_else(failed));
        }
        denials
    }

    fn refused_steps(&self, migration: &Migration) -> Vec<String> {
        let Some(refuse) = &self.rule.refuse else { return Vec::new() };
        let refused = migration.steps.iter().filter_map(|step| {
            let fault = match step.classes.iter().find(|class| refuse.classes.contains(class)) {
                Some(class) => format!("is of class {class}"),
                None if refuse.destructive && step.destructive => "is destructive".to_owned(),
                None if step.opaque => "may be of any class: yodel cannot see into it".to_owned(),
                None => return None,
            };
            Some(format!("step {} of {} {fault}", step.index, migration.id))
        });
        refused.collect()
    }

    fn refused_silences(&self, migration: &Migration) -> Vec<String> {
        let (Some(wanted), Some(Ok(pattern))) = (&self.rule.silences, &self.pattern) else {
            return Vec::new();
        };
        let refused = migration.silences.iter().filter(|silence| {
            let is_judged =
                wanted.rules.as_ref().is_none_or(|r| r.iter().any(|r| r == silence.rule));
            is_judged && !pattern.is_match(silence.reason)
        });
        let denials = refused.map(|Silence { rule, reason, .. }| {
            format!(
                "{} silences {rule} with \"{reason}\", which does not match {pattern}",
                migration.id
            )
        });
        denials.collect()
    }
}

fn evaluate(program: &Program, plan: &Plan) -> Result<Vec<String>, String> {
    let mut context = Context::default();
    context.add_variable("plan", plan).map_err(|cause| cause.to_string())?;
    let message = |value: &Value| match value {
        Value::String(text) => Ok(text.to_string()),
        other => {
            Err(format!("it gave a {}, not a bool, a message or a list of them", other.type_of()))
        }
    };
    match program.execute(&context).map_err(|cause| cause.to_string())? {
        Value::Bool(true) => Ok(Vec::new()),
        Value::Bool(false) => Ok(vec!["its check is false".to_owned()]),
        Value::String(text) if text.is_empty() => Ok(Vec::new()),
        Value::List(items) => items.iter().map(message).collect(),
        other => Ok(vec![message(&other)?]),
    }
}
