//! Which variables a job is given. One that runs a pull request's code is never given a writer's.

use std::collections::BTreeSet;

use yodel_core::config::{Config, Environment, Url};
use yodel_core::{Error, Result};

pub(super) type Secrets = BTreeSet<String>;

/// The variables of every environment's writer, but for those that nothing in CI applies.
pub(super) fn writers(config: &Config) -> Secrets {
    let waves = config.waves.iter().filter_map(|name| config.environments.get(name));
    waves.filter_map(|environment| variable(&environment.writer)).collect()
}

/// What reading an environment takes.
pub(super) fn to_read(config: &Config, environment: &Environment) -> Result<Secrets> {
    let name = &environment.name;
    // Forges ignore the case of a secret's name.
    let is_same = |writer: &Url| match (writer, &environment.reader) {
        (Url::Variable(writer), Url::Variable(reader)) => writer.eq_ignore_ascii_case(reader),
        (writer, reader) => writer == reader,
    };
    if let Some(written) = config.environments.values().find(|other| is_same(&other.writer)) {
        let upper = name.to_uppercase().replace('-', "_");
        return Err(Error::refused(format!(
            "the reader of `{name}` is the writer of `{}`, and a pull request's code would hold it",
            written.name
        ))
        .hint(format!(
            "give [environments.{name}] reader.url_env = \"{upper}_READER_URL\" and \
             writer.url_env = \"{upper}_WRITER_URL\", then run `yodel ci`"
        )));
    }
    valid(variable(&environment.reader))
}

/// What planning an environment takes: its reader, and that of the one that it requires.
pub(super) fn to_plan(config: &Config, environment: &Environment) -> Result<Secrets> {
    let mut secrets = to_read(config, environment)?;
    if let Some(required) = &environment.requires {
        secrets.extend(to_read(config, config.environment(required)?)?);
    }
    Ok(secrets)
}

pub(super) fn to_apply(config: &Config, environment: &Environment) -> Result<Secrets> {
    Ok(&to_plan(config, environment)? | &valid(variable(&environment.writer))?)
}

pub(super) fn to_notify(config: &Config) -> Result<Secrets> {
    let secrets = valid(config.notify.variables().map(|variable| variable.0.clone()))?;
    let writers = writers(config);
    match secrets.iter().find(|name| writers.iter().any(|url| url.eq_ignore_ascii_case(name))) {
        Some(name) => Err(Error::refused(format!("`notify` names {name}, which holds a writer"))
            .hint("give `notify` variables of its own, then run `yodel ci`")),
        None => Ok(secrets),
    }
}

fn variable(url: &Url) -> Option<String> {
    match url {
        Url::Variable(name) => Some(name.clone()),
        Url::Written(_) => None,
    }
}

fn valid(names: impl IntoIterator<Item = String>) -> Result<Secrets> {
    let check = |name: String| {
        let is_reserved = ["GITHUB_", "GITEA_", "FORGEJO_"]
            .iter()
            .any(|prefix| name.to_uppercase().starts_with(prefix));
        if is_reserved || !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            return Err(Error::new(format!("forges do not allow a secret named `{name}`"))
                .hint("start its name with a letter, and not with GITHUB_, GITEA_ or FORGEJO_"));
        }
        Ok(name)
    };
    names.into_iter().map(check).collect()
}
