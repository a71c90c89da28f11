//! Stays with one job from its start to its outcome, through broken connections, and brings its files home.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use crucible_broker::{Fault, Watch};
use crucible_types::{Id, MAX_LOG_BYTES, StateDir};

use super::link::{Broken, Link};
use crate::wire::{Attach, Done, FetchTrace, Follow, Progress, Reply, Request};

const RECONNECT_EVERY: Duration = Duration::from_millis(200);

pub(super) struct Attendance<'a> {
    pub(super) link: &'a Link,
    pub(super) state: &'a StateDir,
    pub(super) watch: &'a Watch<'a>,
    pub(super) id: Id,
    /// How long to try to get a lost connection back.
    pub(super) reattach: Duration,
}

impl Attendance<'_> {
    /// Sends the request that starts the job, once. If the answer is lost, asks after the job instead.
    pub(super) async fn start(&self, request: &impl Request) -> Result<Reply, Fault> {
        match self.link.call(request, self.watch.traceparent.as_deref()).await {
            Err(Broken::Interrupted(_)) => self.insist(&Attach { id: self.id, follow: Follow::default() }).await,
            answer => Ok(answer?),
        }
    }

    /// Repeats a request that starts nothing, until it has an answer or patience runs out.
    pub(super) async fn insist(&self, request: &impl Request) -> Result<Reply, Fault> {
        let mut first_failure = None;
        loop {
            match self.link.call(request, None).await {
                Err(Broken::Unreachable(_) | Broken::Interrupted(_))
                    if first_failure.get_or_insert_with(Instant::now).elapsed() < self.reattach =>
                {
                    tokio::time::sleep(RECONNECT_EVERY).await;
                }
                answer => return Ok(answer?),
            }
        }
    }

    /// Follows the job on from the answer to its start.
    pub(super) async fn until_done(&self, mut reply: Reply) -> Result<Done, Fault> {
        let log = self.state.job_log(self.id);
        let mut known = Follow::default();
        loop {
            let Reply::Progress(Progress { waiting, log: more, outcome, .. }) = reply else {
                return Err(reply.into_fault());
            };
            mirror(&log, known.log_offset, &more.0).map_err(|error| cannot_keep(&log, &error))?;
            known.log_offset += more.0.len() as u64;
            if waiting != known.waiting {
                (self.watch.waiting)(waiting.clone());
                known.waiting = waiting;
            }
            if let Some(outcome) = outcome {
                // An interrupted job with the same id may have left a longer log.
                let _ = OpenOptions::new().write(true).open(&log).and_then(|file| file.set_len(known.log_offset));
                // Only this caller's own stop is a cancellation to it. Anyone else's is a failure of the substrate.
                return outcome.map_err(|fault| Reply::from(fault).into_fault());
            }
            reply = self.insist(&Attach { id: self.id, follow: known.clone() }).await?;
        }
    }

    /// Fetches the job's trace, which appears whole or not at all.
    pub(super) async fn fetch_trace(&self, size: u64) -> Result<(), Fault> {
        let path = self.state.artifact(self.id);
        let failed = |error: io::Error| cannot_keep(&path, &error);
        let mut partial = tempfile::NamedTempFile::new_in(self.state.attempts()).map_err(failed)?;
        let mut offset = 0;
        while offset < size {
            match self.insist(&FetchTrace { id: self.id, offset }).await? {
                Reply::Trace { base64, .. } if !base64.0.is_empty() => {
                    partial.write_all(&base64.0).map_err(failed)?;
                    offset += base64.0.len() as u64;
                }
                Reply::Trace { .. } | Reply::Rejected { .. } => {
                    return Err(Fault::Transport("the broker no longer has the job's trace".into()));
                }
                other => return Err(other.into_fault()),
            }
        }
        partial.as_file().sync_all().map_err(failed)?;
        partial.persist(&path).map_err(|error| failed(error.error))?;
        File::open(self.state.attempts()).and_then(|folder| folder.sync_all()).map_err(failed)
    }
}

/// Writes by offset, and never truncates: a broker that shares this state folder is writing the same bytes there.
fn mirror(log: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
    if bytes.is_empty() || offset > MAX_LOG_BYTES {
        return Ok(());
    }
    OpenOptions::new().create(true).write(true).truncate(false).open(log)?.write_all_at(bytes, offset)
}

/// The broker still has what could not be kept here, so the job is not spent.
fn cannot_keep(path: &Path, error: &io::Error) -> Fault {
    Fault::Lost(format!("cannot write {}: {error}", path.display()))
}
