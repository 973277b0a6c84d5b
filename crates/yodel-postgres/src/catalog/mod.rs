//! The live schema as SQL text per object: everything that `pg_dump -s` writes, but for owners,
//! privileges and credentials.
//!
//! One message finds what there is, and a second prints it. No query joins two large catalogs:
//! each walks a list of oids and probes an index, so its plan does not depend on statistics.

mod access;
mod columns;
mod constraints;
mod indexes;
mod inventory;
mod kinds;
mod output;
mod relations;
mod sequences;

use yodel_core::data::WORKING_MARK;
use yodel_core::{Catalog, Error, Result, Scope};

use self::inventory::Inventory;
use self::output::{Output, Remarks};
use self::relations::Parts;
use crate::server::{Failure, Record, Session, SqlState};

type Oid = u32;

const ATTEMPTS: usize = 3;

/// Printing a view locks its tables until the transaction, or a savepoint, is rolled back.
/// This many fit the server's lock table at its default size.
const VIEWS_PER_SAVEPOINT: usize = 200;

/// Why a reading ended early.
enum Setback {
    Server(Failure),
    /// The functions that print definitions ignore the snapshot, and give NULL for what is gone.
    Vanished,
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Server(failure)
    }
}

impl Setback {
    fn is_lock(&self) -> bool {
        let codes = [SqlState::LOCK_NOT_AVAILABLE, SqlState::T_R_DEADLOCK_DETECTED];
        matches!(self, Self::Server(failure) if codes.iter().any(|code| failure.is(code)))
    }

    /// An object that is dropped meanwhile gives "cache lookup failed", an internal error.
    fn may_pass(&self) -> bool {
        let codes =
            [SqlState::INTERNAL_ERROR, SqlState::UNDEFINED_TABLE, SqlState::UNDEFINED_OBJECT];
        match self {
            Self::Server(failure) => self.is_lock() || codes.iter().any(|code| failure.is(code)),
            Self::Vanished => true,
        }
    }
}

/// The objects in `scope`, without those in `history_schema`. Needs no privilege on any of them.
pub fn read(session: &mut Session, scope: &Scope, history_schema: &str) -> Result<Catalog> {
    let mut attempt = 1;
    loop {
        match session.reading(|session| read_once(session, scope, history_schema)) {
            Ok(catalog) => return Ok(catalog),
            Err(setback) if setback.may_pass() && attempt < ATTEMPTS => attempt += 1,
            Err(setback) => return Err(explain(session, setback).context("cannot read the schema")),
        }
    }
}

fn read_once(session: &mut Session, scope: &Scope, history: &str) -> Result<Catalog, Setback> {
    let inventory = Inventory::take(session, scope, history)?;
    let version = session.version();
    let over = |query: &str, oids: &str| query.replace("{relations}", oids);
    let tables = oid_array(inventory.tables().map(|table| table.oid));
    let mut queries = vec![
        include_str!("queries/remarks.sql").to_owned(),
        include_str!("queries/secrets.sql").to_owned(),
        over(include_str!("queries/columns.sql"), &oid_array(inventory.tables_and_parents())),
        over(include_str!("queries/constraints.sql"), &oid_array(inventory.tables_and_parents())),
        over(include_str!("queries/indexes.sql"), &tables),
        over(include_str!("queries/sequences.sql"), &oid_array(inventory.sequences())),
    ];
    let namespaces = oid_array(inventory.namespaces.keys().copied());
    queries.extend(inventory.kinds.iter().map(|kind| kind.query(version, &namespaces, &tables)));
    queries.extend(body_queries(&inventory));

    let mut results = session.query_each(&queries.join(";\n"))?.into_iter();
    let mut next = || results.next().unwrap_or_default();
    let (remarks, secrets) = (next(), next());
    let (columns, constraints, indexes, sequences) = (next(), next(), next(), next());
    let objects: Vec<_> = inventory.kinds.iter().map(|kind| (kind, next())).collect();
    let bodies: Vec<Record> = results.flatten().collect();

    let mut output = Output::new(scope, Remarks::of(&remarks));
    inventory.write_schemas(&mut output);
    let parts = Parts {
        columns: columns::by_relation(&columns, &output.remarks)?,
        constraints: constraints::by_relation(&constraints)?,
        indexes: indexes::Indexes::of(&indexes)?,
        sequences: sequences::Sequences::of(&sequences, &inventory),
        bodies: bodies
            .iter()
            .map(|row| Ok((oid(row, 0), printed(row, 1)?)))
            .collect::<Result<_, Setback>>()?,
        version,
    };
    parts.write(&inventory, &mut output);
    for (kind, rows) in &objects {
        kind.write(rows, &inventory, &mut output)?;
    }
    let notice = |row: &Record| format!("left out {}, which holds credentials", row.text(0));
    let mut catalog = output.finish(secrets.iter().map(notice).collect());
    if scope.access {
        access::read(session, scope, history, &inventory, &mut catalog)?;
    }
    Ok(catalog)
}

