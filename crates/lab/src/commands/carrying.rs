//! Shows and sets the values that go from one of a subject's sessions to the next.

use super::CommandContext;
use crate::enrolment::EnrolmentStatus;
use crate::{Event, LabSnapshot};
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use operant_formats::document::find_closest_name;
use operant_protocol::{Program, Setting, SettingSource};
use operant_session::log::{BlindingMask, ProgramSource, SubjectId};

/// What a subject's next session would be made from.
struct NextProgramSource {
    program_source: ProgramSource,
    /// The names whose values a blind study hides.
    hidden_names: Vec<String>,
}

impl NextProgramSource {
    /// Compiles the program source. If any value is hidden, the compiler's messages are withheld.
    fn compile(&self) -> Result<Program> {
        match self.program_source.compile() {
            Err(_) if !self.hidden_names.is_empty() => {
                bail!(
                    "{} cannot run with that value and its blind settings; check the value's unit",
                    self.program_source.protocol.name
                )
            }
            result => result,
        }
    }
}

impl LabSnapshot {
    /// Returns the program source of the next session in the subject's study, or else of its last.
    fn find_next_program_source(&self, subject: &SubjectId) -> Result<NextProgramSource> {
        if let Some(enrolment) = self.find_enrolment(subject)
            && let EnrolmentStatus::Active(next) = enrolment.get_status()
        {
            let program_source = next
                .phase
                .create_program_source(enrolment.compute_settings(&next))?;
            return Ok(NextProgramSource {
                program_source,
                hidden_names: enrolment.list_hidden_names(&next),
            });
        }
        self.ensure_subject_exists(subject)?;
        let history = self.get_history(subject).view();
        let last_session = history
            .sessions
            .last()
            .with_context(|| format!("{subject} has no session to go by"))?;
        let mut program_source = last_session
            .directory
            .read_program_source(&last_session.header)?;
        let interface = self
            .interface_cache
            .get_or_parse(&program_source.protocol)?;
        program_source
            .settings
            .retain(|setting| !interface.carried_variables.contains(&setting.name));
        program_source
            .settings
            .extend(history.list_carried_settings(&interface, &last_session.header.protocol_file));
        // Any blind session may be the source of a value.
        let mut hidden_names = Vec::new();
        for session in history.sessions {
            if session.study().is_some_and(|study| {
                session.get_blinding_mask().is_some() && !history.is_unblinded(study)
            }) {
                hidden_names.extend(session.list_blind_names());
            }
        }
        Ok(NextProgramSource {
            program_source,
            hidden_names,
        })
    }

    /// Returns each value that the next session of `subject` would start from, redacted if blind.
    pub fn list_carried_values(&self, subject: &SubjectId) -> Result<Vec<Setting>> {
        let next = self.find_next_program_source(subject)?;
        let program = next.compile()?;
        let mut values = Vec::new();
        for name in program.carried_variable_names() {
            if next.hidden_names.contains(name) {
                values.push(Setting::new(
                    name,
                    BlindingMask::REDACTED_VALUE,
                    SettingSource::Blinded,
                ));
            } else if let Some(param) = program.params.get(name) {
                values.push(Setting::new(name, &param.value, param.source.clone()));
            }
        }
        ensure!(
            !values.is_empty(),
            "{} carries nothing from one session to the next",
            program.name
        );
        Ok(values)
    }
}

impl CommandContext<'_> {
    pub(super) fn set_carried_value(
        &mut self,
        name: String,
        value: String,
        reason: String,
    ) -> Result<String> {
        let subject = self.subject;
        self.snapshot.ensure_study_is_readable(subject)?;
        let carried = self.snapshot.list_carried_values(subject)?;
        let known = carried
            .iter()
            .map(|setting| setting.name.as_str())
            .collect_vec();
        if !known.contains(&name.as_str()) {
            let suggestion = find_closest_name(&name, known.iter().copied())
                .map_or_else(|| known.join(" or "), String::from);
            bail!("{subject} carries no `{name}`; did you mean {suggestion}?");
        }
        let mut next = self.snapshot.find_next_program_source(subject)?;
        next.program_source.settings.push(Setting::new(
            &name,
            &value,
            SettingSource::Other("`operant carry`".into()),
        ));
        next.compile()?;
        // The value that the running session ends at would replace this one.
        ensure!(
            self.history.find_running_session().is_none(),
            "{subject} is in a session now: wait until it has closed, or use `operant set`"
        );

        let description = format!("{subject}'s next session starts with {name} at {value}");
        let after = self
            .history
            .sessions
            .last()
            .map(|session| session.header.started_at);
        self.stage_record(Event::Carry {
            name,
            value,
            after,
            reason,
        });
        Ok(description)
    }
}
