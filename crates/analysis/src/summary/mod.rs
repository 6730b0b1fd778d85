//! Measures by any factors, with the subject as the unit.
//!
//! Observations are reduced to one value for each subject in each cell. Every table, figure and test
//! of group means starts from those values. Observations that are not comparable, such as two
//! phases' first sessions or a whole and a partial bin, never share a cell.

mod figure;
mod statistics;
mod table;
mod zero_counts;

pub use statistics::GroupStatistics;
pub use table::{CellRow, PartialBin};

use crate::tables::{DataSource, Selection, ensure_query_names_known, rank_phases};
use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use operant_protocol::query::{Query, Statistic};
use operant_session::measures::{
    FactorLevel, MeasureSample, Observation, SessionObservations, Title,
};
use statistics::compute_subject_value;
use statrs::statistics::Statistics;
use std::collections::{BTreeMap, HashMap};

/// The name of the factor whose levels are the starts of bins, in seconds.
const BIN_FACTOR: &str = "bin_s";
/// The factors whose levels start again in each phase.
const PHASE_RELATIVE_FACTORS: [&str; 2] = ["session", Query::PHASE_TRIAL];

/// Each subject's value in each cell, by the cell's levels.
pub type SubjectValuesByCell = BTreeMap<Vec<FactorLevel>, IndexMap<String, f64>>;

/// Each subject's values of some measures, in each cell of some factors.
pub struct Summary {
    /// The names of a key's levels.
    ///
    /// They are the query's, with `phase` added if two phases would otherwise share a session number,
    /// and then `bin_s` if there are bins.
    pub factors: Vec<String>,
    /// The cells of each measure, without any partial bin.
    pub cells_by_measure: Vec<SubjectValuesByCell>,
    /// The axis title of each measure, and then of each factor.
    pub measure_and_factor_titles: Vec<String>,
    /// The index in `factors` of the query's first factor.
    first_requested_factor_index: usize,
    /// The expression of each measure.
    measure_expressions: Vec<String>,
    /// The title of each measure without its unit.
    legend_names: Vec<String>,
    /// The cells of each measure in the bins that sessions ended inside.
    partial_bins: Vec<BTreeMap<Vec<FactorLevel>, PartialBinCell>>,
    /// The phases that have any observation.
    phases: Vec<String>,
}

/// Each subject's value in a bin that its sessions ended inside.
struct PartialBinCell {
    value_by_subject: IndexMap<String, f64>,
    /// The mean time that was observed.
    mean_observed_s: f64,
}

/// The samples of each subject in each cell.
type SamplesByCell<'o> = BTreeMap<Vec<FactorLevel>, IndexMap<&'o str, Vec<&'o MeasureSample>>>;

/// The insertion of the phase into each key, ahead of a factor that counts within phases.
struct PhaseInsertion {
    factor_index: usize,
    rank_by_phase: HashMap<Option<String>, f64>,
}

impl Summary {
    /// Summarises the measures in `query` over the selected data.
    ///
    /// A measure may also be a parameter of a standard fit, such as `discounting.k`, or a milestone.
    pub fn compute(data: &DataSource, query: &Query, selection: &Selection) -> Result<Self> {
        let observed = observe_any_measure(data, query, selection)?;
        ensure_query_names_known(&observed)?;
        Ok(Self::new(query, &observed))
    }

    /// Summarises `observed`, pooling each subject's trials over its sessions.
    pub fn new(query: &Query, observed: &[SessionObservations]) -> Self {
        let phase_insertion = PhaseInsertion::find(query, observed);
        let mut summary = Self::create_empty(query, observed, phase_insertion.as_ref());

        let zero_counts = zero_counts::list_missing_cells(query, observed);
        for measure_index in 0..query.measures.len() {
            let mut whole = SamplesByCell::new();
            let mut partial = SamplesByCell::new();
            for (session, missing_cells) in observed.iter().zip(&zero_counts) {
                for cell in session.observations.iter().chain(missing_cells) {
                    let sample = &cell.values[measure_index];
                    let cells = match sample.partial_bin_observed_s {
                        Some(_) => &mut partial,
                        None => &mut whole,
                    };
                    let key = create_key(session, cell, phase_insertion.as_ref());
                    let subjects = cells.entry(key).or_default();
                    subjects
                        .entry(&session.labels.subject)
                        .or_default()
                        .push(sample);
                }
            }
            summary.add_measure(whole, partial, query.statistic);
        }
        summary
    }

    /// Returns whether no measure has any cell.
    pub fn is_empty(&self) -> bool {
        self.cells_by_measure.iter().all(BTreeMap::is_empty) && !self.has_partial_bins()
    }

    /// Returns whether any session ended inside a bin, and so has a count that is kept apart.
    pub fn has_partial_bins(&self) -> bool {
        self.partial_bins.iter().any(|cells| !cells.is_empty())
    }

