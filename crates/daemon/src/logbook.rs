//! Owns `chambers.jsonl`, the append-only log of pellets used, refills, box checks and reminders.
//!
//! The file is read once and its totals are kept in memory, so no query has to open a session.

use anyhow::Result;
use chrono::{DateTime, FixedOffset};
use operant_api::{BoxCheckResult, HopperLevel, Reminder};
use operant_lab::{LabPaths, records};
use operant_session::log::{CountsByName, SessionDirectory, current_local_time};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// One line of the file.
#[derive(Debug, Serialize, Deserialize)]
struct LogbookEntry {
    #[serde(rename = "at")]
    recorded_at: DateTime<FixedOffset>,
    chamber: String,
    #[serde(flatten)]
    event: LogbookEvent,
}

/// Something that happened to a chamber.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "snake_case")]
pub(crate) enum LogbookEvent {
    /// A session's cumulative pulse counts. Recording them twice does not count them twice.
    #[serde(rename = "used")]
    Pulses {
        session: PathBuf,
        pulses: CountsByName,
    },
    Refill {
        device: String,
        #[serde(rename = "pellets")]
        pellet_count: Option<u32>,
        #[serde(rename = "left")]
        pellets_before_refill: Option<u32>,
    },
    #[serde(rename = "test")]
    BoxCheck(BoxCheckResult),
    Reminder(Reminder),
    /// An operator has seen the reminders with these texts, or has started the chamber's next animal.
    Acknowledge {
        reminders: Vec<String>,
    },
}

/// The pulses that each device has delivered so far in one session.
#[derive(Clone, Copy)]
pub(crate) struct SessionPulses<'a> {
    pub directory: &'a SessionDirectory,
    pub pulses: &'a CountsByName,
}

/// The logbook's file, with each chamber's totals.
pub(crate) struct Logbook {
    lab: LabPaths,
    /// Held during a write, so that `totals` never has to be.
    write_lock: Mutex<()>,
    totals: Mutex<HashMap<String, ChamberTotals>>,
}

/// The result of applying all of one chamber's events.
#[derive(Default)]
struct ChamberTotals {
    hoppers: HashMap<String, HopperLevel>,
    /// The pulses of each session that have already been subtracted from `hoppers`.
    subtracted_pulses_by_session: HashMap<PathBuf, CountsByName>,
    last_box_check: Option<BoxCheckResult>,
    reminders: Vec<Reminder>,
}

impl Logbook {
    /// Reads the logbook of `lab`. A damaged line is logged and skipped, so the rack can still run.
    pub(crate) fn load(lab: &LabPaths) -> Result<Self> {
        let logbook = Self {
            lab: lab.clone(),
            write_lock: Mutex::default(),
            totals: Mutex::default(),
        };
        for line in records::read_json_lines(&lab.logbook_path())? {
            match line {
                Ok(entry) => logbook.apply_entry(entry),
                Err(error) => tracing::error!("{error:#}"),
            }
        }
        Ok(logbook)
    }

    /// Appends `event` to the file, and then applies it; fails if it cannot be written.
    pub(crate) fn append_event(&self, chamber: &str, event: LogbookEvent) -> Result<()> {
        let _write_guard = self
            .write_lock
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let entry = LogbookEntry::new(chamber, event);
        records::append_json_line(&self.lab.logbook_path(), &entry)?;
        self.apply_entry(entry);
        Ok(())
    }

    /// Adds `reminder` to `chamber`. It is displayed even if it cannot be written.
    pub(crate) fn add_reminder(&self, chamber: &str, reminder: Reminder) {
        if let Err(error) = self.append_event(chamber, LogbookEvent::Reminder(reminder.clone())) {
            tracing::error!("{error:#}");
            self.apply_entry(LogbookEntry::new(chamber, LogbookEvent::Reminder(reminder)));
        }
    }

    /// Returns the unacknowledged reminders of `chamber`, oldest first.
    pub(crate) fn list_reminders(&self, chamber: &str) -> Vec<Reminder> {
        match self.lock_totals().get(chamber) {
            Some(totals) => totals.reminders.clone(),
            None => Vec::new(),
        }
    }

    /// Clears the reminders of `chamber` that satisfy `predicate`, and returns their texts.
    pub(crate) fn acknowledge_reminders(
        &self,
        chamber: &str,
        predicate: impl Fn(&Reminder) -> bool,
    ) -> Result<Vec<String>> {
        let reminders = self.list_reminders(chamber).into_iter().filter(predicate);
        let texts: Vec<String> = reminders.map(|reminder| reminder.text).collect();
        if !texts.is_empty() {
            self.append_event(
                chamber,
                LogbookEvent::Acknowledge {
                    reminders: texts.clone(),
                },
            )?;
        }
        Ok(texts)
    }

    /// Records the pulses that `session` has delivered so far in `chamber`.
    pub(crate) fn record_pulses(&self, chamber: &str, session: SessionPulses) -> Result<()> {
        let event = LogbookEvent::Pulses {
            session: self.get_session_key(session.directory).into(),
            pulses: session.pulses.clone(),
        };
        self.append_event(chamber, event)
    }

