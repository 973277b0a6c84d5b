//! Schemas of other projects. They are read from `$YODEL_CORPUS`, by default `../shared/corpus`.

mod clickhouse;
mod postgres;

use std::fs;
use std::path::{Path, PathBuf};

const YODEL: &str = env!("CARGO_BIN_EXE_yodel");

/// The entries of one of its folders, by name.
fn entries(folder: &str) -> Vec<(String, PathBuf)> {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus");
    let folder = std::env::var_os("YODEL_CORPUS").map_or_else(beside, PathBuf::from).join(folder);
    let listed =
        fs::read_dir(&folder).unwrap_or_else(|cause| panic!("{}: {cause}", folder.display()));
    let paths = listed.map(|entry| entry.unwrap().path());
    let mut entries: Vec<_> = paths
        .map(|path| (path.file_stem().unwrap().to_string_lossy().into_owned(), path))
        .collect();
    entries.sort();
    entries
}
