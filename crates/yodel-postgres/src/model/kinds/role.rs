//! Roles, without what an environment owns: passwords and memberships.

use std::collections::BTreeMap;

use pg_query::Node;
use pg_query::protobuf::{AlterRoleStmt, CreateRoleStmt, DropRoleStmt, RoleStmtType};
use yodel_core::lint::rules::PG_ACCESS;

use super::Change;
use crate::model::name::join;
use crate::model::object::{Clauses, Definition, Properties};
use crate::model::run::{IfExists, Ran, Run, invalid, required, rules};
use crate::model::{Catalog, Key, Kind, Name, Visitor};
use crate::sql::{each, is_on, option_value, quote_literal};

/// By the parser's word for it, the clause with which a role starts.
const USUAL: [(&str, &str); 9] = [
    ("superuser", "NOSUPERUSER"),
    ("createdb", "NOCREATEDB"),
    ("createrole", "NOCREATEROLE"),
    ("inherit", "INHERIT"),
    ("canlogin", "NOLOGIN"),
    ("isreplication", "NOREPLICATION"),
    ("bypassrls", "NOBYPASSRLS"),
    ("connectionlimit", "CONNECTION LIMIT -1"),
    ("validUntil", "VALID UNTIL 'infinity'"),
];

/// The clauses that are not the usual ones, by their place in [`USUAL`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Role(BTreeMap<usize, String>);

impl Role {
    fn clause(&self, place: usize) -> &str {
        self.0.get(&place).map_or(USUAL[place].1, String::as_str)
    }

    fn follow(&mut self, options: &[Node]) -> Ran {
        for option in each!(options, DefElem).filter(|option| option.defname != "sysid") {
            let Some(place) = USUAL.iter().position(|(word, _)| *word == option.defname) else {
                let what = if option.defname == "password" { "a password" } else { "a membership" };
                let refusal = invalid(format!(
                    "{what} belongs to an environment, not to the schema or a migration"
                ));
                return Err(refusal
                    .at(option.location)
                    .hint("set it where the environment keeps its credentials"));
            };
            let (usual, value) = (USUAL[place].1, option_value(option).unwrap_or_default());
            let clause = match option.defname.as_str() {
                "connectionlimit" => format!("CONNECTION LIMIT {value}"),
                "validUntil" => format!("VALID UNTIL {}", quote_literal(&value)),
                _ => format!(
                    "{}{}",
                    if is_on(option) { "" } else { "NO" },
                    usual.trim_start_matches("NO")
                ),
            };
            self.0.insert(place, clause);
            self.0.retain(|place, clause| clause != USUAL[*place].1);
        }
        Ok(())
    }
}

impl Definition for Role {
    fn create(&self, key: &Key, _: &Catalog) -> Vec<String> {
        vec![self.0.values().fold(Clauses::new("CREATE").push(key.sql()), Clauses::push).0]
    }

    fn describe(&self, _: &Key, properties: &mut Properties) {
        USUAL
            .iter()
            .enumerate()
            .for_each(|(place, (word, _))| properties.text(word, self.clause(place)));
    }

    fn visit(&mut self, _: &Key, _: &mut dyn Visitor) {}

    fn alter(&self, new: &Self, change: &Change) -> Option<Vec<String>> {
        let changed = (0..USUAL.len()).filter(|place| self.clause(*place) != new.clause(*place));
        Some(vec![format!(
            "ALTER {} {}",
            change.key.sql(),
            join(changed.map(|place| new.clause(place)), " ")
        )])
    }
}

impl Run<'_> {
    pub fn create_role(&mut self, statement: &CreateRoleStmt) -> Ran {
        let mut role = Role::default();
        if statement.stmt_type() == RoleStmtType::RolestmtUser {
            role.0.insert(4, "LOGIN".to_owned());
        }
        role.follow(&statement.options)?;
        let key = Key::new(Kind::Role, Name::bare(&statement.role));
        self.note_powers(&key, &Role::default(), &role);
        self.add(key, IfExists::of(self.is_migrating(), false), role)
    }

    pub fn alter_role(&mut self, statement: &AlterRoleStmt) -> Ran {
        let key = Key::new(Kind::Role, Name::bare(&required(statement.role.as_ref())?.rolename));
        self.rule(&rules::ROLE);
        let change = |run: &mut Self, role: &mut Role| {
            let before = role.clone();
            role.follow(&statement.options)?;
            run.note_powers(&key, &before, role);
            Ok(())
        };
        if self.is_migrating() && self.catalog().get(&key).is_none_or(|role| !role.body.is_ours()) {
            return change(self, &mut Role::default());
        }
        self.edit(&key, change)
    }

    fn note_powers(&mut self, key: &Key, old: &Role, new: &Role) {
        for power in ["SUPERUSER", "BYPASSRLS"] {
            let has = |role: &Role| role.0.values().any(|clause| clause == power);
            if has(new) && !has(old) {
                self.hazard(
                    &PG_ACCESS,
                    format!("{key} gains {power}, so no policy holds it back"),
                    "grant the privileges that it needs instead",
                );
            }
        }
    }

    pub fn drop_role(&mut self, statement: &DropRoleStmt) -> Ran {
        for role in each!(statement.roles, RoleSpec) {
            let key = Key::new(Kind::Role, Name::bare(&role.rolename));
            self.about(&key);
            self.rule(&rules::DROP);
            self.hazard(
                &PG_ACCESS,
                format!("{key} is gone from every database of the server"),
                PG_ACCESS.remedy,
            );
            self.model.catalog.remove(&key);
        }
        Ok(())
    }
}
