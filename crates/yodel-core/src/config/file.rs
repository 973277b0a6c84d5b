//! The file as users write it, and the `YODEL_*` variables that stand in for its settings.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::{Config, DialectName, Environment, Gate, Url, Workflow, parse_duration};
use crate::{Error, Place, Result, Source, closest};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    dialect: DialectName,
    #[serde(default)]
    workflow: Workflow,
    #[serde(default)]
    ignore: Vec<String>,
    #[serde(default)]
    environments: BTreeMap<Spanned<String>, Section>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    url: Option<String>,
    url_env: Option<String>,
    #[serde(default)]
    reader: Credentials,
    #[serde(default)]
    writer: Credentials,
    #[serde(default)]
    gate: Gate,
    schemas: Option<Vec<String>>,
    databases: Option<Vec<String>>,
    #[serde(default)]
    history: History,
    topology: Option<serde_json::Value>,
    lock_timeout: Option<Time>,
    lock_retries: Option<u32>,
    statement_timeout: Option<Time>,
    scan_timeout: Option<Time>,
    lock_wait: Option<Time>,
    lock_ttl: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Credentials {
    url: Option<String>,
    url_env: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct History {
    #[serde(alias = "schema")]
    database: Option<String>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Time(Duration);

impl TryFrom<String> for Time {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        parse_duration(&text).map(Self)
    }
}

pub(super) fn parse(source: &Source) -> Result<Config> {
    let file: File = toml::from_str(&source.text).map_err(|cause| explain(source, &cause))?;
    let mut environments = BTreeMap::new();
    for (name, section) in file.environments {
        let offset = name.span().start;
        let name = name.into_inner();
        let environment = section.resolve(&name, file.dialect).map_err(|error| {
            error.context(format!("environment `{name}`")).at(place(source, offset))
        })?;
        environments.insert(name, environment);
    }
    Ok(Config { dialect: file.dialect, workflow: file.workflow, ignore: file.ignore, environments })
}

/// A place with no excerpt if its line may hold a password.
fn place(source: &Source, offset: usize) -> Place {
    let mut place = source.place(offset);
    if ["@", "://", "pass"].iter().any(|sign| place.excerpt.to_lowercase().contains(sign)) {
        place.excerpt.clear();
    }
    place
}

fn explain(source: &Source, cause: &toml::de::Error) -> Error {
    let message = cause.message();
    // serde words these as "unknown field `a`, expected one of `b`, `c`".
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = [("unknown field", "key"), ("unknown variant", "value")]
        .into_iter()
        .find(|(wording, _)| message.starts_with(wording));
    let place = place(source, cause.span().map_or(0, |span| span.start));
    let error = match (unknown, quoted.next()) {
        (Some((_, what)), Some(typed)) => {
            let known: Vec<_> = quoted.collect();
            Error::new(format!("unknown {what} `{typed}`")).hint(
                match closest(typed, known.iter().copied()) {
                    Some(word) => format!("did you mean `{word}`?"),
                    None => format!("expected one of: {}", known.join(", ")),
                },
            )
        }
        _ if place.excerpt.is_empty() && message.starts_with("invalid type") => Error::new(
            format!("wrong type of value: {}", message.rsplit(", ").next().unwrap_or("")),
        ),
        _ => Error::new(message),
    };
    error.at(place)
}

impl Section {
    fn resolve(self, name: &str, dialect: DialectName) -> Result<Environment> {
        let plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        if name.is_empty() || name.starts_with('-') || !name.chars().all(plain) {
            return Err(Error::new("a name has only letters, digits, `-` and `_`"));
        }
        self.refuse_other_dialects_keys(dialect)?;
        let by_convention = format!("{name}_{dialect}_URL").to_uppercase().replace('-', "_");
        let shared = Credentials { url: self.url, url_env: self.url_env }.url()?;
        let shared = shared.unwrap_or(Url::Variable(by_convention));

        let mut environment = Environment::at(name, shared.clone());
        environment.reader = self.reader.url()?.unwrap_or_else(|| shared.clone());
        environment.writer = self.writer.url()?.unwrap_or(shared);
        environment.gate = self.gate;
        environment.namespaces = self.schemas.or(self.databases);
        if let Some(history) = self.history.database.or_else(|| variable("YODEL_HISTORY_DATABASE"))
        {
            environment.history = history;
        }
        if environment.namespaces.iter().flatten().any(|covered| *covered == environment.history) {
            return Err(Error::new(format!(
                "`{}` holds the history, so it cannot also hold declared objects",
                environment.history
            )));
        }
        if dialect == DialectName::Clickhouse {
            environment.topology =
                self.topology.or_else(|| variable("YODEL_TOPOLOGY").map(Into::into));
        }

        let timeouts = &mut environment.timeouts;
        timeouts.lock = self.lock_timeout.map_or(timeouts.lock, |time| time.0);
        timeouts.statement = self.statement_timeout.map_or(timeouts.statement, |time| time.0);
        timeouts.scan = self.scan_timeout.map_or(timeouts.scan, |time| time.0);
        let (wait, ttl) = (self.lock_wait.map(|time| time.0), self.lock_ttl.map(|time| time.0));
        timeouts.lock_wait = setting(wait, "YODEL_LOCK_WAIT", parse_duration)?.unwrap_or_default();
        timeouts.lock_ttl =
            setting(ttl, "YODEL_LOCK_TTL", parse_duration)?.unwrap_or(timeouts.lock_ttl);
        let count = |text: &str| text.parse().map_err(|_| Error::new("expected a whole number"));
        timeouts.lock_retries = setting(self.lock_retries, "YODEL_LOCK_RETRIES", count)?
            .unwrap_or(timeouts.lock_retries);
        Ok(environment)
    }

    fn refuse_other_dialects_keys(&self, dialect: DialectName) -> Result<()> {
        let foreign = match dialect {
            DialectName::Postgres => vec![
                ("databases", self.databases.is_some()),
                ("topology", self.topology.is_some()),
                ("lock_ttl", self.lock_ttl.is_some()),
            ],
            DialectName::Clickhouse => vec![("schemas", self.schemas.is_some())],
        };
        match foreign.into_iter().find(|(_, set)| *set) {
            Some((key, _)) => Err(Error::new(format!("`{key}` is not a setting of {dialect}"))),
            None => Ok(()),
        }
    }
}

impl Credentials {
    fn url(self) -> Result<Option<Url>> {
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match (self.url, self.url_env) {
            (Some(_), Some(_)) => Err(Error::new("`url` and `url_env` are both set; keep one")),
            (_, Some(name)) if !is_name(&name) => {
                Err(Error::new("`url_env` takes the name of a variable, not a URL"))
            }
            (url, name) => Ok(url.map(Url::Written).or(name.map(Url::Variable))),
        }
    }
}

/// A variable's value. An empty one is unset, as CI systems give for a missing secret.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A setting beats its variable.
fn setting<T>(set: Option<T>, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    match set {
        Some(value) => Ok(Some(value)),
        None => variable(name).map(|text| parse(&text).map_err(|e| e.context(name))).transpose(),
    }
}
