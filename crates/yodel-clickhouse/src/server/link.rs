//! The way to an environment's servers. Every request passes the lock's check here.

use std::time::Duration;

use yodel_core::config::Timeouts;
use yodel_core::{Dialect, Error, Result};

use super::lock::Lease;
use super::session::Parameters;
use crate::http::{Answer, Client, Failure, Record, code};
use crate::sql::{Name, edited, quote_literal, references};
use crate::topology::{Answers, Kind, Portable, Reach, Topology};

/// How long a server may take over one of yodel's own queries.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Link {
    pub dialect: &'static dyn Dialect,
    pub client: Client,
    pub topology: Topology,
    pub timeouts: Timeouts,
    /// The user's `readonly` setting. At 1, the server refuses every other setting.
    pub readonly: u8,
    pub lease: Option<Lease>,
}

/// A row from one of the servers.
pub struct HostRecord {
    /// Empty unless the topology names a cluster.
    pub host: String,
    pub row: Record,
}

impl Link {
    /// Where unqualified names live.
    pub fn database(&self) -> &str {
        &self.client.endpoint().database
    }

    pub fn read(&self, sql: &str) -> Answer {
        self.read_with(sql, &Parameters::default())
    }

    pub fn read_with(&self, sql: &str, parameters: &Parameters) -> Answer {
        self.check_lock().map_err(Failure::Unsent)?;
        self.client.within(PATIENCE).query_with(sql, parameters.pairs())
    }

    /// Sends a `KILL`. Newer servers fail one that finds nothing, as when the query has just ended.
    pub fn kill(&self, sql: &str, parameters: &Parameters) -> Result<()> {
        match self.read_with(sql, parameters) {
            Err(failure) if !failure.is(&[code::NOTHING_TO_KILL]) => Err(failure.into()),
            _ => Ok(()),
        }
    }

    /// Runs a `SELECT` on every server of the cluster, or on the only one. A host that cannot be
    /// reached is an error.
    pub fn read_everywhere(&self, select: &str) -> Result<Vec<HostRecord>, Failure> {
        let sql = match &self.topology.cluster {
            None => format!("SELECT *, '' FROM ({select})"),
            Some(cluster) => format!(
                "SELECT * FROM clusterAllReplicas({}, view(\
                 SELECT *, concat(hostName(), ':', toString(tcpPort())) AS host FROM ({select})))",
                quote_literal(cluster)
            ),
        };
        let split =
            |mut row: Record| HostRecord { host: row.0.pop().flatten().unwrap_or_default(), row };
        Ok(self.read(&sql)?.into_iter().map(split).collect())
    }

    pub fn portable<'a>(&'a self, is_bare: &'a (dyn Fn(&str) -> bool + Sync)) -> Portable<'a> {
        Portable { topology: &self.topology, database: self.database(), is_bare }
    }

    pub fn is_alone(&self) -> bool {
        self.topology.kind == Kind::Single
    }

    /// The queries that run on any server which the URL may lead to.
    pub fn processes(&self) -> String {
        let cloud = (self.topology.kind == Kind::Cloud).then_some("default");
        match self.topology.cluster.as_deref().or(cloud) {
            None => "system.processes".to_owned(),
            Some(name) => format!("clusterAllReplicas({}, system.processes)", quote_literal(name)),
        }
    }

    /// Fails if this runner took the lock and may no longer have it.
    pub fn check_lock(&self) -> Result<()> {
        self.lease.as_ref().map_or(Ok(()), Lease::check)
    }

    /// Runs one of yodel's own statements, written for one server, on every host.
    pub fn define(&self, sql: &str) -> Result<(), Failure> {
        let rendered = self.topology.render(sql).map_err(|cause| Failure::Unsent(cause.into()))?;
        let rows = self.read_with(&rendered.sql, &self.awaiting_hosts(self.timeouts.statement))?;
        let answers = Answers::read(&rows);
        if rendered.reach == Reach::Local || answers.all_succeeded() {
            return Ok(());
        }
        Err(Failure::Unanswered(Error::new(format!("`{}`: {answers}", rendered.sql))))
    }

    /// The sum of the one number that `select` gives on each shard.
    pub fn sum_over_shards(&self, select: &str) -> String {
        match &self.topology.cluster {
            None => select.to_owned(),
            Some(cluster) => {
                // The other shards know nothing of the URL's database.
                let bare = references(select)
                    .into_iter()
                    .filter(|found| found.is_read && found.name.database.is_empty());
                let named = bare.map(|found| {
                    (found.range, Name::new(self.database(), found.name.name).to_string())
                });
                let select = edited(select, named)
                    .replace("currentDatabase()", &quote_literal(self.database()));
                format!("SELECT sum(*) FROM cluster({}, view({select}\n))", quote_literal(cluster))
            }
        }
    }

    /// The settings under which a distributed statement returns a row for each host, within
    /// `limit` unless that is zero.
    pub fn awaiting_hosts(&self, limit: Duration) -> Parameters {
        let mut parameters = Parameters::default();
        // Cloud's replicas come and go, and its own default waits for the active ones.
        if self.topology.kind != Kind::Cloud {
            let seconds = if limit.is_zero() { -1.0 } else { limit.as_secs_f64().ceil() };
            parameters.set("distributed_ddl_task_timeout", seconds);
            parameters.set("distributed_ddl_output_mode", "never_throw");
        }
        parameters
    }
}

/// `('a', 'b')`, for `IN`. With no item it matches no name.
pub fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let literals: Vec<_> = items.into_iter().map(|item| quote_literal(item.as_ref())).collect();
    format!("({})", if literals.is_empty() { "NULL".to_owned() } else { literals.join(", ") })
}
