//! The HTTP around MCP: who may ask, how much, and a pulse for answers that take long.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{StatusCode, header, request::Parts};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use crucible_types::Token;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::time::timeout;

use super::desk::Desk;
use super::handler::Handler;

pub(super) const PATH: &str = "/mcp";
const MAX_REQUEST_BYTES: usize = 4 << 20;
/// How long a connection may carry nothing. Clients and proxies give up on one that stays silent.
const PULSE: Duration = Duration::from_secs(4);
const EVENT_STREAM: &str = "text/event-stream";

pub(super) fn router(desk: Arc<Desk>) -> Router {
    let token = desk.config.token.clone();
    // Without sessions, a restart loses nothing and an idle client holds nothing. Any Host is welcome: a rebound name
    // gains a web page nothing without the token, and a request that comes from a page is refused for its Origin.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_sse_keep_alive(Some(PULSE))
        .with_max_request_body_bytes(MAX_REQUEST_BYTES)
        .disable_allowed_hosts()
        .enforce_origin_validation();
    let handler = move || Ok(Handler(desk.clone()));
    Router::new()
        .route_service(PATH, StreamableHttpService::new(handler, Arc::new(NeverSessionManager::default()), config))
        .layer(middleware::from_fn(with_pulse))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(middleware::from_fn_with_state(token, authorize))
}

async fn authorize(State(token): State<Token>, request: Request, next: Next) -> Response {
    let offered =
        request.headers().get(header::AUTHORIZATION).and_then(|value| std::str::from_utf8(value.as_bytes()).ok());
    if offered.is_some_and(|offered| token.admits(offered)) {
        return next.run(request).await;
    }
    let message = "this broker needs its CRUCIBLE_BROKER_TOKEN as a bearer token\n";
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], message).into_response()
}

/// Turns an answer that is slow to come into an event stream, in which comments keep the connection alive.
///
/// rmcp sends no byte before a handler's first message, and a caller that asked for no progress may be sent none.
async fn with_pulse(parts: Parts, body: Bytes, next: Next) -> Response {
    let mut answer = next.run(Request::from_parts(parts, body.into())).boxed();
    match timeout(PULSE, &mut answer).await {
        Ok(response) => response,
        Err(_) => ([(header::CONTENT_TYPE, EVENT_STREAM)], Body::from_stream(pulse_until(answer))).into_response(),
    }
}

type Events = BoxStream<'static, Result<Bytes, axum::Error>>;

fn pulse_until(answer: BoxFuture<'static, Response>) -> Events {
    let rest = stream::unfold(Some(answer), |answer| async {
        let mut answer = answer?;
        Some(match timeout(PULSE, &mut answer).await {
            Ok(response) => (as_events(response), None),
            Err(_) => (text(":\n\n"), Some(answer)),
        })
    });
    text(":\n\n").chain(rest.flatten()).boxed()
}

fn as_events(response: Response) -> Events {
    let streamed = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == EVENT_STREAM);
    let body = response.into_body().into_data_stream();
    match streamed {
        true => body.boxed(),
        // Compact JSON is one line, so it is one event's data as it stands.
        false => text("data: ").chain(body).chain(text("\n\n")).boxed(),
    }
}

fn text(text: &'static str) -> Events {
    stream::iter([Ok(Bytes::from_static(text.as_bytes()))]).boxed()
}
