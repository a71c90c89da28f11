//! Collects what a job produced. All of the job's processes are gone by then, so nothing changes underfoot.

use std::cell::RefCell;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use crucible_broker::Fault;
use crucible_sandbox::Outcome;
use crucible_types::{JobLog, LastObjectLine, MAX_OUT_BYTES, Out};

use crate::fault::{OrTransport, about};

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

/// A command's log, whose errors name its file.
pub(crate) struct Log<'a> {
    log: JobLog,
    path: &'a Path,
}

impl<'a> Log<'a> {
    pub(crate) fn new(path: &'a Path) -> Self {
        Self { log: JobLog::new(path.to_owned()), path }
    }

    /// Finishes it, however the command went.
    pub(crate) fn close(mut self, outcome: Result<Outcome, Fault>) -> Result<Outcome, Fault> {
        let noted = match &outcome {
            Ok(Outcome { runaway: true, .. }) => {
                writeln!(self, "\n[crucible: killed for starting processes without end]")
            }
            _ => Ok(()),
        };
        let finished = noted.and_then(|()| self.log.finish().map_err(|error| about(self.path, &error)));
        outcome.and_then(|outcome| finished.or_transport("store what the command printed").map(|()| outcome))
    }
}

impl Write for Log<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.log.write(bytes).map_err(|error| about(self.path, &error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One of two streams that go to the same log.
pub(crate) struct Tee<'a, 'p> {
    pub(crate) log: &'a RefCell<Log<'p>>,
    pub(crate) verdict: Option<&'a mut LastObjectLine>,
}

impl Write for Tee<'_, '_> {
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
