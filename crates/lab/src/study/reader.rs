//! Reads a study file, and reports every error at its span.
//!
//! This file has the top-level keys and the shared helpers. The modules for subjects, phases,
//! weights and analyses add the methods of [`StudyReader`] that read their own sections.

use super::cache::StudyDependencies;
use super::file::{self, Name, StudyFile};
use super::phase_reader::{MAX_PHASES, expand_stages};
use super::{Phase, RankMatching, Study, Values};
use crate::attributes::parse_date;
use anyhow::Result;
use chrono::{NaiveDate, Weekday};
use indexmap::IndexMap;
use itertools::Itertools;
use operant_formats::document::{
    DiagnosticCollector, NamedEntries, SourceFile, Spanned, get_items, iter_entries,
};
use operant_protocol::{Formula, ProtocolInterface, ProtocolInterfaceCache, library};
use std::ops::RangeInclusive;
use std::path::Path;

/// The maximum product of the number of groups and the level count of every factor.
const MAX_DESIGN_CELLS: usize = 1024;
const MAX_NAME_BYTES: usize = 200;
const DAYS_PER_WEEK: usize = 7;

/// Converts a parsed study file to a [`Study`].
///
/// A method reports an error and goes on with a placeholder, so that one pass finds every error.
/// The study is valid only if `diagnostics` is clean at the end.
pub(super) struct StudyReader<'a, 's> {
    /// The parsed file, with its stages expanded to phases.
    pub file: &'a StudyFile,
    /// The text of the file.
    pub text: &'a str,
    /// The path of the file; `None` for a built-in study.
    pub path: Option<&'a Path>,
    pub diagnostics: &'a mut DiagnosticCollector<'s>,
    pub interface_cache: &'a ProtocolInterfaceCache,
    /// The other files that have been read so far.
    pub dependencies: StudyDependencies,
}

/// The days on which no subject runs.
#[derive(Default)]
struct RestDays {
    weekdays: Vec<Weekday>,
    dates: Vec<NaiveDate>,
}

impl Study {
    /// Reads the study file at `path`, or the built-in study that a bare name stands for.
    ///
    /// Fails with every error in the file, its subject sheet and the interfaces of its protocols.
    pub fn read(path: &Path) -> Result<Self> {
        let source = library::load_study_file_or_builtin(path)?;
        let (study, _) = Self::parse(&source, path, &ProtocolInterfaceCache::default())?;
        Ok(study)
    }

    /// Parses `source`, which was read from `path`. Also returns the other files that were read.
    pub(super) fn parse(
        source: &SourceFile,
        path: &Path,
        interface_cache: &ProtocolInterfaceCache,
    ) -> Result<(Self, StudyDependencies)> {
        let file_path = if path.is_file() { Some(path) } else { None };
        let parsed = source.parse_and_check(|mut file: StudyFile, diagnostics| {
            expand_stages(&mut file, diagnostics);
            let mut reader = StudyReader {
                file: &file,
                text: &source.text,
                path: file_path,
                diagnostics,
                interface_cache,
                dependencies: StudyDependencies::default(),
            };
            let study = reader.read_study();
            (study, reader.dependencies)
        })?;
        Ok(parsed)
    }
}

/// Returns the trimmed text of each value in `table`. An absent table has none.
pub(super) fn read_values(table: Option<&file::Values>) -> Values {
    let mut values = Values::new();
    for (name, list) in table.into_iter().flatten() {
        let texts = list.iter().map(|value| value.trim().to_owned());
        values.insert(name.to_string(), texts.collect());
    }
    values
}

