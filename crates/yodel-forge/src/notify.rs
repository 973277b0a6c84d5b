//! Signed webhooks and Slack messages.

use std::thread::sleep;
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use sha2::Sha256;
use url::Url;
use yodel_core::config::{Notify, Occasion, Variable};
use yodel_core::{Error, Exit, Result};

use crate::{Runner, api, markdown, variable};

/// The version of the webhook's JSON. Within it, it only gains fields.
const VERSION: u32 = 1;
const ATTEMPTS: u32 = 3;
const TIMEOUT: Duration = Duration::from_secs(10);
/// Slack asks for messages of at most 4,000 characters.
const LONGEST_SLACK_LINE: usize = 1500;

#[derive(Debug, Serialize)]
pub struct Notification {
    pub event: Occasion,
    pub environment: String,
    /// Such as `apply`.
    pub command: &'static str,
    /// The command's exit code.
    pub status: u8,
    pub summary: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub migrations: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approve: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift: Option<Drift>,
}

#[derive(Debug, Serialize)]
pub struct Drift {
    pub changed: Vec<String>,
    pub missing: Vec<String>,
    pub fingerprint: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    version: u32,
    id: String,
    at: String,
    #[serde(flatten)]
    notification: &'a Notification,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repository: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    commit: Option<String>,
}

impl Notification {
    pub fn new(event: Occasion, command: &'static str, environment: &str, exit: Exit) -> Self {
        let summary = match event {
            Occasion::Waiting => format!("{environment} waits for an approval"),
            Occasion::Refused => format!("yodel {command} {environment} was refused"),
            Occasion::Failed => format!("yodel {command} {environment} failed"),
            Occasion::Drift => format!("{environment} has drifted"),
        };
        Self {
            event,
            environment: environment.to_owned(),
            command,
            status: exit as u8,
            summary,
            migrations: Vec::new(),
            digest: None,
            approve: None,
            reason: None,
            drift: None,
        }
    }

    /// For a command that ended with an error.
    pub fn of_error(command: &'static str, environment: &str, error: &Error) -> Self {
        let event = match error.exit {
            Exit::Refused | Exit::Manual => Occasion::Refused,
            _ => Occasion::Failed,
        };
        Self {
            reason: Some(error.to_string()),
            ..Self::new(event, command, environment, error.exit)
        }
    }

    /// Sends it wherever `settings` say. Returns what went wrong, which is no reason to fail.
    pub fn send(&self, settings: &Notify) -> Vec<Error> {
        if settings.events.as_ref().is_some_and(|events| !events.contains(&self.event)) {
            return Vec::new();
        }
        let runner = Runner::detect();
        let envelope = Envelope {
            version: VERSION,
            id: format!("{:032x}", fastrand::u128(..)),
            at: Timestamp::now().strftime("%FT%T%.3fZ").to_string(),
            notification: self,
            run_url: runner.and_then(Runner::url),
            repository: runner.and_then(Runner::repository),
            commit: runner.and_then(Runner::commit),
        };
        let webhook = settings.webhook.as_ref().map(|url| {
            let sent = envelope.to_webhook(url, settings.key.as_ref());
            sent.map_err(|error| error.context("the webhook was not notified"))
        });
        let slack = settings.slack.as_ref().map(|url| {
            envelope.to_slack(url).map_err(|error| error.context("Slack was not notified"))
        });
        [webhook, slack].into_iter().flatten().filter_map(Result::err).collect()
    }
}

impl Envelope<'_> {
    fn to_webhook(&self, url: &Variable, key: Option<&Variable>) -> Result<()> {
        let key = key.ok_or_else(|| Error::new("`notify.key` names no key to sign with"))?;
        let mut mac = Hmac::<Sha256>::new_from_slice(secret(key)?.as_bytes())
            .expect("HMAC takes a key of any length");
        let body = serde_json::to_string(self).expect("notifications are JSON");
        let timestamp = Timestamp::now().as_second().to_string();
        mac.update(format!("{timestamp}.{body}").as_bytes());
        let headers = [
            ("x-yodel-event", self.notification.event.to_string()),
            ("x-yodel-delivery", self.id.clone()),
            ("x-yodel-timestamp", timestamp),
            ("x-yodel-signature", format!("sha256={}", hex::encode(mac.finalize().into_bytes()))),
        ];
        deliver(url, &headers, &body)
    }

    fn to_slack(&self, url: &Variable) -> Result<()> {
        let Notification { summary, migrations, approve, reason, drift, .. } = self.notification;
        let listed = |label: &str, names: &[String]| {
            (!names.is_empty()).then(|| format!("{label}: {}", names.join(", ")))
        };
        let lines = [
            Some(self.repository.as_ref().map_or(summary.clone(), |at| format!("{at}: {summary}"))),
            listed("Migrations", migrations),
            drift.as_ref().and_then(|drift| listed("Changed", &drift.changed)),
            drift.as_ref().and_then(|drift| listed("Missing", &drift.missing)),
            reason.clone(),
            approve.as_ref().map(|command| format!("Approve it with: {command}")),
            self.run_url.clone(),
        ];
        let lines: Vec<_> =
            lines.iter().flatten().map(|line| markdown::cut(line, LONGEST_SLACK_LINE)).collect();
        // Slack reads `<!channel>` and `<url|label>` even with its formatting off.
        let text = lines.join("\n").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        deliver(url, &[], &json!({ "text": text, "mrkdwn": false }).to_string())
    }
}

fn secret(name: &Variable) -> Result<String> {
    variable(&name.0).ok_or_else(|| Error::new(format!("the variable {} is not set", name.0)))
}

/// The URL is a secret, so errors name its variable.
fn deliver(url: &Variable, headers: &[(&str, String)], body: &str) -> Result<()> {
    let name = &url.0;
    let url = Url::parse(&secret(url)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| Error::new(format!("{name} holds no http or https URL")))?;
    let agent = api::agent(&url, TIMEOUT);
    let mut attempt = 1;
    loop {
        let request = agent.post(url.as_str()).content_type("application/json");
        let request = headers.iter().fold(request, |request, (k, v)| request.header(*k, v));
        let status = request.send(body).ok().map(|response| response.status());
        match status {
            Some(status) if status.is_success() => return Ok(()),
            _ if attempt < ATTEMPTS && status.is_none_or(|status| status.is_server_error()) => {
                sleep(api::backoff(attempt))
            }
            Some(status) => return Err(Error::new(format!("the URL in {name} answered {status}"))),
            None => return Err(Error::new(format!("the URL in {name} gave no answer"))),
        }
        attempt += 1;
    }
}
