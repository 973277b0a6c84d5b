//! A syntax tree as text that is the same for every spelling of one meaning.
//!
//! Each rule here holds whatever the types are. What depends on them is for a server to settle.

use std::fmt::Write;

use serde_json::Value;

use super::mentions::{name_in_literal, object_literal};
use super::scope::implied_name;
use super::{items, tagged, words};

/// Fields that say how something was written, not what it is.
const SPELLING: [&str; 4] = ["funcformat", "row_format", "jumble_args", "name_location"];

/// Lists of names, in which the schemas that need no mention may stand first.
const NAMES: [&str; 7] =
    ["funcname", "names", "collname", "name", "objname", "opfamilyname", "func_name"];

pub fn of(tree: &Value) -> String {
    let mut writer = Writer::default();
    writer.value(tree);
    writer.text
}

#[derive(Default)]
struct Writer<'a> {
    text: String,
    /// The only relation in the innermost `FROM`. Before 16 the server qualifies its columns.
    sole_relation: Option<&'a str>,
    /// Output names that would hide a column of that relation from `ORDER BY`.
    hiding: Vec<&'a str>,
    in_bound: bool,
}

impl<'a> Writer<'a> {
    fn value(&mut self, value: &'a Value) {
        match value {
            Value::Array(list) => {
                self.text.push('[');
                list.iter().for_each(|item| self.value(item));
                self.text.push(']');
            }
            Value::Object(_) => self.fields(value, &[]),
            scalar => _ = write!(self.text, "{scalar},"),
        }
    }

    fn fields(&mut self, node: &'a Value, skipped: &[&str]) {
        self.text.push('{');
        for (tag, field) in node.as_object().into_iter().flatten() {
            let is_place =
                ["location", "list_start", "list_end"].iter().any(|end| tag.ends_with(end));
            if !is_place && !SPELLING.contains(&tag.as_str()) && !skipped.contains(&tag.as_str()) {
                self.field(tag, field);
            }
        }
        self.text.push('}');
    }

    fn field(&mut self, tag: &'a str, field: &'a Value) {
        let is_default = match tag {
            "schemaname" => is_implied(field.as_str().unwrap_or_default()),
            _ => false,
        };
        if is_default {
            return;
        }
        self.text.push_str(tag);
        match tag {
            "SelectStmt" | "larg" | "rarg" if field.get("op").is_some() => self.select(field),
            "BoolExpr" => {
                _ = write!(self.text, "{}(", field["boolop"]);
                self.operands(field);
                self.text.push(')');
            }
            "ColumnRef" => match words(&field["fields"])[..] {
                [relation, column] | [_, relation, column]
                    if self.sole_relation == Some(relation) && !self.hiding.contains(&column) =>
                {
                    _ = write!(self.text, "{:?}", [column]);
                }
                ref parts => _ = write!(self.text, "{parts:?}"),
            },
            "ResTarget" if field["name"].as_str() == implied_name(&field["val"]).as_deref() => {
                self.fields(field, &["name"]);
            }
            "SortBy"
                if field["sortby_dir"] == "SORTBY_ASC"
                    || field["sortby_dir"] == "SORTBY_DEFAULT" =>
            {
                self.fields(field, &["sortby_dir"]);
            }
            "FuncCall" | "TypeCast" if object_literal(tag, field).is_some() => {
                self.literal(tag, field)
            }
            "bound" => {
                self.in_bound = true;
                self.value(field);
            }
            "A_Const" if self.in_bound => self.bound(field),
            _ if NAMES.contains(&tag) && field.is_array() => match words(field)[..] {
                [schema, name] if is_implied(schema) => _ = write!(self.text, "{:?}", [name]),
                ref parts => _ = write!(self.text, "{parts:?}"),
            },
            _ => self.value(field),
        }
    }

    fn select(&mut self, select: &'a Value) {
        let sole = match items(&select["fromClause"]) {
            [only] => tagged(only).filter(|(tag, _)| *tag != "JoinExpr").and_then(|(_, item)| {
                item["alias"]["aliasname"].as_str().or(item["relname"].as_str())
            }),
            _ => None,
        };
        let outer =
            (std::mem::replace(&mut self.sole_relation, sole), std::mem::take(&mut self.hiding));
        self.fields(select, &["sortClause", "distinctClause"]);
        let targets = items(&select["targetList"]).iter().map(|target| &target["ResTarget"]);
        self.hiding.extend(targets.filter_map(|target| {
            let column = words(&target["val"]["ColumnRef"]["fields"]).pop();
            target["name"].as_str().filter(|name| column != Some(name))
        }));
        self.value(&select["sortClause"]);
        self.value(&select["distinctClause"]);
        (self.sole_relation, self.hiding) = outer;
    }

    /// `a AND (b AND c)` is `a AND b AND c`.
    fn operands(&mut self, operation: &'a Value) {
        for operand in items(&operation["args"]) {
            let inner = &operand["BoolExpr"];
            if inner["boolop"] == operation["boolop"] && inner["boolop"] != "NOT_EXPR" {
                self.operands(inner);
            } else {
                self.value(operand);
            }
        }
    }

    /// `nextval('s')` is `nextval('public.s'::regclass)`.
    fn literal(&mut self, tag: &str, node: &'a Value) {
        let Some((_, constant)) = object_literal(tag, node) else { return };
        let mut parts = name_in_literal(constant);
        if parts.len() == 2 && is_implied(&parts[0]) {
            parts.remove(0);
        }
        _ = write!(self.text, "{parts:?}");
        self.fields(node, &["arg", "args"]);
        items(&node["args"]).iter().skip(1).for_each(|argument| self.value(argument));
    }

    /// A bound takes the type of its key, so `1` is `'1'`, and midnight is its date.
    fn bound(&mut self, constant: &Value) {
        let text = match (&constant["sval"]["sval"], &constant["fval"]["fval"]) {
            (Value::String(text), _) | (_, Value::String(text)) => text.clone(),
            _ if constant.get("ival").is_some() => {
                constant["ival"]["ival"].as_i64().unwrap_or(0).to_string()
            }
            _ => format!("{}{}", constant["boolval"], constant["bsval"]),
        };
        _ = write!(self.text, "{:?}", text.strip_suffix(" 00:00:00").unwrap_or(&text));
    }
}

fn is_implied(schema: &str) -> bool {
    matches!(schema, "public" | "pg_catalog")
}
