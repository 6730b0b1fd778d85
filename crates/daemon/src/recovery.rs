//! Decides what happens to each session that a previous daemon left unsealed, and closes those that
//! cannot be resumed.
//!
//! A session is resumed only if its log replays exactly. A session that appears to belong to another
//! rack is never modified.

use crate::alarms::{AlarmNotification, AlarmSender};
use crate::archive::Archive;
use crate::log_writer::{ClosingSession, SessionFiles};
use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;
use itertools::Itertools;
use operant_api::SessionInfo;
use operant_board::SafeCause;
use operant_lab::rack::BoardAddress;
use operant_lab::{Rack, is_box_check};
use operant_protocol::engine::EndReason;
use operant_session::log::{AlarmKind, AlarmRecord, SessionDirectory, SessionHeader};
use operant_session::runtime::{JournalEntry, ReplayResult};
use std::cmp::Reverse;
use std::fs;
use std::sync::Arc;

/// The session directories of a lab.
pub(crate) struct SessionsBySeal {
    pub unsealed: Vec<SessionDirectory>,
    /// The other directories, whose seals may not all have been checked.
    pub presumed_sealed: Vec<SessionDirectory>,
}

/// A session whose log has been replayed, and which can continue.
pub(crate) struct ResumableSession {
    pub files: SessionFiles,
    pub replay: ReplayResult,
}

/// The outcome of recovery, keyed by chamber.
#[derive(Default)]
pub(crate) struct RecoveredSessions {
    pub resumable: IndexMap<String, ResumableSession>,
    /// The latest session that had ended or cannot continue.
    pub closing_sessions_by_chamber: IndexMap<String, ClosingSession>,
    /// The reason that a chamber may contain an animal although it has no session.
    pub damaged_header_warnings_by_chamber: IndexMap<String, String>,
}

/// Replays the unsealed `sessions`, and starts closing those that cannot be resumed.
///
/// At most one session is resumable per chamber, and none in `busy_chambers`.
pub(crate) fn recover_sessions(
    archive: &Arc<Archive>,
    rack: &Rack,
    alarm_sender: &AlarmSender,
    sessions: &SessionsBySeal,
    busy_chambers: &[String],
) -> RecoveredSessions {
    let mut recovered = RecoveredSessions {
        damaged_header_warnings_by_chamber: warn_of_damaged_headers(&sessions.unsealed, rack),
        ..RecoveredSessions::default()
    };
    let mut candidates = load_ranked_unique_board_sessions(sessions.unsealed.clone(), archive);
    // An unsealed copy of a sealed session is stale.
    candidates.retain(|files| !has_sealed_copy(&files.header, &sessions.presumed_sealed));

    for files in candidates {
        let chamber = files.header.chamber.clone().unwrap_or_default();
        let directory = files.directory.clone();
        let resumed_session = recovered.resumable.get(&chamber);
        if is_from_other_rack(&files, rack, &chamber, resumed_session) {
            tracing::warn!(session = %directory, "left as it is: it seems to be another rack's");
            continue;
        }
        let is_chamber_free = rack.chambers.contains_key(&chamber)
            && !busy_chambers.contains(&chamber)
            && resumed_session.is_none();
        let close_result = match verify_replay_and_save_tail(&files) {
            Ok(replay) if is_chamber_free && !replay.journal.recorder.is_log_closed() => {
                recovered
                    .resumable
                    .insert(chamber, ResumableSession { files, replay });
                continue;
            }
            Ok(replay) => close_without_board(files, replay),
            Err(error) => raise_alarm_and_seal_unreplayable(
                files,
                &chamber,
                format!("not resumed: {error:#}"),
                alarm_sender,
            ),
        };
        match close_result {
            Ok(closing) => {
                recovered
                    .closing_sessions_by_chamber
                    .entry(chamber)
                    .or_insert(closing);
            }
            Err(error) => tracing::error!(session = %directory, "cannot close it: {error:#}"),
        }
    }
    recovered
}

/// Fits those of the `sealed` sessions whose fits were interrupted by a crash.
pub(crate) fn fit_unfitted_sessions(archive: &Arc<Archive>, mut sealed: Vec<SessionDirectory>) {
    sealed.retain(|directory| !directory.has_model_fits_file());
    for files in load_ranked_unique_board_sessions(sealed, archive) {
        if let Err(error) = files.fit_and_store_models() {
            tracing::error!(session = %files.directory, "the fits failed: {error:#}");
        }
        archive.request_backup_pass();
    }
}

/// Returns a warning for each chamber that an `unsealed` session with a damaged header may have used.
fn warn_of_damaged_headers(unsealed: &[SessionDirectory], rack: &Rack) -> IndexMap<String, String> {
    let mut warnings = IndexMap::new();
    for directory in unsealed {
        if directory.read_header().is_ok() {
            continue;
        }
        let warning = format!(
            "CHECK FOR AN ANIMAL: the open session {directory} has a damaged header, and cannot go on"
        );
        // The rest of the header may still name the chamber. If it does not, it could be any.
        let header_text = fs::read_to_string(directory.file_path(SessionDirectory::HEADER_FILE))
            .unwrap_or_default();
        let named_chamber = rack.chambers.keys().find(|name| {
            header_text.contains(&format!("\"chamber\": {}", serde_json::json!(name)))
        });
        for chamber in rack.chambers.keys() {
            if named_chamber.is_none() || named_chamber == Some(chamber) {
                warnings.insert(chamber.clone(), warning.clone());
            }
        }
    }
    warnings
}

