//! The HTTP client for one endpoint, be it a collector or a broker.

use std::net::IpAddr;

use reqwest::{ClientBuilder, Url, redirect};

/// A client whose requests, and the secrets in them, go to `url` alone: it follows no redirect, and takes no proxy to
/// reach this machine.
pub fn http_client(url: &Url) -> ClientBuilder {
    install_tls_provider();
    let mut builder = reqwest::Client::builder().redirect(redirect::Policy::none()).tcp_nodelay(true);
    if is_this_machine(url) {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // Loading the system's certificates is slow, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    builder
}

#[allow(deprecated, reason = "the other provider needs cmake to build")]
pub(crate) fn install_tls_provider() {
    // An error means that a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn is_this_machine(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.');
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_this_machine_is_known() {
        let is = |host: &str| is_this_machine(&format!("http://{host}:1/").parse().unwrap());
        for host in ["127.0.0.1", "127.9.9.9", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0", "LocalHost", "a.localhost."] {
            assert!(is(host), "{host}");
        }
        for host in ["192.0.2.1", "localhost.example.com", "notlocalhost"] {
            assert!(!is(host), "{host}");
        }
    }
}
