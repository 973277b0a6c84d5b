//! The hosts that a URL names, and logging in to one.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_postgres::config::{ChannelBinding, SslMode, SslNegotiation};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;
use yodel_core::config::Token;
use yodel_core::{Error, Result};

use super::options::{Options, malformed};
use super::tls::{self, Mode};
use super::{Failure, SqlState, files};

pub type Connection =
    tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// Where libpq's builds look for a socket when no host is given.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// One host, with all that it takes to log in there.
#[derive(Clone)]
pub struct Target {
    /// Host and port, or the socket's path.
    pub address: String,
    pub application: String,
    pub tls: MakeRustlsConnect,
    /// Gives the password at each login.
    pub token: Option<Token>,
    config: Config,
    attempts: &'static [SslMode],
    timeout: Duration,
    /// A password file that was passed over because others can read it.
    exposed_passwords: Option<PathBuf>,
}

impl Target {
    /// In the order in which to try them.
    pub fn all(options: &Options) -> Result<Vec<Self>> {
        let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|key| options.list(key));
        let count = hosts.len().max(addresses.len()).max(1);
        if [&hosts, &addresses].iter().any(|list| ![0, count].contains(&list.len()))
            || ![0, 1, count].contains(&ports.len())
        {
            return Err(malformed("its lists of hosts, addresses and ports differ in length"));
        }
        let mut targets = Vec::new();
        for index in 0..count {
            let [host, address, port] = [&hosts, &addresses, &ports]
                .map(|list| list.get(index).or(list.first()).copied().filter(|v| !v.is_empty()));
            let port = port.map_or(Ok(5432), str::parse);
            let port = port.map_err(|_| malformed("its port is not a number up to 65535"))?;
            let address = address.map(str::parse).transpose();
            let address = address.map_err(|_| malformed("hostaddr is not an IP address"))?;
            targets.push(Self::new(options, host, address, port)?);
        }
        if options.choice("load_balance_hosts", &[("disable", false), ("random", true)])? {
            fastrand::shuffle(&mut targets);
        }
        Ok(targets)
    }

    fn new(options: &Options, host: Option<&str>, ip: Option<IpAddr>, port: u16) -> Result<Self> {
        let socket = |folder: &str| format!("{folder}/.s.PGSQL.{port}");
        let host = host.map(str::to_owned).or(ip.map(|ip| ip.to_string())).unwrap_or_else(|| {
            let found = SOCKET_FOLDERS.into_iter().find(|dir| Path::new(&socket(dir)).exists());
            found.unwrap_or(SOCKET_FOLDERS[0]).to_owned()
        });
        let is_socket = host.starts_with('/') && ip.is_none();
        let asked = Mode::of(options)?;
        // libpq has no TLS on a socket, whatever the mode.
        let mode = if is_socket { Mode::Disable } else { asked };
        let mut config = login(options, asked)?;
        config.host(&host).port(port);
        if let Some(ip) = ip {
            config.hostaddr(ip);
        }
        let mut target = Self {
            address: match (is_socket, host.contains(':')) {
                (true, _) => socket(&host),
                (false, true) => format!("[{host}]:{port}"),
                (false, false) => format!("{host}:{port}"),
            },
            application: config.get_application_name().unwrap_or_default().to_owned(),
            tls: tls::connector(options, mode)?,
            config,
            attempts: mode.attempts(),
            timeout: match options.number("connect_timeout", 20)? {
                0 => Duration::MAX,
                seconds => Duration::from_secs(seconds.into()),
            },
            exposed_passwords: None,
            token: None,
        };
        let host = if SOCKET_FOLDERS.contains(&&*host) { "localhost" } else { &host };
        target.find_password(options, host, port);
        Ok(target)
    }

    fn find_password(&mut self, options: &Options, host: &str, port: u16) {
        let in_home = options.home.as_ref().map(|home| home.join(".pgpass"));
        let file = options.get("passfile").map(PathBuf::from).or(in_home);
        let password = match (options.get("password"), file.filter(|file| file.is_file())) {
            (Some(password), _) => Some(password.to_owned()),
            (None, Some(file)) if files::is_private(&file) => {
                let text = std::fs::read(file).unwrap_or_default();
                let [database, user] = [self.config.get_dbname(), self.config.get_user()]
                    .map(Option::unwrap_or_default);
                let wanted = [host, &port.to_string(), database, user];
                files::password(&String::from_utf8_lossy(&text), wanted)
            }
            (None, exposed) => {
                self.exposed_passwords = exposed;
                None
            }
        };
        if let Some(password) = password {
            self.config.password(password);
        }
    }

    pub async fn connect(&self) -> Result<(Client, Connection)> {
        let mut outcome = self.log_in().await?;
        if let (Some(token), Err(failure)) = (&self.token, &outcome)
            && failure.code.as_ref().is_some_and(|code| code.code().starts_with("28"))
        {
            token.forget();
            outcome = self.log_in().await?;
        }
        outcome.map_err(|failure| self.explain(failure))
    }

    async fn log_in(&self) -> Result<Result<(Client, Connection), Failure>> {
        let mut target = self.clone();
        if let Some(token) = &self.token {
            target.config.password(token.current()?);
        }
        let outcome = tokio::time::timeout(self.timeout, target.attempt_each()).await;
        Ok(outcome.unwrap_or_else(|_| {
            Err(Failure::unanswered(format!("no answer in {}s", self.timeout.as_secs())))
        }))
    }

    /// Goes on to the mode's other way only after a failure that TLS, or its lack, can cause.
    async fn attempt_each(&self) -> Result<(Client, Connection), Failure> {
        let mut earlier: Option<Failure> = None;
        for mode in self.attempts {
            let mut config = self.config.clone();
            let cause = match config.ssl_mode(*mode).connect(self.tls.clone()).await {
                Ok(connected) => return Ok(connected),
                Err(cause) => cause,
            };
            // The driver has no other way to tell.
            let in_handshake = cause.to_string().contains("TLS");
            let mut failure = Failure::from(cause);
            let may_differ =
                in_handshake || failure.is(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
            if let Some(first) = earlier.filter(|first| first.message != failure.message) {
                failure.message = format!("{}; then: {}", first.message, failure.message);
            }
            earlier = Some(failure);
            if !may_differ {
                break;
            }
        }
        Err(earlier.expect("every mode has an attempt"))
    }

    fn explain(&self, failure: Failure) -> Error {
        let says = |words: &str| failure.message.contains(words);
        let hint = if failure.is(&SqlState::INVALID_PASSWORD) || says("password missing") {
            match &self.exposed_passwords {
                Some(file) => {
                    format!("{0} is ignored until you run: chmod 600 {0}", file.display())
                }
                None => "check the password in the URL, PGPASSWORD or ~/.pgpass".to_owned(),
            }
        } else if says("certificate") || says("TLS") {
            "check sslmode, sslrootcert, sslcert and the host's name in the URL".to_owned()
        } else if failure.code.is_some() {
            "check the user and the database in the URL".to_owned()
        } else {
            "check the host and port, and that the server runs; `yodel emulator up` starts a local one"
                .to_owned()
        };
        Error::from(failure)
            .context(format!("cannot connect to {} as {}", self.address, self.user()))
            .hint(hint)
    }

    pub fn user(&self) -> &str {
        self.config.get_user().unwrap_or_default()
    }
}

