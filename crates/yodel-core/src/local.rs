//! What every emulator needs of this machine: folders, ports, and servers that end with yodel.

use std::env;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::{Error, Result};

/// Where `scripts/setup` installs database engines.
pub fn tools_folder() -> PathBuf {
    folder("YODEL_TOOLS", "/opt/yodel-tools", "XDG_CACHE_HOME", ".cache", "yodel-tools")
}

/// Where the emulator called `name` keeps its data between runs.
pub fn state_folder(name: &str) -> PathBuf {
    folder("YODEL_STATE", "/var/lib/yodel", "XDG_STATE_HOME", ".local/state", "yodel").join(name)
}

/// Root's folders are outside its home, which a server that drops its privileges cannot enter.
fn folder(variable: &str, for_root: &str, xdg: &str, in_home: &str, name: &str) -> PathBuf {
    let path_in = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    path_in(variable).unwrap_or_else(|| {
        if rustix::process::geteuid().is_root() {
            return for_root.into();
        }
        path_in(xdg).unwrap_or_else(|| env::home_dir().unwrap_or_default().join(in_home)).join(name)
    })
}

/// A loopback port on which nothing listens at this moment.
pub fn free_port() -> Result<u16> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .and_then(|listener| listener.local_addr())
        .map(|address| address.port())
        .map_err(|cause| Error::new(format!("cannot find a free port: {cause}")))
}

/// Whether another program has this loopback port. Asks the system, never the program.
pub fn port_is_taken(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err()
}

/// Whether a URL's host is where an emulator listens.
pub fn is_loopback(host: &str) -> bool {
    host == "127.0.0.1" || host.eq_ignore_ascii_case("localhost")
}

/// Ends a server and removes its folder when dropped, or when this process dies in any way.
pub struct Tether {
    server: Child,
    watcher: Child,
}

impl Tether {
    /// `signal` is a name such as `KILL`.
    pub fn new(mut server: Child, signal: &str, folder: &Path) -> Result<Self> {
        // The watcher's input closes with this process. It waits a bounded time for the server,
        // because an orphan that nobody reaps looks alive for ever.
        const WATCH: &str = r#"read -r _; kill -s "$1" "$2"; tries=0
            while kill -0 "$2" && [ $((tries += 1)) -le 40 ]; do sleep 0.05; done; rm -rf "$3""#;
        let watcher = Command::new("sh")
            .args(["-c", WATCH, "yodel-tether", signal, &server.id().to_string()])
            .arg(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        match watcher {
            Ok(watcher) => Ok(Self { server, watcher }),
            Err(cause) => {
                let _ = server.kill().and_then(|()| server.wait());
                Err(Error::new(format!("cannot run sh: {cause}")))
            }
        }
    }

    pub fn server(&mut self) -> &mut Child {
        &mut self.server
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        drop(self.watcher.stdin.take());
        let _ = self.server.wait();
        let _ = self.watcher.wait();
    }
}
