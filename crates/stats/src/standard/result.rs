//! The results of the standard fits.

use crate::classical::WaldTest;
use crate::{Estimate, EstimateFlag};
use indexmap::IndexMap;
use serde::Serialize;

/// One model fitted to one subject's data.
#[derive(Clone, Debug, Default, Serialize)]
pub struct StandardFit {
    /// The model's name.
    pub model: String,
    /// The number of points, trials or intervals fitted.
    #[serde(rename = "n")]
    pub sample_size: usize,
    /// The value of every estimate and derived quantity, or NaN where it is undefined.
    pub params: IndexMap<&'static str, f64>,
    /// The parameters that have intervals.
    pub estimates: Vec<Estimate>,
    /// The flags of the derived quantities that have no interval. Unflagged ones are not listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub derived_flags: Vec<DerivedFlag>,
    /// The residual sum of squares, for a least-squares fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rss: Option<f64>,
    /// The log likelihood, for a maximum-likelihood fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_lik: Option<f64>,
    /// The AIC, if it is comparable with those of the other models of the same data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aic: Option<f64>,
    /// The values that the fit summarises, such as each trial's start and stop.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "rows")]
    pub detail_rows: Vec<DetailRow>,
}

/// The flag that a derived quantity inherited from the parameters that it is computed from.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct DerivedFlag {
    /// The derived quantity's name.
    pub name: &'static str,
    /// The most severe flag among its source parameters.
    pub flag: EstimateFlag,
}

/// One row of the values that a [`StandardFit`] summarises.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum DetailRow {
    /// The period of high response rate in one peak trial.
    PeakTrial {
        /// The trial's number.
        trial: f64,
        /// The start of the period, in seconds.
        #[serde(rename = "start")]
        start_s: f64,
        /// The end of the period, in seconds.
        #[serde(rename = "stop")]
        stop_s: f64,
    },
    /// One time bin of a preference pulse.
    PulseBin {
        /// The option that gave the last reinforcer, which is `a` or `b`.
        #[serde(rename = "paid")]
        last_reinforced_option: &'static str,
        /// The start of the bin, in seconds since that reinforcer.
        #[serde(rename = "since_s")]
        since_reinforcer_s: f64,
        /// The base-10 logarithm of the response ratio A / B.
        log_ratio: f64,
    },
}

/// The models fitted to one subject's data.
#[derive(Clone, Debug, Default)]
pub struct StandardFits {
    /// The models that were fitted.
    pub fits: Vec<StandardFit>,
    /// A message for each model or parameter that could not be fitted.
    pub not_fitted: Vec<String>,
}

/// The (x, y) points of a data set and of the curves fitted to it.
#[derive(Clone, Debug)]
pub struct CurvePoints {
    /// The observed points.
    pub observed: Vec<(f64, f64)>,
    /// The points along each fitted curve.
    pub fitted: Vec<Vec<(f64, f64)>>,
}

impl StandardFit {
    pub(super) fn new(model: impl Into<String>, n: usize) -> Self {
        Self {
            model: model.into(),
            sample_size: n,
            ..Self::default()
        }
    }

    /// Returns the flag of the estimate or derived quantity called `name`, if it has one.
    pub fn get_flag(&self, name: &str) -> Option<EstimateFlag> {
        for estimate in &self.estimates {
            if estimate.name == name {
                return estimate.flag;
            }
        }
        for derived in &self.derived_flags {
            if derived.name == name {
                return Some(derived.flag);
            }
        }
        None
    }

    /// Adds a value that is computed from the data alone, and so is never flagged.
    ///
    /// A value that depends on a fitted parameter must be added with [`Self::with_derived`].
    pub(super) fn with_statistic(mut self, name: &'static str, value: f64) -> Self {
        self.params.insert(name, value);
        self
    }

