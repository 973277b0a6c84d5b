//! Publications.

use std::collections::{BTreeMap, BTreeSet};

use pg_query::Node;
use pg_query::protobuf::{
    AlterPublicationAction, AlterPublicationStmt, CreatePublicationStmt, PublicationObjSpecType,
};

use super::Change;
use super::options::Options;
use crate::model::name::{join, quoted_list};
use crate::model::object::{Clauses, Definition, Properties, pairs};
use crate::model::run::{IfExists, Ran, Run, required, rules};
use crate::model::{Catalog, Code, Hold, Key, Kind, Name, Need, Visitor};
use crate::sql::{each, quote_ident, strings};

const OPERATIONS: [&str; 4] = ["insert", "update", "delete", "truncate"];
const USUAL: [(&str, &str); 3] = [
    ("publish", "insert, update, delete, truncate"),
    ("publish_via_partition_root", "false"),
    ("publish_generated_columns", "none"),
];

#[derive(Clone, Debug, Default, PartialEq)]
struct Member {
    /// Sorted. Empty for all.
    columns: Vec<String>,
    filter: Option<Code>,
}

impl Member {
    fn sql(&self, table: &Name) -> String {
        Clauses::new("TABLE ONLY")
            .push(table)
            .group("", quoted_list(&self.columns))
            .group("WHERE", self.filter.as_ref().map_or("", Code::text))
            .0
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Publication {
    has_all_tables: bool,
    tables: BTreeMap<Name, Member>,
    schemas: BTreeSet<String>,
    options: Options,
}

impl Publication {
    /// A table or a schema that is dropped leaves it.
    pub fn forget(&mut self, need: &Need) {
        match need {
            Need::Object(Kind::Schema, schema) => _ = self.schemas.remove(&schema.name),
            other => _ = self.tables.remove(other.name()),
        }
    }

    fn follow(&mut self, run: &mut Run, members: &[Node], options: &[Node], drops: bool) -> Ran {
        self.options.set(options);
        for (name, value) in &mut self.options.0 {
            *value = match value.to_lowercase().as_str() {
                listed if name == "publish" => {
                    join(OPERATIONS.iter().filter(|operation| listed.contains(*operation)), ", ")
                }
                "on" | "1" => "true".to_owned(),
                "off" | "0" => "false".to_owned(),
                other => other.to_owned(),
            };
        }
        self.options.0.retain(|name, value| !USUAL.contains(&(name, value)));
        for written in each!(members, PublicationObjSpec) {
            let Some(listed) = written.pubtable.as_deref() else {
                let is_current =
                    written.pubobjtype() == PublicationObjSpecType::PublicationobjTablesInCurSchema;
                let schema =
                    if is_current { run.new_name(&[]).schema } else { written.name.clone() };
                if drops {
                    self.schemas.remove(&schema)
                } else {
                    self.schemas.insert(schema)
                };
                continue;
            };
            let (table, relation) =
                (run.host(&listed.relation)?, required(listed.relation.as_ref())?);
            let mut member = Member { columns: strings(&listed.columns), filter: None };
            member.columns.sort();
            member.filter = listed
                .where_clause
                .as_ref()
                .map(|_| run.expression(run.text.at(relation.location).after("where").group()));
            let with_heirs = relation.inh && !run.catalog().is_partitioned(&table);
            for table in if with_heirs { run.catalog().family(&table) } else { vec![table] } {
                if drops {
                    self.tables.remove(&table)
                } else {
                    self.tables.insert(table, member.clone())
                };
            }
        }
        Ok(())
    }

    fn members_since(&self, old: &Self, key: &Key) -> Vec<String> {
        let mut changes = Vec::new();
        for (table, before, after) in
            pairs(&old.tables, &self.tables).filter(|(_, before, after)| before != after)
        {
            changes.extend(before.map(|_| format!("DROP TABLE ONLY {table}")));
            changes.extend(after.map(|member| format!("ADD {}", member.sql(table))));
        }
        for (verb, from, to) in [("DROP", old, self), ("ADD", self, old)] {
            changes.extend(
                from.schemas
                    .difference(&to.schemas)
                    .map(|schema| format!("{verb} TABLES IN SCHEMA {}", quote_ident(schema))),
            );
        }
        changes.into_iter().map(|change| format!("ALTER {} {change}", key.sql())).collect()
    }
}

impl Definition for Publication {
    fn create(&self, key: &Key, _: &Catalog) -> Vec<String> {
        let create = Clauses::new("CREATE")
            .push(key.sql())
            .when(self.has_all_tables, "FOR ALL TABLES")
            .group("WITH", self.options.parameters());
        [vec![create.0], self.members_since(&Self::default(), key)].concat()
    }

    fn describe(&self, _: &Key, properties: &mut Properties) {
        properties.text("all tables", self.has_all_tables);
        properties.text("schemas", quoted_list(&self.schemas));
        self.options.describe("option", properties);
        for (table, member) in &self.tables {
            properties.member(format!("table {table}"), member.sql(table));
            properties.text("columns", quoted_list(&member.columns));
            properties.code("filter", member.filter.as_ref(), Some(table));
        }
    }

    fn visit(&mut self, _: &Key, visitor: &mut dyn Visitor) {
        for (mut table, mut member) in std::mem::take(&mut self.tables) {
            visitor.columns(&table, &mut member.columns, Hold::Type);
            member.columns.sort();
            member
                .filter
                .iter_mut()
                .for_each(|filter| visitor.code(filter, Some(&table), Hold::Type));
            visitor.name(Kind::Table, &mut table);
            self.tables.insert(table, member);
        }
        for mut schema in std::mem::take(&mut self.schemas) {
            visitor.global(Kind::Schema, &mut schema);
            self.schemas.insert(schema);
        }
    }

    fn alter(&self, new: &Self, change: &Change) -> Option<Vec<String>> {
        (self.has_all_tables == new.has_all_tables).then_some(())?;
        let mut changed = Options::default();
        for (name, usual) in USUAL
            .into_iter()
            .filter(|(name, _)| self.options.0.get(*name) != new.options.0.get(*name))
        {
            changed.0.insert(
                name.to_owned(),
                new.options.0.get(name).map_or(usual, String::as_str).to_owned(),
            );
        }
        let set = (!changed.0.is_empty())
            .then(|| format!("ALTER {} SET ({})", change.key.sql(), changed.parameters()));
        Some(set.into_iter().chain(new.members_since(self, change.key)).collect())
    }
}

impl Run<'_> {
    pub fn create_publication(&mut self, statement: &CreatePublicationStmt) -> Ran {
        let mut publication =
            Publication { has_all_tables: statement.for_all_tables, ..Publication::default() };
        publication.follow(self, &statement.pubobjects, &statement.options, false)?;
        self.add(
            Key::new(Kind::Publication, Name::bare(&statement.pubname)),
            IfExists::Fail,
            publication,
        )
    }

    pub fn alter_publication(&mut self, statement: &AlterPublicationStmt) -> Ran {
        self.rule(&rules::ALTER_FOREIGN);
        self.edit(
            &Key::new(Kind::Publication, Name::bare(&statement.pubname)),
            |run, publication: &mut Publication| {
                if statement.action() == AlterPublicationAction::ApSetObjects {
                    (publication.tables, publication.schemas) = Default::default();
                }
                publication.follow(
                    run,
                    &statement.pubobjects,
                    &statement.options,
                    statement.action() == AlterPublicationAction::ApDropObjects,
                )
            },
        )
    }
}
