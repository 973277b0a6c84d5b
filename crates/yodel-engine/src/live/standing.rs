//! The schema that an environment should have now.

use yodel_core::migration::{Chain, Migration};
use yodel_core::{Definitions, Dialect, Result, apply_delta};

use crate::follower::run_steps;
use crate::history::{History, StepState};
use crate::plan::starting_checkpoint;

/// The record of the applied migrations, with the finished steps of a failed one.
pub(crate) fn standing_schema(
    dialect: &dyn Dialect,
    chain: &Chain,
    history: &History,
) -> Result<Definitions> {
    let start = starting_checkpoint(chain, history);
    let unfinished_start = start.filter(|start| !history.is_applied(chain[*start].id()));
    let is_passed = |migration: &Migration| {
        history.is_applied(migration.id()) || migration.manifest.checkpoint.is_some()
    };
    let (mut definitions, rest) = match unfinished_start {
        Some(start) => (Definitions::new(), &chain[start..]),
        None => {
            let start = start.unwrap_or(0);
            let passed = start + chain[start..].iter().take_while(|m| is_passed(m)).count();
            (chain.recorded(passed), &chain[passed..])
        }
    };
    // A record holds whole objects, so past a gap it would bring in what did not run.
    for migration in rest {
        let record = history.record(migration.id());
        let Some(record) = record.filter(|record| record.has_footprint()) else { continue };
        let succeeded = |index| {
            record.applied.is_some()
                || record.steps.get(&index).is_some_and(|step| step.state == StepState::Succeeded)
        };
        let steps = migration.script(dialect)?.steps.into_iter().enumerate();
        let ran: Vec<_> = steps.filter(|(index, _)| succeeded(*index)).map(|(_, s)| s).collect();
        let mut schema = dialect.restore(&definitions)?;
        match run_steps(&mut *schema, &ran, &migration.sql) {
            Ok(effects) if record.applied.is_none() || !effects.iter().any(|e| e.opaque) => {
                apply_delta(&mut definitions, &schema.end_migration());
            }
            _ if record.applied.is_some() => {
                apply_delta(&mut definitions, &migration.manifest.schema);
            }
            _ => {}
        }
    }
    Ok(definitions)
}
