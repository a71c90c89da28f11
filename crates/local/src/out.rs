//! Collects what a job produced. All of the job's processes are gone by then, so nothing changes underfoot.

use std::cell::RefCell;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use crucible_broker::Fault;
use crucible_sandbox::Outcome;
use crucible_types::{JobLog, MAX_OUT_BYTES, Out};

use crate::fault::OrTransport;

/// `$OUT` if it is a regular file with something in it, else what is wrong with it. A link is never followed.
fn inspect(out: &Path) -> io::Result<Result<Metadata, Out>> {
    let mut looked = fs::symlink_metadata(out);
    if let (Err(error), Some(folder)) = (&looked, out.parent())
        && error.kind() == io::ErrorKind::PermissionDenied
    {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        looked = fs::symlink_metadata(out);
    }
    Ok(match looked {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Out::Missing),
        Err(error) => return Err(error),
        Ok(found) if !found.is_file() => Err(Out::NotAFile),
        Ok(found) if found.len() == 0 => Err(Out::Empty),
        Ok(found) if found.mode() & 0o7600 == 0o600 => Ok(found),
        Ok(found) => fs::set_permissions(out, Permissions::from_mode(0o644)).map(|()| Ok(found))?,
    })
}

pub(crate) fn take_metrics(out: &Path) -> io::Result<Out> {
    let taken = match inspect(out)? {
        Err(wrong) => return Ok(wrong),
        Ok(found) if found.len() > MAX_OUT_BYTES => return Ok(Out::TooLarge(found.len())),
        Ok(_) => Out::from_bytes(&fs::read(out)?),
    };
    // With nothing left in it, the slot is ready again at once.
    _ = fs::remove_file(out);
    Ok(taken)
}

pub(crate) fn take_trace(out: &Path, artifact: &Path) -> io::Result<Out> {
    let found = match inspect(out)? {
        Ok(found) => found,
        Err(wrong) => return Ok(wrong),
    };
    // Through a second name, a later job could reach the file.
    if found.nlink() > 1 || fs::rename(out, artifact).is_err() {
        fs::copy(out, artifact).inspect_err(|_| _ = fs::remove_file(artifact))?;
    }
    [artifact].into_iter().chain(artifact.parent()).try_for_each(|path| File::open(path)?.sync_all())?;
    Ok(Out::Trace(found.len()))
}

/// Finishes a command's log, however the command went.
pub(crate) fn close_log(mut log: JobLog, outcome: Result<Outcome, Fault>) -> Result<Outcome, Fault> {
    let noted = match &outcome {
        Ok(Outcome { runaway: true, .. }) => writeln!(log, "\n[crucible: killed for starting processes without end]"),
        _ => Ok(()),
    };
    let finished = noted.and_then(|()| log.finish()).or_transport("store what the command printed");
    outcome.and_then(|outcome| finished.map(|()| outcome))
}

/// One of two streams that go to the same log.
pub(crate) struct Tee<'a> {
    pub(crate) log: &'a RefCell<JobLog>,
    pub(crate) verdict: Option<&'a mut VerdictLine>,
}

impl Write for Tee<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(verdict) = &mut self.verdict {
            verdict.feed(bytes);
        }
        self.log.borrow_mut().write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Finds a stream's last line that starts with `{`, in bounded memory.
#[derive(Default)]
pub(crate) struct VerdictLine {
    /// The start of that line so far, and its whole length.
    line: Vec<u8>,
    length: u64,
    /// The stream is in the middle of a line, which is that one or not.
    within: Option<bool>,
}

impl VerdictLine {
    fn feed(&mut self, mut bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let ends_line = bytes.ends_with(b"\n");
        let later = memchr::memmem::rfind(bytes, b"\n{").map(|at| at + 1);
        if let Some(start) = later.or((self.within.is_none() && bytes[0] == b'{').then_some(0)) {
            *self = Self { within: Some(true), ..Self::default() };
            bytes = &bytes[start..];
        }
        let end = memchr::memchr(b'\n', bytes);
        let is_verdict = self.within == Some(true);
        if is_verdict {
            let part = &bytes[..end.unwrap_or(bytes.len())];
            self.length += part.len() as u64;
            if self.length <= MAX_OUT_BYTES {
                self.line.extend(part);
            }
        }
        self.within = (!ends_line).then_some(is_verdict && end.is_none());
    }

    pub(crate) fn finish(self) -> Out {
        match self.length {
            0 => Out::Missing,
            length if length > MAX_OUT_BYTES => Out::TooLarge(length),
            _ => Out::from_bytes(&self.line),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_line_is_found_however_the_stream_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: String = (0..random.usize(..24)).map(|_| random.choice(['{', '\n', 'a', 'b']).unwrap()).collect();
            let (mut found, mut rest) = (VerdictLine::default(), text.as_bytes());
            while !rest.is_empty() {
                let (piece, after) = rest.split_at(random.usize(..=rest.len()));
                found.feed(piece);
                rest = after;
            }
            let expected = text.lines().rfind(|line| line.starts_with('{'));
            assert_eq!(found.finish(), expected.map_or(Out::Missing, |line| Out::Text(line.into())), "{text:?}");
        }
    }
}
