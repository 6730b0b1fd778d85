//! What is shown is what happens: `today` predicts each start, and a hold predicts its `accept`.

use crate::outputs::{Outputs, format_json};
use crate::runner::{Coverage, check_seeds};
use crate::scenario::{Scenario, StartStep, Step};
use crate::study_spec::{Design, PRIMARY_VALUES, create_subject};
use crate::virtual_lab::{REASON, VirtualLab};
use operant_lab::admission::{Admission, Objection, Refusal};
use operant_lab::commands::SubjectCommand;
use operant_lab::enrolment::{Hold, NextPreview};
use operant_lab::today::{ScheduleEntry, ScheduleEntryState};
use operant_lab::{LabStore, SessionVerificationScope};
use operant_protocol::WEIGHT_NAME;
use operant_session::log::SubjectId;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::path::Path;

#[test]
fn today_predicts_each_start_and_each_accept() {
    check_seeds("prediction", check_seed).assert_occurred(&[
        "start: admitted",
        "start: overridden",
        "start: impossible",
        "start: treatment",
        "start: blind",
        "start: follower",
        "start: carried value",
        "objection: rest",
        "objection: underweight",
        "accept",
        "fresh store",
    ]);
}

fn check_seed(seed: u64) -> Coverage {
    let scenario = Scenario::generate(seed, Design::Any);
    let mut lab = VirtualLab::new(&scenario.study, &PRIMARY_VALUES);
    let mut coverage = Coverage::default();
    for step in &scenario.steps {
        match step {
            Step::Start(start) => check_start(&mut lab, start, &mut coverage),
            Step::AcceptEdit { subject_index } => {
                check_accept(&mut lab, &create_subject(*subject_index), &mut coverage)
            }
            _ => {
                lab.apply_step(step);
            }
        }
        if matches!(step, Step::EndDay | Step::EditStudy(_)) {
            check_fresh_store(&lab);
            coverage.record("fresh store");
        }
    }
    coverage
}

/// Returns `value` as it is after being sent to the live page and back.
fn round_trip_json<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&format_json(value)).unwrap()
}

fn read_slot(lab: &VirtualLab, subject: &SubjectId) -> ScheduleEntry {
    round_trip_json(&lab.find_slot(&lab.read_snapshot(), subject))
}

fn check_start(lab: &mut VirtualLab, start: &StartStep, coverage: &mut Coverage) {
    let Some(mut request) = lab.create_request(start.subject_index) else {
        return;
    };
    if let Some(grams) = start.weight {
        let weighing = SubjectCommand::Weigh {
            grams,
            date: None,
            confirmed: true,
        };
        // A weight is refused if the subject has died, and the start must then be refused too.
        lab.execute(&request.subject, weighing).ok();
    }
    let slot = read_slot(lab, &request.subject);
    assert_eq!(slot.chamber.as_ref(), Some(&request.chamber), "{slot:#?}");
    let is_clear = slot.state == ScheduleEntryState::Due && slot.objections.is_empty();
    let error = match lab.admit(&request) {
        Ok(admission) => {
            assert!(is_clear, "the start was admitted: {slot:#?}");
            check_admission(&slot, &admission, coverage);
            coverage.record("start: admitted");
            lab.open_session(&request, admission);
            return;
        }
        Err(error) => error,
    };
    assert!(!is_clear, "the start was refused: {error:#}\n{slot:#?}");
    let objections = match error.downcast_ref::<Refusal>() {
        Some(refusal) => refusal.objections(),
        None => &[],
    };
    assert_eq!(objections, slot.objections, "{error:#}\n{slot:#?}");
    for objection in objections {
        coverage.record(classify_objection(objection));
    }

    request.override_reason = Some(REASON.into());
    request.seen_objections = Some(slot.objections.clone());
    if slot.state != ScheduleEntryState::Done {
        request.seen_phase = slot.phase.clone();
    }
    let result = lab.admit(&request);
    if slot.objections.is_empty() {
        assert!(result.is_err(), "an override was admitted: {slot:#?}");
        coverage.record("start: impossible");
        return;
    }
    let admission = match result {
        Ok(admission) => admission,
        Err(error) => panic!("the override was refused: {error:#}\n{slot:#?}"),
    };
    check_admission(&slot, &admission, coverage);
    coverage.record("start: overridden");
    if start.overrides_objections {
        lab.open_session(&request, admission);
    }
}

fn classify_objection(objection: &Objection) -> &'static str {
    match objection {
        Objection::Rest(_) => "objection: rest",
        Objection::Underweight { .. } => "objection: underweight",
        Objection::RanToday { .. } => "objection: ran today",
        Objection::ProtocolEdited { .. } => "objection: protocol edited",
        Objection::CriterionUnmet(_) | Objection::MasterCriterionUnmet { .. } => {
            "objection: criterion unmet"
        }
        Objection::MasterRanToday { .. } | Objection::FollowerNotStarted { .. } => {
            "objection: yoked partner"
        }
        _ => "objection: other",
    }
}