    /// Returns a summary that has the names and titles of `query`, and no measure yet.
    fn create_empty(
        query: &Query,
        observed: &[SessionObservations],
        phase_insertion: Option<&PhaseInsertion>,
    ) -> Self {
        let measure_count = query.measures.len();
        let mut factors = query.factors.clone();
        let mut titles = Vec::new();
        let mut legend_names = Vec::new();
        for (index, title) in list_titles(query, observed).into_iter().enumerate() {
            if index >= measure_count {
                titles.push(title.with_unit);
                continue;
            }
            titles.push(prefix_statistic(title.with_unit, query.statistic));
            legend_names.push(title.without_unit);
        }
        if let Some(insertion) = phase_insertion {
            factors.insert(insertion.factor_index, "phase".into());
            titles.insert(measure_count + insertion.factor_index, "Phase".into());
        }
        if query.bin_width.is_some() {
            factors.push(BIN_FACTOR.into());
            titles.push(match &query.window {
                Some(window) => format!("Time from {} (s)", window.event.replace('_', " ")),
                None => "Time in the session (s)".into(),
            });
        }
        let phases = observed.iter().flat_map(|session| &session.labels.phase);
        Self {
            factors,
            cells_by_measure: Vec::new(),
            measure_and_factor_titles: titles,
            first_requested_factor_index: usize::from(
                phase_insertion.is_some_and(|insertion| insertion.factor_index == 0),
            ),
            measure_expressions: query.measures.clone(),
            legend_names,
            partial_bins: Vec::new(),
            phases: phases.unique().cloned().collect(),
        }
    }

    fn add_measure(&mut self, whole: SamplesByCell, partial: SamplesByCell, statistic: Statistic) {
        let mut cells = SubjectValuesByCell::new();
        for (key, samples) in whole {
            let subjects = compute_subject_values(&samples, statistic);
            if !subjects.is_empty() {
                cells.insert(key, subjects);
            }
        }
        self.cells_by_measure.push(cells);

        let mut partial_cells = BTreeMap::new();
        for (key, samples) in partial {
            let subjects = compute_subject_values(&samples, statistic);
            let lengths = samples
                .values()
                .flatten()
                .flat_map(|sample| sample.partial_bin_observed_s);
            let observed_s = lengths.mean();
            if !subjects.is_empty() {
                partial_cells.insert(
                    key,
                    PartialBinCell {
                        value_by_subject: subjects,
                        mean_observed_s: observed_s,
                    },
                );
            }
        }
        self.partial_bins.push(partial_cells);
    }

    fn find_factor_index(&self, name: &str) -> Option<usize> {
        self.factors.iter().position(|factor| factor == name)
    }
}

impl PhaseInsertion {
    /// Returns the insertion that is needed if two phases share a level of a phase-relative factor.
    fn find(query: &Query, observed: &[SessionObservations]) -> Option<Self> {
        if query.find_factor("phase").is_some() {
            return None;
        }
        let index = query.find_factor_referencing(&PHASE_RELATIVE_FACTORS)?;
        let mut phase_by_level = BTreeMap::new();
        for session in observed {
            let phase = &session.labels.phase;
            for cell in &session.observations {
                if *phase_by_level
                    .entry(&cell.factor_levels[index])
                    .or_insert(phase)
                    != phase
                {
                    let ranks = rank_phases(observed);
                    return Some(Self {
                        factor_index: index,
                        rank_by_phase: ranks,
                    });
                }
            }
        }
        None
    }
}

fn create_key(
    session: &SessionObservations,
    cell: &Observation,
    phase_insertion: Option<&PhaseInsertion>,
) -> Vec<FactorLevel> {
    let mut key = cell.factor_levels.clone();
    if let Some(insertion) = phase_insertion {
        let phase = &session.labels.phase;
        let level = FactorLevel {
            numeric_sort_key: insertion.rank_by_phase[phase],
            word: Some(phase.clone().unwrap_or_else(|| "none".into())),
        };
        key.insert(insertion.factor_index, level);
    }
    key
}

fn observe_any_measure(
    data: &DataSource,
    query: &Query,
    selection: &Selection,
) -> Result<Vec<SessionObservations>> {
    if let Some(observed) =
        crate::standard::evaluate_fitted_parameter_query(data, query, selection)?
    {
        return Ok(observed);
    }
    if let Some(observed) = data.observe_milestone(query, selection)? {
        return Ok(observed);
    }
    data.evaluate_query(query, selection)
}

fn compute_subject_values(
    samples_by_subject: &IndexMap<&str, Vec<&MeasureSample>>,
    statistic: Statistic,
) -> IndexMap<String, f64> {
    let mut values = IndexMap::new();
    for (&subject, samples) in samples_by_subject {
        if let Some(value) = compute_subject_value(samples, statistic) {
            values.insert(subject.to_owned(), value);
        }
    }
    values
}

/// Returns the titles from the last session that has any cell, or else the query's expressions.
fn list_titles(query: &Query, observed: &[SessionObservations]) -> Vec<Title> {
    if let Some(session) = observed
        .iter()
        .rfind(|session| !session.observations.is_empty())
    {
        return session.titles.clone();
    }
    let expressions = query.measures.iter().chain(&query.factors);
    expressions.map(|text| Title::new(text)).collect()
}

/// Returns a measure's `title`, after the name of any `statistic` other than the mean.
fn prefix_statistic(title: String, statistic: Statistic) -> String {
    let name = match statistic {
        Statistic::Mean => return title,
        Statistic::Count => "Count".into(),
        Statistic::Sum => "Sum".into(),
        Statistic::Sd => "SD".into(),
        Statistic::Min => "Minimum".into(),
        Statistic::Max => "Maximum".into(),
        Statistic::Median => "Median".into(),
        Statistic::Percentile(percent) => format!("Percentile {percent}"),
        Statistic::Entropy => "Entropy in bits".into(),
    };
    format!("{name}: {title}")
}
