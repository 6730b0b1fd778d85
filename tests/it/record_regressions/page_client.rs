//! A client that sends the requests of the live page to a lab's own daemon.

use crate::lab::TestLab;
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::io::{Read, Write};
use std::net::TcpStream;

/// One browser tab that has the live page open.
pub struct PageClient {
    host: String,
    authorization_header: String,
}

impl PageClient {
    /// Authenticates with the address that `operant open` prints.
    pub fn connect(lab: &TestLab) -> Self {
        let address = lab.run_ok("open --print");
        let address = address.trim().strip_prefix("http://").unwrap();
        let (host, token) = address.split_once("/#").unwrap();
        let refusal = post_request(host, "", "\"status\"");
        let challenge = refusal
            .lines()
            .find_map(|line| line.strip_prefix("www-authenticate: "))
            .unwrap();
        let proof = hex::encode(Sha256::digest(format!("{challenge} {token}")));
        Self {
            host: host.into(),
            authorization_header: format!("Authorization: Operant {proof}\r\n"),
        }
    }

    /// Returns the HTTP response to `request`, which must have the status 200.
    #[track_caller]
    pub fn send_request(&self, request: &Value) -> String {
        let response = post_request(&self.host, &self.authorization_header, &request.to_string());
        assert!(response.starts_with("HTTP/1.1 200"), "{response}");
        response
    }
}

fn post_request(host: &str, headers: &str, body: &str) -> String {
    let request = format!(
        "POST /api HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{headers}\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut stream = TcpStream::connect(host).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}
