//! The state of a statement's objects on each host. The history keeps it from before the
//! statement, so that a later run can see what has changed since.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use yodel_core::Result;

use super::link::Link;
use super::mutations::{self, NUMBER};
use super::trace::Trace;
use crate::sql::{Kind, Name, quote_literal};

/// By host.
pub type Marks = BTreeMap<String, Mark>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// A hash of the definitions of all the objects, and one of the last object's. Zero if
    /// there is no such object.
    pub all: u64,
    pub last: u64,
    /// The same as `all`, in a form that hosts which are alike share.
    pub state: u64,
    /// The number of the table's newest mutation.
    pub mutation: u64,
    /// The newest mutation that any part has gone through. It outlives a killed mutation's record.
    pub mutated: u64,
    /// Only the MergeTree family keeps a record of its mutations.
    pub records_mutations: bool,
}

/// The note of a `started` row.
#[derive(Serialize, Deserialize)]
pub struct Note {
    /// First, so that the note can be found by how it starts.
    pub key: String,
    pub topology: String,
    pub before: Marks,
}

impl Note {
    pub fn prefix(key: &str) -> String {
        format!("{{\"key\":{},", serde_json::json!(key))
    }
}

pub fn read(link: &Link, trace: &Trace) -> Result<Marks> {
    let names = if trace.defines { &trace.names[..] } else { &[] };
    let hash = |names: &[Name], with_uuid| {
        let texts: String =
            names.iter().map(|name| format!("{}, ", definition(trace, name, with_uuid))).collect();
        format!("ifNull(cityHash64(nullIf(concat({texts}'', ''), '')), 0)")
    };
    // Only a swap needs the UUID, which a view's refresh changes by itself.
    let last = &names[names.len().saturating_sub(1)..];
    let mut columns = vec![hash(names, trace.swaps), hash(last, trace.swaps), hash(names, false)];
    match trace.mutable() {
        Some(table) => {
            let rows = mutations::rows_of(table);
            columns.push(format!("(SELECT max({NUMBER}) FROM system.mutations WHERE {rows})"));
            columns.push(format!(
                "(SELECT max(multiIf(startsWith(name, 'patch-'), toUInt64(max_block_number), \
                 data_version != min_block_number, data_version, 0)) \
                 FROM system.parts WHERE {rows} AND active)"
            ));
            columns.push(format!(
                "(SELECT countIf(endsWith(engine, 'MergeTree')) FROM system.tables \
                 WHERE database = {} AND name = {})",
                quote_literal(&table.database),
                quote_literal(&table.name)
            ));
        }
        None if names.is_empty() => return Ok(Marks::new()),
        None => {}
    }
    let named = columns.iter().enumerate().map(|(index, column)| format!("{column} AS c{index}"));
    let hosts =
        link.read_everywhere(&format!("SELECT {}", named.collect::<Vec<_>>().join(", ")))?;
    let marks = hosts.into_iter().map(|found| {
        let [all, last, state, mutation, mutated] =
            [0, 1, 2, 3, 4].map(|column| found.row.number(column).unwrap_or_default());
        (
            found.host,
            Mark { all, last, state, mutation, mutated, records_mutations: found.row.flag(5) },
        )
    });
    Ok(marks.collect())
}

/// A subquery for an object's definition, which is empty if there is no such object.
fn definition(trace: &Trace, name: &Name, with_uuid: bool) -> String {
    let (text, rows) = match trace.kind {
        Some(Kind::Database) => {
            ("concat(name, engine_full, comment)", "databases WHERE".to_owned())
        }
        Some(Kind::Function) => ("create_query", "functions WHERE".to_owned()),
        _ => (
            if with_uuid {
                "concat(create_table_query, toString(uuid))"
            } else {
                "create_table_query"
            },
            format!("tables WHERE database = {} AND", quote_literal(&name.database)),
        ),
    };
    format!(
        "ifNull((SELECT any({text}) FROM system.{rows} name = {}), '')",
        quote_literal(&name.name)
    )
}
