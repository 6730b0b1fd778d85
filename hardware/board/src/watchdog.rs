//! Detects that the PC has stopped sending commands.
//!
//! The watchdog takes its own times, not the board's, so that it runs in real time on a virtual
//! board whose clock runs fast.

use crate::Micros;

/// A timer that expires when the PC has sent nothing for [`Watchdog::TIMEOUT`].
#[derive(Debug, Default)]
pub struct Watchdog {
    /// `None` before the first command, and after expiry.
    last_feed_time: Option<Micros>,
}

impl Watchdog {
    /// The timeout. With the grace period of a pulse in progress, a chamber is safe within a second.
    pub const TIMEOUT: Micros = Micros::from_millis(800);

    /// Restarts the timer, because a command arrived at `now`.
    pub fn feed(&mut self, now: Micros) {
        self.last_feed_time = Some(now);
    }

    /// Returns when the timer expires unless it is fed, or `NEVER` if it is not running.
    pub fn deadline(&self) -> Micros {
        match self.last_feed_time {
            Some(feed_time) => feed_time + Self::TIMEOUT,
            None => Micros::NEVER,
        }
    }

    /// Returns whether the timer has expired by `now`. It returns true only once for each expiry.
    pub fn poll_expired(&mut self, now: Micros) -> bool {
        let has_expired = self.last_feed_time.is_some() && now >= self.deadline();
        if has_expired {
            self.last_feed_time = None;
        }
        has_expired
    }
}
