//! The statements that make a table, and those that change its own settings.

use super::{Column, Constraint, Table};
use crate::model::kinds::domain::{self, VALUE};
use crate::model::name::join;
use crate::model::object::{Clauses, pairs};
use crate::model::{Catalog, Key, Kind};
use crate::sql::quote_ident;

impl Table {
    /// A partition is made whole, as a table of its own. [`Self::attachment`] attaches it.
    pub fn statements(&self, key: &Key, catalog: &Catalog) -> Vec<String> {
        if self.bound.is_some() {
            return self.standing_alone().statements(key, catalog);
        }
        let inherited = self.inherited_columns(&key.name, catalog);
        let own = self.constraints.iter().filter(|(_, constraint)| !*constraint.is_inherited);
        let (mut listed, mut later): (Vec<(&String, &Constraint)>, Vec<_>) = Default::default();
        for (name, constraint) in own {
            // `CREATE` would take it as valid, or merge it with its twin.
            let has_twin = constraint.shape().is_some()
                && listed.iter().any(|(_, other)| other.shape() == constraint.shape());
            match (!constraint.is_valid && constraint.is_enforced) || has_twin {
                true => later.push((name, constraint)),
                false => listed.push((name, constraint)),
            }
        }
        listed.sort_by_key(|(_, constraint)| {
            (!constraint.is_primary(), constraint.shape().is_none(), constraint.foreign().is_some())
        });
        let listed = listed
            .iter()
            .map(|(name, constraint)| {
                format!("CONSTRAINT {} {}", quote_ident(name), constraint.definition())
            })
            .collect();
        let mut statements = vec![match (&self.query, self.columns.get(VALUE)) {
            (Some(query), _) => query.create(key, self, false),
            (_, Some(column)) => domain::create(key, column, listed),
            _ => self.create_table(key, listed),
        }];
        for (name, column) in self.columns.iter() {
            let made = match inherited.get(name) {
                _ if self.query.is_some() => Column::default(),
                Some(parents) if *column.is_inherited => parents.clone(),
                Some(parents) => column.as_defined().merged_with(parents),
                None => column.as_defined(),
            };
            if made != *column {
                statements.extend(column.rest_since(&made, key, name, !self.parents.is_empty()));
            }
        }
        statements.extend(
            later.iter().map(|(name, constraint)| key.adding(name, &constraint.definition())),
        );
        statements.extend(
            self.constraints.iter().flat_map(|(name, constraint)| constraint.settings(key, name)),
        );
        statements.extend(self.row_security_since(&Self::default(), key));
        statements
    }

    fn create_table(&self, key: &Key, constraints: Vec<String>) -> String {
        let own = self.columns.iter().filter(|(_, column)| !*column.is_inherited);
        let lines: Vec<_> = own
            .map(|(name, column)| {
                format!("{} {}", quote_ident(name), column.definition(&key.name, name))
            })
            .chain(constraints)
            .collect();
        let list = if lines.is_empty() {
            "()".to_owned()
        } else {
            format!("(\n    {}\n)", lines.join(",\n    "))
        };
        let head = Clauses::new("CREATE")
            .when(self.unlogged, "UNLOGGED")
            .push(key.sql())
            .when(key.kind == Kind::Type, "AS");
        let head = head
            .value("OF", self.of_type.as_ref())
            .when(self.of_type.is_none() || !lines.is_empty(), &list);
        self.with_storage(head.group("INHERITS", join(&self.parents, ", "))).0
    }

    pub(super) fn with_storage(&self, head: Clauses) -> Clauses {
        let partitioning = self
            .partition_key
            .as_ref()
            .map(|key| format!("{} ({})", key.strategy, join(&key.elements, ", ")));
        head.value("PARTITION BY", partitioning)
            .name("USING", &self.access_method)
            .group("WITH", self.options.parameters())
            .name("TABLESPACE", &self.tablespace)
            .name("SERVER", &self.server)
            .group("OPTIONS", self.foreign_options.foreign())
    }

