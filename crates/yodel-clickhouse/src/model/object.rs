//! An object of any kind: its columns, parts, clauses and settings, each as it was written.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use yodel_core::ObjectId;

use super::column::Column;
use super::part::Part;
use crate::sql::{Kind, Name, quote_literal};

/// Where a name is unique. Tables, views and dictionaries share one space.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub space: Kind,
    pub name: Name,
}

impl Key {
    pub fn new(kind: Kind, name: &Name) -> Self {
        Self { space: if kind.is_relation() { Kind::Table } else { kind }, name: name.clone() }
    }

    pub fn relation(name: &Name) -> Self {
        Self::new(Kind::Table, name)
    }
}

/// A row policy's name holds its table's, and is quoted already.
pub fn id_of(kind: Kind, name: &Name) -> ObjectId {
    ObjectId::new(
        kind.word(),
        if kind == Kind::RowPolicy { name.name.clone() } else { name.to_string() },
    )
}

/// A clause of an object or of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clause {
    Type,
    /// With its keyword: `DEFAULT`, `MATERIALIZED`, `ALIAS` or `EPHEMERAL`.
    Default,
    Codec,
    Statistics,
    /// In brackets, on a column or a dictionary.
    Settings,
    Engine,
    TableFunction,
    PartitionBy,
    PrimaryKey,
    OrderBy,
    SampleBy,
    Ttl,
    Source,
    Lifetime,
    Layout,
    Range,
    Refresh,
    Append,
    To,
    /// `POPULATE` or `EMPTY`, which the server forgets once the view is made.
    Start,
    Definer,
    Security,
    Query,
    /// A function's parameters and body.
    Lambda,
    Identified,
    Host,
    ValidUntil,
    DefaultRole,
    DefaultDatabase,
    Grantees,
    /// The settings of a user, a role or a profile, with their bounds.
    Limits,
    Keyed,
    Intervals,
    Using,
    /// Permissive or restrictive.
    Mode,
    AppliesTo,
    /// The statements that give a grantee all that it has.
    Privileges,
    Comment,
    /// Whatever yodel has no name for.
    Other,
}

impl Clause {
    pub const KEYS: [Self; 4] =
        [Self::PartitionBy, Self::PrimaryKey, Self::OrderBy, Self::SampleBy];

