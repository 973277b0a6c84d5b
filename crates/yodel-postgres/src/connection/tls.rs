//! The `ssl*` options, with libpq's meaning.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use yodel_core::{Error, Result};

use super::files::is_private;
use super::options::Options;
use super::verifier::{Trust, Verifier};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Mode {
    pub fn of(options: &Options) -> Result<Self> {
        let modes = [
            ("prefer", Self::Prefer),
            ("disable", Self::Disable),
            ("allow", Self::Allow),
            ("require", Self::Require),
            ("verify-ca", Self::VerifyCa),
            ("verify-full", Self::VerifyFull),
        ];
        // Anyone can get a certificate from a public authority, so only its name means anything.
        if options.get("sslrootcert") == Some("system") {
            return options
                .choice("sslmode", &modes[5..])
                .map_err(|error| error.context("with sslrootcert=system"));
        }
        options.choice("sslmode", &modes)
    }

    /// The ways to connect over TCP, in order.
    pub fn attempts(self) -> &'static [SslMode] {
        match self {
            Self::Disable => &[SslMode::Disable],
            Self::Allow => &[SslMode::Disable, SslMode::Require],
            Self::Prefer => &[SslMode::Prefer, SslMode::Disable],
            Self::Require | Self::VerifyCa | Self::VerifyFull => &[SslMode::Require],
        }
    }
}

/// With [`Mode::Disable`] it is never used, and no file is read.
pub fn connector(options: &Options, mode: Mode) -> Result<MakeRustlsConnect> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is what ureq links")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let versions = [("TLSv1.2", 2), ("TLSv1.3", 3), ("TLSv1.1", 1), ("TLSv1", 0)];
    let allowed = options.choice("ssl_min_protocol_version", &versions)?
        ..=options.choice("ssl_max_protocol_version", &[versions[1], versions[0]])?;
    let versions: Vec<_> = [(3, &TLS13), (2, &TLS12)]
        .into_iter()
        .filter_map(|(minor, version)| allowed.contains(&minor).then_some(version))
        .collect();
    let trust = if mode == Mode::Disable { None } else { trust(options, mode, &provider)? };
    let verifier = Verifier { trust, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&versions)
        .map_err(|_| Error::new("ssl_min_protocol_version is above ssl_max_protocol_version"))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let may_identify = options.choice("sslcertmode", &[("allow", true), ("disable", false)])?;
    let mut config = match file(options, "sslcert", "postgresql.crt") {
        Some(certificate) if may_identify && mode != Mode::Disable => {
            builder.with_client_cert_resolver(Arc::new(identity(options, &certificate, &provider)?))
        }
        _ => builder.with_no_client_auth(),
    };
    config.enable_sni = options.choice("sslsni", &[("1", true), ("0", false)])?;
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

/// The file that an option names, or else its default if that exists.
fn file(options: &Options, key: &str, default: &str) -> Option<PathBuf> {
    let default = options.home.as_ref().map(|home| home.join(".postgresql").join(default));
    options.get(key).map(PathBuf::from).or(default.filter(|path| path.exists()))
}

/// As in libpq, a root certificate turns verification on, whatever the mode.
fn trust(options: &Options, mode: Mode, provider: &Arc<CryptoProvider>) -> Result<Option<Trust>> {
    let roots = match file(options, "sslrootcert", "root.crt") {
        Some(path) if path == Path::new("system") => rustls_native_certs::load_native_certs().certs,
        Some(path) => read_all(&path, "sslrootcert")?,
        None if mode < Mode::VerifyCa && options.get("sslcrl").is_none() => return Ok(None),
        None => {
            return Err(Error::new("there is no root certificate to verify the server with")
                .hint("add sslrootcert=<file> to the URL, or sslrootcert=system for a public CA"));
        }
    };
    let revoked = file(options, "sslcrl", "root.crl").map(|path| read_all(&path, "sslcrl"));
    let revoked = revoked.transpose()?.unwrap_or_default();
    Trust::new(roots, revoked, mode == Mode::VerifyFull, provider).map(Some)
}

fn identity(options: &Options, path: &Path, provider: &CryptoProvider) -> Result<SingleCertAndKey> {
    let chain: Vec<CertificateDer> = read_all(path, "sslcert")?;
    let path = file(options, "sslkey", "postgresql.key").ok_or_else(|| {
        Error::new("the client certificate has no key").hint("add sslkey=<file> to the URL")
    })?;
    let key = read_all::<PrivateKeyDer>(&path, "sslkey")
        .map_err(|error| error.hint("an encrypted key is not supported: decrypt it first"))?
        .remove(0);
    if !is_private(&path) {
        return Err(Error::new(format!("other users can read the key {}", path.display()))
            .hint(format!("chmod 600 {}", path.display())));
    }
    let key = provider.key_provider.load_private_key(key).map_err(Error::io("use", &path))?;
    // Not `from_der`: it refuses the version 1 certificates that `openssl x509 -req` has long made.
    Ok(CertifiedKey::new(chain, key).into())
}

/// At least one item. The parser's own errors can quote the file, which may hold a key.
fn read_all<T: PemObject>(path: &Path, option: &str) -> Result<Vec<T>> {
    let bytes = std::fs::read(path).map_err(Error::io(&format!("read {option}"), path))?;
    let items: Option<Vec<T>> = T::pem_slice_iter(&bytes).map(Result::ok).collect();
    items.filter(|items| !items.is_empty()).ok_or_else(|| {
        Error::new(format!("{} is not a PEM file of the kind that {option} takes", path.display()))
    })
}
