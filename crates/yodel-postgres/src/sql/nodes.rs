//! Short ways into the parser's nodes.

use pg_query::protobuf::{DefElem, RoleSpec, RoleSpecType, a_const::Val};
use pg_query::{Node, NodeEnum};

use super::quote_ident;

/// The nodes of a list that are of one variant.
macro_rules! each {
    ($nodes:expr, $variant:ident) => {
        $nodes.iter().filter_map(|node| match &node.node {
            Some(pg_query::NodeEnum::$variant(inner)) => Some(inner),
            _ => None,
        })
    };
}

/// An optional node, if it is of one variant.
macro_rules! one {
    ($node:expr, $variant:ident) => {
        $crate::sql::each!($node, $variant).next()
    };
}

pub(crate) use {each, one};

pub fn strings(nodes: &[Node]) -> Vec<String> {
    each!(nodes, String).map(|string| string.sval.clone()).collect()
}

/// The parts of a name, in whichever node the grammar put it.
pub fn name_parts(node: &Node) -> Vec<String> {
    match &node.node {
        Some(NodeEnum::String(string)) => vec![string.sval.clone()],
        Some(NodeEnum::List(list)) => list.items.iter().flat_map(name_parts).collect(),
        Some(NodeEnum::TypeName(name)) => strings(&name.names),
        Some(NodeEnum::ObjectWithArgs(object)) => strings(&object.objname),
        Some(NodeEnum::ColumnRef(column)) => strings(&column.fields),
        Some(NodeEnum::RangeVar(relation)) => [&relation.schemaname, &relation.relname]
            .into_iter()
            .filter(|part| !part.is_empty())
            .cloned()
            .collect(),
        _ => Vec::new(),
    }
}

/// A constant or a bare word, as the server would store it.
pub fn scalar(node: &Node) -> String {
    match &node.node {
        Some(NodeEnum::Integer(number)) => number.ival.to_string(),
        Some(NodeEnum::Float(number)) => number.fval.clone(),
        Some(NodeEnum::Boolean(truth)) => truth.boolval.to_string(),
        Some(NodeEnum::AConst(constant)) => match &constant.val {
            Some(Val::Ival(number)) => number.ival.to_string(),
            Some(Val::Fval(number)) => number.fval.clone(),
            Some(Val::Boolval(truth)) => truth.boolval.to_string(),
            Some(Val::Sval(string)) => string.sval.clone(),
            Some(Val::Bsval(bits)) => bits.bsval.clone(),
            None => String::new(),
        },
        _ => name_parts(node).join("."),
    }
}

pub fn option_value(option: &DefElem) -> Option<String> {
    option.arg.as_deref().map(scalar)
}

/// Whether an option such as `CYCLE` or `deterministic = off` is on.
pub fn is_on(option: &DefElem) -> bool {
    option_value(option).is_none_or(|value| {
        !["false", "off", "no", "0", "f", "n"].contains(&value.to_lowercase().as_str())
    })
}

/// A role as SQL.
pub fn role(spec: &RoleSpec) -> String {
    match spec.roletype() {
        RoleSpecType::RolespecPublic => "PUBLIC".to_owned(),
        RoleSpecType::RolespecCstring => quote_ident(&spec.rolename).into_owned(),
        _ => "CURRENT_USER".to_owned(),
    }
}

/// `None` for the empty string, which is how the parser says that a clause is absent.
pub fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
