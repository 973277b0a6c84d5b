//! Dropping and renaming a table's columns and constraints.

use super::{Constraint, Table};
use crate::model::run::{ACCESS_EXCLUSIVE, Ran, Run, invalid, required, rules};
use crate::model::{Hint, Key, Kind, Need, Part};
use crate::sql::quote_ident;

impl Run<'_> {
    pub(super) fn drop_column(
        &mut self,
        key: &Key,
        name: &str,
        recurses: bool,
        cascade: bool,
    ) -> Ran {
        let mut offers = Vec::new();
        if !recurses {
            for child in self.child_keys(&key.name) {
                self.edit(&child, |_, table: &mut Table| {
                    table
                        .columns
                        .get_mut(name)
                        .into_iter()
                        .for_each(|column| column.is_inherited = Hint(false));
                    Ok(())
                })?;
            }
        }
        self.remove_column(key, name, &mut offers)?;
        self.follow_dependents(offers, cascade)
    }

    /// Takes along the table's own indexes and constraints on it, and its inherited copies.
    pub fn remove_column(&mut self, key: &Key, name: &str, offers: &mut Vec<Need>) -> Ran {
        let object = self.object(key)?;
        let column = required(object.body.get::<Table>())?.column(key, name)?;
        self.changes(&key.name, &rules::DROP_COLUMN, ACCESS_EXCLUSIVE);
        if self.is_live(&key.name) && key.kind != Kind::ForeignTable {
            self.loses_column(key, name, column.generated.is_some());
        }
        let held = Need::column(&key.name, name);
        for user in [object.clone()]
            .into_iter()
            .chain(self.catalog().attached(&key.name).cloned())
            .collect::<Vec<_>>()
        {
            for (part, _) in
                user.needs(self.catalog()).into_iter().filter(|(_, need)| held.contains(need))
            {
                match (user.key.kind, part) {
                    (Kind::Index | Kind::Statistics | Kind::Sequence, _) => {
                        self.remove(&user.key, offers)
                    }
                    (_, Part::Constraint(constraint))
                        if user.key == *key
                            && self.object(key)?.has(&Part::Constraint(constraint.clone())) =>
                    {
                        let effect = self.effect.clone();
                        self.remove_constraint(key, &constraint, offers)?;
                        (self.effect.rules, self.effect.classes) = (effect.rules, effect.classes);
                    }
                    _ => {}
                }
            }
        }
        offers.extend(column.offers(&key.name, name));
        if let Some(identity) = &column.identity {
            self.model
                .catalog
                .remove(&Key::new(Kind::Sequence, key.name.sibling(&identity.sequence)));
        }
        self.edit_object(key, |_, object| {
            object.privileges.rename_column(name, None);
            required(object.body.get_mut::<Table>())?.columns.shift_remove(name);
            Ok(())
        })?;
        for child in self.heirs(key) {
            let table = required(self.object(&child)?.body.get::<Table>().cloned())?;
            let is_copy = table
                .columns
                .get(name)
                .is_some_and(|column| table.bound.is_some() || *column.is_inherited);
            if is_copy && !table.inherited_columns(&child.name, self.catalog()).contains_key(name) {
                self.remove_column(&child, name, offers)?;
            }
        }
        Ok(())
    }

    pub fn drop_constraint(
        &mut self,
        key: &Key,
        name: &str,
        missing_ok: bool,
        cascade: bool,
    ) -> Ran {
        let object = self.object(key)?;
        let table = required(object.body.get::<Table>())?;
        if !table.constraints.contains_key(name) {
            if let Some(column) = table.not_null_column(&key.name, name) {
                return self.drop_not_null(key, &column, true);
            } else if missing_ok {
                self.changes(&key.name, &rules::DROP_CONSTRAINT, ACCESS_EXCLUSIVE);
                return Ok(());
            }
        }
        let mut offers = Vec::new();
        self.remove_constraint(key, name, &mut offers)?;
        self.follow_dependents(offers, cascade)
    }

    pub fn remove_constraint(&mut self, key: &Key, name: &str, offers: &mut Vec<Need>) -> Ran {
        let constraint: Constraint = self.edit(key, |_, table: &mut Table| {
            table.constraint_mut(key, name)?;
            required(table.constraints.remove(name))
        })?;
        if key.kind != Kind::Domain {
            self.changes(&key.name, &rules::DROP_CONSTRAINT, ACCESS_EXCLUSIVE);
        }
        constraint
            .foreign()
            .iter()
            .for_each(|foreign| self.lock(&foreign.target, ACCESS_EXCLUSIVE));
        self.forget_index(&key.name, name);
        offers.extend(constraint.offers(&key.name, name));
        for child in self.child_keys(&key.name) {
            let object = self.object(&child)?;
            let table = required(object.body.get::<Table>())?;
            let copy = table
                .copy_of(name, &constraint)
                .filter(|copy| table.bound.is_some() || *table.constraints[*copy].is_inherited);
            if let Some(copy) = copy {
                self.remove_constraint(&child, copy, offers)?;
            }
        }
        Ok(())
    }

    /// Renames a constraint, with its index, or an identity's sequence.
    pub fn rename_member(&mut self, key: &Key, old: &str, new: &str) -> Ran {
        self.changes(&key.name, &rules::RENAME_INDEX, ACCESS_EXCLUSIVE);
        let object = self.object(key)?;
        let table = required(object.body.get::<Table>())?;
        if table.constraints.contains_key(new) {
            return self.duplicate(format_args!("constraint {} of {key}", quote_ident(new)));
        }
        if let Some(constraint) = table.constraints.get(old) {
            for member in self.holders_of_copy(key, old, constraint) {
                self.edit(&member, |_, table: &mut Table| {
                    let renamed = required(table.constraints.remove(old))?;
                    table.constraints.insert(new.to_owned(), renamed);
                    Ok(())
                })?;
            }
            self.repoint_index(&key.name, old, Some(new));
        } else if let Some(column) = table.not_null_column(&key.name, old) {
            self.edit_columns(key, &column, true, |_, table, found| {
                let named =
                    found.not_null.as_mut().filter(|not_null| not_null.name(table, &column) == old);
                named.into_iter().for_each(|not_null| not_null.rename(new, table, &column));
            })?;
        } else if table.holds_relation(old) {
            self.edit(key, |_, table: &mut Table| {
                required(table.identity_mut(old))?.sequence = new.to_owned();
                Ok(())
            })?;
            // Its privileges stand apart from its table.
            let [old, new] =
                [old, new].map(|name| Key::new(Kind::Sequence, key.name.sibling(name)));
            if let Some(granted) = self.model.catalog.remove(&old) {
                self.put(crate::model::Object { key: new, ..(*granted).clone() });
            }
        } else if !self.is_guarded() {
            return Err(invalid(format!("{key} has no constraint {}", quote_ident(old)))
                .awaiting(&key.name));
        }
        Ok(())
    }
}
