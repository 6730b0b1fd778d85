//! Runs a simulated chamber behind a pseudo-terminal, which the daemon drives as it does hardware.

use crate::serial::{NonBlockingPort, discovery, poll_port};
use anyhow::{Context, Result, ensure};
use operant_board::{BACKLOG_CAPACITY, BoardId, BoardIdentity, BootId, Micros, OutputSet};
use operant_sim::{InputSource, VirtualFirmware};
use rustix::fs::Mode;
use serialport::{SerialPort, TTYPort};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::{fs, io};

/// The longest wait between two checks of the stop flag.
const MAX_POLL_TIMEOUT: Micros = Micros::from_millis(100);
/// The size of one read, and the number of unsent bytes at which transmission pauses.
const BUFFER_BYTES: usize = 4096;
/// The terminal's owner and group may read and write it.
const SHARED_TERMINAL_MODE: u32 = 0o660;

/// The ratio of a running session's clock rate to real time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SpeedFactor(pub f64);

/// A virtual chamber on a pseudo-terminal, which a daemon can drive.
pub struct VirtualBoard {
    id: BoardId,
    link_paths: Vec<PathBuf>,
    /// The board's port; `None` while it is unplugged.
    terminal: Mutex<Option<Arc<PseudoTerminal>>>,
}

impl VirtualBoard {
    /// Opens a pseudo-terminal, and creates a symbolic link to it at `link_path`.
    ///
    /// Fails if `link_path` exists and is not a link, or cannot be created.
    pub fn open(link_path: &Path, id: BoardId) -> Result<Self> {
        let board = Self {
            id,
            link_paths: vec![link_path.into()],
            terminal: Mutex::new(None),
        };
        board.plug_in()?;
        Ok(board)
    }

    /// Creates the link by which the daemon finds the board by its id; fails if that is impossible.
    pub fn register_for_discovery(&mut self) -> Result<()> {
        let link_path =
            discovery::resolve_virtual_board_link_directory()?.join(self.id.to_string());
        if let Some(terminal) = &mut *self.lock_terminal()
            && let Some(terminal) = Arc::get_mut(terminal)
        {
            terminal.create_link(&link_path)?;
        }
        self.link_paths.push(link_path);
        Ok(())
    }

    /// Closes the board's port. The board stays powered, and continues recording.
    pub fn unplug(&self) {
        *self.lock_terminal() = None;
    }

    /// Gives an unplugged board a new pseudo-terminal, behind the same links.
    pub fn plug_in(&self) -> Result<()> {
        let mut terminal = self.lock_terminal();
        if terminal.is_none() {
            *terminal = Some(Arc::new(PseudoTerminal::open(&self.link_paths)?));
        }
        Ok(())
    }

    fn lock_terminal(&self) -> MutexGuard<'_, Option<Arc<PseudoTerminal>>> {
        self.terminal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs the firmware, with inputs from `input_source`, until `should_stop` is set.
    ///
    /// The outputs in `on_when_safe` stay on in the safe state. Fails if the terminal does.
    pub fn run(
        &self,
        input_source: impl InputSource,
        on_when_safe: OutputSet,
        speed: SpeedFactor,
        should_stop: &AtomicBool,
    ) -> Result<()> {
        let identity = BoardIdentity {
            board_id: self.id,
            boot_id: BootId(fastrand::u32(..)),
            is_simulated: true,
            on_when_safe,
            ..BoardIdentity::default()
        };
        let mut paced = PacedFirmware {
            firmware: VirtualFirmware::new(identity, BACKLOG_CAPACITY, input_source),
            speed,
            last_advanced_at: Micros::ZERO,
        };
        let started_at = Instant::now();
        let mut outgoing = Vec::new();
        let mut receive_buffer = [0; BUFFER_BYTES];
        let mut is_readable = false;
        while !should_stop.load(Ordering::Relaxed) {
            let now = Micros::from(started_at.elapsed());
            paced.advance_to(now);

            let terminal = self.lock_terminal().clone();
            let port = terminal.as_ref().map(|terminal| &terminal.master);
            let input = match port {
                Some(port) if is_readable => port.read_available(&mut receive_buffer)?,
                _ => &[],
            };
            paced.firmware.receive_commands(input, now);
            paced
                .firmware
                .transmit_messages(&mut outgoing, BUFFER_BYTES);
            let was_buffer_full = outgoing.len() >= BUFFER_BYTES;
            match port {
                Some(port) => port.write_pending(&mut outgoing)?,
                None => outgoing.clear(),
            }

            let can_transmit_more = was_buffer_full && outgoing.len() < BUFFER_BYTES;
            let timeout = if can_transmit_more {
                Micros::ZERO
            } else {
                paced.compute_poll_timeout(now)
            };
            is_readable = poll_port(port.map(|port| (port, !outgoing.is_empty())), None, timeout);
        }
        Ok(())
    }
}

