//! Who gets an answer, and what a browser may do with it.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use crucible_types::Token;

use super::refusal::Refusal;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

/// The names that the server answers to: none that a stranger's DNS could point at it.
pub(super) struct Hosts {
    /// `None` on loopback, where the machine's own name does not lead.
    machine: Option<String>,
}

impl Hosts {
    pub(super) fn new(listening_on: IpAddr) -> Self {
        let name = || rustix::system::uname().nodename().to_string_lossy().to_lowercase();
        Self { machine: (!listening_on.is_loopback()).then(name) }
    }

    /// Any port will do, since tunnels change it.
    fn admits(&self, host: &str) -> bool {
        let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else { return false };
        let name = authority.host().to_ascii_lowercase();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        match &self.machine {
            None => name == "localhost" || address.is_ok_and(|address| address.is_loopback()),
            Some(machine) => {
                let private =
                    !name.contains('.') || [".local", ".internal", ".svc"].iter().any(|end| name.ends_with(end));
                address.is_ok() || private || name == *machine
            }
        }
    }
}

fn header_of(request: &Request, name: HeaderName) -> &str {
    request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub(super) async fn host(State(hosts): State<Arc<Hosts>>, request: Request, next: Next) -> Response {
    let mut response = if hosts.admits(header_of(&request, header::HOST)) {
        next.run(request).await
    } else {
        let advice = "this server does not answer to that host name: use its IP address, or localhost through a tunnel";
        Refusal(StatusCode::FORBIDDEN, advice.into()).into_response()
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

pub(super) async fn token(State(token): State<Token>, request: Request, next: Next) -> Response {
    if token.admits(header_of(&request, header::AUTHORIZATION)) {
        return next.run(request).await;
    }
    let advice = "send the token from the printed link, or CRUCIBLE_SERVE_TOKEN, as `Authorization: Bearer TOKEN`";
    ([(header::WWW_AUTHENTICATE, "Bearer")], Refusal(StatusCode::UNAUTHORIZED, advice.into())).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_no_stranger_controls_are_admitted() {
        let (loopback, open) = (Hosts { machine: None }, Hosts { machine: Some("gpu1.example.com".into()) });
        for (host, on_loopback, in_the_open) in [
            ("localhost:9000", true, true),
            ("127.0.0.1:1", true, true),
            ("[::1]:80", true, true),
            ("192.0.2.7:80", false, true),
            ("GPU1.example.com", false, true),
            ("crucible.team.svc:80", false, true),
            ("gpu1", false, true),
            ("other.example.com", false, false),
            ("localhost.example.com", false, false),
            ("example.com@localhost", false, false),
            ("", false, false),
        ] {
            assert_eq!((loopback.admits(host), open.admits(host)), (on_loopback, in_the_open), "{host}");
        }
    }
}
