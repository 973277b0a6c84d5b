//! The other tools, as `scripts/setup bench` installs them. Each runs in a project's folder.

use std::process::Command;

use yodel_core::local::tools_folder;
use yodel_testkit::Project;

/// Reads its migrations from `atlas/`.
pub fn atlas(project: &Project, arguments: &[&str]) -> Command {
    let mut atlas = tool(project, "atlas/bin/atlas", arguments);
    let quiet = ["UPDATE_NOTIFIER", "ANON_TELEMETRY", "UPGRADE_SUGGESTIONS"];
    atlas.envs(quiet.map(|name| (format!("ATLAS_NO_{name}"), "true")));
    if arguments[0] == "migrate" {
        atlas.args(["--dir", "file://atlas"]);
    }
    atlas
}

/// Reads its migrations from `dbmate/`.
pub fn dbmate(project: &Project, url: &str, action: &str) -> Command {
    let arguments = ["--url", url, "--migrations-dir", "dbmate", "--no-dump-schema", action];
    tool(project, "peers/bin/dbmate", &arguments)
}

pub fn squawk(project: &Project, arguments: &[&str]) -> Command {
    tool(project, "peers/bin/squawk", arguments)
}

pub fn results(project: &Project, arguments: &[&str]) -> Command {
    tool(project, "peers/bin/results", arguments)
}

fn tool(project: &Project, path: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(tools_folder().join(path));
    command.args(arguments).current_dir(project.path()).env("HOME", project.path());
    command
}
