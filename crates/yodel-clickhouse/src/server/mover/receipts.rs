//! The table of receipts. It only ever gains rows.

use serde_json::json;
use yodel_core::Result;
use yodel_core::data::{DataJob, Receipt, Receipts};

use crate::server::link::Link;
use crate::server::store::{Store, Table};
use crate::sql::quote_literal;

pub const RECEIPTS: Table = Table {
    name: "receipts",
    columns: "key String, name String, migration_id String, step UInt32, tag String, body String",
};

/// The newest body under each name.
pub fn bodies(link: &Link, store: &Store, key: &str) -> Result<Vec<String>> {
    let rest = format!("WHERE key = {} ORDER BY seq DESC LIMIT 1 BY name", quote_literal(key));
    let rows = store.select(link, &RECEIPTS, "body", &rest)?;
    Ok(rows.iter().map(|row| row.text(0).to_owned()).collect())
}

/// An entry under `key`, which takes the place of any with the same name and a lower `seq`.
pub struct Entry<'a> {
    pub key: &'a str,
    pub name: &'a str,
    pub seq: u64,
    pub body: String,
}

pub fn append(link: &Link, store: &Store, job: &DataJob, entry: Entry) -> Result<()> {
    let row = json!({
        "seq": entry.seq,
        "key": entry.key,
        "name": entry.name,
        "migration_id": job.migration,
        "step": job.index,
        "tag": job.tag(),
        "body": entry.body,
    });
    store.append(link, &RECEIPTS, &[row])
}

pub fn keep(
    link: &Link,
    store: &Store,
    job: &DataJob,
    receipt: Receipt,
    receipts: &mut Receipts,
) -> Result<()> {
    let entry =
        Entry { key: job.key, name: &receipt.name(), seq: receipt.number, body: receipt.body() };
    append(link, store, job, entry)?;
    receipts.add(receipt);
    Ok(())
}
