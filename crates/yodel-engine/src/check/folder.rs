//! Another tool's folder, as up migrations in the order in which that tool runs them.

use std::fs;
use std::path::Path;

use walkdir::WalkDir;
use yodel_core::config::Tool;
use yodel_core::{Error, Result, Source};

use super::CheckOptions;
use super::flyway::Flyway;
use crate::Project;

/// Where the tools keep their migrations unless they are told otherwise.
const USUAL_FOLDERS: [&str; 4] =
    ["db/migrations", "migrations", "src/main/resources/db/migration", "sql"];

pub(super) struct Folder {
    pub tool: Tool,
    pub files: Vec<Foreign>,
    /// What the tool runs before each file.
    pub preamble: Vec<String>,
}

/// An up migration. What the tool would not send is blanked, so that lines keep their numbers.
pub(super) struct Foreign {
    pub source: Source,
    pub transaction: Transaction,
}

/// When the tool runs a file in one transaction.
#[derive(Clone, Copy)]
pub(super) enum Transaction {
    Always,
    Never,
    /// It sends the file as one query, which the server makes a transaction of.
    OfSeveral,
    /// Unless the server would refuse each of its statements there.
    UnlessAllRefuse,
    UnlessAnyRefuses,
}

/// A migration's number, in parts. Each part is its length and digits, so any size compares.
pub(super) type Version = Vec<(usize, String)>;

pub(super) fn read(project: &Project, options: &CheckOptions) -> Result<Folder> {
    let (root, settings) = (&project.root, &project.config.check);
    let flyway = Flyway::configured(root)?;
    let tool = options.tool.or(settings.tool);
    let directories = match (&options.directory, &settings.dir) {
        (Some(typed), _) => vec![typed.canonicalize().map_err(Error::io("open", typed))?],
        (None, Some(configured)) => vec![root.join(configured)],
        (None, None) if !flyway.locations().is_empty() => {
            flyway.locations().iter().map(|location| root.join(location)).collect()
        }
        (None, None) => {
            let usual = USUAL_FOLDERS.iter().map(|name| root.join(name)).find(|path| path.is_dir());
            vec![usual.ok_or_else(|| {
                Error::new(format!("there is no {} folder here", USUAL_FOLDERS.join(" or ")))
                    .hint("name the folder: `yodel check <dir>`")
            })?]
        }
    };
    let (mut near, mut all) = (Vec::new(), Vec::new());
    for directory in &directories {
        fs::read_dir(directory).map_err(Error::io("read", directory))?;
        let entries = WalkDir::new(directory).min_depth(1).follow_links(true).sort_by_file_name();
        let is_shown =
            |entry: &walkdir::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in entries.into_iter().filter_entry(is_shown) {
            let entry = entry.map_err(Error::io("read", directory))?;
            let path = entry.path().strip_prefix(root).unwrap_or(entry.path());
            let path = path.to_string_lossy().into_owned();
            if entry.file_type().is_file() {
                near.extend((entry.depth() == 1).then(|| path.clone()));
                all.push(path);
            }
        }
    }
    let nothing = |what: String| {
        Error::new(format!("{} holds no migrations of {what}", directories[0].display()))
            .hint("name the folder and the tool: `yodel check <dir> --tool <tool>`")
            .hint("for yodel's own migrations, run `yodel lint`")
    };
    let tool = match tool {
        Some(tool) => tool,
        None => detect(root, &near, &all, &flyway)?
            .ok_or_else(|| nothing("golang-migrate, goose, dbmate or Flyway".to_owned()))?,
    };
    // Only Flyway looks into subfolders.
    let (files, preamble) = match tool {
        Tool::Flyway => (flyway.read(root, &all)?, flyway.preamble(project.config.dialect)),
        _ => (numbered(root, &near, tool)?, Vec::new()),
    };
    if files.is_empty() {
        return Err(nothing(tool.to_string()));
    }
    Ok(Folder { tool, files, preamble })
}

