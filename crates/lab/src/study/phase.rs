//! A phase of a study: the protocol that it runs, its parameters, and the rules that end it.

use super::{Criteria, Member, Treatments, Values};
use anyhow::Result;
use indexmap::IndexMap;
use operant_formats::document::SourceFile;
use operant_protocol::{ProtocolInterface, Setting, load_declared_wiring};
use operant_session::log::ProgramSource;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A phase of a study, or one stage of a ladder.
#[derive(Clone, Debug)]
pub struct Phase {
    /// The phase's name. A stage is named `LADDER_1`, `LADDER_2` and so on.
    pub name: String,
    /// The protocol that the phase runs.
    pub protocol: Arc<PhaseProtocol>,
    /// The variant of this phase that yoked subjects run, if it has a `yoked_protocol`.
    pub follower_variant: Option<Box<Phase>>,
    /// Whether this is the `yoked` variant of another phase.
    pub is_follower: bool,
    /// The ladder and values of the stage; `None` if the phase is not a stage.
    pub stage: Option<Stage>,
    /// The treatments that each subject has in turn; empty if there are none.
    pub treatments: Treatments,
    /// The maximum number of sessions; `None` if only `until` ends the phase.
    pub max_sessions: Option<usize>,
    /// The minimum number of sessions before `until` can end the phase.
    pub min_sessions: usize,
    /// What happens to a subject that reaches `max_sessions` without meeting `until`.
    pub unmet_policy: UnmetPolicy,
    /// The criteria that end the phase.
    pub until: Option<Criteria>,
    /// The criteria that skip the phase. They use the measures of the previous phase's protocol.
    pub skip_if: Option<Criteria>,
    /// The criteria that return a subject to the previous phase.
    pub back_if: Option<Criteria>,
    /// The groups that run the phase; empty if every subject does.
    pub groups: Vec<String>,
    /// The delay before the phase: a number of days, or the name of a subject's value.
    pub delay_days: Option<String>,
    /// The index of the phase from whose last session the delay is counted.
    pub delay_origin_phase_index: Option<usize>,
    /// The values at which earlier ladders on the same protocol ended.
    pub inherited_ladder_values: Values,
    /// The phase's parameter values, including those of its stage.
    pub parameter_values: Values,
    /// The parameter values for each group in this phase, by group name.
    pub by_group: IndexMap<String, Values>,
    /// The parameter values for a subject's first session of the phase.
    pub first_session_values: Values,
}

/// A protocol that a study names. Phases that give the same name share one.
#[derive(Clone, Debug)]
pub struct PhaseProtocol {
    /// The protocol file.
    pub source: SourceFile,
    /// The path of the file; `None` if the protocol is built in.
    pub path: Option<PathBuf>,
    /// The parameters and measures that the protocol defines.
    pub interface: Arc<ProtocolInterface>,
    /// The wiring that the protocol names; `None` if it cannot be read.
    pub wiring: Option<SourceFile>,
}

/// The identity of one stage of a ladder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stage {
    /// The name of the phase whose `stages` lists this one.
    pub ladder: String,
    /// The values of this stage, and those of earlier stages that it does not override.
    pub values: Values,
}

/// What happens to a subject that uses up a phase's sessions without meeting its criteria.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnmetPolicy {
    /// The subject's next start meets an objection. This applies if `wait_if_unmet` is absent.
    Object,
    /// The subject is held until `advance` or `repeat`, as `wait_if_unmet = true` asks.
    Hold,
    /// The subject goes on to the next phase, as `wait_if_unmet = false` asks.
    Continue,
}

impl PhaseProtocol {
    /// Returns the name of the protocol's file, without its directory or extension.
    pub fn file_stem(&self) -> String {
        let stem = Path::new(&self.source.name).file_stem().unwrap_or_default();
        stem.to_string_lossy().into_owned()
    }
}

impl Phase {
    /// Returns the variant of this phase that `member` runs.
    pub fn select_member_variant(&self, member: &Member) -> &Phase {
        match &self.follower_variant {
            Some(yoked) if member.master_index.is_some() => yoked,
            _ => self,
        }
    }

    /// Returns this phase, followed by its yoked variant if it has one.
    pub fn list_variants(&self) -> Vec<&Phase> {
        match self.follower_variant.as_deref() {
            Some(yoked) => vec![self, yoked],
            None => vec![self],
        }
    }

    /// Returns the program source of a session with `settings`, on the protocol's own wiring.
    ///
    /// Fails if that wiring cannot be read.
    pub fn create_program_source(&self, settings: Vec<Setting>) -> Result<ProgramSource> {
        let protocol = &self.protocol;
        let wiring = match &protocol.wiring {
            Some(wiring) => wiring.clone(),
            // Reading it again gives the error, at its line in the protocol.
            None => load_declared_wiring(&protocol.source, protocol.path.as_deref())?,
        };
        Ok(ProgramSource::new(
            protocol.source.clone(),
            wiring,
            settings,
        ))
    }

    /// Returns whether the protocol of either variant has the parameter `name`.
    pub fn has_param(&self, name: &str) -> bool {
        self.list_params().contains(&name)
    }

    /// Returns the distinct parameter names of the protocols of both variants.
    pub(super) fn list_params(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for variant in self.list_variants() {
            for name in &variant.protocol.interface.setting_names {
                if !names.contains(&name.as_str()) {
                    names.push(name.as_str());
                }
            }
        }
        names
    }

    /// Returns whether a subject in `group` runs this phase.
    pub fn includes_group(&self, group: Option<&String>) -> bool {
        self.groups.is_empty() || group.is_some_and(|group| self.groups.contains(group))
    }

    /// Returns the length of the longest list of values in `parameter_values` and `by_group`, or 1 if none.
    pub fn parameter_cycle_length(&self) -> usize {
        let group_lists = self.by_group.values().flat_map(IndexMap::values);
        let lists = self.parameter_values.values().chain(group_lists);
        lists.map(Vec::len).max().unwrap_or(1)
    }

    /// Returns `None`, for a session without treatment, followed by each treatment's name.
    pub fn list_treatment_options(&self) -> Vec<Option<&str>> {
        let mut options = vec![None];
        for name in self.treatments.levels.keys() {
            options.push(Some(name.as_str()));
        }
        options
    }
}
