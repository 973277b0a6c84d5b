//! `CREATE` and `ATTACH`.

use std::sync::Arc;

use yodel_core::Class;

use super::judge::{Pair, lose, record, record_as};
use super::{Fault, Ran, Statement, rules};
use crate::model::compare::Aspect;
use crate::model::kinds::{Origin, Reading, table};
use crate::model::storage::is_statement_setting;
use crate::model::{Clause, Comparer, Key, Model, Object};
use crate::sql::{Cursor, Kind, Name, edited, quote_literal, references, tokenize};

impl Model {
    pub(super) fn create(&mut self, statement: &mut Statement) -> Ran {
        let (key, offset) = statement.key(0)?;
        let kind = statement.head.kind.unwrap_or(key.space);
        let reading =
            Reading { annotations: statement.annotations, flattens: self.flattens(statement.body) };
        let (mut object, origin) =
            Object::read(kind, key.name.clone(), &mut statement.body, &reading)?;
        statement.effect.object = Some(object.id());
        object.was_replacing = statement.head.replaces;
        if let Some(existing) = self.get(&key).filter(|_| !statement.head.replaces) {
            let repeat = Fault::new(offset, format!("{} already exists", existing.id()));
            return if statement.head.guarded {
                Ok(())
            } else {
                Err(Fault { is_repeat: true, ..repeat })
            };
        }
        self.complete(&mut object, origin, statement, offset)?;
        match self.get(&key) {
            Some(old) => self.judge_replacement(old, &object, statement),
            None => record(&mut statement.effect, &rules::CREATE),
        }
        if kind.is_relation() && !statement.effect.inserts {
            self.fresh.insert(key.name);
        }
        self.put(object);
        Ok(())
    }

    /// The server's `flatten_nested`, as the statement or the session sets it.
    pub(super) fn flattens(&self, body: Cursor) -> bool {
        let own = body.rest.windows(3).find(|three| three[0].is("flatten_nested"));
        let value = own.map(|three| three[2].text).or(self
            .session
            .settings
            .get("flatten_nested")
            .map(|v| &**v));
        !value.is_some_and(|value| {
            ["0", "false"].contains(&&*value.trim_matches('\'').to_lowercase())
        })
    }

    /// Adds what the object takes from other objects and from the session.
    fn complete(
        &self,
        object: &mut Object,
        origin: Option<Origin>,
        statement: &mut Statement,
        offset: usize,
    ) -> Ran {
        let effect = &mut statement.effect;
        effect.inserts =
            object.get(Clause::Start) == Some("POPULATE") && statement.annotations.is_none();
        let mut is_known = true;
        match origin {
            Some(Origin::Table { name, with_rows }) => {
                let key = Key::relation(&self.resolve(name));
                match self.existing(&key, offset) {
                    Ok(other) => {
                        is_known = !other.columns.is_empty();
                        table::copy_from(object, other);
                    }
                    Err(missing) if statement.annotations.is_some() => return Err(missing),
                    Err(_) => is_known = false,
                }
                effect.inserts = with_rows;
            }
            Some(Origin::Query { text, with_rows }) => {
                if object.columns.is_empty() {
                    object.columns = table::columns_of_query(&text, self).unwrap_or_default();
                }
                let unknown = references(&text)
                    .into_iter()
                    .map(|found| Key::relation(&self.resolve(found.name)));
                let awaited = { unknown }.find(|key| self.get(key).is_none());
                is_known = !object.columns.is_empty();
                if let Some(key) = awaited.filter(|_| !is_known && statement.annotations.is_some())
                {
                    return Err(unknown_columns(object, offset).awaiting(key));
                }
                effect.inserts = with_rows;
            }
            None => {}
        }
        if !is_known && statement.annotations.is_some() {
            return Err(unknown_columns(object, offset));
        }
        if !is_known {
            effect.opaque = true;
            let engine = object.effective(Clause::Engine).unwrap_or_default().to_owned();
            object.clauses.set(Clause::Engine, engine);
        }
        effect.scans = effect.inserts;
        // A migration is written without the file's `SET`, so the table carries what it needs.
        if statement.annotations.is_some() && object.kind == Kind::Table && object.holds_rows() {
            for (name, value) in
                self.session.settings.iter().filter(|(name, _)| is_statement_setting(name))
            {
                object.settings.entry(name.clone()).or_insert_with(|| value.clone());
            }
        }
        self.qualify(object);
        Ok(())
    }

    /// After `USE`, writes the database into the names that a view reads and writes.
    pub(super) fn qualify(&self, view: &mut Object) {
        if self.session.database.is_empty() {
            return;
        }
        view.clauses.edit(&[Clause::To], |to| {
            Name::parse(to).map_or(to.to_owned(), |to| self.resolve(to).to_string())
        });
        view.clauses.edit(&[Clause::Query], |query| {
            let edits = references(query).into_iter().filter_map(|found| {
                let is_call =
                    tokenize(&query[found.range.end..]).first().is_some_and(|next| next.is("("));
                let name = self.resolve(found.name);
                let is_relation =
                    found.is_string || found.is_read && !is_call || self.relation(&name).is_some();
                let text = if found.is_string {
                    quote_literal(&name.to_string())
                } else {
                    name.to_string()
                };
                is_relation.then_some((found.range, text))
            });
            edited(query, edits)
        });
    }

    fn judge_replacement(&self, old: &Object, new: &Object, statement: &mut Statement) {
        statement.is_about(old);
        let effect = &mut statement.effect;
        if old.holds_rows() {
            record(effect, &rules::DROP);
            lose(effect, format!("the rows of {}", old.id()));
        }
        let comparer = &Comparer::new(self, self);
        let retargets = || {
            let changes = Pair { old, new, comparer }.changes();
            changes.iter().any(|change| change.aspect == Aspect::Clause(Clause::To))
        };
        match old.kind {
            _ if old.kind != new.kind => record_as(effect, &rules::KIND, Class::Replace),
            _ if old.holds_rows() => record(effect, &rules::CREATE),
            Kind::Function => record(effect, &rules::FUNCTION),
            Kind::Dictionary => record(effect, &rules::DICTIONARY),
            Kind::View => record(effect, &rules::VIEW),
            Kind::MaterializedView if retargets() => {
                record_as(effect, &rules::VIEW_TARGET, Class::Replace)
            }
            Kind::MaterializedView => record_as(effect, &rules::VIEW_QUERY, Class::Replace),
            _ if old.engine().is_stream() => record(effect, &rules::STREAM),
            _ => record(effect, &rules::GATEWAY),
        }
    }

    pub(super) fn attach(&mut self, statement: &mut Statement) -> Ran {
        if !statement.body.is_empty() {
            return self.create(statement);
        }
        let (key, offset) = statement.key(0)?;
        match self.detached.remove(&key) {
            Some(object) => {
                statement.is_about(&object);
                let rule =
                    if self.follows_a_stream(&object) { &rules::STREAM } else { &rules::CREATE };
                record(&mut statement.effect, rule);
                self.put(Arc::unwrap_or_clone(object));
            }
            None if statement.annotations.is_some() => drop(self.existing(&key, offset)?),
            None => statement.effect.opaque = self.get(&key).is_none(),
        }
        Ok(())
    }

    pub(super) fn follows_a_stream(&self, view: &Object) -> bool {
        view.feeder()
            .and_then(|name| self.relation(&name))
            .is_some_and(|table| table.engine().is_stream())
    }
}

fn unknown_columns(table: &Object, offset: usize) -> Fault {
    Fault::new(
        offset,
        format!("yodel cannot work out the columns of {}: list them in brackets", table.id()),
    )
}
