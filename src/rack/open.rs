//! `operant open`, which opens the live page in a browser without exposing the page's token.
//!
//! Every user can read a browser's command line, and a sandboxed browser cannot read a private file.
//! So the browser is sent to a loopback port, which redirects only this user's processes to the page.

use super::daemon::create_runtime;
use crate::options::SocketArgs;
use crate::output::{OutputFormat, print_result};
use anyhow::{Context, Result};
use axum::extract::{ConnectInfo, State};
use axum::http::StatusCode;
use axum::response::Redirect;
use operant_api::Request;
use serde_json::json;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

/// The time to wait for a browser, whose first start can be slow.
const BROWSER_TIMEOUT: Duration = Duration::from_secs(90);
/// The time for which the server stays up after a redirect, so that the response is sent.
const RESPONSE_DELAY: Duration = Duration::from_millis(200);

// The indices of the fields of a line of /proc/net/tcp.
const LOCAL_ADDRESS_FIELD: usize = 1;
const REMOTE_ADDRESS_FIELD: usize = 2;
const USER_ID_FIELD: usize = 7;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Only print the address, which holds the token
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    socket: SocketArgs,
}

/// The state of the server that redirects the browser.
struct RedirectServer {
    page_url: String,
    local_address: SocketAddr,
    /// This is notified when a request has been redirected.
    redirected: Notify,
}

/// Prints the live page's URL and, without `--print`, opens it in a browser.
pub(super) fn run(args: Args, format: OutputFormat) -> Result<()> {
    let page_url: String = args.socket.send_request(&Request::GetPageUrl)?;
    print_result(format, &json!({ "address": page_url }), |_| {
        format!("{page_url}\n")
    })?;
    if args.print {
        return Ok(());
    }
    create_runtime()?.block_on(open_in_browser(page_url))
}

/// Starts a browser and redirects it to `page_url`; fails if none comes in [`BROWSER_TIMEOUT`].
async fn open_in_browser(page_url: String) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let local_address = listener.local_addr()?;
    let server = Arc::new(RedirectServer {
        page_url,
        local_address,
        redirected: Notify::new(),
    });
    let service = axum::Router::new()
        .fallback(handle_request)
        .with_state(server.clone())
        .into_make_service_with_connect_info::<SocketAddr>();
    Command::new("xdg-open")
        .arg(format!("http://{local_address}/"))
        .stdout(Stdio::null())
        .spawn()
        .context("cannot run xdg-open; paste the address into a browser")?;
    let redirect_sent = async {
        server.redirected.notified().await;
        sleep(RESPONSE_DELAY).await;
    };
    tokio::select! {
        result = axum::serve(listener, service) => Ok(result?),
        result = timeout(BROWSER_TIMEOUT, redirect_sent) => {
            result.context("no browser came; paste the address into one")
        }
    }
}

/// Redirects a request to the page if it comes from this user, and otherwise refuses it.
async fn handle_request(
    State(server): State<Arc<RedirectServer>>,
    ConnectInfo(peer_address): ConnectInfo<SocketAddr>,
) -> Result<Redirect, StatusCode> {
    let current_user_id = rustix::process::getuid().as_raw();
    if find_peer_user_id(peer_address, server.local_address) != Some(current_user_id) {
        return Err(StatusCode::FORBIDDEN);
    }
    server.redirected.notify_one();
    Ok(Redirect::to(&server.page_url))
}

/// Returns the id of the user who owns the loopback connection from `peer` to `server`.
fn find_peer_user_id(peer: SocketAddr, server: SocketAddr) -> Option<u32> {
    if peer.ip() != server.ip() {
        return None;
    }
    let peer_address = format_proc_address(peer.port());
    let server_address = format_proc_address(server.port());
    let socket_table = std::fs::read_to_string("/proc/net/tcp").ok()?;
    for line in socket_table.lines() {
        let fields: Vec<&str> = line.split_whitespace().collect();
        if fields.len() > USER_ID_FIELD
            && fields[LOCAL_ADDRESS_FIELD] == peer_address
            && fields[REMOTE_ADDRESS_FIELD] == server_address
        {
            return fields[USER_ID_FIELD].parse().ok();
        }
    }
    None
}

/// Returns the loopback address with `port`, as /proc/net/tcp writes it.
fn format_proc_address(port: u16) -> String {
    let loopback = u32::from_ne_bytes(Ipv4Addr::LOCALHOST.octets());
    format!("{loopback:08X}:{port:04X}")
}
