//! What lies beside the log: jobs' logs, artifacts and candidates' sources.

use std::io::{self, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use crucible_trees::Store;
use crucible_types::{Digest, Id, StateDir};
use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio_util::io::ReaderStream;

use super::refusal::Refusal;
use crate::follower::Shared;
use crate::model::Diff;

const PATCH_BYTES: usize = 2 << 20;

/// The bytes from `from` on, but only the last `tail` of them. Together they follow a growing file at a bounded cost.
#[derive(Deserialize)]
pub(super) struct Part {
    from: Option<u64>,
    tail: Option<u64>,
}

pub(super) async fn log(
    State(shared): State<Arc<Shared>>,
    Path(id): Path<Id>,
    Query(part): Query<Part>,
) -> Result<Response, Refusal> {
    send(shared.state.job_log(id), &part, "log for that attempt").await
}

pub(super) async fn artifact(
    State(shared): State<Arc<Shared>>,
    Path(id): Path<Id>,
    Query(part): Query<Part>,
) -> Result<Response, Refusal> {
    send(shared.state.artifact(id), &part, "artifact for that attempt").await
}

async fn send(path: PathBuf, part: &Part, what: &str) -> Result<Response, Refusal> {
    let open = async {
        let mut file = tokio::fs::File::open(path).await?;
        let size = file.metadata().await?.len();
        let from = part.from.unwrap_or(0).max(size.saturating_sub(part.tail.unwrap_or(size))).min(size);
        file.seek(SeekFrom::Start(from)).await?;
        io::Result::Ok((file.take(size - from), from, size))
    };
    let (bytes, from, size) = open.await.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Refusal::missing(what),
        _ => Refusal::failed(error),
    })?;
    // Whatever a job wrote, a browser must not render it.
    let headers = [
        ("content-type", "application/octet-stream".to_owned()),
        ("content-disposition", "attachment".to_owned()),
        ("content-length", (size - from).to_string()),
        ("crucible-offset", from.to_string()),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(bytes, 256 << 10))).into_response())
}

#[derive(Deserialize)]
pub(super) struct Against {
    from: Digest,
}

pub(super) async fn diff(
    State(shared): State<Arc<Shared>>,
    Path(digest): Path<Digest>,
    Query(against): Query<Against>,
) -> Result<Json<Diff>, Refusal> {
    let work = move || patch(&shared.state, against.from, digest).map(Json);
    tokio::task::spawn_blocking(work).await.map_err(Refusal::failed)?
}

fn patch(state: &StateDir, from: Digest, to: Digest) -> Result<Diff, Refusal> {
    let absent = || Refusal::missing("stored source for one of the two candidates");
    // Opening a store would make it.
    if !state.trees().is_dir() {
        return Err(absent());
    }
    let mut room = io::Cursor::new(vec![0; PATCH_BYTES].into_boxed_slice());
    let written = Store::open(state.trees())
        .and_then(|store| store.patch(store.candidate(from)?.source, store.candidate(to)?.source, &mut room));
    let cut = match written {
        Ok(()) => false,
        Err(crucible_trees::Error::Output(_)) => true,
        Err(crucible_trees::Error::UnknownDigest { .. }) => return Err(absent()),
        Err(error) => return Err(Refusal::failed(error)),
    };
    Ok(Diff { patch: String::from_utf8_lossy(&room.get_ref()[..room.position() as usize]).into_owned(), cut })
}
