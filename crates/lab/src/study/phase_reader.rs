//! Reads the phases of a study file, with their stages, criteria and treatments.

use super::file::{self, Name, PhaseEntry, StudyFile};
use super::reader::{StudyReader, read_values};
use super::{Criteria, Criterion, Phase, PhaseProtocol, Stage, Treatments, UnmetPolicy, Values};
use indexmap::IndexMap;
use operant_formats::document::{
    DiagnosticCollector, OneOrMany, SourceFile, Spanned, get_items, iter_entries,
};
use operant_protocol::{ProtocolInterface, library};
use std::path::PathBuf;
use std::sync::Arc;

/// The maximum number of phases in a study, counting each stage as one.
pub(super) const MAX_PHASES: usize = 200;
const MAX_TREATMENTS: usize = 24;

/// Replaces each phase of `file` that has `stages` with one phase for each stage.
pub(super) fn expand_stages(file: &mut StudyFile, diagnostics: &mut DiagnosticCollector) {
    for (name, entry) in std::mem::take(&mut file.phases) {
        for (name, entry) in expand_phase(name, entry, diagnostics) {
            let mut earlier_names = file.phases.keys().take(MAX_PHASES);
            if earlier_names.any(|earlier| earlier.as_str() == name.as_str()) {
                let message = format!("a stage and a phase are both called {}", name.as_str());
                diagnostics.add_error(name.span(), message);
            }
            file.phases.insert(name, entry);
        }
    }
}

/// Returns a phase for each stage of `entry`, or `entry` itself if it has no `stages`.
///
/// In each returned stage, `stages` has one item, with every value that has been given so far.
fn expand_phase(
    name: Name,
    entry: PhaseEntry,
    diagnostics: &mut DiagnosticCollector,
) -> Vec<(Name, PhaseEntry)> {
    let Some(stages) = &entry.stages else {
        return vec![(name, entry)];
    };
    if stages.is_empty() {
        diagnostics.add_error(stages.span(), "this list is empty");
    }

    let mut phases = Vec::new();
    let mut cumulative_values = file::Values::new();
    // One stage beyond the limit is enough for the limit to be reported.
    for (index, stage) in stages.iter().take(MAX_PHASES + 1).enumerate() {
        // An overridden key is removed first, so that it takes the span of its latest use.
        cumulative_values.retain(|key, _| !stage.contains_key(key));
        cumulative_values.extend(stage.clone());

        let mut phase = entry.clone();
        phase.ladder_name = Some(name.to_string());
        let only_stage = OneOrMany(vec![cumulative_values.clone()]);
        phase.stages = Some(Spanned::new(stages.span(), only_stage));
        if index == 0 {
            phase.back_if = None;
        } else {
            phase.delay_days = None;
            phase.after = None;
            phase.first_session = None;
        }
        let stage_name = format!("{}_{}", name.as_str(), index + 1);
        phases.push((Spanned::new(name.span(), stage_name), phase));
    }
    phases
}

/// Returns the stage of an expanded `entry`, or `None` if it is not a stage.
fn read_stage(entry: &PhaseEntry) -> Option<Stage> {
    let ladder = entry.ladder_name.clone()?;
    let stages = entry.stages.as_ref()?;
    Some(Stage {
        ladder,
        values: read_values(stages.first()),
    })
}

/// Returns the values at which the ladders in `earlier_phases` that run `protocol` ended.
///
/// Without them, a subject that has finished a ladder would revert to the protocol's defaults.
fn collect_ladder_values(earlier_phases: &[Phase], protocol: &Arc<PhaseProtocol>) -> Values {
    let mut ladder_values = Values::new();
    for phase in earlier_phases {
        if let Some(stage) = &phase.stage
            && Arc::ptr_eq(&phase.protocol, protocol)
        {
            ladder_values.extend(stage.values.clone());
        }
    }
    ladder_values.retain(|name, _| !protocol.interface.carried_variables.contains(name));
    ladder_values
}

fn compute_max_sessions(entry: &PhaseEntry, treatments: &Treatments) -> Option<usize> {
    if !treatments.is_empty() {
        let sessions_per_treatment = treatments.sessions_each + treatments.baseline_sessions;
        return Some(treatments.levels.len() * sessions_per_treatment);
    }
    match entry.sessions {
        Some(session_count) => Some(session_count.into()),
        None if entry.until.is_some() => None,
        None => Some(1),
    }
}

