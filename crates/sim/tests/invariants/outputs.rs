//! Collects what a lab displays and exports, and compares two such collections.

use crate::virtual_lab::{VirtualLab, format_result};
use anyhow::Result;
use itertools::Itertools;
use operant_exchange::events::EventFilter;
use operant_exchange::{events, medpc, subject_tables, tables};
use operant_lab::review::Reviewer;
use operant_lab::{Dataset, LabSnapshot};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

/// The number of characters that a failure shows on each side of the first difference.
const CONTEXT_CHARACTERS: usize = 300;

/// The text of each output by name, with the lab's directory masked.
#[derive(Default)]
pub(crate) struct Outputs {
    texts: BTreeMap<String, String>,
}

impl Outputs {
    /// Adds `text` under `name`.
    pub(crate) fn add_text(&mut self, lab: &VirtualLab, name: &str, text: &str) {
        self.texts.insert(name.into(), lab.mask_directory(text));
    }

    /// Adds the schedule of the virtual date, and each subject's carried values.
    pub(crate) fn add_schedule(&mut self, lab: &VirtualLab, snapshot: &LabSnapshot) {
        self.add_text(
            lab,
            "today",
            &format_json(&snapshot.compute_daily_schedule(lab.get_date())),
        );
        for subject in lab.list_subjects() {
            let values = snapshot
                .list_carried_values(&subject)
                .map(|values| format_json(&values));
            self.add_text(lab, &format!("carry {subject}"), &format_result(&values));
        }
    }

    /// Adds each subject's record listing, and the options of its forms.
    pub(crate) fn add_records(&mut self, lab: &VirtualLab, snapshot: &LabSnapshot) {
        for subject in lab.list_subjects() {
            let lines = snapshot.list_record_lines(&subject).unwrap();
            self.add_text(lab, &format!("records {subject}"), &format_json(&lines));
            let choices = snapshot.list_form_options(&subject, &lab.study.format_name());
            self.add_text(lab, &format!("choices {subject}"), &format_json(&choices));
        }
    }

    /// Adds the reviews of the virtual date and of the day before.
    pub(crate) fn add_reviews(&mut self, lab: &VirtualLab, dataset: &Dataset) {
        let reviewer = Reviewer::new(dataset);
        for date in [lab.get_date(), lab.get_date().pred_opt().unwrap()] {
            self.add_text(
                lab,
                &format!("review {date}"),
                &format_json(&reviewer.review_day(date)),
            );
        }
    }

    /// Adds each table that can be exported.
    pub(crate) fn add_tables(&mut self, lab: &VirtualLab, dataset: &Dataset) {
        let histories = &dataset.histories;
        let studies = &dataset.snapshot.studies;
        self.add_table(lab, "weights", |out| {
            subject_tables::write_weights(histories, studies, out)
        });
        self.add_table(lab, "care", |out| {
            subject_tables::write_care(histories, out)
        });

        let sessions = dataset.list_sessions();
        if sessions.is_empty() {
            return;
        }
        self.add_table(lab, "sessions", |out| {
            tables::write_sessions(&sessions, out)
        });
        self.add_table(lab, "trials", |out| tables::write_trials(&sessions, out));
        self.add_table(lab, "events", |out| {
            events::write_events(&sessions, &EventFilter::default(), out)
        });
        // These two can refuse a selection of sessions, and then the message is the output.
        let days = capture_output(|out| tables::write_days(&sessions, out));
        self.add_text(lab, "days", &format_result(&days));
        let medpc = capture_output(|out| medpc::export_sessions(&sessions, None, out));
        self.add_text(lab, "medpc", &format_result(&medpc));
    }

    /// Generates the lab's pages, and adds each `.html` file. Returns the number of pages.
    pub(crate) fn add_pages(&mut self, lab: &VirtualLab) -> usize {
        let directory = lab.store.lab().reports_directory();
        let built =
            operant_report::site::update_site(|| Ok(lab.load_dataset()), &directory, |_| {})
                .unwrap();
        built.ensure_no_failures().unwrap();
        self.add_html_files(lab, &directory);
        built.page_count
    }

    /// Panics at the first difference from `other`. `context` says what is being compared.
    pub(crate) fn assert_equal(&self, other: &Self, context: &str) {
        let names = self.texts.keys().collect_vec();
        assert_eq!(names, other.texts.keys().collect_vec(), "{context}");
        for (name, text) in &self.texts {
            let other_text = &other.texts[name];
            if text == other_text {
                continue;
            }
            let pairs = text.chars().zip(other_text.chars());
            let offset = pairs.take_while(|(left, right)| left == right).count();
            panic!(
                "{context}: `{name}` differs at character {offset}\n--- left\n{}\n--- right\n{}",
                extract_excerpt(text, offset),
                extract_excerpt(other_text, offset)
            );
        }
    }

    fn add_table(
        &mut self,
        lab: &VirtualLab,
        name: &str,
        write: impl FnOnce(&mut dyn Write) -> Result<usize>,
    ) {
        self.add_text(lab, name, &capture_output(write).unwrap());
    }

    fn add_html_files(&mut self, lab: &VirtualLab, directory: &Path) {
        for entry in fs::read_dir(directory).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                self.add_html_files(lab, &path);
            } else if path.extension() == Some("html".as_ref()) {
                let name = lab.mask_directory(&path.to_string_lossy());
                self.add_text(lab, &name, &fs::read_to_string(&path).unwrap());
            }
        }
    }
}

/// Returns `value` as indented JSON.
pub(crate) fn format_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap()
}

fn capture_output(write: impl FnOnce(&mut dyn Write) -> Result<usize>) -> Result<String> {
    let mut bytes = Vec::new();
    write(&mut bytes)?;
    Ok(String::from_utf8(bytes)?)
}

fn extract_excerpt(text: &str, offset: usize) -> String {
    let start = offset.saturating_sub(CONTEXT_CHARACTERS);
    text.chars()
        .skip(start)
        .take(2 * CONTEXT_CHARACTERS)
        .collect()
}
