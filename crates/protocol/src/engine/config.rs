//! Everything that determines a session before it starts, and the checks that it can start.

use super::{Effects, EndReason, Engine, LiveMaster, MasterEvent, Stimulus};
use crate::duration::format_duration;
use crate::format_count;
use crate::{DeviceKind, Program};
use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use operant_board::Micros;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// No animal responds sooner than this after a session's start.
const IMMEDIATE_END_THRESHOLD: Micros = Micros::from_millis(100);
const DEFAULT_MAX_DURATION: Micros = Micros::from_secs(6 * 3600);
const DEFAULT_MAX_PELLETS: u32 = 1000;

/// Limits that hold whatever a protocol says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionLimits {
    /// The maximum duration of a session, excluding any time for which it is suspended.
    #[serde(rename = "time_us")]
    pub max_duration: Micros,
    /// The maximum number of pellets in a session, including the operator's.
    #[serde(rename = "pellets")]
    pub max_pellets: u32,
}

impl Default for SessionLimits {
    fn default() -> Self {
        Self {
            max_duration: DEFAULT_MAX_DURATION,
            max_pellets: DEFAULT_MAX_PELLETS,
        }
    }
}

/// A reinforcer of the session that this one is yoked to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MasterReinforcer {
    /// The master's session clock when the reinforcer was earned.
    #[serde(rename = "clock_us")]
    pub session_clock: Micros,
    /// The number of pellets, infusions or other pulses.
    #[serde(rename = "pellets")]
    pub pulse_count: u32,
    /// The kind of device that delivered it.
    #[serde(default)]
    pub kind: DeviceKind,
}

/// Everything that determines a session, apart from its stimuli.
#[derive(Clone, Debug, Default)]
pub struct SessionConfig {
    /// The compiled protocol.
    pub program: Program,
    /// The seed of every random choice.
    pub seed: u64,
    /// The rack's limits for this chamber.
    pub limits: SessionLimits,
    /// The reinforcers of a recorded master, for a yoked schedule.
    pub master_reinforcers: Vec<MasterReinforcer>,
    /// The master that is followed as it runs, in place of `master_reinforcers`.
    pub live_master: Option<LiveMaster>,
    /// The time of day at which the session was started or armed.
    pub start_time_of_day: Micros,
}

/// The source of the reinforcers that a yoked schedule follows.
pub enum YokeSource {
    /// The reinforcers of a master session that has already closed.
    Recorded(Vec<MasterReinforcer>),
    /// A master that runs at the same time.
    Live {
        /// The name of the chamber in which the master runs.
        chamber: String,
        /// The master's name; `None` accepts the next subject that is started in `chamber`.
        subject: Option<String>,
        /// The kinds of reinforcer that the master can receive; `None` assumes this program's own.
        reinforcer_kinds: Option<Vec<DeviceKind>>,
    },
}

/// A mismatch between the inputs that a protocol needs and those that were given.
///
/// Each variant holds the protocol's name. The caller appends the option that supplies the input.
#[derive(Debug, thiserror::Error)]
pub enum SessionInputMismatchError {
    /// The protocol has a yoked schedule, but no master was given.
    #[error("{0} has a yoked schedule: name its master's session")]
    Master(String),
    /// A master was given, but the protocol has no yoked schedule.
    #[error("{0} has no yoked schedule to drive")]
    YokedSchedule(String),
    /// The protocol uses the animal's weight, but none was given.
    #[error("{0} needs the animal's weight, but no weight is recorded for today: enter the weight")]
    Weight(String),
}

