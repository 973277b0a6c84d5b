//! A server that does not outlive this process.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};

use yodel_core::{Error, Result, Scratch, local};

use super::{Cluster, Installation, unprivileged};

/// Waits for the end of its input, which comes however this process ends, `kill -9` included.
const WATCHDOG: &str = r#"read -r _; "$1" stop --mode immediate --pgdata "$2/data"; rm -rf "$2""#;

/// Nothing in it has to survive the machine.
const FAST: &str = "fsync = off\nfull_page_writes = off\nautovacuum = off\n\
    max_locks_per_transaction = 1024\n";

pub struct Throwaway {
    pub cluster: Cluster,
    watchdog: Child,
}

impl Throwaway {
    /// Makes an empty server in a temporary folder, with a port that is free now.
    pub fn create(installation: Installation) -> Result<Self> {
        // Not `TMPDIR`: a socket's path is short, and `nobody` must be able to reach it.
        let parent = Path::new("/tmp");
        let port = local::free_port()?;
        let folder = tempfile::Builder::new()
            .prefix("yodel-postgres-")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(parent)
            .map_err(Error::io("create a folder in", parent))?;
        let shell = Path::new("/bin/sh");
        let watchdog = unprivileged(shell)?
            .args(["-c", WATCHDOG, "watchdog"])
            .args([&installation.program("pg_ctl"), folder.path()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // A group of its own keeps the terminal's Ctrl-C from it.
            .process_group(0)
            .spawn()
            .map_err(Error::io("run", shell))?;
        let server =
            Self { cluster: Cluster { installation, folder: folder.keep(), port }, watchdog };
        server.cluster.create()?;
        Ok(server)
    }

    /// As [`Cluster::start`].
    pub fn start(&self, settings: &str) -> Result<()> {
        self.cluster.start(&format!("{FAST}{settings}"))
    }
}

impl Scratch for Throwaway {
    fn url(&self) -> String {
        self.cluster.socket_url()
    }
}

impl Drop for Throwaway {
    fn drop(&mut self) {
        // `wait` closes the watchdog's input first.
        let _ = self.watchdog.wait();
    }
}
