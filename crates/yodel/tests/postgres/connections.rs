//! Connections are made as psql makes them, and no password is ever printed.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::sync::LazyLock;

use yodel_testkit::postgres::{self, Server};
use yodel_testkit::{Authority, Project, Run};

use crate::YODEL;

const PASSWORD: &str = "hunter@2/:?#";
const ESCAPED: &str = "hunter%402%2F%3A%3F%23";

struct Fixture {
    server: Server,
    authority: Authority,
}

/// A server whose certificate names 127.0.0.1, with one user for each way to log in.
static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| {
    let (server, authority) = (Server::stopped(postgres::installation()), Authority::named("ours"));
    let issued = authority.issue("127.0.0.1");
    let access = "local all all trust
        hostssl all encrypted 127.0.0.1/32 trust
        hostnossl all plain 127.0.0.1/32 trust
        hostssl all certified 127.0.0.1/32 cert
        host all app 127.0.0.1/32 scram-sha-256";
    for (name, text) in [
        ("server.crt", &*issued.certificate),
        ("server.key", &issued.key),
        ("root.crt", &authority.root()),
        ("pg_hba.conf", access),
    ] {
        server.cluster().write(&format!("data/{name}"), text).unwrap();
    }
    server.start("ssl = on\nssl_ca_file = 'root.crt'");
    let roles = format!(
        "CREATE USER encrypted; CREATE USER plain; CREATE USER certified; \
         CREATE USER app PASSWORD '{PASSWORD}'"
    );
    server.session().execute(&roles).unwrap();
    Fixture { server, authority }
});

/// A project that is also its user's home.
struct Client(Project);

impl Client {
    fn new() -> Self {
        let config =
            "dialect = \"postgres\"\n[environments.dev]\nurl_env = \"URL\"\ngate = \"never\"";
        let project = Project::new(YODEL, config);
        project.write("ours.crt", FIXTURE.authority.root());
        project.write("theirs.crt", Authority::named("theirs").root());
        Self(project)
    }

    fn write(&self, path: &str, text: &str, mode: u32) {
        self.0.write(path, text);
        fs::set_permissions(self.0.path().join(path), Permissions::from_mode(mode)).unwrap();
    }

    /// `{port}` stands for the server's.
    fn run(&self, arguments: &[&str], url: &str, variables: &[(&str, &str)]) -> Run {
        let filled = |text: &str| text.replace("{port}", &port());
        let mut command = self.0.command(arguments);
        command.env("URL", filled(url)).env("HOME", self.0.path());
        command.envs(variables.iter().map(|(name, value)| (name, filled(value))));
        Run::from(command.output().unwrap()).never_says("hunter")
    }

    fn status(&self, url: &str, variables: &[(&str, &str)]) -> Run {
        self.run(&["status", "dev"], url, variables)
    }

    fn status_as(&self, user: &str, options: &str) -> Run {
        self.status(&format!("postgres://{user}@127.0.0.1:{{port}}/postgres?{options}"), &[])
    }
}

fn port() -> String {
    FIXTURE.server.cluster().port.to_string()
}

#[test]
fn a_password_comes_from_the_url_a_variable_a_service_or_pgpass() {
    let (client, bare) = (Client::new(), "postgres://app@127.0.0.1:{port}/postgres");
    client.status_as(&format!("app:{ESCAPED}"), "").exits(0);
    client.status_as(&format!("app:{ESCAPED}"), "channel_binding=require").exits(0);
    let pairs =
        format!("host=127.0.0.1 port={{port}} user=app password='{PASSWORD}' dbname=postgres");
    client.status(&pairs, &[]).exits(0);
    client.status(bare, &[]).exits(1).says("PGPASSWORD");
    let variables = [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", "{port}"),
        ("PGUSER", "app"),
        ("PGDATABASE", "postgres"),
        ("PGPASSWORD", PASSWORD),
    ];
    client.status("postgres://", &variables).exits(0);

    let service = format!("[shop]\npassword={PASSWORD}\n");
    client.write(".pg_service.conf", &service, 0o600);
    client.status(bare, &[("PGSERVICE", "shop")]).exits(0);

    let line = format!("127.0.0.1:{}:*:app:{}\r\n", port(), PASSWORD.replace(':', "\\:"));
    client.write(".pgpass", &line, 0o644);
    client.status(bare, &[]).exits(1).says("chmod 600");
    client.write(".pgpass", &line, 0o600);
    client.status(bare, &[]).exits(0);
}

#[test]
fn a_socket_needs_no_tls_whatever_the_mode() {
    let (client, cluster) = (Client::new(), FIXTURE.server.cluster());
    let folder = cluster.folder.to_str().unwrap();
    client.status(&cluster.socket_url(), &[("PGSSLMODE", "verify-full")]).exits(0);
    client
        .status(&format!("postgres:///postgres?host={folder}&port={{port}}&user=app"), &[])
        .exits(0);
    client.status("postgres://app@:{port}/postgres", &[("PGHOST", folder)]).exits(0).says(folder);
}

