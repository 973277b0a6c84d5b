//! The password file and the service file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use yodel_core::{Error, Result};

use super::options::Variables;

/// Whether a file with a secret is closed to other users. As in libpq, root's may let a group read.
pub fn is_private(path: &Path) -> bool {
    fs::metadata(path)
        .is_ok_and(|file| file.mode() & if file.uid() == 0 { 0o037 } else { 0o077 } == 0)
}

/// The password on the first line that matches a host, port, database and user.
pub fn password(file: &str, wanted: [&str; 4]) -> Option<String> {
    let mut lines =
        file.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
    lines.find_map(|mut line| {
        for wanted in wanted {
            let (value, rest) = field(line);
            if value != wanted && !line.starts_with("*:") {
                return None;
            }
            line = rest?;
        }
        Some(field(line).0)
    })
}

/// The text up to the first `:` that is not escaped, and what follows it.
fn field(line: &str) -> (String, Option<&str>) {
    let (mut value, mut rest) = (String::new(), line.chars());
    while let Some(next) = rest.next() {
        match next {
            ':' => return (value, Some(rest.as_str())),
            '\\' => value.push(rest.next().unwrap_or('\\')),
            _ => value.push(next),
        }
    }
    (value, None)
}

/// The options of a service, from the user's service file or else the system's.
pub fn service(name: &str, variables: Variables) -> Result<Vec<(String, String)>> {
    let within = |variable, file| variables(variable).map(|folder| Path::new(&folder).join(file));
    let own = variables("PGSERVICEFILE").map(PathBuf::from).or(within("HOME", ".pg_service.conf"));
    let header = format!("[{name}]");
    for path in own.into_iter().chain(within("PGSYSCONFDIR", "pg_service.conf")) {
        let text = fs::read_to_string(&path).unwrap_or_default();
        let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        if !lines.any(|(line, _)| line == header) {
            continue;
        }
        return lines
            .take_while(|(line, _)| !line.starts_with('['))
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
            .map(|(line, number)| match line.split_once('=') {
                Some((key, value)) if key != "service" => Ok((key.to_owned(), value.to_owned())),
                _ => Err(Error::new(format!("{}:{number}: expected option=value", path.display()))),
            })
            .collect();
    }
    Err(Error::new(format!("the service `{name}` is not defined"))
        .hint("define it in ~/.pg_service.conf, or in the file that PGSERVICEFILE names"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_line_gives_the_password() {
        let file = "# h:1:d:u:no\r\nh:2:d:u:port\r\n\\*:1:d:u:star\r\nh:1:d\r\n\
                    h:*:d:u:a\\:b\\\\:rest\r\n*:*:*:u:any\r\n";
        assert_eq!(password(file, ["h", "1", "d", "u"]).unwrap(), "a:b\\");
        assert_eq!(password(file, ["x", "1", "d", "u"]).unwrap(), "any");
        assert_eq!(password(file, ["h", "1", "d", "v"]), None);
    }
}
