//! A server's folder, and the programs that make, start and stop it.

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, lchown};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use yodel_core::{Error, Result};

use super::Installation;

pub const SUPERUSER: &str = "postgres";

/// A folder that only the server's account can enter, with `data/`, the log and the socket.
pub struct Cluster {
    pub installation: Installation,
    pub folder: PathBuf,
    pub port: u16,
}

impl Cluster {
    pub fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    /// The superuser's URL through the socket, which no other server can be behind.
    pub fn socket_url(&self) -> String {
        let folder = self.folder.to_string_lossy();
        let host = utf8_percent_encode(&folder, NON_ALPHANUMERIC);
        format!("postgres://{SUPERUSER}@{host}:{}/postgres", self.port)
    }

    /// Asks the socket, because the process id in `postmaster.pid` may be another's by now.
    pub fn is_running(&self) -> bool {
        UnixStream::connect(self.folder.join(format!(".s.PGSQL.{}", self.port))).is_ok()
    }

    /// Makes the data folder. `initdb` removes it again if it fails.
    pub fn create(&self) -> Result<()> {
        if let Some(parent) = self.folder.parent() {
            fs::create_dir_all(parent).map_err(Error::io("create", parent))?;
        }
        let private = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        private.map_err(Error::io("create", &self.folder))?;
        hand_over(&self.folder)?;
        let mut initdb = self.command("initdb")?;
        initdb.args(["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C"]);
        run(initdb.args(["--username", SUPERUSER]))
    }

    /// Writes a file that the server reads, such as `data/pg_hba.conf`.
    pub fn write(&self, name: &str, content: &str) -> Result<()> {
        let path = self.folder.join(name);
        // The folder is the server's, so a link in it must not lead root's write elsewhere.
        let _ = fs::remove_file(&path);
        let file = fs::File::options().write(true).create_new(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(content.as_bytes()))
            .map_err(Error::io("write", &path))?;
        hand_over(&path)
    }

    /// Starts the server and waits until it takes connections. It listens on its socket alone,
    /// unless `settings`, which are lines of `postgresql.conf`, say more.
    pub fn start(&self, settings: &str) -> Result<()> {
        let folder = self.folder.to_string_lossy().replace('\\', "\\\\").replace('\'', "''");
        let own = format!(
            "port = {}\nlisten_addresses = ''\nunix_socket_directories = '\"{folder}\"'\n\
             timezone = 'UTC'\n{settings}\n",
            self.port
        );
        self.write("data/postgresql.conf", &own)?;
        self.write("server.log", "")?;
        let log = self.folder.join("server.log");
        run(self.command("pg_ctl")?.args(["start", "--wait", "--log"]).arg(&log)).map_err(|error| {
            let log = fs::read_to_string(&log).unwrap_or_default();
            Error::new(format!("PostgreSQL did not start: {}\n{}", error.message, log.trim()))
        })
    }

    /// `mode` is `fast`, or `immediate` for a crash.
    pub fn stop(&self, mode: &str) -> Result<()> {
        run(self.command("pg_ctl")?.args(["stop", "--wait", "--mode", mode]))
    }

    fn command(&self, program: &str) -> Result<Command> {
        let mut command = unprivileged(&self.installation.program(program))?;
        command.arg("--pgdata").arg(self.data()).stdin(Stdio::null());
        Ok(command)
    }
}

/// A command that runs as `nobody` if this process is root's, since PostgreSQL refuses root.
/// It gets none of this process's variables, which may hold other servers' passwords.
pub fn unprivileged(program: &Path) -> Result<Command> {
    let mut command = Command::new(program);
    command.current_dir("/").env_clear().env("LC_ALL", "C");
    for name in ["PATH", "LD_LIBRARY_PATH"] {
        command.envs(std::env::var_os(name).map(|value| (name, value)));
    }
    if let Some((user, group)) = stand_in()? {
        command.uid(user).gid(group);
    }
    Ok(command)
}

/// Gives a file to the account that [`unprivileged`] runs as.
pub fn hand_over(path: &Path) -> Result<()> {
    let Some((user, group)) = stand_in()? else { return Ok(()) };
    lchown(path, Some(user), Some(group)).map_err(Error::io("give `nobody`", path))
}

/// The user and group ids of `nobody`, if this process is root's.
fn stand_in() -> Result<Option<(u32, u32)>> {
    static NOBODY: LazyLock<Option<(u32, u32)>> = LazyLock::new(|| {
        let id = |flag| {
            let printed = Command::new("id").args([flag, "nobody"]).output().ok()?.stdout;
            String::from_utf8(printed).ok()?.trim().parse().ok()
        };
        id("-u").zip(id("-g"))
    });
    if !rustix::process::geteuid().is_root() {
        return Ok(None);
    }
    NOBODY.map(Some).ok_or_else(|| {
        Error::new("PostgreSQL does not run as root, and there is no user `nobody` to run it as")
            .hint("run this command as another user")
    })
}

fn run(command: &mut Command) -> Result<()> {
    let program = PathBuf::from(command.get_program());
    let output = command.output().map_err(Error::io("run", &program))?;
    if output.status.success() {
        return Ok(());
    }
    Err(Error::new(String::from_utf8_lossy(&output.stderr).trim()))
}
