//! The JSON answers that come from the index.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use crucible_types::{Digest, Id};
use serde::{Deserialize, Serialize};

use super::refusal::Refusal;
use crate::follower::Shared;
use crate::index::Fault;
use crate::query::{View, Window};

type App = State<Arc<Shared>>;
type Answer = Result<Response, Refusal>;

/// Runs a query off the server's thread. `what` names the thing for when it is not there.
async fn answer<T: Serialize>(
    State(shared): App,
    what: &'static str,
    query: impl FnOnce(&View) -> rusqlite::Result<Option<T>> + Send + 'static,
) -> Answer {
    let progress = shared.progress.subscribe().wait_for(|now| now.ready).await.map_err(Refusal::failed)?.clone();
    let work = move || match View::open(&shared.state, &progress).and_then(|view| query(&view).map_err(Fault::Sql)) {
        Ok(found) => found.map(|found| Json(found).into_response()).ok_or_else(|| Refusal::missing(what)),
        Err(fault) => {
            if fault.is_damage() {
                shared.report_damage(progress.mark.epoch);
            }
            Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, fault.to_string()))
        }
    };
    tokio::task::spawn_blocking(work).await.map_err(Refusal::failed)?
}

pub(super) async fn runs(app: App) -> Answer {
    answer(app, "run", |view| view.runs().map(Some)).await
}

pub(super) async fn run(app: App, Path(run): Path<String>) -> Answer {
    answer(app, "such run", move |view| view.run(&run)).await
}

pub(super) async fn scores(app: App, Path(run): Path<String>) -> Answer {
    answer(app, "such run", move |view| view.scores(&run).map(Some)).await
}

pub(super) async fn grid(app: App, Path(run): Path<String>, Query(window): Query<Window>) -> Answer {
    answer(app, "such run", move |view| view.grid(&run, &window).map(Some)).await
}

pub(super) async fn candidate(app: App, Path((run, name)): Path<(String, String)>) -> Answer {
    answer(app, "such candidate", move |view| view.candidate(&run, &name)).await
}

/// A task's name can be any text, `..` included, so it cannot be part of a path.
#[derive(Deserialize)]
pub(super) struct Named {
    name: String,
}

pub(super) async fn task(app: App, Path(run): Path<String>, Query(task): Query<Named>) -> Answer {
    answer(app, "such task", move |view| view.task(&run, &task.name)).await
}

pub(super) async fn output(app: App, Path((digest, id)): Path<(Digest, Id)>) -> Answer {
    answer(app, "result for that attempt", move |view| view.output(digest, id)).await
}