/// The keys of partitioned tables and the queries of views. They lock tables, so they come last.
fn body_queries(inventory: &Inventory) -> Vec<String> {
    let print = |function: &str, oids: &[Oid]| {
        format!("SELECT r, {function}(r) FROM unnest({}) r", oid_array(oids.iter().copied()))
    };
    let of_kinds = |kinds: &[char]| -> Vec<Oid> {
        let tables = inventory.tables().filter(|table| kinds.contains(&table.relkind));
        tables.map(|table| table.oid).collect()
    };
    let mut queries = vec![print("pg_get_partkeydef", &of_kinds(&['p'])), "SAVEPOINT views".into()];
    for views in of_kinds(&['v', 'm']).chunks(VIEWS_PER_SAVEPOINT) {
        queries.extend([print("pg_get_viewdef", views), "ROLLBACK TO views".into()]);
    }
    queries
}

fn explain(session: &mut Session, setback: Setback) -> Error {
    if setback.is_lock() {
        let blockers = session.read(include_str!("queries/blockers.sql")).unwrap_or_default();
        let named: Vec<_> = blockers.iter().flatten().take(3).map(|row| row.text(1)).collect();
        let cause = if named.is_empty() { "a table was locked".into() } else { named.join("; ") };
        let error = Error::new(cause).hint("run this again when that transaction has ended");
        return match blockers.iter().flatten().find_map(|row| row.get(0)) {
            Some(pid) => error.hint(format!("or end it: SELECT pg_terminate_backend({pid})")),
            None => error,
        };
    }
    match setback {
        Setback::Server(failure) => failure.into(),
        Setback::Vanished => Error::new("objects were dropped each time that yodel read them")
            .hint("run this again; if they are someone else's, add them to `ignore`"),
    }
}

/// `name` is unquoted, with its schema.
fn is_left_out(scope: &Scope, name: &str) -> bool {
    name.contains(WORKING_MARK) || scope.ignores(name)
}

fn oid_array(oids: impl Iterator<Item = Oid>) -> String {
    format!("'{{{}}}'::oid[]", oids.map(|oid| oid.to_string()).collect::<Vec<_>>().join(","))
}

fn oid(row: &Record, column: usize) -> Oid {
    row.number(column).unwrap_or_default()
}

/// A value of the type `"char"`, or a space for an empty one.
fn letter(row: &Record, column: usize) -> char {
    row.text(column).chars().next().unwrap_or(' ')
}

fn printed(row: &Record, column: usize) -> Result<&str, Setback> {
    row.get(column).ok_or(Setback::Vanished)
}

fn json<T: serde::de::DeserializeOwned>(row: &Record, column: usize) -> Option<T> {
    serde_json::from_str(row.get(column)?).ok()
}
