//! Generates a command about one subject, which usually names something that the subject has.

use crate::scenario::draw_weight;
use crate::study_spec::{create_subject, draw_chance};
use crate::virtual_lab::{REASON, VirtualLab};
use chrono::Days;
use fastrand::Rng;
use operant_lab::commands::SubjectCommand;
use operant_lab::records::CareKind;
use operant_lab::today::ScheduleEntryState;
use operant_lab::{History, LabSnapshot, Session};

/// Returns the command that `seed` selects for a subject. It depends on no blind value.
pub(crate) fn generate_command(
    lab: &VirtualLab,
    subject_index: usize,
    seed: u64,
) -> SubjectCommand {
    let mut random = Rng::with_seed(seed);
    let subject = create_subject(subject_index);
    let snapshot = lab.read_snapshot();
    let history = snapshot.get_history(&subject);
    let reason = REASON.to_owned();

    // These two commands apply in few states, so they are preferred in those.
    if let Some(excluded) = history
        .sessions
        .iter()
        .find(|session| session.exclusion_reason.is_some())
        && draw_chance(&mut random, 30)
    {
        return SubjectCommand::Include {
            session: Some(format_path(excluded)),
            reason,
        };
    }
    if history.view().find_death_date().is_none()
        && lab.find_slot(&snapshot, &subject).state == ScheduleEntryState::Withdrawn
        && draw_chance(&mut random, 70)
    {
        return SubjectCommand::Reinstate { reason };
    }

    match random.u32(..21) {
        0..=2 => generate_weighing(lab, &mut random),
        3 | 4 => SubjectCommand::Unweigh {
            date: None,
            grams: None,
            reason,
        },
        5 => generate_care(&mut random),
        6 => SubjectCommand::Accept {
            afresh: random.bool(),
            seen: None,
            reason,
        },
        7 | 8 => {
            let session = choose_session(history, &mut random);
            let measure = draw_chance(&mut random, 30).then(|| "score".to_owned());
            SubjectCommand::Exclude {
                session,
                measure,
                reason,
            }
        }
        9 | 10 => {
            let subject_count = lab.study.get_subject_count();
            let other_index = (subject_index + random.usize(1..subject_count)) % subject_count;
            let session = choose_session(history, &mut random);
            SubjectCommand::Correct {
                session,
                subject: create_subject(other_index),
                reason,
            }
        }
        11 => SubjectCommand::Withdraw {
            study: None,
            reason,
        },
        12 | 13 => SubjectCommand::Repeat {
            study: None,
            phase: choose_phase(&snapshot, &mut random),
            reason,
        },
        14 | 15 => SubjectCommand::Advance {
            study: None,
            phase: choose_phase(&snapshot, &mut random),
            reason,
        },
        16 | 17 => {
            let name = ["level", "total"][random.usize(..2)].to_owned();
            SubjectCommand::Carry {
                name,
                value: random.u32(..50).to_string(),
                reason,
            }
        }
        _ => {
            let mut decisions = Vec::new();
            for line in history.list_record_lines(&subject) {
                decisions.extend(line.id);
            }
            let decision = random
                .choice(decisions)
                .unwrap_or_else(|| "00000000".into());
            SubjectCommand::Undo { decision, reason }
        }
    }
}

/// Returns the name of the variant of `command`.
pub(crate) fn get_command_name(command: &SubjectCommand) -> &'static str {
    match command {
        SubjectCommand::Weigh { .. } => "weigh",
        SubjectCommand::Unweigh { .. } => "unweigh",
        SubjectCommand::Care { .. } => "care",
        SubjectCommand::Accept { .. } => "accept",
        SubjectCommand::Exclude { .. } => "exclude",
        SubjectCommand::Include { .. } => "include",
        SubjectCommand::Correct { .. } => "correct",
        SubjectCommand::Withdraw { .. } => "withdraw",
        SubjectCommand::Reinstate { .. } => "reinstate",
        SubjectCommand::Repeat { .. } => "repeat",
        SubjectCommand::Advance { .. } => "advance",
        SubjectCommand::Carry { .. } => "carry",
        SubjectCommand::Undo { .. } => "undo",
    }
}

fn generate_weighing(lab: &VirtualLab, random: &mut Rng) -> SubjectCommand {
    let mut date = None;
    if draw_chance(random, 25) {
        date = Some(lab.get_date() - Days::new(1));
    }
    SubjectCommand::Weigh {
        grams: draw_weight(random),
        date,
        confirmed: random.bool(),
    }
}

fn generate_care(random: &mut Rng) -> SubjectCommand {
    let kinds = [
        CareKind::Surgery,
        CareKind::Food,
        CareKind::Note,
        CareKind::Death,
    ];
    SubjectCommand::Care {
        kind: kinds[random.usize(..kinds.len())],
        date: None,
        text: "as planned".into(),
    }
}

/// Returns the path of a random session, or `None` for the latest.
fn choose_session(history: &History, random: &mut Rng) -> Option<String> {
    if draw_chance(random, 30) {
        return None;
    }
    random.choice(&history.sessions).map(format_path)
}

/// Returns the path of `session` relative to the data directory.
fn format_path(session: &Session) -> String {
    format!("{}/{}", session.original_subject(), session.name())
}

/// Returns the name of a random phase, or `None` for the one that `today` shows.
fn choose_phase(snapshot: &LabSnapshot, random: &mut Rng) -> Option<String> {
    if random.bool() {
        return None;
    }
    let phase = random.choice(&snapshot.studies.valid[0].phases)?;
    Some(phase.name.clone())
}
