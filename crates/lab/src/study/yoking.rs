//! Reads the yoked sets of a study file, and checks that their members get matching settings.

use super::file::{Name, Yoking};
use super::members::{MAX_SUBJECTS, find_index_by_name};
use super::reader::StudyReader;
use super::{Assignment, Member, Phase, Study};
use operant_formats::document::{Spanned, normalize_name};
use operant_protocol::{Setting, SettingSource};
use std::collections::HashSet;

impl StudyReader<'_, '_> {
    /// Sets the master of each yoked member, and the group of each member of a set.
    pub(super) fn apply_yoking(&mut self, yoking: &Yoking, members: &mut [Member]) {
        let mut groups = Vec::new();
        if let Some(names) = &yoking.groups {
            for name in names.iter() {
                groups.push(self.read_group_reference(name));
            }
        }

        let mut yoked_indices = HashSet::new();
        for set in yoking.sets.iter().take(MAX_SUBJECTS) {
            let mut names = Vec::new();
            for name in set.iter() {
                names.push(Spanned::new(
                    name.span(),
                    normalize_name(&self.get_literal_text(name)),
                ));
            }
            let expected_size = match yoking.groups {
                Some(_) => groups.len(),
                None => names.len(),
            };
            if !is_valid_set(&names, expected_size, members) {
                self.diagnostics.add_error_with_help(
                    set.span(),
                    "a set is a master and those yoked to it, one for each of any `groups`; any more need a `group` under [subject.NAME]",
                    "as in sets = [[\"M1\", \"Y1\"], [\"M2\", \"Y2\"]]",
                );
                continue;
            }
            self.apply_yoked_set(&names, &groups, members, &mut yoked_indices);
        }
    }

    /// Yokes the members called `names` to the first of them, and adds them to `yoked_indices`.
    fn apply_yoked_set(
        &mut self,
        names: &[Name],
        groups: &[String],
        members: &mut [Member],
        yoked_indices: &mut HashSet<usize>,
    ) {
        let mut set_indices = Vec::<usize>::new();
        for (position, name) in names.iter().enumerate() {
            let Some(index) = self.find_member_index("subject", name, members) else {
                continue;
            };
            let can_run_with_set = set_indices
                .iter()
                .all(|&other_index| can_run_together(&members[index], &members[other_index]));
            if !yoked_indices.insert(index) {
                let message = format!("{} is in a set already", name.as_str());
                self.diagnostics.add_error(name.span(), message);
            } else if !can_run_with_set {
                self.diagnostics.add_error_with_help(
                    name.span(),
                    "a set runs in one squad, each in its own chamber",
                    "give `chambers`, and list a set's subjects next to each other",
                );
            }
            members[index].master_index = set_indices.first().copied();
            if let Some(group) = groups.get(position) {
                members[index].group = Some(group.clone());
            }
            set_indices.push(index);
        }
    }

    /// Reports each phase in which a value reaches only one subject of a yoked pair.
    ///
    /// The other subject would silently run on the parameter's default.
    pub(super) fn check_yoked_settings(&mut self, study: &Study) {
        let has_yoked_member = study
            .members
            .iter()
            .any(|member| member.master_index.is_some());
        if !has_yoked_member || !self.diagnostics.is_empty() {
            return;
        }
        let file = self.file;
        let assignments = study.compute_initial_assignments();
        for (name, phase) in file.phases.keys().zip(&study.phases) {
            if let Some(message) = find_settings_mismatch(study, &assignments, phase) {
                self.diagnostics.add_error(name.span(), message);
            }
        }
    }
}

/// Returns whether `names` has a master, a yoked subject, and at least `expected_size` members.
///
/// A subject that has lost its master may join a full set, if its own group is declared.
fn is_valid_set(names: &[Name], expected_size: usize, members: &[Member]) -> bool {
    if names.len() < expected_size.max(2) {
        return false;
    }
    for name in &names[expected_size..] {
        let index = find_index_by_name(members, name);
        if index.is_none_or(|index| members[index].group.is_none()) {
            return false;
        }
    }
    true
}

fn can_run_together(member: &Member, other: &Member) -> bool {
    member.squad == other.squad && member.chamber != other.chamber
}

/// Describes the first setting of `phase` that reaches only one subject of a yoked pair.
fn find_settings_mismatch(
    study: &Study,
    assignments: &[Assignment],
    phase: &Phase,
) -> Option<String> {
    let follower_params = &phase
        .follower_variant
        .as_ref()?
        .protocol
        .interface
        .setting_names;
    for (member, assignment) in study.members.iter().zip(assignments) {
        let Some(master_index) = member.master_index else {
            continue;
        };
        let master = &study.members[master_index];
        let master_settings =
            study.compute_settings(master, &assignments[master_index], phase, 0, None);
        // The master's protocol is used, to find the values that the follower's would drop.
        let own_settings = study.compute_settings(member, assignment, phase, 0, None);
        let subject = &member.subject;

        for Setting { name, source, .. } in &master_settings {
            if follower_params.contains(name) && find_value(&own_settings, name).is_none() {
                return Some(format!(
                    "{source} sets `{name}` for a master, but nothing does for {subject}"
                ));
            }
        }
        for setting in &own_settings {
            let Setting { name, source, .. } = setting;
            let is_counterbalanced = matches!(source, SettingSource::Counterbalance(_));
            let is_shared = find_value(&master_settings, name) == Some(setting.value.as_str());
            if !is_counterbalanced && !is_shared && !follower_params.contains(name) {
                return Some(format!(
                    "{source} sets `{name}` for {subject}, whose protocol has no such parameter"
                ));
            }
        }
    }
    None
}

fn find_value<'a>(settings: &'a [Setting], name: &str) -> Option<&'a str> {
    let setting = settings.iter().find(|setting| setting.name == name)?;
    Some(&setting.value)
}
