//! Creates a session's directory, and reads its header, protocol and log.
//!
//! The header is written last, so a directory that has one is complete. Every file but the log is
//! written atomically and is read-only.

use super::{
    LOG_HEADER_LINE, LogReader, ProgramSource, SESSION_FORMAT_VERSION, SessionHeader,
    SessionLayout, SessionOrigin, SummaryBuilder,
};
use anyhow::{Context, Result, ensure};
use operant_formats::document::SourceFile;
use operant_formats::durable::{Durability, create_directory, write_atomically};
use operant_formats::platform::sync;
use operant_protocol::engine::MasterReinforcer;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

pub(super) const READ_ONLY_MODE: u32 = 0o444;
const WRITABLE_MODE: u32 = 0o644;
const READ_BUFFER_BYTES: usize = 64 * 1024;
/// The start of the name of a file that holds the unreadable tail of a log.
const LOG_TAIL_FILE_PREFIX: &str = "stranded-";
/// A new session syncs its own directory and the two above it.
const SYNCED_DIRECTORY_LEVELS: usize = 3;

/// Returns `Synced` for a session that runs in a chamber. Imports are synced together instead.
pub(super) fn choose_durability(header: &SessionHeader) -> Durability {
    if header.chamber.is_some() && header.origin != SessionOrigin::Import {
        Durability::Synced
    } else {
        Durability::Unsynced
    }
}

/// The one field of a header that every format has.
#[derive(Deserialize)]
struct HeaderFormatVersion {
    format: u32,
}

/// The path of a session's directory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SessionDirectory(pub PathBuf);

impl SessionDirectory {
    /// The file name of the log.
    pub const EVENTS_FILE: &str = "events.csv";
    /// The file name of the [`SessionHeader`].
    pub const HEADER_FILE: &str = "session.json";
    /// The file name of the copy of the protocol, exactly as run.
    pub const PROTOCOL_FILE: &str = "protocol.toml";
    /// The file name of the copy of the wiring, exactly as run.
    pub const WIRING_FILE: &str = "wiring.toml";
    /// The file name of the copy of the import profile, in an imported session.
    pub const IMPORT_PROFILE_FILE: &str = "profile.toml";
    /// The file name of the summary, which is written when the session is sealed.
    pub const SUMMARY_FILE: &str = "summary.json";
    pub(crate) const TRIALS_FILE: &str = "trials.csv";
    pub(crate) const FITS_FILE: &str = "fits.json";
    pub(crate) const LATE_EVENTS_FILE: &str = "unheard.csv";
    /// The file name of the checksum list, whose presence marks the session as sealed.
    pub const CHECKSUMS_FILE: &str = "SHA256SUMS";

    /// Creates a new directory in `parent` with `header` and `files`, which are names and contents.
    ///
    /// An empty log is added unless `files` has a log. If a file cannot be written, the directory
    /// is removed.
    pub fn create(parent: &Path, header: &SessionHeader, files: &[(&str, &[u8])]) -> Result<Self> {
        let parent_result = match choose_durability(header) {
            Durability::Synced => create_directory(parent),
            Durability::Unsynced => fs::create_dir_all(parent),
        };
        parent_result.with_context(|| describe_creation_failure(parent))?;
        let directory = Self::create_unique(parent, &header.format_start_timestamp())
            .with_context(|| describe_creation_failure(parent))?;
        if let Err(error) = directory.write_initial_files(parent, header, files) {
            fs::remove_dir_all(&directory.0).ok();
            return Err(error);
        }
        Ok(directory)
    }

