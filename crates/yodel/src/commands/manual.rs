use std::io::stdout;

use clap::CommandFactory;
use yodel_core::{Error, Exit, Result};

use crate::Cli;

/// Print completions for a shell, the man page, or the reference of all commands
#[derive(clap::Subcommand)]
pub enum Generate {
    /// Print completions for a shell
    #[command(after_help = "Example:\n  yodel generate completions zsh > ~/.zfunc/_yodel")]
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    #[command(after_help = "Example:\n  yodel generate man > yodel.1")]
    Man,
    /// Print every command's help as Markdown
    #[command(after_help = "Example:\n  yodel generate reference > commands.md")]
    Reference,
}

impl Generate {
    pub fn run(self) -> Result<Exit> {
        use std::io::Write;
        let (mut command, mut text) = (Cli::command().term_width(100), Vec::new());
        let failed = |cause: std::io::Error| Error::new(format!("cannot print: {cause}"));
        match self {
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut command, "yodel", &mut text)
            }
            Self::Man => clap_mangen::Man::new(command).render(&mut text).map_err(failed)?,
            Self::Reference => {
                command.build();
                text = format!(
                    "# Commands\n\nWritten by `yodel generate reference`.\n{}",
                    reference(&mut command)
                )
                .into_bytes();
            }
        }
        stdout().write_all(&text).map_err(failed).map(|()| Exit::Done)
    }
}

fn reference(command: &mut clap::Command) -> String {
    let name = command.get_bin_name().unwrap_or("yodel").to_owned();
    let own =
        format!("\n## {name}\n\n```\n{}\n```\n", command.render_help().to_string().trim_end());
    command
        .get_subcommands_mut()
        .filter(|inner| inner.get_name() != "help")
        .fold(own, |text, inner| text + &reference(inner))
}
