//! What `SET` and `USE` leave behind. HTTP has no session, so each later request carries it.

use std::collections::BTreeMap;

use crate::sql::{Cursor, Parsed, TokenKind};

/// A request's settings, with `database` and `query_id`.
#[derive(Clone, Debug, Default)]
pub struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Follows `a = 1, b = 'x'`.
    pub fn assign(&mut self, assignments: Cursor) -> Parsed<()> {
        for mut assignment in assignments.list() {
            let name = assignment.identifier()?;
            assignment.expect("=")?;
            match assignment.rest {
                [word] if word.is("DEFAULT") => self.remove(&name),
                [string] if string.kind == TokenKind::String => self.set(&name, string.value()),
                _ => self.set(&name, assignment.text()),
            }
        }
        Ok(())
    }
}
