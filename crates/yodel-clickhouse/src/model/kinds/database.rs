//! Databases.

use crate::model::compare::{Aspect, Change};
use crate::model::storage::assignments;
use crate::model::{Clause, Object};
use crate::sql::{Cursor, Parsed};

pub fn read(database: &mut Object, body: &mut Cursor) -> Parsed<()> {
    if !database.name.database.is_empty() {
        return Err(body.error("a database's name has no dot in it"));
    }
    while !body.is_empty() {
        if !database.read_storage_clause(body)? {
            database.read_unknown(body)?;
        }
    }
    Ok(())
}

pub fn body(database: &Object) -> String {
    let clauses =
        database.storage_sql().into_iter().chain(database.clauses.written(&[Clause::Comment]));
    clauses.flat_map(|clause| [" ".to_owned(), clause]).collect()
}

pub fn statements(new: &Object, changes: &[Change]) -> Vec<String> {
    let statement = |change: &Change| match &change.aspect {
        Aspect::Setting(name) => {
            new.alter(&format!("MODIFY SETTING {}", assignments(new.settings.get_key_value(name))))
        }
        _ => new.modify_comment(),
    };
    changes.iter().map(statement).collect()
}
