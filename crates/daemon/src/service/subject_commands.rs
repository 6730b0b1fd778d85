//! Records commands about a subject, and keeps armed sessions consistent with them.
//!
//! An armed session was configured when it was armed. So a command that would change that
//! configuration is refused, and one that withdraws its subject cancels the session.

use super::ChamberSet;
use super::control::SessionController;
use super::reminders::add_reminder;
use super::start_gate::StartGate;
use super::store_access::StoreAccess;
use crate::archive::Archive;
use crate::cancellation;
use anyhow::{Result, bail};
use operant_api::{Reminder, SessionTarget, StartedSession};
use operant_lab::commands::SubjectCommand;
use operant_session::log::{SubjectId, current_local_time};
use operant_session::runtime::SessionCommand;
use std::sync::Arc;

/// The executor of [`SubjectCommand`]s.
pub(super) struct SubjectCommandExecutor {
    pub chambers: Arc<ChamberSet>,
    pub archive: Arc<Archive>,
    pub start_gate: Arc<StartGate>,
    pub store: Arc<StoreAccess>,
    pub controller: Arc<SessionController>,
}

impl SubjectCommandExecutor {
    /// Records `command` for `subject`, and returns a description for the operator.
    ///
    /// Fails if the store refuses the command, or it would move a subject that is armed.
    pub(super) async fn execute(
        &self,
        subject: SubjectId,
        command: SubjectCommand,
    ) -> Result<String> {
        let mut armed_session = None;
        let mut _start_guard = None;
        if command.may_change_next_phase() || command.withdraws_subject() {
            _start_guard = Some(self.start_gate.block_starts().await);
            armed_session = self.find_armed_session(&subject).await;
        }
        if let Some(session) = &armed_session
            && command.may_change_next_phase()
        {
            bail!(
                "{subject} is armed in chamber {}; `operant cancel` that first",
                session.chamber
            );
        }

        let description = self
            .store
            .run_exclusively(move |store, activity| {
                store.execute_command(&subject, command, activity, current_local_time())
            })
            .await?;
        let Some(session) = armed_session else {
            return Ok(description);
        };
        let instruction = self.cancel_withdrawn_session(session).await;
        Ok(format!("{description}\n{instruction}"))
    }

    async fn find_armed_session(&self, subject: &SubjectId) -> Option<StartedSession> {
        let statuses = self.chambers.collect_statuses().await;
        statuses
            .into_iter()
            .filter_map(|status| status.armed_session)
            .find(|session| session.info.subject == *subject)
    }

    /// Cancels `session`, whose subject has been withdrawn, and returns what the operator must do.
    async fn cancel_withdrawn_session(&self, session: StartedSession) -> String {
        let StartedSession { chamber, info, .. } = session;
        let target = SessionTarget {
            chamber: chamber.clone(),
            subject: None,
            session_directory: Some(info.directory),
        };
        // The withdrawal is already recorded, so this must follow even if the client has disconnected.
        let cancel = self
            .controller
            .execute_command(target, SessionCommand::Cancel);
        if let Err(error) = cancellation::run_uncancellable(cancel).await {
            return format!("{} is still in {error:#}", info.subject);
        }
        let reminder = Reminder::from_failed_start(&info.subject, "it was withdrawn while armed");
        add_reminder(&self.archive, &chamber, reminder).await;
        format!("Chamber {chamber} is disarmed, so take the animal out")
    }
}
