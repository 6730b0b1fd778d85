//! Defines `session.json`, which holds everything that was decided before a session began.
//!
//! With the stored protocol and wiring, it must be enough to replay the session.

use super::SessionLayout;
use anyhow::{Context, Result, ensure};
use chrono::{DateTime, FixedOffset, Local, SubsecRound};
use indexmap::IndexMap;
use operant_board::StreamToken;
use operant_formats::document::{SourceFile, normalize_name};
use operant_protocol::engine::{MasterReinforcer, SessionConfig, SessionLimits};
use operant_protocol::{
    PLACEHOLDER_WEIGHT_GRAMS, Param, Program, SemanticsVersion, Setting, Wiring, compile_protocol,
    library, load_declared_wiring,
};
use serde::{Deserialize, Serialize};
use std::{path::Path, sync::Arc};

/// The version of a session directory's files.
pub(crate) const SESSION_FORMAT_VERSION: u32 = 2;

/// An animal's name. Two that look the same on a screen are the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SubjectId(String);

/// Everything decided before a session began.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionHeader {
    /// The format version of the session directory's files.
    #[serde(rename = "format")]
    pub format_version: u32,
    /// The version of Operant that ran the session.
    #[serde(rename = "operant")]
    pub operant_version: String,
    /// The version of the engine's semantics under which the session ran.
    #[serde(rename = "semantics")]
    pub semantics_version: SemanticsVersion,
    /// The animal's name.
    pub subject: SubjectId,
    /// The start time, by the PC's calendar clock.
    #[serde(rename = "started")]
    pub started_at: DateTime<FixedOffset>,
    /// The source of the data: a chamber, a virtual board, a simulation or an import.
    pub origin: SessionOrigin,
    /// The chamber's name; `None` for a simulation, or an import that names no box.
    pub chamber: Option<String>,
    /// The board's id; `None` for a simulation or an import.
    #[serde(rename = "board")]
    pub board_id: Option<String>,
    /// The version of the board's wire format.
    #[serde(rename = "firmware")]
    pub frame_version: u8,
    /// The base of the tokens that distinguish this session's frames from any other's.
    #[serde(rename = "token")]
    pub stream_token: StreamToken,
    /// The protocol's name, or the MED-PC program's name for an import.
    #[serde(rename = "protocol")]
    pub protocol_name: String,
    /// The name of the protocol's source file, or the data file's path for an import.
    pub protocol_file: String,
    /// The seed of the session's random draws.
    pub seed: u64,
    /// Each parameter's value at the start.
    pub params: IndexMap<String, Param>,
    /// The rack's limits on the session's duration and pellets.
    pub ceilings: SessionLimits,
    /// The session's position in its study, or `None` outside any study.
    pub study: Option<StudyMetadata>,
    /// The values that were given from outside the protocol, which a replay applies again.
    pub settings: Vec<Setting>,
    /// The recorded master's reinforcers; empty unless the session is yoked to a closed one.
    #[serde(rename = "yoke")]
    pub yoked_reinforcers: Vec<MasterReinforcer>,
    /// The master that the session follows live, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub master: Option<operant_protocol::engine::LiveMaster>,
    /// The trigger of an armed session. `started_at` is then the time at which it was armed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "on")]
    pub start_trigger: Option<String>,
    /// The devices, columns and options that the log's rows name.
    pub layout: SessionLayout,
}

/// The source of a session's data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionOrigin {
    /// The daemon ran the session on a real board.
    Chamber,
    /// The daemon ran the session on a virtual board.
    VirtualBoard,
    /// The session was simulated in virtual time, without the daemon.
    #[default]
    Simulation,
    /// The session was converted from a MED-PC data file.
    Import,
}

/// A session's study, phase, group and treatment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StudyMetadata {
    /// The name of the study.
    pub study: String,
    /// The subject's group; `None` if it had none at the start, or if the group is redacted.
    pub group: Option<String>,
    /// The name of the phase.
    pub phase: String,
    /// The zero-based index of the subject's level of each counterbalanced factor.
    #[serde(rename = "levels")]
    pub level_indices: IndexMap<String, usize>,
    /// The name of the session's treatment, if any, or its code after redaction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub treatment: Option<String>,
    /// The treatment's index in its phase's list, by which figures are ordered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "treatment_place")]
    pub treatment_index: Option<usize>,
    /// The treatment code and hidden parameters; `None` unless the study was blind at the start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "blind")]
    pub blinding: Option<BlindingMask>,
    /// Whether its study counts a session that did not end as planned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "count_interrupted")]
    pub counts_interrupted_sessions: bool,
}

/// How a session of a blind study is shown, until the study is unblinded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlindingMask {
    /// The code that is shown instead of the treatment.
    #[serde(rename = "code")]
    pub treatment_code: Option<String>,
    /// The parameters that some group or treatment sets.
    #[serde(rename = "hidden")]
    pub hidden_parameters: Vec<String>,
}

impl BlindingMask {
    /// The text that is shown instead of a hidden value.
    pub const REDACTED_VALUE: &str = "blind";
}

impl StudyMetadata {
    /// Removes the group and levels and replaces the treatment with its code, if the study is
    /// blind.
    pub fn into_redacted(self) -> Self {
        let Some(mask) = &self.blinding else {
            return self;
        };
        Self {
            group: None,
            level_indices: IndexMap::new(),
            treatment: mask.treatment_code.clone(),
            treatment_index: None,
            ..self
        }
    }
}

