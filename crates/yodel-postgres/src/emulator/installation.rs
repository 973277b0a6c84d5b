//! Finds PostgreSQL's programs, which most systems keep off `PATH`.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use yodel_core::local::tools_folder;
use yodel_core::{Error, Result};

/// Names the one `bin` folder to use.
const CHOICE: &str = "YODEL_POSTGRES_BIN";

/// Where packages keep a folder per version, and how its name starts.
const PACKAGED: [(&str, &str); 4] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql@"),
    ("/usr/local/opt", "postgresql@"),
];

#[derive(Clone, Debug)]
pub struct Installation {
    bin: PathBuf,
    pub major: u32,
    /// Such as `18.6`.
    pub version: String,
}

impl Installation {
    pub fn newest() -> Result<Self> {
        let newest = Self::all()?.into_iter().max_by_key(|found| found.major);
        newest.ok_or_else(|| missing("PostgreSQL's server"))
    }

    pub fn of_major(major: u32) -> Result<Self> {
        let found = Self::all()?.into_iter().find(|found| found.major == major);
        found.ok_or_else(|| missing(&format!("PostgreSQL {major}")))
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.bin.join(name)
    }

    fn all() -> Result<Vec<Self>> {
        if let Some(bin) = env::var_os(CHOICE).filter(|bin| !bin.is_empty()).map(PathBuf::from) {
            let chosen = Self::at(&bin).ok_or_else(|| {
                Error::new(format!(
                    "{CHOICE} is {}, which holds no PostgreSQL server",
                    bin.display()
                ))
                .hint("set it to the folder that holds `postgres`, `initdb` and `pg_ctl`")
            })?;
            return Ok(vec![chosen]);
        }
        let on_path = which::which("initdb").ok().and_then(|initdb| initdb.canonicalize().ok());
        let folders = PACKAGED
            .iter()
            .flat_map(|(parent, prefix)| versions_in(Path::new(parent), prefix))
            .chain(versions_in(&tools_folder(), "postgresql-"))
            .chain(on_path.and_then(|initdb| initdb.parent().map(Path::to_owned)));
        Ok(folders.filter_map(|bin| Self::at(&bin)).collect())
    }

    fn at(bin: &Path) -> Option<Self> {
        // "postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)"
        let printed = Command::new(bin.join("postgres")).arg("--version").output().ok()?.stdout;
        let version = String::from_utf8(printed).ok()?.split_whitespace().nth(2)?.to_owned();
        let major = version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
        Some(Self { bin: std::path::absolute(bin).ok()?, major, version })
    }
}

fn versions_in(parent: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let versions = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    versions.map(|entry| entry.path().join("bin")).collect()
}

fn missing(what: &str) -> Error {
    Error::new(format!("{what} is not installed"))
        .hint("install it: `sudo apt-get install postgresql`, or `brew install postgresql@18`")
        .hint(format!("or set {CHOICE} to the folder that holds `postgres` and `initdb`"))
}
