//! What a person should know about some sessions before trusting a mean of them.

use crate::Session;
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};

/// Returns a warning if any session is blind, and one for each treatment whose settings varied.
pub fn list_analysis_warnings(sessions: &[Session]) -> Vec<String> {
    let mut warnings = Vec::new();
    let blind_count = sessions
        .iter()
        .filter(|session| session.is_redacted())
        .count();
    if blind_count == 1 {
        warnings.push(
            "1 session is blind: its group, treatment and doses are left out until `operant unblind`"
                .to_owned(),
        );
    } else if blind_count > 1 {
        warnings.push(format!(
            "{blind_count} sessions are blind: their groups, treatments and doses are left out until `operant unblind`"
        ));
    }

    let mut variants: BTreeMap<_, BTreeSet<Vec<_>>> = BTreeMap::new();
    for session in sessions {
        if !session.is_redacted()
            && session.is_scored()
            && let Some(phase) = session.phase()
            && let Some(treatment) = session.treatment()
        {
            let settings = session
                .treatment_settings()
                .map(|setting| (&setting.name, &setting.value));
            variants
                .entry((phase, treatment))
                .or_default()
                .insert(settings.collect());
        }
    }
    for ((phase, treatment), variants) in variants {
        if variants.len() > 1 {
            let variants = variants
                .iter()
                .map(|settings| format_settings(settings))
                .join(" and as ");
            warnings.push(format!("{treatment} in {phase} was given as {variants}. Dividing by treatment keeps them apart"));
        }
    }
    warnings
}

fn format_settings(settings: &[(&String, &String)]) -> String {
    settings
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .join(" ")
}
