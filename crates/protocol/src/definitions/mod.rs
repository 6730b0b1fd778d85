//! The measures and figures that a protocol defines.
//!
//! They are computed from logs and play no part in a session, so they can be read without a wiring,
//! and may be added or changed at any time.

mod reader;
mod scope;
mod window;

pub use scope::FormulaScope;
pub use window::{WindowError, parse_window};

use crate::figure::FigureFormat;
use crate::formula::Formula;
use crate::protocol_file;
use crate::query::{EventWindow, Query};
use indexmap::IndexMap;
use operant_formats::document::{
    DiagnosticCollector, NamedEntries, Shorthand, SourceFile, iter_entries,
};
use operant_random::SeededRng;
use reader::DefinitionReader;

/// The maximum number of measures and figures together.
const MAX_DEFINITIONS: usize = 64;

/// The validated `[measures]` and `[figures]` of a protocol or an import profile.
#[derive(Clone, Debug, Default)]
pub struct MeasureAndFigureDefinitions {
    /// The measures, in the file's order. Each may use those before it.
    pub measures: IndexMap<String, Measure>,
    /// The figures, in the file's order.
    pub figures: Vec<Figure>,
    /// A hash of the measures and figures, which invalidates results computed from other ones.
    pub fingerprint: u64,
}

/// A named value that is computed from a session's log.
#[derive(Clone, Debug)]
pub struct Measure {
    /// The expression that computes the value.
    pub formula: Formula,
    /// The label for an axis, which includes any unit.
    pub label: String,
    /// The label without the unit.
    pub label_without_unit: String,
    /// The window around each event in which the value is computed; `None` applies no window.
    pub window: Option<EventWindow>,
    /// Whether the daily review shows this measure's trend.
    pub shows_trend: bool,
    /// The lower and the upper threshold beyond which the daily review flags a session.
    pub review_flag_thresholds: [Option<f64>; 2],
}

/// A plot of measures that report pages draw.
#[derive(Clone, Debug)]
pub struct Figure {
    /// The title, which defaults to a heading derived from the figure's name.
    pub title: String,
    /// The measures to plot, and the factors or bins that divide them.
    pub query: Query,
    /// The figure's appearance.
    pub format: FigureFormat,
}

/// The sections of an import profile that hold definitions.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct DefinitionSections {
    measures: Option<NamedEntries<Shorthand<protocol_file::Measure>>>,
    figures: Option<NamedEntries<Shorthand<protocol_file::Figure>>>,
}

operant_formats::impl_document!(DefinitionSections);

impl MeasureAndFigureDefinitions {
    /// Returns the definitions in a stored import `profile`, or none if it cannot be parsed.
    ///
    /// The names in them are not validated, since that was done when the profile was used.
    pub fn from_stored_profile(profile: &SourceFile) -> Self {
        let mut report = DiagnosticCollector::new(profile);
        let Some(sections) = profile.parse::<DefinitionSections>(&mut report) else {
            return Self::default();
        };
        let scope = FormulaScope::unrestricted();
        Self::from_sections(&sections.measures, &sections.figures, &scope, &mut report)
    }

    /// Validates `measures` and `figures` against `scope`, adding any errors to `report`.
    ///
    /// The result may be incomplete if an error was reported.
    pub fn from_sections(
        measures: &Option<NamedEntries<Shorthand<protocol_file::Measure>>>,
        figures: &Option<NamedEntries<Shorthand<protocol_file::Figure>>>,
        scope: &FormulaScope,
        report: &mut DiagnosticCollector,
    ) -> Self {
        let measure_names = iter_entries(measures).map(|(name, _)| name);
        let figure_names = iter_entries(figures).map(|(name, _)| name);
        if let Some(excess_name) = measure_names.chain(figure_names).nth(MAX_DEFINITIONS) {
            let message =
                format!("a protocol can have at most {MAX_DEFINITIONS} measures and figures");
            report.add_error(excess_name.span(), message);
            return Self::default();
        }
        let mut reader = DefinitionReader::new(scope, report);
        for (name, entry) in iter_entries(measures) {
            reader.add_measure(name, entry);
        }
        for (name, entry) in iter_entries(figures) {
            reader.add_figure(name, entry);
        }
        let mut definitions = reader.into_definitions();
        definitions.fingerprint = definitions.compute_fingerprint();
        definitions
    }

    /// Hashes the `Debug` form of the definitions, so renaming a field of a figure changes the hash.
    fn compute_fingerprint(&self) -> u64 {
        let mut measures = Vec::new();
        for (name, measure) in &self.measures {
            measures.push((
                name,
                measure.formula.text(),
                &measure.label,
                &measure.window,
                measure.shows_trend,
                measure.review_flag_thresholds,
            ));
        }
        let description = format!("{measures:?} {:?}", self.figures);
        SeededRng::new(0, "definitions", &description).next_u64()
    }
}

/// Formats the identifier `name` as a heading: `left_lever` becomes `Left lever`.
pub fn format_heading(name: &str) -> String {
    let mut heading = String::with_capacity(name.len());
    for character in name.chars() {
        if character == '_' {
            heading.push(' ');
        } else if heading.is_empty() {
            heading.extend(character.to_uppercase());
        } else {
            heading.push(character);
        }
    }
    heading
}

#[cfg(test)]
mod tests {
    use super::{MeasureAndFigureDefinitions, SourceFile};

    fn read_definitions(text: &str) -> MeasureAndFigureDefinitions {
        MeasureAndFigureDefinitions::from_stored_profile(&SourceFile::new("test.toml", text))
    }

    #[test]
    fn a_label_defaults_to_the_name_without_its_unit_suffix() {
        let definitions = read_definitions("measures.first_press_s = { value = '1', unit = 's' }");
        assert_eq!(definitions.measures[0].label_without_unit, "First press");
        assert_eq!(definitions.measures[0].label, "First press (s)");
    }

    #[test]
    fn only_an_unbinned_figure_has_default_factors() {
        let text =
            "figures = { daily = { measure = 'x' }, course = { measure = 'x', bin = '1 min' } }";
        let figures = read_definitions(text).figures;
        assert_eq!(figures[0].query.factors, ["phase", "session"]);
        assert!(figures[1].query.factors.is_empty());
    }

    #[test]
    fn the_fingerprint_depends_on_formulas_and_not_on_layout() {
        let fingerprint = read_definitions("measures.x = 'a'").fingerprint;
        assert_eq!(
            read_definitions("[measures]\nx = \"a\"").fingerprint,
            fingerprint
        );
        assert_ne!(
            read_definitions("measures.x = 'b'").fingerprint,
            fingerprint
        );
    }
}
