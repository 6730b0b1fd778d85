//! The summary, warnings and tables that every mixed model reports.

use crate::ReportBlock;
use crate::finding::{WALD_HEADER, format_wald_row};
use crate::text::{format_decimals, format_starred_if_best};
use operant_stats::mixed::{CandidateModel, MixedFit};

const NOT_CONVERGED_WARNING: &str = "The fit did not converge, so do not rely on it. A cell with \
    too few observations, or with only one kind of choice, can cause this.";
const SINGULAR_WARNING: &str = "The fit is singular: some random effect has no variance between \
    subjects, or follows wholly from the others.";

/// Returns a summary of `fit` that starts with `title`, then `caveats`, then the fit's own warnings
/// and its tables of effects.
pub(crate) fn describe_fit(
    fit: &MixedFit,
    title: &str,
    caveats: Vec<ReportBlock>,
) -> Vec<ReportBlock> {
    let summary = format!(
        "{title}: {} observations of {} subjects; log likelihood {:.2}, AIC {:.1}.",
        fit.observation_count, fit.subject_count, fit.log_lik, fit.aic
    );
    let mut passages = vec![ReportBlock::Note(summary)];
    passages.extend(caveats);
    if !fit.converged {
        passages.push(ReportBlock::Warning(NOT_CONVERGED_WARNING.into()));
    }
    if fit.singular {
        passages.push(ReportBlock::Warning(SINGULAR_WARNING.into()));
    }
    passages.extend(tabulate_fixed_effects(fit));
    passages.extend(tabulate_random_effects(fit));
    passages
}

fn tabulate_fixed_effects(fit: &MixedFit) -> Option<ReportBlock> {
    let rows = fit
        .fixed_effects
        .iter()
        .map(|effect| format_wald_row(&[&effect.label], &effect.wald));
    ReportBlock::from_rows("Fixed effects", &[&["term"], WALD_HEADER], rows)
}

fn tabulate_random_effects(fit: &MixedFit) -> Option<ReportBlock> {
    let rows = fit
        .random_effects
        .iter()
        .map(|effect| vec![effect.label.clone(), format_decimals(effect.sd, 4)]);
    ReportBlock::from_rows("Random effects", &[&["term", "SD between subjects"]], rows)
}

/// Returns a table that compares `candidates` by AIC, or `None` if there are none.
pub(crate) fn tabulate_candidates(
    title: &str,
    candidates: &[CandidateModel],
) -> Option<ReportBlock> {
    let header = [
        "model (* best)",
        "parameters",
        "log lik",
        "AIC",
        "weight",
        "",
    ];
    ReportBlock::from_rows(
        title,
        &[&header],
        candidates.iter().map(format_candidate_row),
    )
}

fn format_candidate_row(candidate: &CandidateModel) -> Vec<String> {
    let problem = if !candidate.converged {
        "not converged"
    } else if candidate.singular {
        "singular"
    } else {
        ""
    };
    vec![
        format_starred_if_best(&candidate.model, candidate.is_best),
        candidate.parameter_count.to_string(),
        format_decimals(candidate.log_lik, 2),
        format_decimals(candidate.aic, 1),
        format_decimals(candidate.akaike_weight, 3),
        problem.into(),
    ]
}
