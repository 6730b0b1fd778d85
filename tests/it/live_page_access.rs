//! Tests the access control of the live page's server. `checks/page.py` tests the page itself.

use crate::lab::{ChildGuard, TestLab, wait_until};
use sha2::{Digest, Sha256};
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

/// An HTTP client of the page server that the test's daemon runs.
struct PageClient {
    /// The server's IP address and port.
    address: String,
    token: String,
}

impl PageClient {
    /// Reads the address and token from the URL that `operant open --print` prints.
    fn from_lab(lab: &TestLab) -> Self {
        let url = lab.run_ok("open --print");
        let (address, token) = url.trim()["http://".len()..].split_once("/#").unwrap();
        Self {
            address: address.into(),
            token: token.into(),
        }
    }

    /// Posts a `status` request to `self.address`, and returns the whole response.
    ///
    /// `host_header` sets only the `Host` header. Each line of `extra_headers` must end in CRLF.
    fn post_status_request(&self, host_header: &str, extra_headers: &str) -> String {
        let request = format!(
            "POST /api HTTP/1.1\r\nHost: {host_header}\r\nConnection: close\r\n\
             {extra_headers}Content-Length: 8\r\n\r\n\"status\""
        );
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    /// Posts a request with the correct `Host` header, and returns the HTTP status code.
    fn get_status_code(&self, extra_headers: &str) -> u16 {
        parse_status_code(&self.post_status_request(&self.address, extra_headers))
    }

    /// Fetches the server's challenge, and returns the `Authorization` header for `token`.
    fn fetch_authorization_header(&self, token: &str) -> String {
        let response = self.post_status_request(&self.address, "");
        let challenge = response
            .lines()
            .find_map(|line| line.strip_prefix("www-authenticate: "))
            .unwrap();
        let digest = Sha256::digest(format!("{challenge} {token}"));
        format!("Authorization: Operant {}\r\n", hex::encode(digest))
    }

    /// Answers the server's challenge with `token`, and returns the HTTP status code.
    fn authenticate_with(&self, token: &str) -> u16 {
        self.get_status_code(&self.fetch_authorization_header(token))
    }
}

fn parse_status_code(response: &str) -> u16 {
    response["HTTP/1.1 ".len()..][..3].parse().unwrap()
}

#[test]
fn a_request_needs_the_token_and_the_servers_own_origin_and_host() {
    let lab = TestLab::new(1, "");
    let _daemon = lab.spawn_daemon();
    let client = PageClient::from_lab(&lab);
    let address = &client.address;
    let authorization = client.fetch_authorization_header(&client.token);

    assert!(address.starts_with("127.0.0.1:"));
    let valid_headers = format!("{authorization}Origin: http://{address}\r\n");
    assert!(
        client
            .post_status_request(address, &valid_headers)
            .contains("chambers")
    );

    assert_eq!(client.get_status_code(""), 401);
    assert_eq!(client.authenticate_with(""), 401);
    for origin in ["http://other.example", "http://127.0.0.1:1", "null"] {
        let headers = format!("{authorization}Origin: {origin}\r\n");
        assert_eq!(client.get_status_code(&headers), 403, "{origin}");
    }
    for host_header in ["other.example", "127.0.0.1.other.example", ""] {
        let response = client.post_status_request(host_header, &authorization);
        assert_eq!(parse_status_code(&response), 403, "{host_header}");
    }

    let token_file = fs::metadata(lab.resolve_path("data/.page.json")).unwrap();
    assert_eq!(token_file.permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_token_persists_across_restarts_unless_the_port_changes() {
    let lab = TestLab::new(1, "");
    let daemon = lab.spawn_daemon();
    let old_client = PageClient::from_lab(&lab);
    let stale_authorization = old_client.fetch_authorization_header(&old_client.token);

    drop(daemon);
    let daemon = lab.spawn_daemon();
    assert_eq!(old_client.authenticate_with(&old_client.token), 200);
    assert_eq!(old_client.get_status_code(&stale_authorization), 401);

    drop(daemon);
    let _listener = wait_until("the port to be free", || {
        TcpListener::bind(&old_client.address).ok()
    });
    let _daemon = lab.spawn_daemon();
    let new_client = PageClient::from_lab(&lab);
    assert_eq!(new_client.authenticate_with(&old_client.token), 401);
    assert_eq!(new_client.authenticate_with(&new_client.token), 200);
}

#[test]
fn idle_connections_neither_exhaust_file_descriptors_nor_block_other_clients() {
    let lab = TestLab::new(1, "");
    let daemon = lab.spawn_daemon();
    let client = PageClient::from_lab(&lab);

    let _idle_connections: Vec<_> = (0..400)
        .map(|_| TcpStream::connect(&client.address).unwrap())
        .collect();

    assert_eq!(client.authenticate_with(&client.token), 200);
    let descriptor_directory = format!("/proc/{}/fd", daemon.0.id());
    wait_until("the daemon to close idle connections", || {
        let descriptor_count = fs::read_dir(&descriptor_directory).unwrap().count();
        if descriptor_count < 250 {
            Some(())
        } else {
            None
        }
    });
}

#[test]
fn a_ticket_that_was_never_issued_is_rejected() {
    let lab = TestLab::new(1, "");
    let _daemon = lab.spawn_daemon();
    let client = PageClient::from_lab(&lab);
    let headers = client.fetch_authorization_header(&client.token) + "Operant-Ticket: 1\r\n";

    let response = client.post_status_request(&client.address, &headers);

    assert!(response.contains("too late"));
}

#[test]
fn status_watch_keeps_polling_while_no_daemon_runs() {
    let lab = TestLab::new(1, "");
    let mut command = lab.build_command("status --watch");
    let mut watcher = ChildGuard(command.stdout(Stdio::piped()).spawn().unwrap());
    let stdout = BufReader::new(watcher.0.stdout.take().unwrap());
    let mut lines = stdout.lines().take(400);

    assert!(lines.any(|line| line.unwrap().contains("no daemon is running")));

    let _daemon = lab.spawn_daemon();
    assert!(lines.any(|line| line.unwrap().contains("offline")));
}
