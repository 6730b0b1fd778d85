//! Converts one MED-PC session, and writes it as a sealed session in a staging directory.
//!
//! Sessions are staged in parallel, so nothing here changes what the lab already has.

use super::import::{ConflictPolicy, ImportOutcome, ImportedSession};
use super::profile::Profile;
use super::session::MedPcSession;
use super::session_index::IndexedSession;
use super::time_check::DecodedEvents;
use anyhow::{Result, ensure};
use operant_formats::durable::start_writeback;
use operant_lab::LabPaths;
use operant_session::log::{
    LOG_HEADER_LINE, RowKind, SessionDirectory, SessionHeader, SessionOrigin, SummaryBuilder,
};
use operant_session::measures::MeasureCache;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// The name of the staging directory. Each subject has its own, since a subject's directory may be
/// on a separate file system.
pub(super) const STAGING_DIRECTORY: &str = ".import";
const ESTIMATED_LOG_BYTES_PER_EVENT: usize = 64;

/// A session to convert.
pub(super) struct StagingJob {
    pub session: MedPcSession,
    /// The header to store; `None` if the profile does not list the session's program.
    pub header: Option<SessionHeader>,
    /// The known session with the same subject, box and start.
    pub duplicate: Option<IndexedSession>,
}

/// What the staging of every session in an import shares.
pub(super) struct SessionStager<'a> {
    pub profile: &'a Profile,
    pub lab: &'a LabPaths,
    pub conflict_policy: ConflictPolicy,
    /// The definitions of the profiles with which stored sessions were imported.
    pub measure_cache: MeasureCache,
}

/// A log in memory, with the totals of its rows.
struct RenderedLog {
    csv: Vec<u8>,
    summary_builder: SummaryBuilder,
    unlisted_code_counts: BTreeMap<u32, usize>,
}

