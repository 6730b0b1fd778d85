//! `operant simulate` for a study, which runs every subject through its phases in virtual time.

use super::output::{
    OutputFormat, format_count, format_optional, format_table, print_result, start_spinner,
};
use super::simulate::Args;
use anyhow::{Context, Result, ensure};
use chrono::{Months, NaiveDate};
use itertools::Itertools;
use operant_lab::study::Study;
use operant_lab::{LabPaths, Timestamp};
use operant_protocol::engine::SessionLimits;
use operant_session::log::{SubjectId, current_local_time};
use operant_sim::{InjectedFault, SimulatedSubjectResult, VirtualStudy};
use serde::Serialize;
use std::collections::HashMap;
use std::path::Path;

/// The hour at which the first squad starts each day.
const START_HOUR: u32 = 9;

/// The command's result.
#[derive(Serialize)]
struct Output<'a> {
    study: &'a str,
    seed: u64,
    data: &'a Path,
    #[serde(rename = "sessions")]
    session_count: usize,
    subjects: Vec<SubjectRow>,
    faults: Vec<InjectedFault>,
}

#[derive(Serialize)]
struct SubjectRow {
    subject: SubjectId,
    group: Option<String>,
    counterbalance: String,
    #[serde(rename = "sessions")]
    session_count: usize,
    #[serde(rename = "first")]
    first_date: Option<NaiveDate>,
    #[serde(rename = "last")]
    last_date: Option<NaiveDate>,
}

/// Simulates the study that `args` names, and prints each subject's assignment and sessions.
pub(crate) fn run(args: &Args, limits: SessionLimits, format: OutputFormat) -> Result<()> {
    let mut study = Study::read(&args.protocol)?;
    // A simulation must not reveal a blind study's real assignment.
    let default_seed = study.seed + u64::from(study.blind);
    study.seed = args.variation.seed.unwrap_or(default_seed);
    let bar = start_spinner("simulating sessions");
    study.check_all_sessions_compile(&HashMap::new(), args.weight)?;
    validate_arguments(args, &study)?;
    let simulation = VirtualStudy {
        study: &study,
        lab: &LabPaths::from_data_directory(&args.data),
        start_time: compute_start_time(args.date).context("that date is out of range")?,
        ceilings: limits,
        settings: &args.variation.settings,
        weight_grams: args.weight,
        should_fit_models: !args.no_fits,
        max_day_count: args.days.unwrap_or(u16::MAX),
        adjust_animal_parameters: &|parameters, scopes| {
            args.input_source.apply_animal_settings(parameters, scopes)
        },
        on_session_closed: &|| bar.inc(1),
    };
    let result = simulation.run(&args.faults)?;
    bar.finish_and_clear();

    let subjects = result
        .subjects
        .into_iter()
        .map(|subject| SubjectRow::new(subject, &study))
        .collect_vec();
    let output = Output {
        study: &study.name,
        seed: study.seed,
        data: &args.data,
        session_count: subjects.iter().map(|row| row.session_count).sum(),
        subjects,
        faults: result.faults,
    };
    print_result(format, &output, format_output)
}

/// Fails if `args` has an option for a single protocol, or a name that `study` does not know.
fn validate_arguments(args: &Args, study: &Study) -> Result<()> {
    ensure!(
        args.input_source.inputs.is_none() && args.sessions == 1 && args.subject.is_none(),
        "a study has its own animals and sessions, so it takes neither --inputs nor --sessions nor --subject"
    );
    for setting in &args.variation.settings {
        let is_known = study
            .phases
            .iter()
            .any(|phase| phase.has_param(&setting.name));
        ensure!(
            is_known,
            "no protocol of {} has a parameter `{}`",
            study.name,
            setting.name
        );
    }
    for scope in args.input_source.list_animal_scopes() {
        let is_known = study.groups.contains_key(scope)
            || study
                .phases
                .iter()
                .any(|phase| phase.treatments.levels.contains_key(scope))
            || study.members.iter().any(|member| *member.subject == *scope);
        ensure!(
            is_known,
            "--animal: {} has no group, treatment or subject `{scope}`",
            study.name
        );
    }
    Ok(())
}

/// Returns the time of the first session, which is on `first_date` or else a year ago.
fn compute_start_time(first_date: Option<NaiveDate>) -> Option<Timestamp> {
    let now = current_local_time();
    let date = first_date.unwrap_or(now.date_naive() - Months::new(12));
    let local_time = date.and_hms_opt(START_HOUR, 0, 0)?;
    local_time.and_local_timezone(*now.offset()).single()
}

impl SubjectRow {
    fn new(result: SimulatedSubjectResult, study: &Study) -> Self {
        let mut settings = Vec::new();
        for (factor, &level_index) in &result.level_indices {
            if let Some(levels) = study.counterbalanced_factors.get(factor)
                && let Some(level) = levels.get(level_index)
            {
                for (name, values) in level {
                    settings.push(format!("{name}={}", values.join(",")));
                }
            }
        }
        Self {
            subject: result.subject,
            group: result.group,
            counterbalance: settings.join(" "),
            session_count: result.session_count,
            first_date: result.first_date,
            last_date: result.last_date,
        }
    }

    fn format_cells(&self) -> [String; 6] {
        [
            self.subject.to_string(),
            self.group.clone().unwrap_or_default(),
            self.counterbalance.clone(),
            self.session_count.to_string(),
            format_optional(self.first_date),
            format_optional(self.last_date),
        ]
    }
}

fn format_output(output: &Output) -> String {
    let headings = [
        "subject",
        "group",
        "counterbalance",
        "sessions",
        "first",
        "last",
    ];
    let mut text = format!("{}, seed {}\n", output.study, output.seed);
    text += &format_table(
        headings,
        output.subjects.iter().map(SubjectRow::format_cells),
    );
    for InjectedFault { fault, date } in &output.faults {
        text += &format!("{date}: {} planted for {}\n", fault.kind, fault.subject);
    }
    let verb = if output.session_count == 1 {
        "is"
    } else {
        "are"
    };
    text += &format!(
        "{} {verb} in {}\n",
        format_count(output.session_count, "session"),
        output.data.display()
    );
    text
}