impl SessionConfig {
    /// Creates the configuration of a session of `program`.
    ///
    /// Without a `seed`, one of 32 bits is generated, so that R and spreadsheets hold it exactly.
    /// Fails with a [`SessionInputMismatchError`] if a master or a weight is missing or a master is not
    /// needed, and with another error if `program` cannot follow `yoke`.
    pub fn new(
        program: Program,
        seed: Option<u64>,
        limits: SessionLimits,
        yoke: Option<YokeSource>,
    ) -> Result<Self> {
        if program.is_yoked() && yoke.is_none() {
            bail!(SessionInputMismatchError::Master(program.name));
        }
        if !program.is_yoked() && yoke.is_some() {
            bail!(SessionInputMismatchError::YokedSchedule(program.name));
        }
        if program.uses_weight && program.weight_grams.is_none() {
            bail!(SessionInputMismatchError::Weight(program.name));
        }
        let mut config = Self {
            program,
            seed: seed.unwrap_or_else(|| fastrand::u32(..).into()),
            limits,
            ..Self::default()
        };
        let program = &config.program;
        match yoke {
            Some(YokeSource::Recorded(reinforcers)) => {
                config.master_reinforcers = select_followed_reinforcers(program, reinforcers)?;
            }
            Some(YokeSource::Live {
                chamber,
                subject,
                reinforcer_kinds,
            }) => {
                let master_kinds =
                    reinforcer_kinds.unwrap_or_else(|| program.list_deliverable_kinds());
                let default_kind =
                    choose_default_yoked_kind(program, &master_kinds)?.unwrap_or_default();
                config.live_master = Some(LiveMaster {
                    chamber,
                    subject,
                    default_kind,
                });
            }
            None => {}
        }
        Ok(config)
    }

    /// Returns a copy for a session that is started or armed at `start_time`.
    pub fn with_start_time(&self, start_time: chrono::DateTime<chrono::FixedOffset>) -> Arc<Self> {
        let since_midnight = start_time.time() - chrono::NaiveTime::MIN;
        Arc::new(Self {
            start_time_of_day: since_midnight.to_std().unwrap_or_default().into(),
            ..self.clone()
        })
    }

    /// Returns the kind of the live master's reinforcers that each yoked schedule follows.
    pub fn iter_yoked_kinds(&self) -> impl Iterator<Item = DeviceKind> {
        let default_kind = self.live_master.as_ref().map(|master| master.default_kind);
        self.program
            .iter_yoked_kinds()
            .filter_map(move |named_kind| named_kind.or(default_kind))
    }

    /// Fails if the session follows none of `master_kinds`, which its live master can receive.
    pub fn ensure_master_compatible(&self, master_kinds: &[DeviceKind]) -> Result<()> {
        let Some(suggested_kind) = master_kinds.first() else {
            return Ok(());
        };
        if self
            .iter_yoked_kinds()
            .any(|kind| master_kinds.contains(&kind))
        {
            return Ok(());
        }
        let name = &self.program.name;
        let followed_kinds = self.iter_yoked_kinds().dedup().join(" and ");
        bail!(
            "{name} follows its master's {followed_kinds}, which is never used; say yoked = \"{suggested_kind}\" in it"
        )
    }

    /// Returns whether the session needs to receive `event` from its live master.
    pub fn subscribes_to(&self, event: MasterEvent) -> bool {
        match event {
            MasterEvent::DeviceOn(kind, 1..) => self.iter_yoked_kinds().contains(&kind),
            MasterEvent::DeviceOn(kind, 0) | MasterEvent::DeviceOff(kind) => {
                self.program.needs_live_master && self.iter_yoked_kinds().contains(&kind)
            }
            MasterEvent::SessionStarted | MasterEvent::SessionEnded => true,
        }
    }

    /// Fails if the protocol would end the session before the animal could respond.
    ///
    /// Such a session would count toward its phase although the animal had done nothing.
    pub fn ensure_no_immediate_end(self: &Arc<Self>) -> Result<()> {
        // The result cannot be known until the start time has been set.
        if self.program.uses_time_of_day && self.start_time_of_day == Micros::ZERO {
            return Ok(());
        }
        let mut engine = Engine::new(self.clone());
        let mut effects = Effects::default();
        engine.handle_stimulus(Micros::ZERO, Stimulus::Start, &mut effects);
        engine.advance_to(IMMEDIATE_END_THRESHOLD - Micros(1), &mut effects);
        let has_delivered = effects.trains.iter().any(|train| train.pulse_count > 0);
        let cause = match engine.end_reason() {
            // A protocol that primes a feeder is meant to end at once.
            Some(EndReason::Finished) if has_delivered => return Ok(()),
            Some(EndReason::Finished) => "a rule goes to `end`".into(),
            Some(EndReason::Condition) => "`ends.if` holds".into(),
            Some(EndReason::Time) => "`ends.after` is reached".into(),
            Some(reason) if reason.is_planned() => format!("`ends.{}` is reached", reason.as_str()),
            _ => return Ok(()),
        };
        bail!(
            "{} is over before anything can happen: {cause} as the session starts",
            self.program.name
        )
    }

