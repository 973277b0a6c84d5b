//! Follows migrations offline, to learn what each step does to the schema before it.

use yodel_core::migration::{Migration, Script};
use yodel_core::{
    Definitions, Delta, Dialect, Effect, Error, Result, Schema, Source, Step, apply_delta,
};

/// A recorded schema that moves along a chain, one migration at a time.
pub struct Follower<'a> {
    dialect: &'a dyn Dialect,
    recorded: Definitions,
    /// `recorded` as a model, kept for as long as the SQL gives the record to the letter.
    schema: Option<Box<dyn Schema>>,
}

pub struct Followed {
    pub script: Script,
    /// One for each step.
    pub effects: Vec<Effect>,
    /// The record that the SQL gives, as far as yodel can see into it.
    pub delta: Delta,
    /// How the record differs from what the SQL gives.
    pub mismatches: Vec<String>,
}

impl Followed {
    pub fn is_opaque(&self) -> bool {
        self.effects.iter().any(|effect| effect.opaque)
    }

    /// Fails unless the SQL, applied to the parent's schema, gives the recorded one.
    pub fn verify(&self, migration: &Migration) -> Result<()> {
        let Some(first) = self.mismatches.first() else { return Ok(()) };
        let message =
            format!("the SQL no longer gives the schema that migration.json records: {first}");
        let hint =
            format!("record the edit with `yodel lint --update-checksum {}`", migration.id());
        Err(Error::refused(message).at(migration.sql.place(0)).hint(hint))
    }
}

impl<'a> Follower<'a> {
    pub fn new(dialect: &'a dyn Dialect, recorded: Definitions) -> Self {
        Self { dialect, recorded, schema: None }
    }

    pub fn recorded(&self) -> &Definitions {
        &self.recorded
    }

    /// The model of the schema so far.
    pub fn schema(&mut self) -> Result<&dyn Schema> {
        let schema = self.take_schema()?;
        Ok(&**self.schema.insert(schema))
    }

    fn take_schema(&mut self) -> Result<Box<dyn Schema>> {
        self.schema.take().map_or_else(|| self.dialect.restore(&self.recorded), Ok)
    }

    /// Moves past a migration by its record alone.
    pub fn skip(&mut self, migration: &Migration) {
        if !migration.manifest.schema.is_empty() {
            apply_delta(&mut self.recorded, &migration.manifest.schema);
            self.schema = None;
        }
    }

    /// Moves past a migration, also when it cannot be read.
    pub fn follow(&mut self, migration: &Migration) -> Result<Followed> {
        match migration.script(self.dialect) {
            Ok(script) => self.follow_script(migration, script),
            Err(error) => {
                self.skip(migration);
                Err(error)
            }
        }
    }

    /// [`Self::follow`], for callers that parse many scripts side by side first.
    pub fn follow_script(&mut self, migration: &Migration, script: Script) -> Result<Followed> {
        if migration.manifest.checkpoint.is_some() {
            let mut schema = self.dialect.restore(&Definitions::new())?;
            let effects = run_steps(&mut *schema, &script.steps, &migration.sql)?;
            let mismatches = mismatches(self.schema()?, &*schema);
            return Ok(Followed { script, effects, delta: Delta::new(), mismatches });
        }
        let ran = self.take_schema().and_then(|mut schema| {
            let effects = run_steps(&mut *schema, &script.steps, &migration.sql)?;
            Ok((end_migration(&mut *schema, &self.recorded), effects, schema))
        });
        self.skip(migration);
        let (delta, effects, schema) = ran?;
        let mut followed = Followed { script, effects, delta, mismatches: Vec::new() };
        if followed.delta == migration.manifest.schema {
            self.schema = Some(schema);
        } else if !followed.is_opaque() {
            // Another release may print the same schema in other words.
            followed.mismatches = mismatches(self.schema()?, &*schema);
        }
        Ok(followed)
    }
}

fn mismatches(recorded: &dyn Schema, given: &dyn Schema) -> Vec<String> {
    recorded.differences(given).iter().map(ToString::to_string).collect()
}

/// Runs the steps of a file on `schema`, and returns their effects.
pub(crate) fn run_steps(
    schema: &mut dyn Schema,
    steps: &[Step],
    file: &Source,
) -> Result<Vec<Effect>> {
    let mut blind = false;
    let mut run = |step: &Step| match schema.run(&step.action) {
        Ok(effect) => {
            blind |= effect.opaque;
            Ok(effect)
        }
        // It may name what a `DO` block made, so only the server can judge it.
        Err(_) if blind => Ok(Effect {
            loses: Some("whatever it removes from objects that yodel cannot see".to_owned()),
            opaque: true,
            scans: true,
            ..Effect::default()
        }),
        Err(error) => Err(Error { place: None, ..error }.at(file.place(step.offset))),
    };
    steps.iter().map(&mut run).collect()
}

/// Ends a migration on `schema`, and returns what now differs from `before`.
pub(crate) fn end_migration(schema: &mut dyn Schema, before: &Definitions) -> Delta {
    let mut delta = schema.end_migration();
    delta.retain(|id, definition| before.get(id) != definition.as_ref());
    delta
}
