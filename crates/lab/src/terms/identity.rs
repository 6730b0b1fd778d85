//! Decides which phase, stage, group or treatment in an edited study file each recorded one is.
//!
//! A phase, group or treatment is known first by its name. A stage is known first by its values,
//! because its name is only its position. What is left is matched by the items around it.

use super::EnrolmentSnapshot;
use crate::records::released;
use crate::study::{Study, Values};
use indexmap::IndexMap;
use operant_formats::document::find_closest_name;
use serde::{Deserialize, Serialize};

/// What distinguishes a phase, stage, group or treatment from the others of its kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) name: String,
    /// The name of the phase that has the stage; `None` if this is not a stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ladder: Option<String>,
    /// The values that it sets; `None` if a released record does not say.
    pub(crate) values: Option<Values>,
}

/// The identity of a phase or stage, and of each of its treatments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PhaseIdentity {
    pub identity: Identity,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub treatments: Vec<Identity>,
}

/// The current name for each recorded name that has changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Renames {
    pub recorded_study: String,
    pub study: String,
    pub phases: IndexMap<String, String>,
    /// For each phase that was removed, the current name of the next one that was not.
    pub successors: IndexMap<String, String>,
    pub groups: IndexMap<String, String>,
    /// The renamed treatments of each phase, by the phase's recorded name.
    pub treatments: IndexMap<String, IndexMap<String, String>>,
}

/// The correspondence between a recorded snapshot and a study file.
#[derive(Clone, Debug)]
pub(crate) struct StudyMapping {
    pub renames: Renames,
    /// The number of the file's phases that the subject has begun or passed.
    pub begun_phase_count: usize,
}

/// For each recorded item, the index of the current one; `None` if it was removed.
type MatchedIndices = Vec<Option<usize>>;

impl Identity {
    pub(crate) fn from_name(name: String) -> Self {
        Self {
            name,
            ladder: None,
            values: None,
        }
    }

    fn new(name: &str, values: &Values) -> Self {
        Self {
            name: name.into(),
            ladder: None,
            values: Some(values.clone()),
        }
    }

    /// Returns whether both have some value, and have the same value for each name that they share.
    fn has_matching_shared_values(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (&self.values, &other.values) else {
            return false;
        };
        let mut shared = own
            .iter()
            .filter(|(name, _)| others.contains_key(*name))
            .peekable();
        shared.peek().is_some() && shared.all(|(name, value)| others[name] == *value)
    }
}

pub(super) fn list_group_identities(study: &Study) -> Vec<Identity> {
    study
        .groups
        .iter()
        .map(|(name, values)| Identity::new(name, values))
        .collect()
}

pub(super) fn list_phase_identities(study: &Study) -> Vec<PhaseIdentity> {
    let mut identities = Vec::new();
    for phase in &study.phases {
        let identity = match &phase.stage {
            Some(stage) => Identity {
                ladder: Some(stage.ladder.clone()),
                ..Identity::new(&phase.name, &stage.values)
            },
            None => Identity::new(&phase.name, &phase.parameter_values),
        };
        let treatments = phase
            .treatments
            .levels
            .iter()
            .map(|(name, values)| Identity::new(name, values))
            .collect();
        identities.push(PhaseIdentity {
            identity,
            treatments,
        });
    }
    identities
}

impl Renames {
    /// Returns whether every name is as it was recorded.
    pub(crate) fn is_empty(&self) -> bool {
        self.recorded_study == self.study
            && self.phases.is_empty()
            && self.successors.is_empty()
            && self.groups.is_empty()
            && self.treatments.is_empty()
    }
}

