//! Reports the daemon's state to systemd. Outside a systemd service, this does nothing.

use crate::chamber::ChamberHandle;
use futures_util::future::try_join_all;
use sd_notify::NotifyState;
use std::time::Duration;

/// Several pings are sent per watchdog timeout, so that one late ping does not cause a restart.
const PINGS_PER_TIMEOUT: u32 = 4;

/// Sends `state` to systemd, and logs a failure.
pub(crate) fn notify_state(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot reach systemd: {error}");
    }
}

/// Reports readiness, and then pings the watchdog while all `chambers` respond. Never returns.
pub(crate) async fn notify_ready_and_ping_watchdog(chambers: Vec<&ChamberHandle>) {
    notify_state(NotifyState::Ready);
    let Some(timeout) = sd_notify::watchdog_enabled() else {
        return std::future::pending().await;
    };
    let interval = timeout / PINGS_PER_TIMEOUT;
    ping_while_responsive(&chambers, interval, || notify_state(NotifyState::Watchdog)).await
}

/// Calls `send_ping` after each `interval` in which every chamber's thread has responded.
///
/// Only the threads are checked, because a restart would not fix an unplugged board or a slow disk.
async fn ping_while_responsive(
    chambers: &[&ChamberHandle],
    interval: Duration,
    send_ping: impl Fn(),
) {
    loop {
        match try_join_all(chambers.iter().map(|chamber| chamber.run_on_thread(|_| ()))).await {
            Ok(_) => send_ping(),
            Err(error) => tracing::error!("{error}"),
        }
        tokio::time::sleep(interval).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::connection::BoardConnection;
    use operant_lab::rack::BoardAddress;
    use std::path::Path;
    use tokio::sync::{mpsc, oneshot};
    use tokio::time::timeout;

    fn spawn_chamber(directory: &Path, name: &str) -> ChamberHandle {
        let (alarm_sender, _) = mpsc::unbounded_channel();
        let connection = BoardConnection::new(BoardAddress::Port(directory.join(name)), None);
        ChamberHandle::spawn(name, connection, alarm_sender).unwrap()
    }

    #[tokio::test]
    async fn one_blocked_chamber_stops_the_pings_until_it_responds() {
        let directory = tempfile::tempdir().unwrap();
        let responsive_chamber = spawn_chamber(directory.path(), "1");
        let blocked_chamber = spawn_chamber(directory.path(), "2");
        let (unblock_sender, unblock_receiver) = std::sync::mpsc::channel::<()>();
        let (started_sender, started_receiver) = oneshot::channel();
        let blocking_call = blocked_chamber.run_on_thread(move |_| {
            started_sender.send(()).ok();
            unblock_receiver.recv().ok();
        });
        tokio::select! {
            _ = blocking_call => unreachable!(),
            _ = started_receiver => {}
        }

        let (ping_sender, mut pings) = mpsc::unbounded_channel();
        let chambers = [&responsive_chamber, &blocked_chamber];
        let watchdog = ping_while_responsive(&chambers, Duration::from_millis(1), || {
            ping_sender.send(()).unwrap()
        });
        let assertions = async {
            assert!(
                timeout(Duration::from_millis(200), pings.recv())
                    .await
                    .is_err()
            );
            drop(unblock_sender);
            timeout(Duration::from_secs(60), pings.recv())
                .await
                .unwrap();
        };
        tokio::select! {
            () = watchdog => unreachable!(),
            () = assertions => {}
        }
    }
}
