//! Keeps a directory of pages up to date with a dataset.
//!
//! Each page has a stamp, which is a hash of everything that it shows. The manifest records the
//! stamp with which each page was written. A page is written only if its stamp differs from that.

mod dates;
mod day_cache;
mod manifest;
mod model_cache;
mod pages;
pub(crate) mod stamps;
mod writer;

use crate::page::PageAddress;
use anyhow::{Context, Result, ensure};
use manifest::Manifest;
use operant_formats::platform::lock_directory;
use operant_lab::Dataset;
use pages::Site;
use serde::Serialize;
use std::path::{Path, PathBuf};

/// The result of updating the report pages.
#[derive(Debug, Serialize)]
pub struct SiteUpdate {
    /// The path of `index.html`.
    #[serde(rename = "index")]
    pub index_path: PathBuf,
    /// The total number of pages, including those that were already up to date.
    #[serde(rename = "pages")]
    pub page_count: usize,
    /// The number of pages that this update wrote.
    #[serde(rename = "written")]
    pub written_count: usize,
    /// The number of obsolete pages that this update removed.
    #[serde(rename = "removed")]
    pub removed_count: usize,
    /// The reasons that some pages could not be made in full. Each such page shows its reason.
    pub failures: Vec<String>,
    /// The files and directories that cannot be read, and so are missing from the pages.
    #[serde(skip)]
    pub load_errors: Vec<String>,
}

impl SiteUpdate {
    /// Returns an error that lists `failures`, unless there are none.
    pub fn ensure_no_failures(&self) -> Result<()> {
        ensure!(
            self.failures.is_empty(),
            "some pages could not be made in full:\n{}",
            self.failures.join("\n")
        );
        Ok(())
    }
}

/// Brings the pages in `report_directory` up to date with the dataset that `load_dataset` returns.
///
/// The directory is created and locked before `load_dataset` is called. After each page,
/// `on_progress` is called with the number of pages that are to be written.
///
/// A page that an earlier update wrote is removed if the dataset has no such page, unless the
/// dataset is only part of a lab or one of its files cannot be read.
pub fn update_site(
    load_dataset: impl FnOnce() -> Result<Dataset>,
    report_directory: &Path,
    on_progress: impl Fn(usize) + Sync,
) -> Result<SiteUpdate> {
    // Without the lock, an update that began first could finish last and restore outdated pages.
    let _lock = std::fs::create_dir_all(report_directory)
        .and_then(|()| lock_directory(report_directory))
        .with_context(|| format!("cannot make {}", report_directory.display()))?;
    let mut dataset = load_dataset()?;
    // A session's trials are used by its own page, its subject's and its study's.
    for history in dataset.histories.values_mut() {
        for session in &mut history.sessions {
            session.enable_trial_column_cache();
        }
    }

    let site = Site::new(&dataset, report_directory)?;
    let pages = site.list_pages();
    let mut manifest = Manifest::read(report_directory);
    let written = writer::write_outdated_pages(&site, &pages, &mut manifest, on_progress)?;

    let load_errors = dataset.describe_load_errors();
    let study_faults = dataset.snapshot.studies.describe_invalid_studies();
    let mut failures = written.failures;
    let mut removed_count = 0;
    if dataset.scope.is_whole_lab() && load_errors.is_empty() && study_faults.is_empty() {
        let current_addresses = pages.iter().map(|page| &page.address).collect();
        for address in manifest.list_obsolete_pages(&current_addresses) {
            match manifest.remove_page(&address) {
                Ok(()) => removed_count += 1,
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
    }
    manifest.write()?;
    site.write_flag_cache()?;
    failures.extend(study_faults);
    Ok(SiteUpdate {
        index_path: report_directory.join(PageAddress::for_index().0),
        page_count: pages.len(),
        written_count: written.written_page_count,
        removed_count,
        failures,
        load_errors,
    })
}
