//! The migration format: one folder per migration, chained by parent ids.

mod chain;
mod manifest;
mod script;
mod store;

use std::collections::BTreeMap;

use jiff::Timestamp;

pub use chain::{Chain, ChainFault, Folder};
pub use manifest::{Check, Checkpoint, Expect, Manifest, Origin};
pub use script::{Script, ScriptWriter};
pub use store::{replace_file, rewrite_migrations, write_migration};

use crate::{Dialect, Error, Result, Source, hash};

pub const DIRECTORY: &str = "migrations";
pub const SQL_FILE: &str = "migration.sql";
pub const MANIFEST_FILE: &str = "migration.json";

#[derive(Clone, Debug)]
pub struct Migration {
    pub manifest: Manifest,
    pub sql: Source,
    /// The hashes of the folder's other files, by name.
    pub attachments: BTreeMap<String, String>,
    /// What the files hash to now. The manifest has what they hashed to when last recorded.
    pub checksum: String,
}

impl Migration {
    /// A migration with its checksum recorded.
    pub fn sealed(
        mut manifest: Manifest,
        sql: &str,
        attachments: BTreeMap<String, String>,
    ) -> Self {
        let sql = Source::new(format!("{DIRECTORY}/{}/{SQL_FILE}", manifest.id), sql);
        let json = serde_json::to_value(&manifest).expect("a manifest is JSON");
        manifest.checksum = checksum(&sql, json, &attachments);
        Self { checksum: manifest.checksum.clone(), manifest, sql, attachments }
    }

    pub fn id(&self) -> &str {
        &self.manifest.id
    }

    pub fn parent(&self) -> Option<&str> {
        self.manifest.parent.as_deref()
    }

    /// Whether its files changed after the checksum was recorded.
    pub fn is_edited(&self) -> bool {
        self.checksum != self.manifest.checksum
    }

    pub fn script(&self, dialect: &dyn Dialect) -> Result<Script> {
        Script::parse(dialect, &self.sql, &self.manifest.data_steps)
    }
}

/// Covers a migration's own files and nothing else, so that two branches never touch one file.
/// Line ends, and the spacing and key order of the JSON, do not count.
fn checksum(
    sql: &Source,
    mut manifest: serde_json::Value,
    attachments: &BTreeMap<String, String>,
) -> String {
    if let Some(fields) = manifest.as_object_mut() {
        fields.remove("checksum");
    }
    let mut files = attachments.clone();
    files.insert(SQL_FILE.to_owned(), hash::of_bytes(&sql.text));
    files.insert(MANIFEST_FILE.to_owned(), hash::of_json(&manifest));
    hash::of_json(&files)
}

const STAMP: &str = "%Y%m%dT%H%M";

/// The id of a migration called `name` that is written at `time`.
pub fn id_for(name: &str, time: Timestamp) -> Result<String> {
    if !is_name(name) {
        return Err(Error::new(format!("`{name}` cannot name a migration")).hint(
            "use up to 100 lower-case letters and digits, with - or _ between words: add-email",
        ));
    }
    Ok(format!("{}-{name}", time.strftime(STAMP)))
}

/// The name in an id, if it is one.
pub fn name_in(id: &str) -> Option<&str> {
    let (stamp, name) = id.split_once('-')?;
    let is_stamp = stamp.len() == 13 && jiff::civil::DateTime::strptime(STAMP, stamp).is_ok();
    (is_stamp && is_name(name)).then_some(name)
}

fn is_name(name: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    name.len() <= 100
        && name.split(['-', '_']).all(|word| !word.is_empty() && word.bytes().all(plain))
}
