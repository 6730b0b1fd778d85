//! A study's group statistics: their files, and their section of the study's page.
//!
//! Analyses run only on request, so the section is stored beside the pages, and every later update
//! of the pages includes it.

use crate::page::encode_file_name;
use crate::site::stamps::{Stamp, compute_study_stamp};
use anyhow::{Context, Result};
use maud::{Html, html};
use operant_analysis::tables::{DataSource, Selection};
use operant_analysis::{FINDING_FILE_NAMES, Finding, FitRequest, MODELS, ReportBlock};
use operant_formats::durable::{Durability, create_directory, write_atomically};
use operant_lab::study::{Analysis, Study};
use operant_lab::{Dataset, Session, list_analysis_warnings};
use operant_plot::html::{render_escaped_text, render_html_table};
use operant_protocol::catalog::FitTrigger;
use operant_session::log::current_local_time;
use operant_stats::NotFitted;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

const SECTION_FILE_NAME: &str = ".section.json";
const NOTES_FILE_NAME: &str = "notes.txt";

/// The section of a study's page, as it is stored.
#[derive(Serialize, Deserialize)]
struct StoredSection {
    /// The stamp of the sessions that were analysed.
    stamp: Stamp,
    markup: String,
}

/// The results of all of a study's analyses.
pub struct StudyResults {
    /// The outcome of each analysis, in the order of the study file.
    pub outcomes: Vec<AnalysisOutcome>,
    /// The warnings about the sample, and the sessions that were left out of it.
    pub notes: Vec<String>,
}

/// The result of one analysis.
#[derive(Serialize)]
pub struct AnalysisOutcome {
    /// The analysis's name in the study file.
    pub name: String,
    /// The directory that contains the result's files; `None` if the model was not fitted.
    #[serde(rename = "folder")]
    pub directory: Option<PathBuf>,
    /// The result as JSON; `None` if the model was not fitted.
    pub result: Option<serde_json::Value>,
    /// The reason that the model was not fitted; `None` if it was.
    pub not_fitted: Option<String>,
    /// The result, or the reason that there is none, formatted for a terminal.
    #[serde(skip)]
    pub text: String,
    #[serde(skip)]
    markup: Html,
}

/// Runs the analyses of `study` on `sessions` of `dataset`, and stores them in `report_directory`.
///
/// `on_progress` is called with the name of each analysis before it runs. A model that cannot be
/// fitted is not an error; a file that cannot be written is.
pub fn run_analyses(
    study: &Study,
    dataset: &Dataset,
    sessions: &[Session],
    report_directory: &Path,
    on_progress: impl Fn(&str),
) -> Result<StudyResults> {
    let study_directory = get_analyses_directory(report_directory, &study.name);
    create_directory(&study_directory)?;
    let data = DataSource::from_sessions(report_directory, sessions).with_dataset(dataset);
    let mut outcomes = Vec::new();
    for analysis in &study.analyses {
        on_progress(&analysis.name);
        let directory = study_directory.join(encode_file_name(&analysis.name));
        outcomes.push(run_analysis(analysis, &data, directory)?);
    }
    let mut notes = list_analysis_warnings(sessions);
    notes.extend(data.describe_omissions());
    let results = StudyResults { outcomes, notes };

    let notes_text: String = results
        .notes
        .iter()
        .map(|note| format!("{note}\n"))
        .collect();
    write_file(
        &study_directory.join(NOTES_FILE_NAME),
        notes_text.as_bytes(),
    )?;
    let section = StoredSection {
        stamp: compute_study_stamp(&study.name, sessions),
        markup: results.render(report_directory).into_string(),
    };
    let section_json = serde_json::to_vec(&section)?;
    write_file(&study_directory.join(SECTION_FILE_NAME), &section_json)?;
    Ok(results)
}

