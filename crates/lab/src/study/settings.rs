//! Resolves the parameter values of a session from the layers of a study file.

use super::{Assignment, Member, Phase, Study, Values};
use indexmap::IndexMap;
use operant_protocol::{Setting, SettingSource};
use std::collections::{HashMap, HashSet};

/// The values that one part of a study file sets.
struct Layer<'a> {
    source: SettingSource,
    values: &'a Values,
}

impl<'a> Layer<'a> {
    fn new(source: SettingSource, values: &'a Values) -> Self {
        Self { source, values }
    }
}

impl Study {
    /// Returns the layers that apply to `member` in every phase, lowest precedence first.
    ///
    /// The last is always the member's own.
    fn list_subject_layers<'a>(
        &'a self,
        member: &'a Member,
        assignment: &Assignment,
    ) -> Vec<Layer<'a>> {
        let mut layers = vec![Layer::new(SettingSource::Study, &self.parameter_values)];
        for (factor, levels) in &self.counterbalanced_factors {
            if let Some(&level_index) = assignment.levels.get(factor)
                && let Some(values) = levels.get(level_index)
            {
                let source = SettingSource::Counterbalance(factor.clone());
                layers.push(Layer::new(source, values));
            }
        }
        if let Some(group) = &assignment.group
            && let Some(values) = self.groups.get(group)
        {
            layers.push(Layer::new(SettingSource::Group(group.clone()), values));
        }
        let source = SettingSource::Subject(member.subject.to_string());
        layers.push(Layer::new(source, &member.parameter_overrides));
        layers
    }

    /// Returns the values that apply to `member` in every phase, by name.
    ///
    /// A later layer overrides an earlier one's value, and the name keeps its first position.
    pub fn list_subject_values(
        &self,
        member: &Member,
        assignment: &Assignment,
    ) -> IndexMap<String, String> {
        let mut subject_values = IndexMap::new();
        for layer in self.list_subject_layers(member, assignment) {
            for (name, values) in layer.values {
                subject_values.insert(name.clone(), values.join(", "));
            }
        }
        subject_values
    }

    /// Returns the settings of `member`'s session `session_index` (from 0) of `phase`.
    ///
    /// In increasing precedence, they come from earlier ladders, the study, counterbalanced
    /// levels, the group, the phase, `by_group`, `first_session`, `treatment` and the subject.
    pub fn compute_settings(
        &self,
        member: &Member,
        assignment: &Assignment,
        phase: &Phase,
        session_index: usize,
        treatment: Option<&str>,
    ) -> Vec<Setting> {
        let subject_layers = self.list_subject_layers(member, assignment);
        let (shared_layers, own_layer) = subject_layers.split_at(subject_layers.len() - 1);
        let ladder_layer = Layer::new(SettingSource::LastStage, &phase.inherited_ladder_values);
        let phase_layers = list_phase_layers(phase, assignment, session_index, treatment);

        let mut layers = vec![&ladder_layer];
        layers.extend(shared_layers);
        layers.extend(&phase_layers);
        layers.extend(own_layer);

        let mut settings = IndexMap::new();
        for layer in layers {
            for (name, values) in layer.values {
                if !phase.protocol.interface.setting_names.contains(name) {
                    continue;
                }
                let value = if values.is_empty() {
                    ""
                } else {
                    resolve_value(&subject_layers, &values[session_index % values.len()])
                };
                settings.insert(name, Setting::new(name, value, layer.source.clone()));
            }
        }
        settings.into_values().collect()
    }

    /// Returns the delay before `phase` for `member`, if it has one that is a whole number of days.
    pub fn compute_delay_days(
        &self,
        member: &Member,
        assignment: &Assignment,
        phase: &Phase,
    ) -> Option<u16> {
        let delay = phase.delay_days.as_deref()?;
        let subject_layers = self.list_subject_layers(member, assignment);
        resolve_value(&subject_layers, delay).parse().ok()
    }

    /// Returns the first phase whose delay is set by a group, or differs between groups.
    pub fn find_group_dependent_delay(&self) -> Option<&Phase> {
        for phase in &self.phases {
            let Some(delay) = &phase.delay_days else {
                continue;
            };
            let is_set_by_group = self.groups.values().any(|set| set.contains_key(delay));
            if is_set_by_group || self.delay_differs_between_groups(phase) {
                return Some(phase);
            }
        }
        None
    }

    /// Returns whether two groups have no delay before `phase` in common.
    fn delay_differs_between_groups(&self, phase: &Phase) -> bool {
        let mut delays_by_group = HashMap::<String, HashSet<Option<u16>>>::new();
        for (member, assignment) in self.list_possible_assignments() {
            if let Some(group) = &assignment.group
                && phase.includes_group(Some(group))
            {
                let days = self.compute_delay_days(member, &assignment, phase);
                let delays = delays_by_group.entry(group.clone()).or_default();
                delays.insert(days);
            }
        }
        for delays in delays_by_group.values() {
            if delays_by_group
                .values()
                .any(|other| delays.is_disjoint(other))
            {
                return true;
            }
        }
        false
    }
}

/// Returns the layers of `phase` that apply to one session, lowest precedence first.
fn list_phase_layers<'a>(
    phase: &'a Phase,
    assignment: &Assignment,
    session_index: usize,
    treatment: Option<&str>,
) -> Vec<Layer<'a>> {
    let source = SettingSource::Phase(phase.name.clone());
    let mut layers = vec![Layer::new(source, &phase.parameter_values)];
    if let Some(group) = &assignment.group
        && let Some(values) = phase.by_group.get(group)
    {
        let source = SettingSource::PhaseGroup {
            phase: phase.name.clone(),
            group: group.clone(),
        };
        layers.push(Layer::new(source, values));
    }
    if session_index == 0 {
        let source = SettingSource::FirstSession(phase.name.clone());
        layers.push(Layer::new(source, &phase.first_session_values));
    }
    if let Some(treatment) = treatment
        && let Some(values) = phase.treatments.levels.get(treatment)
    {
        let source = SettingSource::Treatment(treatment.to_owned());
        layers.push(Layer::new(source, values));
    }
    layers
}

/// Returns the subject's value that `text` names, or `text` itself if it names none.
fn resolve_value<'a>(subject_layers: &[Layer<'a>], text: &'a str) -> &'a str {
    for layer in subject_layers.iter().rev() {
        if let Some(values) = layer.values.get(text)
            && let Some(value) = values.first()
        {
            return value;
        }
    }
    text
}
