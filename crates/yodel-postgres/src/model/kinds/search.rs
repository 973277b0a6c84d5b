//! Text search configurations.

use std::collections::BTreeMap;

use pg_query::Node;
use pg_query::protobuf::{AlterTsConfigType, AlterTsConfigurationStmt};

use super::Change;
use crate::model::name::join;
use crate::model::object::{Definition, Properties, pairs};
use crate::model::run::{IfExists, Ran, Run, required, rules};
use crate::model::{Catalog, Key, Kind, Name, Visitor};
use crate::sql::{name_parts, one, quote_ident, strings};

#[derive(Clone, Debug, PartialEq)]
pub struct Configuration {
    /// Its parser, or the built-in configuration that it is a copy of.
    source: Name,
    is_copy: bool,
    /// Dictionaries by type of token. In a copy, only those that differ, and none where dropped.
    mappings: BTreeMap<String, Vec<Name>>,
    /// In a copy: `REPLACE`s, which reach mappings that the model does not know.
    replacements: Vec<String>,
}

impl Configuration {
    fn mappings_since(&self, old: &BTreeMap<String, Vec<Name>>, key: &Key) -> Vec<String> {
        let change = |(token, _, dictionaries): (&String, _, Option<&Vec<Name>>)| match dictionaries
            .filter(|list| !list.is_empty())
        {
            Some(list) => format!(
                "ALTER {} ALTER MAPPING FOR {} WITH {}",
                key.sql(),
                quote_ident(token),
                join(list.iter().map(Name::short), ", ")
            ),
            None => {
                format!("ALTER {} DROP MAPPING IF EXISTS FOR {}", key.sql(), quote_ident(token))
            }
        };
        pairs(old, &self.mappings).filter(|(_, old, new)| old != new).map(change).collect()
    }
}

impl Definition for Configuration {
    fn create(&self, key: &Key, _: &Catalog) -> Vec<String> {
        let create = format!(
            "CREATE {} ({} = {})",
            key.sql(),
            if self.is_copy { "COPY" } else { "PARSER" },
            self.source.short()
        );
        let replacements =
            self.replacements.iter().map(|clause| format!("ALTER {} {clause}", key.sql()));
        [create]
            .into_iter()
            .chain(replacements)
            .chain(self.mappings_since(&BTreeMap::new(), key))
            .collect()
    }

    fn describe(&self, _: &Key, properties: &mut Properties) {
        properties.text(if self.is_copy { "copy of" } else { "parser" }, self.source.short());
        properties.optional(
            "replacements",
            &(!self.replacements.is_empty()).then(|| self.replacements.join("; ")),
        );
        for (token, dictionaries) in &self.mappings {
            properties.text(
                &format!("mapping {token}"),
                join(dictionaries.iter().map(Name::short), ", "),
            );
        }
    }

    fn visit(&mut self, _: &Key, visitor: &mut dyn Visitor) {
        visitor.name(
            if self.is_copy { Kind::SearchConfiguration } else { Kind::SearchParser },
            &mut self.source,
        );
        self.mappings
            .values_mut()
            .flatten()
            .for_each(|dictionary| visitor.name(Kind::SearchDictionary, dictionary));
    }

    fn alter(&self, new: &Self, change: &Change) -> Option<Vec<String>> {
        let keeps_copy =
            !self.is_copy || self.mappings.keys().all(|token| new.mappings.contains_key(token));
        let is_alike = (&self.source, self.is_copy, &self.replacements)
            == (&new.source, new.is_copy, &new.replacements);
        (is_alike && keeps_copy).then(|| new.mappings_since(&self.mappings, change.key))
    }
}

impl Run<'_> {
    pub fn create_configuration(&mut self, key: Key, options: &[Node]) -> Ran {
        let option = required(one!(options, DefElem))?;
        let (is_copy, parts) =
            (option.defname == "copy", name_parts(required(option.arg.as_deref())?));
        let source = self.reference(
            if is_copy { Kind::SearchConfiguration } else { Kind::SearchParser },
            &parts,
        );
        let known = self
            .catalog()
            .find(Kind::SearchConfiguration, &source)
            .filter(|_| is_copy)
            .and_then(|object| object.body.get().cloned());
        self.add(
            key,
            IfExists::Fail,
            known.unwrap_or(Configuration {
                source,
                is_copy,
                mappings: BTreeMap::new(),
                replacements: Vec::new(),
            }),
        )
    }

    pub fn alter_mappings(&mut self, statement: &AlterTsConfigurationStmt) -> Ran {
        let key = Key::new(
            Kind::SearchConfiguration,
            self.resolve(Kind::SearchConfiguration, &strings(&statement.cfgname)),
        );
        let dictionaries: Vec<_> = statement
            .dicts
            .iter()
            .map(|name| self.reference(Kind::SearchDictionary, &name_parts(name)))
            .collect();
        let tokens = strings(&statement.tokentype);
        self.rule(&rules::TEXT_SEARCH);
        self.edit(&key, |run, configuration: &mut Configuration| {
            match (statement.kind(), &dictionaries[..]) {
                (
                    AlterTsConfigType::AlterTsconfigReplaceDict
                    | AlterTsConfigType::AlterTsconfigReplaceDictForToken,
                    [old, new],
                ) => {
                    let reached = configuration
                        .mappings
                        .iter_mut()
                        .filter(|(token, _)| tokens.is_empty() || tokens.contains(token));
                    reached
                        .flat_map(|(_, list)| list)
                        .filter(|name| *name == old)
                        .for_each(|name| name.clone_from(new));
                    configuration.replacements.extend(
                        configuration
                            .is_copy
                            .then(|| format!("ALTER MAPPING {}", run.text.after("mapping").text())),
                    );
                }
                _ => configuration
                    .mappings
                    .extend(tokens.iter().map(|token| (token.clone(), dictionaries.clone()))),
            }
            configuration.mappings.retain(|_, list| configuration.is_copy || !list.is_empty());
            Ok(())
        })
    }
}