    /// The words that introduce it, and what reports call it.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Type => ("", "type"),
            Self::Default => ("", "default"),
            Self::Codec => ("CODEC", "codec"),
            Self::Statistics => ("STATISTICS", "statistics"),
            Self::Settings => ("SETTINGS", "settings"),
            Self::Engine => ("ENGINE =", "engine"),
            Self::TableFunction => ("AS", "table function"),
            Self::PartitionBy => ("PARTITION BY", "partition key"),
            Self::PrimaryKey => ("PRIMARY KEY", "primary key"),
            Self::OrderBy => ("ORDER BY", "sorting key"),
            Self::SampleBy => ("SAMPLE BY", "sampling key"),
            Self::Ttl => ("TTL", "TTL"),
            Self::Source => ("SOURCE", "source"),
            Self::Lifetime => ("LIFETIME", "lifetime"),
            Self::Layout => ("LAYOUT", "layout"),
            Self::Range => ("RANGE", "range"),
            Self::Refresh => ("REFRESH", "refresh"),
            Self::Append => ("", "append"),
            Self::To => ("TO", "target"),
            Self::Start => ("", "start"),
            Self::Definer => ("DEFINER =", "definer"),
            Self::Security => ("SQL SECURITY", "security"),
            Self::Query => ("AS", "query"),
            Self::Lambda => ("AS", "body"),
            Self::Identified => ("", "identification"),
            Self::Host => ("HOST", "hosts"),
            Self::ValidUntil => ("VALID UNTIL", "expiry"),
            Self::DefaultRole => ("DEFAULT ROLE", "default roles"),
            Self::DefaultDatabase => ("DEFAULT DATABASE", "default database"),
            Self::Grantees => ("GRANTEES", "grantees"),
            Self::Limits => ("SETTINGS", "settings"),
            Self::Keyed => ("", "key"),
            Self::Intervals => ("", "intervals"),
            Self::Using => ("USING", "condition"),
            Self::Mode => ("AS", "mode"),
            Self::AppliesTo => ("TO", "users and roles"),
            Self::Privileges => ("", "privileges"),
            Self::Comment => ("COMMENT", "comment"),
            Self::Other => ("", "other clauses"),
        }
    }

    pub fn keyword(self) -> &'static str {
        self.words().0
    }

    pub fn label(self) -> &'static str {
        self.words().1
    }

    pub fn with(self, value: &str) -> String {
        use Clause::*;
        match (self, self.keyword()) {
            (_, "") => value.to_owned(),
            (Codec | Statistics | Settings | Source | Lifetime | Layout | Range, keyword) => {
                format!("{keyword}({value})")
            }
            (_, keyword) => format!("{keyword} {value}"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clauses(BTreeMap<Clause, String>);

impl Clauses {
    pub fn get(&self, clause: Clause) -> Option<&str> {
        self.0.get(&clause).map(String::as_str)
    }

    pub fn has(&self, clause: Clause) -> bool {
        self.0.contains_key(&clause)
    }

    pub fn set(&mut self, clause: Clause, value: impl Into<String>) {
        self.0.insert(clause, value.into());
    }

    pub fn remove(&mut self, clause: Clause) -> Option<String> {
        self.0.remove(&clause)
    }

    /// An empty comment is none.
    pub fn set_comment(&mut self, comment: &str) {
        match comment {
            "" => drop(self.remove(Clause::Comment)),
            _ => self.set(Clause::Comment, quote_literal(comment)),
        }
    }

    pub fn keep_unknown(&mut self, text: &str) {
        let kept = self.0.entry(Clause::Other).or_default();
        kept.extend([if kept.is_empty() { "" } else { " " }, text]);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Clause, &str)> {
        self.0.iter().map(|(clause, value)| (*clause, value.as_str()))
    }

    /// Those of `order` that are set, each with its keyword.
    pub fn written<'a>(&'a self, order: &'a [Clause]) -> impl Iterator<Item = String> + 'a {
        order.iter().filter_map(|clause| Some(clause.with(self.get(*clause)?)))
    }

    pub fn edit(&mut self, clauses: &[Clause], edit: impl Fn(&str) -> String) {
        for (_, value) in self.0.iter_mut().filter(|(clause, _)| clauses.contains(clause)) {
            *value = edit(value);
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub kind: Kind,
    pub name: Name,
    /// Empty where the server works them out. A `Nested` column is one array for each field.
    pub columns: Vec<Column>,
    pub parts: Vec<Part>,
    pub clauses: Clauses,
    pub settings: IndexMap<String, String>,
    /// A view as the server prints it, with the columns and the definer that it filled in.
    pub is_printed: bool,
    /// It was made with `OR REPLACE`.
    pub was_replacing: bool,
    /// Its earlier names, the oldest first.
    pub previously: Vec<Name>,
}

impl Object {
    pub fn new(kind: Kind, name: Name) -> Self {
        Self {
            kind,
            name,
            columns: Vec::new(),
            parts: Vec::new(),
            clauses: Clauses::default(),
            settings: IndexMap::new(),
            is_printed: false,
            was_replacing: false,
            previously: Vec::new(),
        }
    }

    pub fn id(&self) -> ObjectId {
        id_of(self.kind, &self.name)
    }

    pub fn key(&self) -> Key {
        Key::new(self.kind, &self.name)
    }

    pub fn get(&self, clause: Clause) -> Option<&str> {
        self.clauses.get(clause)
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    pub fn definition(&self) -> String {
        self.create() + ";"
    }

    pub fn drop_statement(&self) -> String {
        let kind = if self.kind == Kind::MaterializedView { Kind::View } else { self.kind };
        format!("DROP {} {}", kind.word().to_uppercase(), self.name)
    }

    /// Views and dictionaries are altered as tables.
    pub fn alter(&self, command: &str) -> String {
        let kind = if self.kind == Kind::Database { "DATABASE" } else { "TABLE" };
        format!(
            "ALTER {kind} {}{}{command}",
            self.name,
            if command.starts_with('\n') { "" } else { " " }
        )
    }

    pub fn modify_comment(&self) -> String {
        self.alter(&format!("MODIFY COMMENT {}", self.get(Clause::Comment).unwrap_or("''")))
    }
}
