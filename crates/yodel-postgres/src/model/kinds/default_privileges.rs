//! The privileges with which objects will start.

use std::collections::BTreeMap;

use pg_query::protobuf::{AlterDefaultPrivilegesStmt, ObjectType};

use super::Change;
use super::privileges::{Privileges, Regrant};
use crate::model::object::{Definition, Properties};
use crate::model::run::{Ran, Run, required, rules};
use crate::model::{Catalog, Key, Kind, Name, Object, Visitor};
use crate::sql::{each, one, role, strings};

const CLASSES: [(Kind, &str); 5] = [
    (Kind::Schema, "SCHEMAS"),
    (Kind::Type, "TYPES"),
    (Kind::Sequence, "SEQUENCES"),
    (Kind::Table, "TABLES"),
    (Kind::Function, "FUNCTIONS"),
];

/// For one role, and one schema or all. It holds the classes that differ from [`start`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DefaultPrivileges(pub BTreeMap<Kind, Privileges>);

/// Those of a schema add to the role's own, so they start empty.
fn start(key: &Key, class: Kind) -> Privileges {
    if key.name.name.is_empty() { Privileges::built_in(class) } else { Privileges::default() }
}

/// What the defaults of the role that migrates give to a new object. `None` if there are none.
pub fn for_new(key: &Key, catalog: &Catalog) -> Option<Privileges> {
    let class = if key.kind.has_rows() {
        Kind::Table
    } else if key.kind.space() == Kind::Table {
        key.kind
    } else {
        key.kind.space()
    };
    let within = |schema: &str| {
        let defaults = catalog.get(&Key::new(Kind::DefaultPrivileges, Name::bare(schema)))?;
        defaults.body.get::<DefaultPrivileges>()?.0.get(&class)
    };
    let (global, local) =
        (within(""), within(&key.name.schema).filter(|_| !key.name.schema.is_empty()));
    global.or(local)?;
    let mut privileges = global.cloned().unwrap_or_else(|| Privileges::built_in(class));
    for (entry, option) in local.into_iter().flat_map(|local| &local.held) {
        *privileges.held.entry(entry.clone()).or_default() |= option;
    }
    Some(privileges)
}

impl DefaultPrivileges {
    pub fn since(&self, old: &Self, key: &Key) -> Vec<String> {
        let statements = CLASSES.iter().flat_map(|(class, word)| {
            let [old, new] = [old, self]
                .map(|side| side.0.get(class).cloned().unwrap_or_else(|| start(key, *class)));
            let Regrant { revokes, grants } = new.since(&old, *class, word);
            [revokes, grants].concat()
        });
        statements.map(|statement| format!("ALTER {} {statement}", key.sql())).collect()
    }
}

impl Definition for DefaultPrivileges {
    fn create(&self, key: &Key, _: &Catalog) -> Vec<String> {
        self.since(&Self::default(), key)
    }

    fn describe(&self, key: &Key, properties: &mut Properties) {
        for (class, word) in CLASSES {
            let privileges = self.0.get(&class).cloned().unwrap_or_else(|| start(key, class));
            for (grantee, list) in privileges.by_grantee() {
                properties.text(&format!("on {} to {grantee}", word.to_lowercase()), list);
            }
        }
    }

    fn visit(&mut self, _: &Key, _: &mut dyn Visitor) {}

    fn alter(&self, new: &Self, change: &Change) -> Option<Vec<String>> {
        Some(new.since(self, change.key))
    }
}

impl Run<'_> {
    pub fn alter_default_privileges(&mut self, statement: &AlterDefaultPrivilegesStmt) -> Ran {
        let action = required(statement.action.as_ref())?;
        let class = match action.objtype() {
            ObjectType::ObjectLargeobject => return self.unknown(),
            other => required(Kind::of(other))?,
        };
        let listed = |name: &str| {
            one!(each!(statement.options, DefElem).find(|option| option.defname == name)?.arg, List)
        };
        let schemas =
            listed("schemas").map_or_else(|| vec![String::new()], |list| strings(&list.items));
        let roles = listed("roles").map_or_else(
            || vec![self.model.session.role.clone().unwrap_or_default()],
            |list| each!(list.items, RoleSpec).map(role).collect(),
        );
        self.rule(&rules::DEFAULT_PRIVILEGES);
        self.precheck_roles(&action.grantees);
        self.note_revoke(action, "objects that are made later", true);
        for (schema, role) in
            schemas.iter().flat_map(|schema| roles.iter().map(move |role| (schema, role)))
        {
            let key = Key::detailed(
                Kind::DefaultPrivileges,
                Name::bare(schema),
                role.strip_prefix("CURRENT_USER").unwrap_or(role),
            );
            self.about(&key);
            let old = self.model.catalog.remove(&key);
            let mut defaults: DefaultPrivileges =
                old.and_then(|old| old.body.get().cloned()).unwrap_or_default();
            defaults.0.entry(class).or_insert_with(|| start(&key, class)).follow(action, class)?;
            defaults.0.retain(|class, privileges| *privileges != start(&key, *class));
            if !defaults.0.is_empty() {
                self.put(Object::new(key, defaults));
            }
        }
        Ok(())
    }
}
