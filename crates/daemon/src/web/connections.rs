//! Limits the page's connections, so that sessions always have the file descriptors to close.

use crate::cancellation::has_hung_up;
use axum::serve::{Listener, ListenerExt};
use rustix::event::PollFlags;
use std::collections::VecDeque;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::AsFd;
use tokio::net::TcpListener;

/// A browser keeps at most six connections open.
const MAX_CONNECTIONS: usize = 96;

/// Wraps `listener` to evict the oldest connection at the limit, so idle ones cannot block a user.
pub(crate) fn evict_oldest_connections_at_limit(
    listener: TcpListener,
) -> impl Listener<Addr = SocketAddr> {
    let mut open_connections = VecDeque::<TcpStream>::new();
    listener.tap_io(move |stream| {
        open_connections.retain(|connection| !has_hung_up(connection, PollFlags::RDHUP));
        if let Ok(descriptor) = stream.as_fd().try_clone_to_owned() {
            open_connections.push_back(descriptor.into());
        }
        let excess_count = open_connections.len().saturating_sub(MAX_CONNECTIONS);
        for oldest in open_connections.drain(..excess_count) {
            oldest.shutdown(Shutdown::Both).ok();
        }
    })
}
