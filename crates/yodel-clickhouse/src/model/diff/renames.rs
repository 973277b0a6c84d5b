//! Renames that the schema declares, and hints where it may have forgotten to.

use std::borrow::Cow;
use std::collections::BTreeSet;

use yodel_core::{Action, Diff, Result};

use crate::model::{Key, Model, Object};
use crate::sql::{Kind, Name, quote_ident};

/// Writes the renames of objects, and returns `old` as they leave it.
pub fn apply<'a>(old: &'a Model, new: &Model, diff: &mut Diff) -> Result<Cow<'a, Model>> {
    let mut now = Cow::Borrowed(old);
    let mut open: Vec<_> = new
        .objects()
        .filter(|o| !o.previously.is_empty() && (o.kind.is_relation() || o.kind == Kind::Database))
        .collect();
    let mut settled = BTreeSet::new();
    // One rename may free the name that another needs.
    loop {
        let source = |object: &Object| {
            let mut earlier = object
                .previously
                .iter()
                .rev()
                .filter_map(|name| now.get(&Key::new(object.kind, name)));
            let found =
                earlier.find(|found| found.kind == object.kind && !settled.contains(&found.key()));
            found.filter(|_| now.get(&object.key()).is_none()).cloned()
        };
        let Some((index, from)) =
            open.iter().enumerate().find_map(|(index, object)| Some((index, source(object)?)))
        else {
            return Ok(now);
        };
        let to = open.remove(index);
        let database = Key::new(Kind::Database, &Name::bare(&to.name.database));
        let missing = new.get(&database).filter(|_| now.get(&database).is_none());
        for statement in
            missing.map(Object::create).into_iter().chain([statement(&now, &from, to, diff)])
        {
            now.to_mut().run(&statement, None)?;
            diff.actions.push(Action::statement(statement));
        }
        settled.insert(to.key());
    }
}

fn statement(model: &Model, from: &Object, to: &Object, diff: &mut Diff) -> String {
    if from.kind == Kind::Database {
        return format!("RENAME DATABASE {} TO {}", from.name, to.name);
    }
    let key = from.key();
    let users: Vec<_> = model.objects().filter(|user| model.needs(user).contains(&key)).collect();
    for view in users.iter().filter(|view| view.feeder().as_ref() == Some(&from.name)) {
        diff.hints.push(format!(
            "{} misses the rows that reach {} before its query is changed: hold those inserts until the migration ends",
            view.id(),
            to.name
        ));
    }
    // The server would refuse, though those that load from it are changed next.
    let is_loaded_from =
        users.iter().any(|user| matches!(user.kind, Kind::Dictionary | Kind::Table));
    let settings = if is_loaded_from { " SETTINGS check_table_dependencies = 0" } else { "" };
    format!("RENAME TABLE {} TO {}{settings}", from.name, to.name)
}

/// The old and the new name of each renamed column, in an order in which they can run.
pub fn of_columns(old: &Object, new: &Object) -> Vec<(String, String)> {
    let mut unclaimed: BTreeSet<_> = old.columns.iter().map(|column| &column.name).collect();
    let (mut taken, mut renames) = (unclaimed.clone(), Vec::new());
    loop {
        let mut absent = new.columns.iter().filter(|column| !taken.contains(&column.name));
        let next = absent.find_map(|column| {
            Some((
                column.previously.iter().rev().find(|name| unclaimed.contains(name))?,
                &column.name,
            ))
        });
        let Some((from, to)) = next else { return renames };
        unclaimed.remove(from);
        taken.remove(from);
        taken.insert(to);
        renames.push((from.clone(), to.clone()));
    }
}

pub fn hint_at_columns(old: &Object, new: &Object, diff: &mut Diff) {
    for gone in old.columns.iter().filter(|column| new.column(&column.name).is_none()) {
        let mut added = new.columns.iter().filter(|column| old.column(&column.name).is_none());
        if let Some(alike) = added.find(|column| column.data_type() == gone.data_type()) {
            diff.hints.push(format!(
                "if {}.{} is the old {2}, write `-- previously: {2}` on its line to keep its values",
                new.name,
                alike.quoted(),
                quote_ident(&gone.name)
            ));
        }
    }
}

pub fn hint_at_objects(
    old: &Model,
    new: &Model,
    gone: &BTreeSet<Key>,
    changed: &BTreeSet<Key>,
    diff: &mut Diff,
) {
    let added: Vec<_> = changed
        .iter()
        .filter(|key| old.get(key).is_none())
        .filter_map(|key| new.get(key))
        .collect();
    for gone in gone.iter().filter_map(|key| old.get(key)) {
        let is_alike = |added: &&&Object| match (gone.kind, added.kind) {
            (Kind::Table, Kind::Table) => {
                gone.columns.iter().map(|c| &c.name).eq(added.columns.iter().map(|c| &c.name))
            }
            (Kind::MaterializedView, Kind::MaterializedView) => {
                gone.target() == added.target() && gone.feeder() == added.feeder()
            }
            _ => false,
        };
        if let Some(alike) = added.iter().find(is_alike) {
            diff.hints.push(format!(
                "if {} is the old {1}, write `-- previously: {1}` on its first line, so that no row is lost",
                alike.id(),
                gone.name
            ));
        }
    }
}
