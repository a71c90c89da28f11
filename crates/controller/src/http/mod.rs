//! The server. The page is open to anyone who can reach it; everything under `/api` needs the token.

mod api;
mod files;
mod guard;
mod page;
mod refusal;
mod streams;

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use crucible_types::Token;

use crate::follower::Shared;

pub(crate) fn router(shared: Arc<Shared>, token: Token, listening_on: IpAddr) -> Router {
    let api = Router::new()
        .route("/runs", get(api::runs))
        .route("/runs/{run}", get(api::run))
        .route("/runs/{run}/scores", get(api::scores))
        .route("/runs/{run}/grid", get(api::grid))
        .route("/runs/{run}/task", get(api::task))
        .route("/runs/{run}/candidates/{candidate}", get(api::candidate))
        .route("/digests/{digest}/attempts/{id}", get(api::output))
        .route("/digests/{digest}/diff", get(files::diff))
        .route("/attempts/{id}/log", get(files::log))
        .route("/attempts/{id}/artifact", get(files::artifact))
        .route("/stream", get(streams::pulses))
        .route("/events", get(streams::events))
        .fallback(async || refusal::Refusal::missing("such address"))
        .layer(from_fn_with_state(token, guard::token))
        .with_state(shared);
    page::routes().nest("/api", api).layer(from_fn_with_state(Arc::new(guard::Hosts::new(listening_on)), guard::host))
}