/// Returns the variant of `phase` in which a yoked subject runs `protocol`.
///
/// It has no criteria, because the master's progress ends it.
fn create_follower_variant(phase: &Phase, protocol: Arc<PhaseProtocol>) -> Phase {
    Phase {
        protocol,
        is_follower: true,
        until: None,
        skip_if: None,
        back_if: None,
        unmet_policy: UnmetPolicy::Continue,
        ..phase.clone()
    }
}

impl StudyReader<'_, '_> {
    /// Reads the first `MAX_PHASES` phases.
    pub(super) fn read_phases(&mut self) -> Vec<Phase> {
        let file = self.file;
        let mut phases = Vec::new();
        for (name, entry) in file.phases.iter().take(MAX_PHASES) {
            let phase = self.read_phase(name, entry, &phases);
            phases.push(phase);
        }
        phases
    }

    fn read_phase(&mut self, name: &Name, entry: &PhaseEntry, earlier_phases: &[Phase]) -> Phase {
        let index = earlier_phases.len();
        let protocol = self.read_protocol(&entry.protocol);
        self.check_key_combinations(name, entry, index);

        let mut by_group = IndexMap::new();
        for (group, table) in iter_entries(&entry.by_group) {
            by_group.insert(self.read_group_reference(group), read_values(Some(table)));
        }
        let treatments = self.read_treatments(entry, index);
        let phase_name = self.read_name(name);

        let stage = read_stage(entry);
        let stage_values = match &stage {
            Some(stage) => stage.values.clone(),
            None => Values::new(),
        };
        let previous_interface = match earlier_phases.last() {
            Some(previous) => &previous.protocol.interface,
            None => &protocol.interface,
        };
        let until = self.read_criteria(entry.until.as_ref(), &protocol.interface, &stage_values);
        let skip_if = self.read_criteria(entry.skip_if.as_ref(), previous_interface, &stage_values);
        let back_if =
            self.read_criteria(entry.back_if.as_ref(), &protocol.interface, &stage_values);

        let mut groups = Vec::new();
        for group in get_items(&entry.groups) {
            groups.push(self.read_group_reference(group));
        }
        let after = match &entry.after {
            Some(after) => self.find_earlier_phase(after, index),
            None => None,
        };
        let mut set = read_values(entry.set.as_ref());
        set.extend(stage_values);

        let mut phase = Phase {
            name: phase_name,
            inherited_ladder_values: collect_ladder_values(earlier_phases, &protocol),
            protocol,
            follower_variant: None,
            is_follower: false,
            stage,
            max_sessions: compute_max_sessions(entry, &treatments),
            min_sessions: entry.min_sessions.unwrap_or(1).into(),
            treatments,
            unmet_policy: match entry.wait_if_unmet {
                None => UnmetPolicy::Object,
                Some(true) => UnmetPolicy::Hold,
                Some(false) => UnmetPolicy::Continue,
            },
            until,
            skip_if,
            back_if,
            groups,
            delay_days: entry.delay_days.as_ref().map(|days| days.trim().to_owned()),
            delay_origin_phase_index: after,
            parameter_values: set,
            by_group,
            first_session_values: read_values(entry.first_session.as_ref()),
        };
        if let Some(protocol_name) = &entry.yoked_protocol {
            let follower = create_follower_variant(&phase, self.read_protocol(protocol_name));
            phase.follower_variant = Some(Box::new(follower));
        }
        phase
    }

    /// Returns the protocol called `name`, or reports the error and returns an empty one.
    fn read_protocol(&mut self, name: &Name) -> Arc<PhaseProtocol> {
        if let Some(protocol) = self.dependencies.protocols.get(name.as_str()) {
            return Arc::clone(protocol);
        }
        match library::resolve_protocol(name, self.path) {
            Ok((source, path)) => {
                let protocol = self.load_protocol(source, path);
                self.dependencies
                    .protocols
                    .insert(name.to_string(), Arc::clone(&protocol));
                protocol
            }
            Err(cause) => {
                self.diagnostics
                    .add_error(name.span(), format!("{cause:#}"));
                self.load_protocol(SourceFile::default(), None)
            }
        }
    }

    /// Reads the interface and the wiring of the protocol `source`, which is at `path`.
    fn load_protocol(&mut self, source: SourceFile, path: Option<PathBuf>) -> Arc<PhaseProtocol> {
        let interface = match self.interface_cache.get_or_parse(&source) {
            Ok(interface) => interface,
            Err(problems) => {
                self.diagnostics.merge_diagnostics(problems);
                Arc::default()
            }
        };
        let wiring = library::resolve_wiring(&interface.wiring_name, path.as_deref()).ok();
        Arc::new(PhaseProtocol {
            source,
            path,
            interface,
            wiring,
        })
    }