#[test]
fn each_sslmode_encrypts_or_not_as_in_libpq() {
    let client = Client::new();
    for (mode, encrypted, plain) in [
        ("disable", 1, 0),
        ("allow", 0, 0),
        ("prefer", 0, 0),
        ("require", 0, 1),
        ("verify-ca&sslrootcert=ours.crt", 0, 1),
        ("verify-full&sslrootcert=ours.crt", 0, 1),
    ] {
        client.status_as("encrypted", &format!("sslmode={mode}")).exits(encrypted);
        client.status_as("plain", &format!("sslmode={mode}")).exits(plain);
    }
    let no_tls = postgres::database().url();
    client.status(&no_tls, &[("PGSSLMODE", "require")]).exits(1).says("TLS");
}

#[test]
fn a_verified_mode_checks_the_authority_and_verify_full_the_name() {
    let client = Client::new();
    for mode in ["require", "verify-ca", "verify-full"] {
        let options = format!("sslmode={mode}&sslrootcert=theirs.crt");
        client.status_as("encrypted", &options).exits(1).says("certificate");
    }
    client.status_as("encrypted", "sslmode=verify-ca").exits(1).says("no root certificate");
    client.status_as("encrypted", "sslrootcert=system").exits(1).says("certificate");
    client.status_as("encrypted", "sslrootcert=missing.crt").exits(1).says("missing.crt");

    client.0.write(".postgresql/root.crt", FIXTURE.authority.root());
    let misnamed = "postgres://encrypted@db.invalid:{port}/postgres?hostaddr=127.0.0.1";
    client.status(misnamed, &[("PGSSLMODE", "verify-ca")]).exits(0);
    client.status(misnamed, &[("PGSSLMODE", "verify-full")]).exits(1).says("not valid for name");
}

#[test]
fn a_client_certificate_logs_in() {
    let (client, options) = (Client::new(), "sslmode=require&sslcert=my.crt&sslkey=my.key");
    client.status_as("certified", "sslmode=require").exits(1).says("certificate");
    for (authority, key_mode, code, word) in [
        (&Authority::named("theirs"), 0o600, 1, "cannot connect"),
        (&FIXTURE.authority, 0o644, 1, "chmod 600"),
        (&FIXTURE.authority, 0o600, 0, "Pending"),
    ] {
        let issued = authority.issue("certified");
        client.0.write("my.crt", issued.certificate);
        client.write("my.key", &issued.key, key_mode);
        client.status_as("certified", options).exits(code).says(word);
    }
}

#[test]
fn an_option_that_is_not_supported_is_refused_by_name() {
    let client = Client::new();
    client.status_as("plain", "require_auth=md5").exits(1).says("require_auth");
    client.status_as("plain", "sslmod=require").exits(1).says("did you mean sslmode");
    client.status_as("plain", "sslmode=required").exits(1).says("verify-full");
    client.status_as("plain", "gssencmode=require").exits(1).says("gssencmode");
    client.status_as("plain", "target_session_attrs=standby").exits(1).says("target_session_attrs");
    let url = "postgres://plain@127.0.0.1:{port}/postgres";
    client.status(url, &[("PGREQUIREAUTH", "md5")]).exits(1).says("PGREQUIREAUTH");
}

#[test]
fn a_wrong_password_or_a_dead_server_gives_a_clear_error_and_writes_nothing() {
    let client = Client::new();
    client.0.migrate_to("first", "CREATE TABLE t (a int);");
    let files = || client.0.git(&["status", "--short", "--untracked-files=all"]);
    let before = files();
    // It takes connections and never answers.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = listener.local_addr().unwrap();
    for (url, cause) in [
        ("postgres://app:hunter3@127.0.0.1:{port}/postgres", "password authentication failed"),
        (&format!("postgres://app:{ESCAPED}@127.0.0.1:{{port}}/none"), "\"none\" does not exist"),
        (&format!("postgres://app:{PASSWORD}@127.0.0.1:{{port}}/postgres"), "%40"),
        (&format!("postgres://app:hunter3@{silent}/shop?connect_timeout=1"), "no answer in 1s"),
        (&format!("password=hunter3 host={}", client.0.path().display()), "that the server runs"),
    ] {
        let run = client.run(&["apply", "dev", "--json"], url, &[]).exits(1).says(cause);
        assert_eq!(run.json()["error"]["exit"], "failed");
    }
    assert_eq!(files(), before);
    assert_eq!(client.0.git(&["for-each-ref"]), "");
    let schemas = "SELECT FROM pg_namespace WHERE nspname = 'yodeler'";
    assert!(FIXTURE.server.session().query(schemas).unwrap().is_empty());
}

#[test]
fn the_next_host_is_tried_when_one_is_down() {
    let client = Client::new();
    let url = format!(
        "host={},127.0.0.1 port={{port}} user=plain dbname=postgres",
        client.0.path().display()
    );
    client.status(&url, &[]).exits(0).says("127.0.0.1");
}
