//! What a query means and its plan does not show.

use std::collections::BTreeSet;

use serde_json::Value;
use yodel_core::Verdict;

use crate::model::code::{Code, walk};

/// The bits of `frameOptions` that say only how a frame was written.
const FRAME_SPELLING: u64 = 0x11;

/// The verdict on two queries if their plans are alike.
pub fn verdict(queries: &[String; 2], version: u32) -> Verdict {
    let [expected, live] = queries.each_ref().map(|query| Unshown::of(query, version));
    if expected.clauses != live.clauses {
        return Verdict::Different;
    }
    match expected.functions.symmetric_difference(&live.functions).next() {
        Some(name) => Verdict::Unknown(format!("they agree today, but only one calls {name}")),
        None => Verdict::Same,
    }
}

#[derive(Default)]
struct Unshown {
    clauses: Vec<String>,
    /// A plan has the body of a simple function, or its result, in the place of its call.
    functions: BTreeSet<String>,
}

impl Unshown {
    fn of(query: &str, version: u32) -> Self {
        let (mut unshown, shows_frames) = (Self::default(), version >= 180_000);
        let last_word = |name: &Value| leaves(name).pop().unwrap_or_default();
        walk(Code::query(query).tree(), &mut |tag, node| {
            let value = match tag {
                "funcname" => return unshown.functions.extend([last_word(node)]),
                "CollateClause" => {
                    format!("{:?} {}", leaves(&node["arg"]), last_word(&node["collname"]))
                }
                "limitCount" | "limitOffset" => format!("{:?}", leaves(node)),
                "startOffset" | "endOffset" if !shows_frames => format!("{:?}", leaves(node)),
                "frameOptions" if !shows_frames => {
                    (node.as_u64().unwrap_or_default() & !FRAME_SPELLING).to_string()
                }
                "limitOption" if node == "LIMIT_OPTION_WITH_TIES" => String::new(),
                "all" | "strength" | "waitPolicy" => node.to_string(),
                "RangeVar" if node.get("inh").is_none() => node["relname"].to_string(),
                _ => return,
            };
            unshown.clauses.push(format!("{tag} {value}"));
        });
        // The server repeats the subject of BETWEEN and of IN.
        unshown.clauses.dedup_by(|a, b| a == b && a.starts_with("CollateClause"));
        unshown
    }
}

/// The constants, operators and bare names in a tree, without the casts that a server adds.
fn leaves(tree: &Value) -> Vec<String> {
    match tree {
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(fields) => (fields.iter())
            .flat_map(|(tag, field)| match (tag.as_str(), field) {
                ("sval" | "fval", Value::String(text)) => vec![text.clone()],
                ("ival", Value::Object(_)) => vec![field["ival"].as_i64().unwrap_or(0).to_string()],
                ("fields" | "funcname", _) => leaves(field).pop().into_iter().collect(),
                ("typeName", _) => Vec::new(),
                _ => leaves(field),
            })
            .collect(),
        _ => Vec::new(),
    }
}
