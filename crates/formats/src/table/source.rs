//! The decoded text of a table's file, and errors that point at one of its lines.

use super::MAX_FILE_BYTES;
use anyhow::{Context, Result, anyhow, ensure};
use std::path::{Path, PathBuf};
use std::{fmt::Display, fs::File, io::Read};

/// The text of a table, with the path that error messages show.
#[derive(Debug)]
pub(super) struct TableSource {
    path: PathBuf,
    pub text: String,
}

impl TableSource {
    /// Reads the file at `path`. Fails if it is unreadable, too large or not Unicode.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format_read_error(path))?;
        let byte_count = file
            .metadata()
            .with_context(|| format_read_error(path))?
            .len();
        ensure_size_within_limit(path, byte_count)?;
        // A pipe has no size to check beforehand.
        let mut bytes = Vec::with_capacity(byte_count as usize);
        file.take(MAX_FILE_BYTES + 1)
            .read_to_end(&mut bytes)
            .with_context(|| format_read_error(path))?;
        Self::decode(path, bytes)
    }

    /// Decodes `bytes`, the contents of the file at `path`. Fails if they are too large or malformed.
    pub(super) fn decode(path: &Path, bytes: Vec<u8>) -> Result<Self> {
        ensure_size_within_limit(path, bytes.len() as u64)?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let source = Self {
            path: path.to_owned(),
            text: text.into_owned(),
        };
        if is_malformed {
            let offset = source.text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            return Err(
                source.make_error(offset, "this is not UTF-8 text; save it as \"CSV UTF-8\"")
            );
        }
        Ok(source)
    }

    /// Returns an error that names the file and the line at the byte `offset`.
    pub(super) fn make_error(&self, offset: usize, cause: impl Display) -> anyhow::Error {
        anyhow!(
            "{}:{}: {cause}",
            self.path.display(),
            self.compute_line_number(offset)
        )
    }

    /// Returns the line number, from 1, of the record at the byte `offset`.
    ///
    /// Lines are counted only for an error, so that reading a valid file does not pay for it.
    pub(super) fn compute_line_number(&self, offset: usize) -> usize {
        // The CSV parser counts the line endings before a record as part of it.
        let rest = self.text[offset..].trim_start_matches(['\r', '\n']);
        let before = &self.text[..self.text.len() - rest.len()];
        before.matches(['\r', '\n']).count() - before.matches("\r\n").count() + 1
    }
}

fn format_read_error(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn ensure_size_within_limit(path: &Path, byte_count: u64) -> Result<()> {
    ensure!(
        byte_count <= MAX_FILE_BYTES,
        "{}: the limit for a table is {} MiB",
        path.display(),
        MAX_FILE_BYTES >> 20
    );
    Ok(())
}
