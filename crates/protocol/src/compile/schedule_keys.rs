//! Checks that a schedule has the keys that its kind needs, and no others.
//!
//! A key that has no effect is an error, because it shows that the author expects the schedule to
//! do something that it does not.

use crate::protocol_file::{self, SpannedName};
use crate::{RequirementKind, RequirementSeries, Schedule};
use operant_board::Micros;
use operant_formats::document::{DiagnosticCollector, Spanned};

/// Compares the keys of a schedule's entry with the schedule that was compiled from it.
pub(super) struct ScheduleKeyChecker<'a, 's> {
    pub entry: &'a protocol_file::Schedule,
    pub schedule: &'a Schedule,
    pub report: &'a mut DiagnosticCollector<'s>,
}

impl ScheduleKeyChecker<'_, '_> {
    /// Reports each key that has no effect on this kind of schedule.
    pub(super) fn report_inapplicable_keys(&mut self) {
        use RequirementKind::{HighRate, Interval, LowRate, Omission, Time};
        let entry = self.entry;
        let kind = self.schedule.requirement_kind;
        let reinforces_responses = entry.response.is_some() && !matches!(kind, Time | Omission);
        let is_yoked = self.schedule.abbreviation == "yoked";

        if kind == Time {
            self.report_inapplicable_key("response", &entry.response);
        }
        if kind == Time || entry.response.is_some() {
            self.report_inapplicable_key("counts", &entry.unit_schedule);
        }
        if !matches!(self.schedule.series, RequirementSeries::Variable { .. }) {
            self.report_inapplicable_key("intervals", &entry.list_length);
        }
        if kind != HighRate {
            self.report_inapplicable_key("within", &entry.response_window);
        }
        if !matches!(kind, Interval | LowRate) {
            self.report_inapplicable_key("limited_hold", &entry.limited_hold);
        }
        if !reinforces_responses {
            self.report_inapplicable_key("changeover_delay", &entry.changeover_delay);
        }
        if entry.changeover_delay.is_none() {
            self.report_inapplicable_key("changeover_from", &entry.changeover_from);
        }
        if !reinforces_responses {
            self.report_inapplicable_key("changeover_ratio", &entry.changeover_ratio);
        }
        if kind != Interval || is_yoked {
            self.report_inapplicable_key("dependent", &entry.dependent);
        }
    }

    /// Reports, at `name`, each key that this kind of schedule needs and lacks.
    pub(super) fn report_missing_keys(&mut self, name: &SpannedName) {
        let entry = self.entry;
        let kind = self.schedule.requirement_kind;
        if kind != RequirementKind::Time
            && entry.response.is_none()
            && entry.unit_schedule.is_none()
        {
            let abbreviation = self.schedule.abbreviation;
            let message = format!("{abbreviation} needs a `response`: the device that counts");
            self.report.add_error(name.span(), message);
        }
        if kind == RequirementKind::HighRate && entry.response_window.is_none() {
            let message = "DRH needs `within`: the time its responses must fall in";
            self.report.add_error(name.span(), message);
        }
    }

    pub(super) fn reject_zero_limited_hold(&mut self) {
        if let Some(raw) = &self.entry.limited_hold
            && self.schedule.limited_hold == Some(Micros::ZERO)
        {
            self.report.add_error(
                raw.span(),
                "a limited hold of zero could never be collected",
            );
        }
    }

    /// Reports that `key` has no effect, if its `value` is present.
    fn report_inapplicable_key<T>(&mut self, key: &str, value: &Option<Spanned<T>>) {
        if let Some(value) = value {
            let abbreviation = self.schedule.abbreviation;
            let message = format!("`{key}` has no effect on this {abbreviation} schedule");
            self.report.add_error(value.span(), message);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::compile::test_support::list_errors;

    #[test]
    fn missing_and_inapplicable_keys_are_reported() {
        let errors = list_errors(&[
            "ends.after = '1 min'\nstates.main.when.earned = 'work'",
            "schedules.work = { FR = 5, limited_hold = '2 s' }",
        ]);
        let expected = [
            "FR needs a `response`: the device that counts",
            "`limited_hold` has no effect on this FR schedule",
        ];
        assert_eq!(errors, expected);
    }
}
