//! `operant start`, which asks the daemon to start or arm one session, or those of a squad.

use crate::options::{SocketArgs, VariationArgs, parse_grams};
use crate::output::{OutputFormat, print_result, print_warnings};
use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use operant_api::{
    Client, Request, SessionStartRequest, SquadStartRequest, StartAttempt, StartOutcome,
    StartedSession,
};
use operant_protocol::library;
use operant_session::log::SubjectId;
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The chamber's name in the rack file
    #[arg(required_unless_present = "squad")]
    chamber: Option<String>,
    /// The animal's name
    #[arg(long, value_name = "NAME", required_unless_present = "squad")]
    subject: Option<SubjectId>,
    /// Start everyone in this squad who is due, each in their own chamber
    #[arg(long, value_name = "N", conflicts_with_all = ["chamber", "subject", "protocol", "weight", "override_reason", "VariationArgs"])]
    squad: Option<u16>,
    /// The squad's study, if several have one of that number
    #[arg(long, value_name = "NAME", requires = "squad")]
    study: Option<String>,
    /// Wait to start until this device is worked, or for any `response`
    #[arg(long, value_name = "DEVICE")]
    on: Option<String>,
    /// A protocol file, or the name of a built-in protocol [default: what the subject's study calls for]
    #[arg(long, value_name = "FILE")]
    protocol: Option<PathBuf>,
    /// Record the animal's weight first
    #[arg(long, value_name = "GRAMS", value_parser = parse_grams)]
    weight: Option<f64>,
    /// Start in spite of the study's objections, and put this reason on the record
    #[arg(long = "override", value_name = "REASON")]
    override_reason: Option<String>,
    #[command(flatten)]
    variation: VariationArgs,
    #[command(flatten)]
    socket: SocketArgs,
}

/// Starts the session or the squad; fails if the daemon refuses any subject.
pub(super) fn run(args: Args, format: OutputFormat) -> Result<()> {
    let client = args.socket.create_client()?;
    if let Some(squad_number) = args.squad {
        let request = SquadStartRequest {
            squad_number,
            study: args.study,
            expected_subjects: None,
            start_trigger: args.on,
        };
        return start_squad(&client, request, format);
    }
    let request = Request::StartSession(build_start_request(args)?);
    let session: StartedSession = client.send_request(&request)?;
    print_warnings(&session.warnings);
    print_result(format, &session, |session| {
        format!(
            "{}{}\n",
            format_started_session(session),
            session.info.directory
        )
    })
}

/// Returns the request for one session, with the protocol and the yoke that `args` names read in.
fn build_start_request(args: Args) -> Result<SessionStartRequest> {
    let (Some(chamber), Some(subject)) = (args.chamber, args.subject) else {
        bail!("name a chamber and a subject");
    };
    let protocol = match &args.protocol {
        Some(path) => Some(library::load_protocol_argument(path)?.0),
        None => None,
    };
    let master_chamber = args.variation.get_master_chamber();
    let yoked_reinforcers = match master_chamber {
        Some(_) => None,
        None => args.variation.read_master_reinforcers()?,
    };
    Ok(SessionStartRequest {
        chamber,
        subject,
        protocol,
        seed: args.variation.seed,
        settings: args.variation.settings,
        yoked_reinforcers,
        master_chamber,
        weight_grams: args.weight,
        override_reason: args.override_reason,
        start_trigger: args.on,
        ..SessionStartRequest::default()
    })
}

/// Sends `request` and prints the outcome for each subject; then fails if any was refused.
fn start_squad(client: &Client, request: SquadStartRequest, format: OutputFormat) -> Result<()> {
    let attempts: Vec<StartAttempt> = client.send_request(&Request::StartSquad(request))?;
    let mut text = String::new();
    let mut refused_subjects = Vec::new();
    for StartAttempt { subject, outcome } in &attempts {
        match outcome {
            StartOutcome::Started(session) | StartOutcome::Armed(session) => {
                for warning in &session.warnings {
                    eprintln!("warning: {subject}: {warning}");
                }
                text += &format_started_session(session);
            }
            StartOutcome::Refused(cause) => {
                refused_subjects.push(subject);
                text += &format!("REFUSED {subject}: {cause}\n");
            }
        }
    }
    print_result(format, &attempts, |_| text)?;
    ensure!(
        refused_subjects.is_empty(),
        "not started: {}",
        refused_subjects.iter().join(", ")
    );
    Ok(())
}

/// Returns the line that says that `session` was started, or was armed.
fn format_started_session(session: &StartedSession) -> String {
    let chamber = &session.chamber;
    let info = &session.info;
    let mut description = format!("{} on {}", info.subject, info.protocol);
    if let Some(placement) = &info.study {
        description += &match &placement.treatment {
            Some(treatment) => format!(" (phase {}, {treatment})", placement.phase),
            None => format!(" (phase {})", placement.phase),
        };
    }
    match &info.start_trigger {
        Some(trigger) => {
            format!("chamber {chamber}: armed for {description}; starts on {trigger}\n")
        }
        None => format!(
            "chamber {chamber}: started {description}, seed {}\n",
            info.seed
        ),
    }
}
