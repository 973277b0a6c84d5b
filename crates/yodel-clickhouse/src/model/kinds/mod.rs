//! Each kind of object: how it is read and written, and the statements that change it.

pub mod database;
pub mod dictionary;
pub mod function;
pub mod materialized_view;
pub mod table;
pub mod view;

use super::Object;
use super::access::{entity, grants};
use super::annotations::Annotations;
use crate::sql::{Cursor, Head, Kind, Name, Parsed, Verb, balanced};

/// What decides how a `CREATE` is read, besides its own words.
#[derive(Clone, Copy, Default)]
pub struct Reading<'a> {
    pub annotations: Option<Annotations<'a>>,
    /// The server's `flatten_nested`. A stored definition has been through it already.
    pub flattens: bool,
}

impl Reading<'_> {
    pub fn column_was(&self, offset: usize) -> Option<String> {
        self.annotations?.column_was(offset)
    }
}

/// Where a new table's columns or rows come from.
pub enum Origin {
    /// `AS other`, or with its rows, `CLONE AS other`.
    Table {
        name: Name,
        with_rows: bool,
    },
    Query {
        text: String,
        with_rows: bool,
    },
}

impl Object {
    /// Reads a `CREATE` from after its head.
    pub fn read(
        kind: Kind,
        name: Name,
        body: &mut Cursor,
        reading: &Reading,
    ) -> Parsed<(Self, Option<Origin>)> {
        let (mut object, mut origin) = (Self::new(kind, name), None);
        match kind {
            Kind::Database => database::read(&mut object, body)?,
            Kind::Function => function::read(&mut object, body)?,
            Kind::Table => origin = table::read(&mut object, body, reading)?,
            Kind::Dictionary => dictionary::read(&mut object, body)?,
            Kind::View => view::read(&mut object, body, reading)?,
            Kind::MaterializedView => materialized_view::read(&mut object, body, reading)?,
            _ => {
                entity::read_clauses(&mut object, body)?;
                entity::forget_secret(&mut object);
            }
        }
        body.expect_end()?;
        let was = reading.annotations.and_then(|comments| comments.object_was(&object.name));
        object.previously.extend(was);
        Ok((object, origin))
    }

    /// Reads a definition that stands alone, as yodel or the server prints one.
    pub fn parse(definition: &str) -> Parsed<Self> {
        let tokens = balanced(definition)?;
        let mut all = Cursor::new(definition, &tokens);
        if all.at_any(&["GRANT", "REVOKE"]) {
            return grants::Grants::parse(definition)
                .map(|(grants, grantee)| grants.into_object(&grantee));
        }
        let mut body = all.take_until(|ahead| ahead.at(";"));
        all.eat(";");
        all.expect_end()?;
        let mut head = Head::read(&mut body)?;
        let name = match head.kind.filter(|kind| kind.is_access()) {
            Some(kind) => entity::read_names(kind, &mut body, "")?.pop(),
            None => head.names.pop().map(|(name, _)| name),
        };
        let (Verb::Create, Some(kind), Some(name)) = (head.verb, head.kind, name) else {
            return Err(body.error("this is no CREATE statement"));
        };
        match Self::read(kind, name, &mut body, &Reading::default())? {
            (mut object, None) => {
                // The server quotes every column, and leaves out the settings of the statement.
                if kind == Kind::Table && definition.contains(" (`") {
                    table::allow_its_types(&mut object);
                }
                Ok(object)
            }
            _ => Err(body.error("a stored table must list its own columns")),
        }
    }

    pub fn create(&self) -> String {
        match self.kind {
            Kind::Grants => grants::definition(self),
            kind if kind.is_access() => entity::definition(self),
            _ => format!("CREATE {}", self.declaration()),
        }
    }

    pub fn create_or_replace(&self) -> String {
        format!("CREATE OR REPLACE {}", self.declaration())
    }

    fn declaration(&self) -> String {
        let body = match self.kind {
            Kind::Database => database::body(self),
            Kind::Function => function::body(self),
            Kind::Dictionary => dictionary::body(self),
            Kind::View => view::body(self),
            Kind::MaterializedView => materialized_view::body(self),
            _ => table::body(self),
        };
        format!("{} {}{body}", self.kind.word().to_uppercase(), self.name)
    }
}

/// Each on a line of its own.
fn below(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().flat_map(|line| ["\n".to_owned(), line]).collect()
}
