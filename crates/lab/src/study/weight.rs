//! The body weight at which a study keeps its subjects.

use super::reader::StudyReader;
use super::{Member, Study, file};
use chrono::NaiveDate;
use operant_formats::document::iter_entries;
use std::collections::HashSet;
use std::ops::RangeInclusive;

/// The valid range of a free-feeding weight, in grams.
pub(super) const GRAMS_RANGE: RangeInclusive<f64> = 1.0..=100_000.0;
const DEFAULT_TOLERANCE_PERCENT: f64 = 5.0;

/// The validated `[weight]` section of a study.
#[derive(Clone, Debug)]
pub struct WeightPolicy {
    /// The target, as a percentage of the free-feeding weight.
    pub target_percent: f64,
    /// The percentage by which a subject may be below its target without being underweight.
    pub tolerance_percent: f64,
    /// The free-feeding weight in grams on each date, in date order; empty without a growth curve.
    pub curve: Vec<(NaiveDate, f64)>,
}

/// The weight at which a subject is to be kept on one date.
#[derive(Clone, Copy, Debug)]
pub struct TargetWeight {
    /// The target, in grams.
    pub grams: f64,
    /// The lowest weight at which the subject may run, in grams.
    pub minimum_grams: f64,
}

impl TargetWeight {
    /// Returns whether `grams` is below `minimum_grams`.
    pub fn is_underweight(self, grams: f64) -> bool {
        grams < self.minimum_grams
    }
}

impl WeightPolicy {
    /// Returns the free-feeding weight of `member` on `date`, in grams.
    fn compute_free_weight(&self, member: &Member, date: NaiveDate) -> Option<f64> {
        let Some(&(_, initial_grams)) = self.curve.first() else {
            return member.free_feeding_grams;
        };
        let scale = match member.free_feeding_grams {
            Some(grams) => grams / initial_grams,
            None => 1.0,
        };
        Some(self.interpolate_curve(date) * scale)
    }

    /// Interpolates the curve, which must not be empty. It is constant beyond its ends.
    fn interpolate_curve(&self, date: NaiveDate) -> f64 {
        let next_index = self
            .curve
            .partition_point(|&(point_date, _)| point_date <= date);
        let (start_date, start_grams) = self.curve[next_index.saturating_sub(1)];
        let (end_date, end_grams) = self.curve[next_index.min(self.curve.len() - 1)];
        let elapsed_days = (date - start_date).num_days() as f64;
        let interval_days = (end_date - start_date).num_days().max(1) as f64;
        start_grams + elapsed_days / interval_days * (end_grams - start_grams)
    }
}

impl Study {
    /// Returns the target weight of `member` on `date`, interpolating any growth curve.
    ///
    /// Returns `None` if the study has no `[weight]`, or has neither a curve nor a free weight for
    /// `member`.
    pub fn compute_target_weight(&self, member: &Member, date: NaiveDate) -> Option<TargetWeight> {
        let weight = self.weight_policy.as_ref()?;
        let grams = weight.compute_free_weight(member, date)? * weight.target_percent / 100.0;
        Some(TargetWeight {
            grams,
            minimum_grams: grams * (1.0 - weight.tolerance_percent / 100.0),
        })
    }

    /// Returns the highest target weight of any member on any date, in grams.
    pub(super) fn find_highest_target_grams(&self) -> Option<f64> {
        let weight = self.weight_policy.as_ref()?;
        // Without a curve the target is constant, so any date will do.
        let mut dates = vec![NaiveDate::default()];
        for &(date, _) in &weight.curve {
            dates.push(date);
        }
        let mut highest_grams: Option<f64> = None;
        for date in dates {
            for member in &self.members {
                if let Some(target) = self.compute_target_weight(member, date)
                    && highest_grams.is_none_or(|grams| target.grams > grams)
                {
                    highest_grams = Some(target.grams);
                }
            }
        }
        highest_grams
    }
}

impl StudyReader<'_, '_> {
    /// Reads the `[weight]` section, if there is one.
    pub(super) fn read_weight(&mut self) -> Option<WeightPolicy> {
        let study_file = self.file;
        let entry: &file::Weight = study_file.weight.as_ref()?;

        let mut dates = HashSet::new();
        let mut curve = Vec::new();
        for (date_text, grams) in iter_entries(&entry.curve) {
            let Some(date) = self.read_date(date_text, "a date") else {
                continue;
            };
            if !dates.insert(date) {
                let message = format!("{date} has a weight already");
                self.diagnostics.add_error(date_text.span(), message);
            }
            curve.push((date, self.read_number(grams, GRAMS_RANGE)));
        }
        curve.sort_by_key(|&(date, _)| date);

        let percent = self.read_number(&entry.percent, 50.0..=100.0);
        let tolerance = match &entry.tolerance {
            Some(tolerance) => self.read_number(tolerance, 0.0..=50.0),
            None => DEFAULT_TOLERANCE_PERCENT,
        };
        Some(WeightPolicy {
            target_percent: percent,
            tolerance_percent: tolerance,
            curve,
        })
    }
}
