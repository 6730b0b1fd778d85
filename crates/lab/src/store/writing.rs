//! Appends records. Each decision is checked and written under one lock, in any process.

use super::{LabStore, SessionVerificationScope};
use crate::admission::{Admission, Refusal, StartRequest, WeightRecordedDespiteRefusal};
use crate::commands::{KeyLine, KeyRequest, SheetWeighing, SubjectCommand, Transaction};
use crate::layout::RECORDS_FILE_NAME;
use crate::records::append_json_lines;
use crate::{Event, LabSnapshot, RackActivity, Timestamp};
use anyhow::{Context, Result};
use operant_formats::durable::create_directory;
use operant_formats::platform::lock_directory;
use operant_session::log::{SubjectId, current_local_time};
use std::fs::File;

impl LabStore {
    /// Waits until no other thread or process is recording a decision.
    pub(crate) fn lock_records(&self) -> Result<File> {
        let data = &self.lab.data;
        create_directory(data)
            .and_then(|()| lock_directory(data))
            .with_context(|| format!("cannot write {}", data.display()))
    }

    /// Appends the records of `transaction`, in its order, with one write for each subject.
    pub fn commit_transaction(&self, transaction: &Transaction) -> Result<()> {
        for (subject, records) in &transaction.records {
            append_json_lines(
                &self.lab.subject_directory(subject).join(RECORDS_FILE_NAME),
                records,
            )?;
        }
        Ok(())
    }

    /// Checks `command` against the lab as it is, and records it. Returns a description of it.
    pub fn execute_command(
        &self,
        subject: &SubjectId,
        command: SubjectCommand,
        activity: RackActivity,
        now: Timestamp,
    ) -> Result<String> {
        let _lock = self.lock_records()?;
        let snapshot = self
            .read_snapshot(SessionVerificationScope::Subject(subject))
            .with_activity(activity.clone());
        let decision = snapshot.prepare_command(subject, command, now)?;
        self.commit_transaction(&decision.transaction)?;

        let mut description = decision.description;
        if decision.may_change_next_phase {
            let snapshot = self
                .read_snapshot(SessionVerificationScope::Subject(subject))
                .with_activity(activity);
            if let Some(enrolment) = snapshot.find_enrolment(subject) {
                description += &format!("; next: {}", enrolment.preview_next());
            }
        }
        if let Some(command) = decision.undo_command {
            description += &format!(". To undo this: {command}");
        }
        Ok(description)
    }

    /// Decides whether `request` may start. The caller commits the admission's records.
    ///
    /// A refused start records only a plausible weight that shows the animal to be underweight.
    pub fn admit_or_record_underweight(
        &self,
        request: &StartRequest,
        activity: RackActivity,
        now: Timestamp,
    ) -> Result<Admission> {
        let snapshot = self
            .read_snapshot(SessionVerificationScope::Subject(&request.subject))
            .with_activity(activity);
        let error = match snapshot.admit_session(request, now) {
            Ok(admission) => return Ok(admission),
            Err(error) => error,
        };
        let Some(grams) = snapshot.find_unrecorded_underweight_grams(request, now.date_naive())
        else {
            return Err(error);
        };
        let mut transaction = snapshot.begin_transaction(now);
        transaction.push(
            &request.subject,
            Event::Weigh {
                grams,
                date: None,
                confirmed: false,
            },
        );
        self.commit_transaction(&transaction)?;
        let kept_weight = WeightRecordedDespiteRefusal {
            grams,
            undo_command: transaction.format_undo_command(&request.subject),
        };
        Err(Refusal::from_error(error, kept_weight).into())
    }

    /// Records each of `weighings` that is new, or none if any is implausible and not confirmed.
    pub fn record_weights(
        &self,
        weighings: Vec<SheetWeighing>,
        is_confirmed: bool,
    ) -> Result<String> {
        let _lock = self.lock_records()?;
        let snapshot = self.read_snapshot(SessionVerificationScope::InRotation);
        let decision =
            snapshot.prepare_weight_import(weighings, is_confirmed, current_local_time())?;
        self.commit_transaction(&decision.transaction)?;
        Ok(decision.description)
    }

    /// Returns the key of a study in the snapshot that `read_snapshot` returns.
    ///
    /// If the study is blind, the request goes on every subject's record first.
    pub fn record_request_and_reveal_key(
        &self,
        request: &KeyRequest,
        read_snapshot: impl FnOnce() -> LabSnapshot,
    ) -> Result<Vec<KeyLine>> {
        let _lock = self.lock_records()?;
        let (transaction, key) =
            read_snapshot().prepare_key_disclosure(request, current_local_time())?;
        self.commit_transaction(&transaction)?;
        Ok(key)
    }

    /// Records the verdict of each criterion that judges the latest session of `subject`.
    pub fn record_verdicts(&self, subject: &SubjectId) -> Result<()> {
        // Loading can be slow, so it is done before the lock is taken.
        let snapshot = self.read_snapshot(SessionVerificationScope::Subject(subject));
        let Some(enrolment) = snapshot.find_enrolment(subject) else {
            return Ok(());
        };
        let mut transaction = Transaction::new(current_local_time());
        transaction.extend(subject, enrolment.list_unrecorded_verdicts());
        let _lock = self.lock_records()?;
        self.commit_transaction(&transaction)
    }
}