    /// Returns the warnings to show to the operator who starts the session.
    pub fn collect_warnings(&self) -> Vec<String> {
        let conditions = &self.program.end_conditions;
        let mut warnings = Vec::new();
        if let Some(duration) = conditions.max_duration
            && duration > self.limits.max_duration
        {
            warnings.push(format_rack_limit_warning(&format_duration(
                self.limits.max_duration,
            )));
        }
        if let Some(pellet_count) = conditions.pellet_count
            && u32::from(pellet_count) > self.limits.max_pellets
        {
            warnings.push(format_rack_limit_warning(&format_count(
                self.limits.max_pellets,
                "pellet",
            )));
        }
        if self.program.is_yoked()
            && self.master_reinforcers.is_empty()
            && self.live_master.is_none()
        {
            warnings.push(
                "the master was given nothing to follow, so the yoked schedule will never pay"
                    .into(),
            );
        }
        warnings
    }
}

fn format_rack_limit_warning(limit: &str) -> String {
    format!("the rack's ceiling of {limit} comes before the protocol's own end")
}

/// Returns those of a recorded master's `reinforcers` that some schedule of `program` follows.
///
/// Fails if `program` needs a live master, or if the kind to follow is ambiguous.
fn select_followed_reinforcers(
    program: &Program,
    mut reinforcers: Vec<MasterReinforcer>,
) -> Result<Vec<MasterReinforcer>> {
    ensure!(
        !program.needs_live_master,
        "{} follows its master's `active` or `ended`, so yoke it to a chamber, or simulate a study",
        program.name
    );
    let master_kinds = reinforcers
        .iter()
        .map(|reinforcer| reinforcer.kind)
        .sorted()
        .dedup()
        .collect_vec();
    let default_kind = choose_default_yoked_kind(program, &master_kinds)?;
    let followed_kinds = program
        .iter_yoked_kinds()
        .filter_map(|named_kind| named_kind.or(default_kind))
        .collect_vec();
    reinforcers.retain(|reinforcer| followed_kinds.contains(&reinforcer.kind));
    Ok(reinforcers)
}

/// Returns the kind that a yoked schedule follows if it names none.
///
/// That is the kind that another schedule names, or the only one of `master_kinds`, or the only
/// one of them that `program` delivers. Otherwise it fails, unless `master_kinds` is empty.
fn choose_default_yoked_kind(
    program: &Program,
    master_kinds: &[DeviceKind],
) -> Result<Option<DeviceKind>> {
    if let Some(kind) = program.find_named_yoked_kind() {
        return Ok(Some(kind));
    }
    if master_kinds.len() <= 1 {
        return Ok(master_kinds.first().copied());
    }
    if let Ok(&kind) = master_kinds
        .iter()
        .filter(|&&kind| delivers_kind(program, kind))
        .exactly_one()
    {
        return Ok(Some(kind));
    }
    let options = master_kinds
        .iter()
        .map(|kind| format!("yoked = \"{kind}\""))
        .join(" or ");
    bail!(
        "the master had more than one kind of reinforcer: say in {} which to follow, with {options}",
        program.name
    )
}

fn delivers_kind(program: &Program, kind: DeviceKind) -> bool {
    program
        .possible_device_deliveries
        .iter()
        .any(|&(device, _)| program.wiring.devices[device].kind == Some(kind))
}
