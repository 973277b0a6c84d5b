//! The steps about access. What closes goes before the other steps, and what opens after them.

use std::collections::BTreeSet;

use crate::model::access::entity;
use crate::model::access::grants::Grants;
use crate::model::{Clause, Comparer, Model, Object};
use crate::sql::{Kind, mentions};

#[derive(Default)]
pub struct Access {
    pub first: Vec<String>,
    pub last: Vec<String>,
}

pub fn between(old: &Model, new: &Model, comparer: &Comparer) -> Access {
    let mut access = Access::default();
    let mut entities: Vec<_> =
        new.objects().filter(|o| o.kind.is_access() && o.kind != Kind::Grants).collect();
    // A profile may name roles, and a role may name a profile.
    entities.sort_by_key(|entity| match entity.kind {
        Kind::SettingsProfile if !entity.clauses.has(Clause::AppliesTo) => {
            let named = |other: &Object| {
                other.kind == entity.kind
                    && mentions(&entity.create().replace('\'', "`"), &other.name.name)
            };
            (0, new.objects().filter(|other| named(other)).count())
        }
        Kind::Role => (1, 0),
        Kind::User => (2, 0),
        _ => (3, 0),
    });
    let mut after_grants = Vec::new();
    for object in entities {
        let statements =
            match old.get(&object.key()).map(|earlier| comparer.changes(earlier, object)) {
                None => vec![entity::creation(object)],
                Some(changes) if changes.is_empty() => continue,
                Some(changes) => entity::statements(object, &changes),
            };
        // A default role must have been granted.
        let waits = statements.iter().any(|sql| sql.starts_with("ALTER USER"));
        if waits { &mut after_grants } else { &mut access.last }.extend(statements);
    }
    let granted = old.objects().chain(new.objects()).filter(|object| object.kind == Kind::Grants);
    for key in granted.map(Object::key).collect::<BTreeSet<_>>() {
        let [revokes, rest] =
            Grants::of(old.get(&key)).statements_to(&Grants::of(new.get(&key)), &key.name.name);
        access.first.extend(revokes);
        access.last.extend(rest);
    }
    access.last.extend(after_grants);
    // Users and roles are never dropped: others may rely on them.
    let is_dropped = |object: &&Object| {
        matches!(object.kind, Kind::RowPolicy | Kind::Quota | Kind::SettingsProfile)
    };
    let gone = old.objects().filter(is_dropped).filter(|object| new.get(&object.key()).is_none());
    access.last.extend(gone.map(entity::drop_statement));
    access
}
