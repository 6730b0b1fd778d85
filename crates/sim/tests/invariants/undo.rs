//! A decision followed by its undo leaves every output, but the record listing, as it was.

use crate::commands::get_command_name;
use crate::outputs::Outputs;
use crate::runner::{Coverage, check_seeds};
use crate::scenario::{Scenario, Step};
use crate::study_spec::{Design, PRIMARY_VALUES, create_subject};
use crate::virtual_lab::{REASON, VirtualLab};
use operant_lab::commands::SubjectCommand;
use operant_lab::{Dataset, Timestamp};
use operant_session::log::SubjectId;

#[test]
fn undo_restores_every_output() {
    check_seeds("undo", check_seed).assert_occurred(&[
        "weigh",
        "unweigh",
        "care",
        "accept",
        "exclude",
        "include",
        "correct",
        "withdraw",
        "reinstate",
        "repeat",
        "advance",
        "carry",
        "undo",
    ]);
}

#[test]
fn undo_restores_a_rehearsal_and_a_decision_that_formed_groups() {
    // In the first, real boards replace virtual ones before a decision. In the second, the decision
    // is in another subject's record, and completes rank matching. In the third, a subject that
    // has rehearsed gives away its only real session, and then accepts an edit.
    for seed in [294, 632, 3505] {
        check_seed(seed);
    }
}

fn check_seed(seed: u64) -> Coverage {
    let scenario = Scenario::generate(seed, Design::Any);
    let mut lab = VirtualLab::new(&scenario.study, &PRIMARY_VALUES);
    let mut coverage = Coverage::default();
    for step in &scenario.steps {
        let (Step::AcceptEdit { subject_index } | Step::Execute { subject_index, .. }) = step
        else {
            lab.apply_step(step);
            continue;
        };
        if let Some(command) = lab.create_command(step) {
            check_undo(
                &mut lab,
                &create_subject(*subject_index),
                command,
                &mut coverage,
            );
        }
    }
    coverage
}

/// Executes `command` and undoes it. It is then executed again, so that later steps build on it.
fn check_undo(
    lab: &mut VirtualLab,
    subject: &SubjectId,
    command: SubjectCommand,
    coverage: &mut Coverage,
) {
    let dataset_before = lab.load_dataset();
    let decided_at = lab.get_time();
    if lab.execute(subject, command.clone()).is_err() {
        return;
    }
    let Some(decision) = find_decision_since(lab, decided_at) else {
        // A weight that has been recorded already is the only command that succeeds with no record.
        assert!(
            matches!(command, SubjectCommand::Weigh { .. }),
            "{command:?} recorded no decision"
        );
        return;
    };
    let undo = SubjectCommand::Undo {
        decision,
        reason: REASON.into(),
    };
    lab.execute(subject, undo)
        .expect("the latest decision can be undone");

    // A dataset is immutable, so the outputs of a refused command need never be computed.
    let before = observe_dataset(lab, dataset_before);
    let after = observe_dataset(lab, lab.load_dataset());
    before.assert_equal(
        &after,
        &format!("before {command:?} of {subject}, and after its undo"),
    );
    coverage.record(get_command_name(&command));

    lab.execute(subject, command)
        .expect("a command that has been undone can be executed again");
}

/// Returns the identifier of a decision at or after `time`, in any subject's record listing.
fn find_decision_since(lab: &VirtualLab, time: Timestamp) -> Option<String> {
    let snapshot = lab.read_snapshot();
    for subject in lab.list_subjects() {
        for line in snapshot.list_record_lines(&subject).unwrap() {
            if line.at >= time && line.id.is_some() {
                return line.id;
            }
        }
    }
    None
}

fn observe_dataset(lab: &VirtualLab, dataset: Dataset) -> Outputs {
    let mut outputs = Outputs::default();
    outputs.add_reviews(lab, &dataset);
    outputs.add_tables(lab, &dataset);
    outputs.add_schedule(lab, &dataset.snapshot.with_activity(lab.get_activity()));
    outputs
}
