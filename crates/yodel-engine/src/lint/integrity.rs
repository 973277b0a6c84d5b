//! Whether a migration's files are still the ones that were recorded.

use yodel_core::config::LintSettings;
use yodel_core::lint::{Level, rules};
use yodel_core::migration::Migration;
use yodel_core::{Definitions, Error, hash};

use super::Finding;
use crate::history::History;
use crate::plan::edited_after_apply;

pub(super) fn update_command(migration: &Migration) -> String {
    format!("yodel lint --update-checksum {}", migration.id())
}

/// The `checksum` rule, with an environment's name and history if one was given.
pub(super) fn edit(
    migration: &Migration,
    environment: Option<(&str, &History)>,
    settings: &LintSettings,
) -> Option<Finding> {
    let id = migration.id();
    let finding = |error: Error, level| {
        let error = error.at(migration.sql.place(0));
        Some(Finding::new(&rules::CHECKSUM, error, settings).at_most(level))
    };
    if let Some(error) =
        environment.and_then(|(name, history)| edited_after_apply(name, history, migration))
    {
        return finding(error, Level::Error);
    }
    if !migration.is_edited() {
        return None;
    }
    let error = Error::new(format!("{id} was edited after its checksum was recorded"));
    let update = update_command(migration);
    match environment {
        None => finding(
            error
                .hint(format!("if it has run nowhere, record the edit with `{update}`"))
                .hint("otherwise put its files back, and make the change in a new migration"),
            Level::Error,
        ),
        Some((_, history)) => finding(
            error.hint(format!("record the edit with `{update}`")),
            if history.is_applied(id) { Level::Error } else { Level::Warning },
        ),
    }
}

/// Why a checkpoint does not stand for `before`, its parent's recorded schema.
pub(super) fn checkpoint(migration: &Migration, before: &Definitions) -> Vec<Error> {
    let manifest = &migration.manifest;
    let Some(mark) = &manifest.checkpoint else { return Vec::new() };
    let faults = [
        (hash::of_json(before) != mark.schema, "the recorded schema before it has changed"),
        (!manifest.schema.is_empty(), "it records a change of its own"),
        (!manifest.data_steps.is_empty(), "it has a step that is not SQL"),
    ];
    let error = |(_, fault)| {
        let message = format!("{} no longer stands for the chain: {fault}", migration.id());
        Error::new(message).at(migration.sql.place(0))
    };
    faults.into_iter().filter(|(found, _)| *found).map(error).collect()
}
