//! `operant key` and `operant unblind`, which reveal a study's assignment and record the reason.

use super::options::RecordsArgs;
use super::output::{OutputFormat, format_optional, format_table, print_result};
use super::paths::resolve_study;
use anyhow::Result;
use operant_api::Request;
use operant_lab::commands::{KeyLine, KeyRequest};
use operant_lab::study::Study;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The study's name, or its file
    study: String,
    /// Who is asking and why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    records: RecordsArgs,
}

/// The effect that printing the key has on a study's blinding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyAction {
    /// The study stays blind.
    Show,
    /// The study's blinding ends.
    Unblind,
}

/// Records the request, and prints each subject's group and treatments.
pub(crate) fn run(args: Args, action: KeyAction, format: OutputFormat) -> Result<()> {
    let study_from_file = Study::read(&resolve_study(args.study.clone().into())).ok();
    let study_name = match &study_from_file {
        Some(study) => study.name.clone(),
        None => args.study,
    };
    let key_request = KeyRequest {
        study: study_name.clone(),
        unblind: action == KeyAction::Unblind,
        reason: args.reason,
    };
    let request = Request::RevealBlindingKey(key_request.clone());
    let key = args.records.request_or_run(request, |store| {
        let mut studies = store.read_studies();
        // A simulation's data directory has no studies beside it.
        if studies.find_study(&study_name).is_none()
            && let Some(study) = study_from_file
        {
            studies.valid.push(study);
        }
        store.record_request_and_reveal_key(&key_request, || {
            store.read_study_snapshot(studies, &study_name)
        })
    })?;
    print_result(format, &key, |key| {
        let headings = ["code", "subject", "group", "phase", "treatment", "sets", ""];
        let mut text = format_table(headings, key.iter().map(format_key_row));
        if action == KeyAction::Unblind {
            text += &format!("{study_name} is blind no more.\n");
        }
        text
    })
}

fn format_key_row(line: &KeyLine) -> [String; 7] {
    let next_marker = if line.next { "next" } else { "" };
    [
        line.code.clone(),
        line.subject.to_string(),
        format_optional(line.group.as_ref()),
        format_optional(line.phase.as_ref()),
        format_optional(line.treatment.as_ref()),
        line.settings.join(" "),
        next_marker.to_owned(),
    ]
}
