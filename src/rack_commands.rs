//! Lets a build for Windows or macOS recognise the rack's commands, and say that they need Linux.

use anyhow::{Result, bail};
use clap::{Arg, ArgMatches, Command};

/// The name of each variant of `rack::Command`.
const RACK_COMMAND_NAMES: [&str; 21] = [
    "daemon",
    "doctor",
    "boards",
    "flash",
    "virtual-board",
    "selftest",
    "test",
    "work",
    "start",
    "status",
    "open",
    "hoppers",
    "refill",
    "stop",
    "cancel",
    "acknowledge",
    "pause",
    "resume",
    "feed",
    "note",
    "set",
];

/// Adds a hidden subcommand, which accepts any arguments, for each rack command that is missing.
pub(crate) fn add_placeholders(mut command: Command) -> Command {
    for name in RACK_COMMAND_NAMES {
        if command.find_subcommand(name).is_none() {
            let arguments = Arg::new("arguments")
                .num_args(0..)
                .allow_hyphen_values(true);
            let placeholder = Command::new(name)
                .hide(true)
                .disable_help_flag(true)
                .arg(arguments);
            command = command.subcommand(placeholder);
        }
    }
    command
}

/// Fails if `matches` names a rack command and this is not a build for Linux.
pub(crate) fn ensure_available(matches: &ArgMatches) -> Result<()> {
    if !cfg!(target_os = "linux")
        && let Some(name) = matches.subcommand_name()
        && RACK_COMMAND_NAMES.contains(&name)
    {
        bail!("`operant {name}` needs Linux: run it on the rack's PC");
    }
    Ok(())
}