    /// Reports each key of the phase at `index` that lacks or conflicts with another.
    fn check_key_combinations(&mut self, name: &Name, entry: &PhaseEntry, index: usize) {
        let has_until = entry.until.is_some();
        let has_treatments = entry.treatments.is_some();
        let mut messages = Vec::new();

        if entry.after.is_some() && entry.delay_days.is_none() {
            messages.push("`after` needs `delay_days`");
        }
        if entry.wait_if_unmet == Some(true) && !(has_until && entry.sessions.is_some()) {
            messages.push("`wait_if_unmet` needs both `until` and `sessions`");
        }
        if let Some(minimum) = entry.min_sessions
            && (!has_until || entry.sessions.is_some_and(|maximum| minimum > maximum))
        {
            messages.push("`min_sessions` needs `until`, and cannot be over `sessions`");
        }
        if entry.back_if.is_some() && index == 0 {
            messages.push("the first phase has none to go back to: remove `back_if`");
        }
        if has_treatments && (has_until || entry.back_if.is_some() || entry.stages.is_some()) {
            messages.push(
                "a phase with `treatments` ends when each has been given: remove `until`, `back_if` and `stages`",
            );
        }
        if !has_treatments && (entry.baseline_sessions.is_some() || entry.washout_days.is_some()) {
            messages.push("`baseline_sessions` and `washout_days` need `treatments`");
        }
        if entry.yoked_protocol.is_some() && self.file.yoking.is_none() {
            messages.push("`yoked_protocol` needs [yoking], with sets = [[\"MASTER\", \"YOKED\"]]");
        }
        if entry.groups.is_some() && self.file.blind == Some(true) {
            messages.push(
                "who runs this phase would give away their group: use `by_group` in a blind study",
            );
        }
        for message in messages {
            self.diagnostics.add_error(name.span(), message);
        }
    }

    /// Reads `list`, whose criteria can use the measures in `interface` and the `stage_values`.
    fn read_criteria(
        &mut self,
        list: Option<&file::Criteria>,
        interface: &ProtocolInterface,
        stage_values: &Values,
    ) -> Option<Criteria> {
        let list = list?;
        // The parser drops invalid items, so after an error the list may only seem to be empty.
        if list.is_empty() && self.diagnostics.is_empty() {
            self.diagnostics
                .add_error(list.span(), "this list is empty");
        }
        let mut criteria = Vec::new();
        for entry in list.iter() {
            if let Some(criterion) = Criterion::read(
                entry,
                entry.span(),
                interface,
                stage_values,
                self.diagnostics,
            ) {
                criteria.push(criterion);
            }
        }
        Some(Criteria(criteria))
    }

    fn read_treatments(&mut self, entry: &PhaseEntry, phase_index: usize) -> Treatments {
        let Some(tables) = &entry.treatments else {
            return Treatments::default();
        };
        self.diagnostics
            .check_confusable_names("treatment", tables.keys());
        if !(2..=MAX_TREATMENTS).contains(&tables.len()) {
            let span = tables.keys().next_back().unwrap_or(&entry.protocol).span();
            let message = format!("a phase can have from 2 to {MAX_TREATMENTS} treatments");
            self.diagnostics.add_error(span, message);
        }
        let reserved_name = tables
            .keys()
            .find(|name| name.eq_ignore_ascii_case(Treatments::BASELINE));
        if let Some(name) = reserved_name {
            self.diagnostics.add_error_with_help(
                name.span(),
                "this is what sessions between treatments are called",
                "rename it, perhaps to vehicle",
            );
        }

        let mut levels = IndexMap::new();
        for (name, table) in tables.iter().take(MAX_TREATMENTS) {
            levels.insert(self.read_name(name), read_values(Some(table)));
        }
        let earlier_entries = self.file.phases.values().take(phase_index);
        let earlier_square_count = earlier_entries
            .filter(|earlier| earlier.treatments.is_some())
            .count();
        Treatments {
            levels,
            sessions_each: entry.sessions.unwrap_or(1).into(),
            baseline_sessions: entry.baseline_sessions.unwrap_or(0).into(),
            washout_days: entry.washout_days.unwrap_or(0),
            // This key is stored in session headers and seeds the square's random stream.
            latin_square_key: format!("square {} of {}", earlier_square_count + 1, tables.len()),
        }
    }
}
