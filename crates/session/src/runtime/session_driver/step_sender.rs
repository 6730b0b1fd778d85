//! Sends output steps and the next-step table, and remembers what has been sent.
//!
//! The board applies each step id once, so sending a step again is always safe.

use operant_board::{CommandKind, NextStepTable, OutputStep, SequenceNumber, StepId};

#[derive(Debug, Default)]
pub(super) struct StepSender {
    first_unsent_step_id: StepId,
    /// The `seen_event_count` of the last table that was sent.
    sent_table_event_count: SequenceNumber,
}

impl StepSender {
    /// Passes `send` an update for each unsent one of `steps`. The last update also carries
    /// `table`, which is sent alone if there is no step. Returns whether a step was sent.
    pub(super) fn send_updates<'a>(
        &mut self,
        steps: impl Iterator<Item = &'a OutputStep>,
        table: NextStepTable,
        mut send: impl FnMut(CommandKind),
    ) -> bool {
        let mut last_step = None;
        for step in steps {
            if step.id < self.first_unsent_step_id {
                continue;
            }
            if let Some(earlier_step) = last_step.replace(step.clone()) {
                send(CommandKind::Update {
                    step: Some(earlier_step),
                    table: None,
                });
            }
        }
        let has_step = last_step.is_some();
        self.first_unsent_step_id = table.step_id;
        self.sent_table_event_count = table.seen_event_count;
        send(CommandKind::Update {
            step: last_step,
            table: Some(table),
        });
        has_step
    }

    /// Returns whether a board that reports `table_event_count` lacks the last table that was sent.
    pub(super) fn is_table_missing(&self, table_event_count: SequenceNumber) -> bool {
        table_event_count < self.sent_table_event_count
    }

    /// Makes the next [`Self::send_updates`] send every step again.
    pub(super) fn mark_all_unsent(&mut self) {
        self.first_unsent_step_id = StepId(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use operant_board::{Micros, OutputAction};

    /// Offers steps 0 and 1 to `sender`, and returns each update's step id and whether it has a
    /// table.
    fn collect_updates(sender: &mut StepSender) -> Vec<(Option<StepId>, bool)> {
        let steps = [0, 1].map(|id| OutputStep {
            id: StepId(id),
            trigger_sequence: SequenceNumber(0),
            due_time: Micros::ZERO,
            action: OutputAction::default(),
        });
        let table = NextStepTable {
            step_id: StepId(2),
            ..NextStepTable::default()
        };
        let mut updates = Vec::new();
        sender.send_updates(steps.iter(), table, |command| {
            if let CommandKind::Update { step, table } = command {
                updates.push((step.map(|step| step.id), table.is_some()));
            }
        });
        updates
    }

    #[test]
    fn steps_are_sent_once_unless_marked_unsent() {
        let mut sender = StepSender::default();
        let both_steps = [(Some(StepId(0)), false), (Some(StepId(1)), true)];
        assert_eq!(collect_updates(&mut sender), both_steps);
        assert_eq!(collect_updates(&mut sender), [(None, true)]);
        sender.mark_all_unsent();
        assert_eq!(collect_updates(&mut sender), both_steps);
    }
}
