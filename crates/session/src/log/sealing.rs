//! Seals a session's directory, and reads and extends its checksum file.
//!
//! The checksum file is written last, so a session that has one also has its summary.

use super::session_directory::{READ_ONLY_MODE, choose_durability, open_buffered, to_pretty_json};
use super::{SessionDirectory, SessionHeader, SessionOrigin, SessionSummary, SummaryBuilder};
use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use operant_formats::document::SourceFile;
use operant_formats::durable::Durability;
use operant_formats::platform::{lock_directory, set_mode, sync};
use serde::Serialize;
use sha2::{Digest, Sha256};
use std::fs;
use std::io::BufRead;

impl SessionDirectory {
    /// Returns whether the checksum file exists, without verifying the checksums.
    pub fn is_sealed(&self) -> bool {
        self.file_path(Self::CHECKSUMS_FILE).exists()
    }

    /// Returns whether the fits have been written, and are listed if the checksums can be read.
    ///
    /// A crash can come between writing the fits and adding their checksum.
    pub fn has_model_fits_file(&self) -> bool {
        if !self.file_path(Self::FITS_FILE).exists() {
            return false;
        }
        match self.read_checksums() {
            Ok(checksums) => checksums.contains_key(Self::FITS_FILE),
            Err(_) => true,
        }
    }

    /// Writes `summary` and the trial table of `builder`, makes the log read-only, and then writes
    /// the checksums. Fails if a file cannot be read or written.
    pub fn seal(
        &self,
        header: &SessionHeader,
        builder: &SummaryBuilder,
        summary: &SessionSummary,
    ) -> Result<()> {
        let durability = choose_durability(header);
        self.write_file(Self::SUMMARY_FILE, &to_pretty_json(summary)?, durability)?;
        if let Some(trials_csv) = builder.build_trials_csv(&header.subject, &self.name())? {
            self.write_file(Self::TRIALS_FILE, &trials_csv, durability)?;
        }
        let log_path = self.file_path(Self::EVENTS_FILE);
        set_mode(&log_path, READ_ONLY_MODE)?;
        if durability == Durability::Synced {
            // A daemon may have died between writing the last rows and syncing them.
            sync(&log_path).with_context(|| format!("cannot write {}", log_path.display()))?;
        }

        let mut checksums = IndexMap::new();
        for entry in fs::read_dir(&self.0)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            // An import's directory has just been created, and its other files are its sources.
            if Self::is_session_file_name(&name) || header.origin == SessionOrigin::Import {
                let checksum = self.compute_checksum(&name)?;
                checksums.insert(name, checksum);
            }
        }
        checksums.sort_keys();
        self.write_checksums(&checksums, durability)
    }

    /// Adds `fits` to a sealed session. Fits follow the seal, so that a failing one cannot delay
    /// it.
    pub fn add_model_fits_file(&self, header: &SessionHeader, fits: &impl Serialize) -> Result<()> {
        self.add_sealed_file(header, Self::FITS_FILE, &to_pretty_json(fits)?)
    }

    /// Writes the file `name` in a sealed session, and adds its checksum.
    pub(crate) fn add_sealed_file(
        &self,
        header: &SessionHeader,
        name: &str,
        contents: &[u8],
    ) -> Result<()> {
        // Two concurrent additions would each drop the other's checksum.
        let _lock = lock_directory(&self.0)?;
        let mut checksums = self.read_checksums()?;
        let durability = choose_durability(header);
        self.write_file(name, contents, durability)?;
        checksums.insert(name.into(), self.compute_checksum(name)?);
        self.write_checksums(&checksums, durability)
    }

    /// Computes the SHA-256 of the file `name`, in hexadecimal; fails if the file is unreadable.
    pub fn compute_checksum(&self, name: &str) -> Result<String> {
        let mut reader = open_buffered(&self.file_path(name))?;
        let mut hasher = Sha256::new();
        loop {
            let bytes = reader.fill_buf()?;
            if bytes.is_empty() {
                return Ok(hex::encode(hasher.finalize()));
            }
            hasher.update(bytes);
            let byte_count = bytes.len();
            reader.consume(byte_count);
        }
    }

    /// Returns the checksum of each sealed file, by name.
    ///
    /// Fails if the checksum file is unreadable, or has a line that is malformed or names a path.
    pub fn read_checksums(&self) -> Result<IndexMap<String, String>> {
        let file = SourceFile::read(&self.file_path(Self::CHECKSUMS_FILE))?;
        let mut checksums = IndexMap::<String, String>::new();
        for (index, line) in file.text.lines().enumerate() {
            match line.split_once("  ") {
                Some((checksum, name)) if !name.contains(['/', '\\', ':']) => {
                    checksums.insert(name.into(), checksum.into());
                }
                _ => bail!("{}:{}: not a checksum", file.name, index + 1),
            }
        }
        // Format 1 sealed any file that lay in the directory of a session that had run.
        if checksums.contains_key(Self::PROTOCOL_FILE) {
            checksums.retain(|name, _| Self::is_session_file_name(name));
        }
        Ok(checksums)
    }

    /// Writes `checksums` in the format that `sha256sum -c` reads.
    fn write_checksums(
        &self,
        checksums: &IndexMap<String, String>,
        durability: Durability,
    ) -> Result<()> {
        let text: String = checksums
            .iter()
            .map(|(name, checksum)| format!("{checksum}  {name}\n"))
            .collect();
        self.write_file(Self::CHECKSUMS_FILE, text.as_bytes(), durability)
    }
}
