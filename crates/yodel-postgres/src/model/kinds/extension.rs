//! Extensions. What they bring comes and goes with them, and is not in the model.

use pg_query::Node;
use pg_query::protobuf::{AlterExtensionStmt, CreateExtensionStmt};

use super::Change;
use crate::model::name::PUBLIC;
use crate::model::object::{Clauses, Definition, Properties};
use crate::model::run::{IfExists, Ran, Run, rules};
use crate::model::{Catalog, Hint, Key, Kind, Name, Need, Object, Part, Visitor};
use crate::sql::{each, option_value, quote_ident, quote_literal};

/// Extensions that are known to bring no table and no view.
const WITHOUT_RELATIONS: &str = "bloom btree_gin btree_gist citext cube dblink earthdistance file_fdw fuzzystrmatch hstore \
    intarray isn lo ltree moddatetime pg_trgm pgcrypto postgres_fdw seg tablefunc unaccent uuid-ossp vector";

/// Extensions that say themselves where they go.
const FIXED_SCHEMAS: [(&str, &str); 5] = [
    ("postgis_topology", "topology"),
    ("postgis_tiger_geocoder", "tiger"),
    ("pg_cron", "pg_catalog"),
    ("plpython3u", "pg_catalog"),
    ("plperl", "pg_catalog"),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Extension {
    schema: String,
    version: Option<String>,
    cascade: Hint<bool>,
}

impl Definition for Extension {
    /// A hosted server often has it already.
    fn create(&self, key: &Key, _: &Catalog) -> Vec<String> {
        let create = Clauses::new("CREATE EXTENSION IF NOT EXISTS")
            .push(&key.name)
            .value("WITH SCHEMA", (self.schema != PUBLIC).then(|| quote_ident(&self.schema)))
            .value("VERSION", self.version.as_deref().map(quote_literal));
        vec![create.when(*self.cascade, "CASCADE").0]
    }

    fn describe(&self, _: &Key, properties: &mut Properties) {
        properties.text("schema", &self.schema);
        properties.optional("version", &self.version);
    }

    fn visit(&mut self, _: &Key, visitor: &mut dyn Visitor) {
        visitor.global(Kind::Schema, &mut self.schema);
    }

    fn alter(&self, new: &Self, change: &Change) -> Option<Vec<String>> {
        let numbers = |version: &String| {
            version.split('.').map(|part| part.parse::<u64>().ok()).collect::<Option<Vec<_>>>()
        };
        // No script leads back to an earlier version.
        self.version
            .as_ref()
            .and_then(numbers)
            .zip(new.version.as_ref().and_then(numbers))
            .is_none_or(|(old, new)| old <= new)
            .then_some(())?;
        let alter = || Clauses::new("ALTER").push(change.key.sql());
        let moved = (self.schema != new.schema)
            .then(|| alter().push("SET SCHEMA").push(quote_ident(&new.schema)));
        let updated = (self.version != new.version)
            .then(|| alter().push("UPDATE").value("TO", new.version.as_deref().map(quote_literal)));
        Some(moved.into_iter().chain(updated).map(|statement| statement.0).collect())
    }
}

pub fn requirements(key: &Key) -> Vec<(Part, Need)> {
    let required: &[&str] = match key.name.name.as_str() {
        "earthdistance" => &["cube"],
        "postgis_tiger_geocoder" => &["postgis", "fuzzystrmatch"],
        "pgrouting" | "postgis_raster" | "postgis_topology" | "postgis_sfcgal" => &["postgis"],
        "vectorscale" => &["vector"],
        _ => &[],
    };
    required
        .iter()
        .map(|name| (Part::Whole, Need::Object(Kind::Extension, Name::bare(name))))
        .collect()
}

pub fn schema_of<'a>(catalog: &'a Catalog, extension: &str) -> Option<&'a str> {
    Some(&catalog.find(Kind::Extension, &Name::bare(extension))?.body.get::<Extension>()?.schema)
}

/// Whether `object` is an extension that may hold a relation. Few hold a table for a key.
pub fn may_bring(object: &Object, relation: &Name, is_key: bool) -> bool {
    let name = object.key.name.name.as_str();
    object.body.get::<Extension>().is_some_and(|extension| extension.schema == relation.schema)
        && !WITHOUT_RELATIONS.split_whitespace().any(|known| known == name)
        && !(is_key && name.starts_with("pg_stat"))
}

fn option(options: &[Node], name: &str) -> Option<String> {
    each!(options, DefElem)
        .find(|option| option.defname == name)
        .and_then(|option| option_value(option))
}

impl Run<'_> {
    pub fn create_extension(&mut self, statement: &CreateExtensionStmt) -> Ran {
        let (name, options) = (&statement.extname, &statement.options);
        // Every database has it.
        if name == "plpgsql" {
            self.rule(&rules::CREATE);
            return Ok(());
        }
        let fixed = FIXED_SCHEMAS
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, schema)| (*schema).to_owned());
        let schema = option(options, "schema")
            .or(fixed)
            .unwrap_or_else(|| self.new_name(std::slice::from_ref(name)).schema);
        let extension = Extension {
            schema,
            version: option(options, "new_version"),
            cascade: Hint(option(options, "cascade").is_some()),
        };
        self.add(
            Key::new(Kind::Extension, Name::bare(name)),
            IfExists::of(statement.if_not_exists, false),
            extension,
        )
    }

    pub fn update_extension(&mut self, statement: &AlterExtensionStmt) -> Ran {
        self.rule(&rules::EXTENSION);
        self.edit(
            &Key::new(Kind::Extension, Name::bare(&statement.extname)),
            |_, extension: &mut Extension| {
                extension.version = option(&statement.options, "new_version");
                Ok(())
            },
        )
    }

    pub fn move_extension(&mut self, key: &Key, schema: &str) -> Ran {
        self.rule(&rules::EXTENSION);
        self.edit(key, |_, extension: &mut Extension| {
            schema.clone_into(&mut extension.schema);
            Ok(())
        })
    }
}
