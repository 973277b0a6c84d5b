//! Schemas, owners, and the place that an object of someone else's has in a model.

use pg_query::protobuf::{AlterOwnerStmt, CreateSchemaStmt, ObjectType};

use super::Change;
use super::privileges::Privileges;
use crate::model::name::PUBLIC;
use crate::model::object::{Clauses, Definition, Properties};
use crate::model::run::{IfExists, Ran, Run, required, rules};
use crate::model::{Catalog, Hint, Key, Kind, Name, Object, Visitor};
use crate::sql::role;

/// The comment with which `public` starts. It counts as none.
pub const STANDARD_COMMENT: &str = "standard public schema";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    /// From `AUTHORIZATION`.
    owner: Option<String>,
    may_exist: Hint<bool>,
}

pub fn public() -> Object {
    let key = Key::new(Kind::Schema, Name::bare(PUBLIC));
    Object {
        privileges: Hint(Privileges::initial(&key, None)),
        ..Object::new(key, Namespace::default())
    }
}

impl Definition for Namespace {
    fn create(&self, key: &Key, _: &Catalog) -> Vec<String> {
        let create =
            Clauses::new("CREATE SCHEMA").when(*self.may_exist, "IF NOT EXISTS").push(&key.name);
        Vec::from_iter(
            (key.name.name != PUBLIC).then(|| create.value("AUTHORIZATION", self.owner.as_ref()).0),
        )
    }

    fn describe(&self, _: &Key, properties: &mut Properties) {
        properties.optional("owner", &self.owner);
    }

    fn visit(&mut self, _: &Key, _: &mut dyn Visitor) {}

    fn alter(&self, new: &Self, change: &Change) -> Option<Vec<String>> {
        Some(vec![format!(
            "ALTER {} OWNER TO {}",
            change.key.sql(),
            new.owner.as_deref().unwrap_or(CURRENT_USER)
        )])
    }
}

const CURRENT_USER: &str = "CURRENT_USER";

/// It has only a comment or privileges. Nothing makes or drops it.
#[derive(Clone, Debug, PartialEq)]
pub struct Outside;

impl Object {
    pub fn outsider(key: &Key) -> Self {
        Self { privileges: Hint(Privileges::initial(key, None)), ..Self::new(key.clone(), Outside) }
    }

    /// If it is someone else's: the same with nothing of ours on it.
    pub fn as_outsider(&self) -> Option<Self> {
        (!self.body.is_ours()).then(|| Self::outsider(&self.key))
    }
}

impl Definition for Outside {
    fn create(&self, _: &Key, _: &Catalog) -> Vec<String> {
        Vec::new()
    }

    fn describe(&self, _: &Key, _: &mut Properties) {}

    fn visit(&mut self, _: &Key, _: &mut dyn Visitor) {}
}

impl Run<'_> {
    pub fn create_schema(&mut self, statement: &CreateSchemaStmt) -> Ran {
        let named_after = statement
            .authrole
            .as_ref()
            .map(|owner| &owner.rolename)
            .filter(|_| statement.schemaname.is_empty());
        let name = Name::bare(named_after.unwrap_or(&statement.schemaname));
        let owner = statement.authrole.as_ref().map(role).filter(|owner| owner != CURRENT_USER);
        let if_exists = IfExists::of(statement.if_not_exists || name.name == PUBLIC, false);
        self.add(
            Key::new(Kind::Schema, name.clone()),
            if_exists,
            Namespace { owner, may_exist: Hint(statement.if_not_exists) },
        )?;
        if statement.schema_elts.is_empty() {
            return Ok(());
        }
        let words: Vec<_> = self.text.outer_tokens().collect();
        let starts = words.windows(2).filter(|pair| {
            (pair[1].is("create") && !pair[0].is("grant") && !pair[0].is(","))
                || (pair[1].is("grant") && !pair[0].is("with"))
        });
        let starts: Vec<_> = starts.map(|pair| pair[1].start).chain([usize::MAX]).collect();
        self.model.session.search_path.insert(0, name.name);
        let text = self.text;
        let ran = starts
            .windows(2)
            .try_for_each(|pair| self.inner(text.from(pair[0]).until(pair[1]).text(), false));
        self.model.session.search_path.remove(0);
        ran
    }

    pub fn set_owner(&mut self, statement: &AlterOwnerStmt) -> Ran {
        self.rule(&rules::OWNER);
        if statement.object_type() == ObjectType::ObjectSchema && self.is_migrating() {
            let key = self.key(Kind::Schema, required(statement.object.as_deref())?)?;
            let owner = statement.newowner.as_ref().map(role).filter(|owner| owner != CURRENT_USER);
            if key.name.name != PUBLIC
                && self.catalog().get(&key).is_some_and(|schema| schema.body.is_ours())
            {
                return self.edit(&key, |_, schema: &mut Namespace| {
                    schema.owner = owner;
                    Ok(())
                });
            }
        }
        self.leave_out("ownership")
    }
}
