//! Concurrent index builds, which leave an INVALID index when they stop half way.

use pg_query::NodeEnum;
use pg_query::protobuf::{IndexStmt, RangeVar};
use yodel_core::{Effect, Fate};

use super::alone::{relation_id, written};
use super::{Failure, Session};
use crate::sql::{Lexer, qualified, quote_literal};

pub struct Build {
    statement: IndexStmt,
    table: RangeVar,
    name: String,
}

impl Build {
    /// For a statement that names no index, `effect` has the name that the server will choose.
    pub fn of(statement: IndexStmt, effect: &Effect) -> Option<Self> {
        let name = match statement.idxname.as_str() {
            "" => Lexer::new(&effect.object.as_ref()?.name).last()?.name()?,
            name => name.to_owned(),
        };
        let table = statement.relation.clone().filter(|_| statement.concurrent)?;
        Some(Self { statement, table, name })
    }

    /// Picks the index among the rows `i` of `pg_index` and `c` of `pg_class`.
    fn condition(&self, session: &mut Session) -> Result<String, Failure> {
        let table = relation_id(session, &written(&self.table))?;
        Ok(format!("i.indrelid = {table} AND c.relname = {}", quote_literal(&self.name)))
    }

    pub fn leftovers(&self, session: &mut Session) -> Result<Vec<String>, Failure> {
        let condition = self.condition(session)?;
        abandoned(session, &condition)
    }

    /// It ran if a valid index has its name and its definition.
    pub fn fate(&self, session: &mut Session) -> Result<Fate, Failure> {
        let condition = self.condition(session)?;
        let results = session.read(&format!(
            "SELECT c.oid FROM pg_catalog.pg_index i \
             JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid WHERE i.indisvalid AND {condition}"
        ))?;
        let Some(index) = results.iter().flatten().next() else { return Ok(Fate::NotRan) };
        let is_same = self.makes(session, index.text(0));
        session.roll_back();
        Ok(match is_same {
            Ok(true) => Fate::Ran,
            Ok(false) => Fate::NotRan,
            Err(cause) => Fate::Unknown(format!(
                "the index {} is there, but could not be compared with the statement: {cause}",
                self.name
            )),
        })
    }

    /// The server rewrites expressions, so it builds the index on an empty copy of the table and
    /// prints both. Leaves a transaction to roll back.
    fn makes(&self, session: &mut Session, index: &str) -> Result<bool, Failure> {
        let copy = RangeVar { schemaname: "pg_temp".to_owned(), ..self.table.clone() };
        let trial = IndexStmt {
            relation: Some(copy.clone()),
            idxname: self.name.clone(),
            concurrent: false,
            ..self.statement.clone()
        };
        let trial = NodeEnum::IndexStmt(Box::new(trial)).deparse(Default::default());
        let trial = trial.map_err(|cause| Failure::unanswered(cause.to_string()))?;
        let print = "pg_catalog.pg_get_indexdef";
        let printed = session.query_one(&format!(
            "BEGIN; SET LOCAL lock_timeout = {}; CREATE TABLE {} (LIKE {}); {trial}; \
             SELECT {print}({index}), {print}({}::pg_catalog.regclass)",
            session.lock_timeout.as_millis(),
            written(&copy),
            written(&self.table),
            quote_literal(&qualified("pg_temp", &self.name)),
        ))?;
        Ok(shape(printed.text(0)) == shape(printed.text(1)))
    }
}

/// A printed index's tokens, without its name and table.
fn shape(definition: &str) -> Vec<&str> {
    let tokens = Lexer::new(definition);
    let head = tokens.clone().take_while(|token| !token.is("index"));
    head.chain(tokens.skip_while(|token| !token.is("using"))).map(|token| token.text).collect()
}

/// The copies that a stopped `REINDEX CONCURRENTLY` leaves, on a relation's table or on any.
pub fn rebuild_leftovers(session: &mut Session, of: Option<&str>) -> Result<Vec<String>, Failure> {
    let mut condition = "c.relname ~ '_cc(new|old)[0-9]*$' AND pg_has_role(c.relowner, 'USAGE') \
        AND c.relnamespace <> 'pg_toast'::regnamespace"
        .to_owned();
    if let Some(name) = of {
        let id = relation_id(session, name)?;
        condition += &format!(
            " AND i.indrelid IN (SELECT coalesce(x.indrelid, part) \
             FROM (SELECT {id}::oid UNION SELECT relid FROM pg_partition_tree({id})) p (part) \
             LEFT JOIN pg_catalog.pg_index x ON x.indexrelid = part)"
        );
    }
    abandoned(session, &condition)
}

/// An index is INVALID while it is being built too, and then it is someone's work. The progress
/// view hides another user's table, so that is found by the builder's lock.
fn abandoned(session: &mut Session, condition: &str) -> Result<Vec<String>, Failure> {
    let results = session.read(&format!(
        "SELECT c.oid::regclass FROM pg_catalog.pg_index i \
         JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid \
         WHERE NOT i.indisvalid AND c.relkind = 'i' AND {condition} AND NOT EXISTS ( \
           SELECT FROM pg_catalog.pg_stat_progress_create_index JOIN pg_catalog.pg_locks l USING (pid) \
           WHERE l.relation = i.indrelid AND l.granted AND datname = current_database())"
    ))?;
    Ok(results.iter().flatten().map(|row| row.text(0).to_owned()).collect())
}
