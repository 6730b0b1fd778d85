//! A profile, which says where one MedState program keeps its events and what each code means.
//!
//! [`ProfileFile`] is the TOML document, and [`Profile`] is its validated form. The doc comments of
//! the document's types are published in the JSON schema.

use super::codes::{CodeEntry, CodeMeaning, CodeTable, build_code_table};
use super::devices::build_session_layout;
use super::packing::{EventFormat, Packing, SkipMarkers};
use super::session::parse_array_name;
use super::trials::{ColumnEntry, TrialRules, TrialsEntry};
use itertools::Itertools;
use operant_board::Micros;
use operant_formats::document::{
    DiagnosticCollector, Diagnostics, NamedEntries, OneOrMany, Shorthand, SourceFile, Spanned,
    normalize_name,
};
use operant_protocol::definitions::{FormulaScope, MeasureAndFigureDefinitions};
use operant_protocol::duration;
use operant_protocol::protocol_file::{Analysis, Figure, Measure, RawExpr, SpannedName};
use operant_session::log::{SessionLayout, TrialColumnKind};
use schemars::JsonSchema;
use serde::Deserialize;

/// The code table of an export, unless the lab gives its own.
pub const DEFAULT_PROFILE: &str = include_str!("default.toml");
const MAX_DIGITS: u32 = 9;

/// An Operant profile for MED-PC data files.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Operant MED-PC profile")]
pub struct ProfileFile {
    /// The letter of the array of events. Times then codes for two_arrays; any number for times.
    array: Spanned<OneOrMany<SpannedName>>,
    /// What a time of 1 stands for, such as "10 ms".
    unit: RawExpr,
    /// How a value holds an event's time and code.
    packing: Packing,
    /// The digits of the value's last part. Default: 3 for time.code, otherwise 4.
    #[schemars(range(min = 1, max = 9))]
    digits: Option<Spanned<u32>>,
    /// Each time counts from the event before, not from the start.
    intervals: Option<bool>,
    /// Two codes. Values after the first, up to and including the second, are not events.
    skip_between: Option<Spanned<Vec<u32>>>,
    /// Import only the sessions whose MSN is one of these.
    program: Option<OneOrMany<String>>,
    /// Devices whose responses or reinforcers an export may leave out.
    omit: Option<OneOrMany<String>>,
    /// What each code means.
    codes: Spanned<NamedEntries<CodeEntry>>,
    /// Where trials begin and end.
    trials: Option<TrialsEntry>,
    /// The columns of the trial table.
    columns: Option<NamedEntries<ColumnEntry>>,
    /// Named measures, as in a protocol.
    measures: Option<NamedEntries<Shorthand<Measure>>>,
    /// The figures that pages draw, as in a protocol.
    figures: Option<NamedEntries<Shorthand<Figure>>>,
    /// The two options that the animal chooses between, and the models to fit.
    analysis: Option<Analysis>,
}

operant_formats::impl_document!(ProfileFile);

/// A validated import profile, which maps a MedState program's data to log rows.
#[derive(Clone, Debug)]
pub struct Profile {
    pub(super) source: SourceFile,
    pub(super) format: EventFormat,
    /// The programs whose sessions are imported; empty for every program.
    pub(super) programs: Vec<String>,
    /// The devices whose responses and reinforcers an export may omit.
    pub(super) omitted_devices: Vec<String>,
    pub(super) codes: CodeTable,
    pub(super) trials: TrialRules,
    pub(super) definitions: MeasureAndFigureDefinitions,
    pub(super) layout: SessionLayout,
}

impl Profile {
    /// Parses and validates the profile in `source`; fails with every problem that was found.
    pub fn parse(source: &SourceFile) -> Result<Self, Diagnostics> {
        source.parse_and_check(|file: ProfileFile, diagnostics| {
            file.build_profile(source, diagnostics)
        })
    }

    /// Returns the meanings of `code`, which are empty if the profile does not list it.
    pub(super) fn get_meanings(&self, code: u32) -> &[CodeMeaning] {
        match self.codes.get(&code) {
            Some(meanings) => meanings,
            None => &[],
        }
    }

    /// Returns whether the sessions that `program` ran are to be imported.
    pub(super) fn accepts_program(&self, program: &str) -> bool {
        if self.programs.is_empty() {
            return true;
        }
        let program = normalize_name(program);
        self.programs
            .iter()
            .any(|listed| listed.eq_ignore_ascii_case(&program))
    }
}

