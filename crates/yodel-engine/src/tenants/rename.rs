//! The project's files as they are for a target: for a tenant, with its name for the template's.

use std::borrow::Cow;

use serde_json::Value;
use yodel_core::backfill::Backfill;
use yodel_core::migration::{Chain, Migration};
use yodel_core::{DataStep, DataStepKind, Declared, ObjectId, Renamer, Result, Source};

use crate::Target;

/// The keys of a data step whose values are neither SQL nor an object's name.
const VERBATIM: [&str; 4] = ["batches", "command", "settings", "pause"];

struct Renaming<'a> {
    renamer: &'a dyn Renamer,
    template: &'a str,
    tenant: &'a str,
}

impl Target<'_> {
    pub fn chain(&self) -> Result<Chain> {
        match self.environment.tenant {
            Some(_) => Ok(self.own(self.project.template_chain()?)?.into_owned()),
            None => self.project.chain(),
        }
    }

    /// The checksums stay those of the files, so they are the same for every tenant.
    pub(crate) fn own<'c>(&self, chain: &'c Chain) -> Result<Cow<'c, Chain>> {
        let renamed = self.renaming(|names| chain.with_each(|one| names.migration(one)))?;
        Ok(renamed.map_or(Cow::Borrowed(chain), Cow::Owned))
    }

    pub(crate) fn own_file(&self, file: &Source) -> Result<Source> {
        Ok(self.renaming(|names| names.file(file))?.unwrap_or_else(|| file.clone()))
    }

    pub(crate) fn declared(&self) -> Result<Declared> {
        self.project.refresh_sources()?;
        let files = self.project.schema_files()?;
        let renamed = self.renaming(|names| files.iter().map(|file| names.file(file)).collect())?;
        self.project.dialect.declare(&renamed.unwrap_or(files))
    }

    fn renaming<T>(&self, rename: impl FnOnce(Renaming) -> Result<T>) -> Result<Option<T>> {
        let Some(tenant) = &self.environment.tenant else { return Ok(None) };
        let renamer = &*self.project.set(&self.environment)?.renamer;
        rename(Renaming { renamer, template: &tenant.template, tenant: &tenant.name }).map(Some)
    }
}

impl Renaming<'_> {
    fn sql(&self, text: &str) -> Result<String> {
        self.renamer.sql(text, self.tenant)
    }

    fn file(&self, file: &Source) -> Result<Source> {
        let text = self.sql(&file.text).map_err(|error| error.context(&file.path))?;
        Ok(Source { path: file.path.clone(), text })
    }

    fn migration(&self, migration: &mut Migration) -> Result<()> {
        migration.sql = self.file(&migration.sql)?;
        let manifest = &mut migration.manifest;
        for (object, definition) in std::mem::take(&mut manifest.schema) {
            let definition = definition.map(|sql| self.sql(&sql)).transpose()?;
            manifest.schema.insert(self.renamer.object(&object, self.tenant), definition);
        }
        for check in &mut manifest.checks {
            check.sql = self.sql(&check.sql)?;
        }
        manifest.data_steps.iter_mut().try_for_each(|step| self.data_step(step))
    }

    fn data_step(&self, step: &mut DataStep) -> Result<()> {
        self.spec("", &mut step.spec)?;
        let object = self.renamer.object(&step.object, self.tenant);
        step.summary = match step.kind {
            DataStepKind::Backfill => Backfill::of(step)?.describe()?,
            _ => step.summary.replace(&step.object.name, &object.name),
        };
        step.object = object;
        Ok(())
    }

    fn spec(&self, key: &str, value: &mut Value) -> Result<()> {
        match (key, value) {
            _ if VERBATIM.contains(&key) => {}
            ("schema" | "database", Value::String(name)) if name == self.template => {
                self.tenant.clone_into(name);
            }
            ("table", Value::String(name)) => {
                *name = self.renamer.object(&ObjectId::new(key, &*name), self.tenant).name;
            }
            (_, Value::String(sql)) => *sql = self.sql(sql)?,
            (_, Value::Array(items)) => items.iter_mut().try_for_each(|one| self.spec(key, one))?,
            (_, Value::Object(fields)) => {
                fields.iter_mut().try_for_each(|(key, field)| self.spec(key, field))?;
            }
            _ => {}
        }
        Ok(())
    }
}
