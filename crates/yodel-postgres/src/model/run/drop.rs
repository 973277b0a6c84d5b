//! `DROP`: what goes along, what stands in the way, and what `CASCADE` takes.

use std::sync::Arc;

use pg_query::protobuf::{DropBehavior, DropStmt};
use yodel_core::Sending;
use yodel_core::lint::rules::{PG_ACCESS, PG_LOCK, PG_ROUTINE_IN_USE};

use super::{ACCESS_EXCLUSIVE, Ran, Run, SHARE_UPDATE_EXCLUSIVE, invalid, rules};
use crate::lint::names;
use crate::model::kinds::index::Index;
use crate::model::kinds::publication::Publication;
use crate::model::kinds::schema;
use crate::model::kinds::table::Table;
use crate::model::name::{PUBLIC, TEMPORARY};
use crate::model::{Key, Kind, Need, Object, Part};

impl Run<'_> {
    pub(super) fn drop_objects(&mut self, statement: &DropStmt) -> Ran {
        let Some(kind) = Kind::of(statement.remove_type()) else { return self.unknown() };
        let mut offers = Vec::new();
        for node in &statement.objects {
            let key = match self.key(kind, node) {
                Err(refusal) if statement.missing_ok && refusal.awaits.is_some() => continue,
                key => key?,
            };
            self.about(&key);
            match self.catalog().get(&key).cloned() {
                Some(object) => {
                    self.note_drop(&object, statement.concurrent)?;
                    self.remove(&key, &mut offers);
                }
                // The server may hold what the schema does not.
                None if statement.missing_ok && self.is_migrating() => {
                    self.rule(if kind == Kind::Index { &rules::DROP_INDEX } else { &rules::DROP });
                    if holds_data(kind) || statement.behavior() == DropBehavior::DropCascade {
                        self.loses(format!("{key}, if the server has it"));
                    }
                }
                None if statement.missing_ok => {}
                None => return Err(self.lacking(&key)),
            }
        }
        self.effect.sending = if statement.concurrent { Sending::Alone } else { Sending::Normal };
        let cascade = statement.behavior() == DropBehavior::DropCascade;
        // What an extension brings is not in the model, and neither is what uses it.
        if cascade && kind == Kind::Extension {
            self.loses("every column and object that uses the extension".to_owned());
        }
        self.follow_dependents(offers, cascade)
    }

    fn note_drop(&mut self, object: &Object, is_concurrent: bool) -> Ran {
        let Object { key, .. } = object;
        if let Some(index) = object.body.get::<Index>() {
            if let Some(parent) = &index.parent {
                return Err(invalid(format!(
                    "{key} is part of index {parent}, and goes only with it"
                )));
            }
            let lock = if is_concurrent { SHARE_UPDATE_EXCLUSIVE } else { ACCESS_EXCLUSIVE };
            self.changes(&index.table, &rules::DROP_INDEX, lock);
            // A partitioned index has no concurrent drop.
            if !is_concurrent
                && self.is_live(&index.table)
                && !self.catalog().is_partitioned(&index.table)
            {
                let consequence =
                    format!("readers and writers of {} queue behind the drop", index.table);
                self.hazard(&PG_LOCK, consequence, "add CONCURRENTLY");
            }
            return Ok(());
        }
        match key.kind {
            Kind::Trigger => self.changes(&key.name, &rules::DROP_TRIGGER, ACCESS_EXCLUSIVE),
            Kind::Policy if self.is_live(&key.name) => {
                self.changes(&key.name, &rules::DROP_POLICY, ACCESS_EXCLUSIVE);
                self.hazard(
                    &PG_ACCESS,
                    format!("{key} no longer decides who sees which rows"),
                    PG_ACCESS.remedy,
                );
            }
            _ if key.name.schema == TEMPORARY => {
                _ = self.effect.classes.insert(yodel_core::Class::Data)
            }
            _ => self.rule(&rules::DROP),
        }
        Ok(())
    }

    /// Removes an object and all that is part of it. Adds what they offered to `offers`.
    pub fn remove(&mut self, key: &Key, offers: &mut Vec<Need>) {
        let Some(object) = self.catalog().get(key).cloned() else { return };
        if self.is_migrating() {
            self.note_removal(&object);
        }
        self.model.catalog.remove(key);
        offers.extend(object.offers());
        for sequence in object.identity_sequences() {
            self.model.catalog.remove(&Key::new(Kind::Sequence, sequence));
        }
        let is_part =
            |other: &&Arc<Object>| match (other.body.get::<Table>(), other.body.get::<Index>()) {
                (Some(child), _) => child.bound.is_some(),
                (_, Some(_)) | (None, None) => true,
            };
        let mut parts: Vec<Key> = match key.kind.has_rows() {
            true => self
                .catalog()
                .attached(&key.name)
                .filter(is_part)
                .map(|part| part.key.clone())
                .collect(),
            false => Vec::new(),
        };
        if let Some(index) = object.body.get::<Index>() {
            parts.extend(
                self.catalog()
                    .indexes_under(&index.table, &key.name)
                    .into_iter()
                    .map(|name| Key::new(Kind::Index, name)),
            );
            self.forget_index(&index.table, &key.name.name);
        }
        parts.iter().for_each(|part| self.remove(part, offers));
    }

    fn note_removal(&mut self, object: &Arc<Object>) {
        let key = &object.key;
        self.model.progress.dropped.push(Arc::clone(object));
        if key.kind.space() == Kind::Function && !*object.fresh {
            self.model.progress.routines.push(key.clone());
        }
        if key.name.schema == TEMPORARY {
            return;
        }
        if key.kind.has_rows() || matches!(key.kind, Kind::Sequence | Kind::Rule) {
            self.lock(&key.name, ACCESS_EXCLUSIVE);
        }
        if let Some(table) = object.body.get::<Table>() {
            let targets = table
                .constraints
                .values()
                .filter_map(|constraint| Some(&constraint.foreign()?.target));
            let parent = table.parents.iter().filter(|_| table.bound.is_some());
            targets.chain(parent).for_each(|other| self.lock(other, ACCESS_EXCLUSIVE));
        }
        match key.kind {
            Kind::Table | Kind::MaterializedView => self.loses(format!("the rows of {key}")),
            Kind::Sequence
                if object.host().is_none_or(|table| self.catalog().relation(table).is_some()) =>
            {
                self.loses(format!("the position of {key}"))
            }
            _ => {}
        }
    }

    /// Removes what needed something that is gone, or refuses.
    pub fn follow_dependents(&mut self, mut offers: Vec<Need>, cascade: bool) -> Ran {
        let public = schema::public();
        while !offers.is_empty() {
            offers.retain(|need| {
                !matches!(need, Need::PrimaryKey(_)) && !self.catalog().offers(need)
            });
            for (key, part, need) in self.catalog().dependents(&std::mem::take(&mut offers)) {
                let Some(object) =
                    self.catalog().get(&key).cloned().filter(|object| object.has(&part))
                else {
                    continue;
                };
                let follows = object.body.get::<Publication>().is_some()
                    && matches!(need, Need::Object(Kind::Table | Kind::Schema, _))
                    || matches!(key.kind, Kind::DefaultPrivileges)
                    || !object.body.is_ours();
                let may_be_built_in = matches!(
                    need,
                    Need::Call(..) | Need::Object(Kind::Function | Kind::Operator, _)
                ) && need.name().schema == PUBLIC
                    && (names().has("function", &need.name().name)
                        || !need.name().name.contains(char::is_alphabetic));
                if may_be_built_in {
                    continue;
                } else if cascade || follows {
                    self.remove_part(&object, &part, &need, &mut offers)?;
                } else if key.kind == Kind::Trigger
                    && matches!(need, Need::Call(..))
                    && self.is_migrating()
                {
                    self.hazard(
                        &PG_ROUTINE_IN_USE,
                        format!(
                            "{key} still calls {}, so the server refuses the drop",
                            need.name()
                        ),
                        PG_ROUTINE_IN_USE.remedy,
                    );
                } else {
                    return Err(invalid(format!(
                        "{} still depends on {need}",
                        part.describe(&key)
                    ))
                    .hint("drop or change that first"));
                }
            }
        }
        // Every database has it, as far as a schema can tell.
        if self.catalog().get(&public.key).is_none() {
            self.put(public);
        }
        Ok(())
    }

    fn remove_part(
        &mut self,
        object: &Object,
        part: &Part,
        need: &Need,
        offers: &mut Vec<Need>,
    ) -> Ran {
        let key = &object.key;
        match part {
            _ if key.kind == Kind::Publication => {
                self.edit(key, |_, publication: &mut Publication| {
                    publication.forget(need);
                    Ok(())
                })
            }
            Part::Whole | Part::Owner => {
                if key.kind == Kind::Policy {
                    self.note_drop(object, false)?;
                }
                self.remove(key, offers);
                Ok(())
            }
            Part::Column(_) if key.kind == Kind::Domain => {
                self.remove_part(object, &Part::Whole, need, offers)
            }
            Part::Column(column) => self.remove_column(key, column, offers),
            Part::Constraint(name) => self.remove_constraint(key, name, offers),
            Part::Default(column) => self.edit(key, |_, table: &mut Table| {
                table.column_mut(key, column)?.default = None;
                Ok(())
            }),
        }
    }
}

fn holds_data(kind: Kind) -> bool {
    matches!(kind, Kind::Table | Kind::MaterializedView | Kind::Sequence)
}
