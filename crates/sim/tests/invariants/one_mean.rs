//! Every view of a mean agrees with a naive count from the logs.
//!
//! The views are a summary, its figure's saved data, the study page's figure, the cells of an ANOVA,
//! and summaries of two exported tables. The expected values use none of the product's selection,
//! numbering or measures.

use crate::additivity::generate_irregular_scenario;
use crate::runner::{Coverage, check_seeds};
use crate::study_spec::{create_subject, draw_chance};
use crate::virtual_lab::{REASON, compute_morning, create_lab};
use chrono::TimeDelta;
use fastrand::Rng;
use indexmap::IndexMap;
use itertools::Itertools;
use operant_analysis::tables::{DataSource, Selection};
use operant_analysis::{FitRequest, MODELS, Summary};
use operant_exchange::tables::{write_sessions, write_trials};
use operant_lab::commands::SubjectCommand;
use operant_lab::{Dataset, LabStore, RackActivity, Session, Timestamp};
use operant_protocol::catalog::FitTrigger;
use operant_protocol::query::{ErrorBars, Query};
use operant_session::log::{SessionDirectory, SessionHeader, SessionOrigin, StudyMetadata};
use operant_session::measures::evaluate_query_on_csv;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

const SUBJECT_COUNT: usize = 4;
const PHASES: [&str; 2] = ["training", "extinction"];
const DAYS_PER_PHASE: u64 = 2;
const MEASURE: &str = "left_lever.responses";
/// Pages cost more than all other views, so they are compared for one seed in this many.
const SEEDS_PER_REPORT: u64 = 4;

const STUDY: &str = "name = 'study'
subjects = ['R0', 'R1', 'R2', 'R3']
groups = { even = {}, odd = {} }
subject = { R0.group = 'even', R1.group = 'odd', R2.group = 'even', R3.group = 'odd' }
phases.training = { protocol = 'task', sessions = 2 }
phases.extinction = { protocol = 'task', sessions = 2 }";

/// Each subject's value, by the phase, session number and group of its cell.
type CellValues = BTreeMap<[String; 3], BTreeMap<String, f64>>;

/// What the test knows of one session.
struct ModelSession {
    session_directory: SessionDirectory,
    /// The index of the animal that really ran.
    subject_index: usize,
    phase: &'static str,
    is_excluded: bool,
}

#[test]
fn every_view_of_a_mean_agrees_with_the_logs() {
    check_seeds("one mean", check_seed).assert_occurred(&[
        "missed day",
        "extra session",
        "stop",
        "pause",
        "exclusion",
        "correction",
        "anova",
        "page",
    ]);
}

fn check_seed(seed: u64) -> Coverage {
    let mut random = Rng::with_seed(seed);
    let mut coverage = Coverage::default();
    let directory = tempfile::tempdir().unwrap();
    let store = LabStore::new(create_lab(directory.path(), 1));
    let mut model = record_sessions(&store, &mut random, &mut coverage);
    record_decisions(&store, &mut model, &mut random, &mut coverage);

    let expected = compute_expected(&model, "input,left_lever,1,,");
    let dataset = load_dataset(&store);
    let sessions = dataset.list_sessions();
    let data = DataSource::from_sessions(directory.path(), &sessions);
    let summary = summarise(&data, MEASURE);
    assert_eq!(list_summary_values(&summary), expected, "the summary");

    let svg = summary
        .create_plot("", ErrorBars::Sem)
        .render_svg()
        .unwrap();
    assert_saved_data(&svg, &expected, "the summary's figure");
    if seed.is_multiple_of(SEEDS_PER_REPORT) {
        assert_saved_data(&render_study_page(&store), &expected, "the study's page");
        coverage.record("page");
    }
    check_anova(&data, &expected, &mut coverage);
    check_exports(&sessions, directory.path(), &model, &expected);
    coverage
}

fn get_group(subject_index: usize) -> &'static str {
    ["even", "odd"][subject_index % 2]
}

fn load_dataset(store: &LabStore) -> Dataset {
    store.load_dataset(store.lab().clone().into()).unwrap()
}

