//! The record of the pages that have been written to a report directory.
//!
//! It is the only authority for removing a file, so files that a person put there are never removed.

use super::stamps::Stamp;
use crate::page::PageAddress;
use anyhow::{Context, Result};
use operant_formats::durable::{Durability, write_atomically};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

const FILE_NAME: &str = ".stamps.json";

/// The pages in one report directory.
pub(super) struct Manifest {
    directory: PathBuf,
    entries: BTreeMap<PageAddress, Entry>,
}

/// One page as it was written. This can also be read from an array of its fields.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub stamp: Stamp,
    /// The length of the file. Pages are not synced, so a power cut can truncate one.
    pub byte_count: u64,
}

impl Manifest {
    /// Reads the manifest of `directory`. The result is empty if it is missing or damaged.
    pub(super) fn read(directory: &Path) -> Self {
        let bytes = fs::read(directory.join(FILE_NAME)).unwrap_or_default();
        let mut entries: BTreeMap<PageAddress, Entry> =
            serde_json::from_slice(&bytes).unwrap_or_default();
        entries.retain(|address, _| address.is_html_file_name());
        Self {
            directory: directory.into(),
            entries,
        }
    }

    /// Replaces the manifest's file.
    pub(super) fn write(&self) -> Result<()> {
        let json = serde_json::to_vec(&self.entries)?;
        write_atomically(
            &self.directory.join(FILE_NAME),
            &json,
            0o666,
            Durability::Synced,
        )
    }

    /// Returns the path of the page at `address`.
    pub(super) fn get_path(&self, address: &PageAddress) -> PathBuf {
        self.directory.join(&address.0)
    }

    /// Returns whether the page at `address` was written with `stamp`, and still has its length.
    pub(super) fn is_current(&self, address: &PageAddress, stamp: &Stamp) -> bool {
        let Some(entry) = self.entries.get(address) else {
            return false;
        };
        entry.stamp == *stamp
            && fs::metadata(self.get_path(address))
                .is_ok_and(|metadata| metadata.len() == entry.byte_count)
    }

    /// Records that the page at `address` has been written.
    pub(super) fn insert(&mut self, address: PageAddress, entry: Entry) {
        self.entries.insert(address, entry);
    }

    /// Returns the recorded pages that are not among `current_addresses`.
    pub(super) fn list_obsolete_pages(
        &self,
        current_addresses: &BTreeSet<&PageAddress>,
    ) -> Vec<PageAddress> {
        let addresses = self.entries.keys();
        addresses
            .filter(|address| !current_addresses.contains(address))
            .cloned()
            .collect()
    }

    /// Removes the page at `address` and its entry. On failure, the entry stays for a later attempt.
    pub(super) fn remove_page(&mut self, address: &PageAddress) -> Result<()> {
        let path = self.get_path(address);
        if let Err(error) = fs::remove_file(&path)
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(error).with_context(|| format!("cannot remove {}", path.display()));
        }
        self.entries.remove(address);
        Ok(())
    }
}