impl StudyMapping {
    /// Matches the names in `recorded` with those in `current`, which is a snapshot of the file.
    pub(crate) fn compute(recorded: &EnrolmentSnapshot, current: &EnrolmentSnapshot) -> Self {
        let mut renames = Renames {
            recorded_study: recorded.study.clone(),
            study: current.study.clone(),
            ..Renames::default()
        };
        if recorded.phases == current.phases && recorded.groups == current.groups {
            return Self {
                renames,
                begun_phase_count: recorded.begun_count.min(current.phases.len()),
            };
        }
        let recorded_groups: Vec<_> = recorded.groups.iter().collect();
        let current_groups: Vec<_> = current.groups.iter().collect();
        let group_matches = match_items(&recorded_groups, &current_groups, |_, _| true);
        renames.groups = list_renames(&recorded_groups, &current_groups, &group_matches);

        let recorded_phases: Vec<_> = recorded
            .phases
            .iter()
            .map(|phase| &phase.identity)
            .collect();
        let current_phases: Vec<_> = current.phases.iter().map(|phase| &phase.identity).collect();
        let phase_matches = match_items(&recorded_phases, &current_phases, |_, _| true);
        renames.phases = list_renames(&recorded_phases, &current_phases, &phase_matches);

        for (index, phase) in recorded.phases.iter().enumerate() {
            let name = &phase.identity.name;
            if let Some(current_index) = phase_matches[index] {
                let treatments = infer_treatment_renames(
                    &phase.treatments,
                    &current.phases[current_index].treatments,
                );
                if !treatments.is_empty() {
                    renames.treatments.insert(name.clone(), treatments);
                }
            } else if let Some(&successor) = phase_matches[index..].iter().flatten().next() {
                renames
                    .successors
                    .insert(name.clone(), current_phases[successor].name.clone());
            }
        }

        let begun_matches = &phase_matches[..recorded.begun_count.min(phase_matches.len())];
        let begun_count = match begun_matches.last() {
            None => 0,
            Some(Some(index)) => index + 1,
            // The subject's phase was removed, so it is in the one after the last that remains.
            Some(None) => begun_matches
                .iter()
                .flatten()
                .max()
                .map_or(1, |index| index + 2),
        };
        Self {
            renames,
            begun_phase_count: begun_count.min(current.phases.len()),
        }
    }
}

fn infer_treatment_renames(
    recorded: &[Identity],
    current: &[Identity],
) -> IndexMap<String, String> {
    if released::has_same_legacy_encoding(recorded, current) {
        return IndexMap::new();
    }
    let recorded: Vec<_> = recorded.iter().collect();
    let current: Vec<_> = current.iter().collect();
    // With another name and other values, it is another treatment.
    let matches = match_items(&recorded, &current, |old, new| {
        old.values == new.values
            || old.name == new.name
            || find_closest_name(&old.name, [new.name.as_str()]).is_some()
    });
    list_renames(&recorded, &current, &matches)
}

fn list_renames(
    recorded: &[&Identity],
    current: &[&Identity],
    matches: &MatchedIndices,
) -> IndexMap<String, String> {
    let mut renames = IndexMap::new();
    for (old, matched) in recorded.iter().zip(matches) {
        let new_name = match matched {
            Some(index) => current[*index].name.clone(),
            // Its sessions must not be counted for the item that has taken its name.
            None if current.iter().any(|new| new.name == old.name) => {
                format!("{} (removed)", old.name)
            }
            None => continue,
        };
        if new_name != old.name {
            renames.insert(old.name.clone(), new_name);
        }
    }
    renames
}

/// Matches `recorded` with `current`, by the strongest evidence first.
///
/// Items that only have the same position are matched if `accepts_position` holds for them.
fn match_items(
    recorded: &[&Identity],
    current: &[&Identity],
    accepts_position: fn(&Identity, &Identity) -> bool,
) -> MatchedIndices {
    let mut matcher = Matcher {
        recorded,
        current,
        matches: vec![None; recorded.len()],
    };
    let is_same_kind = |old: &Identity, new: &Identity| is_same_ladder(old, new, recorded, current);

    matcher.match_where(OrderConstraint::Any, |old, new| {
        new.ladder.is_none() && old.name == new.name
    });
    matcher.match_where(OrderConstraint::Any, |old, new| {
        old.values == new.values && old.has_matching_shared_values(new) && is_same_kind(old, new)
    });
    matcher.match_where(OrderConstraint::Kept, |old, new| {
        old.name == new.name && old.has_matching_shared_values(new)
    });
    matcher.match_where(OrderConstraint::Kept, |old, new| {
        new.ladder.is_some() && old.has_matching_shared_values(new) && is_same_kind(old, new)
    });
    matcher.match_where(OrderConstraint::Kept, |old, new| old.name == new.name);
    matcher.match_by_position(accepts_position);
    matcher.matches
}

/// Returns whether neither is a stage, or both are stages of one ladder that may have been renamed.
fn is_same_ladder(
    old: &Identity,
    new: &Identity,
    recorded: &[&Identity],
    current: &[&Identity],
) -> bool {
    if old.ladder == new.ladder {
        return true;
    }
    old.ladder.is_some()
        && new.ladder.is_some()
        && current.iter().all(|other| other.ladder != old.ladder)
        && recorded.iter().all(|other| other.ladder != new.ladder)
}

/// Whether a new match may be out of order with the matches that have been made.
#[derive(Clone, Copy, PartialEq)]
enum OrderConstraint {
    Any,
    Kept,
}

struct Matcher<'a> {
    recorded: &'a [&'a Identity],
    current: &'a [&'a Identity],
    matches: MatchedIndices,
}

