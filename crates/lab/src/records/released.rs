//! The decoder of records that releases 0.1.0 and 0.2.0 wrote.
//!
//! Those releases stored a phase's ending, its treatments and the cause of an exclusion as English
//! sentences. The wording here is their frozen encoding, and must not follow any message's.

use super::{Event, Record};
use crate::study::{CriterionSpec, Values};
use crate::terms::{
    EnrolmentSnapshot, Identity, PhaseEnding, PhaseIdentity, PhaseSnapshot, Renames,
};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Deserializer, de::Error};

/// The `terms` of a released `enrol` record.
#[derive(Deserialize)]
struct LegacyTerms {
    study: String,
    chamber: Option<String>,
    group: Option<String>,
    groups: Vec<String>,
    phases: Vec<String>,
    begun: usize,
    standing: IndexMap<String, String>,
    runs: IndexMap<String, String>,
    ends: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredTerms {
    Current(Box<EnrolmentSnapshot>),
    Released(Box<LegacyTerms>),
}

/// Deserialises the `terms` of an `enrol` record in either format.
pub(super) fn deserialize_snapshot<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<EnrolmentSnapshot, D::Error> {
    match StoredTerms::deserialize(deserializer)? {
        StoredTerms::Current(snapshot) => Ok(*snapshot),
        StoredTerms::Released(terms) => {
            decode_terms(*terms).ok_or_else(|| D::Error::custom("invalid `terms`"))
        }
    }
}

/// Fills in the fields of `record` that a released one has only as text.
pub(crate) fn upgrade_record(mut record: Record) -> Record {
    if let Event::Exclude {
        reason,
        automatic: automatic @ None,
        ..
    } = &mut record.event
    {
        *automatic = Some(reason.starts_with("it ran with "));
    }
    record
}

fn decode_terms(mut terms: LegacyTerms) -> Option<EnrolmentSnapshot> {
    let mut phase = PhaseSnapshot {
        ending: decode_ending(&terms.ends)?,
        ..PhaseSnapshot::default()
    };
    phase.protocol = terms.runs.shift_remove("protocol")?;
    if let Some(master) = terms.runs.shift_remove("its master") {
        phase.master = Some(master.parse().ok()?);
    }
    let mut treatments = Vec::new();
    if let Some(text) = terms.runs.shift_remove("its treatments") {
        let (list, spacing) = text.strip_suffix(" washout days)")?.rsplit_once(" (")?;
        let (baseline_sessions, washout_days) = spacing.split_once(" baseline sessions, ")?;
        phase.baseline_sessions = baseline_sessions.parse().ok()?;
        phase.washout_days = washout_days.parse().ok()?;
        treatments = list.split(", ").map(decode_treatment).collect();
    }
    for (name, values) in terms.runs {
        phase
            .parameters
            .insert(name, values.split(", ").map(String::from).collect());
    }

    let mut phases: Vec<_> = terms.phases.into_iter().map(decode_phase_name).collect();
    let current = phases.get_mut(terms.begun.checked_sub(1)?)?;
    current.identity.values = Some(phase.parameters.clone());
    current.treatments = treatments;
    Some(EnrolmentSnapshot {
        study: terms.study,
        chamber: terms.chamber,
        group: terms.group,
        groups: terms.groups.into_iter().map(Identity::from_name).collect(),
        phases,
        begun_count: terms.begun,
        subject_values: terms.standing,
        phase: Some(phase),
        is_released: true,
    })
}

/// Takes a name such as `ladder_3` for a stage, since the released record does not say.
fn decode_phase_name(name: String) -> PhaseIdentity {
    let mut identity = Identity::from_name(name);
    if let Some((ladder, number)) = identity.name.rsplit_once('_')
        && number.parse::<usize>().is_ok()
    {
        identity.ladder = Some(ladder.into());
    }
    PhaseIdentity {
        identity,
        treatments: Vec::new(),
    }
}

/// Decodes text such as `low dose=0.1,0.2 time_out=3 s`.
fn decode_treatment(text: &str) -> Identity {
    let mut name_words = Vec::new();
    let mut settings: Vec<(&str, String)> = Vec::new();
    for word in text.split(' ') {
        match (word.split_once('='), settings.last_mut()) {
            (Some((name, value)), _) if !name_words.is_empty() => {
                settings.push((name, value.into()))
            }
            (_, Some((_, value))) => *value = format!("{value} {word}"),
            (_, None) => name_words.push(word),
        }
    }
    let mut values = Values::new();
    for (name, list) in settings {
        values.insert(name.into(), list.split(',').map(String::from).collect());
    }
    Identity {
        name: name_words.join(" "),
        ladder: None,
        values: Some(values),
    }
}

/// Returns whether two lists of treatments had the same encoding in a released record.
///
/// A name that contains `, ` or `=` does not decode as it was written, so the lists can differ.
pub(crate) fn has_same_legacy_encoding(first: &[Identity], second: &[Identity]) -> bool {
    first.iter().map(encode_treatment).join(", ") == second.iter().map(encode_treatment).join(", ")
}

fn encode_treatment(treatment: &Identity) -> String {
    let mut text = treatment.name.clone();
    for (name, values) in treatment.values.iter().flatten() {
        text += &format!(" {name}={}", values.join(","));
    }
    text
}

fn decode_ending(text: &str) -> Option<PhaseEnding> {
    let mut ending = PhaseEnding::default();
    if text == "when its master's does" {
        ending.follows_master = true;
        return Some(ending);
    }
    let mut rest = text;
    if let Some((before, criteria)) = rest.split_once(" or with a step back once ") {
        ending.back_if = decode_criteria(criteria)?;
        rest = before;
    }
    if let Some(after) = rest.strip_prefix("after ") {
        let (count, after) = after.split_once(" sessions")?;
        ending.max_sessions = Some(count.parse().ok()?);
        rest = after.strip_prefix(" or ").unwrap_or(after);
    }
    if let Some(mut criteria) = rest.strip_prefix("once ") {
        if let Some((before, count)) = criteria.rsplit_once(", from session ") {
            ending.min_sessions = Some(count.parse().ok()?);
            criteria = before;
        }
        ending.until = decode_criteria(criteria)?;
    }
    Some(ending)
}

fn decode_criteria(text: &str) -> Option<Vec<CriterionSpec>> {
    text.split(", and ").map(decode_criterion).collect()
}

fn decode_criterion(text: &str) -> Option<CriterionSpec> {
    let mut rest = text;
    let mut required_count = 1;
    let mut window_size = 1;
    if let Some(before) = text.strip_suffix(" sessions in a row") {
        let (before, count) = before.rsplit_once(" for ")?;
        required_count = count.parse().ok()?;
        window_size = required_count;
        rest = before;
    } else if let Some(before) = text.strip_suffix(" sessions")
        && let Some((before, size)) = before.rsplit_once(" of the last ")
    {
        let (before, count) = before.rsplit_once(" on ")?;
        required_count = count.parse().ok()?;
        window_size = size.parse().ok()?;
        rest = before;
    }
    let (expression, bounds) = rest.rsplit_once(" is ").unwrap_or((rest, ""));
    Some(CriterionSpec {
        expression: expression.into(),
        at_least: decode_bound(bounds, "at least "),
        at_most: decode_bound(bounds, "at most "),
        stable_within: decode_bound(bounds, "stable within "),
        required_count,
        window_size,
    })
}

fn decode_bound(bounds: &str, prefix: &str) -> Option<f64> {
    bounds
        .split(" and ")
        .find_map(|bound| bound.strip_prefix(prefix))?
        .parse()
        .ok()
}

/// Returns the renames that release 0.2.0 applied when `accepted` replaced `previous`.
///
/// It took a new name at the index of an old one for a rename, if neither was in the other list.
pub(crate) fn infer_renames(previous: &EnrolmentSnapshot, accepted: &EnrolmentSnapshot) -> Renames {
    Renames {
        recorded_study: previous.study.clone(),
        study: accepted.study.clone(),
        phases: pair_by_index(&previous.list_phase_names(), &accepted.list_phase_names()),
        groups: pair_by_index(&previous.list_group_names(), &accepted.list_group_names()),
        ..Renames::default()
    }
}

fn pair_by_index(old_names: &[String], new_names: &[String]) -> IndexMap<String, String> {
    let mut pairs = IndexMap::new();
    for (old_name, new_name) in old_names.iter().zip(new_names) {
        if !new_names.contains(old_name) && !old_names.contains(new_name) {
            pairs.insert(old_name.clone(), new_name.clone());
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_of_an_ending_is_decoded() {
        let ending = decode_ending(
            "after 6 sessions or once a >= 3 or b > 0 on 2 of the last 3 sessions, and c is at least 2 and \
             stable within 2.5 for 4 sessions in a row, from session 2 or with a step back once d < 2",
        )
        .unwrap();
        assert_eq!(ending.max_sessions, Some(6));
        assert_eq!(ending.min_sessions, Some(2));
        assert_eq!(ending.until[0].expression, "a >= 3 or b > 0");
        assert_eq!(
            [ending.until[0].required_count, ending.until[0].window_size],
            [2, 3]
        );
        let stability = &ending.until[1];
        assert_eq!(
            [
                stability.at_least,
                stability.at_most,
                stability.stable_within
            ],
            [Some(2.0), None, Some(2.5)]
        );
        assert_eq!(stability.window_size, 4);
        assert_eq!(ending.back_if[0].expression, "d < 2");
    }

    #[test]
    fn a_treatment_decodes_without_loss_whatever_its_name() {
        let treatment = decode_treatment("0.3 mg/kg dose=0.3,0.4 time_out=3 s");
        assert_eq!(treatment.name, "0.3 mg/kg");
        assert_eq!(treatment.values.unwrap()["time_out"], ["3 s"]);
        for text in ["vehicle", "dose=1 dose=1", "cocaine x=2 dose=1"] {
            assert_eq!(encode_treatment(&decode_treatment(text)), text);
        }
    }
}