impl SessionStager<'_> {
    /// Converts the session of `job`, and stages it unless it is skipped or already in the lab.
    ///
    /// Fails if the session does not fit the profile, or conflicts with its duplicate.
    pub(super) fn stage_session(
        &self,
        source_path: &Path,
        job: &StagingJob,
    ) -> Result<ImportedSession> {
        let session = &job.session;
        let mut imported = ImportedSession {
            source_path: source_path.into(),
            subject: session.subject.clone(),
            started_at: session.started_at,
            outcome: ImportOutcome::SkippedUnlistedProgram,
            ..ImportedSession::default()
        };
        let Some(header) = &job.header else {
            return Ok(imported);
        };

        let decoded = self.profile.format.decode_events(session)?;
        let log = self.render_log(session, &decoded)?;
        let summary = log.summary_builder.build_summary();
        imported.subject = header.subject.to_string();
        imported.event_count = decoded.events.len();
        imported.omitted_values = decoded.omitted_values;
        imported.unlisted_code_counts = log.unlisted_code_counts;

        if let Some(duplicate) = &job.duplicate
            && self.is_equivalent(duplicate, &log.csv)
        {
            imported.outcome = ImportOutcome::AlreadyExists;
            imported.directory = Some(duplicate.directory.clone());
        } else {
            let staged = self
                .create_staged_directory(header, job.duplicate.as_ref(), &log.csv)
                .map_err(|error| session.make_error(session.line_number, format!("{error:#}")))?;
            staged.seal(header, &log.summary_builder, &summary)?;
            // Starting the write here leaves little for the sync at the commit.
            start_writeback(&staged.file_path(SessionDirectory::EVENTS_FILE))?;

            let subject_directory = self.lab.subject_directory(&header.subject);
            imported.directory = Some(SessionDirectory(subject_directory.join(staged.name())));
            imported.staged_directory = Some(staged);
            imported.outcome = ImportOutcome::Added;
            if let Some(duplicate) = &job.duplicate {
                imported.outcome = ImportOutcome::Replaced;
                imported.replaced_directory = Some(duplicate.directory.clone());
            }
        }
        imported.summary = Some(summary);
        Ok(imported)
    }

    fn render_log(&self, session: &MedPcSession, decoded: &DecodedEvents) -> Result<RenderedLog> {
        let profile = self.profile;
        let notes: Vec<_> = decoded
            .omitted_values
            .iter()
            .map(|value| format!("the import left out a value: {}", value.reason))
            .collect();
        let mut log = RenderedLog {
            csv: Vec::with_capacity(ESTIMATED_LOG_BYTES_PER_EVENT * decoded.events.len()),
            summary_builder: SummaryBuilder::new(profile.layout.clone()),
            unlisted_code_counts: BTreeMap::new(),
        };
        log.csv.extend(LOG_HEADER_LINE.bytes());
        for row in &profile.build_log_rows(session, &decoded.events, &notes)? {
            if row.kind == RowKind::Mark {
                let code = row.value_as_count();
                if profile.get_meanings(code).is_empty() && !profile.trials.uses_code(code) {
                    *log.unlisted_code_counts.entry(code).or_default() += 1;
                }
            }
            row.append_csv_line(&mut log.csv);
            log.summary_builder.add_row(row);
        }
        Ok(log)
    }

    /// Returns whether importing `log` with this profile would add nothing to `duplicate`.
    fn is_equivalent(&self, duplicate: &IndexedSession, log: &[u8]) -> bool {
        let directory = duplicate
            .staged_directory
            .as_ref()
            .unwrap_or(&duplicate.directory);
        let Ok(header) = directory.read_header() else {
            return false;
        };
        // A session that Operant ran is the original of the export that is being imported.
        if header.origin != SessionOrigin::Import {
            return true;
        }
        let has_same_log = header.layout == self.profile.layout
            && fs::read(directory.file_path(SessionDirectory::EVENTS_FILE))
                .is_ok_and(|stored_log| stored_log == log);
        if !has_same_log {
            return false;
        }
        let naming = self.measure_cache.load_protocol_symbols(directory, &header);
        naming.definitions.fingerprint == self.profile.definitions.fingerprint
    }

    /// Writes `header`, `log` and the profile. Fails if `duplicate` may not be replaced.
    fn create_staged_directory(
        &self,
        header: &SessionHeader,
        duplicate: Option<&IndexedSession>,
        log: &[u8],
    ) -> Result<SessionDirectory> {
        if let Some(duplicate) = duplicate {
            ensure!(
                duplicate.staged_directory.is_none(),
                "this session came earlier too, with other events"
            );
            ensure!(
                self.conflict_policy == ConflictPolicy::Replace,
                "{} is the same session, imported with other events or another profile; give \
                 --replace to put this one in its place",
                duplicate.directory
            );
        }
        let subject_directory = self.lab.subject_directory(&header.subject);
        reserve_existing_names(
            &subject_directory,
            &header.format_start_timestamp(),
            duplicate,
        )?;
        let files = [
            (
                SessionDirectory::IMPORT_PROFILE_FILE,
                self.profile.source.text.as_bytes(),
            ),
            (SessionDirectory::EVENTS_FILE, log),
        ];
        SessionDirectory::create(&subject_directory.join(STAGING_DIRECTORY), header, &files)
    }
}

/// Creates an empty staging directory for each name `timestamp`, `timestamp-2`, … that is in use.
///
/// A session that is staged next then takes the first name that is free in `subject_directory`, or
/// else the name of the session that it replaces.
fn reserve_existing_names(
    subject_directory: &Path,
    timestamp: &str,
    replaced: Option<&IndexedSession>,
) -> Result<()> {
    let mut name = timestamp.to_owned();
    for next_suffix in 2.. {
        let path = subject_directory.join(&name);
        if !path.exists() || replaced.is_some_and(|session| session.directory.0 == path) {
            break;
        }
        fs::create_dir_all(subject_directory.join(STAGING_DIRECTORY).join(&name))?;
        name = format!("{timestamp}-{next_suffix}");
    }
    Ok(())
}