/// Returns whether one of `directories` is a sealed session with the same `header`.
fn has_sealed_copy(header: &SessionHeader, directories: &[SessionDirectory]) -> bool {
    let timestamp = header.format_start_timestamp();
    for directory in directories {
        if let Some(name) = directory.0.file_name()
            && name.as_encoded_bytes().starts_with(timestamp.as_bytes())
            && directory.is_sealed()
            && let Ok(sealed_header) = directory.read_header()
            && sealed_header == *header
        {
            return true;
        }
    }
    false
}

/// Returns whether `files` appears to have been copied from another rack's `chamber` of that name.
fn is_from_other_rack(
    files: &SessionFiles,
    rack: &Rack,
    chamber: &str,
    resumed_session: Option<&ResumableSession>,
) -> bool {
    if let Some(resumed) = resumed_session
        && resumed.files.header.board_id != files.header.board_id
    {
        return true;
    }
    if let Some(chamber) = rack.chambers.get(chamber)
        && let BoardAddress::Board(configured_board_id) = chamber.address
    {
        let session_board_id = files
            .header
            .board_id
            .as_deref()
            .and_then(|text| text.parse().ok());
        return session_board_id != Some(configured_board_id) && !is_in_original_location(files);
    }
    false
}

/// Returns whether `files` is where a daemon of this data directory would have created it.
fn is_in_original_location(files: &SessionFiles) -> bool {
    let subject_directory = files.archive.lab.subject_directory(&files.header.subject);
    files.directory.0.parent() == Some(&subject_directory) || is_box_check(&files.directory)
}

/// The preference among sessions. The greatest is the best, and earlier fields take precedence.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RecoveryPriority {
    is_in_original_location: bool,
    started_at: chrono::DateTime<chrono::FixedOffset>,
    log_length: Option<u64>,
    /// A copy usually has a suffix, so the shorter name is preferred.
    name_length: Reverse<usize>,
}

fn compute_recovery_priority(files: &SessionFiles) -> RecoveryPriority {
    let log_path = files.directory.file_path(SessionDirectory::EVENTS_FILE);
    RecoveryPriority {
        is_in_original_location: is_in_original_location(files),
        started_at: files.header.started_at,
        log_length: log_path.metadata().ok().map(|metadata| metadata.len()),
        name_length: Reverse(files.directory.name().len()),
    }
}

/// Returns those of `directories` that ran on a board, best first, with only one copy of each.
fn load_ranked_unique_board_sessions(
    directories: Vec<SessionDirectory>,
    archive: &Arc<Archive>,
) -> Vec<SessionFiles> {
    let mut sessions = Vec::new();
    for directory in directories {
        match directory.read_header() {
            // An imported session may name a chamber, but has no board.
            Ok(header) if header.board_id.is_none() => {}
            Ok(header) => sessions.push(SessionFiles {
                directory,
                header,
                archive: archive.clone(),
            }),
            Err(error) => tracing::error!("{error:#}"),
        }
    }
    sessions.sort_by_cached_key(|files| Reverse(compute_recovery_priority(files)));
    sessions
        .into_iter()
        .unique_by(|SessionFiles { header, .. }| {
            (
                header.subject.clone(),
                header.started_at,
                header.stream_token.0,
            )
        })
        .collect()
}

/// Replays the log of `files`, and saves a copy of any torn tail; fails if a row differs.
fn verify_replay_and_save_tail(files: &SessionFiles) -> Result<ReplayResult> {
    ensure!(
        files.header.is_replayable(),
        "another version of the engine began it"
    );
    let replay = ReplayResult::from_directory(&files.directory, &files.header)?;
    if let Some(difference) = &replay.first_difference {
        bail!("line {} of its log does not replay", difference.line_number);
    }
    if replay.has_incomplete_tail {
        files
            .directory
            .save_unreadable_log_tail(replay.matched_byte_count)?;
    }
    Ok(replay)
}

/// Ends the replayed log of `files` without its board, and starts sealing it.
fn close_without_board(files: SessionFiles, replay: ReplayResult) -> Result<ClosingSession> {
    let mut journal = replay.journal;
    journal.record_entry(JournalEntry::AbandonBoard(SafeCause::Abandoned));
    if replay.has_incomplete_tail || !journal.pending_bytes.is_empty() {
        let mut log = files.truncate_and_open_log(replay.matched_byte_count)?;
        log.pending_bytes.append(&mut journal.pending_bytes);
        log.flush()?;
    }
    let summary = journal.summary_builder.build_summary();
    files.spawn_seal_and_fit(journal.summary_builder, summary)
}

/// Raises an alarm with `cause`, and starts sealing the unmodified log with a summary of its
/// readable rows.
fn raise_alarm_and_seal_unreplayable(
    files: SessionFiles,
    chamber: &str,
    cause: String,
    alarm_sender: &AlarmSender,
) -> Result<ClosingSession> {
    // The read error is ignored, because `cause` already says where the log becomes invalid.
    let (summary_builder, _) = files.directory.summarize_log(&files.header.layout);
    let mut summary = summary_builder.build_summary();
    let alarm = AlarmRecord {
        time_s: summary.duration_s,
        name: <&str>::from(AlarmKind::Interrupted).into(),
        detail: cause.clone(),
        cleared_at_s: None,
    };
    summary.ending.get_or_insert(EndReason::Interrupted);
    summary.fault = Some(cause);
    summary.alarms.push(alarm.clone());
    let notification = AlarmNotification {
        chamber: chamber.to_owned(),
        session: SessionInfo::new(&files.header, &files.directory),
        alarm,
    };
    alarm_sender.send(notification).ok();
    files.spawn_seal_and_fit(summary_builder, summary)
}
