//! The plan of a baseline: the first migration, recorded where its schema is already there.

use yodel_core::migration::Chain;
use yodel_core::{Error, Result};
use yodel_gate::PlanKind;

use super::{Plan, Work};
use crate::Target;
use crate::live::{Spellings, compare, ignored, tool_histories};

pub fn baseline_plan(target: &mut Target, chain: &Chain) -> Result<Plan> {
    let (name, chain) = (target.environment.argument().into_owned(), target.own(chain)?);
    let first = chain.first().ok_or_else(|| {
        Error::refused("there is no migration to record as the baseline")
            .hint(format!("adopt a database first, with `yodel init --from {name}`"))
    })?;
    let scope = target.scope(first.manifest.schema.keys());
    let command = format!("yodel init --baseline {name}");
    let mut plan = Plan::empty(PlanKind::Baseline, target, scope, command);
    plan.approve_flags = " --baseline".to_owned();
    if target.history.is_applied(first.id()) {
        return Ok(plan);
    }
    if target.history.has_migrations() {
        return Err(Error::refused(format!("{name} has run migrations, so it takes no baseline"))
            .hint(format!("`yodel status {name}` lists them")));
    }

    let dialect = target.project.dialect;
    let mut expected = chain.recorded(1);
    let ignored = ignored(dialect, &expected, &plan.scope)?;
    expected.retain(|id, _| !ignored.contains(id));
    let live = target.server.catalog(&plan.scope)?;
    if live.definitions.is_empty() {
        return Err(Error::refused(format!("{name} is empty, so it takes no baseline"))
            .hint(format!("`yodel apply {name}` creates the schema there")));
    }
    let mut comparison = compare(target, &expected, &live, &Spellings::default())?;
    if !comparison.undeclared.is_empty() {
        let histories = tool_histories(&*dialect.restore(&live.definitions)?, &live.definitions);
        comparison.undeclared.retain(|id| !histories.contains(id));
    }
    let unsettled = comparison.unsettled.iter().map(|unsettled| unsettled.line());
    let lines: Vec<_> = comparison.mismatches().into_iter().chain(unsettled).collect();
    if !lines.is_empty() {
        let (id, list) = (first.id(), lines.join("\n  "));
        return Err(Error::refused(format!("{name} does not have the schema of {id}:\n  {list}"))
            .hint("make those the same by hand, or add others' objects to `ignore` in yodel.toml")
            .hint(format!("then run `{}` again", plan.command)));
    }
    plan.made_from = Some(live);
    plan.pending.push(Work::baseline(first, "the schema was already there"));
    Ok(plan)
}
