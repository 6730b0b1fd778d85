//! `operant test` and `operant work`, which drive the outputs of an empty chamber.
//!
//! The daemon runs each as a session, and these commands follow it by polling the rack's status.

use crate::options::SocketArgs;
use crate::output::{OutputFormat, print_result};
use anyhow::{Context, Result, bail, ensure};
use operant_api::{
    ChamberStatus, Client, ManualOutputRequest, RackStatus, Request, StartedTest,
    TEST_SOUND_ATTENUATION_DB,
};
use operant_session::log::SessionDirectory;
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const DEFAULT_SOUND_DURATION_S: u16 = 20;
/// The default time for which inputs are monitored after an output is driven.
const MONITOR_DURATION_AFTER_OUTPUT_S: u16 = 2;
/// The default time for which inputs are monitored if no output is driven.
const MONITOR_DURATION_WITHOUT_OUTPUT_S: u16 = 60;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The chamber's name in the rack file. It must have no animal in it
    chamber: String,
    /// How long to wait for each input [default: 20]
    #[arg(long, value_name = "SECONDS")]
    wait: Option<u16>,
    /// Instead, play a tone or `noise` for that long, to measure the speaker with a meter
    #[arg(long, value_name = "FREQUENCY", num_args = 0..=1, default_missing_value = "4kHz")]
    sound: Option<String>,
    #[command(flatten)]
    socket: SocketArgs,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ManualOutputArgs {
    /// The chamber's name in the rack file. It must have no animal in it
    chamber: String,
    /// The output to work, as the wiring names it [default: none]
    device: Option<String>,
    /// How long it is on [default: one pulse; or, for a light or a lever, while the inputs are watched]
    #[arg(long = "for", value_name = "DURATION", requires = "device")]
    duration: Option<String>,
    /// How long to watch the inputs afterwards [default: 2, or 60 with no output]
    #[arg(long, value_name = "SECONDS")]
    watch: Option<u16>,
    #[command(flatten)]
    socket: SocketArgs,
}

/// Runs `operant test`: plays a sound if `--sound` was given, and otherwise runs the box check.
pub(super) fn run(args: Args, format: OutputFormat) -> Result<()> {
    let client = args.socket.create_client()?;
    match &args.sound {
        Some(sound) => {
            let duration_s = args.wait.unwrap_or(DEFAULT_SOUND_DURATION_S);
            play_sound(&client, &args.chamber, sound, duration_s, format)
        }
        None => run_box_check(&client, &args.chamber, args.wait, format),
    }
}

/// Runs `operant work`: drives at most one output, monitors the inputs and prints the summary.
pub(super) fn drive_output(args: ManualOutputArgs, format: OutputFormat) -> Result<()> {
    let client = args.socket.create_client()?;
    let chamber = &args.chamber;
    let default_monitor_duration_s = match args.device {
        Some(_) => MONITOR_DURATION_AFTER_OUTPUT_S,
        None => MONITOR_DURATION_WITHOUT_OUTPUT_S,
    };
    let request = Request::DriveOutput(ManualOutputRequest {
        chamber: chamber.clone(),
        device: args.device,
        duration_text: args.duration,
        monitor_duration_s: args.watch.unwrap_or(default_monitor_duration_s),
        sound: None,
    });
    let test: StartedTest = client.send_request(&request)?;
    let session = match wait_for_test(&client, chamber, &test)?.last_session {
        Some(session) if session.info.directory == test.directory => session,
        _ => bail!("something else has been started in the chamber"),
    };
    print_result(format, &session, |session| {
        format!(
            "chamber {chamber}, by hand\n{}  files       {}\n",
            session.summary, session.info.directory
        )
    })
}

/// Starts `sound` in `chamber`, and prints how to calibrate the speaker, without waiting.
fn play_sound(
    client: &Client,
    chamber: &str,
    sound: &str,
    duration_s: u16,
    format: OutputFormat,
) -> Result<()> {
    let request = Request::DriveOutput(ManualOutputRequest {
        chamber: chamber.to_owned(),
        device: None,
        duration_text: None,
        monitor_duration_s: duration_s,
        sound: Some(sound.to_owned()),
    });
    let test: StartedTest = client.send_request(&request)?;
    print_result(format, &test, |_| {
        format!(
            "chamber {chamber} plays {sound} for {duration_s} s. \
             Read a meter where the animal's head will be.\n\
             Add {TEST_SOUND_ATTENUATION_DB} dB, and put that in the chamber's wiring:\n\n\
             [speaker]\nloudest_db = ...\n"
        )
    })
}

/// Runs the box check of `chamber` to its end; fails if it is cancelled or any device fails.
fn run_box_check(
    client: &Client,
    chamber: &str,
    input_timeout_s: Option<u16>,
    format: OutputFormat,
) -> Result<()> {
    let request = Request::StartBoxCheck {
        chamber: chamber.to_owned(),
        input_timeout_s,
    };
    let test: StartedTest = client.send_request(&request)?;
    let result = match wait_for_test(client, chamber, &test)?.last_box_check {
        Some(result) if result.directory == test.directory => result,
        _ => bail!("the check was cancelled, so the chamber's last result stands"),
    };
    let has_passed = result.failures.is_empty();
    print_result(format, &result, |_| {
        if has_passed {
            format!("chamber {chamber} passed its box check\n")
        } else {
            String::new()
        }
    })?;
    ensure!(
        has_passed,
        "chamber {chamber} failed its box check:\n- {}",
        result.failures.join("\n- ")
    );
    Ok(())
}

/// Prints each prompt of `test` as it comes, and returns the status of `chamber` once it has closed.
fn wait_for_test(client: &Client, chamber: &str, test: &StartedTest) -> Result<ChamberStatus> {
    let mut printer = PromptPrinter {
        prompts: &test.prompts,
        next_index: 0,
        last_prompt: None,
    };
    loop {
        let rack_status: RackStatus = client.send_request(&Request::GetStatus)?;
        let status = rack_status
            .chambers
            .into_iter()
            .find(|status| status.chamber == chamber)
            .context("the chamber has gone")?;
        if !is_running_or_closing(&status, &test.directory) {
            return Ok(status);
        }
        if let Some(prompt) = status.operator_prompt {
            printer.print_if_new(prompt);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Returns whether the session in `directory` is the chamber's current one, or is still closing.
fn is_running_or_closing(status: &ChamberStatus, directory: &SessionDirectory) -> bool {
    if let Some(session) = &status.last_session
        && session.info.directory == *directory
        && session.fit_summary.is_none()
    {
        return true;
    }
    status
        .current_session()
        .is_some_and(|session| session.directory == *directory)
}

/// Prints a test's prompts in order, including any that were current only between two polls.
struct PromptPrinter<'a> {
    prompts: &'a [String],
    /// The index in `prompts` of the first that has not been printed.
    next_index: usize,
    last_prompt: Option<String>,
}

impl PromptPrinter<'_> {
    /// Prints any skipped prompts and then `prompt`, unless that was the last one printed.
    fn print_if_new(&mut self, prompt: String) {
        if self.last_prompt.as_ref() == Some(&prompt) {
            return;
        }
        let index = self
            .prompts
            .iter()
            .position(|candidate| *candidate == prompt)
            .unwrap_or(self.next_index);
        for skipped_prompt in self.prompts.iter().take(index).skip(self.next_index) {
            eprintln!("{skipped_prompt}");
        }
        eprintln!("{prompt}");
        self.next_index = index + 1;
        self.last_prompt = Some(prompt);
    }
}