    /// Adds the value that `compute` returns for the parameters named in `sources`, whose most
    /// severe flag it inherits.
    pub(super) fn with_derived<const N: usize>(
        mut self,
        name: &'static str,
        sources: [&str; N],
        compute: impl FnOnce([f64; N]) -> f64,
    ) -> Self {
        let value = compute(sources.map(|source| self.params[source]));
        self.params.insert(name, value);
        if let Some(flag) = self.find_most_severe_flag(None, &sources) {
            self.derived_flags.push(DerivedFlag { name, flag });
        }
        self
    }

    /// Adds a derived quantity that has an interval. It inherits the flags of `sources`.
    pub(super) fn with_derived_estimate(self, mut estimate: Estimate, sources: &[&str]) -> Self {
        estimate.flag = self.find_most_severe_flag(estimate.flag, sources);
        self.with_estimate(estimate)
    }

    /// Returns the most severe of `own_flag` and the flags of `sources`.
    fn find_most_severe_flag(
        &self,
        own_flag: Option<EstimateFlag>,
        sources: &[&str],
    ) -> Option<EstimateFlag> {
        let mut flag = own_flag;
        for source in sources {
            match self.get_flag(source) {
                Some(EstimateFlag::NotIdentified) => return Some(EstimateFlag::NotIdentified),
                Some(EstimateFlag::OnBound) if flag.is_none() => flag = Some(EstimateFlag::OnBound),
                _ => {}
            }
        }
        flag
    }

    pub(super) fn with_estimate(mut self, estimate: Estimate) -> Self {
        self.params.insert(estimate.name, estimate.value);
        self.estimates.push(estimate);
        self
    }

    pub(super) fn with_wald(self, name: &'static str, wald: WaldTest) -> Self {
        self.with_estimate(Estimate::from_wald_test(name, wald))
    }

    /// Adds the mean of `values`, with an interval if there are at least two.
    pub(super) fn with_mean(self, name: &'static str, values: &[f64]) -> Self {
        match WaldTest::from_sample_mean(values) {
            Some(wald) => self.with_wald(name, wald),
            None => self.with_statistic(name, values.first().copied().unwrap_or(f64::NAN)),
        }
    }

    /// Flags every estimate as not identified, for an optimum at which the model does not apply.
    ///
    /// It must be called before derived quantities are added, so that they inherit the flag.
    pub(super) fn flag_all_estimates_not_identified(&mut self) {
        for estimate in &mut self.estimates {
            estimate.flag = Some(EstimateFlag::NotIdentified);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn derive_sum(flags: [Option<EstimateFlag>; 2]) -> StandardFit {
        let mut fit = StandardFit::new("model", 2);
        for (name, flag) in ["a", "b"].into_iter().zip(flags) {
            fit = fit.with_estimate(Estimate {
                name,
                value: 2.0,
                low: 1.0,
                high: 3.0,
                flag,
            });
        }
        fit.with_derived("sum", ["a", "b"], |[a, b]| a + b)
    }

    #[test]
    fn derived_quantity_inherits_most_severe_flag() {
        let on_bound = Some(EstimateFlag::OnBound);
        let not_identified = Some(EstimateFlag::NotIdentified);
        for (flags, expected) in [
            ([None, None], None),
            ([None, on_bound], on_bound),
            ([on_bound, not_identified], not_identified),
            ([not_identified, on_bound], not_identified),
        ] {
            let fit = derive_sum(flags);
            assert_eq!(fit.params["sum"], 4.0);
            assert_eq!(fit.get_flag("sum"), expected);
        }
    }

    #[test]
    fn flag_propagates_through_derived_quantities() {
        let fit = derive_sum([None, Some(EstimateFlag::NotIdentified)])
            .with_derived("twice_sum", ["sum"], |[sum]| 2.0 * sum)
            .with_derived("twice_a", ["a"], |[a]| 2.0 * a);
        assert_eq!(fit.get_flag("twice_sum"), Some(EstimateFlag::NotIdentified));
        assert_eq!(fit.get_flag("twice_a"), None);
    }
}
