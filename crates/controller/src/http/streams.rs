//! Server-sent events: pulses for the page, and the log's own lines for scripts.

use std::convert::Infallible;
use std::io::SeekFrom;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use crucible_types::Id;
use futures::stream;
use serde::Deserialize;
use tokio::fs::File;
use tokio::io::{AsyncBufReadExt, AsyncSeekExt, BufReader};
use tokio::sync::watch::Receiver;

use crate::follower::{Progress, Shared};
use crate::model::Pulse;

/// The page takes a longer silence for a dead connection.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// An open stream, which a controller that is stopping waits for.
struct Watcher {
    shared: Arc<Shared>,
    progress: Receiver<Progress>,
}

impl Watcher {
    async fn join(shared: Arc<Shared>) -> Self {
        shared.update(|progress| progress.watchers += 1);
        let mut watcher = Self { progress: shared.progress.subscribe(), shared };
        let _ = watcher.progress.wait_for(|progress| progress.ready).await;
        watcher.progress.mark_changed();
        watcher
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.shared.update(|progress| progress.watchers -= 1);
    }
}

fn pulse(progress: &Progress) -> Pulse {
    Pulse {
        revision: Id::derived(&(&progress.mark.epoch, progress.mark.offset, &progress.alive)).to_string(),
        indexed: progress.mark.offset,
        size: progress.size,
        behind: progress.is_behind(),
        damaged: progress.mark.damaged,
        newer: progress.mark.newer,
        problem: progress.problem.clone(),
        closing: progress.closing,
        watchers: progress.watchers,
        now: jiff::Timestamp::now().as_millisecond(),
    }
}

/// A pulse only says that something changed, so a slow reader misses nothing and the server queues nothing.
pub(super) async fn pulses(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let pulses = stream::unfold(Watcher::join(shared).await, async |mut watcher| {
        watcher.progress.changed().await.ok()?;
        let pulse = pulse(&watcher.progress.borrow_and_update());
        Some((Event::default().json_data(pulse), watcher))
    });
    Sse::new(pulses).keep_alive(KeepAlive::new().interval(KEEP_ALIVE))
}

#[derive(Deserialize)]
pub(super) struct Start {
    from: Option<u64>,
}

/// Each line of the log from an offset on, with the offset after it as its id.
pub(super) async fn events(
    State(shared): State<Arc<Shared>>,
    Query(start): Query<Start>,
    headers: HeaderMap,
) -> impl IntoResponse {
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let watcher = Watcher::join(shared).await;
    let offset = resumed.or(start.from).unwrap_or_else(|| watcher.progress.borrow().mark.offset);
    let lines = stream::unfold(Tail { watcher, offset, log: None }, async |mut tail| {
        Some((Ok::<_, Infallible>(tail.next().await?), tail))
    });
    Sse::new(lines).keep_alive(KeepAlive::new().interval(KEEP_ALIVE))
}

struct Tail {
    watcher: Watcher,
    offset: u64,
    /// With the epoch of the index when it was opened.
    log: Option<(BufReader<File>, String)>,
}

impl Tail {
    /// `None` when the server stops, or when offsets may have lost their meaning because the index started over.
    async fn next(&mut self) -> Option<Event> {
        loop {
            let (offset, opened) = (self.offset, self.log.as_ref().map(|(_, epoch)| epoch));
            let replaced = |now: &Progress| opened.is_some_and(|epoch| *epoch != now.mark.epoch);
            let waited = self.watcher.progress.wait_for(|now| now.mark.offset > offset || now.closing || replaced(now));
            let epoch = waited.await.ok().filter(|now| now.mark.offset > offset && !replaced(now))?.mark.epoch.clone();
            if self.log.is_none() {
                let mut file = File::open(self.watcher.shared.state.session_log()).await.ok()?;
                file.seek(SeekFrom::Start(offset)).await.ok()?;
                self.log = Some((BufReader::with_capacity(256 << 10, file), epoch));
            }
            let mut line = Vec::new();
            self.offset +=
                self.log.as_mut()?.0.read_until(b'\n', &mut line).await.ok().filter(|read| *read > 0)? as u64;
            // A damaged line is left out, so that every event's data is JSON.
            if let Ok(json) = serde_json::from_slice::<&serde_json::value::RawValue>(&line) {
                return Some(Event::default().id(self.offset.to_string()).data(json.get()));
            }
        }
    }
}
