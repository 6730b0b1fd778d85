//! Reviews each day at most once, and not at all if only its unchanged flags are needed.
//!
//! Each day's flags are stored beside the pages. If that file is lost, they are computed again.

use super::stamps::Stamp;
use crate::flags::{DatedFlag, list_flags};
use anyhow::Result;
use chrono::NaiveDate;
use operant_formats::durable::{Durability, write_atomically};
use operant_lab::review::{DayReview, Reviewer};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

const FILE_NAME: &str = ".flags.json";

/// One date's flags.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct DayFlags {
    /// The stamp of the review that the flags are from.
    pub stamp: Stamp,
    pub flags: Vec<DatedFlag>,
}

/// The flags and the review of each date that has a page.
pub(super) struct DayCache<'d> {
    path: PathBuf,
    reviewer: Reviewer<'d>,
    reviews: BTreeMap<NaiveDate, OnceLock<DayReview>>,
    pub flags_by_date: BTreeMap<NaiveDate, DayFlags>,
}

impl<'d> DayCache<'d> {
    /// Reads the flags in `report_directory`, and reviews the dates whose stamps have changed.
    pub(super) fn load(
        report_directory: &Path,
        reviewer: Reviewer<'d>,
        day_stamps: BTreeMap<NaiveDate, Stamp>,
    ) -> Self {
        let mut cache = Self {
            path: report_directory.join(FILE_NAME),
            reviewer,
            reviews: day_stamps
                .keys()
                .map(|&date| (date, OnceLock::new()))
                .collect(),
            flags_by_date: BTreeMap::new(),
        };
        let stored_flags = cache.read_stored_flags().unwrap_or_default();
        cache.flags_by_date = day_stamps
            .into_par_iter()
            .map(|(date, stamp)| {
                (
                    date,
                    cache.reuse_or_compute_flags(date, stamp, stored_flags.get(&date)),
                )
            })
            .collect();
        cache
    }

    /// Returns the review of `date`. Panics unless `date` was given to [`Self::load`].
    pub(super) fn get_review(&self, date: NaiveDate) -> &DayReview {
        self.reviews[&date].get_or_init(|| self.reviewer.review_day(date))
    }

    /// Stores every date's flags for the next update.
    pub(super) fn write_flags(&self) -> Result<()> {
        let json = serde_json::to_vec(&self.flags_by_date)?;
        write_atomically(&self.path, &json, 0o666, Durability::Unsynced)
    }

    fn read_stored_flags(&self) -> Result<BTreeMap<NaiveDate, DayFlags>> {
        Ok(serde_json::from_slice(&std::fs::read(&self.path)?)?)
    }

    /// Returns `stored` if it has the stamp `stamp`, or else the flags of a new review of `date`.
    fn reuse_or_compute_flags(
        &self,
        date: NaiveDate,
        stamp: Stamp,
        stored: Option<&DayFlags>,
    ) -> DayFlags {
        if let Some(stored) = stored
            && stored.stamp == stamp
        {
            return stored.clone();
        }
        DayFlags {
            stamp,
            flags: list_flags(self.get_review(date)),
        }
    }
}
