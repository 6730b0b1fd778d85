//! Measures of how far and how fast a subject has progressed through its study.

use super::Enrolment;
use crate::Session;

/// A measure that has one value for a whole phase or study, which one session stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Milestone {
    /// The number of the session in which the subject met a phase's `until`.
    SessionsToCriterion,
    /// The number, among all the stages of the study, of the furthest that the subject has run.
    StageReached,
}

/// One value of a [`Milestone`].
pub struct MilestoneValue<'h> {
    /// The last scored session of the phase that the value is about.
    pub session: &'h Session,
    /// The value; `None` if the subject has not met the phase's criterion.
    pub value: Option<u32>,
}

impl Enrolment<'_> {
    /// Returns the subject's value of `milestone` in each phase that has one.
    pub fn list_milestone_values(&self, milestone: Milestone) -> Vec<MilestoneValue<'_>> {
        let progress = self.compute_progress();
        let mut values = Vec::new();
        let mut stage_count = 0;
        for (index, phase) in self.study.phases.iter().enumerate() {
            stage_count += u32::from(phase.stage.is_some());
            let counted = progress.get_counted_sessions(index);
            let Some(&session) = counted.iter().rfind(|session| session.is_scored()) else {
                continue;
            };
            match milestone {
                Milestone::StageReached if phase.stage.is_some() => {
                    let value = Some(stage_count);
                    values = vec![MilestoneValue { session, value }];
                }
                Milestone::SessionsToCriterion
                    if phase.select_member_variant(self.member).until.is_some() =>
                {
                    let mut value = None;
                    if progress.has_met_criterion(index) {
                        value = counted[counted.len() - 1].number_in_phase;
                    }
                    values.push(MilestoneValue { session, value });
                }
                _ => {}
            }
        }
        values
    }
}
