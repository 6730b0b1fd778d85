//! Detects two faults that only a board's statuses reveal: a wrong clock rate, which would silently
//! stretch every interval, and a cable that corrupts frames.

use operant_board::Micros;

/// Twenty times a crystal's tolerance, and twice the fastest that a PC slews its own clock.
const CLOCK_RATE_TOLERANCE: f64 = 0.001;
const CLOCK_DRIFT_MARGIN_S: f64 = 0.005;
/// This many corrupt frames within [`CORRUPT_FRAME_WINDOW`] indicate a faulty cable.
const CORRUPT_FRAME_THRESHOLD: u32 = 5;
const CORRUPT_FRAME_WINDOW: Micros = Micros::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct LinkMonitors {
    pub clock_rate: ClockRateMonitor,
    pub corrupt_frames: CorruptFrameMonitor,
    /// The PC time from which the offset between the two clocks is next logged.
    pub next_clock_offset_log_at: Micros,
}

/// A board time that was read between two PC times: the sending of a ping and its reply.
#[derive(Clone, Copy, Debug)]
pub(super) struct ClockReading {
    pub ping_sent_at: Micros,
    pub reply_received_at: Micros,
    pub board_time: Micros,
}

/// Compares the rate of the board's clock with the PC's, over one stream.
#[derive(Debug, Default)]
pub(super) struct ClockRateMonitor {
    first_reading: Option<ClockReading>,
}

impl ClockRateMonitor {
    /// Returns the board's rate as a percentage of the PC's, if no link delay can explain the board
    /// time between the first reading and `reading`.
    pub(super) fn detect_wrong_rate(&mut self, reading: ClockReading) -> Option<f64> {
        let first = *self.first_reading.get_or_insert(reading);
        let board_elapsed_s = (reading.board_time - first.board_time).as_secs_f64();
        let min_elapsed_s = (reading.ping_sent_at - first.reply_received_at).as_secs_f64();
        let max_elapsed_s = (reading.reply_received_at - first.ping_sent_at).as_secs_f64();
        let lower_bound = min_elapsed_s * (1.0 - CLOCK_RATE_TOLERANCE) - CLOCK_DRIFT_MARGIN_S;
        let upper_bound = max_elapsed_s * (1.0 + CLOCK_RATE_TOLERANCE) + CLOCK_DRIFT_MARGIN_S;
        if (lower_bound..=upper_bound).contains(&board_elapsed_s) {
            return None;
        }
        // This is 100 times the board's elapsed time, divided by the mean of the PC's two.
        Some(200.0 * board_elapsed_s / (min_elapsed_s + max_elapsed_s))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LinkQuality {
    Good,
    Faulty,
}

#[derive(Clone, Copy, Debug)]
struct CountingWindow {
    start_time: Micros,
    corrupt_count_at_start: u32,
}

/// Counts corrupt frames in consecutive time windows.
#[derive(Debug, Default)]
pub(super) struct CorruptFrameMonitor {
    window: Option<CountingWindow>,
}

impl CorruptFrameMonitor {
    /// Takes the running `total_count` of corrupt frames in both directions.
    ///
    /// If the window has reached the threshold or expired, returns its result and starts another.
    pub(super) fn update_and_classify_link(
        &mut self,
        total_count: u32,
        now: Micros,
    ) -> Option<LinkQuality> {
        let new_window = CountingWindow {
            start_time: now,
            corrupt_count_at_start: total_count,
        };
        let window = self.window.get_or_insert(new_window);
        let quality = if total_count.saturating_sub(window.corrupt_count_at_start)
            >= CORRUPT_FRAME_THRESHOLD
        {
            LinkQuality::Faulty
        } else if now >= window.start_time + CORRUPT_FRAME_WINDOW {
            LinkQuality::Good
        } else {
            return None;
        };
        *window = new_window;
        Some(quality)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_reading(pc_s: u64, board_s: u64) -> ClockReading {
        ClockReading {
            ping_sent_at: Micros::from_secs(pc_s),
            reply_received_at: Micros::from_secs(pc_s),
            board_time: Micros::from_secs(board_s),
        }
    }

    #[test]
    fn a_slow_board_clock_is_reported_as_a_percentage() {
        let mut monitor = ClockRateMonitor::default();
        assert_eq!(monitor.detect_wrong_rate(create_reading(5, 0)), None);
        assert_eq!(monitor.detect_wrong_rate(create_reading(15, 10)), None);
        assert_eq!(
            monitor.detect_wrong_rate(create_reading(105, 98)),
            Some(98.0)
        );
    }

    #[test]
    fn five_corrupt_frames_in_a_minute_are_a_fault() {
        let mut monitor = CorruptFrameMonitor::default();
        assert_eq!(monitor.update_and_classify_link(100, Micros::ZERO), None);
        assert_eq!(
            monitor.update_and_classify_link(104, Micros::from_secs(10)),
            None
        );
        assert_eq!(
            monitor.update_and_classify_link(105, Micros::from_secs(20)),
            Some(LinkQuality::Faulty)
        );
        assert_eq!(
            monitor.update_and_classify_link(109, Micros::from_secs(80)),
            Some(LinkQuality::Good)
        );
    }
}
