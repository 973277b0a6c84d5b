//! Reads of users' data: their own checks, and the sizes of their tables.

use std::collections::BTreeMap;

use yodel_core::{Error, Result, Size};

use super::link::{Link, list};
use super::session::Parameters;
use crate::http::Record;
use crate::sql::{Cursor, Head, Name, Verb, balanced, quote_literal};

pub fn first_row(link: &Link, sql: &str) -> Result<Option<Record>> {
    Ok(rows(link, sql, " LIMIT 1")?.into_iter().next())
}

/// The rows of a query that may only read. `limit` follows it.
pub fn rows(link: &Link, sql: &str, limit: &str) -> Result<Vec<Record>> {
    let tokens = balanced(sql)?;
    let mut cursor = Cursor::new(sql, &tokens);
    let query = cursor.take_until(|ahead| ahead.at(";"));
    cursor.eat(";");
    cursor.expect_end()?;
    // `readonly` alone would let through an INSERT INTO FUNCTION, or a KILL.
    let sql = if query.at_any(&["SELECT", "WITH", "FROM", "("]) {
        format!("SELECT * FROM ({}){limit}", query.text())
    } else if Head::read(&mut { query })?.verb == Verb::Read {
        query.text()
    } else {
        return Err(Error::new("a check may only read"));
    };
    let mut parameters = Parameters::default();
    parameters.set("database", link.database());
    if link.readonly == 0 {
        parameters.set("readonly", 2);
    }
    link.check_lock()?;
    let scan = link.timeouts.scan;
    let client = if scan.is_zero() { link.client.clone() } else { link.client.within(scan) };
    Ok(client.query_with(&sql, parameters.pairs())?)
}

/// On a cluster, the sum of one replica of each shard.
pub fn sizes(link: &Link, tables: &[String]) -> Result<BTreeMap<String, Size>> {
    let mut asked = BTreeMap::new();
    for table in tables {
        let Name { database, name } = Name::parse(table)?;
        let database = if database.is_empty() { link.database() } else { &database };
        asked.insert(Name::new(database, name), table);
    }
    let source = match &link.topology.cluster {
        Some(cluster) => format!("cluster({}, system.tables)", quote_literal(cluster)),
        None => "system.tables".to_owned(),
    };
    let rows = link.read(&format!(
        "SELECT database, name, sum(total_bytes), sum(total_rows) FROM {source} \
         WHERE database IN {} AND name IN {} GROUP BY database, name",
        list(asked.keys().map(|table| &table.database)),
        list(asked.keys().map(|table| &table.name)),
    ))?;
    let size = |row: &Record| {
        let table = asked.get(&Name::new(row.text(0), row.text(1)))?;
        Some(((*table).clone(), Size { bytes: row.number(2)?, rows: row.number(3) }))
    };
    Ok(rows.iter().filter_map(size).collect())
}
