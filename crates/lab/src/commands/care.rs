//! A subject's care record.

use super::{CommandContext, MAX_TEXT_CHARACTERS};
use crate::Event;
use crate::records::CareKind;
use anyhow::{Result, bail, ensure};
use chrono::{NaiveDate, TimeDelta};

/// The time within which an identical entry is taken for the same one, sent twice.
const DUPLICATE_WINDOW: TimeDelta = TimeDelta::minutes(10);

impl CommandContext<'_> {
    pub(super) fn record_care(
        &mut self,
        kind: CareKind,
        date: Option<NaiveDate>,
        text: &str,
    ) -> Result<String> {
        let subject = self.subject;
        let date = date.unwrap_or(self.today);
        let text = text.trim();
        ensure!(date <= self.today, "{date} has not come yet");
        ensure!(
            !text.is_empty() || kind == CareKind::Death,
            "give the text of the {kind} entry"
        );
        ensure!(
            text.chars().count() <= MAX_TEXT_CHARACTERS,
            "an entry is at most {MAX_TEXT_CHARACTERS} characters"
        );
        if kind == CareKind::Death {
            self.validate_death(date)?;
        }

        let event = Event::Care {
            kind,
            date,
            text: text.into(),
        };
        if let Some(earlier) = self
            .history
            .records
            .iter()
            .rfind(|record| record.event == event)
            && (self.transaction.get_latest_timestamp() - earlier.at).abs() < DUPLICATE_WINDOW
        {
            bail!(
                "that was recorded for {subject} at {} already",
                earlier.at.format("%H:%M")
            );
        }
        self.stage_record(event);
        Ok(match kind {
            CareKind::Death => {
                format!("{subject} died on {date}, and is withdrawn from every study")
            }
            _ => format!("{subject}: {kind} on {date} is recorded"),
        })
    }

    fn validate_death(&self, date: NaiveDate) -> Result<()> {
        let subject = self.subject;
        if let Some(recorded_date) = self.history.view().find_death_date() {
            bail!("{subject}'s death on {recorded_date} is recorded already");
        }
        if let Some(last_session) = self.history.sessions.last() {
            ensure!(
                last_session.date() <= date,
                "{subject} ran on {}, after {date}; correct that session first",
                last_session.date()
            );
        }
        Ok(())
    }
}
