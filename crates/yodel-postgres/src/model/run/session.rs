//! The settings that change what DDL means.

use pg_query::protobuf::{VariableSetKind, VariableSetStmt};
use yodel_core::{Class, Sending};

use super::{Ran, Run, invalid};
use crate::model::name::PUBLIC;
use crate::sql::{Lexer, given, scalar};

#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    /// Without `pg_catalog`, which is always searched.
    pub search_path: Vec<String>,
    pub checks_bodies: bool,
    pub tablespace: Option<String>,
    pub access_method: Option<String>,
    /// From `SET ROLE`, as SQL.
    pub role: Option<String>,
    /// What `SET LOCAL` has put aside.
    outer: Option<Box<Self>>,
}

impl Default for Session {
    fn default() -> Self {
        let search_path = vec![PUBLIC.to_owned()];
        Self {
            search_path,
            checks_bodies: true,
            tablespace: None,
            access_method: None,
            role: None,
            outer: None,
        }
    }
}

impl Session {
    /// Whether every bare name is built in or lives in `public`. A dump's path is empty.
    pub fn has_plain_path(&self) -> bool {
        self.search_path.iter().all(|schema| schema == PUBLIC)
    }

    pub fn end_transaction(&mut self) {
        if let Some(outer) = self.outer.take() {
            *self = *outer;
        }
    }

    /// With no values, the setting goes back to its default.
    fn set(&mut self, name: &str, values: Option<&[String]>, is_local: bool) {
        match &mut self.outer {
            None if is_local => self.outer = Some(Box::new(self.clone())),
            Some(outer) if !is_local => outer.set(name, values, false),
            _ => {}
        }
        let first = values.and_then(<[String]>::first).and_then(|value| given(value));
        match name.to_lowercase().as_str() {
            "search_path" => {
                let is_searched = |schema: &&String| {
                    !matches!(schema.as_str(), "" | "$user" | "pg_catalog" | "pg_temp")
                };
                let path =
                    values.map(|values| values.iter().filter(is_searched).cloned().collect());
                self.search_path = path.unwrap_or_else(|| Self::default().search_path);
            }
            "check_function_bodies" => {
                self.checks_bodies = !first.is_some_and(|value| is_off(&value))
            }
            "role" => {
                self.role = first
                    .filter(|role| role != "none")
                    .map(|role| crate::sql::quote_ident(&role).into_owned())
            }
            "default_tablespace" => self.tablespace = first,
            "default_table_access_method" => self.access_method = first,
            _ => {}
        }
    }
}

fn is_off(value: &str) -> bool {
    ["false", "off", "no", "0"].contains(&value.to_lowercase().as_str())
}

impl Run<'_> {
    pub(super) fn set_variable(&mut self, statement: &VariableSetStmt) -> Ran {
        let values: Vec<_> = statement.args.iter().map(scalar).collect();
        if !self.is_migrating()
            && statement.name == "standard_conforming_strings"
            && values.iter().any(|value| is_off(value))
        {
            return Err(invalid("yodel reads a backslash in a string as itself")
                .hint("remove this line, and write such strings as E'…'"));
        }
        match statement.kind() {
            VariableSetKind::VarResetAll => self.model.session = Session::default(),
            VariableSetKind::VarSetValue => {
                self.model.session.set(&statement.name, Some(&values), statement.is_local)
            }
            _ => self.model.session.set(&statement.name, None, statement.is_local),
        }
        self.note_setting();
        Ok(())
    }

    /// `set_config(name, value, is_local)`, with which dumps start.
    pub(super) fn set_config(&mut self, name: &str, value: &str, is_local: bool) {
        let values: Vec<_> = match name {
            "search_path" => Lexer::new(value).filter_map(|token| token.name()).collect(),
            _ => vec![value.to_owned()],
        };
        self.model.session.set(name, Some(&values), is_local);
        self.note_setting();
    }

    fn note_setting(&mut self) {
        self.effect.sending = Sending::Setting;
        self.effect.classes.insert(Class::Metadata);
    }
}