/// The files and settings that a program is made from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProgramSource {
    /// The protocol file.
    pub protocol: SourceFile,
    /// The wiring file.
    pub wiring: SourceFile,
    /// Parameters given from outside the protocol.
    pub settings: Vec<Setting>,
    /// The version of the engine's behaviour, which is an earlier one only for a stored session.
    pub semantics: SemanticsVersion,
}

/// Returns the local date and time, truncated to a microsecond.
pub fn current_local_time() -> DateTime<FixedOffset> {
    Local::now().fixed_offset().trunc_subsecs(6)
}

impl ProgramSource {
    /// Loads the protocol at `path` with the wiring that it declares. Fails if either cannot be
    /// read.
    pub fn from_protocol_path(path: &Path, settings: Vec<Setting>) -> Result<Self> {
        let (protocol, protocol_path) = library::load_protocol_argument(path)?;
        let wiring = load_declared_wiring(&protocol, protocol_path.as_deref())?;
        Ok(Self::new(protocol, wiring, settings))
    }

    /// Creates the source for a session that has yet to run.
    pub fn new(protocol: SourceFile, wiring: SourceFile, settings: Vec<Setting>) -> Self {
        Self {
            protocol,
            wiring,
            settings,
            semantics: SemanticsVersion::CURRENT,
        }
    }

    /// Compiles the program, adding a placeholder weight if the protocol needs one and has none.
    pub fn compile_with_default_weight(mut self) -> Result<(Self, Program)> {
        let mut program = self.compile()?;
        if program.uses_weight && program.weight_grams.is_none() {
            self.settings
                .push(Setting::from_weight_grams(PLACEHOLDER_WEIGHT_GRAMS));
            program = self
                .compile()
                .with_context(|| format!("for an animal of {PLACEHOLDER_WEIGHT_GRAMS} g"))?;
        }
        Ok((self, program))
    }

    /// Compiles the protocol with the wiring and the settings. Fails if any is invalid.
    pub fn compile(&self) -> Result<Program> {
        Ok(compile_protocol(
            &self.protocol,
            &Wiring::parse_with_semantics(&self.wiring, self.semantics)?,
            &self.settings,
        )?)
    }
}

impl SessionOrigin {
    /// Returns whether the data came from a real animal.
    pub fn is_real_animal(self) -> bool {
        matches!(self, Self::Chamber | Self::Import)
    }
}

impl SessionHeader {
    /// Creates a simulation's header. For a chamber, the caller then sets the origin and the board.
    pub fn new(
        subject: SubjectId,
        started_at: DateTime<FixedOffset>,
        source: &ProgramSource,
        config: &SessionConfig,
    ) -> Self {
        Self {
            frame_version: operant_board::frame::VERSION,
            protocol_name: config.program.name.clone(),
            protocol_file: source.protocol.name.clone(),
            seed: config.seed,
            params: config.program.params.clone(),
            ceilings: config.limits,
            settings: source.settings.clone(),
            yoked_reinforcers: config.master_reinforcers.clone(),
            master: config.live_master.clone(),
            ..Self::without_protocol(
                subject,
                started_at,
                SessionLayout::from_program(&config.program),
            )
        }
    }

    /// Creates a header with no protocol, as an imported session has.
    pub fn without_protocol(
        subject: SubjectId,
        started_at: DateTime<FixedOffset>,
        layout: SessionLayout,
    ) -> Self {
        Self {
            format_version: SESSION_FORMAT_VERSION,
            operant_version: env!("CARGO_PKG_VERSION").into(),
            semantics_version: SemanticsVersion::CURRENT,
            subject,
            started_at,
            layout,
            ..Self::default()
        }
    }

    /// Formats the start time as the name of the session's directory, without any numeric suffix.
    pub fn format_start_timestamp(&self) -> String {
        self.started_at.format("%Y-%m-%d_%H%M%S").to_string()
    }

    /// Returns whether this release's engine can reproduce the session's log.
    pub fn is_replayable(&self) -> bool {
        self.semantics_version.is_supported() && self.origin != SessionOrigin::Import
    }

    /// Rebuilds the configuration that the session started with. Fails if `source` does not
    /// compile.
    pub(crate) fn build_session_config(
        &self,
        source: &ProgramSource,
    ) -> Result<Arc<SessionConfig>> {
        let config = SessionConfig {
            program: source.compile()?,
            seed: self.seed,
            limits: self.ceilings,
            master_reinforcers: self.yoked_reinforcers.clone(),
            live_master: self.master.clone(),
            ..SessionConfig::default()
        };
        Ok(config.with_start_time(self.started_at))
    }
}

impl SubjectId {
    /// A name of this many bytes always fits in a file name once encoded, with room for a
    /// timestamp.
    const MAX_BYTES: usize = 72;
}

/// The name of a simulated animal that is given none.
impl Default for SubjectId {
    fn default() -> Self {
        Self("virtual".into())
    }
}

impl TryFrom<String> for SubjectId {
    type Error = anyhow::Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

impl std::str::FromStr for SubjectId {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let is_one_line = !name.trim().contains(char::is_control);
        ensure!(
            is_one_line,
            "a subject's name cannot hold a tab or line break"
        );
        let name = normalize_name(name);
        ensure!(!name.is_empty(), "a subject needs a name");
        ensure!(
            name.len() <= Self::MAX_BYTES,
            "a subject's name is at most {} bytes",
            Self::MAX_BYTES
        );
        Ok(Self(name))
    }
}

impl std::ops::Deref for SubjectId {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for SubjectId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(&self.0)
    }
}