/// Writes the study and its sessions, and returns them in the order run. The first is not stopped.
fn record_sessions(
    store: &LabStore,
    random: &mut Rng,
    coverage: &mut Coverage,
) -> Vec<ModelSession> {
    let lab = store.lab();
    fs::write(lab.studies.join("study.toml"), STUDY).unwrap();
    let mut model = Vec::new();
    let days = 0..PHASES.len() as u64 * DAYS_PER_PHASE;
    for (day_index, subject_index) in days.cartesian_product(0..SUBJECT_COUNT) {
        let session_count = match random.u32(..10) {
            0 if !model.is_empty() => 0,
            1 => 2,
            _ => 1,
        };
        coverage.record(["missed day", "ordinary day", "extra session"][session_count]);
        for _ in 0..session_count {
            let mut scenario = generate_irregular_scenario(random);
            scenario.measures = format!("[figures]\npresses.measure = '{MEASURE}'");
            if model.is_empty() || draw_chance(random, 60) {
                scenario.stop_ms = None;
            }
            if model.is_empty() {
                let path = lab.studies.with_file_name("protocols/task.toml");
                fs::write(path, scenario.format_protocol()).unwrap();
            }
            let phase = PHASES[(day_index / DAYS_PER_PHASE) as usize];
            let started = compute_morning(day_index) + TimeDelta::minutes(model.len() as i64);
            let (program_source, config) = scenario.compile();
            let header = SessionHeader {
                origin: SessionOrigin::Chamber,
                study: Some(StudyMetadata {
                    study: "study".into(),
                    group: Some(get_group(subject_index).into()),
                    phase: phase.into(),
                    ..StudyMetadata::default()
                }),
                ..SessionHeader::new(
                    create_subject(subject_index),
                    started,
                    &program_source,
                    &config,
                )
            };
            let session_directory = lab
                .create_session(&header, &program_source.files_to_store())
                .unwrap();
            let journal = scenario.write_log(program_source, config, &session_directory);
            let summary = journal.summary_builder.build_summary();
            session_directory
                .seal(&header, &journal.summary_builder, &summary)
                .unwrap();
            if !summary.has_ended_as_planned() {
                coverage.record("stop");
            } else if !summary.gaps.is_empty() {
                coverage.record("pause");
            }
            model.push(ModelSession {
                session_directory,
                subject_index,
                phase,
                is_excluded: false,
            });
        }
    }
    model
}

/// Excludes and corrects random sessions other than the first, in the lab and in `model`.
fn record_decisions(
    store: &LabStore,
    model: &mut [ModelSession],
    random: &mut Rng,
    coverage: &mut Coverage,
) {
    let mut now: Timestamp = compute_morning(PHASES.len() as u64 * DAYS_PER_PHASE);
    for session in &mut model[1..] {
        let subject = create_subject(session.subject_index);
        let path = Some(format!("{subject}/{}", session.session_directory.name()));
        let command = match random.u32(..12) {
            0 => {
                coverage.record("exclusion");
                session.is_excluded = true;
                SubjectCommand::Exclude {
                    session: path,
                    measure: None,
                    reason: REASON.into(),
                }
            }
            1 => {
                coverage.record("correction");
                session.subject_index += random.usize(1..SUBJECT_COUNT);
                session.subject_index %= SUBJECT_COUNT;
                SubjectCommand::Correct {
                    session: path,
                    subject: create_subject(session.subject_index),
                    reason: REASON.into(),
                }
            }
            _ => continue,
        };
        now += TimeDelta::minutes(1);
        store
            .execute_command(&subject, command, RackActivity::default(), now)
            .unwrap();
    }
}

/// Returns the number of log rows that have `row_text`, in each session that a mean should have.
fn compute_expected(model: &[ModelSession], row_text: &str) -> CellValues {
    let mut session_counts = BTreeMap::new();
    let mut cells = CellValues::new();
    for session in model {
        let log = fs::read_to_string(
            session
                .session_directory
                .file_path(SessionDirectory::EVENTS_FILE),
        )
        .unwrap();
        if log.contains(",end,stopped,") {
            continue;
        }
        let number = session_counts
            .entry((session.subject_index, session.phase))
            .or_insert(0);
        *number += 1;
        if session.is_excluded {
            continue;
        }
        let key = [
            session.phase,
            &number.to_string(),
            get_group(session.subject_index),
        ];
        let subject = create_subject(session.subject_index).to_string();
        let subjects = cells.entry(key.map(String::from)).or_default();
        subjects.insert(subject, log.matches(row_text).count() as f64);
    }
    cells
}

