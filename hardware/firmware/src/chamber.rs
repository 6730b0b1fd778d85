//! The main loop's work on a board that has a cut-off and a speaker. A bare Pico has neither.
//!
//! Only the main loop toggles the heartbeat, so the chamber loses power if that loop hangs.

use crate::speaker::Speaker;
use crate::{board_driver, pins, pio, timer};
use operant_board::{Command, CommandKind, CutOffController, Micros};

const HEARTBEAT_INTERVAL: Micros = Micros::from_millis(1);
/// The longest sleep of the main loop that still serves the heartbeat and the speaker.
const POLL_INTERVAL_US: u32 = 500;

/// The chamber's power and sound.
#[derive(Default)]
pub struct Chamber {
    pub cut_off: CutOffController,
    speaker: Speaker,
    next_cut_off_toggle_time: Micros,
}

impl Chamber {
    /// Loads the sounds and requests the power that `command` needs, and returns whether it can be
    /// executed yet. A command that enables outputs must wait for the chamber's power.
    pub fn prepare_for_command(&mut self, command: &Command) -> bool {
        if !pins::is_pcb()
            || !matches!(
                command.kind,
                CommandKind::OpenStream { .. } | CommandKind::Mark { .. }
            )
        {
            return true;
        }
        let (opens_stream, enables_outputs) = board_driver::with_board(|board| {
            (
                board.would_open_stream(command),
                board.would_enable_outputs(command),
            )
        });
        if opens_stream && let CommandKind::OpenStream { config, .. } = &command.kind {
            self.speaker.load_sounds(&config.sounds);
        }
        !enables_outputs || self.cut_off.request_power(timer::now())
    }

    /// Checks the power, toggles the heartbeat and fills the speaker's buffer. It must be called on
    /// each iteration of the main loop, directly after any command.
    pub fn poll(&mut self) {
        if !pins::is_pcb() {
            return;
        }
        let needs_power = board_driver::with_board(|board| board.needs_power());
        let has_power = pins::has_chamber_power();
        if needs_power && !has_power {
            board_driver::handle_power_loss();
        }
        let now = timer::now();
        if self.cut_off.update_heartbeat(needs_power, has_power, now)
            && now >= self.next_cut_off_toggle_time
        {
            self.next_cut_off_toggle_time = now + HEARTBEAT_INTERVAL;
            pio::toggle_heartbeat();
        }
        self.speaker.fill_buffer();
        timer::set_main_loop_alarm(POLL_INTERVAL_US);
    }
}
