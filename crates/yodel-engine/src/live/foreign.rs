//! Objects that are someone else's.

use std::collections::BTreeSet;

use yodel_core::{Definitions, Dialect, ObjectId, Result, Schema, Scope};

use crate::Project;

/// The tables in which other migration tools keep their histories, in the default namespace.
const TOOL_HISTORIES: &[&str] = &[
    "SequelizeMeta",
    "__drizzle_migrations",
    "_prisma_migrations",
    "alembic_version",
    "ar_internal_metadata",
    "django_migrations",
    "flyway_schema_history",
    "goose_db_version",
    "knex_migrations",
    "knex_migrations_lock",
    "pgmigrations",
    "schema_migrations",
];

/// The objects that `scope` does not cover, and those that are part of them.
pub(crate) fn ignored(
    dialect: &dyn Dialect,
    definitions: &Definitions,
    scope: &Scope,
) -> Result<BTreeSet<ObjectId>> {
    let is_outside = |namespace: String| {
        let covered = scope.namespaces.as_ref().is_none_or(|names| names.contains(&namespace));
        !namespace.is_empty() && (!covered || scope.ignores(&namespace))
    };
    let is_ignored = |id: &&ObjectId| {
        (!scope.ignore.is_empty() && scope.ignores(&id.plain_name()))
            || dialect.namespace_of(id).is_some_and(is_outside)
    };
    let named: BTreeSet<_> = definitions.keys().filter(is_ignored).cloned().collect();
    if named.is_empty() {
        return Ok(named);
    }
    let mut ignored = dialect.restore(definitions)?.with_dependents(&named);
    ignored.retain(|id| named.contains(id) || is_part(id));
    Ok(ignored)
}

/// The recorded objects that are now ignored and no longer declared. No migration drops them.
pub(crate) fn disowned(
    project: &Project,
    recorded: &Definitions,
    declared: &dyn Schema,
) -> Result<BTreeSet<ObjectId>> {
    let scope = Scope { ignore: project.ignore_patterns(), ..Scope::default() };
    let mut ignored = ignored(project.dialect, recorded, &scope)?;
    if !ignored.is_empty() {
        let declared = declared.definitions();
        ignored.retain(|id| !declared.contains_key(id));
    }
    Ok(ignored)
}

/// Other tools' history tables with their parts, unless something else needs them.
pub(crate) fn tool_histories(schema: &dyn Schema, definitions: &Definitions) -> BTreeSet<ObjectId> {
    let is_history = |id: &&ObjectId| {
        let name = id.plain_name();
        let bare = ["public.", "drizzle."].iter().find_map(|start| name.strip_prefix(start));
        id.kind == "table" && TOOL_HISTORIES.contains(&bare.unwrap_or(&name))
    };
    let with_parts = |table: &ObjectId| {
        let all = schema.with_dependents(&BTreeSet::from([table.clone()]));
        all.iter().all(|id| id == table || is_part(id)).then_some(all)
    };
    definitions.keys().filter(is_history).filter_map(with_parts).flatten().collect()
}

/// A view of a table is an object in its own right, and its index is not.
fn is_part(id: &ObjectId) -> bool {
    id.host().is_some() || ["index", "sequence", "statistics", "privileges"].contains(&&*id.kind)
}
