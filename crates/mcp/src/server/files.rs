//! Logs and traces, a piece at a time. Every function blocks.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crucible_broker::Fault;
use crucible_types::{Id, StateDir};

use crate::wire::{Base64, FetchLog, FetchTrace, Progress, Reply};

use super::job::State;

const PIECE_BYTES: u64 = 2 << 20;

#[derive(Default)]
struct Piece {
    bytes: Vec<u8>,
    /// The file holds more after it.
    more: bool,
}

/// `None` if there is no such file.
fn read_piece(path: &Path, offset: u64) -> Result<Option<Piece>, Fault> {
    let read = || -> io::Result<Piece> {
        let file = File::open(path)?;
        let left = file.metadata()?.len().saturating_sub(offset);
        let mut bytes = vec![0; left.min(PIECE_BYTES) as usize];
        file.read_exact_at(&mut bytes, offset)?;
        Ok(Piece { bytes, more: left > PIECE_BYTES })
    };
    match read() {
        Ok(piece) => Ok(Some(piece)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Fault::Lost(format!("the broker cannot read {}: {error}", path.display()))),
    }
}

/// `job` must have been looked at before this call: only then is a log that ends here complete.
pub(super) fn progress(state: &StateDir, id: Id, job: &State, log_offset: u64) -> Result<Reply, Fault> {
    let Piece { bytes, more } = read_piece(&state.job_log(id), log_offset)?.unwrap_or_default();
    let outcome = job.outcome().filter(|_| !more).map(std::sync::Arc::unwrap_or_clone);
    Ok(Reply::Progress(Progress { id, waiting: job.waiting(), log: Base64(bytes), outcome }))
}

/// `job` is `None` if the broker does not know it, which still leaves its log to be read.
pub(super) fn log(state: &StateDir, request: &FetchLog, job: Option<&State>) -> Result<Reply, Fault> {
    let piece = read_piece(&state.job_log(request.id), request.offset)?.or(job.map(|_| Piece::default()));
    let Piece { mut bytes, more } =
        piece.ok_or_else(|| Fault::Rejected(format!("the broker has no job {}", request.id)))?;
    let more = more || matches!(job, Some(State::Live(_)));
    if more && !request.base64 {
        // The rest of a character may be in the next piece.
        let unfinished = bytes.utf8_chunks().last().map_or(0, |last| last.invalid().len());
        bytes.truncate(bytes.len() - unfinished);
    }
    let next_offset = request.offset + bytes.len() as u64;
    let (text, base64) = match request.base64 {
        true => (None, Some(Base64(bytes))),
        false => (Some(String::from_utf8_lossy(&bytes).into_owned()), None),
    };
    Ok(Reply::Log { text, base64, next_offset, more })
}

pub(super) fn trace(state: &StateDir, FetchTrace { id, offset }: FetchTrace) -> Result<Reply, Fault> {
    let piece = read_piece(&state.artifact(id), offset)?;
    let Piece { bytes, more } = piece.ok_or_else(|| Fault::Rejected(format!("the broker has no trace of job {id}")))?;
    Ok(Reply::Trace { next_offset: offset + bytes.len() as u64, base64: Base64(bytes), more })
}
