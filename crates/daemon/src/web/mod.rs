//! Serves the live page: its assets, the reports, and an endpoint for the socket's requests.
//!
//! A request proves that it has the token with a hash of the token and of a challenge that each
//! daemon generates. The token itself is never sent, because any program may bind the port while
//! the daemon is down.

mod access;
mod connections;
mod tickets;

pub(crate) use access::PageAccess;
pub(crate) use connections::evict_oldest_connections_at_limit;

use crate::service::Service;
use crate::{cancellation, monotonic_now};
use anyhow::Result;
use axum::body::{self, Bytes};
use axum::extract::{Path, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use include_dir::{Dir, include_dir};
use operant_api::MAX_REQUEST_BYTES;
use operant_lab::admission::Refusal;
use serde_json::json;
use sha2::{Digest, Sha256};
use std::sync::Arc;
use subtle::ConstantTimeEq;
use tickets::TicketRegistry;
use tokio::sync::{Mutex, oneshot};
use tokio::task::spawn_blocking;

static ASSETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/web/assets");

const PAGE_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";
/// A report has inline style and script, and the sandbox isolates it from the page's token.
const REPORT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; \
    style-src 'unsafe-inline'; sandbox allow-scripts allow-downloads allow-modals";
/// The headers that are added to each response that does not set them itself.
const DEFAULT_HEADERS: [(HeaderName, &str); 4] = [
    (header::REFERRER_POLICY, "same-origin"),
    (header::CONTENT_SECURITY_POLICY, PAGE_SECURITY_POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

/// The state that the request handlers share.
struct WebState {
    service: Arc<Service>,
    /// The value of the `WWW-Authenticate` header.
    challenge: String,
    /// The value of the `Authorization` header that answers `challenge`.
    expected_authorization: String,
    tickets: Mutex<TicketRegistry>,
}

/// Returns the page's routes; fails if no challenge can be generated.
pub(crate) fn build_router(access: &PageAccess, service: Arc<Service>) -> Result<Router> {
    let challenge = format!("Operant {}", access::generate_secret()?);
    let proof = hex::encode(Sha256::digest(format!("{challenge} {}", access.token)));
    let state = WebState {
        service,
        challenge,
        expected_authorization: format!("Operant {proof}"),
        tickets: Mutex::default(),
    };
    Ok(Router::new()
        .route("/api", post(handle_post))
        .route("/ticket", post(handle_post))
        .route("/reports/{key}/{name}", get(serve_report))
        .fallback_service(get(serve_asset))
        .layer(middleware::from_fn(enforce_local_origin))
        .with_state(Arc::new(state)))
}

/// Rejects cross-site requests and rebound DNS names, and adds the [`DEFAULT_HEADERS`].
async fn enforce_local_origin(request: Request, next: Next) -> Response {
    let mut response = if is_local_origin(request.headers()) {
        next.run(request).await
    } else {
        (
            StatusCode::FORBIDDEN,
            "Open this page with `operant open`.\n",
        )
            .into_response()
    };
    for (name, value) in DEFAULT_HEADERS {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Returns whether `Host` is the loopback host, and any `Origin` matches it.
///
/// Any port is accepted, because a tunnel may change it.
fn is_local_origin(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(header::HOST) else {
        return false;
    };
    let Ok(authority) = Authority::try_from(host.as_bytes()) else {
        return false;
    };
    if !matches!(authority.host(), "127.0.0.1" | "localhost") {
        return false;
    }
    match headers.get(header::ORIGIN) {
        Some(origin) => *origin == format!("http://{authority}"),
        None => true,
    }
}

async fn serve_asset(uri: Uri) -> Response {
    let file_name = match uri.path().strip_prefix('/') {
        None | Some("") => "index.html",
        Some(name) => name,
    };
    let Some(file) = ASSETS.get_file(file_name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = match file_name.rsplit('.').next() {
        Some("js") => "text/javascript",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "text/html",
    };
    let headers = [(header::CONTENT_TYPE, format!("{media_type}; charset=utf-8"))];
    (headers, file.contents()).into_response()
}

async fn serve_report(
    State(state): State<Arc<WebState>>,
    Path((key, file_name)): Path<(String, String)>,
) -> Response {
    if !matches_secret(key.as_bytes(), &state.service.derive_reports_url_key()) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    if file_name.ends_with(".html") && !file_name.contains('/') {
        let path = state
            .service
            .archive
            .lab
            .reports_directory()
            .join(file_name);
        if let Ok(Ok(html)) = spawn_blocking(|| std::fs::read(path)).await {
            let headers = [(header::CONTENT_SECURITY_POLICY, REPORT_SECURITY_POLICY)];
            return (headers, Html(html)).into_response();
        }
    }
    (
        StatusCode::NOT_FOUND,
        "That report has not been made yet.\n",
    )
        .into_response()
}

/// Compares `candidate` with `secret` in constant time.
fn matches_secret(candidate: &[u8], secret: &str) -> bool {
    candidate.ct_eq(secret.as_bytes()).into()
}

/// Authorises `request`, and then issues a ticket or executes the request in its body.
async fn handle_post(State(state): State<Arc<WebState>>, request: Request) -> Response {
    let is_authorised = match request.headers().get(header::AUTHORIZATION) {
        Some(value) => matches_secret(value.as_bytes(), &state.expected_authorization),
        None => false,
    };
    if !is_authorised {
        let headers = [(header::WWW_AUTHENTICATE, state.challenge.clone())];
        return (StatusCode::UNAUTHORIZED, headers).into_response();
    }
    if request.uri() == "/ticket" {
        let ticket = state.tickets.lock().await.issue_ticket(monotonic_now());
        return Json(json!({ "Ok": ticket })).into_response();
    }

    let ticket = request.headers().get("operant-ticket").cloned();
    let Ok(request_json) = body::to_bytes(request.into_body(), MAX_REQUEST_BYTES as usize).await
    else {
        return StatusCode::PAYLOAD_TOO_LARGE.into_response();
    };
    if let Some(ticket) = ticket
        && !state
            .tickets
            .lock()
            .await
            .redeem_ticket(ticket.as_bytes(), monotonic_now())
    {
        return Json(json!({ "Err": "That came too late, so nothing was done." })).into_response();
    }
    execute_request(state.service.clone(), request_json).await
}

/// Executes `request_json` in its own task, so that a disconnect cannot abort a start half-way.
async fn execute_request(service: Arc<Service>, request_json: Bytes) -> Response {
    // The receiver is dropped with this future when the page disconnects, which closes the sender.
    let (connection_sender, _connection_receiver) = oneshot::channel::<()>();
    let task = tokio::spawn(cancellation::run_with_disconnect_check(
        move || !connection_sender.is_closed(),
        async move { service.handle_request(&request_json).await },
    ));
    match task.await {
        Ok(Ok(response)) => Json(json!({ "Ok": response })).into_response(),
        Ok(Err(error)) => {
            let objections = error.downcast_ref::<Refusal>().map(Refusal::objections);
            Json(json!({ "Err": format!("{error:#}"), "objections": objections })).into_response()
        }
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_accepted(host: &'static str, origin: &'static str) -> bool {
        is_local_origin(&HeaderMap::from_iter([
            (header::HOST, HeaderValue::from_static(host)),
            (header::ORIGIN, HeaderValue::from_static(origin)),
        ]))
    }

    #[test]
    fn only_the_loopback_host_with_its_own_origin_is_accepted() {
        assert!(is_accepted("localhost:81", "http://localhost:81"));
        assert!(!is_accepted("localhost:81", "http://localhost:82"));
        assert!(!is_accepted("site.invalid", "http://site.invalid"));
        assert!(!is_local_origin(&HeaderMap::new()));
    }
}