/// A virtual firmware whose simulated clock follows real time, scaled during a session.
struct PacedFirmware<S> {
    firmware: VirtualFirmware<S>,
    speed: SpeedFactor,
    /// The real time of the previous call of `advance_to`.
    last_advanced_at: Micros,
}

impl<S: InputSource> PacedFirmware<S> {
    /// Simulates the events that are due by the real time `now`.
    fn advance_to(&mut self, now: Micros) {
        let elapsed_us = (now - self.last_advanced_at).0 as f64 * self.get_clock_rate();
        self.last_advanced_at = now;
        let target_time = self.firmware.chamber.current_time() + Micros(elapsed_us as u64);
        while !self.is_clock_paused_for_pc() && self.firmware.chamber.advance_one_event(target_time)
        {
        }
    }

    /// Returns the real time from `now` to the next event, watchdog deadline or stop check.
    fn compute_poll_timeout(&self, now: Micros) -> Micros {
        let timeout = MAX_POLL_TIMEOUT.min(self.firmware.watchdog.deadline() - now);
        if self.is_clock_paused_for_pc() {
            return timeout;
        }
        let chamber = &self.firmware.chamber;
        let simulated_delay = chamber.next_event_time() - chamber.current_time();
        let real_delay_us = (simulated_delay.0 as f64 / self.get_clock_rate()).ceil();
        timeout.min(Micros(real_delay_us as u64))
    }

    fn get_clock_rate(&self) -> f64 {
        if self.firmware.chamber.board.is_running() {
            self.speed.0
        } else {
            1.0
        }
    }

    /// Returns whether an accelerated clock is stopped for the PC, which would otherwise seem slow.
    fn is_clock_paused_for_pc(&self) -> bool {
        let board = &self.firmware.chamber.board;
        self.speed.0 > 1.0
            && board.is_running()
            && (board.is_awaiting_pc() || !board.has_backlog_capacity())
    }
}

/// A pseudo-terminal, with symbolic links that are removed when it is dropped.
struct PseudoTerminal {
    master: NonBlockingPort,
    /// This is kept open so that the master does not hang up between daemons.
    _slave: TTYPort,
    slave_path: PathBuf,
    link_paths: Vec<PathBuf>,
}

impl PseudoTerminal {
    fn open(link_paths: &[PathBuf]) -> Result<Self> {
        let (master, slave) = TTYPort::pair().context("cannot open a pseudo-terminal")?;
        let slave_path = PathBuf::from(slave.name().context("the pseudo-terminal has no name")?);
        let mut terminal = Self {
            master: NonBlockingPort::from_tty(master)?,
            _slave: slave,
            slave_path,
            link_paths: Vec::new(),
        };
        for link_path in link_paths {
            terminal.create_link(link_path)?;
        }
        Ok(terminal)
    }

    /// Creates or replaces the link at `link_path`; fails if another kind of file is there.
    fn create_link(&mut self, link_path: &Path) -> Result<()> {
        let name = link_path.display();
        if let Ok(metadata) = link_path.symlink_metadata() {
            ensure!(
                metadata.is_symlink(),
                "{name} exists and is not a link, so it was left alone"
            );
        }
        replace_symlink(&self.slave_path, link_path)
            .with_context(|| format!("cannot make the link {name}"))?;
        self.link_paths.push(link_path.into());
        self.share_with_directory_group(link_path)
            .with_context(|| format!("cannot share {name} with its folder's group"))
    }

    /// Gives the terminal to the group of the directory of `link_path`, if that is set-group-ID.
    ///
    /// Only its creator can open a new terminal, and the service's lab is shared in this way.
    fn share_with_directory_group(&self, link_path: &Path) -> io::Result<()> {
        let directory = std::path::absolute(link_path)?
            .with_file_name("")
            .metadata()?;
        if directory.mode() & Mode::SGID.bits() != 0 {
            chown(&self.slave_path, None, Some(directory.gid()))?;
            fs::set_permissions(
                &self.slave_path,
                fs::Permissions::from_mode(SHARED_TERMINAL_MODE),
            )?;
        }
        Ok(())
    }
}

impl Drop for PseudoTerminal {
    fn drop(&mut self) {
        for link_path in &self.link_paths {
            // Another board may have replaced the link.
            if fs::read_link(link_path).is_ok_and(|target| target == self.slave_path) {
                fs::remove_file(link_path).ok();
            }
        }
    }
}

fn replace_symlink(target: &Path, link_path: &Path) -> io::Result<()> {
    fs::remove_file(link_path).ok();
    if let Some(parent) = link_path.parent() {
        fs::create_dir_all(parent)?;
    }
    symlink(target, link_path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_link_exists_only_while_the_board_is_plugged_in() {
        let directory = tempfile::tempdir().unwrap();
        let link_path = directory.path().join("boards/1");
        let board = VirtualBoard::open(&link_path, BoardId(1)).unwrap();
        assert!(link_path.is_symlink());
        board.unplug();
        assert!(!link_path.is_symlink());
        board.plug_in().unwrap();
        assert!(link_path.is_symlink());
    }
}
