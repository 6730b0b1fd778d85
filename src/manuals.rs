//! `operant manuals`, which writes man pages and shell completions for packagers.

use super::output::create_output_directory;
use anyhow::Result;
use clap_complete::Shell;
use std::path::PathBuf;

/// Each shell, with the subdirectory of `/usr/share` that holds its completions.
const COMPLETION_DIRECTORIES: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Fish, "fish/vendor_completions.d"),
    (Shell::Zsh, "zsh/vendor-completions"),
];

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The folder to fill, laid out like /usr/share
    #[arg(value_name = "DIR")]
    share_directory: PathBuf,
}

/// Writes the man pages and completions of `command`, which is the whole command line's parser.
pub(crate) fn run(args: Args, mut command: clap::Command) -> Result<()> {
    let man_directory = args.share_directory.join("man/man1");
    create_output_directory(&man_directory)?;
    clap_mangen::generate_to(command.clone(), man_directory)?;
    for (shell, subdirectory) in COMPLETION_DIRECTORIES {
        let directory = args.share_directory.join(subdirectory);
        create_output_directory(&directory)?;
        clap_complete::generate_to(shell, &mut command, "operant", directory)?;
    }
    Ok(())
}