/// Checks that `admission` is of the session that `slot` describes.
fn check_admission(slot: &ScheduleEntry, admission: &Admission, coverage: &mut Coverage) {
    let study_metadata = admission
        .study_metadata
        .clone()
        .expect("a session of the study has a placement")
        .into_redacted();
    assert_eq!(slot.study, study_metadata.study, "{slot:#?}");
    assert_eq!(slot.group, study_metadata.group, "{slot:#?}");

    // The other fields of a subject that has run on the date describe that session.
    if let Some(next) = &slot.next_description {
        let phase = &study_metadata.phase;
        let is_predicted =
            next.starts_with(&format!("{phase}, session ")) || *next == format!("back to {phase}");
        assert!(is_predicted, "the phase is {phase}: {slot:#?}");
        return;
    }
    assert_eq!(
        slot.phase.as_ref(),
        Some(&study_metadata.phase),
        "{slot:#?}"
    );
    assert_eq!(slot.treatment, study_metadata.treatment, "{slot:#?}");
    let protocol = Path::new(&admission.program_source.protocol.name)
        .file_stem()
        .unwrap();
    assert_eq!(slot.protocol.as_deref(), protocol.to_str(), "{slot:#?}");
    let master = admission
        .config
        .live_master
        .as_ref()
        .and_then(|master| master.subject.as_deref());
    assert_eq!(slot.master.as_deref(), master, "{slot:#?}");

    let hidden_names = study_metadata
        .blinding
        .clone()
        .unwrap_or_default()
        .hidden_parameters;
    let mut settings = Vec::new();
    for setting in &admission.program_source.settings {
        if setting.name != WEIGHT_NAME && !hidden_names.contains(&setting.name) {
            settings.push(format!("{}={}", setting.name, setting.value));
        }
    }
    assert_eq!(slot.settings, settings, "{slot:#?}");

    let carries_value = admission
        .program_source
        .settings
        .iter()
        .any(|setting| setting.is_carried());
    for (case, has_occurred) in [
        ("start: treatment", study_metadata.treatment.is_some()),
        ("start: blind", study_metadata.blinding.is_some()),
        ("start: follower", master.is_some()),
        ("start: carried value", carries_value),
    ] {
        if has_occurred {
            coverage.record(case);
        }
    }
}

fn check_accept(lab: &mut VirtualLab, subject: &SubjectId, coverage: &mut Coverage) {
    let hold = read_slot(lab, subject).hold;
    let Some(Hold::Edited { next, .. }) = &hold else {
        return;
    };
    let command = SubjectCommand::Accept {
        afresh: false,
        seen: hold.clone(),
        reason: REASON.into(),
    };
    lab.execute(subject, round_trip_json(&command))
        .expect("the hold that was shown can be accepted");

    let slot = read_slot(lab, subject);
    assert!(
        !matches!(slot.hold, Some(Hold::Edited { .. })),
        "the edit still holds: {slot:#?}"
    );
    assert!(
        matches_preview(&slot, next),
        "the preview was {next:?}: {slot:#?}"
    );
    coverage.record("accept");
}

fn matches_preview(slot: &ScheduleEntry, preview: &NextPreview) -> bool {
    if let Some(next) = &slot.next_description {
        return *next == preview.to_string();
    }
    let expected_states: &[ScheduleEntryState] = match preview {
        NextPreview::Session { phase, number, .. } => {
            if slot.phase.as_ref() != Some(phase) || slot.session_number != Some(*number) {
                return false;
            }
            &[ScheduleEntryState::Due, ScheduleEntryState::Rests]
        }
        _ if slot.session_number.is_some() => return false,
        NextPreview::Nothing => &[ScheduleEntryState::Finished, ScheduleEntryState::Withdrawn],
        NextPreview::Groups => &[ScheduleEntryState::Waits],
        NextPreview::Decision => &[ScheduleEntryState::Held],
    };
    slot.state == ScheduleEntryState::Running || expected_states.contains(&slot.state)
}

/// Checks that the caches of the lab's store change no output.
fn check_fresh_store(lab: &VirtualLab) {
    let fresh_store = LabStore::new(lab.store.lab().clone());
    let fresh_snapshot = fresh_store
        .read_snapshot(SessionVerificationScope::All)
        .with_activity(lab.get_activity());
    let [cached, fresh] = [lab.read_snapshot(), fresh_snapshot].map(|snapshot| {
        let mut outputs = Outputs::default();
        outputs.add_text(
            lab,
            "today",
            &format_json(&snapshot.compute_daily_schedule(lab.get_date())),
        );
        outputs.add_records(lab, &snapshot);
        outputs
    });
    cached.assert_equal(&fresh, "the long-lived store against a fresh one");
}
