//! The lock that serialises starts, so that two cannot claim the same chamber or subject.

use anyhow::{Result, ensure};
use tokio::sync::{Mutex, MutexGuard};

/// A lock that is held throughout a start, and that refuses starts after shutdown has begun.
#[derive(Default)]
pub(super) struct StartGate(Mutex<GateState>);

#[derive(Debug, Default, PartialEq, Eq)]
enum GateState {
    #[default]
    Open,
    Closed,
}

/// A guard that makes every other start wait until it is dropped.
#[must_use]
pub(super) struct StartGuard<'a> {
    state: MutexGuard<'a, GateState>,
}

impl StartGate {
    /// Waits for any start in progress, and blocks further starts until the guard is dropped.
    pub(super) async fn block_starts(&self) -> StartGuard<'_> {
        StartGuard {
            state: self.0.lock().await,
        }
    }

    /// Takes the lock for a start; fails if the daemon is shutting down.
    pub(super) async fn lock_unless_shutting_down(&self) -> Result<StartGuard<'_>> {
        let guard = self.block_starts().await;
        ensure!(
            *guard.state == GateState::Open,
            "the daemon is shutting down"
        );
        Ok(guard)
    }

    /// Waits for any start in progress, and refuses all later ones.
    pub(super) async fn close_for_shutdown(&self) {
        *self.0.lock().await = GateState::Closed;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    #[tokio::test]
    async fn a_start_waits_until_the_guard_is_dropped() {
        let gate = StartGate::default();
        let guard = gate.block_starts().await;
        assert!(gate.lock_unless_shutting_down().now_or_never().is_none());
        drop(guard);
        assert!(gate.lock_unless_shutting_down().await.is_ok());
    }

    #[tokio::test]
    async fn a_closed_gate_refuses_starts() {
        let gate = StartGate::default();
        gate.close_for_shutdown().await;
        let error = gate.lock_unless_shutting_down().await.err().unwrap();
        assert_eq!(error.to_string(), "the daemon is shutting down");
    }
}
