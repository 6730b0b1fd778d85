//! The kinds of schedule that a protocol can name, and the key that names each.

use crate::protocol_file::{self, ProtocolFile, RawExpr};
use crate::{RequirementKind, ScheduleId};
use operant_formats::document::{OneOrMany, Spanned, iter_entries};

/// A kind of schedule. Its string form is its key in a protocol, which is the usual abbreviation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
pub(super) enum ScheduleKind {
    #[strum(serialize = "FR")]
    FixedRatio,
    #[strum(serialize = "VR")]
    VariableRatio,
    #[strum(serialize = "RR")]
    RandomRatio,
    #[strum(serialize = "PR")]
    ProgressiveRatio,
    #[strum(serialize = "FI")]
    FixedInterval,
    #[strum(serialize = "VI")]
    VariableInterval,
    #[strum(serialize = "RI")]
    RandomInterval,
    #[strum(serialize = "FT")]
    FixedTime,
    #[strum(serialize = "VT")]
    VariableTime,
    #[strum(serialize = "RT")]
    RandomTime,
    #[strum(serialize = "DRL")]
    LowRate,
    #[strum(serialize = "DRH")]
    HighRate,
    #[strum(serialize = "DRO")]
    Omission,
    #[strum(serialize = "EXT")]
    Extinction,
    #[strum(serialize = "yoked")]
    Yoked,
}

/// A key of a schedule's entry that names a kind, such as `FR = 5`.
#[derive(Clone, Copy)]
pub(super) struct KindDeclaration<'f> {
    pub kind: ScheduleKind,
    pub requirement_kind: RequirementKind,
    pub values: &'f Spanned<OneOrMany<RawExpr>>,
}

/// Returns the kinds that `entry` names. A valid entry names exactly one.
pub(super) fn list_declared_kinds(entry: &protocol_file::Schedule) -> Vec<KindDeclaration<'_>> {
    use RequirementKind::{Extinction, HighRate, Interval, LowRate, Omission, Ratio, Time};
    let yoked_requirement = if entry.response.is_some() {
        Interval
    } else {
        Time
    };
    let keys = [
        (ScheduleKind::FixedRatio, Ratio, &entry.FR),
        (ScheduleKind::VariableRatio, Ratio, &entry.VR),
        (ScheduleKind::RandomRatio, Ratio, &entry.RR),
        (ScheduleKind::ProgressiveRatio, Ratio, &entry.PR),
        (ScheduleKind::FixedInterval, Interval, &entry.FI),
        (ScheduleKind::VariableInterval, Interval, &entry.VI),
        (ScheduleKind::RandomInterval, Interval, &entry.RI),
        (ScheduleKind::FixedTime, Time, &entry.FT),
        (ScheduleKind::VariableTime, Time, &entry.VT),
        (ScheduleKind::RandomTime, Time, &entry.RT),
        (ScheduleKind::LowRate, LowRate, &entry.DRL),
        (ScheduleKind::HighRate, HighRate, &entry.DRH),
        (ScheduleKind::Omission, Omission, &entry.DRO),
        (ScheduleKind::Extinction, Extinction, &entry.EXT),
        (ScheduleKind::Yoked, yoked_requirement, &entry.yoked),
    ];
    let mut declarations = Vec::new();
    for (kind, requirement_kind, values) in keys {
        if let Some(values) = values {
            declarations.push(KindDeclaration {
                kind,
                requirement_kind,
                values,
            });
        }
    }
    declarations
}

/// Returns whether the `last` attribute of the schedule `id` is a duration, rather than a number.
pub(super) fn is_last_requirement_duration(file: &ProtocolFile, id: ScheduleId) -> bool {
    let Some((_, entry)) = iter_entries(&file.schedules).nth(id.0) else {
        return false;
    };
    list_declared_kinds(entry).iter().any(|declared| {
        declared.requirement_kind.is_timed() && declared.kind != ScheduleKind::Yoked
    })
}
