//! One environment's settings, with variables and defaults filled in.

use std::fmt;
use std::time::Duration;

use super::{ApprovalMode, Gate, Steps, Tenant, Tenants};
use crate::{Error, Result, Role};

#[derive(Clone, Debug)]
pub struct Environment {
    pub name: String,
    pub reader: Url,
    pub writer: Url,
    pub gate: Gate,
    pub approval: ApprovalMode,
    /// The environment that must apply a migration first. By default the wave before.
    pub requires: Option<String>,
    pub steps: Steps,
    /// Makes it a tenant set.
    pub tenants: Option<Tenants>,
    /// How many CI jobs apply a tenant set. At least 1.
    pub shares: usize,
    /// Set on one tenant of a set, whose `name` is `<set>/<tenant>`.
    pub tenant: Option<Tenant>,
    /// Whether privileges, roles and users are compared and adopted.
    pub access: bool,
    /// `schemas` or `databases`.
    pub namespaces: Option<Vec<String>>,
    /// The schema or database that holds yodel's own tables.
    pub history: String,
    /// ClickHouse only. The dialect reads it: a string, or the long form's table.
    pub topology: Option<serde_json::Value>,
    pub timeouts: Timeouts,
}

#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// How long a statement waits for a table's lock, and so holds others up.
    pub lock: Duration,
    /// How many more times it then tries.
    pub lock_retries: u32,
    /// For a change of the catalog alone. Zero is no limit.
    pub statement: Duration,
    /// For a statement that reads or rewrites rows. Zero is no limit.
    pub scan: Duration,
    /// How long an apply waits for another's lock.
    pub lock_wait: Duration,
    /// ClickHouse only: how long a dead runner's lock lasts.
    pub lock_ttl: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            lock: Duration::from_secs(5),
            lock_retries: 5,
            statement: Duration::from_secs(60),
            scan: Duration::ZERO,
            lock_wait: Duration::ZERO,
            lock_ttl: Duration::from_secs(60),
        }
    }
}

/// Where a connection URL comes from. It may hold a password, so it is never printed.
#[derive(Clone, PartialEq, Eq)]
pub enum Url {
    Written(String),
    Variable(String),
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Written(_) => f.write_str("Written(..)"),
            Self::Variable(name) => write!(f, "Variable({name})"),
        }
    }
}

impl Environment {
    /// An environment with every default, such as a scratch server's.
    pub fn at(name: &str, url: Url) -> Self {
        Self {
            name: name.to_owned(),
            reader: url.clone(),
            writer: url,
            gate: Gate::default(),
            approval: ApprovalMode::default(),
            requires: None,
            steps: Steps::default(),
            tenants: None,
            shares: 1,
            access: false,
            tenant: None,
            namespaces: None,
            history: "yodeler".to_owned(),
            topology: None,
            timeouts: Timeouts::default(),
        }
    }

    /// Its name in the config: for a tenant, the set's.
    pub fn section(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    /// Its name as a command takes it. A tenant's may need quotes.
    pub fn argument(&self) -> std::borrow::Cow<'_, str> {
        crate::shell_word(&self.name)
    }

    /// The role's connection URL, which may hold a password.
    pub fn url(&self, role: Role) -> Result<String> {
        match if role == Role::Reader { &self.reader } else { &self.writer } {
            Url::Written(url) => Ok(url.clone()),
            Url::Variable(name) => super::file::variable(name).ok_or_else(|| {
                Error::new(format!("the variable {name} is not set"))
                    .hint(format!("set it to the URL of environment `{}`", self.name))
            }),
        }
    }
}