/// What is the same for every host.
fn login(options: &Options, mode: Mode) -> Result<Config> {
    options.choice("gssencmode", &[("prefer", ()), ("disable", ())])?;
    options.choice("sslcompression", &[("0", ())])?;
    options.choice("client_encoding", &[("UTF8", ()), ("UTF-8", ()), ("auto", ())])?;
    let bindings = [
        ("prefer", ChannelBinding::Prefer),
        ("disable", ChannelBinding::Disable),
        ("require", ChannelBinding::Require),
    ];
    let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
    let negotiation = options.choice("sslnegotiation", &negotiations)?;
    if negotiation == SslNegotiation::Direct && mode < Mode::Require {
        return Err(Error::new("sslnegotiation=direct needs sslmode=require or stronger"));
    }
    let user = options.get("user").map(str::to_owned).or_else(|| whoami::username().ok());
    let user = user.ok_or_else(|| malformed("it names no user"))?;
    let application = options.get("application_name").or(options.get("fallback_application_name"));
    let seconds = |key, default| {
        options.number(key, 0).map(|n| Duration::from_secs(if n == 0 { default } else { n.into() }))
    };
    let mut config = Config::new();
    config
        .user(&user)
        .dbname(options.get("dbname").unwrap_or(&user))
        .application_name(application.unwrap_or("yodel"))
        .channel_binding(options.choice("channel_binding", &bindings)?)
        .ssl_negotiation(negotiation)
        // An index build is silent for hours, and firewalls forget silent connections.
        .keepalives(options.number("keepalives", 1)? != 0)
        .keepalives_idle(seconds("keepalives_idle", 30)?)
        .keepalives_interval(seconds("keepalives_interval", 10)?);
    if let milliseconds @ 1.. = options.number("tcp_user_timeout", 0)? {
        config.tcp_user_timeout(Duration::from_millis(milliseconds.into()));
    }
    if let count @ 1.. = options.number("keepalives_count", 0)? {
        config.keepalives_retries(count);
    }
    if let Some(settings) = options.get("options") {
        config.options(settings);
    }
    Ok(config)
}
