//! The signers file, in the format of `ssh-keygen`'s allowed signers.

use jiff::Timestamp;
use jiff::tz::Offset;
use ssh_key::public::KeyData;
use ssh_key::{HashAlg, PublicKey};
use wildmatch::WildMatch;
use yodel_core::Source;

use crate::seal::NAMESPACE;

/// From the repository's root.
pub(crate) const PATH: &str = ".yodel/allowed_signers";

/// The lines that say something, in an order of their own, so that only a real edit is a change.
pub(crate) fn lines(file: &str) -> Vec<String> {
    let text = Source::new(PATH, file).text;
    let lines =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut lines: Vec<_> = lines.map(str::to_owned).collect();
    lines.sort();
    lines
}

/// `the key SHA256:… of ada`.
pub(crate) fn describe(line: &str) -> String {
    match Signer::parse(line) {
        Some(Signer { principals, options, key }) => {
            let limits = if options.is_empty() {
                String::new()
            } else {
                format!(" ({})", options.join(","))
            };
            format!("the key {} of {principals}{limits}", key.fingerprint(HashAlg::Sha256))
        }
        None => format!("the unreadable line `{line}` of {PATH}"),
    }
}

/// Fails, with the reason, unless a line lets `name` sign with `key` now.
pub(crate) fn allow(
    lines: &[String],
    name: &str,
    key: &KeyData,
    now: Timestamp,
) -> Result<(), String> {
    if lines.is_empty() {
        return Err(format!("the base commit has no signers in {PATH}"));
    }
    let mut reason = format!("{PATH} does not list the key {}", key.fingerprint(HashAlg::Sha256));
    if let Some(line) = lines.iter().find(|line| Signer::parse(line).is_none()) {
        reason += &format!(", and its line `{line:.40}` cannot be read");
    }
    for signer in lines.iter().filter_map(|line| Signer::parse(line)).filter(|s| s.key == *key) {
        match signer.allow(name, now) {
            Ok(()) => return Ok(()),
            Err(why) => reason = why,
        }
    }
    Err(reason)
}

struct Signer<'l> {
    principals: &'l str,
    options: Vec<&'l str>,
    key: KeyData,
}

impl<'l> Signer<'l> {
    fn parse(line: &'l str) -> Option<Self> {
        let fields = split_outside_quotes(line, char::is_whitespace);
        let key_at = |index: usize| {
            let key = PublicKey::from_openssh(&fields.get(index..index + 2)?.join(" ")).ok()?;
            Some(key.key_data().clone())
        };
        let (options, key) = match key_at(1) {
            Some(key) => (Vec::new(), key),
            None => (split_outside_quotes(fields.get(1)?, |c| c == ','), key_at(2)?),
        };
        Some(Self { principals: fields[0].trim_matches('"'), options, key })
    }

    fn allow(&self, name: &str, now: Timestamp) -> Result<(), String> {
        if !matches(self.principals, name) {
            return Err(format!("{PATH} gives its key to {}, not to {name}", self.principals));
        }
        for option in &self.options {
            let (word, value) = option.split_once('=').unwrap_or((option, ""));
            let value = value.trim_matches('"');
            let date = || time(value).ok_or_else(|| format!("{PATH} has a bad date in `{option}`"));
            let fault = match word.to_lowercase().as_str() {
                "namespaces" if !matches(value, NAMESPACE) => {
                    format!("is for the namespaces {value}, and not for {NAMESPACE}")
                }
                "valid-after" if now < date()? => format!("is not valid before {value}"),
                "valid-before" if now > date()? => format!("expired on {value}"),
                "namespaces" | "valid-after" | "valid-before" => continue,
                _ => format!("has the option `{word}`, which yodel does not support"),
            };
            return Err(format!("the key of {name} in {PATH} {fault}"));
        }
        Ok(())
    }
}

fn split_outside_quotes(text: &str, separates: impl Fn(char) -> bool) -> Vec<&str> {
    let mut quoted = false;
    let fields = text.split(|c| {
        quoted ^= c == '"';
        !quoted && separates(c)
    });
    fields.filter(|field| !field.is_empty()).collect()
}

/// OpenSSH's pattern lists: one pattern must match, and none that starts with `!`.
fn matches(patterns: &str, word: &str) -> bool {
    let fits = |pattern: &str| WildMatch::new(pattern).matches(word);
    let (denying, allowing): (Vec<_>, Vec<_>) =
        patterns.split(',').partition(|pattern| pattern.starts_with('!'));
    allowing.into_iter().any(fits) && !denying.into_iter().any(|pattern| fits(&pattern[1..]))
}

/// `YYYYMMDD[HHMM[SS]][Z]`, always in UTC, so that every machine decides alike.
fn time(text: &str) -> Option<Timestamp> {
    let digits = text.trim_end_matches(['Z', 'z']);
    let full = [8, 12, 14].contains(&digits.len()).then(|| format!("{digits:0<14}"))?;
    Offset::UTC.to_timestamp(jiff::civil::DateTime::strptime("%Y%m%d%H%M%S", full).ok()?).ok()
}
