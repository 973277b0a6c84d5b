//! Which objects an object names.

use std::collections::{BTreeMap, BTreeSet};

use super::kinds::dictionary;
use super::{Clause, Key, Model, Object};
use crate::sql::{Kind, Name, calls, references, tokenize};

impl Object {
    /// Its expressions and queries.
    pub fn code(&self) -> impl Iterator<Item = &str> {
        use Clause::*;
        let all =
            self.columns.iter().flat_map(|column| column.clauses.iter()).chain(self.clauses.iter());
        let is_code = |clause: &Clause| {
            matches!(clause, Default | Using | Ttl | Query | Lambda | TableFunction | Other)
                || Clause::KEYS.contains(clause)
        };
        let clauses = all.filter(move |(clause, _)| is_code(clause)).map(|(_, text)| text);
        clauses.chain(self.parts.iter().map(|part| &*part.body))
    }

    /// The table that its engine passes rows to, or reads from.
    pub fn underlying(&self) -> Option<Name> {
        let engine = self.engine();
        let value = |index: usize| match &tokenize(engine.arguments.get(index)?)[..] {
            [only] => Some(only.value()),
            // `currentDatabase()`.
            _ => Some(String::new()),
        };
        match &*engine.name {
            "Distributed" => Some(Name::new(value(1)?, value(2)?)),
            "Buffer" => Some(Name::new(value(0)?, value(1)?)),
            "Dictionary" => Name::parse(&value(0)?).or(Name::parse(&engine.arguments[0])).ok(),
            _ => None,
        }
    }

    /// The tables, views and dictionaries that it names, whether or not they exist.
    pub fn relations(&self) -> Vec<Name> {
        let mut names: Vec<_> = self.target().into_iter().chain(self.underlying()).collect();
        names.extend(self.id().host().and_then(|table| Name::parse(table).ok()));
        names.extend(self.awaited().into_iter().chain(dictionary::sources(self)));
        names.extend(self.code().flat_map(references).map(|reference| reference.name));
        names
    }
}

impl Model {
    /// The objects of this schema that must be there before `object`.
    pub fn needs(&self, object: &Object) -> Vec<Key> {
        let mut keys = vec![Key::new(Kind::Database, &Name::bare(&object.name.database))];
        for name in object.relations() {
            // It may be written with the URL's database in one place and without in another.
            let named = Key::relation(&name);
            let is_known = self.objects.contains_key(&named);
            keys.push(if is_known { named } else { Key::relation(&Name::bare(name.name)) });
        }
        if !self.functions.is_empty() {
            let called = object.code().flat_map(calls);
            keys.extend(called.map(|name| Key::new(Kind::Function, &Name::bare(name))));
        }
        let own = object.key();
        keys.retain(|key| *key != own && self.objects.contains_key(key));
        keys
    }

    /// `keys`, and all that need them at any remove.
    pub fn dependents_of(&self, mut keys: BTreeSet<Key>) -> BTreeSet<Key> {
        let mut needed_by: BTreeMap<Key, Vec<&Key>> = BTreeMap::new();
        for (key, object) in &self.objects {
            self.needs(object)
                .into_iter()
                .for_each(|need| needed_by.entry(need).or_default().push(key));
        }
        let mut open: Vec<_> = keys.iter().cloned().collect();
        while let Some(key) = open.pop() {
            let users = needed_by.remove(&key).unwrap_or_default().into_iter().cloned();
            open.extend(users.filter(|user| keys.insert(user.clone())));
        }
        keys
    }
}