impl StudyReader<'_, '_> {
    fn read_study(&mut self) -> Study {
        let file = self.file;
        self.read_name(&file.name);
        let group_names = iter_entries(&file.groups).map(|(name, _)| name);
        self.diagnostics
            .check_confusable_names("group", group_names);
        self.diagnostics
            .check_confusable_names("phase", file.phases.keys());
        if file.phases.is_empty() || file.phases.len() > MAX_PHASES {
            let message =
                format!("a study needs from 1 to {MAX_PHASES} phases, as in [phases.training]");
            self.diagnostics.add_error(0..0, message);
        }

        let groups = self.read_groups();
        let phases = self.read_phases();
        let rest_days = self.read_rest_days();
        let roster = self.read_roster();
        let rank_matching = self.read_rank_matching(&phases);
        let weight = self.read_weight();
        let analyses = self.read_analyses();
        let factors = self.read_factors(groups.len());
        let study = Study {
            name: file.name.trim().to_owned(),
            seed: file.seed.unwrap_or(1).into(),
            members: roster.members,
            sheet_path: roster.sheet_path,
            stratify_by: roster.stratify_by,
            rest_weekdays: rest_days.weekdays,
            rest_dates: rest_days.dates,
            counts_interrupted_sessions: file.count_interrupted.unwrap_or(false),
            counts_excluded_sessions: file.count_excluded.unwrap_or(false),
            blind: file.blind.unwrap_or(false),
            experimenters: get_items(&file.experimenter).to_vec(),
            institution: file.institution.clone(),
            parameter_values: read_values(file.set.as_ref()),
            groups,
            rank_matching,
            counterbalanced_factors: factors,
            weight_policy: weight,
            phases,
            analyses,
        };
        self.check_parameter_names(&study);
        self.check_delays(&study);
        self.check_yoked_settings(&study);
        study
    }

    fn read_groups(&mut self) -> IndexMap<String, Values> {
        let file = self.file;
        let mut groups = IndexMap::new();
        for (name, table) in iter_entries(&file.groups) {
            groups.insert(self.read_name(name), read_values(Some(table)));
        }
        groups
    }

    fn read_factors(&mut self, group_count: usize) -> IndexMap<String, Vec<Values>> {
        let file = self.file;
        let mut factors = IndexMap::new();
        let mut cell_count = group_count.max(1);
        for (name, levels) in iter_entries(&file.counterbalance) {
            cell_count = cell_count.saturating_mul(levels.len());
            if levels.len() < 2 {
                self.diagnostics
                    .add_error(levels.span(), "counterbalancing needs two or more levels");
            } else if cell_count > MAX_DESIGN_CELLS {
                let message =
                    format!("groups and levels can cross into at most {MAX_DESIGN_CELLS} cells");
                self.diagnostics.add_error(name.span(), message);
            }
            let level_values = levels.iter().map(|level| read_values(Some(level)));
            factors.insert(name.to_string(), level_values.collect());
        }
        factors
    }

    fn read_rest_days(&mut self) -> RestDays {
        let file = self.file;
        let mut rest_days = RestDays::default();
        for day in get_items(&file.rest_on) {
            if let Ok(weekday) = day.trim().trim_end_matches('s').parse::<Weekday>() {
                rest_days.weekdays.push(weekday);
            } else if let Some(date) = self.read_date(day, "a weekday, or a date") {
                rest_days.dates.push(date);
            }
            if rest_days.weekdays.iter().unique().count() == DAYS_PER_WEEK {
                self.diagnostics
                    .add_error(day.span(), "this leaves no day to run on");
            }
        }
        rest_days
    }

    fn read_rank_matching(&mut self, phases: &[Phase]) -> Option<RankMatching> {
        let file = self.file;
        let entry = file.rank_matching.as_ref()?;
        if iter_entries(&file.groups).count() < 2 {
            self.diagnostics
                .add_error(entry.span(), "rank matching needs two or more [groups]");
        }

        let ranking_index = self.find_earlier_phase(&entry.after, file.phases.len())?;
        let mut phase_indices = Vec::new();
        for name in get_items(&entry.also_balance) {
            if let Some(index) = self.find_earlier_phase(name, ranking_index) {
                phase_indices.push(index);
            }
        }
        phase_indices.push(ranking_index);

        let measure = match Formula::parse(&entry.measure) {
            Ok(measure) => measure,
            Err(cause) => {
                self.diagnostics
                    .add_error(entry.measure.span(), cause.to_string());
                return None;
            }
        };
        for &index in &phase_indices {
            self.check_measure(&measure, &entry.measure, &phases[index].protocol.interface);
        }

        for (name, phase) in file.phases.iter().take(ranking_index + 1) {
            if phase.groups.is_some() || phase.by_group.is_some() {
                let message = "the groups are not formed until after this phase";
                self.diagnostics.add_error(name.span(), message);
            }
        }
        Some(RankMatching {
            balanced_phase_indices: phase_indices,
            measure,
            averaged_session_count: entry.last.unwrap_or(2).into(),
        })
    }