fn detect(root: &Path, near: &[String], all: &[String], flyway: &Flyway) -> Result<Option<Tool>> {
    if near.iter().any(|path| path.ends_with(".up.sql")) {
        return Ok(Some(Tool::GolangMigrate));
    }
    for path in near.iter().filter(|path| path.ends_with(".sql")) {
        let text = Source::read(root, path)?.text;
        let marks = |tool: &Tool| text.lines().any(|line| annotation(line, *tool).is_some());
        if let Some(tool) = [Tool::Goose, Tool::Dbmate].into_iter().find(marks) {
            return Ok(Some(tool));
        }
    }
    Ok(all.iter().any(|path| flyway.recognises(path)).then_some(Tool::Flyway))
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `None` unless every part is a number. Zeros that lead a part or end the whole do not count.
pub(super) fn version(text: &str) -> Option<Version> {
    let part = |digits: &str| {
        let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        let digits = digits.trim_start_matches('0');
        is_number.then(|| (digits.len(), digits.to_owned()))
    };
    let mut parts: Version = text.split(['.', '_']).map(part).collect::<Option<_>>()?;
    while parts.pop_if(|(length, _)| *length == 0).is_some() {}
    Some(parts)
}

/// Sorts by version, and refuses two files that have the same.
pub(super) fn in_order(files: &mut [(Version, &str)]) -> Result<()> {
    files.sort();
    match files.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(pair) => {
            Err(Error::new(format!("{} and {} have the same version", pair[0].1, pair[1].1))
                .hint("give the one that has not run yet a new version"))
        }
        None => Ok(()),
    }
}

pub(super) fn not_sql(path: &str) -> Error {
    Error::new(format!("{path} is a migration in code, and yodel reads only SQL"))
        .hint("write it as SQL, or check a folder without it")
}

/// The files of the tools whose names start with a number.
fn numbered(root: &Path, paths: &[String], tool: Tool) -> Result<Vec<Foreign>> {
    let mut files = Vec::new();
    for path in paths {
        let name = file_name(path);
        let digits = name.len() - name.trim_start_matches(|c: char| c.is_ascii_digit()).len();
        let Some(version) = version(&name[..digits]) else { continue };
        if tool == Tool::Goose && name.ends_with(".go") && !name.ends_with("_test.go") {
            return Err(not_sql(path));
        }
        if name.ends_with(if tool == Tool::GolangMigrate { ".up.sql" } else { ".sql" }) {
            files.push((version, path.as_str()));
        }
    }
    in_order(&mut files)?;
    if tool == Tool::Dbmate {
        // dbmate orders by name, so 10 runs before 2.
        files.sort_by_key(|(_, path)| *path);
    }
    let read = |(_, path): &(Version, &str)| match Source::read(root, path)? {
        source if tool == Tool::GolangMigrate => {
            Ok(Foreign { source, transaction: Transaction::OfSeveral })
        }
        source => up_section(&source, tool),
    };
    files.iter().map(read).collect()
}

/// What follows `-- +goose` or `-- migrate:` on a line, in lower case.
fn annotation(line: &str, tool: Tool) -> Option<String> {
    let mark = if tool == Tool::Goose { "+goose " } else { "migrate:" };
    Some(line.trim().strip_prefix("--")?.trim_start().strip_prefix(mark)?.trim().to_lowercase())
}

fn up_section(source: &Source, tool: Tool) -> Result<Foreign> {
    let (mut text, mut transaction) = (String::new(), Transaction::Always);
    let (mut is_up, mut has_up, mut is_down) = (false, false, false);
    for line in source.text.lines() {
        let annotation = annotation(line, tool).unwrap_or_default();
        match annotation.split_whitespace().collect::<Vec<_>>()[..] {
            ["up", ref options @ ..] => {
                (is_up, has_up, is_down) = (true, true, false);
                if options.contains(&"transaction:false") {
                    transaction = Transaction::Never;
                }
            }
            // These end a statement, whether or not it has its `;`.
            ["down", ..] => (is_up, is_down, text) = (false, true, text + ";"),
            ["statementend"] => text.push(';'),
            ["no", "transaction"] => transaction = Transaction::Never,
            // A silence may open the file.
            _ if is_up || (!is_down && line.trim_start().starts_with("--")) => text += line,
            _ => {}
        }
        text.push('\n');
    }
    if !has_up {
        let mark = if tool == Tool::Goose { "-- +goose Up" } else { "-- migrate:up" };
        return Err(Error::new(format!("this file has no `{mark}` line")).at(source.place(0)));
    }
    Ok(Foreign { source: Source::new(&source.path, text), transaction })
}
