//! A connection URL. No error here repeats any part of one that could be a password.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use url::Url;
use yodel_core::{Error, Result};

const FORM: &str = "the form is http://user:password@host:8123/database, or https with port 8443";

#[derive(Clone)]
pub struct Endpoint {
    pub secure: bool,
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    /// Where unqualified names live.
    pub database: String,
    /// The only authorities to trust. Without it, those of the system.
    pub root_certificates: Option<PathBuf>,
}

impl Endpoint {
    pub fn parse(text: &str) -> Result<Self> {
        let malformed = |cause: &str| {
            Error::new(format!("the ClickHouse URL is not valid: {cause}"))
                .hint(FORM)
                .hint("percent-encode `/`, `?`, `#` and `@` in a password")
        };
        let url = Url::parse(text.trim()).map_err(|cause| malformed(&cause.to_string()))?;
        let secure = match url.scheme() {
            "http" => false,
            "https" => true,
            "clickhouse" | "clickhouses" | "tcp" => {
                let problem = "the URL names ClickHouse's native protocol, and yodel speaks HTTP";
                return Err(Error::new(problem).hint(FORM));
            }
            _ => return Err(malformed("it does not start with http:// or https://")),
        };
        // An unescaped `/` or `?` in a password ends the host early, and the rest spills here.
        if url.fragment().is_some() || url[url::Position::BeforePath..].contains('@') {
            return Err(malformed("it has `@` or `#` after the host"));
        }
        let database = url.path().trim_matches('/');
        if database.contains('/') {
            return Err(malformed("its path is more than the name of a database"));
        }
        let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let or_default = |part: &str| decoded(if part.is_empty() { "default" } else { part });
        Ok(Self {
            secure,
            host: url.host_str().unwrap_or_default().to_owned(),
            port: url.port_or_known_default().unwrap_or_default(),
            user: or_default(url.username()),
            password: decoded(url.password().unwrap_or_default()),
            database: or_default(database),
            root_certificates: root_certificates(&url)?,
        })
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// The scheme, host and port.
    pub fn origin(&self) -> String {
        format!("{}://{}", if self.secure { "https" } else { "http" }, self.address())
    }
}

fn root_certificates(url: &Url) -> Result<Option<PathBuf>> {
    let mut path = None;
    for (option, value) in url.query_pairs() {
        if option != "sslrootcert" {
            return Err(Error::new(format!("the URL option `{option}` is not supported"))
                .hint("the only option is sslrootcert=<file>, for a private authority")
                .hint(FORM));
        }
        if url.scheme() != "https" {
            return Err(Error::new("the URL has `sslrootcert`, but http is not encrypted")
                .hint("start it with https://"));
        }
        path = Some(PathBuf::from(&*value));
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_part_and_fills_in_defaults() {
        let full = Endpoint::parse("https://a%40b:p%2F%3F@db.test:8443/my%20db?sslrootcert=ca.pem");
        let full = full.unwrap();
        assert_eq!([&full.user, &full.password, &full.database], ["a@b", "p/?", "my db"]);
        assert_eq!(full.origin(), "https://db.test:8443");
        assert_eq!(full.root_certificates, Some("ca.pem".into()));
        let bare = Endpoint::parse("http://db.test").unwrap();
        assert_eq!([&bare.user, &bare.password, &bare.database], ["default", "", "default"]);
    }

    #[test]
    fn a_refusal_holds_no_part_of_a_password() {
        for url in [
            "http://app:hunter/hunter@db.test/shop",
            "http://app:8123/hunter@db.test",
            "http://app:8123?hunter@db.test",
            "http://app:8123#hunter@db.test",
            "http://db.test/?password=hunter&hunter",
            "http://app:hunter@db.test/?sslrootcert=ca.pem",
            "clickhouse://app:hunter@db.test:9000",
            "hunter:hunter@db.test",
        ] {
            let error = Endpoint::parse(url).err().expect(url);
            assert!(!format!("{error:?}").contains("hunter"), "{error:?}");
        }
    }
}
