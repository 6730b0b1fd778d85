//! The commands that act on one chamber's session, through the daemon.

use crate::options::{SocketArgs, parse_setting};
use crate::output::{OutputFormat, print_result};
use anyhow::Result;
use operant_api::{ChamberStatus, FinishedSession, Request, SessionTarget};
use operant_protocol::Setting;
use operant_session::log::SubjectId;
use operant_session::runtime::SessionCommand;

#[derive(Debug, clap::Args)]
pub(crate) struct ChamberArgs {
    /// The chamber's name in the rack file
    chamber: String,
    #[command(flatten)]
    socket: SocketArgs,
}

#[derive(Debug, clap::Args)]
pub(crate) struct SessionArgs {
    #[command(flatten)]
    location: ChamberArgs,
    /// Do nothing unless this animal is the one in the chamber
    #[arg(long, value_name = "NAME")]
    subject: Option<SubjectId>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct FeedArgs {
    #[command(flatten)]
    session: SessionArgs,
    /// The dispenser to pulse [default: the first that gives food]
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct NoteArgs {
    #[command(flatten)]
    session: SessionArgs,
    /// What to write
    #[arg(required = true)]
    text: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct SetParameterArgs {
    #[command(flatten)]
    session: SessionArgs,
    /// The parameter and its new value. Intervals and ratios already drawn keep theirs
    #[arg(value_name = "NAME=VALUE", value_parser = parse_setting)]
    setting: Setting,
}

/// Runs `operant feed`.
pub(super) fn pulse_dispenser(args: FeedArgs, format: OutputFormat) -> Result<()> {
    control_session(
        args.session,
        SessionCommand::ManualDelivery(args.device),
        format,
    )
}

/// Runs `operant note`.
pub(super) fn add_note(args: NoteArgs, format: OutputFormat) -> Result<()> {
    control_session(
        args.session,
        SessionCommand::AddNote(args.text.join(" ")),
        format,
    )
}

/// Runs `operant set`.
pub(super) fn set_parameter(args: SetParameterArgs, format: OutputFormat) -> Result<()> {
    let Setting { name, value, .. } = args.setting;
    control_session(
        args.session,
        SessionCommand::SetParameter { name, value },
        format,
    )
}

/// Sends `command`, which does not end the session, and prints the chamber's state afterwards.
pub(super) fn control_session(
    args: SessionArgs,
    command: SessionCommand,
    format: OutputFormat,
) -> Result<()> {
    let confirmation = match &command {
        SessionCommand::ManualDelivery(_) => "gave one pulse; ".into(),
        SessionCommand::AddNote(_) => "noted; ".into(),
        SessionCommand::SetParameter { name, value } => format!("{name} is now {value}; "),
        _ => String::new(),
    };
    let status = send_command(args, command)?;
    print_result(format, &status, |status| {
        let mut text = format!("chamber {}: {confirmation}{}", status.chamber, status.state);
        if let Some(subject) = status.current_subject() {
            text += &format!(" ({subject})");
        }
        text + "\n"
    })
}

/// Sends `command`, which stops or cancels the session, and prints its summary if it had started.
pub(super) fn end_session(
    args: SessionArgs,
    command: SessionCommand,
    format: OutputFormat,
) -> Result<()> {
    let status = send_command(args, command)?;
    let chamber = &status.chamber;
    match &status.last_session {
        Some(session) => print_result(format, session, |session| {
            format_finished_session(chamber, session)
        }),
        None => print_result(format, &status, |_| {
            format!("chamber {chamber}: disarmed; no session was started\n")
        }),
    }
}

/// Acknowledges all of a chamber's reminders, and prints them.
pub(super) fn acknowledge_reminders(args: ChamberArgs, format: OutputFormat) -> Result<()> {
    let request = Request::AcknowledgeReminders {
        chamber: args.chamber,
        reminders: None,
    };
    let reminders: Vec<String> = args.socket.send_request(&request)?;
    print_result(format, &reminders, |reminders| {
        reminders
            .iter()
            .map(|reminder| format!("acknowledged: {reminder}\n"))
            .collect()
    })
}

/// Sends `command` to the session that `args` names, and returns its chamber's status afterwards.
fn send_command(args: SessionArgs, command: SessionCommand) -> Result<ChamberStatus> {
    let target = SessionTarget {
        chamber: args.location.chamber,
        subject: args.subject,
        session_directory: None,
    };
    let request = Request::ControlSession {
        target,
        control: command,
    };
    args.location.socket.send_request(&request)
}

fn format_finished_session(chamber: &str, session: &FinishedSession) -> String {
    let info = &session.info;
    let fits = session.fit_summary.as_deref().unwrap_or("still running");
    format!(
        "chamber {chamber}: {} on {}\n{}  fits        {fits}\n  files       {}\n",
        info.subject, info.protocol, session.summary, info.directory
    )
}
