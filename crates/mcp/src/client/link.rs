//! One tool call, as one HTTP request.
//!
//! MCP's sessionless revision needs no handshake. rmcp's own client would add one, and reconnect and repeat requests on
//! its own, so only its message types are used here.

use std::error::Error;
use std::time::Duration;

use crucible_broker::Fault;
use crucible_types::{Token, excerpt, printable};
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderValue};
use reqwest::{StatusCode, Url};
use rmcp::model::{ClientCapabilities, Implementation, ProtocolVersion, RequestMetaObject};
use serde::Deserialize;
use serde_json::json;

use crate::wire::{CLIENT_NAME, Reply, Request};

const PROTOCOL: ProtocolVersion = ProtocolVersion::V_2026_07_28;
const METHOD: &str = "tools/call";
/// Room for the largest `$OUT` with every byte escaped.
const MAX_REPLY_BYTES: usize = 160 << 20;

pub(super) struct Link {
    http: reqwest::Client,
    pub(super) url: Url,
    authorization: HeaderValue,
}

/// Why a call has no reply.
#[derive(Debug)]
pub(super) enum Broken {
    /// The request was never sent.
    Unreachable(String),
    /// The request may have arrived.
    Interrupted(String),
    /// Whatever is there will not take such a request.
    Refused(String),
}

impl From<Broken> for Fault {
    fn from(broken: Broken) -> Self {
        match broken {
            Broken::Unreachable(why) | Broken::Interrupted(why) => Self::Lost(why),
            Broken::Refused(why) => Self::Rejected(why),
        }
    }
}

#[derive(Deserialize)]
struct Envelope {
    result: Option<ToolResult>,
    error: Option<rmcp::ErrorData>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult {
    structured_content: Reply,
}

impl Link {
    /// A connection that carries nothing for `silence` counts as broken.
    pub(super) fn new(url: &str, token: &Token, silence: Duration) -> Result<Self, Fault> {
        let bad_url = || format!("the broker's URL must look like http://HOST:PORT/mcp, not `{}`", printable(url));
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| Fault::Rejected(bad_url()))?;
        if url.path() == "/" {
            url.set_path("/mcp");
        }
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", token.expose()))
            .map_err(|_| Fault::Rejected("the broker's token holds a line end or another control character".into()))?;
        authorization.set_sensitive(true);
        let builder = crucible_telemetry::http_client(&url).connect_timeout(silence / 3).read_timeout(silence);
        let http = builder.retry(reqwest::retry::never()).build();
        let http = http.map_err(|error| Fault::Rejected(format!("cannot reach {url}: {}", cause(&error))))?;
        Ok(Self { http, url, authorization })
    }

    pub(super) async fn call<R: Request>(&self, request: &R, traceparent: Option<&str>) -> Result<Reply, Broken> {
        let us = Implementation::new(CLIENT_NAME, env!("CARGO_PKG_VERSION"));
        let mut meta = RequestMetaObject::with_client_context(PROTOCOL, us, ClientCapabilities::default());
        if let Some(traceparent) = traceparent {
            meta.set_traceparent(traceparent);
        }
        let params = json!({ "name": R::TOOL, "arguments": request, "_meta": meta });
        let post = (self.http.post(self.url.clone()))
            .header(AUTHORIZATION, &self.authorization)
            .header(ACCEPT, "application/json, text/event-stream")
            .header("MCP-Protocol-Version", PROTOCOL.as_str())
            .header("Mcp-Method", METHOD)
            .header("Mcp-Name", R::TOOL)
            .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": METHOD, "params": params }));
        let mut response = post.send().await.map_err(|error| self.broken(&error))?;
        self.accept(response.status())?;
        let mut body = Vec::new();
        while let Some(bytes) = response.chunk().await.map_err(|error| self.broken(&error))? {
            if body.len() + bytes.len() > MAX_REPLY_BYTES {
                return Err(Broken::Refused(format!("{} sent more than any broker would", self.url)));
            }
            body.extend_from_slice(&bytes);
        }
        self.read(&body)
    }

    fn broken(&self, error: &reqwest::Error) -> Broken {
        match error.is_connect() {
            true => Broken::Unreachable(format!("cannot reach the broker at {}: {}", self.url, cause(error))),
            false => Broken::Interrupted(format!("lost contact with the broker at {}: {}", self.url, cause(error))),
        }
    }

    fn accept(&self, status: StatusCode) -> Result<(), Broken> {
        let url = &self.url;
        match status {
            StatusCode::OK => Ok(()),
            StatusCode::UNAUTHORIZED => Err(Broken::Refused(format!(
                "the broker at {url} refused the token (HTTP 401); CRUCIBLE_BROKER_TOKEN must be the same on both sides"
            ))),
            // A gateway says these when the broker behind it is away or busy.
            _ if status.is_server_error() || matches!(status.as_u16(), 408 | 429) => {
                Err(Broken::Interrupted(format!("the broker at {url} answered HTTP {status}")))
            }
            _ => Err(Broken::Refused(format!("{url} answered HTTP {status}; is that a broker's /mcp address?"))),
        }
    }

    fn read(&self, body: &[u8]) -> Result<Reply, Broken> {
        // A slow answer is an event stream, whose last event holds it. No line of JSON starts that way.
        let event = body.rsplit(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"data:"));
        let url = &self.url;
        match serde_json::from_slice(event.unwrap_or(body)) {
            Ok(Envelope { result: Some(result), .. }) => Ok(result.structured_content),
            Ok(Envelope { error, .. }) => {
                let message = error.map_or("no result".into(), |error| printable(&excerpt(&error.message, 500)));
                Err(Broken::Interrupted(format!("the broker at {url} answered: {message}")))
            }
            Err(error) if error.is_data() => Err(Broken::Refused(format!(
                "{url} is not a broker of this version of Crucible: {}",
                printable(&excerpt(&error.to_string(), 500))
            ))),
            Err(_) => Err(Broken::Interrupted(format!("the reply from {url} is cut short, or is not a broker's"))),
        }
    }
}

/// The innermost error, since the outer ones only say that a request failed.
fn cause(error: &reqwest::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
