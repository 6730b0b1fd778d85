//! A session as the models see it: its labels, its trials, and how it was divided between options.

use crate::tables::{DayRow, SessionData, StoredTrials};
use anyhow::Result;
use operant_board::Micros;
use operant_lab::{OmissionReason, Session};
use operant_protocol::Setting;
use operant_protocol::catalog::DataRequirements;
use operant_protocol::query::Query;
use operant_session::log::LogEvent;
use operant_session::measures::{SessionLabels, SessionObservations};

impl SessionData for Session {
    fn get_labels(&self) -> SessionLabels {
        SessionLabels {
            subject: self.header.subject.to_string(),
            session: self.directory.name(),
            number_in_phase: self.number_in_phase,
            group: self.group.clone(),
            phase: self.phase().cloned(),
            condition: None,
            date: Some(self.date()),
            is_included_in_analysis: self.is_scored()
                && self.includes_measure("choice")
                && self.includes_measure("preference"),
        }
    }

    fn get_omission_reason(&self) -> Option<&OmissionReason> {
        self.omission.as_ref()
    }

    fn list_treatment_settings(&self) -> Vec<&Setting> {
        self.treatment_settings().collect()
    }

    fn get_protocol_name_and_models(&self) -> (&str, &[String]) {
        (
            &self.header.protocol_name,
            &self.header.layout.models_at_close,
        )
    }

    fn meets_requirements(&self, requirements: DataRequirements) -> bool {
        let columns = &self.header.layout.trial_columns;
        match requirements {
            DataRequirements::Columns(names) => {
                names.iter().all(|&name| columns.contains_key(name))
            }
            DataRequirements::Measures(names) => names.iter().all(|&name| {
                columns.contains_key(name) || self.resolve_definitions().measures.contains_key(name)
            }),
            DataRequirements::Unrestricted => true,
            DataRequirements::TwoOptions => self.summary.choice.is_some(),
        }
    }

    fn evaluate_query(&self, query: &Query) -> Result<SessionObservations> {
        let labels = SessionLabels {
            is_included_in_analysis: self.is_scored(),
            ..self.get_labels()
        };
        self.evaluate_query(query, labels)
    }

    fn get_option_names(&self) -> Option<[String; 2]> {
        let choice = self.header.layout.choice.as_ref()?;
        Some(
            choice
                .options
                .each_ref()
                .map(|device| self.format_role(device)),
        )
    }

    fn has_steady_rates(&self) -> bool {
        let Some(choice) = &self.header.layout.choice else {
            return false;
        };
        choice.programmed_rates_per_hour.is_some() && self.summary.requirements_met.len() <= 2
    }

    fn read_trials(&self) -> Option<Result<StoredTrials>> {
        if self.summary.trial_count == 0 {
            return None;
        }
        Some(read_stored_trials(self))
    }

    fn compute_allocation(&self) -> Option<DayRow> {
        let choice = self.summary.choice.as_ref()?;
        let obtained = self.summary.option_reinforcers_per_hour()?;
        // The programmed rates are those at the session's start, so any change invalidates them.
        let rates = match self
            .header
            .layout
            .choice
            .as_ref()?
            .programmed_rates_per_hour
        {
            Some(programmed) if self.summary.parameter_change_count == 0 => programmed,
            _ => obtained,
        };
        Some(DayRow {
            day: 0,
            programmed_rates: Some(rates),
            responses: Some(choice.scored_responses.map(f64::from)),
            obtained_rates: Some(obtained),
            time_allocation: Some(choice.time_s),
        })
    }

    fn as_session(&self) -> &Session {
        self
    }

    fn read_opening_window_responses(&self) -> Result<Option<(Micros, [Vec<Micros>; 2])>> {
        let layout = &self.header.layout;
        let Some(window) = layout
            .choice
            .as_ref()
            .and_then(|choice| choice.preference_window)
        else {
            return Ok(None);
        };
        let mut times = [Vec::new(), Vec::new()];
        self.directory
            .open_log()?
            .for_each_annotated_row(layout, |row| {
                if row.event == LogEvent::Response
                    && row.session_clock < window
                    && let Some(option) = row.option_index
                {
                    times[option].push(row.session_clock);
                }
            })?;
        Ok(Some((window, times)))
    }
}

fn read_stored_trials(session: &Session) -> Result<StoredTrials> {
    let mut omitted_columns = session.excluded_measures.clone();
    omitted_columns.extend_from_slice(session.hidden_names());
    Ok(StoredTrials {
        name: session.trial_table_name(),
        bytes: session.read_trial_table()?,
        omitted_columns,
    })
}
