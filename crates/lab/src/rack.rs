//! The rack file: which chambers there are, and the limits that hold in all of them.
//!
//! The doc comments of `RackFile` and its entries are the descriptions in the JSON schema.

use anyhow::Result;
use indexmap::IndexMap;
use operant_board::{BoardId, Micros};
use operant_formats::document::{
    DiagnosticCollector, NamedEntries, OneOrMany, ScalarText, SourceFile, Spanned,
};
use operant_protocol::engine::SessionLimits;
use operant_protocol::{Wiring, duration, library};
use operant_session::runtime::{AlarmThresholds, RecoveryPolicy};
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::{Path, PathBuf};

const MAX_CHAMBERS: usize = 256;
const DEFAULT_MIN_FREE_MB: u64 = 50;

operant_formats::impl_document!(RackFile);

/// An Operant rack.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Operant rack")]
pub struct RackFile {
    /// Each chamber, under the name or number on its door.
    chambers: NamedEntries<ChamberEntry>,
    /// Limits on every session, whatever its protocol says.
    ceilings: Option<CeilingsEntry>,
    /// What to do when a session is interrupted.
    recovery: Option<RecoveryEntry>,
    /// When to raise an alarm, and whom to tell.
    alarms: Option<AlarmsEntry>,
    /// Where the data are kept.
    storage: Option<StorageEntry>,
    /// The live page.
    page: Option<PageEntry>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PageEntry {
    /// Its port on 127.0.0.1. Default: the one used last, or else any that is free.
    #[schemars(range(min = 1024, max = 65_535))]
    port: Option<u16>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ChamberEntry {
    /// A wiring's name, or a path ending in .toml.
    wiring: Spanned<String>,
    /// The id of its board, as `operant boards` lists it.
    board: Option<Spanned<String>>,
    /// The path of its serial port, instead of a board's id.
    port: Option<Spanned<String>>,
    /// Its own ceilings, in place of the rack's.
    ceilings: Option<CeilingsEntry>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CeilingsEntry {
    /// The longest session, gaps aside. Default: 6 h.
    time: Option<Spanned<ScalarText>>,
    /// The most pellets in a session. Default: 1000.
    #[schemars(range(min = 1, max = 100_000))]
    pellets: Option<u32>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RecoveryEntry {
    /// The longest gap after which a session resumes by itself. Default: 30 s.
    resume_within: Option<Spanned<ScalarText>>,
    /// How long an interrupted session waits before it closes. Default: 30 min.
    give_up_after: Option<Spanned<ScalarText>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AlarmsEntry {
    /// A program and its arguments, run on each alarm with the details on its standard input.
    command: Option<OneOrMany<String>>,
    /// An input active for this long is stuck. Default: 5 min.
    stuck: Option<Spanned<ScalarText>>,
    /// How long an animal may go without responding. Default: 15 min.
    no_responses: Option<Spanned<ScalarText>>,
    /// How long the session clock may stand still, in a paused state or an operator's pause. Default: 5 min.
    waiting: Option<Spanned<ScalarText>>,
    /// How many deliveries in a row may go uncollected. Default: 10.
    #[schemars(range(min = 1, max = 100_000))]
    uncollected: Option<u32>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StorageEntry {
    /// No session starts with fewer megabytes free. Default: 50.
    #[schemars(range(min = 0, max = 1_000_000))]
    least_free_mb: Option<u32>,
    /// A folder on another drive, for a verified copy of each closed session and record file.
    second_copy: Option<PathBuf>,
}

/// A validated rack file, with defaults applied.
#[derive(Clone, Debug)]
pub struct Rack {
    /// The path of the rack file, relative to which wirings are resolved.
    pub path: PathBuf,
    /// The chambers by name, in the file's order.
    pub chambers: IndexMap<String, Chamber>,
    /// The session limits of every chamber that does not override them.
    pub ceilings: SessionLimits,
    /// The timeouts for resuming or closing an interrupted session.
    pub recovery: RecoveryPolicy,
    /// The thresholds at which alarms are raised.
    pub thresholds: AlarmThresholds,
    /// The program and arguments to run on each alarm; empty if none is configured.
    pub alarm_command: Vec<String>,
    /// The minimum free disk space for a session to start, in megabytes.
    pub min_free_disk_mb: u64,
    /// The backup directory; `None` if no backup is configured.
    pub backup_directory: Option<PathBuf>,
    /// The live page's port on 127.0.0.1; `None` selects the last one used, or any free port.
    pub page_port: Option<u16>,
}

/// The validated configuration of one chamber in a rack file.
#[derive(Clone, Debug)]
pub struct Chamber {
    /// The name of the chamber's wiring, or a path that ends in `.toml`.
    pub wiring: String,
    /// The id or serial port of the chamber's board.
    pub address: BoardAddress,
    /// The chamber's session limits, which default to the rack's.
    pub ceilings: SessionLimits,
}

/// The means by which a chamber's board is located.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BoardAddress {
    /// The board's id, from which its port is discovered.
    Board(BoardId),
    /// The path of the board's serial port.
    Port(PathBuf),
}

impl Rack {
    /// Reads the rack file at `path`; fails if it or any chamber's wiring is unreadable or invalid.
    pub fn read(path: &Path) -> Result<Self> {
        let rack = Self::read_without_wirings(path)?;
        for chamber in rack.chambers.values() {
            // A device without a kind prevents a start. It must not stop the daemon, which may
            // have sessions to resume.
            let semantics = operant_protocol::SemanticsVersion::BEFORE_DEVICE_KINDS;
            Wiring::parse_with_semantics(&rack.read_wiring(chamber)?, semantics)?;
        }
        Ok(rack)
    }

    /// Reads and validates the rack file at `path`, locating its wirings without parsing them.
    pub fn read_without_wirings(path: &Path) -> Result<Self> {
        let source = SourceFile::read(path)?;
        let rack = source.parse_and_check(|file: RackFile, diagnostics| {
            Self::from_file(file, path, diagnostics)
        })?;
        Ok(rack)
    }

    /// Reads the wiring file of `chamber`. It is not cached, so the next session uses an edit.
    pub fn read_wiring(&self, chamber: &Chamber) -> Result<SourceFile> {
        library::resolve_wiring(&chamber.wiring, Some(&self.path))
    }

    /// Converts `file`, which was read from `path`, and reports its errors.
    fn from_file(file: RackFile, path: &Path, diagnostics: &mut DiagnosticCollector) -> Self {
        let ceilings = read_ceilings(
            file.ceilings.as_ref(),
            SessionLimits::default(),
            diagnostics,
        );
        let chambers = read_chambers(&file.chambers, ceilings, path, diagnostics);
        let recovery = read_recovery(&file.recovery.unwrap_or_default(), diagnostics);
        let alarms = file.alarms.unwrap_or_default();
        let thresholds = read_thresholds(&alarms, diagnostics);
        let storage = file.storage.unwrap_or_default();
        let rack_directory = path.with_file_name("");
        Self {
            path: path.to_owned(),
            chambers,
            ceilings,
            recovery,
            thresholds,
            alarm_command: alarms.command.unwrap_or_default().0,
            min_free_disk_mb: storage.least_free_mb.map_or(DEFAULT_MIN_FREE_MB, u64::from),
            backup_directory: storage
                .second_copy
                .map(|directory| rack_directory.join(directory)),
            page_port: file.page.and_then(|page| page.port),
        }
    }
}

/// Reads the first `MAX_CHAMBERS` of `entries`, omitting each whose address is invalid.
fn read_chambers(
    entries: &NamedEntries<ChamberEntry>,
    rack_ceilings: SessionLimits,
    rack_path: &Path,
    diagnostics: &mut DiagnosticCollector,
) -> IndexMap<String, Chamber> {
    if entries.is_empty() {
        diagnostics.add_error(0..0, "there are no chambers: add one, as in [chambers.1]");
    }
    if let Some((name, _)) = entries.get_index(MAX_CHAMBERS) {
        let message = format!("a rack can have at most {MAX_CHAMBERS} chambers");
        diagnostics.add_error(name.span(), message);
    }

    let mut chambers = IndexMap::<String, Chamber>::new();
    for (name, entry) in entries.iter().take(MAX_CHAMBERS) {
        if name.trim().is_empty() || name.contains(char::is_control) {
            diagnostics.add_error(name.span(), "a chamber needs a name that can be typed");
        }
        if let Err(cause) = library::resolve_wiring(&entry.wiring, Some(rack_path)) {
            diagnostics.add_error(entry.wiring.span(), format!("{cause:#}"));
        }
        let Some(address) = read_address(name, entry, rack_path, diagnostics) else {
            continue;
        };
        let duplicate = chambers.iter().find(|(_, other)| other.address == address);
        if let Some((other_name, _)) = duplicate {
            let message = format!("chamber {other_name} is on this board already");
            diagnostics.add_error(name.span(), message);
        }
        let chamber = Chamber {
            wiring: entry.wiring.to_string(),
            address,
            ceilings: read_ceilings(entry.ceilings.as_ref(), rack_ceilings, diagnostics),
        };
        chambers.insert(name.to_string(), chamber);
    }
    chambers
}

/// Returns the address of the chamber `name`, or reports that it is missing or invalid.
fn read_address(
    name: &Spanned<String>,
    entry: &ChamberEntry,
    rack_path: &Path,
    diagnostics: &mut DiagnosticCollector,
) -> Option<BoardAddress> {
    match (&entry.board, &entry.port) {
        (None, Some(port)) => {
            let rack_directory = rack_path.parent().unwrap_or(rack_path);
            Some(BoardAddress::Port(rack_directory.join(port.as_str())))
        }
        (Some(board), None) => match board.trim().parse() {
            Ok(board_id) => Some(BoardAddress::Board(board_id)),
            Err(_) => {
                let help = "`operant boards` lists them";
                diagnostics.add_error_with_help(board.span(), "this is not a board's id", help);
                None
            }
        },
        _ => {
            diagnostics.add_error(name.span(), "give a chamber either `board` or `port`");
            None
        }
    }
}

/// Returns the ceilings in `entry`, with each absent one taken from `defaults`.
fn read_ceilings(
    entry: Option<&CeilingsEntry>,
    defaults: SessionLimits,
    diagnostics: &mut DiagnosticCollector,
) -> SessionLimits {
    let Some(entry) = entry else {
        return defaults;
    };
    let time = duration::parse_optional(&entry.time, diagnostics).unwrap_or(defaults.max_duration);
    if let Some(time_text) = &entry.time
        && time == Micros::ZERO
    {
        let message = "a ceiling of zero would end every session at once";
        diagnostics.add_error(time_text.span(), message);
    }
    SessionLimits {
        max_duration: time,
        max_pellets: entry.pellets.unwrap_or(defaults.max_pellets),
    }
}

fn read_recovery(entry: &RecoveryEntry, diagnostics: &mut DiagnosticCollector) -> RecoveryPolicy {
    let defaults = RecoveryPolicy::default();
    let resume_within = duration::parse_optional(&entry.resume_within, diagnostics);
    let give_up_after = duration::parse_optional(&entry.give_up_after, diagnostics);
    RecoveryPolicy {
        max_auto_resume_gap: resume_within.unwrap_or(defaults.max_auto_resume_gap),
        abandon_timeout: give_up_after.unwrap_or(defaults.abandon_timeout),
    }
}

fn read_thresholds(entry: &AlarmsEntry, diagnostics: &mut DiagnosticCollector) -> AlarmThresholds {
    let defaults = AlarmThresholds::default();
    AlarmThresholds {
        stuck_input_timeout: duration::parse_optional(&entry.stuck, diagnostics)
            .unwrap_or(defaults.stuck_input_timeout),
        no_response_timeout: duration::parse_optional(&entry.no_responses, diagnostics)
            .unwrap_or(defaults.no_response_timeout),
        clock_stopped_timeout: duration::parse_optional(&entry.waiting, diagnostics)
            .unwrap_or(defaults.clock_stopped_timeout),
        uncollected_delivery_threshold: entry
            .uncollected
            .unwrap_or(defaults.uncollected_delivery_threshold),
    }
}