    /// Returns the level of the hopper of `device`, less any unrecorded pulses of `unsealed_session`.
    pub(crate) fn get_hopper_level(
        &self,
        chamber: &str,
        device: &str,
        unsealed_session: Option<SessionPulses>,
    ) -> HopperLevel {
        let mut all_totals = self.lock_totals();
        let totals = all_totals.entry(chamber.to_owned()).or_default();
        let mut hopper = totals.hoppers.get(device).cloned().unwrap_or_default();
        if let Some(session) = unsealed_session {
            let delivered_count = session.pulses.get(device).copied().unwrap_or(0);
            let recorded_count = match totals
                .subtracted_pulses_by_session
                .get(self.get_session_key(session.directory))
            {
                Some(counts) => counts.get(device).copied().unwrap_or(0),
                None => 0,
            };
            hopper.consume_pellets(delivered_count.saturating_sub(recorded_count));
        }
        hopper
    }

    /// Returns the result of the latest box check of `chamber`, if it has had one.
    pub(crate) fn get_last_box_check(&self, chamber: &str) -> Option<BoxCheckResult> {
        self.lock_totals().get(chamber)?.last_box_check.clone()
    }

    /// Returns the path that identifies `session`: relative to the data directory, if it is inside.
    fn get_session_key<'a>(&self, session: &'a SessionDirectory) -> &'a Path {
        session.0.strip_prefix(&self.lab.data).unwrap_or(&session.0)
    }

    fn apply_entry(&self, entry: LogbookEntry) {
        self.lock_totals()
            .entry(entry.chamber)
            .or_default()
            .apply_event(entry.event, entry.recorded_at);
    }

    fn lock_totals(&self) -> MutexGuard<'_, HashMap<String, ChamberTotals>> {
        self.totals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl LogbookEntry {
    fn new(chamber: &str, event: LogbookEvent) -> Self {
        Self {
            recorded_at: current_local_time(),
            chamber: chamber.to_owned(),
            event,
        }
    }
}

impl ChamberTotals {
    fn apply_event(&mut self, event: LogbookEvent, recorded_at: DateTime<FixedOffset>) {
        match event {
            LogbookEvent::Pulses { session, pulses } => {
                self.subtract_new_pulses_from_hoppers(session, pulses)
            }
            LogbookEvent::Refill {
                device,
                pellet_count,
                ..
            } => {
                let level = HopperLevel {
                    refilled_at: Some(recorded_at),
                    pellets_at_refill: pellet_count,
                    pellets_used: 0,
                    pellets_remaining: pellet_count.map(i64::from),
                };
                self.hoppers.insert(device, level);
            }
            LogbookEvent::BoxCheck(result) => self.last_box_check = Some(result),
            LogbookEvent::Reminder(reminder) => self.upsert_reminder(reminder),
            LogbookEvent::Acknowledge { reminders: texts } => self
                .reminders
                .retain(|reminder| !texts.contains(&reminder.text)),
        }
    }

    /// Subtracts from each hopper those of the `pulses` of `session` that have not been counted yet.
    fn subtract_new_pulses_from_hoppers(&mut self, session: PathBuf, pulses: CountsByName) {
        let counted_pulses = self
            .subtracted_pulses_by_session
            .entry(session)
            .or_default();
        for (device, pulse_count) in pulses {
            let counted = counted_pulses.entry(device.clone()).or_default();
            let hopper = self.hoppers.entry(device).or_default();
            hopper.consume_pellets(pulse_count.saturating_sub(*counted));
            *counted = pulse_count.max(*counted);
        }
    }

    /// Adds `new`, in place of any identical reminder or any earlier failed start of its subject.
    fn upsert_reminder(&mut self, new: Reminder) {
        self.reminders.retain(|old| {
            let is_same_subject =
                old.unstarted_subject.is_some() && old.unstarted_subject == new.unstarted_subject;
            *old != new && !is_same_subject
        });
        self.reminders.push(new);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply_json(totals: &mut ChamberTotals, json: &str) {
        let event: LogbookEvent = serde_json::from_str(json).unwrap();
        assert_eq!(serde_json::to_string(&event).unwrap(), json);
        totals.apply_event(event, current_local_time());
    }

    #[test]
    fn pulses_before_a_refill_are_not_subtracted_from_it() {
        let mut totals = ChamberTotals::default();
        for json in [
            r#"{"record":"used","session":"a","pulses":{"feeder":10}}"#,
            r#"{"record":"refill","device":"feeder","pellets":100,"left":4}"#,
            r#"{"record":"used","session":"a","pulses":{"feeder":25}}"#,
            r#"{"record":"used","session":"a","pulses":{"feeder":25}}"#,
        ] {
            apply_json(&mut totals, json);
        }
        assert_eq!(totals.hoppers["feeder"].pellets_used, 15);
        assert_eq!(totals.hoppers["feeder"].pellets_remaining, Some(85));
    }

    #[test]
    fn a_failed_start_replaces_the_previous_one_until_it_is_acknowledged() {
        let mut totals = ChamberTotals::default();
        for json in [
            r#"{"record":"reminder","text":"first","unstarted":"R1"}"#,
            r#"{"record":"reminder","text":"jam","unstarted":null}"#,
            r#"{"record":"reminder","text":"second","unstarted":"R1"}"#,
            r#"{"record":"acknowledge","reminders":["jam"]}"#,
        ] {
            apply_json(&mut totals, json);
        }
        assert_eq!(totals.reminders.len(), 1);
        assert_eq!(totals.reminders[0].text, "second");
    }
}
