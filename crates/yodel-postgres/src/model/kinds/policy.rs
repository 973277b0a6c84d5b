//! Row security policies.

use std::collections::BTreeSet;

use pg_query::Node;
use pg_query::protobuf::{AlterPolicyStmt, CreatePolicyStmt};
use yodel_core::lint::rules::PG_ACCESS;

use super::Change;
use super::privileges::EVERYONE;
use crate::model::name::join;
use crate::model::object::{Clauses, Definition, Properties};
use crate::model::run::{ACCESS_EXCLUSIVE, IfExists, Ran, Run, rules};
use crate::model::{Catalog, Code, Hold, Key, Kind, Visitor};
use crate::sql::{each, role};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    is_restrictive: bool,
    /// `None` for `ALL`.
    command: Option<String>,
    roles: BTreeSet<String>,
    using: Option<Code>,
    check: Option<Code>,
}

impl Policy {
    fn follow(&mut self, run: &Run, roles: &[Node], has_using: bool, has_check: bool) {
        if !roles.is_empty() {
            self.roles = each!(roles, RoleSpec).map(role).collect();
        }
        if self.roles.contains(EVERYONE) {
            self.roles.retain(|role| role == EVERYONE);
        }
        let clause = |word| Some(run.expression(run.text.after(word).group()));
        self.using = if has_using { clause("using") } else { self.using.take() };
        self.check = if has_check { clause("check") } else { self.check.take() };
    }

    fn conditions(&self, start: Clauses) -> Vec<String> {
        let [using, check] =
            [&self.using, &self.check].map(|code| code.as_ref().map_or("", Code::text));
        vec![start.group("USING", using).group("WITH CHECK", check).0]
    }
}

impl Definition for Policy {
    fn create(&self, key: &Key, _: &Catalog) -> Vec<String> {
        let roles = Some(join(&self.roles, ", ")).filter(|roles| roles != EVERYONE);
        self.conditions(
            Clauses::new("CREATE")
                .push(key.sql())
                .when(self.is_restrictive, "AS RESTRICTIVE")
                .value("FOR", self.command.as_ref())
                .value("TO", roles),
        )
    }

    fn describe(&self, key: &Key, properties: &mut Properties) {
        properties.text("restrictive", self.is_restrictive);
        properties.text("command", self.command.as_deref().unwrap_or("ALL"));
        properties.text("roles", join(&self.roles, ", "));
        properties.code("using", self.using.as_ref(), Some(&key.name));
        properties.code("with check", self.check.as_ref(), Some(&key.name));
    }

    fn visit(&mut self, key: &Key, visitor: &mut dyn Visitor) {
        self.using
            .iter_mut()
            .chain(&mut self.check)
            .for_each(|code| visitor.code(code, Some(&key.name), Hold::Type));
    }

    fn alter(&self, new: &Self, change: &Change) -> Option<Vec<String>> {
        let keeps = |old: &Option<Code>, new: &Option<Code>| old.is_none() || new.is_some();
        let is_alike = (self.is_restrictive, &self.command) == (new.is_restrictive, &new.command)
            && keeps(&self.using, &new.using)
            && keeps(&self.check, &new.check);
        is_alike.then(|| {
            new.conditions(
                Clauses::new("ALTER")
                    .push(change.key.sql())
                    .value("TO", Some(join(&new.roles, ", "))),
            )
        })
    }
}

impl Run<'_> {
    pub fn create_policy(&mut self, statement: &CreatePolicyStmt) -> Ran {
        let key = Key::detailed(Kind::Policy, self.host(&statement.table)?, &statement.policy_name);
        let command = Some(statement.cmd_name.to_uppercase()).filter(|command| command != "ALL");
        let mut policy =
            Policy { is_restrictive: !statement.permissive, command, ..Policy::default() };
        self.precheck_roles(&statement.roles);
        policy.follow(
            self,
            &statement.roles,
            statement.qual.is_some(),
            statement.with_check.is_some(),
        );
        self.lock(&key.name, ACCESS_EXCLUSIVE);
        let old = self.dropped(&key).and_then(|old| old.body.get::<Policy>());
        if old.map_or(policy.is_restrictive, |old| *old != policy) {
            self.note_policy(&key);
        }
        self.add(key, IfExists::Fail, policy)
    }

    pub fn alter_policy(&mut self, statement: &AlterPolicyStmt) -> Ran {
        let key = Key::detailed(Kind::Policy, self.host(&statement.table)?, &statement.policy_name);
        self.precheck_roles(&statement.roles);
        self.changes(&key.name, &rules::CHANGE_POLICY, ACCESS_EXCLUSIVE);
        self.note_policy(&key);
        self.edit(&key, |run, policy: &mut Policy| {
            policy.follow(
                run,
                &statement.roles,
                statement.qual.is_some(),
                statement.with_check.is_some(),
            );
            Ok(())
        })
    }

    fn note_policy(&mut self, key: &Key) {
        if self.is_live(&key.name) {
            self.hazard(
                &PG_ACCESS,
                format!("{key} changes which rows its roles see and write"),
                PG_ACCESS.remedy,
            );
        }
    }
}
