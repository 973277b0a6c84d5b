//! Which forge, which repository and which token: from flags, the CI job, or the git remote.

use url::Url;
use yodel_core::forge::ForgeKind;
use yodel_core::{Error, Result};

use crate::api::{Api, Token};
use crate::{Forge, Runner, variable};

/// What is known of the forge. Nothing is checked or sent until it is needed.
#[derive(Clone, Default)]
pub struct Locator {
    pub kind: Option<ForgeKind>,
    pub repository: Option<String>,
    pub api_url: Option<String>,
    pub token_variable: Option<String>,
    /// The git remote's URL, which may hold a password.
    pub remote: Option<String>,
}

struct Remote {
    /// Its web address, with no path.
    site: Url,
    repository: String,
}

impl Locator {
    /// `expected` is the forge that a waiting job says it ran on.
    pub fn forge(&self, expected: Option<ForgeKind>) -> Result<Forge> {
        let remote = self.remote.as_deref().and_then(Remote::parse);
        let runner = Runner::detect();
        let kind = (self.kind.or(runner.map(|runner| runner.forge)))
            .or_else(|| remote.as_ref()?.public_forge())
            .or(expected)
            .ok_or_else(|| unknown("forge", "--forge github, gitlab or forgejo"))?;
        if let Some(expected) = expected.filter(|expected| *expected != kind) {
            return Err(Error::new(format!("the job ran on {expected}, and this is {kind}"))
                .hint("name the job's forge with --forge, --repo and --api-url"));
        }
        let own_runner = runner.filter(|runner| runner.forge == kind);
        let remote = remote.filter(|remote| remote.public_forge().is_none_or(|own| own == kind));
        let repository = (self.repository.clone())
            .or_else(|| own_runner?.repository())
            .or_else(|| Some(remote.as_ref()?.repository.clone()))
            .ok_or_else(|| unknown("repository", "--repo <owner/name>"))?;
        check_repository(kind, &repository)?;
        let base = (self.api_url.clone())
            .or_else(|| own_runner?.api_url())
            .or_else(|| Some(remote?.api_url(kind)))
            .ok_or_else(|| unknown("API", "--api-url <url>"))?;
        let base = parse_api_url(&base)?;
        let token = self.token(kind, &base, runner)?;
        Ok(Forge { kind, api: Api::new(kind, base, token), repository })
    }

    fn token(&self, kind: ForgeKind, base: &Url, runner: Option<Runner>) -> Result<Token> {
        let is_the_jobs = runner.map(|runner| {
            let own = runner.api_url().and_then(|url| Url::parse(&url).ok());
            runner.forge == kind && own.is_none_or(|own| own.origin() == base.origin())
        });
        let names: &[&str] = match (&self.token_variable, kind, is_the_jobs) {
            (Some(name), ..) => &[name],
            (None, _, Some(false)) => {
                return Err(Error::new(format!(
                    "this job's tokens are for its own forge, so none goes to {base}"
                ))
                .hint("name the variable that holds that forge's token with --token-env"));
            }
            (None, ForgeKind::Github, _) => &["YODEL_FORGE_TOKEN", "GITHUB_TOKEN", "GH_TOKEN"],
            (None, ForgeKind::Gitlab, _) => &["YODEL_FORGE_TOKEN", "GITLAB_TOKEN"],
            (None, ForgeKind::Forgejo, Some(true)) => {
                &["YODEL_FORGE_TOKEN", "FORGEJO_TOKEN", "GITHUB_TOKEN"]
            }
            // Outside a Forgejo job, GITHUB_TOKEN is GitHub's.
            (None, ForgeKind::Forgejo, None) => &["YODEL_FORGE_TOKEN", "FORGEJO_TOKEN"],
        };
        let found = names.iter().find_map(|name| Some((name.to_string(), variable(name)?)));
        let (variable, value) = found.ok_or_else(|| {
            let hint = match self.token_variable {
                // What was typed there may be the token itself.
                Some(_) => "--token-env takes the name of a variable that is set".to_owned(),
                None => format!("set {}", names.join(" or ")),
            };
            Error::new(format!("there is no token for {kind}")).hint(hint)
        })?;
        if !value.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Error::new(format!("{variable} holds more than a token")));
        }
        Ok(Token { variable, value })
    }
}

fn unknown(what: &str, flag: &str) -> Error {
    Error::new(format!("neither a CI job nor the git remote says which {what} to use"))
        .hint(format!("name it with {flag}"))
}

fn check_repository(kind: ForgeKind, repository: &str) -> Result<()> {
    let is_name = |part: &&str| {
        !matches!(*part, "" | "." | "..")
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c))
    };
    let parts: Vec<_> = repository.split('/').collect();
    // GitLab has subgroups, and also takes a project's number.
    match parts.iter().all(is_name) && (parts.len() == 2 || kind == ForgeKind::Gitlab) {
        true => Ok(()),
        false => Err(Error::new(format!("a repository on {kind} is named owner/name"))
            .hint("name it with --repo <owner/name>")),
    }
}

fn parse_api_url(text: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.query()) == ("", None, None)
    };
    Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        Error::new("the API's URL must be http or https, with no user, password or query")
            .hint("for example, --api-url https://git.example.com/api/v1")
    })
}

impl Remote {
    /// Reads `https://host/owner/name.git`, `ssh://git@host/owner/name` or `git@host:owner/name`.
    fn parse(text: &str) -> Option<Self> {
        let url = match text.split_once(':')? {
            (_, rest) if rest.starts_with("//") => Url::parse(text),
            (host, path) if !host.contains('/') => Url::parse(&format!("ssh://{host}/{path}")),
            _ => return None,
        };
        let url = url.ok()?;
        let site = match url.scheme() {
            "http" | "https" => url.origin().ascii_serialization(),
            _ => format!("https://{}", url.host_str()?),
        };
        let path = url.path().trim_matches('/');
        let repository = path.strip_suffix(".git").unwrap_or(path).to_owned();
        Some(Self { site: Url::parse(&site).ok()?, repository })
    }

    fn public_forge(&self) -> Option<ForgeKind> {
        match self.site.host_str()? {
            "github.com" | "ssh.github.com" => Some(ForgeKind::Github),
            "gitlab.com" => Some(ForgeKind::Gitlab),
            "codeberg.org" => Some(ForgeKind::Forgejo),
            _ => None,
        }
    }

    fn api_url(&self, kind: ForgeKind) -> String {
        let host = self.site.host_str().unwrap_or_default();
        match kind {
            ForgeKind::Github if self.public_forge().is_some() => "https://api.github.com".into(),
            ForgeKind::Github if host.ends_with(".ghe.com") => format!("https://api.{host}"),
            ForgeKind::Github => format!("{}api/v3", self.site),
            ForgeKind::Gitlab => format!("{}api/v4", self.site),
            ForgeKind::Forgejo => format!("{}api/v1", self.site),
        }
    }
}
