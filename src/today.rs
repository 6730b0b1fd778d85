//! `operant today`, which prints each study's schedule for the day.

use super::options::RecordsArgs;
use super::output::{OutputFormat, format_optional, format_table, print_result};
use anyhow::{Result, ensure};
use itertools::Itertools;
use operant_api::Request;
use operant_lab::SessionVerificationScope;
use operant_lab::today::{DailySchedule, ScheduleEntry, ScheduleEntryState};
use operant_session::log::current_local_time;

const HEADINGS: [&str; 8] = [
    "squad", "chamber", "subject", "group", "today", "phase", "weight", "protocol",
];

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    records: RecordsArgs,
}

/// Prints the schedule, and then fails if it lists any fault.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    let schedule = args
        .records
        .request_or_run(Request::GetDailySchedule, |store| {
            let snapshot = store.read_snapshot(SessionVerificationScope::All);
            Ok(snapshot.compute_daily_schedule(current_local_time().date_naive()))
        })?;
    print_result(format, &schedule, format_schedule)?;
    ensure!(schedule.faults.is_empty(), schedule.faults.join("\n"));
    Ok(())
}

fn format_schedule(schedule: &DailySchedule) -> String {
    let mut text = format!("{}\n", schedule.date.format("%A %-d %B %Y"));
    for problem in &schedule.problems {
        text += &format!("ATTENTION: {problem}\n");
    }
    if schedule.subjects.is_empty() && schedule.faults.is_empty() {
        text += "There are no studies. Put a study file in the folder `studies` beside the rack file.\n";
    }
    for slots in schedule
        .subjects
        .chunk_by(|left, right| left.study == right.study)
    {
        text += &format!("\n{}: {}\n", slots[0].study, format_state_counts(slots));
        text += &format_table(HEADINGS, slots.iter().map(format_row));
        text += &format_obstacles(slots);
    }
    text
}

/// Returns the number of `slots` in each state, in alphabetical order of state.
fn format_state_counts(slots: &[ScheduleEntry]) -> String {
    let counts = slots.iter().counts_by(|slot| slot.state.to_string());
    counts
        .into_iter()
        .sorted()
        .map(|(state, count)| format!("{count} {state}"))
        .join(", ")
}

/// Returns a line for each hold, and for each objection that a start would meet.
fn format_obstacles(slots: &[ScheduleEntry]) -> String {
    let mut text = String::new();
    for slot in slots {
        if slot.state == ScheduleEntryState::Held
            && let Some(remark) = &slot.remark
        {
            text += &format!("{} is held: {remark}\n", slot.subject);
        }
        for warning in &slot.warnings {
            text += &format!("{}'s start would be refused: {warning}\n", slot.subject);
        }
    }
    text
}

fn format_row(slot: &ScheduleEntry) -> [String; 8] {
    [
        format_optional(slot.squad),
        format_optional(slot.chamber.as_ref()),
        slot.subject.to_string(),
        format_optional(slot.group.as_ref()),
        slot.state.to_string(),
        format_phase_cell(slot),
        format_weight_cell(slot),
        format_protocol_cell(slot),
    ]
}

/// Returns the phase, the session's number in it and the treatment, as in `test 2/5, saline`.
fn format_phase_cell(slot: &ScheduleEntry) -> String {
    let mut text = format_optional(slot.phase.as_ref());
    if let Some(session_number) = slot.session_number {
        text += &format!(" {session_number}");
        if let Some(session_limit) = slot.max_session_count {
            text += &format!("/{session_limit}");
        }
    }
    if let Some(treatment) = &slot.treatment {
        text += &format!(", {treatment}");
    }
    text
}

/// Returns the latest weight and the target, with the weight's date unless that is today.
fn format_weight_cell(slot: &ScheduleEntry) -> String {
    let Some(weight_grams) = slot.weight_g else {
        return String::new();
    };
    let mut text = match slot.target_g {
        Some(target_grams) => format!("{weight_grams}/{target_grams} g"),
        None => format!("{weight_grams} g"),
    };
    if let Some(date) = slot.weighing_date
        && date != current_local_time().date_naive()
    {
        text += &format!(" ({})", date.format("%-d %b"));
    }
    if slot.is_underweight {
        text += " UNDERWEIGHT";
    }
    text
}

/// Returns the protocol, followed by its settings or a remark, and by any notes on the subject.
fn format_protocol_cell(slot: &ScheduleEntry) -> String {
    let mut text = format_optional(slot.protocol.as_ref()) + " ";
    // The remark on a hold is printed under the table.
    if let Some(remark) = &slot.remark
        && slot.state != ScheduleEntryState::Held
    {
        text += &format!("({remark})");
    } else {
        text += &slot.settings.join(" ");
    }
    if let Some(master) = &slot.master {
        text += &format!(" (yoked to {master})");
    }
    if let Some(next) = &slot.next_description {
        text += &format!("; next: {next}");
    }
    if let Some(exclusion) = slot.exclusions.last() {
        text += &format!("; {exclusion}");
    }
    text.trim().to_owned()
}
