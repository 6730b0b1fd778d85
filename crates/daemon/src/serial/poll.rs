//! Blocks a thread until a port is ready, another thread wakes it, or a timeout elapses.

use super::NonBlockingPort;
use operant_board::Micros;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;
use thread_priority::unix::{RealtimeThreadSchedulePolicy, ThreadSchedulePolicy};
use thread_priority::{ThreadPriority, set_thread_priority_and_policy, thread_native_id};

/// This is above ordinary programs, and below the kernel's interrupt threads at 50.
const REALTIME_PRIORITY: u8 = 40;

/// An eventfd that wakes a thread that is blocked in [`poll_port`].
#[derive(Clone, Debug)]
pub struct Waker(Arc<OwnedFd>);

impl Waker {
    /// Creates a waker; fails if the process has no file descriptor to spare.
    pub(crate) fn new() -> io::Result<Self> {
        let descriptor = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self(Arc::new(descriptor)))
    }

    /// Makes the current or next [`poll_port`] on this waker return.
    pub(crate) fn wake(&self) {
        // The write fails only if the counter is full, in which case a wake-up is already pending.
        rustix::io::write(&self.0, &1u64.to_ne_bytes()).ok();
    }

    fn clear_pending_wake(&self) {
        rustix::io::read(&self.0, &mut [0; size_of::<u64>()]).ok();
    }
}

/// Blocks until `port` is ready, `waker` is woken, or `timeout` elapses.
///
/// The flag in `port` says whether output is pending, in which case room to write also ends the
/// wait. Returns whether the port has bytes to read, or has hung up.
pub fn poll_port(
    port: Option<(&NonBlockingPort, bool)>,
    waker: Option<&Waker>,
    timeout: Micros,
) -> bool {
    let mut descriptors = Vec::with_capacity(2);
    if let Some((port, has_pending_output)) = port {
        let mut flags = PollFlags::IN;
        flags.set(PollFlags::OUT, has_pending_output);
        descriptors.push(PollFd::new(port, flags));
    }
    if let Some(waker) = waker {
        descriptors.push(PollFd::new(&waker.0, PollFlags::IN));
    }
    let timeout = Timespec::try_from(Duration::from(timeout)).ok();
    // An interrupted wait is equivalent to a shorter timeout.
    poll(&mut descriptors, timeout.as_ref()).ok();

    if let Some(waker) = waker
        && descriptors.last().is_some_and(is_readable)
    {
        waker.clear_pending_wake();
    }
    port.is_some() && descriptors.first().is_some_and(is_readable)
}

/// Returns whether `descriptor` reported input, a hang-up or an error.
fn is_readable(descriptor: &PollFd) -> bool {
    !(descriptor.revents() - PollFlags::OUT).is_empty()
}

/// Gives the current thread a real-time FIFO priority, and returns whether that was permitted.
pub fn try_set_realtime_priority() -> bool {
    let Ok(priority) = REALTIME_PRIORITY.try_into() else {
        return false;
    };
    let policy = ThreadSchedulePolicy::Realtime(RealtimeThreadSchedulePolicy::Fifo);
    set_thread_priority_and_policy(
        thread_native_id(),
        ThreadPriority::Crossplatform(priority),
        policy,
    )
    .is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Instant;

    #[test]
    fn a_wake_ends_exactly_one_wait() {
        let waker = Waker::new().unwrap();
        waker.wake();
        let started_at = Instant::now();
        assert!(!poll_port(None, Some(&waker), Micros::from_secs(60)));
        assert!(started_at.elapsed() < Duration::from_secs(60));

        let started_at = Instant::now();
        assert!(!poll_port(None, Some(&waker), Micros::from_millis(20)));
        assert!(started_at.elapsed() >= Duration::from_millis(20));
    }
}