/// Runs `analysis`, and replaces the result files in `directory`.
fn run_analysis(
    analysis: &Analysis,
    data: &DataSource,
    directory: PathBuf,
) -> Result<AnalysisOutcome> {
    let request = FitRequest {
        options: analysis.options.clone(),
        selection: Selection {
            phases: analysis.phases.clone(),
            ..Selection::default()
        },
        ..FitRequest::new(data, FitTrigger::Study)
    };
    let cohort_result = match MODELS[analysis.model_index].fit(&request) {
        Ok(fitted) => fitted.cohort.with_context(|| {
            format!(
                "the model of analysis `{}` has no result for a cohort",
                analysis.name
            )
        })?,
        Err(error) => Err(NotFitted::new(format!("{error:#}"))),
    };
    remove_result_files(&directory)?;
    let finding = match cohort_result {
        Ok(finding) => finding,
        Err(not_fitted) => return Ok(AnalysisOutcome::from_not_fitted(&analysis.name, not_fitted)),
    };
    let markup = html! {
        (finding.render_figures(&request)?)
        @for passage in finding.list_report_blocks() { (render_passage(passage)) }
    };
    save_finding(&*finding, &directory)?;
    Ok(AnalysisOutcome {
        name: analysis.name.clone(),
        directory: Some(directory),
        result: Some(finding.to_json()?),
        not_fitted: None,
        text: finding.format_text(),
        markup,
    })
}

/// Writes the result, table and R script of `finding` to `directory`, which is created if missing.
pub fn save_finding(finding: &dyn Finding, directory: &Path) -> Result<()> {
    create_directory(directory)?;
    for (name, bytes) in finding.build_result_and_reproduction_files()? {
        write_file(&directory.join(name), &bytes)?;
    }
    Ok(())
}

/// Removes an earlier run's files from `directory`, so that none is taken for this run's.
fn remove_result_files(directory: &Path) -> Result<()> {
    for name in FINDING_FILE_NAMES {
        let path = directory.join(name);
        if path.exists() {
            fs::remove_file(&path).with_context(|| format!("cannot replace {}", path.display()))?;
        }
    }
    Ok(())
}

fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, bytes, 0o666, Durability::Synced)
}

fn get_analyses_directory(report_directory: &Path, study_name: &str) -> PathBuf {
    report_directory.join(format!("analyses-{}", encode_file_name(study_name)))
}

impl AnalysisOutcome {
    fn from_not_fitted(name: &str, not_fitted: NotFitted) -> Self {
        Self {
            name: name.into(),
            directory: None,
            result: None,
            text: format!("Not fitted: {not_fitted}"),
            markup: html! { p.attention { "Not fitted: " (not_fitted.reason) } },
            not_fitted: Some(not_fitted.reason),
        }
    }

    /// Renders the location of the result's files, relative to `report_directory`.
    fn render_file_location(&self, report_directory: &Path) -> Html {
        let Some(directory) = &self.directory else {
            return Html::default();
        };
        let relative_path = directory
            .strip_prefix(report_directory)
            .unwrap_or(directory);
        html! {
            p.quiet {
                "The table and an R script for this result are in "
                code { (relative_path.display().to_string()) } ", beside this page."
            }
        }
    }
}

impl StudyResults {
    fn render(&self, report_directory: &Path) -> Html {
        html! {
            p.quiet { (current_local_time().format("Analysed on %-d %B %Y at %H:%M.").to_string()) }
            @for note in &self.notes { p { (note) } }
            @for outcome in &self.outcomes {
                h2 { "Analysis: " (outcome.name) }
                (outcome.markup)
                (outcome.render_file_location(report_directory))
            }
        }
    }
}

fn render_passage(passage: ReportBlock) -> Html {
    match passage {
        ReportBlock::Note(note) => html! { p { (note) } },
        ReportBlock::Warning(warning) => html! { p.attention { (warning) } },
        ReportBlock::Table {
            title,
            header,
            rows,
        } => {
            let rows = rows
                .iter()
                .map(|row| row.iter().map(render_escaped_text).collect());
            html! { h3 { (title) } (render_html_table(&header, rows)) }
        }
    }
}

/// Returns the stored section of the study `study_name`, or `None` if it has not been analysed.
///
/// The section has a warning if the study's part of `sessions` differs from what was analysed.
pub(crate) fn read_statistics_section<'s>(
    report_directory: &Path,
    study_name: &str,
    sessions: impl IntoIterator<Item = &'s Session>,
) -> Option<Html> {
    let path = get_analyses_directory(report_directory, study_name).join(SECTION_FILE_NAME);
    let section: StoredSection = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    Some(html! {
        h1 #statistics { "Group statistics" }
        @if section.stamp != compute_study_stamp(study_name, sessions) {
            p.attention {
                "The sessions have changed since these were worked out. Run "
                code { "operant analyse" } " again."
            }
        }
        (Html::from_already_escaped(section.markup))
    })
}
