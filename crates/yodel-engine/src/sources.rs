//! Schema files that another program writes, such as an ORM.

use std::fs;
use std::process::{Command, Stdio};

use yodel_core::config::{DialectName, SchemaSource};
use yodel_core::migration::replace_file;
use yodel_core::{Declared, Error, Result, Source};

use crate::Project;

impl Project {
    /// [`Self::declared`], after each source has written its file again.
    pub fn declared_afresh(&self) -> Result<Declared> {
        self.refresh_sources()?;
        self.declared()
    }

    /// Once for each command, however many tenants it has.
    pub(crate) fn refresh_sources(&self) -> Result<()> {
        self.refreshed.get_or_init(|| self.write_sources()).clone()
    }

    fn write_sources(&self) -> Result<()> {
        // A source's command would run before the gate, so such a job takes the committed files.
        if self.pipeline.holds_writer {
            return Ok(());
        }
        for (name, source) in &self.config.sources {
            let sql = self
                .read_source(source)
                .map_err(|error| error.context(format!("source `{name}`")))?;
            let place = source.schema.as_ref().map(|schema| match self.config.dialect {
                DialectName::Postgres => {
                    format!("SET search_path = \"{}\";\n", schema.replace('"', "\"\""))
                }
                DialectName::Clickhouse => {
                    format!("USE `{}`;\n", schema.replace('\\', "\\\\").replace('`', "\\`"))
                }
            });
            let text = format!(
                "-- Written from sources.{name} in yodel.toml. Commit it, and do not edit it.\n{}{}\n",
                place.unwrap_or_default(),
                sql.trim_end()
            );
            let (folder, file) = (self.root.join("schema"), format!("{name}.generated.sql"));
            if fs::read_to_string(folder.join(&file)).ok().as_ref() != Some(&text) {
                fs::create_dir_all(&folder).map_err(Error::io("create", &folder))?;
                replace_file(&folder.join(file), &text)?;
            }
        }
        Ok(())
    }

    fn read_source(&self, source: &SchemaSource) -> Result<String> {
        let sql = match (&source.command, &source.file) {
            (None, Some(file)) => Source::read(&self.root, file)?.text,
            (Some(command), None) => {
                let output = Command::new("sh")
                    .args(["-c", command])
                    .current_dir(&self.root)
                    .stdin(Stdio::null())
                    .stderr(Stdio::inherit())
                    .output();
                let output =
                    output.map_err(|cause| Error::new(format!("cannot start sh: {cause}")))?;
                if !output.status.success() {
                    return Err(Error::new(format!("its command ended with {}", output.status)));
                }
                Source::new(
                    "",
                    String::from_utf8(output.stdout)
                        .map_err(|_| Error::new("its command did not print UTF-8 text"))?,
                )
                .text
            }
            _ => return Err(Error::new("it needs one of `command` and `file`")),
        };
        // Taken at its word, nothing would drop every table.
        if sql.trim().is_empty() { Err(Error::new("it gave no SQL")) } else { Ok(sql) }
    }
}