impl Matcher<'_> {
    /// Returns the unmatched current indices that lie between the matches around `index`.
    fn list_unmatched_indices_between_matches(&self, index: usize) -> Vec<usize> {
        let start = self.matches[..index]
            .iter()
            .flatten()
            .next_back()
            .map_or(0, |previous| previous + 1);
        let end = self.matches[index..]
            .iter()
            .flatten()
            .next()
            .map_or(self.current.len(), |&next| next);
        (start..end)
            .filter(|candidate| !self.matches.contains(&Some(*candidate)))
            .collect()
    }

    fn match_where(
        &mut self,
        order: OrderConstraint,
        is_match: impl Fn(&Identity, &Identity) -> bool,
    ) {
        for index in 0..self.recorded.len() {
            if self.matches[index].is_some() {
                continue;
            }
            let mut candidates = self.list_unmatched_indices_between_matches(index);
            if order == OrderConstraint::Any {
                candidates.extend(
                    (0..self.current.len())
                        .filter(|candidate| !self.matches.contains(&Some(*candidate))),
                );
            }
            self.matches[index] = candidates
                .into_iter()
                .find(|&candidate| is_match(self.recorded[index], self.current[candidate]));
        }
    }

    /// Pairs each run of unmatched items with the unmatched current items in the same gap.
    ///
    /// If their numbers differ, something was also added or removed, so only equal indices pair.
    fn match_by_position(&mut self, accepts: fn(&Identity, &Identity) -> bool) {
        for index in 0..self.recorded.len() {
            if self.matches[index].is_some() {
                continue;
            }
            let gap = self.list_unmatched_indices_between_matches(index);
            let run_length = self.matches[index..]
                .iter()
                .take_while(|matched| matched.is_none())
                .count();
            let candidate = if gap.len() == run_length {
                gap[0]
            } else {
                index
            };
            if gap.contains(&candidate) && accepts(self.recorded[index], self.current[candidate]) {
                self.matches[index] = Some(candidate);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_item(name: &str, ratio: u32) -> Identity {
        Identity::new(
            name,
            &Values::from([("ratio".into(), vec![ratio.to_string()])]),
        )
    }

    fn create_ladder(ratios: &[u32]) -> Vec<Identity> {
        let create_stage = |(index, &ratio)| Identity {
            ladder: Some("fr".into()),
            ..create_item(&format!("fr_{index}"), ratio)
        };
        ratios.iter().enumerate().map(create_stage).collect()
    }

    fn match_lists(recorded: &[Identity], current: &[Identity]) -> MatchedIndices {
        match_items(
            &Vec::from_iter(recorded),
            &Vec::from_iter(current),
            |_, _| true,
        )
    }

    #[test]
    fn a_stage_is_known_by_its_values_and_else_by_its_position() {
        let recorded = create_ladder(&[1, 2, 4]);
        for (ratios, expected) in [
            (&[2, 4][..], [None, Some(0), Some(1)]),
            (&[2, 4, 8], [None, Some(0), Some(1)]),
            (&[1, 3, 4], [Some(0), Some(1), Some(2)]),
            (&[1, 9, 2, 4], [Some(0), Some(2), Some(3)]),
            (&[2, 1, 4], [Some(1), Some(0), Some(2)]),
        ] {
            assert_eq!(
                match_lists(&recorded, &create_ladder(ratios)),
                expected,
                "{ratios:?}"
            );
        }
    }

    #[test]
    fn a_phase_is_known_by_its_name_and_else_by_its_values() {
        let recorded = [create_item("a", 1), create_item("b", 2)];
        assert_eq!(
            match_lists(&recorded, &[create_item("a", 2), create_item("b", 1)]),
            [Some(0), Some(1)]
        );
        assert_eq!(
            match_lists(&recorded, &[create_item("b", 2), create_item("c", 1)]),
            [Some(1), Some(0)]
        );
        assert_eq!(
            match_lists(&recorded, &[create_item("b", 2)]),
            [None, Some(0)]
        );
    }

    #[test]
    fn a_treatment_with_a_new_name_and_a_new_dose_is_another_treatment() {
        let recorded = [create_item("low", 1), create_item("hihg", 9)];
        let respelt =
            infer_treatment_renames(&recorded, &[create_item("high", 9), create_item("low", 1)]);
        assert_eq!(
            respelt,
            IndexMap::from([("hihg".to_owned(), "high".to_owned())])
        );
        assert!(
            infer_treatment_renames(
                &recorded,
                &[create_item("low", 1), create_item("medium", 5)]
            )
            .is_empty()
        );
    }
}
