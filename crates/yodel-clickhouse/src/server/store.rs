//! The database that holds yodel's own tables, with one copy of each for all hosts.

use std::collections::BTreeSet;

use serde::Serialize;
use yodel_core::{Error, Result, Role};

use super::link::{HostRecord, Link};
use super::session::Parameters;
use crate::http::{Failure, Record};
use crate::sql::{Name, quote_ident, quote_literal};
use crate::topology::Kind;

const OWN_TABLES: [&str; 5] = ["history", "receipts", "spellings", "lock", "lock_held"];

/// An append-only table.
pub struct Table {
    pub name: &'static str,
    pub columns: &'static str,
}

pub struct Store {
    pub database: String,
    pub role: Role,
}

impl Store {
    pub fn qualified(&self, table: &str) -> String {
        format!("{}.{table}", quote_ident(&self.database))
    }

    pub fn owns(&self, table: &Name) -> bool {
        table.database == self.database && OWN_TABLES.contains(&&*table.name)
    }

    /// Those of `names` that some host lacks. Creates the database for them, if there are any.
    pub fn make_room_for<'n>(&self, link: &Link, names: &[&'n str]) -> Result<Vec<&'n str>> {
        let hosts = link.read_everywhere(&format!(
            "SELECT arrayStringConcat(groupArray(name), '\\n') FROM system.tables \
             WHERE database = {}",
            quote_literal(&self.database)
        ))?;
        let lacks = |name: &&str| {
            hosts.iter().any(|host| !host.row.text(0).lines().any(|table| table == *name))
        };
        let missing: Vec<_> = names.iter().copied().filter(lacks).collect();
        if hosts.iter().any(|host| host.row.text(0).is_empty()) {
            link.define(&format!("CREATE DATABASE IF NOT EXISTS {}", quote_ident(&self.database)))?;
        }
        if link.topology.kind == Kind::Replicated && link.topology.cluster.is_none() {
            self.join_replicas(link)?;
        }
        Ok(missing)
    }

    /// With no cluster to read from, a server has only what replication brings it.
    fn join_replicas(&self, link: &Link) -> Result<()> {
        let sync = format!("SYSTEM SYNC DATABASE REPLICA {}", quote_ident(&self.database));
        link.read(&sync)?;
        let database = quote_literal(&self.database);
        let shards =
            format!("SELECT 1 FROM system.clusters WHERE cluster = {database} AND shard_num > 1");
        if link.read(&shards)?.is_empty() {
            return Ok(());
        }
        Err(Error::refused(
            "the database has several shards, and each would keep a history of its own",
        )
        .hint("set topology = \"replicated:<cluster>\", then run the command again"))
    }

    pub fn create(&self, link: &Link, tables: &[&Table]) -> Result<()> {
        let names: Vec<_> = tables.iter().map(|table| table.name).collect();
        let missing = self.make_room_for(link, &names)?;
        for Table { name, columns } in tables.iter().filter(|table| missing.contains(&table.name)) {
            let engine = match link.topology.kind {
                // No {shard} in the path: the shards are all replicas of one table.
                Kind::Cluster => format!(
                    "ReplicatedMergeTree({}, '{{shard}}-{{replica}}')",
                    quote_literal(&self.keeper_path(name))
                ),
                _ => "MergeTree".to_owned(),
            };
            link.define(&format!(
                "CREATE TABLE IF NOT EXISTS {} (seq Int64, {columns}, \
                 recorded_at DateTime64(6, 'UTC') DEFAULT now64(6)) ENGINE = {engine} ORDER BY seq \
                 SETTINGS fsync_after_insert = 1, fsync_part_directory = 1",
                self.qualified(name)
            ))?;
        }
        Ok(())
    }

    pub fn keeper_path(&self, table: &str) -> String {
        format!("/clickhouse/yodeler/{}/{table}", self.database)
    }

    /// `rows` have the table's columns as their fields.
    pub fn append(&self, link: &Link, table: &Table, rows: &[impl Serialize]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut sql = format!("INSERT INTO {} FORMAT JSONEachRow", self.qualified(table.name));
        for row in rows {
            sql.push('\n');
            sql.push_str(&serde_json::to_string(row).expect("yodel's own rows are JSON"));
        }
        let mut parameters = Parameters::default();
        parameters.set("async_insert", 0);
        Ok(link.read_with(&sql, &parameters).map(drop)?)
    }

    /// `SELECT columns FROM table rest`, up to date. No rows if there is no table yet.
    /// On a cluster, each row comes once from every replica that has it.
    pub fn select(
        &self,
        link: &Link,
        table: &Table,
        columns: &str,
        rest: &str,
    ) -> Result<Vec<Record>> {
        let name = self.qualified(table.name);
        let source = match &link.topology.cluster {
            // Behind a load balancer, the replica that was synced may not be the one that answers.
            Some(cluster) if self.is_on_every_host(link, table)? => {
                format!("clusterAllReplicas({}, {name})", quote_literal(cluster))
            }
            _ => name.clone(),
        };
        let read = || -> Result<_, Failure> {
            let mut parameters = Parameters::default();
            if link.topology.kind != Kind::Single && self.role == Role::Writer {
                link.read(&format!("SYSTEM SYNC REPLICA {name} LIGHTWEIGHT"))?;
            }
            if link.topology.kind == Kind::Cloud && link.readonly != 1 {
                parameters.set("select_sequential_consistency", 1);
            }
            link.read_with(&format!("SELECT {columns} FROM {source} {rest}"), &parameters)
        };
        match read() {
            Err(failure) if failure.is_missing_table() && source == name => Ok(Vec::new()),
            rows => {
                rows.map_err(|failure| Error::from(failure).context(format!("cannot read {name}")))
            }
        }
    }

    /// If some host lacks the table, the server at hand must have as many of its rows as any.
    fn is_on_every_host(&self, link: &Link, table: &Table) -> Result<bool> {
        let held = format!(
            "SELECT count() AS tables, sum(ifNull(total_rows, 0)) AS rows FROM system.tables \
             WHERE database = {} AND name = '{}'",
            quote_literal(&self.database),
            table.name
        );
        let hosts = link.read_everywhere(&held)?;
        if hosts.iter().all(|host| host.row.flag(0)) {
            return Ok(true);
        }
        let here = link.read(&held)?.first().and_then(|row| row.number::<u64>(1));
        let is_ahead = |host: &&HostRecord| host.row.number(1) > here;
        let ahead: BTreeSet<_> = hosts.iter().filter(is_ahead).map(|host| &*host.host).collect();
        match ahead.first() {
            None => Ok(false),
            Some(host) => Err(Error::refused(format!(
                "{host} has rows of {} that this server lacks",
                self.qualified(table.name)
            ))
            .hint(format!(
                "point the URL at {host}; `yodel apply` then adds the table to every host"
            ))),
        }
    }
}
