//! Every fit of `operant fit` must agree with the stored answers of R and SciPy.
//!
//! `tests/reference/README.md` describes the fixtures.

mod fixture;
mod groups;
mod learning;
mod standard;
mod tolerance;

use crate::lab::TestLab;

/// Returns the subcommands that `operant fit --help` lists, except `help`.
fn list_fit_commands() -> Vec<String> {
    let help = TestLab::new(0, "").run_ok("fit --help");
    let (_, after_heading) = help.split_once("Commands:\n").unwrap();
    let (command_list, _) = after_heading.split_once("\n\n").unwrap();
    let mut commands = Vec::new();
    for line in command_list.lines() {
        // A line with a deeper indent continues a description.
        if line.starts_with("   ") {
            continue;
        }
        let command = line.split_whitespace().next().unwrap();
        if command != "help" {
            commands.push(command.to_owned());
        }
    }
    commands
}

#[test]
fn every_fit_has_a_fixture() {
    let commands = list_fit_commands();
    assert!(!commands.is_empty(), "`operant fit --help` lists no fits");
    for command in commands {
        let path = fixture::get_fixture_path(&command);
        assert!(
            path.exists(),
            "`operant fit {command}` has no fixture at {}; add an oracle to \
             tests/checks/record.py and a test to tests/it/reference_results",
            path.display()
        );
    }
}