    /// Reports each name in `measure`, which was parsed from `text`, that `interface` lacks.
    fn check_measure(&mut self, measure: &Formula, text: &Name, interface: &ProtocolInterface) {
        let measures = &interface.definitions.measures;
        let measure_names: Vec<&str> = measures.keys().map(String::as_str).collect();
        interface.formula_scope.validate_formula(
            measure,
            &measure_names,
            text.span(),
            self.diagnostics,
        );
    }

    /// Returns the text of `name`, and reports it if it is blank, too long or not one line.
    pub(super) fn read_name(&mut self, name: &Name) -> String {
        if name.trim().is_empty() || name.contains(char::is_control) || name.len() > MAX_NAME_BYTES
        {
            let message = format!("a name is one line of up to {MAX_NAME_BYTES} characters");
            self.diagnostics.add_error(name.span(), message);
        }
        name.to_string()
    }

    /// Returns the text of `name`, and reports it if the study has no such group.
    pub(super) fn read_group_reference(&mut self, name: &Name) -> String {
        let file = self.file;
        self.find_entry_index("group", name, file.groups.as_ref());
        name.to_string()
    }

    /// Returns the index of the phase `name`, or reports that it is not before `end_index`.
    pub(super) fn find_earlier_phase(&mut self, name: &Name, end_index: usize) -> Option<usize> {
        let file = self.file;
        let index = self.find_entry_index("phase", name, Some(&file.phases))?;
        if index >= end_index {
            self.diagnostics
                .add_error(name.span(), "this must be an earlier phase");
            return None;
        }
        // The phases beyond the limit have been reported, and are not read.
        if index >= MAX_PHASES {
            return None;
        }
        Some(index)
    }

    /// Returns the index of `name` in `section`, or reports it as an unknown `kind`.
    fn find_entry_index<T>(
        &mut self,
        kind: &str,
        name: &Name,
        section: Option<&NamedEntries<T>>,
    ) -> Option<usize> {
        let mut known_names = Vec::new();
        for (key, _) in section.into_iter().flatten() {
            known_names.push(key.as_str());
        }
        let index = known_names.iter().position(|known| *known == name.as_str());
        if index.is_none() {
            self.diagnostics
                .add_unknown_name(name.span(), kind, name, known_names);
        }
        index
    }

    /// Returns the value of `number`, and reports it if it is outside `range`.
    pub(super) fn read_number(&mut self, number: &Spanned<f64>, range: RangeInclusive<f64>) -> f64 {
        let value = **number;
        if !range.contains(&value) {
            self.diagnostics
                .add_error(number.span(), format_range_error(&range));
        }
        value
    }

    /// Returns the date in `text`, or reports that it is not `expected`, such as "a date".
    pub(super) fn read_date(&mut self, text: &Name, expected: &str) -> Option<NaiveDate> {
        let date = parse_date(text);
        if date.is_none() {
            let message = format!("`{}` is not {expected} written YYYY-MM-DD", text.as_str());
            self.diagnostics.add_error(text.span(), message);
        }
        date
    }
}

/// Returns the message for a number that is outside `range`.
pub(super) fn format_range_error(range: &RangeInclusive<f64>) -> String {
    format!("this must be from {} to {}", range.start(), range.end())
}
