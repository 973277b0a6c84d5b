//! The kinds of object, and what identifies one.

use std::fmt;

use pg_query::protobuf::ObjectType;
use yodel_core::ObjectId;

use super::Type;
use crate::sql::quote_ident;

pub const PUBLIC: &str = "public";
pub const TEMPORARY: &str = "pg_temp";

/// A name, unquoted. The schema is empty for what is built in or belongs to no schema.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub schema: String,
    pub name: String,
}

impl Name {
    pub fn new(schema: &str, name: &str) -> Self {
        let schema = if schema == "pg_catalog" { "" } else { schema };
        Self { schema: schema.to_owned(), name: name.to_owned() }
    }

    pub fn bare(name: &str) -> Self {
        Self::new("", name)
    }

    /// Another name in the same schema.
    pub fn sibling(&self, name: &str) -> Self {
        Self::new(&self.schema, name)
    }

    /// Bare in `public`, for a name that may also be built in.
    pub fn short(&self) -> String {
        if self.schema == PUBLIC { quote_ident(&self.name).into_owned() } else { self.to_string() }
    }

    /// An operator's name is never quoted.
    pub fn as_operator(&self) -> String {
        match self.schema.as_str() {
            "" => self.name.clone(),
            schema => format!("{}.{}", quote_ident(schema), self.name),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.schema.is_empty() {
            f.write_str(&quote_ident(&self.schema))?;
            f.write_str(".")?;
        }
        f.write_str(&quote_ident(&self.name))
    }
}

macro_rules! kinds {
    ($($kind:ident $word:literal $($parsed:ident)|*;)*) => {
        /// In the order in which objects are made, where no dependency says otherwise.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($kind),* }

        impl Kind {
            /// The word that follows `CREATE`, `DROP` and `COMMENT ON`.
            pub fn keyword(self) -> &'static str {
                match self { $(Self::$kind => $word),* }
            }

            pub fn named(word: &str) -> Option<Self> {
                [$(Self::$kind),*].into_iter().find(|kind| kind.keyword().eq_ignore_ascii_case(word))
            }

            pub fn of(parsed: ObjectType) -> Option<Self> {
                match parsed {
                    $($(ObjectType::$parsed => Some(Self::$kind),)*)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    Role "ROLE" ObjectRole;
    Schema "SCHEMA" ObjectSchema;
    Extension "EXTENSION" ObjectExtension;
    Language "LANGUAGE" ObjectLanguage;
    AccessMethod "ACCESS METHOD" ObjectAccessMethod;
    Collation "COLLATION" ObjectCollation;
    Conversion "CONVERSION" ObjectConversion;
    SearchParser "TEXT SEARCH PARSER" ObjectTsparser;
    SearchTemplate "TEXT SEARCH TEMPLATE" ObjectTstemplate;
    SearchDictionary "TEXT SEARCH DICTIONARY" ObjectTsdictionary;
    SearchConfiguration "TEXT SEARCH CONFIGURATION" ObjectTsconfiguration;
    Type "TYPE" ObjectType;
    Domain "DOMAIN" ObjectDomain;
    Cast "CAST" ObjectCast;
    Transform "TRANSFORM" ObjectTransform;
    Operator "OPERATOR" ObjectOperator;
    OperatorFamily "OPERATOR FAMILY" ObjectOpfamily;
    OperatorClass "OPERATOR CLASS" ObjectOpclass;
    Wrapper "FOREIGN DATA WRAPPER" ObjectFdw;
    Server "SERVER" ObjectForeignServer;
    Sequence "SEQUENCE" ObjectSequence;
    Table "TABLE" ObjectTable;
    ForeignTable "FOREIGN TABLE" ObjectForeignTable;
    Index "INDEX" ObjectIndex;
    Statistics "STATISTICS" ObjectStatisticExt;
    Function "FUNCTION" ObjectFunction | ObjectRoutine;
    Procedure "PROCEDURE" ObjectProcedure;
    Aggregate "AGGREGATE" ObjectAggregate;
    View "VIEW" ObjectView;
    MaterializedView "MATERIALIZED VIEW" ObjectMatview;
    Trigger "TRIGGER" ObjectTrigger;
    Rule "RULE" ObjectRule;
    Policy "POLICY" ObjectPolicy;
    Publication "PUBLICATION" ObjectPublication;
    DefaultPrivileges "DEFAULT PRIVILEGES";
    EventTrigger "EVENT TRIGGER" ObjectEventTrigger;
}

impl Kind {
    pub fn word(self) -> String {
        self.keyword().to_lowercase()
    }

    /// The kind that stands for all that share their names with this one.
    pub fn space(self) -> Self {
        match self {
            Self::Sequence | Self::Index => Self::Table,
            _ if self.has_rows() => Self::Table,
            Self::Domain => Self::Type,
            Self::Procedure | Self::Aggregate => Self::Function,
            other => other,
        }
    }

    /// Whether it is a relation that is also a row type.
    pub fn has_rows(self) -> bool {
        matches!(self, Self::Table | Self::ForeignTable | Self::View | Self::MaterializedView)
    }

    /// Whether its name is its own only within a table.
    pub fn is_on_table(self) -> bool {
        matches!(self, Self::Trigger | Self::Rule | Self::Policy)
    }

    pub fn has_schema(self) -> bool {
        use Kind::*;
        !matches!(
            self,
            Role | Schema
                | Extension
                | Language
                | AccessMethod
                | Cast
                | Transform
                | Wrapper
                | Server
                | Publication
                | DefaultPrivileges
                | EventTrigger
        )
    }
}

/// What identifies an object. Sorted by name first, so that all of one name stand together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// For a trigger, a rule or a policy, its table.
    pub name: Name,
    pub kind: Kind,
    /// The types of a routine, an operator, a cast or a transform.
    pub arguments: Vec<Type>,
    /// A trigger's, rule's or policy's own name, an index method, or the role of default privileges.
    pub detail: String,
}

impl Key {
    pub fn new(kind: Kind, name: Name) -> Self {
        Self { name, kind, arguments: Vec::new(), detail: String::new() }
    }

    pub fn detailed(kind: Kind, name: Name, detail: &str) -> Self {
        Self { detail: detail.to_owned(), ..Self::new(kind, name) }
    }

    /// What follows the kind in `DROP` and `COMMENT ON`.
    pub fn reference(&self) -> String {
        let (name, detail) = (&self.name, &self.detail);
        let arguments = |separator| join(&self.arguments, separator);
        match self.kind {
            Kind::Aggregate if self.arguments.is_empty() => format!("{name}(*)"),
            Kind::Function | Kind::Procedure | Kind::Aggregate => {
                format!("{name}({})", arguments(", "))
            }
            Kind::Operator if self.arguments.len() == 1 => {
                format!("{}(NONE, {})", name.as_operator(), arguments(""))
            }
            Kind::Operator => format!("{}({})", name.as_operator(), arguments(", ")),
            Kind::Cast => format!("({})", arguments(" AS ")),
            Kind::Transform => format!("FOR {} LANGUAGE {name}", arguments("")),
            Kind::OperatorClass | Kind::OperatorFamily => {
                format!("{name} USING {}", quote_ident(detail))
            }
            Kind::DefaultPrivileges => {
                let role = (!detail.is_empty()).then(|| format!("FOR ROLE {detail}"));
                let schema = (!name.name.is_empty()).then(|| format!("IN SCHEMA {name}"));
                join(role.into_iter().chain(schema), " ")
            }
            kind if kind.is_on_table() => format!("{} ON {name}", quote_ident(detail)),
            _ => name.to_string(),
        }
    }

    /// `TABLE public.orders`.
    pub fn sql(&self) -> String {
        format!("{} {}", self.kind.keyword(), self.reference()).trim_end().to_owned()
    }

    /// `ALTER TABLE ONLY public.orders`.
    pub fn alter(&self, only: bool) -> String {
        let only = if only && matches!(self.kind, Kind::Table | Kind::ForeignTable) {
            "ONLY "
        } else {
            ""
        };
        format!("ALTER {} {only}{}", self.kind.keyword(), self.name)
    }

    /// The start of a change to a column. A domain is its own column.
    pub fn altering(&self, column: &str, only: bool) -> String {
        match self.kind {
            Kind::Domain => self.alter(false),
            _ => format!("{} ALTER COLUMN {}", self.alter(only), quote_ident(column)),
        }
    }

    /// A constraint, as `COMMENT ON` names it.
    pub fn constraint(&self, name: &str) -> String {
        format!(
            "CONSTRAINT {} ON {}{}",
            quote_ident(name),
            if self.kind == Kind::Domain { "DOMAIN " } else { "" },
            self.name
        )
    }

    pub fn adding(&self, constraint: &str, definition: &str) -> String {
        format!("ALTER {} ADD CONSTRAINT {} {definition}", self.sql(), quote_ident(constraint))
    }

    pub fn validating(&self, constraint: &str) -> String {
        format!("ALTER {} VALIDATE CONSTRAINT {}", self.sql(), quote_ident(constraint))
    }

    pub fn dropping(&self, constraint: &str) -> String {
        format!("ALTER {} DROP CONSTRAINT {}", self.sql(), quote_ident(constraint))
    }

    /// For a key that differs in its name or in its schema, not in both.
    pub fn renaming_to(&self, new: &Self) -> String {
        match self.kind.is_on_table() {
            false if self.name.schema != new.name.schema => {
                format!("ALTER {} SET SCHEMA {}", self.sql(), quote_ident(&new.name.schema))
            }
            is_on_table => format!(
                "ALTER {} RENAME TO {}",
                self.sql(),
                quote_ident(if is_on_table { &new.detail } else { &new.name.name })
            ),
        }
    }

    pub fn renaming_column(&self, old: &str, new: &str) -> String {
        let word = if self.kind == Kind::Type { "ATTRIBUTE" } else { "COLUMN" };
        format!("ALTER {} RENAME {word} {} TO {}", self.sql(), quote_ident(old), quote_ident(new))
    }

    pub fn id(&self) -> ObjectId {
        let name = match self.kind {
            Kind::Aggregate if self.arguments.is_empty() => format!("{}()", self.name),
            kind if kind.is_on_table() => format!("{} on {}", quote_ident(&self.detail), self.name),
            _ => self.reference(),
        };
        ObjectId::new(self.kind.word(), name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id().fmt(f)
    }
}

pub fn join<T: fmt::Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// `a, "B"`.
pub fn quoted_list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    join(names.into_iter().map(|name| quote_ident(name)), ", ")
}

/// The longest name that the server keeps, in bytes.
const MAX_NAME_BYTES: usize = 63;

/// The name that the server makes up, such as `orders_user_id_fkey`: it shortens the longer
/// part until all fits, and counts up until the name is free.
pub fn choose_name(
    table: &str,
    columns: &str,
    label: &str,
    taken: impl Fn(&str) -> bool,
) -> String {
    let candidate = |attempt: usize| {
        let label = if attempt == 0 { label.to_owned() } else { format!("{label}{attempt}") };
        let room = MAX_NAME_BYTES - label.len() - 1 - usize::from(!columns.is_empty());
        let (mut first, mut second) = (table.len(), columns.len());
        while first + second > room {
            if first > second { first -= 1 } else { second -= 1 }
        }
        let parts = [
            &table[..table.floor_char_boundary(first)],
            &columns[..columns.floor_char_boundary(second)],
            &label,
        ];
        join(parts.into_iter().filter(|part| !part.is_empty()), "_")
    };
    (0..).map(candidate).find(|name| !taken(name)).unwrap_or_default()
}
