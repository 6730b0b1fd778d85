//! Renders and writes the outdated pages in parallel.

use super::manifest::{Entry, Manifest};
use super::pages::{PageSpec, Site};
use super::stamps::Stamp;
use crate::page::{PageAddress, render_document};
use anyhow::Result;
use maud::html;
use operant_formats::durable::{Durability, write_atomically};
use rayon::prelude::*;
use std::path::Path;

/// The result of writing the outdated pages.
pub(super) struct WriteSummary {
    /// The number of pages that were written.
    pub written_page_count: usize,
    /// The error of each page that could not be rendered, in the order of their addresses.
    pub failures: Vec<String>,
}

struct WrittenPage {
    address: PageAddress,
    entry: Entry,
    /// The error that the page shows in place of its content, if any.
    failure: Option<String>,
}

/// Writes each of `pages` that is not current, and records it in `manifest`.
///
/// A page that cannot be rendered shows its error. Fails only if a file cannot be written.
pub(super) fn write_outdated_pages(
    site: &Site,
    pages: &[PageSpec],
    manifest: &mut Manifest,
    on_progress: impl Fn(usize) + Sync,
) -> Result<WriteSummary> {
    let (study_pages, other_pages): (Vec<&PageSpec>, Vec<&PageSpec>) = pages
        .iter()
        .filter(|page| !manifest.is_current(&page.address, &page.stamp))
        .partition(|page| page.is_study_page());
    let page_count = study_pages.len() + other_pages.len();

    // A study's page reuses the fits that its subjects' pages make, so it is written after them.
    let mut written_pages = Vec::new();
    for batch in [other_pages, study_pages] {
        let written_batch: Result<Vec<WrittenPage>> = batch
            .into_par_iter()
            .with_max_len(1)
            .map(|page| write_page(site, page, &manifest.get_path(&page.address)))
            .inspect(|_| on_progress(page_count))
            .collect();
        written_pages.extend(written_batch?);
    }

    written_pages.sort_by(|first, second| first.address.cmp(&second.address));
    let mut failures = Vec::new();
    for page in written_pages {
        failures.extend(page.failure);
        manifest.insert(page.address, page.entry);
    }
    Ok(WriteSummary {
        written_page_count: page_count,
        failures,
    })
}

fn write_page(site: &Site, page: &PageSpec, path: &Path) -> Result<WrittenPage> {
    let mut stamp = page.stamp.clone();
    let mut failure = None;
    let document = match site.render_page(page) {
        Ok(document) => document,
        Err(error) => {
            let message = format!("{error:#}");
            let body = html! { p.attention { (message) } };
            failure = Some(message);
            // The default stamp is never current, so the next update tries again.
            stamp = Stamp::default();
            render_document("This page could not be made", body)
        }
    };
    write_atomically(path, document.as_bytes(), 0o666, Durability::Unsynced)?;
    Ok(WrittenPage {
        address: page.address.clone(),
        entry: Entry {
            stamp,
            byte_count: document.len() as u64,
        },
        failure,
    })
}
