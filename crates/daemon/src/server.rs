//! The daemon's life cycle, from acquiring its locks to making every chamber safe, and its socket.

use crate::serial::{PortInUseError, open_address};
use crate::service::Service;
use crate::web::{self, PageAccess};
use crate::{cancellation, reports, sleep_inhibitor, systemd};
use anyhow::{Context, Result, bail, ensure};
use operant_api::{MAX_REQUEST_BYTES, format_error};
use operant_formats::durable::create_directory;
use operant_lab::{LabPaths, Rack};
use rustix::event::PollFlags;
use rustix::process::Signal;
use std::fs::{self, File, Permissions, TryLockError};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

/// The time that a client has to send its request, and again to read the response.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
/// Further clients wait, so that sessions never run out of file descriptors.
const MAX_CONCURRENT_CLIENTS: usize = 128;
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// This is longer than `operant boards` holds a port.
const PORT_RELEASE_TIMEOUT: Duration = Duration::from_secs(2);
const PORT_RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// The socket's owner and group may connect.
const SOCKET_MODE: u32 = 0o660;

/// A started daemon, which owns the data directory's lock, the control socket and the page's port.
pub struct Server {
    service: Arc<Service>,
    socket_listener: UnixListener,
    socket_path: PathBuf,
    page_listener: TcpListener,
    page_router: axum::Router,
    _data_directory_lock: File,
}

/// Returns a future that resolves on SIGINT, SIGTERM or SIGHUP; fails if they cannot be handled.
pub fn listen_for_shutdown_signal() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

impl Server {
    /// Locks the data directory of `lab`, binds `socket_path` and the page's port, and resumes sessions.
    ///
    /// Fails if the lock, a port or the socket cannot be acquired, as when another daemon is running.
    pub async fn start(rack: Rack, lab: LabPaths, socket_path: &Path) -> Result<Self> {
        let data_directory_lock = lock_data_directory(&lab)?;
        ensure_ports_are_free(&rack).await?;
        let socket_listener = bind_socket(socket_path)?;
        // With a handler installed, exceeding the file size limit fails the write, as a full disk
        // does, instead of killing the daemon.
        drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);
        let (page_access, page_listener) =
            PageAccess::bind_and_persist_token(&lab, rack.page_port).await?;
        let service = Arc::new(Service::start(rack, lab.clone(), page_access.format_url()).await?);
        let page_router = web::build_router(&page_access, service.clone())?;
        tracing::info!(socket = %socket_path.display(), data = %lab.data.display(), "ready");
        Ok(Self {
            service,
            socket_listener,
            socket_path: socket_path.into(),
            page_listener,
            page_router,
            _data_directory_lock: data_directory_lock,
        })
    }

    /// Serves clients until `shutdown` resolves, then makes the chambers safe and removes the socket.
    ///
    /// Open sessions are left for the next daemon to resume.
    pub async fn serve(self, shutdown: impl Future<Output = ()>) {
        let service = &self.service;
        let status_reporter = &service.status_reporter;
        let page_listener = web::evict_oldest_connections_at_limit(self.page_listener);
        tokio::select! {
            () = accept_clients(&self.socket_listener, service) => {}
            _ = axum::serve(page_listener, self.page_router) => {}
            () = systemd::notify_ready_and_ping_watchdog(service.chambers.handles().values().collect()) => {}
            () = reports::run_report_updater(status_reporter, &service.archive) => {}
            () = status_reporter.poll_revision_and_trigger_backup() => {}
            () = service.board_monitor.poll_ports_and_save_late_events() => {}
            () = sleep_inhibitor::run_sleep_inhibitor(&service.chambers, status_reporter) => {}
            () = shutdown => {}
        }
        systemd::notify_state(sd_notify::NotifyState::Stopping);
        service.shut_down().await;
        fs::remove_file(&self.socket_path).ok();
        tracing::info!("stopped; the next daemon takes up any open session");
    }
}

/// Creates the data directory of `lab` if necessary, and returns the file that holds its lock.
fn lock_data_directory(lab: &LabPaths) -> Result<File> {
    let directory = &lab.data;
    let lock_file = create_directory(directory)
        .and_then(|()| File::create(lab.private_file_path("daemon.lock")))
        .with_context(|| format!("cannot write in {}", directory.display()))?;
    let relative_path = directory
        .strip_prefix(std::env::current_dir()?)
        .unwrap_or(directory);
    match lock_file.try_lock() {
        Ok(()) => Ok(lock_file),
        Err(TryLockError::WouldBlock) => {
            bail!("another daemon is using {}", relative_path.display())
        }
        Err(error) => Err(error).with_context(|| format!("cannot lock {}", directory.display())),
    }
}

/// Fails if another program keeps holding a port of `rack`. A missing port may be plugged in later.
async fn ensure_ports_are_free(rack: &Rack) -> Result<()> {
    let deadline = Instant::now() + PORT_RELEASE_TIMEOUT;
    for (name, chamber) in &rack.chambers {
        while let Err(error) = open_address(&chamber.address)
            && error.is::<PortInUseError>()
        {
            ensure!(
                Instant::now() < deadline,
                "chamber {name}: {error}; is another daemon running?"
            );
            sleep(PORT_RETRY_INTERVAL).await;
        }
    }
    Ok(())
}

/// Listens at `path`, replacing a stale socket; fails if it is in use or is another kind of file.
fn bind_socket(path: &Path) -> Result<UnixListener> {
    let name = path.display();
    if let Ok(metadata) = path.symlink_metadata() {
        ensure!(
            metadata.file_type().is_socket(),
            "{name} exists and is not a socket"
        );
        let is_in_use = std::os::unix::net::UnixStream::connect(path).is_ok();
        ensure!(!is_in_use, "another daemon is listening at {name}");
        fs::remove_file(path).with_context(|| format!("cannot replace {name}"))?;
    }
    let listener = UnixListener::bind(path).with_context(|| format!("cannot listen at {name}"))?;
    fs::set_permissions(path, Permissions::from_mode(SOCKET_MODE))?;
    Ok(listener)
}

/// Spawns a task for each client of `listener`. Never returns.
async fn accept_clients(listener: &UnixListener, service: &Arc<Service>) {
    let semaphore = Arc::new(Semaphore::new(MAX_CONCURRENT_CLIENTS));
    while let Ok(permit) = semaphore.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                tokio::spawn(serve_client(stream, service.clone(), permit));
            }
            Err(error) => {
                tracing::warn!("cannot accept a client: {error}");
                sleep(ACCEPT_RETRY_INTERVAL).await;
            }
        }
    }
}

/// Reads one request line from `stream`, and writes one response line.
async fn serve_client(
    mut stream: UnixStream,
    service: Arc<Service>,
    _permit: OwnedSemaphorePermit,
) -> Result<()> {
    let mut request_line = Vec::new();
    let mut reader = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES));
    timeout(CLIENT_TIMEOUT, reader.read_until(b'\n', &mut request_line)).await??;

    let socket = stream.as_fd().try_clone_to_owned()?;
    let result = cancellation::run_with_disconnect_check(
        move || !cancellation::has_hung_up(&socket, PollFlags::HUP),
        service.handle_request(&request_line),
    )
    .await;
    let response = result.map_err(|error| format_error(&error));
    let response_line = serde_json::to_string(&response)? + "\n";
    Ok(timeout(CLIENT_TIMEOUT, stream.write_all(response_line.as_bytes())).await??)
}
