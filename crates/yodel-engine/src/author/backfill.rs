//! The form that `yodel new --backfill` reads.

use std::path::Path;

use yodel_core::backfill::Backfill;
use yodel_core::config::DialectName;
use yodel_core::migration::replace_file;
use yodel_core::{Action, Effect, Error, Result, Schema, Source};

use crate::Project;

const TO_FILL_IN: &str = "<table>";

/// Writes a form to fill in where `path` is missing, and says whether it did.
pub(super) fn start_form(project: &Project, path: &str) -> Result<bool> {
    let file = project.root.join(path);
    if file.extension().is_none_or(|ending| !ending.eq_ignore_ascii_case("json")) {
        return Err(Error::new(format!("a backfill's form is a .json file, unlike {path}")));
    }
    if file.exists() {
        return Ok(false);
    }
    let update = match project.config.dialect {
        DialectName::Postgres => format!("UPDATE {TO_FILL_IN} SET"),
        DialectName::Clickhouse => format!("ALTER TABLE {TO_FILL_IN} UPDATE"),
    };
    let form = format!(
        r#"{{
  "table": "{TO_FILL_IN}",
  "key": "id",
  "batchSize": 10000,
  "sql": "{update} <column> = <expression> WHERE id >= {{from}} AND id < {{to}}"
}}
"#
    );
    let folder = file.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
    replace_file(&file, &form).map(|()| true)
}

/// The step that the form at `path` describes, run on `schema`.
pub(super) fn step(
    project: &Project,
    path: &str,
    schema: &mut dyn Schema,
) -> Result<(Action, Effect)> {
    let source = Source::read(&project.root, path)?;
    let form = Backfill::parse(&source)?;
    if let Some(offset) = source.text.find(TO_FILL_IN) {
        return Err(Error::new("the form is not filled in yet").at(source.place(offset)));
    }
    let place = source.place(source.text.find("\"sql\"").unwrap_or(0));
    let action = Action::Data(form.into_step()?);
    let effect = schema.run(&action).map_err(|error| Error { place: None, ..error }.at(place))?;
    Ok((action, effect))
}
