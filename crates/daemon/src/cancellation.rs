//! Cancels a request whose client has disconnected.
//!
//! An operator who has abandoned a command assumes that it was not executed, and may have acted on
//! that. So a request must call [`ensure_client_connected`] after each wait, immediately before it
//! changes anything.

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::os::fd::AsFd;

tokio::task_local! {
    static IS_CLIENT_CONNECTED: Box<dyn Fn() -> bool + Send>;
}

/// Runs `request`, in which [`ensure_client_connected`] fails once `is_connected` returns `false`.
pub(crate) async fn run_with_disconnect_check<T>(
    is_connected: impl Fn() -> bool + Send + 'static,
    request: impl Future<Output = T>,
) -> T {
    IS_CLIENT_CONNECTED
        .scope(Box::new(is_connected), request)
        .await
}

/// Runs `request` to completion even if the current client has disconnected.
pub(crate) async fn run_uncancellable<T>(request: impl Future<Output = T>) -> T {
    run_with_disconnect_check(|| true, request).await
}

/// Fails if the current task's client has disconnected. A task with no client always succeeds.
pub(crate) fn ensure_client_connected() -> Result<()> {
    let is_connected = IS_CLIENT_CONNECTED
        .try_with(|is_connected| is_connected())
        .unwrap_or(true);
    ensure!(
        is_connected,
        "the client has disconnected, so nothing was done"
    );
    Ok(())
}

/// Returns whether `socket` reports a hang-up, an error or any of `hang_up_flags`, without blocking.
///
/// With `HUP` alone, a peer that has shut down only its writing half still counts as connected.
pub(crate) fn has_hung_up(socket: impl AsFd, hang_up_flags: PollFlags) -> bool {
    let mut descriptors = [PollFd::new(&socket, hang_up_flags)];
    matches!(poll(&mut descriptors, Some(&Timespec::default())), Ok(1..))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_disconnected_client_cancels_all_but_uncancellable_work() {
        assert!(ensure_client_connected().is_ok());
        let request = async {
            assert!(ensure_client_connected().is_err());
            assert!(
                run_uncancellable(async { ensure_client_connected() })
                    .await
                    .is_ok()
            );
        };
        run_with_disconnect_check(|| false, request).await;
    }
}
