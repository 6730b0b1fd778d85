//! The commands that operate a rack's boards and daemon. They are built only for Linux.

mod boards;
mod box_check;
mod control;
pub(crate) mod daemon;
mod doctor;
mod flash;
mod hoppers;
pub(crate) mod installed;
mod open;
mod selftest;
mod start;
pub(crate) mod status;
mod virtual_board;

use crate::options::SocketArgs;
use crate::output::OutputFormat;
use anyhow::Result;
use operant_session::runtime::SessionCommand;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run the rack's chambers
    Daemon(daemon::Args),
    /// Check that this PC is fit to run a rack, and say how to mend what is not
    Doctor(doctor::Args),
    /// List the boards that are plugged in, by id
    Boards,
    /// Put this release's firmware on a board, or on all of them
    Flash(flash::Args),
    /// Stand in for a board and its chamber, behind a pseudo-terminal
    VirtualBoard(virtual_board::Args),
    /// Time a board through a wire from output 1 to input 1, with its chamber unplugged
    Selftest(selftest::Args),
    /// Check an empty chamber: work each output, and wait for each input
    Test(box_check::Args),
    /// Work one output of an empty chamber, and watch its inputs
    Work(box_check::ManualOutputArgs),
    /// Start a session
    Start(start::Args),
    /// Show what each chamber is doing
    Status(status::Args),
    /// Open the live page in a browser
    Open(open::Args),
    /// Show how many pellets each feeder has used since its hopper was refilled
    Hoppers(SocketArgs),
    /// Record that a hopper has been refilled
    Refill(hoppers::RefillArgs),
    /// End a session now
    Stop(control::SessionArgs),
    /// Disarm a chamber or end a check, but leave a session that has begun
    Cancel(control::SessionArgs),
    /// Put away a chamber's reminders of what went wrong
    Acknowledge(control::ChamberArgs),
    /// Make a chamber safe and stop its session's clocks
    Pause(control::SessionArgs),
    /// Go on with a paused or interrupted session
    Resume(control::SessionArgs),
    /// Give a free pellet, or one pulse of a named device, such as a priming infusion
    Feed(control::FeedArgs),
    /// Put a note in a running session's log
    Note(control::NoteArgs),
    /// Change a parameter of a running session
    Set(control::SetParameterArgs),
}

/// Runs `command`, and prints its result in `format`.
pub(crate) fn run(command: Command, format: OutputFormat) -> Result<()> {
    match command {
        Command::Daemon(args) => daemon::run(args),
        Command::Doctor(args) => doctor::run(args, format),
        Command::Boards => boards::run(format),
        Command::Flash(args) => flash::run(args, format),
        Command::VirtualBoard(args) => virtual_board::run(args, format),
        Command::Selftest(args) => selftest::run(args, format),
        Command::Test(args) => box_check::run(args, format),
        Command::Work(args) => box_check::drive_output(args, format),
        Command::Start(args) => start::run(args, format),
        Command::Status(args) => status::run(args, format),
        Command::Open(args) => open::run(args, format),
        Command::Hoppers(socket) => hoppers::print_hoppers(socket, format),
        Command::Refill(args) => hoppers::record_refill(args, format),
        Command::Stop(args) => control::end_session(args, SessionCommand::Stop, format),
        Command::Cancel(args) => control::end_session(args, SessionCommand::Cancel, format),
        Command::Acknowledge(args) => control::acknowledge_reminders(args, format),
        Command::Pause(args) => control::control_session(args, SessionCommand::Pause, format),
        Command::Resume(args) => control::control_session(args, SessionCommand::Resume, format),
        Command::Feed(args) => control::pulse_dispenser(args, format),
        Command::Note(args) => control::add_note(args, format),
        Command::Set(args) => control::set_parameter(args, format),
    }
}