fn summarise(data: &DataSource, measure: &str) -> Summary {
    let query = Query {
        measures: vec![measure.into()],
        factors: ["phase", "session", "group"].map(String::from).into(),
        ..Query::default()
    };
    Summary::compute(data, &query, &Selection::default()).unwrap()
}

fn list_summary_values(summary: &Summary) -> CellValues {
    let mut cells = CellValues::new();
    for row in summary.list_rows() {
        let key = std::array::from_fn(|index| row.levels[index].to_string());
        cells.insert(key, row.value_by_subject.clone().into_iter().collect());
    }
    cells
}

fn render_study_page(store: &LabStore) -> String {
    let directory = store.lab().reports_directory();
    let built = operant_report::site::update_site(|| Ok(load_dataset(store)), &directory, |_| {});
    built.unwrap().ensure_no_failures().unwrap();
    fs::read_to_string(directory.join("study-study.html")).unwrap()
}

fn parse_rows(table: &[u8]) -> Vec<IndexMap<String, String>> {
    let mut reader = csv::Reader::from_reader(table);
    reader.deserialize().map(Result::unwrap).collect()
}

/// Asserts that the first figure in `markup` saves the `expected` values, with their n and mean.
fn assert_saved_data(markup: &str, expected: &CellValues, view: &str) {
    let (_, after_tag) = markup.split_once("<metadata>").unwrap();
    let (table, _) = after_tag.split_once("</metadata>").unwrap();
    let mut actual = CellValues::new();
    for row in parse_rows(table.as_bytes()) {
        let key = ["phase", "session", "group"].map(|name| row[name].clone());
        let subjects = &expected[&key];
        let mean = subjects.values().sum::<f64>() / subjects.len() as f64;
        assert_eq!(row["n"], subjects.len().to_string(), "{view}: {row:?}");
        let error = row["mean"].parse::<f64>().unwrap() - mean;
        assert!(
            error.abs() < 1e-9,
            "{view}: {row:?}, expected the mean {mean}"
        );

        let value = row["value"].parse().unwrap();
        actual
            .entry(key)
            .or_default()
            .insert(row["subject"].clone(), value);
    }
    assert_eq!(actual, *expected, "{view}");
}

/// Checks each cell of an ANOVA by session, unless the data are too few for one.
fn check_anova(data: &DataSource, expected: &CellValues, coverage: &mut Coverage) {
    let options = [
        ("measure", MEASURE),
        ("between", "group"),
        ("within", "session"),
    ];
    let request = FitRequest {
        options: options.map(|(name, value)| (name, value.to_owned())).into(),
        ..FitRequest::new(data, FitTrigger::Command)
    };
    let mut models = MODELS.into_iter();
    let anova = models
        .find(|model| model.descriptor().name == "anova")
        .unwrap();
    let Some(Ok(finding)) = anova.fit(&request).unwrap().cohort else {
        return;
    };
    let mut files = finding
        .build_result_and_reproduction_files()
        .unwrap()
        .into_iter();
    let (_, table) = files.find(|(name, _)| *name == "table.csv").unwrap();
    for row in parse_rows(&table) {
        let (phase, session) = match (row.get("phase and session"), row.get("phase")) {
            (Some(pair), _) => pair.split_once(' ').unwrap(),
            (None, Some(phase)) => (phase.as_str(), row["session"].as_str()),
            // The sessions that are left are of one phase for each group, which the table omits.
            (None, None) => return,
        };
        let key = [phase, session, &row["group"]].map(String::from);
        let value = expected
            .get(&key)
            .and_then(|subjects| subjects.get(&row["subject"]));
        assert_eq!(
            row["value"].parse().ok().as_ref(),
            value,
            "the ANOVA: {row:?}"
        );
    }
    coverage.record("anova");
}

fn check_exports(
    sessions: &[Session],
    directory: &Path,
    model: &[ModelSession],
    presses: &CellValues,
) {
    let path = directory.join("export.csv");
    let data = DataSource::from_table_file(&path, Default::default(), evaluate_query_on_csv);
    write_sessions(sessions, &mut fs::File::create(&path).unwrap()).unwrap();
    let actual = list_summary_values(&summarise(&data, "responses_left_lever"));
    assert_eq!(actual, *presses, "the exported sessions");

    write_trials(sessions, &mut fs::File::create(&path).unwrap()).unwrap();
    let actual = list_summary_values(&summarise(&data, "trials"));
    assert_eq!(
        actual,
        compute_expected(model, ",trial,record,"),
        "the exported trials"
    );
}