impl ProfileFile {
    /// Builds the profile, which is valid only if nothing is added to `diagnostics`.
    fn build_profile(self, source: &SourceFile, diagnostics: &mut DiagnosticCollector) -> Profile {
        let format = self.build_format(diagnostics);
        let trials =
            TrialRules::from_entries(self.trials.as_ref(), &self.columns, &format, diagnostics);
        let mut layout = build_session_layout(&self.codes, self.analysis.as_ref(), diagnostics);
        for name in trials.columns.keys() {
            layout
                .trial_columns
                .insert(name.clone(), TrialColumnKind::Value);
        }

        let scope = self.build_formula_scope(&trials, &layout);
        let definitions = MeasureAndFigureDefinitions::from_sections(
            &self.measures,
            &self.figures,
            &scope,
            diagnostics,
        );
        if let Some(analysis) = &self.analysis {
            let models = analysis.validate_and_list_fit_names(
                |name: &str| {
                    trials.columns.contains_key(name) || definitions.measures.contains_key(name)
                },
                diagnostics,
            );
            layout.models_at_close.extend(models);
        }

        let codes = build_code_table(&self.codes, &format, diagnostics);
        let programs = self.program.unwrap_or_default();
        Profile {
            source: source.clone(),
            format,
            programs: programs.iter().map(|name| normalize_name(name)).collect(),
            omitted_devices: self.omit.unwrap_or_default().0,
            codes,
            trials,
            definitions,
            layout,
        }
    }

    /// Returns the names that the formulas of measures and figures may use.
    fn build_formula_scope(&self, trials: &TrialRules, layout: &SessionLayout) -> FormulaScope {
        let columns = trials.columns.keys().cloned();
        let cell_values = trials
            .columns
            .values()
            .flat_map(|column| column.iter_cell_values())
            .cloned();
        let devices = layout.devices.iter().map(|device| device.name.clone());
        let states = self
            .codes
            .values()
            .filter_map(|entry| entry.state.as_deref().cloned());
        FormulaScope::from_import(
            columns.collect(),
            cell_values.collect(),
            devices.collect(),
            states.collect(),
        )
    }

    fn build_format(&self, diagnostics: &mut DiagnosticCollector) -> EventFormat {
        EventFormat {
            array_names: self.parse_array_names(diagnostics),
            packing: self.packing,
            tick_duration: self.parse_tick_duration(diagnostics),
            digit_count: self.parse_digit_count(diagnostics),
            has_relative_times: self.intervals.unwrap_or_default(),
            skip_markers: self.parse_skip_markers(diagnostics),
        }
    }

    fn parse_array_names(&self, diagnostics: &mut DiagnosticCollector) -> Vec<char> {
        let array_count = self.array.len();
        let (is_valid_count, expected) = match self.packing {
            Packing::TwoArrays => (array_count == 2, "two arrays: the times, then the codes"),
            Packing::Times => (array_count > 0, "an array for each kind of event"),
            _ => (array_count == 1, "one array"),
        };
        let names = self
            .array
            .iter()
            .filter_map(|name| parse_array_name(name))
            .unique()
            .collect_vec();
        let span = self.array.span();
        if !is_valid_count {
            diagnostics.add_error(span, format!("this packing takes {expected}"));
        } else if names.len() < array_count {
            diagnostics.add_error(span, "name each array once, by a letter from A to Z");
        }
        names
    }

    fn parse_tick_duration(&self, diagnostics: &mut DiagnosticCollector) -> Micros {
        let tick_duration = duration::parse_optional(&Some(self.unit.clone()), diagnostics);
        if tick_duration == Some(Micros::ZERO) {
            diagnostics.add_error(self.unit.span(), "the unit must be longer than zero");
        }
        tick_duration.unwrap_or_default()
    }

    fn parse_digit_count(&self, diagnostics: &mut DiagnosticCollector) -> u32 {
        let Some(digits) = &self.digits else {
            return self.packing.default_digit_count();
        };
        let digit_count: u32 = **digits;
        if !(1..=MAX_DIGITS).contains(&digit_count) {
            diagnostics.add_error(digits.span(), format!("`digits` is from 1 to {MAX_DIGITS}"));
        }
        digit_count.min(MAX_DIGITS)
    }

    fn parse_skip_markers(&self, diagnostics: &mut DiagnosticCollector) -> Option<SkipMarkers> {
        let codes = self.skip_between.as_ref()?;
        let &[opening_code, closing_code] = codes.as_slice() else {
            diagnostics.add_error(codes.span(), "give two codes");
            return None;
        };
        Some(SkipMarkers {
            opening_code,
            closing_code,
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::medpc::test_support::parse_profile;

    #[test]
    fn a_program_is_matched_without_case() {
        let profile = parse_profile("program = \"FR1\"\n[codes]\n1 = { response = \"lever\" }");
        assert!(profile.accepts_program("fr1"));
        assert!(!profile.accepts_program("FR5"));
        assert_eq!(profile.format.digit_count, 3);
    }
}