    pub fn attachment(&self, key: &Key) -> Option<String> {
        Some(format!(
            "ALTER TABLE {} ATTACH PARTITION {} {}",
            self.parents.first()?,
            key.name,
            self.bound.as_ref()?
        ))
    }

    pub fn row_security_since(&self, old: &Self, key: &Key) -> Vec<String> {
        let enabled = (self.row_security != old.row_security).then_some(if self.row_security {
            "ENABLE"
        } else {
            "DISABLE"
        });
        let forced = (self.forces_row_security != old.forces_row_security)
            .then_some(if self.forces_row_security { "FORCE" } else { "NO FORCE" });
        enabled
            .into_iter()
            .chain(forced)
            .map(|verb| format!("ALTER {} {verb} ROW LEVEL SECURITY", key.sql()))
            .collect()
    }

    /// The settings that name an index or a trigger, and so come after it.
    pub fn links_since(&self, old: &Self, key: &Key) -> Vec<String> {
        let mut changes = Vec::new();
        if self.replica_identity != old.replica_identity {
            changes.push(format!("REPLICA IDENTITY {}", self.replica_identity.sql()));
        }
        if self.clustered_on != old.clustered_on {
            changes.push(
                self.clustered_on.as_deref().map_or("SET WITHOUT CLUSTER".to_owned(), |index| {
                    format!("CLUSTER ON {}", quote_ident(index))
                }),
            );
        }
        for (name, _, state) in
            pairs(&old.trigger_states, &self.trigger_states).filter(|(_, old, new)| old != new)
        {
            changes.push(format!("{} TRIGGER {}", state.unwrap_or(&"ENABLE"), quote_ident(name)));
        }
        changes.into_iter().map(|change| format!("ALTER {} {change}", key.sql())).collect()
    }

    /// Where and how its rows are stored.
    pub fn storage_since(&self, old: &Self, key: &Key) -> Vec<String> {
        let mut changes = self.options.parameters_since(&old.options);
        changes.extend(self.foreign_options.foreign_since(&old.foreign_options));
        let named = |words: &str, old: &Option<String>, new: &Option<String>, usual: &str| {
            (old != new)
                .then(|| format!("SET {words} {}", quote_ident(new.as_deref().unwrap_or(usual))))
        };
        changes.extend(named("ACCESS METHOD", &old.access_method, &self.access_method, "heap"));
        changes.extend(named("TABLESPACE", &old.tablespace, &self.tablespace, "pg_default"));
        changes.extend(
            (self.unlogged != old.unlogged)
                .then(|| if self.unlogged { "SET UNLOGGED" } else { "SET LOGGED" }.to_owned()),
        );
        changes.into_iter().map(|change| format!("ALTER {} {change}", key.sql())).collect()
    }
}

impl Column {
    /// What a new column still lacks after the statement that made it as `made`.
    pub fn rest_since(&self, made: &Self, key: &Key, name: &str, only: bool) -> Vec<String> {
        let (alter, mut statements) = (key.altering(name, only), Vec::new());
        if self.default != made.default {
            statements.push(self.setting_default(&alter));
        }
        if let Some(generated) =
            self.generated.as_ref().filter(|_| self.generated != made.generated)
        {
            statements.push(format!("{alter} SET EXPRESSION AS ({})", generated.code));
        }
        match (&made.not_null, &self.not_null) {
            (Some(_), None) => statements.push(format!("{alter} DROP NOT NULL")),
            (None, Some(not_null))
                if not_null.is_unchecked
                    || not_null.no_inherit
                    || not_null.own_name().is_some() =>
            {
                statements.push(format!(
                    "ALTER {} ADD {}",
                    key.sql(),
                    not_null.constraint(&key.name, name)
                ));
            }
            (None, Some(_)) => {
                statements.push(format!("{} SET NOT NULL", key.altering(name, false)))
            }
            _ => {}
        }
        if let (None, Some(identity)) = (&made.identity, &self.identity) {
            statements.push(format!("{alter} ADD {}", identity.clause(&key.name, name)));
        }
        [statements, self.settings_since(made, key, name, &alter)].concat()
    }
}
