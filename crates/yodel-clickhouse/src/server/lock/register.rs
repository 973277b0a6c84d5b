//! Where the lock lives: one claim on the server, which changes only by compare-and-swap.

use std::fmt;
use std::time::Duration;

use yodel_core::{Error, Result};

use crate::http::{Client, Failure, code};
use crate::server::link::Link;
use crate::server::store::Store;
use crate::sql::{quote_ident, quote_literal};
use crate::topology::Kind;

const PATIENCE: Duration = Duration::from_secs(20);
const KEEPER_TABLE: &str = "lock";
const CLAIM_TABLE: &str = "lock_held";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// Tells one run from another on the same machine.
    pub token: String,
    /// In milliseconds, by the server's clock.
    pub expires: u64,
    pub holder: String,
}

/// The text that a swap compares. Every renewal changes it.
impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_until_{}", self.token, self.expires)
    }
}

pub struct Reading {
    /// The server's clock, in milliseconds.
    pub now: u64,
    pub claim: Option<Claim>,
}

#[derive(Clone)]
pub struct Register {
    client: Client,
    database: String,
    /// Qualified.
    table: String,
    /// The claim is a row of a KeeperMap table. Otherwise it is the only column of a table that
    /// exists while the lock is held: `CREATE TABLE` and `ALTER` are both atomic on one server.
    in_keeper: bool,
}

impl Register {
    pub fn open(link: &Link, store: &Store) -> Result<Self> {
        let in_keeper = match create_keeper_table(link, store)? {
            Ok(()) => true,
            Err(failure)
                if link.topology.kind == Kind::Single
                    && failure.is(&[code::BAD_ARGUMENTS, code::NO_ELEMENTS_IN_CONFIG]) =>
            {
                false
            }
            Err(failure) => {
                return Err(Error::from(failure).context("cannot create the lock").hint(
                    "several servers can share a lock only in Keeper: each needs \
                     `keeper_map_path_prefix` in its configuration",
                ));
            }
        };
        Ok(Self {
            client: link.client.within(PATIENCE),
            database: store.database.clone(),
            table: store.qualified(if in_keeper { KEEPER_TABLE } else { CLAIM_TABLE }),
            in_keeper,
        })
    }

    pub fn place(&self) -> String {
        let sort = if self.in_keeper { "KeeperMap table" } else { "table" };
        format!("the {sort} {}", self.table)
    }

    pub fn read(&self) -> Result<Reading, Failure> {
        let Self { table, database, .. } = self;
        let claims = if self.in_keeper {
            format!("SELECT claim, holder FROM {table} WHERE name = 'apply'")
        } else {
            format!(
                "SELECT name AS claim, comment AS holder FROM system.columns \
                 WHERE database = {} AND table = '{CLAIM_TABLE}'",
                quote_literal(database)
            )
        };
        let sql = format!(
            "SELECT toUnixTimestamp64Milli(now64(3)), any(claim), any(holder) FROM ({claims})"
        );
        let rows = self.client.query(&sql)?;
        let (row, now) =
            rows.first().and_then(|row| Some((row, row.number(0)?))).ok_or_else(|| {
                Failure::Unanswered(Error::new(format!("cannot read the lock in {table}")))
            })?;
        let claim = row.text(1).split_once("_until_").and_then(|(token, expires)| {
            let holder = row.text(2).to_owned();
            Some(Claim { token: token.to_owned(), expires: expires.parse().ok()?, holder })
        });
        Ok(Reading { now, claim })
    }

    /// Puts `new` in the place of `old`, and says whether that was still there to replace.
    pub fn swap(&self, old: Option<&Claim>, new: &Claim) -> Result<bool, Failure> {
        let (table, holder) = (&self.table, quote_literal(&new.holder));
        let column = format!("{new} UInt8 COMMENT {holder}");
        let sql = match (self.in_keeper, old) {
            (true, None) => format!("INSERT INTO {table} SELECT 'apply', '{new}', {holder}"),
            (true, Some(old)) => format!(
                "ALTER TABLE {table} UPDATE claim = '{new}', holder = {holder} WHERE {}",
                row_of(old)
            ),
            (false, None) => format!("CREATE TABLE {table} ({column}) ENGINE = Null"),
            (false, Some(old)) => format!(
                "ALTER TABLE {table} ADD COLUMN {column}, DROP COLUMN {}",
                quote_ident(&old.to_string())
            ),
        };
        let sent = self.send(&sql);
        // An update that matches no row is no error, and an error may hide a write that was made.
        let found = self.read()?.claim;
        match sent {
            _ if found.as_ref() == Some(new) => Ok(true),
            Err(failure) if found.as_ref() == old && !failure.is(&LOST_A_RACE) => Err(failure),
            _ => Ok(false),
        }
    }

    pub fn remove(&self, claim: &Claim) -> Result<(), Failure> {
        if self.in_keeper {
            return self.send(&format!(
                "ALTER TABLE {} DELETE WHERE {}",
                self.table,
                row_of(claim)
            ));
        }
        self.send(&self.release_by_hand())
    }

    pub fn release_by_hand(&self) -> String {
        if self.in_keeper {
            return format!("ALTER TABLE {} DELETE WHERE name = 'apply'", self.table);
        }
        format!("DROP TABLE {}", self.table)
    }

    /// In strict mode, KeeperMap refuses a key that exists and a row that changed since its read.
    fn send(&self, sql: &str) -> Result<(), Failure> {
        self.client.query_with(sql, [("keeper_map_strict_mode", "1")]).map(drop)
    }
}

/// Another runner took the lock, and may have freed it again before the next read.
const LOST_A_RACE: [u32; 2] = [code::TABLE_ALREADY_EXISTS, code::KEEPER_EXCEPTION];

fn row_of(claim: &Claim) -> String {
    format!("name = 'apply' AND claim = {}", quote_literal(&claim.to_string()))
}

/// The inner error is the server's refusal of the table itself.
fn create_keeper_table(link: &Link, store: &Store) -> Result<Result<(), Failure>> {
    if store.make_room_for(link, &[KEEPER_TABLE])?.is_empty() {
        return Ok(Ok(()));
    }
    Ok(link.define(&format!(
        "CREATE TABLE IF NOT EXISTS {} (name String, claim String, holder String) \
         ENGINE = KeeperMap({}) PRIMARY KEY name",
        store.qualified(KEEPER_TABLE),
        quote_literal(&store.keeper_path(KEEPER_TABLE))
    )))
}