    /// Creates the directory `timestamp` in `parent`, with a suffix such as `-2` if the name is
    /// taken.
    fn create_unique(parent: &Path, timestamp: &str) -> io::Result<Self> {
        let mut path = parent.join(timestamp);
        let mut suffix = 1;
        loop {
            match fs::create_dir(&path) {
                Ok(()) => return Ok(Self(path)),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    suffix += 1;
                    path = parent.join(format!("{timestamp}-{suffix}"));
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn write_initial_files(
        &self,
        parent: &Path,
        header: &SessionHeader,
        files: &[(&str, &[u8])],
    ) -> Result<()> {
        let log_path = self.file_path(Self::EVENTS_FILE);
        if files.iter().all(|&(name, _)| name != Self::EVENTS_FILE) {
            write_atomically(
                &log_path,
                LOG_HEADER_LINE.as_bytes(),
                WRITABLE_MODE,
                Durability::Unsynced,
            )?;
        }
        for (name, contents) in files {
            self.write_file(name, contents, Durability::Unsynced)?;
        }
        let durability = choose_durability(header);
        if durability == Durability::Synced {
            // Files that are synced together share one commit of the file system's journal.
            let mut paths: Vec<_> = files.iter().map(|(name, _)| self.file_path(name)).collect();
            paths.push(log_path);
            paths.extend(
                self.0
                    .ancestors()
                    .take(SYNCED_DIRECTORY_LEVELS)
                    .map(PathBuf::from),
            );
            for path in paths {
                sync(&path).with_context(|| describe_creation_failure(parent))?;
            }
        }
        self.write_file(Self::HEADER_FILE, &to_pretty_json(header)?, durability)
    }

    /// Returns the path of the file `name` in the directory.
    pub fn file_path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Returns the directory's name, which is unique among a subject's sessions.
    pub fn name(&self) -> String {
        self.0
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    }

    /// Returns the name that the directory was created with, as a copy may have been renamed.
    pub fn original_name(&self, header: &SessionHeader) -> String {
        let name = self.name();
        let timestamp = header.format_start_timestamp();
        if let Some(remainder) = name.strip_prefix(&timestamp)
            && let Some(suffix) = remainder.strip_prefix('-')
            && suffix.parse::<u32>().is_ok()
        {
            return name;
        }
        timestamp
    }

    /// Copies the log from `offset` onwards to another file, if it has data after a run of zeros.
    pub fn save_unreadable_log_tail(&self, offset: u64) -> Result<()> {
        let mut log = open_buffered(&self.file_path(Self::EVENTS_FILE))?;
        log.seek(SeekFrom::Start(offset))?;
        let mut tail = Vec::new();
        log.read_to_end(&mut tail)?;
        let mut from_first_zero = tail.iter().skip_while(|&&byte| byte != 0);
        if from_first_zero.any(|&byte| byte != 0) {
            self.write_file(
                &format!("{LOG_TAIL_FILE_PREFIX}{offset}.txt"),
                &tail,
                Durability::Synced,
            )?;
        }
        Ok(())
    }

    pub(crate) fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let path = self.file_path(name);
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", path.display()))
    }

    /// Returns the session's header, converted to the current format.
    ///
    /// Fails if the header is unreadable or damaged, or has a later format.
    pub fn read_header(&self) -> Result<SessionHeader> {
        let header_result = self.read_json::<SessionHeader>(Self::HEADER_FILE);
        // A later format may not parse, and must not be reported as damage.
        let format_version = match &header_result {
            Ok(header) => header.format_version,
            Err(_) => {
                self.read_json::<HeaderFormatVersion>(Self::HEADER_FILE)?
                    .format
            }
        };
        ensure!(
            format_version <= SESSION_FORMAT_VERSION,
            "{self} was written by a later release of Operant"
        );
        let mut header = header_result?;
        if let Some(choice) = &mut header.layout.choice {
            header
                .layout
                .models_at_close
                .append(&mut choice.legacy_models_at_close);
        }
        Ok(header)
    }

    /// Returns the stored protocol and wiring with the settings in `header`.
    ///
    /// Fails if either file cannot be read, as in an imported session.
    pub fn read_program_source(&self, header: &SessionHeader) -> Result<ProgramSource> {
        Ok(ProgramSource {
            protocol: SourceFile::read(&self.file_path(Self::PROTOCOL_FILE))?,
            wiring: SourceFile::read(&self.file_path(Self::WIRING_FILE))?,
            settings: header.settings.clone(),
            semantics: header.semantics_version,
        })
    }

    /// Opens the log at its first row. Fails if it is unreadable or lacks the header line.
    pub fn open_log(&self) -> Result<LogReader<BufReader<File>>> {
        let path = self.file_path(Self::EVENTS_FILE);
        LogReader::new(open_buffered(&path)?, path.display().to_string())
    }

    /// Returns the reinforcers and punishers that the protocol delivered, for a yoked session.
    ///
    /// Fails if the session is not sealed or cannot be read.
    pub fn read_deliveries_for_yoking(&self) -> Result<Vec<MasterReinforcer>> {
        let layout = self.read_header()?.layout;
        ensure!(
            self.is_sealed(),
            "{self} has not closed, so nothing can be yoked to it yet"
        );
        let mut reinforcers_by_delivery = BTreeMap::new();
        self.open_log()?.for_each_annotated_row(&layout, |row| {
            if let Some(delivery) = row.pulse_delivery()
                && !delivery.is_manual
                && let Some(device_index) = row.device_index
                && let Some(kind) = layout.devices[device_index].reinforcer_kind()
            {
                // Each later pulse of a delivery replaces the entry with a higher count.
                let reinforcer = MasterReinforcer {
                    session_clock: delivery.request_clock,
                    pulse_count: delivery.delivered_pulse_count + 1,
                    kind,
                };
                reinforcers_by_delivery.insert(delivery.index, reinforcer);
            }
        })?;
        Ok(reinforcers_by_delivery.into_values().collect())
    }

    /// Returns the totals of as much of the log as can be read, and the error that stopped it, if
    /// any.
    pub fn summarize_log(&self, layout: &SessionLayout) -> (SummaryBuilder, Result<()>) {
        let mut builder = SummaryBuilder::new(layout.clone());
        let read_result = match self.open_log() {
            Ok(log) => log.for_each_row(|row| builder.add_row(row)),
            Err(error) => Err(error),
        };
        (builder, read_result)
    }

    /// Returns whether Operant writes a file called `name`. Any other is no part of the session.
    pub(crate) fn is_session_file_name(name: &str) -> bool {
        let session_file_names = [
            Self::EVENTS_FILE,
            Self::HEADER_FILE,
            Self::PROTOCOL_FILE,
            Self::WIRING_FILE,
            Self::SUMMARY_FILE,
            Self::TRIALS_FILE,
            Self::FITS_FILE,
            Self::LATE_EVENTS_FILE,
        ];
        session_file_names.contains(&name) || name.starts_with(LOG_TAIL_FILE_PREFIX)
    }

    /// Atomically writes the read-only file `name`.
    pub(super) fn write_file(
        &self,
        name: &str,
        contents: &[u8],
        durability: Durability,
    ) -> Result<()> {
        write_atomically(&self.file_path(name), contents, READ_ONLY_MODE, durability)
    }
}

impl ProgramSource {
    /// Returns the name and contents of each file that a session stores exactly as run.
    pub fn files_to_store(&self) -> [(&'static str, &[u8]); 2] {
        [
            (
                SessionDirectory::PROTOCOL_FILE,
                self.protocol.text.as_bytes(),
            ),
            (SessionDirectory::WIRING_FILE, self.wiring.text.as_bytes()),
        ]
    }
}

impl std::fmt::Display for SessionDirectory {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.display().fmt(f)
    }
}

fn describe_creation_failure(parent: &Path) -> String {
    format!("cannot make a session folder in {}", parent.display())
}

pub(super) fn open_buffered(path: &Path) -> Result<BufReader<File>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(BufReader::with_capacity(READ_BUFFER_BYTES, file))
}

/// Serialises `value` as indented JSON with a final newline.
pub(super) fn to_pretty_json(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec_pretty(value)?;
    bytes.push(b'\n');
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sessions_that_start_in_the_same_second_get_distinct_directories() {
        let parent = tempfile::tempdir().unwrap();
        let header = SessionHeader::default();
        for expected_name in [
            "1970-01-01_000000",
            "1970-01-01_000000-2",
            "1970-01-01_000000-3",
        ] {
            let directory = SessionDirectory::create(parent.path(), &header, &[]).unwrap();
            assert_eq!(directory.original_name(&header), expected_name);
            assert_eq!(directory.read_header().unwrap(), header);
        }
    }
}
