//! Builds the top-level `--help`, which lists the commands under headings.
//!
//! Commands are listed in the order of their declaration, and a heading covers every command from
//! its first to the next heading's first.

use clap::Command;
use clap::builder::styling::Style;

/// A heading in the list of commands.
struct Section {
    heading: &'static str,
    first_command: &'static str,
}

const SECTIONS: [Section; 7] = [
    Section {
        heading: "Begin",
        first_command: "demo",
    },
    Section {
        heading: "Write protocols and studies",
        first_command: "check",
    },
    Section {
        heading: "Set up a rack",
        first_command: "daemon",
    },
    Section {
        heading: "Look after the chambers",
        first_command: "test",
    },
    Section {
        heading: "During a session",
        first_command: "stop",
    },
    Section {
        heading: "Keep subjects' records",
        first_command: "weigh",
    },
    Section {
        heading: "Look at the results",
        first_command: "review",
    },
];
/// The commands that are listed first, and are omitted from their own sections.
const DAILY_COMMANDS: [&str; 5] = ["today", "weigh", "start", "status", "review"];
const FOOTER: &str = "`operant COMMAND --help` says more. The exit code is 0 for success, 1 for \
    a failure\nor a failed check, and 2 for a command line that makes no sense.";

/// Returns `command` with a help template that groups its subcommands under headings.
pub(crate) fn add_command_headings(command: Command) -> Command {
    let heading_style = *command.get_styles().get_header();
    let name_style = *command.get_styles().get_literal();

    let mut command_list = format_heading("Every day", heading_style);
    for name in DAILY_COMMANDS {
        if let Some(subcommand) = command.find_subcommand(name) {
            command_list += &format_entry(subcommand, name_style);
        }
    }
    for subcommand in command.get_subcommands() {
        if subcommand.is_hide_set() {
            continue;
        }
        let name = subcommand.get_name();
        if let Some(section) = SECTIONS
            .iter()
            .find(|section| section.first_command == name)
        {
            command_list += &format_heading(section.heading, heading_style);
        }
        if !DAILY_COMMANDS.contains(&name) {
            command_list += &format_entry(subcommand, name_style);
        }
    }
    let options_heading = format_heading("Options", heading_style);
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n{command_list}{options_heading}{{options}}\n\n{FOOTER}"
    ))
}

fn format_heading(heading: &str, style: Style) -> String {
    format!("\n{style}{heading}:{style:#}\n")
}

/// Returns the line with the name and description of `subcommand`.
fn format_entry(subcommand: &Command, name_style: Style) -> String {
    let name = subcommand.get_name();
    let description = subcommand.get_about().unwrap_or_default();
    format!("  {name_style}{name:<20}{name_style:#}{description}\n")
}
