//! A catalog as files that a person would keep: one for each object.

use std::collections::BTreeMap;

use yodel_core::Source;

use super::{Clause, Model, Object};
use crate::sql::{Kind, laid_out};

pub fn of(model: &Model) -> Vec<Source> {
    let mut files: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for object in
        model.objects().filter(|o| o.kind != Kind::Grants || o.clauses.has(Clause::Privileges))
    {
        let mut object = object.clone();
        let readable =
            |query: &str| if query.contains('\n') { query.to_owned() } else { laid_out(query) };
        object.clauses.edit(&[Clause::Query], readable);
        files.entry(path_of(&object)).or_default().push(object.definition() + "\n");
    }
    files.into_iter().map(|(path, definitions)| Source::new(path, definitions.join("\n"))).collect()
}

fn path_of(object: &Object) -> String {
    let group = match object.kind {
        Kind::Dictionary => "dictionaries".to_owned(),
        kind if kind.is_access() => "access".to_owned(),
        kind => format!("{}s", kind.word().replace(' ', "_")),
    };
    let name = file_name(&object.name.name);
    match &*object.name.database {
        _ if !object.kind.is_relation() => format!("schema/{group}.sql"),
        "" => format!("schema/{group}/{name}.sql"),
        database => format!("schema/{}/{group}/{name}.sql", file_name(database)),
    }
}

/// Safe on every file system. Names that end up alike share a file.
fn file_name(name: &str) -> String {
    let safe = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
    name.to_lowercase().chars().map(safe).collect()
}
