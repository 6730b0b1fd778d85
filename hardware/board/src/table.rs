//! The entries of the next-step table, in the form that the board looks them up in.
//!
//! An edge may be waiting while a table is installed, so the entries are double-buffered: the next
//! table is staged beside the active one, and installing it only swaps the buffers.

use crate::{BoardEvent, MAX_INPUTS, OutputAction};

/// The slot of the alarm's entry, which follows those of the inputs.
const ALARM_SLOT: usize = MAX_INPUTS;

#[derive(Default)]
struct EntryBuffer {
    /// One action for each input, and then one for the alarm.
    actions: [OutputAction; MAX_INPUTS + 1],
    /// Masks of the slots that hold an entry, indexed by [`EntryKey::direction`].
    occupied_masks: [u32; 2],
}

/// Where an event's entry is stored. An input's next edge has only one possible direction, so both
/// directions share a slot.
struct EntryKey {
    slot: usize,
    /// 1 for an input that becomes active, and otherwise 0.
    direction: usize,
}

impl EntryKey {
    /// Returns `None` for an event that cannot have an entry.
    fn from_event(event: BoardEvent) -> Option<Self> {
        match event {
            BoardEvent::Input { line, active } => Some(Self {
                slot: line.index(),
                direction: active.into(),
            }),
            BoardEvent::Alarm => Some(Self {
                slot: ALARM_SLOT,
                direction: 0,
            }),
            _ => None,
        }
    }
}

/// A double-buffered map from the next event to the action that it triggers.
#[derive(Default)]
pub(crate) struct TableEntries {
    buffers: [EntryBuffer; 2],
    /// A `bool` and not an index, so that indexing `buffers` needs no bounds check.
    is_second_buffer_active: bool,
    /// Whether the inactive buffer holds the next table.
    is_staged: bool,
}

impl TableEntries {
    /// Removes every active entry.
    pub(crate) fn clear(&mut self) {
        self.buffers[usize::from(self.is_second_buffer_active)].occupied_masks = [0; 2];
    }

    /// Copies `entries[index]` to the inactive buffer, which index 0 first empties. The first entry
    /// for a slot takes precedence. Returns false if `index` is out of range.
    pub(crate) fn stage_entry(
        &mut self,
        entries: &[(BoardEvent, OutputAction)],
        index: usize,
    ) -> bool {
        let buffer = &mut self.buffers[usize::from(!self.is_second_buffer_active)];
        if index == 0 {
            buffer.occupied_masks = [0; 2];
            self.is_staged = true;
        }
        let Some((event, action)) = entries.get(index) else {
            return false;
        };
        if let Some(key) = EntryKey::from_event(*event)
            && (buffer.occupied_masks[0] | buffer.occupied_masks[1]) & (1 << key.slot) == 0
        {
            buffer.occupied_masks[key.direction] |= 1 << key.slot;
            // `clone` takes a Pico several times as long as this copy by fields.
            let copy = &mut buffer.actions[key.slot];
            copy.held_outputs = action.held_outputs;
            copy.trains.clear();
            for &train in &action.trains {
                copy.trains.push(train).ok();
            }
        }
        true
    }

    /// Makes the staged entries active. If none are staged, it stages `entries` first.
    pub(crate) fn activate(&mut self, entries: &[(BoardEvent, OutputAction)]) {
        if !self.is_staged {
            let mut index = 0;
            while self.stage_entry(entries, index) {
                index += 1;
            }
        }
        self.is_second_buffer_active = !self.is_second_buffer_active;
        self.is_staged = false;
    }

    /// Returns the active action for `event`, if there is one.
    pub(crate) fn get(&self, event: BoardEvent) -> Option<&OutputAction> {
        let buffer = &self.buffers[usize::from(self.is_second_buffer_active)];
        let key = EntryKey::from_event(event)?;
        if buffer.occupied_masks[key.direction] & (1 << key.slot) == 0 {
            return None;
        }
        Some(&buffer.actions[key.slot])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_staged_entry_applies_only_after_activation() {
        let action = OutputAction {
            held_outputs: 0b101.into(),
            ..OutputAction::default()
        };
        let entries = [(BoardEvent::Alarm, action.clone())];
        let mut table = TableEntries::default();
        assert!(table.stage_entry(&entries, 0));
        assert!(!table.stage_entry(&entries, 1));
        assert_eq!(table.get(BoardEvent::Alarm), None);

        table.activate(&entries);
        assert_eq!(table.get(BoardEvent::Alarm), Some(&action));
        table.clear();
        assert_eq!(table.get(BoardEvent::Alarm), None);
    }
}
