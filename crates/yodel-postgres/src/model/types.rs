//! Types by name, under one spelling each.

use std::collections::HashSet;
use std::fmt;
use std::sync::LazyLock;

use super::Name;

const BUILT_IN: &str = "\
    aclitem any anyarray anycompatible anycompatiblearray anycompatiblemultirange \
    anycompatiblenonarray anycompatiblerange anyelement anyenum anymultirange anynonarray anyrange \
    bit bool box bpchar bytea char cid cidr circle cstring date datemultirange daterange \
    event_trigger fdw_handler float4 float8 gtsvector index_am_handler inet int2 int2vector int4 \
    int4multirange int4range int8 int8multirange int8range internal interval json jsonb jsonpath \
    language_handler line lseg macaddr macaddr8 money name numeric nummultirange numrange oid \
    oidvector path point polygon record refcursor regclass regcollation regconfig regdictionary \
    regnamespace regoper regoperator regproc regprocedure regrole regtype table_am_handler text \
    tid time timestamp timestamptz timetz trigger tsm_handler tsmultirange tsquery tsrange \
    tstzmultirange tstzrange tsvector txid_snapshot unknown uuid varbit varchar void xid xid8 xml";

/// The fields of an interval, by the mask that the parser gives as its first modifier.
const INTERVAL_FIELDS: [(&str, &str); 13] = [
    ("4", " year"),
    ("2", " month"),
    ("8", " day"),
    ("1024", " hour"),
    ("2048", " minute"),
    ("4096", " second"),
    ("6", " year to month"),
    ("1032", " day to hour"),
    ("3080", " day to minute"),
    ("7176", " day to second"),
    ("3072", " hour to minute"),
    ("7168", " hour to second"),
    ("6144", " minute to second"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Type {
    /// A built-in type has no schema, and its catalog name: `int4`.
    pub name: Name,
    pub modifiers: Vec<String>,
    /// The server keeps neither the number nor the size of an array's dimensions.
    pub array: bool,
}

impl Type {
    pub fn named(name: Name) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn is_built_in(name: &str) -> bool {
        static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| BUILT_IN.split(' ').collect());
        NAMES.contains(name)
    }

    /// The catalog name of a built-in type that is not an array.
    pub fn built_in(&self) -> Option<&str> {
        (self.name.schema.is_empty() && !self.array).then_some(&self.name.name)
    }

    /// How the server stores it unless told otherwise. The types of extensions mostly vary in length.
    pub fn storage(&self) -> &'static str {
        const FIXED: &str = "bool box char circle date float4 float8 int2 int4 int8 interval line lseg macaddr macaddr8 money name oid point time timestamp timestamptz timetz tsquery uuid";
        match self.built_in() {
            Some("numeric" | "inet" | "cidr") => "MAIN",
            Some(name) if FIXED.split(' ').any(|fixed| fixed == name) => "PLAIN",
            _ => "EXTENDED",
        }
    }

    pub fn unmodified(&self) -> Self {
        Self { name: self.name.clone(), modifiers: Vec::new(), array: self.array }
    }

    pub fn modifier(&self, index: usize) -> Option<i64> {
        self.modifiers.get(index)?.parse().ok()
    }

    /// As a signature has it: there, `character` and `bit` mean any length.
    pub fn in_signature(&self) -> Self {
        let mut plain = self.unmodified();
        if plain.name.schema.is_empty() && matches!(plain.name.name.as_str(), "bpchar" | "bit") {
            plain.modifiers.push(String::new());
        }
        plain
    }
}

/// As `format_type` writes it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut modifiers = &self.modifiers[..];
        let (before, after) = match if self.name.schema.is_empty() { &*self.name.name } else { "" }
        {
            "int2" => ("smallint", ""),
            "int4" => ("integer", ""),
            "int8" => ("bigint", ""),
            "float4" => ("real", ""),
            "float8" => ("double precision", ""),
            "bool" => ("boolean", ""),
            "numeric" => ("numeric", ""),
            "varchar" => ("character varying", ""),
            "varbit" => ("bit varying", ""),
            "bpchar" if !modifiers.is_empty() => ("character", ""),
            "bit" if !modifiers.is_empty() => ("bit", ""),
            // A keyword only from 17 on, and never quoted as a type.
            "json" => ("json", ""),
            "time" => ("time", " without time zone"),
            "timetz" => ("time", " with time zone"),
            "timestamp" => ("timestamp", " without time zone"),
            "timestamptz" => ("timestamp", " with time zone"),
            "interval" => {
                let fields = INTERVAL_FIELDS
                    .iter()
                    .find(|(mask, _)| modifiers.first().is_some_and(|first| first == mask));
                modifiers = modifiers.get(1..).unwrap_or_default();
                f.write_str("interval")?;
                (fields.map_or("", |(_, fields)| fields), "")
            }
            _ => {
                self.name.fmt(f)?;
                ("", "")
            }
        };
        f.write_str(before)?;
        if modifiers.iter().any(|modifier| !modifier.is_empty()) {
            write!(f, "({})", modifiers.join(","))?;
        }
        f.write_str(after)?;
        f.write_str(if self.array { "[]" } else { "" })
    }
}
